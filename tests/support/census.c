#include "support/census.h"

#include <dirent.h>

static int count_entries(const char *folder)
{
	DIR *dir = opendir(folder);
	const struct dirent *entry;
	int count = 0;

	check(dir, "cannot list %s", folder);
	while ((entry = readdir(dir)))
		count += entry->d_name[0] != '.';
	closedir(dir);
	return count;
}

struct census census_take(struct end *end)
{
	struct rw_sim_counters sim = { 0 };

	/* First, as joining the fabric takes descriptors. */
	if (end->sim)
		sim = sim_count(end, NULL);
	return (struct census){
		.descriptors = count_entries("/proc/self/fd"),
		.threads = count_entries("/proc/self/task"),
		.contexts = (int)sim.live_contexts,
		.pds = (int)sim.live_pds,
		.cqs = (int)sim.live_cqs,
		.qps = (int)sim.live_qps,
		.mrs = (int)sim.live_mrs,
	};
}

static bool has_grown(const struct census *now, const struct census *then)
{
	return now->descriptors > then->descriptors || now->threads > then->threads ||
	       now->contexts > then->contexts || now->pds > then->pds || now->cqs > then->cqs ||
	       now->qps > then->qps || now->mrs > then->mrs;
}

void census_expect(struct end *end, const struct census *earlier)
{
	const uint64_t deadline = real_now() + guard_limit();
	struct census now = census_take(end);

	while (has_grown(&now, earlier) && real_now() < deadline) {
		real_sleep(RW_MSEC);
		now = census_take(end);
	}
	check(!has_grown(&now, earlier),
	      "leak: %+d descriptors, %+d threads, %+d contexts, %+d PDs, %+d CQs, %+d QPs, %+d "
	      "MRs",
	      now.descriptors - earlier->descriptors, now.threads - earlier->threads,
	      now.contexts - earlier->contexts, now.pds - earlier->pds, now.cqs - earlier->cqs,
	      now.qps - earlier->qps, now.mrs - earlier->mrs);
}

void census_expect_finalized(struct end *end)
{
	const struct census left = census_take(end);

	check(end->net.abi < 11 || !(left.contexts + left.cqs + left.qps + left.mrs),
	      "leak: %d contexts, %d CQs, %d QPs and %d MRs outlived finalize", left.contexts,
	      left.cqs, left.qps, left.mrs);
}
