/* Slow ports, and fabrics that are slow as a whole. */
#include <stdio.h>

#include "cli/bench/allpairs/verdicts.h"

/* A window that is delivered in less time than this may be waiting for the round trip. */
#define LONG_ROUND_TRIP_NS 20000

#define FEW 8 /* up to one in so many */
#define ADVICE_BYTES 256

/* Hosts of another kind are many, or slower on all their ports. A bad link is an exception. */
static bool has_trained_down(const struct rw_fleet *fleet, const struct rw_fleet_port *port)
{
	const struct rw_fleet_rail *rail = &fleet->rails[port->rail];
	const struct rw_fleet_host *host = &fleet->hosts[port->host];
	const int usual = fleet->ports[rail->model].offer.speed;

	if (port->offer.speed >= usual ||
	    rail->ports - rail->like_model > RW_MAX(rail->ports / FEW, 1))
		return false;
	for (int index = 0; index < host->ports; index++) {
		if (fleet->ports[host->first_port + index].offer.speed == usual)
			return true;
	}
	return false;
}

static bool reaches_a_sound_port(const struct rw_judge *judge, const struct rw_fleet_port *port)
{
	for (int i = 0; i < port->pair_count; i++) {
		if (port->pairs[i].best > 0 &&
		    !rw_port_is_suspect(&judge->norms, &judge->fleet->ports[port->pairs[i].to]))
			return true;
	}
	return false;
}

static void advise(const struct rw_judge *judge, const struct rw_fleet_port *port, float usual,
		   char *text)
{
	if (port->offer.pcie > 0 && (float)port->offer.pcie / 1000 < usual)
		snprintf(text, ADVICE_BYTES,
			 "Its PCIe link allows it only %.3g; 'railweave doctor' there gives the "
			 "link's width and speed.",
			 port->offer.pcie / 1e3);
	else if (!reaches_a_sound_port(judge, port))
		snprintf(
			text, ADVICE_BYTES,
			"Its partners are all slow too, so the fault may lie at a switch or at the "
			"other end.");
	else
		snprintf(text, ADVICE_BYTES, "Check its cable and its error counters.");
}

static bool is_proven_slow(const struct rw_judge *judge, const struct rw_fleet_way *way)
{
	return rw_way_is_slow(&judge->norms, way) && way->tried_alone && way->confirmed;
}

bool rw_verdict_is_slow(const struct rw_judge *judge, int port)
{
	const struct rw_fleet_way *ways = judge->fleet->ports[port].ways;

	return is_proven_slow(judge, &ways[RW_SENDING]) ||
	       is_proven_slow(judge, &ways[RW_RECEIVING]);
}

void rw_judge_slow_port(const struct rw_judge *judge, int index)
{
	const struct rw_fleet *fleet = judge->fleet;
	const struct rw_fleet_port *port = &fleet->ports[index];
	const struct rw_fleet_way *ways = port->ways, *slow = NULL;
	const struct rw_outlier problem = rw_verdict_problem(judge, "slow-port", index, RW_NO_PORT);
	char advice[ADVICE_BYTES];
	float usual;

	if (has_trained_down(fleet, port)) {
		rw_verdict_give(judge, problem, NULL,
				"%s %s is slow: it reports %g Gbit/s, where most ports of its rail "
				"report %g. Check its cable and its switch port's speed.",
				RW_HOST_AND_PORT(fleet, index), port->offer.speed / 1e3,
				fleet->ports[fleet->rails[port->rail].model].offer.speed / 1e3);
		return;
	}
	for (const struct rw_fleet_way *way = ways; way < ways + RW_DIRECTIONS; way++) {
		if (slow ? is_proven_slow(judge, way) : rw_way_is_slow(&judge->norms, way))
			slow = way;
	}
	if (!slow)
		return;
	usual = rw_norm_at(&judge->norms, slow->speed)->port_best;
	if (!is_proven_slow(judge, slow)) {
		rw_verdict_give(judge,
				rw_verdict_note(judge,
						slow->confirmed ? "unconfirmed" : "cpu-limit",
						index),
				NULL, "%s %s reached %.3g Gbit/s where %.3g is typical, but %s.",
				RW_HOST_AND_PORT(fleet, index), slow->best, usual,
				slow->confirmed ? "no round was left to try it alone"
						: "this command's own CPU was the limit");
		return;
	}
	advise(judge, port, usual, advice);
	rw_verdict_give(judge, problem, NULL,
			"%s %s is slow: at best it sends %.3g and receives %.3g Gbit/s, where %.3g "
			"is typical; it reports %g. %s",
			RW_HOST_AND_PORT(fleet, index), ways[RW_SENDING].best,
			ways[RW_RECEIVING].best, usual, port->offer.speed / 1e3, advice);
}

