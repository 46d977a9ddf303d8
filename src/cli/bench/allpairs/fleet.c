#include "cli/bench/allpairs/fleet.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/bench/failure.h"

#define FIRST_ROOM 8

int rw_fleet_create(struct rw_fleet *fleet, int hosts, int ports)
{
	*fleet = (struct rw_fleet){ .hosts = rw_allocate((size_t)hosts, sizeof(*fleet->hosts)),
				    .ports = rw_allocate((size_t)ports, sizeof(*fleet->ports)) };
	return fleet->hosts && fleet->ports ? 0 : -ENOMEM;
}

void rw_fleet_destroy(struct rw_fleet *fleet)
{
	for (int port = 0; port < fleet->port_count; port++) {
		free(fleet->ports[port].pairs);
		free(fleet->ports[port].reason);
	}
	for (int host = 0; host < fleet->host_count; host++)
		free(fleet->hosts[host].warning);
	free(fleet->by_rail);
	free(fleet->ports);
	free(fleet->hosts);
}

void rw_fleet_add_host(struct rw_fleet *fleet, const char *name,
		       const struct rw_fleet_offer *offers, int count)
{
	const struct rw_fleet_way untried = { .surveyed = RW_NOT_TESTED, .best = RW_NOT_TESTED };
	struct rw_fleet_host *host = &fleet->hosts[fleet->host_count];

	*host = (struct rw_fleet_host){ .first_port = fleet->port_count, .ports = count };
	snprintf(host->name, sizeof(host->name), "%s", name);
	for (int index = 0; index < count; index++)
		fleet->ports[fleet->port_count++] =
			(struct rw_fleet_port){ .offer = offers[index],
						.host = fleet->host_count,
						.ways = { untried, untried },
						.failed_peer = RW_NO_PORT };
	fleet->host_count++;
}

static struct rw_fleet_pair *find_pair(const struct rw_fleet_port *from, int to)
{
	for (int i = 0; i < from->pair_count; i++) {
		if (from->pairs[i].to == to)
			return &from->pairs[i];
	}
	return NULL;
}

static struct rw_fleet_pair *add_pair(struct rw_fleet_port *from, int to)
{
	if (from->pair_count == from->pair_room) {
		const int room = RW_MAX(2 * from->pair_room, FIRST_ROOM);
		struct rw_fleet_pair *pairs =
			reallocarray(from->pairs, (size_t)room, sizeof(*pairs));

		if (!pairs) {
			rw_failure_report("out of memory for the results of all pairs.");
			return NULL;
		}
		from->pairs = pairs;
		from->pair_room = room;
	}
	from->pairs[from->pair_count] = (struct rw_fleet_pair){
		.to = to, .surveyed = RW_NOT_TESTED, .alone = RW_NOT_TESTED, .best = RW_NOT_TESTED
	};
	return &from->pairs[from->pair_count++];
}

static bool confirms(enum rw_round_kind kind, const struct rw_trial *trial)
{
	return kind != RW_ROUND_SURVEY && trial->rate > 0 && !trial->starved;
}

static void record_in_pair(struct rw_fleet_pair *pair, enum rw_round_kind kind,
			   const struct rw_trial *trial)
{
	if (kind == RW_ROUND_SURVEY) {
		pair->surveyed = trial->rate;
		pair->starved = trial->starved;
	} else if (kind == RW_ROUND_ALONE) {
		pair->alone = trial->rate;
		pair->starved_alone = trial->starved;
	}
	pair->best = RW_MAX(pair->best, trial->rate);
	pair->confirmed |= confirms(kind, trial);
	if (!trial->brief && pair->tries < UINT8_MAX)
		pair->tries++;
}

static void record_in_way(struct rw_fleet_way *way, enum rw_round_kind kind,
			  const struct rw_trial *trial, int speed)
{
	if (kind == RW_ROUND_SURVEY)
		way->surveyed = RW_MAX(way->surveyed, trial->rate);
	if (trial->rate > 0)
		way->speed = RW_MAX(way->speed, speed);
	way->best = RW_MAX(way->best, trial->rate);
	way->confirmed |= confirms(kind, trial);
	way->tried_alone |= kind == RW_ROUND_ALONE;
}

int rw_fleet_record(struct rw_fleet *fleet, enum rw_round_kind kind, const struct rw_trial *trials)
{
	for (int from = 0; from < fleet->port_count; from++) {
		const struct rw_trial *trial = &trials[from];
		struct rw_fleet_port *sender = &fleet->ports[from];
		struct rw_fleet_pair *pair;
		int speed;

		if (trial->to == RW_NO_PORT)
			continue;
		pair = find_pair(sender, trial->to);
		pair = pair ? pair : add_pair(sender, trial->to);
		if (!pair)
			return -ENOMEM;
		speed = rw_fleet_pair_speed(fleet, from, trial->to);
		record_in_pair(pair, kind, trial);
		record_in_way(&sender->ways[RW_SENDING], kind, trial, speed);
		record_in_way(&fleet->ports[trial->to].ways[RW_RECEIVING], kind, trial, speed);
	}
	fleet->rounds++;
	return 0;
}

const struct rw_fleet_pair *rw_fleet_pair(const struct rw_fleet *fleet, int from, int to)
{
	return find_pair(&fleet->ports[from], to);
}

float rw_fleet_rate(const struct rw_fleet *fleet, int from, int to)
{
	const struct rw_fleet_pair *pair = rw_fleet_pair(fleet, from, to);

	return pair ? pair->best : RW_NOT_TESTED;
}

float rw_fleet_allowed(const struct rw_fleet_port *port)
{
	const struct rw_fleet_offer *offer = &port->offer;

	return (float)(offer->pcie > 0 ? RW_MIN(offer->speed, offer->pcie) : offer->speed) / 1000;
}

int rw_fleet_pair_speed(const struct rw_fleet *fleet, int from, int to)
{
	return RW_MIN(fleet->ports[from].offer.speed, fleet->ports[to].offer.speed);
}

static int compare_rates(const void *a, const void *b)
{
	const float left = *(const float *)a, right = *(const float *)b;

	return (left > right) - (left < right);
}

float rw_fleet_median(float *rates, size_t count)
{
	qsort(rates, count, sizeof(*rates), compare_rates);
	return count ? rates[count / 2] : 0;
}
