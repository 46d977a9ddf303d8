/* Ports that are absent, dead or in the wrong place, and networks that are apart by design. */
#include <string.h>

#include "base/log.h"
#include "cli/bench/allpairs/plan.h"
#include "cli/bench/allpairs/verdicts.h"

#define NAMES_BYTES 1024
#define MOST_PORTS_LISTED 8

static const struct rw_fleet_offer *model_of(const struct rw_fleet *fleet, int rail)
{
	return &fleet->ports[fleet->rails[rail].model].offer;
}

/* A port whose link is down is not offered at all, so it shows only against the other hosts. */
void rw_judge_missing_ports(const struct rw_judge *judge)
{
	const struct rw_fleet *fleet = judge->fleet;
	const struct rw_fleet_host *usual = &fleet->hosts[fleet->usual_host];

	for (int number = 0; number < fleet->host_count; number++) {
		const struct rw_fleet_host *host = &fleet->hosts[number];
		struct rw_outlier outlier =
			rw_verdict_problem(judge, "missing-port", RW_NO_PORT, RW_NO_PORT);

		outlier.host = host->name;
		if (host->renamed && host->ports < usual->ports)
			rw_verdict_give(
				judge, outlier, NULL,
				"%s offers %d ports where %s has %d, and under other names. "
				"'railweave doctor' there says which it leaves out, and why.",
				host->name, host->ports, usual->name, usual->ports);
		for (int rail = 0; !host->renamed && rail < usual->ports; rail++) {
			outlier.port = fleet->ports[usual->first_port + rail].offer.name;
			if (rw_fleet_port_at(fleet, number, rail) == RW_NO_PORT)
				rw_verdict_give(judge, outlier, NULL,
						"%s %s is missing, though %s has it. 'railweave "
						"doctor' there says why: its link may be down.",
						host->name, outlier.port, usual->name);
		}
	}
}

/* A port of its rail that is in the rail's network; RW_NO_PORT if there is none. */
static int working_fellow(const struct rw_judge *judge, int port)
{
	const int rail = judge->fleet->ports[port].rail, network = judge->networks.of_rail[rail];

	for (int host = 0; network != RW_NO_NETWORK && host < judge->fleet->host_count; host++) {
		const int fellow = rw_fleet_port_at(judge->fleet, host, rail);

		if (fellow != RW_NO_PORT && judge->networks.number[fellow] == network)
			return fellow;
	}
	return RW_NO_PORT;
}

/* No cable or switch helps between unlike link layers. */
static void advise(const struct rw_judge *judge, int port, const char *otherwise, char *text,
		   size_t size)
{
	const int fellow = working_fellow(judge, port);
	const char *mine = judge->fleet->ports[port].offer.link_layer;
	const char *theirs =
		fellow == RW_NO_PORT ? "" : judge->fleet->ports[fellow].offer.link_layer;

	if (*mine && *theirs && strcmp(mine, theirs) != 0)
		rw_append(text, size,
			  "The link layer is %s here and %s there, which cannot be paired.", mine,
			  theirs);
	else
		rw_append(text, size, "%s", otherwise);
}

void rw_judge_dead_port(const struct rw_judge *judge, int index)
{
	const struct rw_fleet_port *port = &judge->fleet->ports[index];
	const bool whole_rail = judge->networks.of_rail[port->rail] == RW_NO_NETWORK &&
				judge->fleet->rails[port->rail].ports > 1;
	char advice[NAMES_BYTES] = "";

	advise(judge, index,
	       whole_rail
		       ? "Nor does any other on its rail, so the fault may lie at a switch or at "
			 "the other end."
		       : "Check its cable and its switch port.",
	       advice, sizeof(advice));
	rw_verdict_give(
		judge, rw_verdict_problem(judge, "dead-port", index, RW_NO_PORT), port->reason,
		"%s %s is dead: it is up, but %s. %s", RW_HOST_AND_PORT(judge->fleet, index),
		port->ways[RW_SENDING].best > 0 ? "no port reaches it" : "reaches no port", advice);
}

/* The first and last host of a group, and whether it has no other. */
static bool is_one_cable(const struct rw_judge *judge, int group, int ends[2])
{
	const int *members = rw_group_members(&judge->networks, group);
	const int size = rw_group_size(&judge->networks, group);

	ends[0] = judge->fleet->ports[members[0]].host;
	ends[1] = judge->fleet->ports[members[size - 1]].host;
	for (int i = 0; i < size; i++) {
		const int host = judge->fleet->ports[members[i]].host;

		if (host != ends[0] && host != ends[1])
			return false;
	}
	return true;
}

