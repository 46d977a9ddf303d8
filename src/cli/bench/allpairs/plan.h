/*
 * Chooses the pairs of each round from the results so far. In a round a port sends to at most one
 * port and receives from at most one. Unless every pair is wanted, the number of rounds has a bound
 * that depends only on the ports of one host.
 */
#ifndef RW_BENCH_PLAN_H
#define RW_BENCH_PLAN_H

#include "cli/bench/allpairs/networks.h"
#include "cli/bench/allpairs/norms.h"

/* A cluster of up to so many hosts gets every pair. */
#define RW_SMALL_CLUSTER 8

struct rw_plan {
	/* The round. The caller fills in each trial's result, and has the fleet record them. */
	struct rw_trial *trials; /* by sender */
	int *senders;            /* by receiver, or RW_NO_PORT */
	enum rw_round_kind kind;
	const char *purpose;

	const struct rw_fleet *fleet;
	struct rw_networks networks; /* as they were before this round or this stage */
	struct rw_norms norms;       /* once the survey is over */
	int stage, step;
	int booked;        /* trials in this round */
	int *list;         /* room for a stage to list ports */
	uint8_t *failures; /* room for a count by group and network */
};

/* It borrows the fleet. 0 or -ENOMEM; call rw_plan_destroy either way. */
int rw_plan_create(struct rw_plan *plan, const struct rw_fleet *fleet);
void rw_plan_destroy(struct rw_plan *plan);

/* Returns the number of trials in the next round, 0 if there is none, or -ENOMEM. */
int rw_plan_next(struct rw_plan *plan);

bool rw_plan_has_every_pair(const struct rw_fleet *fleet);

#endif
