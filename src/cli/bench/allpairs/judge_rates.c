/* Slow ports, and fabrics that are slow as a whole. */
#include <stdio.h>

#include "base/log.h"
#include "cli/bench/allpairs/verdicts.h"

/* A window that is delivered in less time than this may be waiting for the round trip. */
#define LONG_ROUND_TRIP_NS 20000

#define FEW 8 /* up to one in so many */
#define ADVICE_BYTES 256
#define FIGURES_BYTES 1024

static int usual_speed(const struct rw_fleet *fleet, const struct rw_fleet_port *port)
{
	return fleet->ports[fleet->rails[port->rail].model].offer.speed;
}

static int rails_in_network_of(const struct rw_judge *judge, const struct rw_fleet_port *port)
{
	const int *network = judge->networks.of_rail;
	int count = 0;

	for (int rail = 0; rail < judge->fleet->rail_count; rail++)
		count += network[rail] == network[port->rail];
	return count;
}

/* As the rails of one network are, or of planes, or isolated ones; and storage is not. */
static bool rails_are_alike(const struct rw_judge *judge, const struct rw_fleet_port *a,
			    const struct rw_fleet_port *b)
{
	return usual_speed(judge->fleet, a) == usual_speed(judge->fleet, b) &&
	       rails_in_network_of(judge, a) == rails_in_network_of(judge, b);
}

static bool has_few_exceptions(const struct rw_fleet_rail *rail)
{
	return rail->like_model > 1 &&
	       rail->ports - rail->like_model <= RW_MAX(rail->ports / FEW, 1);
}

/* Hosts of another kind are even in themselves, and are many or else slower on several ports. */
static bool has_trained_down(const struct rw_judge *judge, const struct rw_fleet_port *port)
{
	const struct rw_fleet *fleet = judge->fleet;
	const struct rw_fleet_host *host = &fleet->hosts[port->host];
	int slower = 0;

	if (port->offer.speed >= usual_speed(fleet, port))
		return false;
	for (int index = 0; index < host->ports; index++) {
		const struct rw_fleet_port *other = &fleet->ports[host->first_port + index];

		if (other->offer.speed > port->offer.speed && rails_are_alike(judge, port, other))
			return true;
		slower += other->offer.speed < usual_speed(fleet, other);
	}
	return slower == 1 && has_few_exceptions(&fleet->rails[port->rail]);
}

static bool reaches_a_sound_port(const struct rw_judge *judge, const struct rw_fleet_port *port)
{
	for (int i = 0; i < port->pair_count; i++) {
		if (port->pairs[i].best > 0 &&
		    !rw_port_is_suspect(&judge->norms, port->pairs[i].to))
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

static bool is_proven_slow(const struct rw_judge *judge, int port, const struct rw_fleet_way *way)
{
	return rw_way_is_slow(&judge->norms, port, way) && way->tried_alone && way->confirmed;
}

bool rw_verdict_is_slow(const struct rw_judge *judge, int port)
{
	const struct rw_fleet_way *ways = judge->fleet->ports[port].ways;

	return is_proven_slow(judge, port, &ways[RW_SENDING]) ||
	       is_proven_slow(judge, port, &ways[RW_RECEIVING]);
}

void rw_judge_slow_port(const struct rw_judge *judge, int index)
{
	const struct rw_fleet *fleet = judge->fleet;
	const struct rw_fleet_port *port = &fleet->ports[index];
	const struct rw_fleet_way *ways = port->ways, *slow = NULL;
	const struct rw_outlier problem = rw_verdict_problem(judge, "slow-port", index, RW_NO_PORT);
	char advice[ADVICE_BYTES];
	float usual;

	if (has_trained_down(judge, port)) {
		rw_verdict_give(judge, problem, NULL,
				"%s %s is slow: it reports %g Gbit/s, where most ports of its rail "
				"report %g. Check its cable and its switch port's speed.",
				RW_HOST_AND_PORT(fleet, index), port->offer.speed / 1e3,
				usual_speed(fleet, port) / 1e3);
		return;
	}
	for (const struct rw_fleet_way *way = ways; way < ways + RW_DIRECTIONS; way++) {
		if (slow ? is_proven_slow(judge, index, way)
			 : rw_way_is_slow(&judge->norms, index, way))
			slow = way;
	}
	if (!slow)
		return;
	usual = rw_norm_at(&judge->norms, index, slow->speed)->port_best;
	if (!is_proven_slow(judge, index, slow)) {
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

/* Appends "Ports that report 400 Gbit/s", and says which if there are several networks. */
static void name_norm(const struct rw_judge *judge, const struct rw_norm *norm, char *text,
		      size_t size)
{
	rw_append(text, size, "Ports that report %g Gbit/s", norm->speed / 1e3);
	if (judge->networks.count > 1 && norm->network != RW_NO_NETWORK) {
		rw_append(text, size, " in the network of ");
		rw_judge_name_network(judge, norm->network, text, size);
	}
}

static void judge_low_norm(const struct rw_judge *judge, const struct rw_norm *norm)
{
	const char *excuse = own_limit(judge->fleet, norm);
	char figures[FIGURES_BYTES] = "";

	name_norm(judge, norm, figures, sizeof(figures));
	rw_append(figures, sizeof(figures),
		  " typically deliver %.3g, under a third of the %.3g that they and their PCIe "
		  "links allow.",
		  norm->typical, norm->allowed);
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

static void compare_with_other_networks(const struct rw_judge *judge, const struct rw_norm *norm)
{
	const struct rw_norms *norms = &judge->norms;
	const struct rw_norm *best = norm;
	char ports[FIGURES_BYTES] = "", others[FIGURES_BYTES] = "";

	for (const struct rw_norm *other = norms->each; other < norms->each + norms->count;
	     other++) {
		if (other->network != RW_NO_NETWORK && other->speed == norm->speed &&
		    other->port_best > best->port_best)
			best = other;
	}
	if (norm->port_best <= 0 || norm->port_best >= RW_SLOW_PORT * best->port_best)
		return;
	name_norm(judge, norm, ports, sizeof(ports));
	rw_judge_name_network(judge, best->network, others, sizeof(others));
	rw_verdict_give(
		judge,
		rw_verdict_note(judge, norm->starved ? "cpu-limit" : "slow-network", RW_NO_PORT),
		NULL, "%s reach %.3g, where those of %s reach %.3g. %s", ports, norm->port_best,
		others, best->port_best,
		norm->starved ? "This command's own CPU was the limit."
			      : "Unless it is meant to be slower, as storage may be, check "
				"its switches and its NICs' slots.");
}

static void note_mixed_speeds(const struct rw_judge *judge)
{
	const struct rw_fleet *fleet = judge->fleet;
	int count = 0, example = 0, model = 0;

	for (int index = 0; index < fleet->port_count; index++) {
		const struct rw_fleet_port *port = &fleet->ports[index];
		const int usual = fleet->rails[port->rail].model;

		if (port->offer.speed != fleet->ports[usual].offer.speed &&
		    !has_trained_down(judge, port) && !count++) {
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
		const struct rw_norm *norm = &judge->norms.each[i];

		if (rw_norm_is_low(norm))
			judge_low_norm(judge, norm);
		else if (norm->network != RW_NO_NETWORK)
			compare_with_other_networks(judge, norm);
	}
}
