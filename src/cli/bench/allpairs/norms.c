#include "cli/bench/allpairs/norms.h"

#include <stdlib.h>

#include "cli/bench/failure.h"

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

static void measure_pairs(struct rw_norm *norm, const struct rw_fleet *fleet,
			  struct samples *samples)
{
	rw_fleet_for_each_pair(fleet, from, pair) {
		if (rw_fleet_pair_speed(fleet, from, pair->to) == norm->speed)
			add(samples, pair->surveyed, pair->starved);
	}
	norm->starved = mostly_starved(samples);
	norm->typical = take_median(samples);

	rw_fleet_for_each_pair(fleet, from, pair) {
		const float sender = rw_fleet_allowed(&fleet->ports[from]);
		const float receiver = rw_fleet_allowed(&fleet->ports[pair->to]);

		if (rw_fleet_pair_speed(fleet, from, pair->to) == norm->speed && pair->surveyed > 0)
			add(samples, RW_MIN(sender, receiver), false);
	}
	norm->allowed = take_median(samples);

	rw_fleet_for_each_pair(fleet, from, pair) {
		if (rw_fleet_pair_speed(fleet, from, pair->to) == norm->speed &&
		    pair->surveyed >= norm->typical)
			add(samples, pair->alone, pair->starved_alone);
	}
	norm->starved_alone = mostly_starved(samples);
	norm->alone = take_median(samples);
}

static void measure_ports(struct rw_norm *norm, const struct rw_fleet *fleet,
			  struct samples *samples)
{
	for (int port = 0; port < fleet->port_count; port++) {
		const struct rw_fleet_way *ways = fleet->ports[port].ways;

		for (const struct rw_fleet_way *way = ways; way < ways + RW_DIRECTIONS; way++) {
			if (way->speed == norm->speed)
				add(samples, way->surveyed, false);
		}
	}
	norm->port_best = take_median(samples);
}

static const struct rw_norm *find(const struct rw_norms *norms, int speed)
{
	for (int i = 0; i < norms->count; i++) {
		if (norms->each[i].speed == speed)
			return &norms->each[i];
	}
	return NULL;
}

int rw_norms_create(struct rw_norms *norms, const struct rw_fleet *fleet)
{
	size_t room = RW_DIRECTIONS * (size_t)fleet->port_count;
	struct samples samples = { .count = 0 };

	for (int port = 0; port < fleet->port_count; port++)
		room += (size_t)fleet->ports[port].pair_count;
	*norms = (struct rw_norms){ .each = rw_allocate((size_t)fleet->port_count,
							sizeof(*norms->each)) };
	samples.rates = norms->each ? rw_allocate(room, sizeof(*samples.rates)) : NULL;
	if (!samples.rates)
		return -ENOMEM;
	for (int port = 0; port < fleet->port_count; port++) {
		const int speed = fleet->ports[port].offer.speed;

		if (!find(norms, speed))
			norms->each[norms->count++].speed = speed;
	}
	for (struct rw_norm *norm = norms->each; norm < norms->each + norms->count; norm++) {
		measure_pairs(norm, fleet, &samples);
		measure_ports(norm, fleet, &samples);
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
}

const struct rw_norm *rw_norm_at(const struct rw_norms *norms, int speed)
{
	static const struct rw_norm none;
	const struct rw_norm *norm = find(norms, speed);

	return norm ? norm : &none;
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

bool rw_way_is_slow(const struct rw_norms *norms, const struct rw_fleet_way *way)
{
	return way->best > 0 && way->best < RW_SLOW_PORT * rw_norm_at(norms, way->speed)->port_best;
}

bool rw_port_is_suspect(const struct rw_norms *norms, const struct rw_fleet_port *port)
{
	for (int direction = 0; direction < RW_DIRECTIONS; direction++) {
		const struct rw_fleet_way *way = &port->ways[direction];

		if (way->best == RW_UNREACHABLE || rw_way_is_slow(norms, way))
			return true;
	}
	return false;
}

bool rw_pair_is_slow(const struct rw_norms *norms, const struct rw_fleet *fleet, int from,
		     const struct rw_fleet_pair *pair)
{
	const struct rw_norm *norm = rw_norm_at(norms, rw_fleet_pair_speed(fleet, from, pair->to));

	return pair->best > 0 && pair->best < RW_SLOW_PAIR * norm->typical &&
	       !rw_port_is_suspect(norms, &fleet->ports[from]) &&
	       !rw_port_is_suspect(norms, &fleet->ports[pair->to]);
}
