#include "config.h"

#include "cli/bench/bench.h"

#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/bench/failure.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/text.h"

#define REPORT_VERSION 1
#define SPINS_BEFORE_YIELD 16
#define WATCH_INTERVAL (50 * RW_MSEC)

/* The simulated fabric follows RAILWEAVE_SIM_HOST, in gethostname and at the first verbs call. */
static void name_host(struct rw_bench *bench, struct rw_member *me)
{
	const char *simulated = getenv("RAILWEAVE_SIM_HOSTS");
	const bool by_hand = bench->options->launch.launcher && getenv("RAILWEAVE_SIM_HOST");
	char index[16];
	int hosts;

	bench->simulated = simulated && !rw_parse_int(simulated, 1, INT32_MAX, &hosts);
	if (bench->simulated) {
		snprintf(index, sizeof(index), "%d", bench->team.rank % hosts);
		setenv("RAILWEAVE_SIM_HOST", index, !by_hand);
	}
	gethostname(me->host, sizeof(me->host) - 1);
}

int rw_bench_gather(struct rw_bench *bench, const void *mine, size_t size, void **all)
{
	void *gathered = rw_allocate((size_t)bench->team.ranks, size);
	int err = gathered ? rw_team_gather(&bench->team, mine, size, gathered) : -ENOMEM;

	if (err)
		free(gathered);
	else
		*all = gathered;
	return err;
}

int rw_bench_collect(struct rw_bench *bench, const void *mine, size_t size, void **all)
{
	const bool collects = !bench->team.rank;
	void *collected = collects ? rw_allocate((size_t)bench->team.ranks, size) : NULL;
	int err = collects && !collected ? -ENOMEM
					 : rw_team_collect(&bench->team, mine, size, collected);

	if (err)
		free(collected);
	*all = err ? NULL : collected;
	return err;
}

struct place {
	int local_rank, lone_host;
};

static void find_places(struct rw_member *members, int ranks, struct place *places)
{
	for (int rank = 0; rank < ranks; rank++) {
		int before = rank - 1;

		while (before >= 0 &&
		       strncmp(members[before].host, members[rank].host, RW_NAME_BYTES) != 0)
			before--;
		places[rank].local_rank = before < 0 ? 0 : places[before].local_rank + 1;
	}
	for (int rank = 0; rank < ranks; rank++) {
		places[rank].lone_host = places[ranks - 1].local_rank == ranks - 1;
		rw_text_received(members[rank].host, RW_NAME_BYTES);
	}
}

static int introduce(struct rw_bench *bench)
{
	struct place mine = { 0 }, *places = NULL;
	int err;

	bench->me.pid = getpid();
	name_host(bench, &bench->me);
	rw_failure_set_origin(bench->team.rank, bench->me.host);
	err = rw_bench_collect(bench, &bench->me, sizeof(bench->me), (void **)&bench->members);
	if (bench->members) {
		places = rw_allocate((size_t)bench->team.ranks, sizeof(*places));
		if (!places)
			return -ENOMEM;
		find_places(bench->members, bench->team.ranks, places);
	}
	if (!err)
		err = rw_team_deal(&bench->team, places, sizeof(mine), &mine);
	bench->local_rank = RW_MAX(mine.local_rank, 0);
	bench->lone_host = mine.lone_host;
	free(places);
	return err;
}

int rw_bench_begin(struct rw_bench *bench, const struct rw_bench_options *options)
{
	int err;

	*bench = (struct rw_bench){ .options = options, .plan = &options->plan };
	bench->report_fd = options->json ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : -1;
	if (bench->report_fd >= 0)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	err = rw_team_form(&bench->team, &options->launch, rw_bench_digest(options),
			   options->timeout);
	if (!err)
		err = introduce(bench);
	if (bench->team.rank)
		return err;

	bench->prints = !options->json;
	if (options->json) {
		bench->report = rw_json_report("bench", REPORT_VERSION);
		json_object_update_new(bench->report,
				       json_pack("{s:s, s:b, s:s, s:b}", "mode", options->mode,
						 "simulated", bench->simulated, "memory",
						 bench->plan->on_gpu ? "gpu" : "host", "checked",
						 bench->plan->check));
	}
	return err;
}

int rw_bench_end(struct rw_bench *bench, int err)
{
	bool fine;

	if (!err)
		err = rw_team_barrier(&bench->team);
	rw_progress_clear();
	fine = !rw_team_leave(&bench->team) && !err && !bench->found_problem;
	free(bench->members);
	if (bench->report) {
		fflush(stdout);
		dup2(bench->report_fd, STDOUT_FILENO);
		json_object_set_new(bench->report, "ok", json_boolean(fine));
		json_object_set_new(bench->report, "error", rw_json_text(rw_failure_text()));
		fine &= !rw_json_print(bench->report);
	}
	return fine ? RW_EXIT_FINE : RW_EXIT_PROBLEM;
}

void rw_bench_start_waiting(struct rw_bench *bench)
{
	bench->last_progress = rw_now();
	bench->idle_rounds = 0;
}

void rw_bench_relax(struct rw_bench *bench, bool moved)
{
	if (moved)
		bench->idle_rounds = 0;
	else if (bench->idle_rounds < SPINS_BEFORE_YIELD)
		bench->idle_rounds++;
	else
		sched_yield();
}

int rw_bench_pace(struct rw_bench *bench, int moved, const char *what)
{
	uint64_t now;

	if (moved < 0)
		return moved;
	rw_bench_relax(bench, moved);
	now = rw_now();
	if (moved)
		bench->last_progress = now;
	if (now < bench->next_watch)
		return 0;
	bench->next_watch = now + WATCH_INTERVAL;
	if (now - bench->last_progress > bench->options->timeout)
		return rw_fail(
			-ETIMEDOUT,
			"%s made no progress for %.0f s. Look for a dead link with 'railweave "
			"bench allpairs', or raise --timeout.",
			what, rw_seconds(bench->options->timeout));
	return rw_team_watch(&bench->team);
}

void rw_bench_print_title(const struct rw_bench *bench)
{
	rw_progress_clear();
	printf("# railweave " PACKAGE_VERSION " bench %s: %d ranks, %s memory, data %s\n",
	       bench->options->mode, bench->team.ranks, bench->plan->on_gpu ? "GPU" : "host",
	       bench->plan->check ? "checked" : "not checked");
	if (bench->simulated)
		puts("# On the simulated fabric: these figures say nothing about hardware.");
}