/* True if each port leads to one host, and some host to several. */
static bool find_cables(const struct rw_judge *judge, bool cabled[][RW_SMALL_CLUSTER])
{
	int neighbours[RW_SMALL_CLUSTER] = { 0 };
	bool several = false;

	for (int group = 0; group < judge->fleet->port_count; group++) {
		int ends[2];

		if (rw_group_size(&judge->networks, group) < 2)
			continue;
		if (!is_one_cable(judge, group, ends))
			return false;
		for (int end = 0; !cabled[ends[0]][ends[1]] && end < 2; end++)
			several |= ++neighbours[ends[end]] > 1;
		cabled[ends[0]][ends[1]] = true;
	}
	return several;
}

static bool judge_switchless(const struct rw_judge *judge)
{
	const struct rw_fleet *fleet = judge->fleet;
	bool cabled[RW_SMALL_CLUSTER][RW_SMALL_CLUSTER] = { { false } };

	if (fleet->host_count > RW_SMALL_CLUSTER || !find_cables(judge, cabled))
		return false;
	rw_verdict_give(
		judge, rw_verdict_note(judge, "switchless", RW_NO_PORT), NULL,
		"The hosts are cabled to each other with no switch: a port reaches one host. "
		"Railweave finds the pair that connects.");
	for (int a = 0; a < fleet->host_count; a++) {
		for (int b = a + 1; b < fleet->host_count; b++) {
			const struct rw_fleet_host *one = &fleet->hosts[a],
						   *other = &fleet->hosts[b];

			if (!cabled[a][b] && one->ports && other->ports)
				rw_verdict_give(
					judge,
					rw_verdict_problem(judge, "unreachable-pair",
							   one->first_port, other->first_port),
					NULL,
					"No port of %s reaches a port of %s, so a job fails "
					"when it connects those two.",
					one->name, other->name);
		}
	}
	return true;
}

static void judge_cut_off_group(const struct rw_judge *judge, int group)
{
	const struct rw_fleet *fleet = judge->fleet;
	const int *members = rw_group_members(&judge->networks, group);
	const int size = rw_group_size(&judge->networks, group);
	char names[NAMES_BYTES] = "", advice[NAMES_BYTES] = "";

	for (int i = 0; i < RW_MIN(size, MOST_PORTS_LISTED); i++)
		rw_append(names, sizeof(names), "%s%s %s", i ? ", " : "",
			  RW_HOST_AND_PORT(fleet, members[i]));
	if (size > MOST_PORTS_LISTED)
		rw_append(names, sizeof(names), " and %d more, up to %s %s",
			  size - MOST_PORTS_LISTED, RW_HOST_AND_PORT(fleet, members[size - 1]));
	advise(judge, group,
	       "Check the uplinks, routes and partition of the switch that they share.", advice,
	       sizeof(advice));
	rw_verdict_give(judge, rw_verdict_problem(judge, "cut-off", group, RW_NO_PORT),
			fleet->ports[group].reason,
			"%d ports are cut off: they reach each other, but not the rest of their "
			"rail. They are %s. %s",
			size, names, advice);
}

/* NCCL goes by a port's index, so a host may well have its names in another order. */
static bool is_misplaced(const struct rw_judge *judge, int index)
{
	const struct rw_fleet *fleet = judge->fleet;
	const struct rw_fleet_port *port = &fleet->ports[index];
	const struct rw_fleet_host *host = &fleet->hosts[port->host];
	const int network = judge->networks.number[index];

	if (network == RW_NO_NETWORK || network == judge->networks.of_rail[port->rail])
		return false;
	return host->ports != fleet->hosts[fleet->usual_host].ports ||
	       network != judge->networks.of_rail[index - host->first_port];
}

static void judge_misplaced_port(const struct rw_judge *judge, int port)
{
	const struct rw_fleet *fleet = judge->fleet;
	char names[NAMES_BYTES] = "";

	rw_judge_name_network(judge, judge->networks.number[port], names, sizeof(names));
	rw_verdict_give(judge, rw_verdict_problem(judge, "wrong-network", port, RW_NO_PORT), NULL,
			"%s %s is on the wrong network: it reaches the other hosts' %s, and not "
			"their %s. Check where its cable leads, and that this host names its NICs "
			"as they do.",
			RW_HOST_AND_PORT(fleet, port), names,
			model_of(fleet, fleet->ports[port].rail)->name);
}

/* Counts each network's rails that have the speed and link layer of this model. */
static void count_rails_like(const struct rw_judge *judge, const struct rw_fleet_offer *model,
			     int *counts)
{
	for (int rail = 0; rail < judge->fleet->rail_count; rail++) {
		const struct rw_fleet_offer *other = model_of(judge->fleet, rail);
		const int network = judge->networks.of_rail[rail];

		if (network != RW_NO_NETWORK &&
		    (!model || (other->speed == model->speed &&
				!strcmp(other->link_layer, model->link_layer))))
			counts[network]++;
	}
}

