/* Which ports have the same place on their hosts. Indexes shift on a host that lacks a port. */
#include <stdlib.h>
#include <string.h>

#include "cli/bench/allpairs/fleet.h"
#include "cli/bench/failure.h"

static const char *name_at(const struct rw_fleet *fleet, const struct rw_fleet_host *host,
			   int index)
{
	return fleet->ports[host->first_port + index].offer.name;
}

static bool named_alike(const struct rw_fleet *fleet, const struct rw_fleet_host *a,
			const struct rw_fleet_host *b)
{
	for (int index = 0; index < a->ports; index++) {
		if (strcmp(name_at(fleet, a, index), name_at(fleet, b, index)) != 0)
			return false;
	}
	return true;
}

/* The commonest number of ports; of two such numbers, the larger. */
static int usual_width(const struct rw_fleet *fleet)
{
	int votes[RW_FLEET_MAX_WIDTH + 1] = { 0 };
	int usual = 1;

	for (int host = 0; host < fleet->host_count; host++)
		votes[fleet->hosts[host].ports]++;
	for (int width = 1; width <= RW_FLEET_MAX_WIDTH; width++) {
		if (votes[width] >= votes[usual])
			usual = width;
	}
	return usual;
}

/* Boyer and Moore's vote, among the hosts of the usual width. */
static int usual_host(const struct rw_fleet *fleet)
{
	const int width = usual_width(fleet);
	int usual = 0, lead = 0;

	for (int host = 0; host < fleet->host_count; host++) {
		if (fleet->hosts[host].ports != width)
			continue;
		if (!lead)
			usual = host;
		lead += named_alike(fleet, &fleet->hosts[host], &fleet->hosts[usual]) ? 1 : -1;
	}
	return usual;
}

/* False unless the host has all the names of the usual one, or only such names. */
static bool place_by_name(struct rw_fleet *fleet, const struct rw_fleet_host *host)
{
	const struct rw_fleet_host *usual = &fleet->hosts[fleet->usual_host];
	bool taken[RW_FLEET_MAX_WIDTH] = { false };
	int extras = 0;

	for (int index = 0; index < host->ports; index++) {
		struct rw_fleet_port *port = &fleet->ports[host->first_port + index];
		int rail = 0;

		while (rail < usual->ports &&
		       (taken[rail] || strcmp(port->offer.name, name_at(fleet, usual, rail)) != 0))
			rail++;
		if (rail < usual->ports)
			taken[rail] = true;
		else
			rail += extras++;
		port->rail = rail;
	}
	return !extras || host->ports - extras == usual->ports;
}

static void describe_rail(struct rw_fleet *fleet, int number, float *speeds)
{
	struct rw_fleet_rail *rail = &fleet->rails[number];
	float usual;

	for (int host = 0; host < fleet->host_count; host++) {
		const int port = rw_fleet_port_at(fleet, host, number);

		if (port != RW_NO_PORT)
			speeds[rail->ports++] = (float)fleet->ports[port].offer.speed;
	}
	usual = rw_fleet_median(speeds, (size_t)rail->ports);
	for (int host = 0; host < fleet->host_count; host++) {
		const int port = rw_fleet_port_at(fleet, host, number);

		if (port != RW_NO_PORT && (float)fleet->ports[port].offer.speed == usual &&
		    (!rail->like_model++ || host == fleet->usual_host))
			rail->model = port;
	}
}

static int describe_rails(struct rw_fleet *fleet)
{
	float *speeds = rw_allocate((size_t)fleet->host_count, sizeof(*speeds));

	if (!speeds)
		return -ENOMEM;
	for (int rail = 0; rail < fleet->rail_count; rail++)
		describe_rail(fleet, rail, speeds);
	free(speeds);
	return 0;
}

int rw_fleet_find_rails(struct rw_fleet *fleet)
{
	size_t places;

	fleet->usual_host = usual_host(fleet);
	for (struct rw_fleet_host *host = fleet->hosts; host < fleet->hosts + fleet->host_count;
	     host++) {
		host->renamed = !place_by_name(fleet, host);
		for (int index = 0; host->renamed && index < host->ports; index++)
			fleet->ports[host->first_port + index].rail = index;
		fleet->rail_count = RW_MAX(fleet->rail_count, host->ports);
	}
	places = (size_t)fleet->rail_count * (size_t)fleet->host_count;
	fleet->by_rail = rw_allocate(places, sizeof(*fleet->by_rail));
	if (!fleet->by_rail)
		return -ENOMEM;
	for (size_t place = 0; place < places; place++)
		fleet->by_rail[place] = RW_NO_PORT;
	for (int port = 0; port < fleet->port_count; port++)
		fleet->by_rail[fleet->ports[port].rail * fleet->host_count +
			       fleet->ports[port].host] = port;
	return describe_rails(fleet);
}
