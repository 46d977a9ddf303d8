/*
 * One rank of a running benchmark.
 *
 * Errors: 0, or a negative errno that has been reported through failure.h.
 */
#ifndef RW_BENCH_BENCH_H
#define RW_BENCH_BENCH_H

#include "cli/bench/options.h"
#include "cli/bench/team.h"
#include "cli/bench/transport.h"
#include "cli/json.h"

struct rw_member {
	char host[RW_NAME_BYTES];
	int pid;
};

struct rw_bench {
	const struct rw_bench_options *options;
	const struct rw_bench_plan *plan;
	struct rw_team team;
	struct rw_member me;
	struct rw_member *members; /* by rank; only rank 0 has them */
	int local_rank;            /* among the ranks on this host */
	bool lone_host;            /* all ranks are on this one */
	bool simulated;

	/* Rank 0 has one of these two; the other ranks have neither. */
	bool prints;
	json_t *report;
	int report_fd; /* the real stdout, while NCCL's log goes to stderr; or -1 */

	bool found_problem;

	uint64_t last_progress, next_watch;
	unsigned idle_rounds;
};

/* Forms the team. Returns in every rank. Call rw_bench_end either way. */
int rw_bench_begin(struct rw_bench *bench, const struct rw_bench_options *options);

/* Prints the report, given how the work ended. Returns the exit status. */
int rw_bench_end(struct rw_bench *bench, int err);

/* Starts the clock for --timeout. */
void rw_bench_start_waiting(struct rw_bench *bench);

/*
 * For each round of a polling loop; `moved` is what the round got done, or its error. Yields the
 * CPU when idle, and fails when a rank has left or `what` has made no progress for --timeout.
 */
int rw_bench_pace(struct rw_bench *bench, int moved, const char *what);

/* Yields the CPU once `idle_rounds` shows that spinning does not help. */
void rw_bench_relax(struct rw_bench *bench, bool moved);

/* Gathers `size` bytes from each rank into a new array. */
int rw_bench_gather(struct rw_bench *bench, const void *mine, size_t size, void **all);

/* The same, but only rank 0 gets the array; elsewhere *all is NULL. */
int rw_bench_collect(struct rw_bench *bench, const void *mine, size_t size, void **all);

/* The first line of the text output. */
void rw_bench_print_title(const struct rw_bench *bench);

#endif