/* Why a low rate says nothing about the fabric; NULL if it does. */
static const char *own_limit(const struct rw_fleet *fleet, const struct rw_norm *norm)
{
	const bool low_alone = norm->alone < RW_SLOW_FABRIC * norm->allowed;

	if (rw_norm_is_out_of_reach(norm, fleet))
		return "This machine's CPU plays the simulated NICs, and cannot reach such rates.";
	if (low_alone ? norm->starved_alone : norm->starved)
		return "This command's own CPU was the limit: the links waited for it. Give each "
		       "rank idle cores, or a larger --size.";
	if (8 * (float)fleet->window / norm->typical < LONG_ROUND_TRIP_NS)
		return "This command had too little in flight to fill the links. Give it a larger "
		       "--size.";
	return NULL;
}

static void judge_low_norm(const struct rw_judge *judge, const struct rw_norm *norm)
{
	const char *excuse = own_limit(judge->fleet, norm);
	char figures[ADVICE_BYTES];

	snprintf(figures, sizeof(figures),
		 "Ports that report %g Gbit/s typically deliver %.3g, under a third of the %.3g "
		 "that "
		 "they and their PCIe links allow.",
		 norm->speed / 1e3, norm->typical, norm->allowed);
	if (excuse)
		rw_verdict_give(judge, rw_verdict_note(judge, "cpu-limit", RW_NO_PORT), NULL,
				"%s %s", figures, excuse);
	else if (norm->alone >= RW_SLOW_FABRIC * norm->allowed)
		rw_verdict_give(judge, rw_verdict_note(judge, "shared-limit", RW_NO_PORT), NULL,
				"%s A pair alone gets %.3g, so the limit is something that they "
				"share, such as uplinks or a host's memory.",
				figures, norm->alone);
	else
		rw_verdict_give(
			judge, rw_verdict_problem(judge, "slow-fabric", RW_NO_PORT, RW_NO_PORT),
			NULL,
			"%s A pair alone gets %.3g, and this command's CPU was not the limit. "
			"Try a cold start of the hosts, with the power off; then check the "
			"NICs' firmware, and the switch.",
			figures, norm->alone);
}

static void note_mixed_speeds(const struct rw_judge *judge)
{
	const struct rw_fleet *fleet = judge->fleet;
	int count = 0, example = 0, model = 0;

	for (int index = 0; index < fleet->port_count; index++) {
		const struct rw_fleet_port *port = &fleet->ports[index];
		const int usual = fleet->rails[port->rail].model;

		if (port->offer.speed != fleet->ports[usual].offer.speed &&
		    !has_trained_down(fleet, port) && !count++) {
			example = index;
			model = usual;
		}
	}
	if (count)
		rw_verdict_give(judge, rw_verdict_note(judge, "mixed-speeds", RW_NO_PORT), NULL,
				"A rail has ports of several speeds: %s %s reports %g Gbit/s, and "
				"%s %s %g. "
				"Each was judged among those of its own speed. Ports that differ "
				"from their rail's median: %d.",
				RW_HOST_AND_PORT(fleet, example),
				fleet->ports[example].offer.speed / 1e3,
				RW_HOST_AND_PORT(fleet, model),
				fleet->ports[model].offer.speed / 1e3, count);
}

void rw_judge_typical_rates(const struct rw_judge *judge)
{
	note_mixed_speeds(judge);
	for (int i = 0; i < judge->norms.count; i++) {
		if (rw_norm_is_low(&judge->norms.each[i]))
			judge_low_norm(judge, &judge->norms.each[i]);
	}
}
