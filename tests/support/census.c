#include "support/census.h"

#include <dirent.h>

static int count_entries(const char *folder)
{
	DIR *dir = opendir(folder);
	const struct dirent *entry;
	int count = 0;

	rw_check(dir, "cannot list %s", folder);
	while ((entry = readdir(dir)))
		count += entry->d_name[0] != '.';
	closedir(dir);
	return count;
}

struct rw_census rw_census_take(struct rw_end *end)
{
	struct rw_sim_counters sim = { 0 };

	/* First, as joining the fabric takes descriptors. */
	if (end->sim)
		sim = rw_sim_count(end, NULL);
	return (struct rw_census){
		.descriptors = count_entries("/proc/self/fd"),
		.threads = count_entries("/proc/self/task"),
		.contexts = (int)sim.live_contexts,
		.pds = (int)sim.live_pds,
		.cqs = (int)sim.live_cqs,
		.qps = (int)sim.live_qps,
		.mrs = (int)sim.live_mrs,
	};
}

static bool has_grown(const struct rw_census *now, const struct rw_census *then)
{
	return now->descriptors > then->descriptors || now->threads > then->threads ||
	       now->contexts > then->contexts || now->pds > then->pds || now->cqs > then->cqs ||
	       now->qps > then->qps || now->mrs > then->mrs;
}

void rw_census_expect(struct rw_end *end, const struct rw_census *earlier)
{
	const uint64_t deadline = rw_real_now() + rw_guard_limit();
	struct rw_census now = rw_census_take(end);

	while (has_grown(&now, earlier) && rw_real_now() < deadline) {
		rw_real_sleep(RW_MSEC);
		now = rw_census_take(end);
	}
	rw_check(!has_grown(&now, earlier),
		 "leak: %+d descriptors, %+d threads, %+d contexts, %+d PDs, %+d CQs, %+d QPs, %+d "
		 "MRs",
		 now.descriptors - earlier->descriptors, now.threads - earlier->threads,
		 now.contexts - earlier->contexts, now.pds - earlier->pds, now.cqs - earlier->cqs,
		 now.qps - earlier->qps, now.mrs - earlier->mrs);
}

void rw_census_expect_finalized(struct rw_end *end)
{
	const struct rw_census left = rw_census_take(end);

	rw_check(end->net.abi < 11 || !(left.contexts + left.cqs + left.qps + left.mrs),
		 "leak: %d contexts, %d CQs, %d QPs and %d MRs outlived finalize", left.contexts,
		 left.cqs, left.qps, left.mrs);
}
