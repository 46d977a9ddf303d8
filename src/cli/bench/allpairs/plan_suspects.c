/*
 * The rounds that clear or confirm what looks bad. Pairs of a round share uplinks and CPUs, so a
 * suspect is tried among the other suspects, and at last alone.
 */
#include <stdlib.h>

#include "base/compiler.h"
#include "cli/bench/allpairs/stages.h"

#define TRIES_IF_UNREACHABLE 2

/* What makes a good partner, from the least important. */
enum merit {
	ON_ITS_RAIL = 1,
	NEW_TO_IT = 2,
	AS_FAST = 4,
	SOUND = 8,
	PERFECT = 15,
};

/* Past so many candidates, any sound one that is fast enough will do. */
#define NEAR_CANDIDATES 512

/* -1 if the trial cannot be booked. */
static int merit_of(const struct rw_plan *plan, int suspect, int partner, int from, int to)
{
	const struct rw_fleet_port *mine = &plan->fleet->ports[suspect];
	const struct rw_fleet_port *theirs = &plan->fleet->ports[partner];
	const bool met = rw_fleet_pair(plan->fleet, from, to);

	if (!rw_plan_can_book(plan, from, to) ||
	    (mine->ways[from == suspect ? RW_SENDING : RW_RECEIVING].best > 0 &&
	     rw_fleet_rate(plan->fleet, from, to) == RW_UNREACHABLE))
		return -1;
	return (theirs->rail == mine->rail ? ON_ITS_RAIL : 0) | (met ? 0 : NEW_TO_IT) |
	       (theirs->offer.speed >= mine->offer.speed ? AS_FAST : 0) |
	       (rw_port_is_suspect(&plan->norms, partner) ? 0 : SOUND);
}

static int compare_ports(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/* The nearest of the best partners: it is likely to be on the same leaf, and need no uplink. */
static void book_with_a_partner(struct rw_plan *plan, int port, enum rw_direction direction)
{
	const int group = plan->networks.group[port], size = rw_group_size(&plan->networks, group);
	const int *members = rw_group_members(&plan->networks, group);
	const int *own = bsearch(&port, members, (size_t)size, sizeof(port), compare_ports);
	int best = -1, best_from = RW_NO_PORT, best_to = RW_NO_PORT;

	for (int i = 1; i < size && best < (i < NEAR_CANDIDATES ? PERFECT : SOUND + AS_FAST); i++) {
		const int offset = i % 2 ? (i + 1) / 2 : size - i / 2;
		const int partner = members[(own - members + offset) % size];
		const int from = direction == RW_SENDING ? port : partner;
		const int to = direction == RW_SENDING ? partner : port;
		const int merit = merit_of(plan, port, partner, from, to);

		if (merit > best) {
			best = merit;
			best_from = from;
			best_to = to;
		}
	}
	rw_plan_book(plan, best_from, best_to);
}

/* A port whose partners were all dead, or on slower links, has not shown what it can do either. */
void rw_plan_ports_again(struct rw_plan *plan)
{
	for (int port = 0; port < plan->fleet->port_count; port++) {
		const struct rw_fleet_port *suspect = &plan->fleet->ports[port];

		for (int direction = 0; direction < RW_DIRECTIONS; direction++) {
			const struct rw_fleet_way *way = &suspect->ways[direction];

			if (way->best <= 0 || way->speed < suspect->offer.speed ||
			    rw_way_is_slow(&plan->norms, port, way))
				book_with_a_partner(plan, port, (enum rw_direction)direction);
		}
	}
}

/* More suspects than rounds are dealt out over the rounds, which parts neighbours. */
void rw_plan_ports_alone(struct rw_plan *plan)
{
	int index = 0;

	for (int port = 0; port < plan->fleet->port_count; port++) {
		for (int direction = 0; direction < RW_DIRECTIONS; direction++) {
			const struct rw_fleet_way *way = &plan->fleet->ports[port].ways[direction];

			if (!way->tried_alone && rw_way_is_slow(&plan->norms, port, way) &&
			    index++ % (RW_ROUNDS_FOR_SUSPECTS - plan->step) == 0)
				book_with_a_partner(plan, port, (enum rw_direction)direction);
		}
	}
}

/* Failures take long, and a pair that has failed in both directions has had two tries. */
static bool may_yet_connect(const struct rw_plan *plan, int from, const struct rw_fleet_pair *pair)
{
	const struct rw_fleet *fleet = plan->fleet;
	const struct rw_fleet_pair *back;

	if (pair->best > 0 || plan->networks.group[from] != plan->networks.group[pair->to] ||
	    fleet->ports[from].ways[RW_SENDING].best <= 0 ||
	    fleet->ports[pair->to].ways[RW_RECEIVING].best <= 0)
		return false;
	back = rw_fleet_pair(fleet, pair->to, from);
	return pair->tries + (back && back->best <= 0 ? back->tries : 0) < TRIES_IF_UNREACHABLE;
}

/* Each try has new queue pairs, which ECMP may put on another uplink. */
void rw_plan_pairs_again(struct rw_plan *plan)
{
	rw_fleet_for_each_pair(plan->fleet, from, pair) {
		if (may_yet_connect(plan, from, pair) ||
		    (pair->tries < RW_TRIES_TO_BLAME_A_PAIR - 1 &&
		     rw_pair_is_slow(&plan->norms, from, pair)))
			rw_plan_book(plan, from, pair->to);
	}
}

static bool is_due_alone(const struct rw_plan *plan, int from, const struct rw_fleet_pair *pair)
{
	return pair->tries >= RW_TRIES_TO_BLAME_A_PAIR - 1 && pair->alone < 0 &&
	       rw_pair_is_slow(&plan->norms, from, pair);
}

/* Any two may share an uplink, so it is one at a time, and of many only an even sample. */
void rw_plan_pairs_alone(struct rw_plan *plan)
{
	long count = 0, before;

	rw_fleet_for_each_pair(plan->fleet, from, pair)
		count += is_due_alone(plan, from, pair);
	before = count * plan->step / RW_ROUNDS_FOR_SUSPECTS;
	rw_fleet_for_each_pair(plan->fleet, from, pair) {
		if (is_due_alone(plan, from, pair) && !before--) {
			rw_plan_book(plan, from, pair->to);
			return;
		}
	}
}

/* Where all are slow, this tells slow ports from something that they share. */
void rw_plan_samples_alone(struct rw_plan *plan)
{
	const struct rw_fleet *fleet = plan->fleet;
	const struct rw_norm *norm = &plan->norms.each[plan->step / RW_SAMPLES_ALONE];
	const int first = plan->step % RW_SAMPLES_ALONE * fleet->port_count / RW_SAMPLES_ALONE;

	if (!rw_norm_is_low(norm) || rw_norm_is_out_of_reach(norm, fleet))
		return;
	for (int i = 0; i < fleet->port_count; i++) {
		const int from = (first + i) % fleet->port_count;
		const struct rw_fleet_port *port = &fleet->ports[from];

		for (int j = 0; j < port->pair_count; j++) {
			const struct rw_fleet_pair *pair = &port->pairs[j];

			if (rw_norm_of_pair(&plan->norms, from, pair->to) == norm &&
			    pair->surveyed >= norm->typical &&
			    pair->surveyed < RW_SLOW_FABRIC * norm->allowed &&
			    rw_plan_book(plan, from, pair->to))
				return;
		}
	}
}
