/*
 * The ranks of one benchmark, each with a socket to rank 0. It carries handles and results, never
 * measured data. Ranks that are busy send heartbeats, so a slow rank is waited for and a lost one
 * is not.
 *
 * Threading: the main thread.
 * Errors:    reported through failure.h.
 */
#ifndef RW_BENCH_TEAM_H
#define RW_BENCH_TEAM_H

#include <poll.h>
#include <stdint.h>
#include <sys/types.h>

#include "cli/bench/launch.h"

struct rw_team {
	int rank, ranks;
	uint64_t patience;    /* with a rank that is silent */
	struct pollfd *links; /* by rank; fd is -1 where there is none */
	pid_t *children;      /* by rank, where rank 0 started them */
	uint64_t next_heartbeat, next_watch;

	/* If set, runs again and again while this rank waits for another. A negative errno ends the
	 * wait. */
	int (*meanwhile)(void *argument);
	void *argument;
};

/*
 * Forks the other ranks, or meets those that a launcher started; returns in each of them. All must
 * bring the same plan, a digest of their options. Call rw_team_leave either way.
 */
int rw_team_form(struct rw_team *team, const struct rw_launch *launch, uint64_t plan,
		 uint64_t patience);

/* Also waits for the ranks that this one forked. Fails if one of them did not end well. */
int rw_team_leave(struct rw_team *team);

/* Gives every rank all ranks' `size` bytes, in order of rank. */
int rw_team_gather(struct rw_team *team, const void *mine, size_t size, void *all);

/* The same, but only rank 0 gets them, and `all` is unused elsewhere. */
int rw_team_collect(struct rw_team *team, const void *mine, size_t size, void *all);

/* The reverse: each rank gets its own `size` bytes of rank 0's `all`. */
int rw_team_deal(struct rw_team *team, const void *all, size_t size, void *mine);

/* Gives every rank the data of rank 0. */
int rw_team_announce(struct rw_team *team, void *data, size_t size);

/* Reports that a rank has sent what makes no sense, and returns the error. */
int rw_team_out_of_step(int rank);

int rw_team_barrier(struct rw_team *team);

/* For busy ranks to call several times a second. Fails if a rank has left. */
int rw_team_watch(struct rw_team *team);

#endif
