#include "cli/bench/allpairs/norms.h"

#include <stdlib.h>

#include "cli/bench/failure.h"

#define FEWEST_PORTS 3 /* of a network with norms of its own */

struct samples {
	float *rates;
	size_t count, starved;
};

static void add(struct samples *samples, float rate, bool starved)
{
	if (rate > 0) {
		samples->rates[samples->count++] = rate;
		samples->starved += starved;
	}
}

static bool mostly_starved(const struct samples *samples)
{
	return 2 * samples->starved > samples->count;
}

/* Also empties the samples. */
static float take_median(struct samples *samples)
{
	const size_t count = samples->count;

	samples->count = samples->starved = 0;
	return rw_fleet_median(samples->rates, count);
}

static bool is_below(const struct rw_norm *norm, const struct rw_fleet_way *way)
{
	return way->speed == norm->speed && way->surveyed < RW_SLOW_PORT * norm->port_best;
}

/* In a small network most pairs may be those of one slow port. */
static bool counts_for(const struct rw_norms *norms, const struct rw_norm *norm, int from, int to)
{
	const struct rw_fleet *fleet = norms->fleet;

	return norms->network[from] == norm->network &&
	       rw_fleet_pair_speed(fleet, from, to) == norm->speed &&
	       !is_below(norm, &fleet->ports[from].ways[RW_SENDING]) &&
	       !is_below(norm, &fleet->ports[to].ways[RW_RECEIVING]);
}

static void measure_pairs(const struct rw_norms *norms, struct rw_norm *norm,
			  struct samples *samples)
{
	const struct rw_fleet *fleet = norms->fleet;

	rw_fleet_for_each_pair(fleet, from, pair) {
		if (counts_for(norms, norm, from, pair->to))
			add(samples, pair->surveyed, pair->starved);
	}
	norm->starved = mostly_starved(samples);
	norm->typical = take_median(samples);

	rw_fleet_for_each_pair(fleet, from, pair) {
		const float sender = rw_fleet_allowed(&fleet->ports[from]);
		const float receiver = rw_fleet_allowed(&fleet->ports[pair->to]);

		if (counts_for(norms, norm, from, pair->to) && pair->surveyed > 0)
			add(samples, RW_MIN(sender, receiver), false);
	}
	norm->allowed = take_median(samples);

	rw_fleet_for_each_pair(fleet, from, pair) {
		if (counts_for(norms, norm, from, pair->to) && pair->surveyed >= norm->typical)
			add(samples, pair->alone, pair->starved_alone);
	}
	norm->starved_alone = mostly_starved(samples);
	norm->alone = take_median(samples);
}

static void measure_ports(const struct rw_norms *norms, struct rw_norm *norm,
			  struct samples *samples)
{
	for (int port = 0; port < norms->fleet->port_count; port++) {
		const struct rw_fleet_way *ways = norms->fleet->ports[port].ways;

		if (norm->network != RW_NO_NETWORK && norms->network[port] != norm->network)
			continue;
		for (const struct rw_fleet_way *way = ways; way < ways + RW_DIRECTIONS; way++) {
			if (way->speed == norm->speed)
				add(samples, way->surveyed, false);
		}
	}
	norm->port_best = take_median(samples);
}

static const struct rw_norm *find(const struct rw_norms *norms, int network, int speed)
{
	for (int i = 0; i < norms->count; i++) {
		if (norms->each[i].network == network && norms->each[i].speed == speed)
			return &norms->each[i];
	}
	return NULL;
}

static void list_norms(struct rw_norms *norms, const struct rw_networks *networks)
{
	for (int port = 0; port < norms->fleet->port_count; port++) {
		const int size = rw_group_size(networks, networks->group[port]);
		const int network = size < FEWEST_PORTS ? RW_NO_NETWORK : networks->number[port];
		const int speed = norms->fleet->ports[port].offer.speed;

		norms->network[port] = network;
		if (!find(norms, network, speed))
			norms->each[norms->count++] =
				(struct rw_norm){ .network = network, .speed = speed };
	}
}

int rw_norms_create(struct rw_norms *norms, const struct rw_fleet *fleet,
		    const struct rw_networks *networks)
{
	size_t room = RW_DIRECTIONS * (size_t)fleet->port_count;
	struct samples samples = { .count = 0 };

	for (int port = 0; port < fleet->port_count; port++)
		room += (size_t)fleet->ports[port].pair_count;
	*norms = (struct rw_norms){
		.fleet = fleet,
		.network = rw_allocate((size_t)fleet->port_count, sizeof(*norms->network)),
		.each = rw_allocate((size_t)fleet->port_count, sizeof(*norms->each)),
	};
	if (norms->network && norms->each)
		samples.rates = rw_allocate(room, sizeof(*samples.rates));
	if (!samples.rates)
		return -ENOMEM;
	list_norms(norms, networks);
	for (struct rw_norm *norm = norms->each; norm < norms->each + norms->count; norm++) {
		measure_ports(norms, norm, &samples);
		measure_pairs(norms, norm, &samples);
	}
	rw_fleet_for_each_pair(fleet, from, pair)
		add(&samples, pair->surveyed, false);
	norms->typical = take_median(&samples);
	free(samples.rates);
	return 0;
}

void rw_norms_destroy(struct rw_norms *norms)
{
	free(norms->each);
	free(norms->network);
}

const struct rw_norm *rw_norm_at(const struct rw_norms *norms, int port, int speed)
{
	static const struct rw_norm none;
	const struct rw_norm *norm = find(norms, norms->network[port], speed);

	return norm ? norm : &none;
}

const struct rw_norm *rw_norm_of_pair(const struct rw_norms *norms, int from, int to)
{
	return rw_norm_at(norms, from, rw_fleet_pair_speed(norms->fleet, from, to));
}

bool rw_norm_is_low(const struct rw_norm *norm)
{
	return norm->typical < RW_SLOW_FABRIC * norm->allowed;
}

bool rw_norm_is_out_of_reach(const struct rw_norm *norm, const struct rw_fleet *fleet)
{
	return fleet->ceiling > 0 &&
	       RW_SLOW_FABRIC * norm->allowed * (float)fleet->port_count > fleet->ceiling;
}

bool rw_way_is_slow(const struct rw_norms *norms, int port, const struct rw_fleet_way *way)
{
	return way->best > 0 &&
	       way->best < RW_SLOW_PORT * rw_norm_at(norms, port, way->speed)->port_best;
}

bool rw_port_is_suspect(const struct rw_norms *norms, int port)
{
	for (int direction = 0; direction < RW_DIRECTIONS; direction++) {
		const struct rw_fleet_way *way = &norms->fleet->ports[port].ways[direction];

		if (way->best == RW_UNREACHABLE || rw_way_is_slow(norms, port, way))
			return true;
	}
	return false;
}

bool rw_pair_is_slow(const struct rw_norms *norms, int from, const struct rw_fleet_pair *pair)
{
	const struct rw_norm *norm = rw_norm_of_pair(norms, from, pair->to);

	return pair->best > 0 && pair->best < RW_SLOW_PAIR * norm->typical &&
	       !rw_port_is_suspect(norms, from) && !rw_port_is_suspect(norms, pair->to);
}
