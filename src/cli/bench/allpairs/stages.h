/* The stages of a plan. Each books the trials of its round number plan->step, from 0. */
#ifndef RW_BENCH_STAGES_H
#define RW_BENCH_STAGES_H

#include "cli/bench/allpairs/plan.h"

#define RW_ROUNDS_ALONG_RAILS 4
#define RW_ROUNDS_AMONG_STRAYS 3
#define RW_ROUNDS_ACROSS_RAILS 2
#define RW_ROUNDS_WITH_NEW_PARTNERS 2
#define RW_ROUNDS_FOR_SUSPECTS 32 /* the most in each other stage that has suspects */
#define RW_SAMPLES_ALONE 3

/* Whether both exist, on different hosts, and are free in this round. */
bool rw_plan_can_book(const struct rw_plan *plan, int from, int to);

/* Books the trial if it can be. */
bool rw_plan_book(struct rw_plan *plan, int from, int to);

/* plan_survey.c: pairs that have not met. */
void rw_plan_along_rails(struct rw_plan *plan);
void rw_plan_join_networks(struct rw_plan *plan);
void rw_plan_among_strays(struct rw_plan *plan);
void rw_plan_across_rails(struct rw_plan *plan);
void rw_plan_remaining_pairs(struct rw_plan *plan);

/* plan_suspects.c */
void rw_plan_ports_again(struct rw_plan *plan);
void rw_plan_ports_alone(struct rw_plan *plan);
void rw_plan_pairs_again(struct rw_plan *plan);
void rw_plan_pairs_alone(struct rw_plan *plan);
void rw_plan_samples_alone(struct rw_plan *plan);

#endif