static int largest_of(const int *counts, int count)
{
	int largest = 0;

	for (int i = 1; i < count; i++)
		largest = counts[i] > counts[largest] ? i : largest;
	return largest;
}

/*
 * Where one leaf holds a whole rail, the loss of its uplinks looks like a storage network. But a
 * host's rails number a power of two: seven and one are a fault, and eight and one are not.
 * Returns the network that this one belongs to, or RW_NO_NETWORK.
 */
static int cut_off_from(const struct rw_judge *judge, int network)
{
	const struct rw_networks *networks = &judge->networks;
	const int rail = judge->fleet->ports[networks->groups[network]].rail;
	int counts[RW_FLEET_MAX_WIDTH] = { 0 };
	int largest, lacking, found = 0, whole = 1;

	count_rails_like(judge, model_of(judge->fleet, rail), counts);
	largest = largest_of(counts, networks->count);
	while (whole < counts[largest])
		whole *= 2;
	lacking = whole - counts[largest];
	for (int other = 0; other < networks->count; other++)
		found += counts[other] <= lacking ? counts[other] : 0;
	return counts[network] && counts[network] <= lacking && found >= lacking ? largest
										 : RW_NO_NETWORK;
}

static bool judge_cut_off_rails(const struct rw_judge *judge, int network)
{
	const int others = cut_off_from(judge, network);
	struct rw_outlier outlier =
		rw_verdict_problem(judge, "cut-off", judge->networks.groups[network], RW_NO_PORT);
	char names[NAMES_BYTES] = "", other_names[NAMES_BYTES] = "";

	if (others == RW_NO_NETWORK)
		return false;
	rw_judge_name_network(judge, network, names, sizeof(names));
	rw_judge_name_network(judge, others, other_names, sizeof(other_names));
	outlier.host = NULL;
	rw_verdict_give(judge, outlier, NULL,
			"On all hosts, %s is cut off from %s, which are ports of the same kind and "
			"reach each other. Check the uplinks and routes of its switch. If it is "
			"meant to be apart, leave it out with NCCL_IB_HCA.",
			names, other_names);
	return true;
}

static void note_separate_networks(const struct rw_judge *judge, const bool *by_design)
{
	const struct rw_networks *networks = &judge->networks;
	int counts[RW_FLEET_MAX_WIDTH] = { 0 };
	int count = 0, lone_rails = 0;
	char names[NAMES_BYTES] = "";

	count_rails_like(judge, NULL, counts);
	for (int network = 0; network < networks->count; network++) {
		const int rail = judge->fleet->ports[networks->groups[network]].rail;

		if (!by_design[network])
			continue;
		rw_append(names, sizeof(names), "%s", count++ ? "; " : "");
		rw_judge_name_network(judge, network, names, sizeof(names));
		rw_append(names, sizeof(names), " at %g Gbit/s",
			  model_of(judge->fleet, rail)->speed / 1e3);
		if (counts[network] == 1) {
			int alike[RW_FLEET_MAX_WIDTH] = { 0 }, others = 0;

			count_rails_like(judge, model_of(judge->fleet, rail), alike);
			for (int other = 0; other < networks->count; other++)
				others += other != network && alike[other] && counts[other] == 1;
			lone_rails += others > 0;
		}
	}
	if (lone_rails > 1 && lone_rails >= counts[largest_of(counts, networks->count)])
		rw_verdict_give(judge, rw_verdict_note(judge, "isolated-rails", RW_NO_PORT), NULL,
				"The rails are isolated: a port reaches only its own rail on other "
				"hosts. Railweave finds a pair that connects; NCCL's own transport "
				"works here only with NCCL_CROSS_NIC=0.");
	else
		lone_rails = 0;
	if (count > RW_MAX(lone_rails, 1))
		rw_verdict_give(judge, rw_verdict_note(judge, "separate-networks", RW_NO_PORT),
				NULL,
				"There are %d separate networks, as for storage or for planes, and "
				"each was judged by itself: %s.",
				count, names);
}

void rw_judge_networks(const struct rw_judge *judge)
{
	const struct rw_networks *networks = &judge->networks;
	bool by_design[RW_FLEET_MAX_WIDTH] = { false };

	if (judge_switchless(judge))
		return;
	for (int port = 0; port < judge->fleet->port_count; port++) {
		if (networks->number[port] == RW_NO_NETWORK && rw_group_size(networks, port) > 1)
			judge_cut_off_group(judge, port);
		else if (is_misplaced(judge, port))
			judge_misplaced_port(judge, port);
	}
	if (judge->fleet->same_rail)
		return;
	for (int network = 0; network < networks->count; network++)
		by_design[network] = !judge_cut_off_rails(judge, network);
	note_separate_networks(judge, by_design);
}
