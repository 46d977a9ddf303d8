#include "cli/bench/allpairs/networks.h"

#include <stdlib.h>
#include <string.h>

#include "cli/bench/failure.h"

#define ARRAYS 5

int rw_networks_create(struct rw_networks *networks, const struct rw_fleet *fleet)
{
	const size_t each = (size_t)fleet->port_count + 1;
	int *all = rw_allocate(ARRAYS * each, sizeof(*all));

	*networks = (struct rw_networks){ .group = all };
	if (!all)
		return -ENOMEM;
	networks->number = all + each;
	networks->members = all + 2 * each;
	networks->starts = all + 3 * each;
	networks->votes = all + 4 * each;
	return 0;
}

void rw_networks_destroy(struct rw_networks *networks)
{
	free(networks->group);
}

static int root_of(int *parents, int port)
{
	while (parents[port] != port)
		port = parents[port] = parents[parents[port]];
	return port;
}

static void find_groups(int *group, const struct rw_fleet *fleet)
{
	for (int port = 0; port < fleet->port_count; port++)
		group[port] = port;
	rw_fleet_for_each_pair(fleet, from, pair) {
		if (pair->best > 0) {
			const int a = root_of(group, from), b = root_of(group, pair->to);

			group[RW_MAX(a, b)] = RW_MIN(a, b);
		}
	}
	for (int port = 0; port < fleet->port_count; port++)
		group[port] = group[group[port]];
}

static void list_members(struct rw_networks *networks, int ports)
{
	int *starts = networks->starts;

	memset(starts, 0, ((size_t)ports + 1) * sizeof(*starts));
	for (int port = 0; port < ports; port++)
		starts[networks->group[port]]++;
	for (int group = 1; group <= ports; group++)
		starts[group] += starts[group - 1];
	for (int port = ports - 1; port >= 0; port--)
		networks->members[--starts[networks->group[port]]] = port;
}

/* Of two with as many ports of the rail, the larger. RW_NO_PORT if each port is by itself. */
static int group_of_rail(struct rw_networks *networks, const struct rw_fleet *fleet, int rail)
{
	int *votes = networks->votes;
	int best = RW_NO_PORT;

	memset(votes, 0, (size_t)fleet->port_count * sizeof(*votes));
	for (int host = 0; host < fleet->host_count; host++) {
		const int port = rw_fleet_port_at(fleet, host, rail);
		const int group = port == RW_NO_PORT ? RW_NO_PORT : networks->group[port];

		if (group == RW_NO_PORT || rw_group_size(networks, group) < 2)
			continue;
		votes[group]++;
		if (best == RW_NO_PORT || votes[group] > votes[best] ||
		    (votes[group] == votes[best] &&
		     rw_group_size(networks, group) > rw_group_size(networks, best)))
			best = group;
	}
	return best;
}

void rw_networks_find(struct rw_networks *networks, const struct rw_fleet *fleet)
{
	int *number = networks->number;

	find_groups(networks->group, fleet);
	list_members(networks, fleet->port_count);
	for (int port = 0; port < fleet->port_count; port++)
		number[port] = RW_NO_NETWORK;
	networks->count = 0;
	for (int rail = 0; rail < fleet->rail_count; rail++) {
		const int group = group_of_rail(networks, fleet, rail);

		if (group != RW_NO_PORT && number[group] == RW_NO_NETWORK) {
			number[group] = networks->count;
			networks->groups[networks->count++] = group;
		}
		networks->of_rail[rail] = group == RW_NO_PORT ? RW_NO_NETWORK : number[group];
	}
	for (int port = 0; port < fleet->port_count; port++)
		number[port] = number[networks->group[port]];
}
