/* Trouble between ports that are sound with others. A port in many such pairs is named once. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/bench/allpairs/verdicts.h"
#include "cli/bench/failure.h"

#define MANY_PAIRS 3

struct trouble {
	bool (*has)(const struct rw_judge *judge, int from, const struct rw_fleet_pair *pair);

	/* `port` is one of the two, and `more` says that it is in other such pairs. */
	void (*name)(const struct rw_judge *judge, int from, int to, int port, const char *more);
};

/* A cable that makes a port slow may also make it time out. */
static bool is_named(const struct rw_judge *judge, int port)
{
	return rw_verdict_is_dead(judge, port) || rw_verdict_is_slow(judge, port);
}

static bool is_unreachable(const struct rw_judge *judge, int from, const struct rw_fleet_pair *pair)
{
	const int *group = judge->networks.group;

	/* A pair that fails both ways is one pair. */
	return pair->best == RW_UNREACHABLE && group[from] == group[pair->to] &&
	       !is_named(judge, from) && !is_named(judge, pair->to) &&
	       (from < pair->to || rw_fleet_rate(judge->fleet, pair->to, from) != RW_UNREACHABLE);
}

static void name_unreachable(const struct rw_judge *judge, int from, int to, int port,
			     const char *more)
{
	const struct rw_fleet *fleet = judge->fleet;
	const struct rw_fleet_port *sender = &fleet->ports[from];
	const bool both_ways = rw_fleet_rate(fleet, to, from) == RW_UNREACHABLE;

	rw_verdict_give(
		judge, rw_verdict_problem(judge, "unreachable-pair", port, port == to ? from : to),
		sender->failed_peer == to ? sender->reason : NULL,
		"%s %s %s %s %s%s, though both reach other ports.%s Check the subnets, "
		"routes and partitions between them.",
		RW_HOST_AND_PORT(fleet, from), both_ways ? "and" : "cannot send to",
		RW_HOST_AND_PORT(fleet, to), both_ways ? " cannot reach each other" : "", more);
}

static bool is_slow(const struct rw_judge *judge, int from, const struct rw_fleet_pair *pair)
{
	return pair->alone >= 0 && pair->tries >= RW_TRIES_TO_BLAME_A_PAIR && pair->confirmed &&
	       rw_pair_is_slow(&judge->norms, from, pair);
}

static void name_slow(const struct rw_judge *judge, int from, int to, int port, const char *more)
{
	const struct rw_fleet *fleet = judge->fleet;

	rw_verdict_give(
		judge, rw_verdict_problem(judge, "slow-pair", port, port == to ? from : to), NULL,
		"%s %s to %s %s is slow: %.3g Gbit/s, where %.3g is typical, though both do "
		"well with other ports.%s Check the switch links between them.",
		RW_HOST_AND_PORT(fleet, from), RW_HOST_AND_PORT(fleet, to),
		rw_fleet_rate(fleet, from, to), rw_norm_of_pair(&judge->norms, from, to)->typical,
		more);
}

static int judge_trouble(const struct rw_judge *judge, const struct trouble *trouble)
{
	const struct rw_fleet *fleet = judge->fleet;
	struct {
		int pairs;
		bool named;
	} *ports = rw_allocate((size_t)fleet->port_count, sizeof(*ports));

	if (!ports)
		return -ENOMEM;
	rw_fleet_for_each_pair(fleet, from, pair) {
		if (trouble->has(judge, from, pair)) {
			ports[from].pairs++;
			ports[pair->to].pairs++;
		}
	}
	rw_fleet_for_each_pair(fleet, from, pair) {
		const int worse = ports[pair->to].pairs > ports[from].pairs ? pair->to : from;
		char more[256];

		if (ports[worse].named || !trouble->has(judge, from, pair))
			continue;
		if (ports[worse].pairs < MANY_PAIRS) {
			trouble->name(judge, from, pair->to, from, "");
			continue;
		}
		snprintf(more, sizeof(more), " %s %s is in %d such pairs.",
			 RW_HOST_AND_PORT(fleet, worse), ports[worse].pairs);
		ports[worse].named = true;
		trouble->name(judge, from, pair->to, worse, more);
	}
	free(ports);
	return 0;
}

/* Cleared only by the last of all its tries, which it had alone. */
static bool is_crowded(const struct rw_judge *judge, int from, const struct rw_fleet_pair *pair)
{
	const float bar = RW_SLOW_PAIR * rw_norm_of_pair(&judge->norms, from, pair->to)->typical;

	return pair->tries >= RW_TRIES_TO_BLAME_A_PAIR && pair->surveyed < bar &&
	       pair->alone >= bar;
}

static bool is_unconfirmed(const struct rw_judge *judge, int from, const struct rw_fleet_pair *pair)
{
	return rw_pair_is_slow(&judge->norms, from, pair) && !is_slow(judge, from, pair);
}

static void note_pairs(const struct rw_judge *judge,
		       bool (*has)(const struct rw_judge *, int, const struct rw_fleet_pair *),
		       const char *kind, const char *text)
{
	int count = 0, sender = 0, receiver = 0;

	rw_fleet_for_each_pair(judge->fleet, from, pair) {
		if (has(judge, from, pair) && !count++) {
			sender = from;
			receiver = pair->to;
		}
	}
	if (count)
		rw_verdict_give(judge, rw_verdict_note(judge, kind, RW_NO_PORT), NULL,
				"%s There are %d, such as %s %s to %s %s.", text, count,
				RW_HOST_AND_PORT(judge->fleet, sender),
				RW_HOST_AND_PORT(judge->fleet, receiver));
}

int rw_judge_pairs(const struct rw_judge *judge)
{
	static const struct trouble unreachable = { is_unreachable, name_unreachable };
	static const struct trouble slow = { is_slow, name_slow };

	if (judge_trouble(judge, &unreachable) || judge_trouble(judge, &slow))
		return -ENOMEM;
	note_pairs(judge, is_crowded, "shared-limit",
		   "Some pairs are slow side by side and fine alone, as behind a leaf with few "
		   "uplinks.");
	note_pairs(judge, is_unconfirmed, "unconfirmed",
		   "Some pairs were slow, but waited for the CPU, or no round was left to try them "
		   "alone.");
	return 0;
}
