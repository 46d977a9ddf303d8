/* The rounds that find out who reaches whom, and what is typical. No pair comes twice. */
#include <string.h>

#include "base/compiler.h"
#include "cli/bench/allpairs/stages.h"

/* Failed pairs, before a group is taken not to reach a network. */
#define FAILURES_WITH_ITS_OWN 4
#define FAILURES_BETWEEN_NETWORKS 3
#define FAILURES_WITH_ANOTHER 1

#define MOST_PAIRS_CONSIDERED 256

static bool book_new(struct rw_plan *plan, int from, int to)
{
	return rw_plan_can_book(plan, from, to) && !rw_fleet_pair(plan->fleet, from, to) &&
	       rw_plan_book(plan, from, to);
}

/* Adds the ports of a rail to the list, from `count` on. Returns the new count. */
static int list_rail(struct rw_plan *plan, int rail, bool only_strays, int count)
{
	for (int host = 0; host < plan->fleet->host_count; host++) {
		const int port = rw_fleet_port_at(plan->fleet, host, rail);

		if (port != RW_NO_PORT &&
		    (!only_strays || plan->networks.number[port] == RW_NO_NETWORK))
			plan->list[count++] = port;
	}
	return count;
}

/* The next host is most likely on the same leaf, and the others are most likely not. */
static int distance(int step, int count)
{
	static const int percent[RW_ROUNDS_ALONG_RAILS] = { 0, 50, 19, 69 };

	return 1 + (count - 1) * percent[step] / 100;
}

void rw_plan_along_rails(struct rw_plan *plan)
{
	for (int rail = 0; rail < plan->fleet->rail_count; rail++) {
		const int count = list_rail(plan, rail, false, 0);

		for (int i = 0; i < count; i++)
			book_new(plan, plan->list[i],
				 plan->list[(i + distance(plan->step, count)) % count]);
	}
}

static uint8_t *failures_between(const struct rw_plan *plan, int group, int network)
{
	return &plan->failures[group * plan->fleet->rail_count + network];
}

static void count_failure(struct rw_plan *plan, int group, int network)
{
	if (network != RW_NO_NETWORK && *failures_between(plan, group, network) < UINT8_MAX)
		++*failures_between(plan, group, network);
}

/* A trial that is booked counts too, since the groups will be one if it works. */
static void count_trial(struct rw_plan *plan, int from, int to)
{
	const struct rw_networks *networks = &plan->networks;

	count_failure(plan, networks->group[from], networks->number[to]);
	count_failure(plan, networks->group[to], networks->number[from]);
}

static int failures_wanted(const struct rw_plan *plan, int group, int network)
{
	const struct rw_networks *networks = &plan->networks;

	if (networks->number[group] == network)
		return 0;
	if (networks->of_rail[plan->fleet->ports[group].rail] == network)
		return FAILURES_WITH_ITS_OWN;
	return networks->number[group] == RW_NO_NETWORK ? FAILURES_WITH_ANOTHER
							: FAILURES_BETWEEN_NETWORKS;
}

/* `turn` moves on through both groups, so that no one port speaks for its group. */
static void book_between(struct rw_plan *plan, int group, int other, unsigned *turn)
{
	const struct rw_networks *networks = &plan->networks;
	const unsigned mine = (unsigned)rw_group_size(networks, group);
	const unsigned theirs = (unsigned)rw_group_size(networks, other);

	for (unsigned tries = 0; tries < MOST_PAIRS_CONSIDERED; tries++, ++*turn) {
		const int a =
			rw_group_members(networks, group)[(*turn + 1 + *turn / theirs) % mine];
		const int b = rw_group_members(networks, other)[*turn % theirs];

		if (book_new(plan, a, b) || book_new(plan, b, a)) {
			count_trial(plan, a, b);
			++*turn;
			return;
		}
	}
}

/* Every group tries every network: rails join up, and a port finds where it is really cabled. */
void rw_plan_join_networks(struct rw_plan *plan)
{
	const struct rw_fleet *fleet = plan->fleet;
	const struct rw_networks *networks = &plan->networks;
	unsigned turns[RW_FLEET_MAX_WIDTH] = { 0 };

	memset(plan->failures, 0, (size_t)fleet->port_count * (size_t)fleet->rail_count);
	rw_fleet_for_each_pair(fleet, from, pair)
		count_trial(plan, from, pair->to);
	for (int network = 0; network < networks->count; network++)
		turns[network] = (unsigned)(plan->step * fleet->host_count / 3);

	for (int group = 0; group < fleet->port_count; group++) {
		const int first = RW_MAX(networks->of_rail[fleet->ports[group].rail], 0);

		for (int i = 0; rw_group_size(networks, group) && i < networks->count; i++) {
			const int network = (first + i) % networks->count;

			if (*failures_between(plan, group, network) <
			    failures_wanted(plan, group, network))
				book_between(plan, group, networks->groups[network],
					     &turns[network]);
		}
	}
}

/* The ports behind a leaf that is cut off reach each other, and dead ones do not. */
void rw_plan_among_strays(struct rw_plan *plan)
{
	const int *group = plan->networks.group;
	int count = 0;

	for (int rail = 0; rail < plan->fleet->rail_count; rail++)
		count = list_rail(plan, rail, true, count);
	for (int i = 0; i < count; i++) {
		const int from = plan->list[i], to = plan->list[(i + 1 + plan->step) % count];

		if (group[from] != group[to])
			book_new(plan, from, to);
	}
}

/* A port can work on its own rail, and lack the route to the others. */
void rw_plan_across_rails(struct rw_plan *plan)
{
	const struct rw_fleet *fleet = plan->fleet;
	const struct rw_networks *networks = &plan->networks;
	const int shift = distance(plan->step, fleet->host_count);

	for (int network = 0; !rw_plan_has_every_pair(fleet) && network < networks->count;
	     network++) {
		int *rails = plan->list, count = 0;

		for (int rail = 0; rail < fleet->rail_count; rail++) {
			if (networks->of_rail[rail] == network)
				rails[count++] = rail;
		}
		for (int i = 0; count > 1 && i < count * fleet->host_count; i++) {
			const int host = i / count, twist = distance(plan->step, count - 1);
			const int from = rw_fleet_port_at(fleet, host, rails[i % count]);
			const int to = rw_fleet_port_at(fleet, (host + shift) % fleet->host_count,
							rails[(i + twist) % count]);

			if (rw_plan_can_book(plan, from, to) &&
			    networks->group[from] == networks->group[to])
				book_new(plan, from, to);
		}
	}
}

/* A dead port is in each of these rounds, and would make it last until the plugin gives up. */
void rw_plan_remaining_pairs(struct rw_plan *plan)
{
	const struct rw_fleet *fleet = plan->fleet;
	const int *network = plan->networks.number;
	const int shift = 1 + plan->step / fleet->rail_count,
		  twist = plan->step % fleet->rail_count;

	for (int from = 0; from < fleet->port_count; from++) {
		const struct rw_fleet_port *port = &fleet->ports[from];
		const int to = rw_fleet_port_at(fleet, (port->host + shift) % fleet->host_count,
						(port->rail + twist) % fleet->rail_count);

		if (book_new(plan, from, to))
			plan->trials[from].brief = network[from] != network[to];
	}
}
