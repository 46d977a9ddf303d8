#include "cli/bench/allpairs/judge.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/log.h"
#include "cli/bench/allpairs/verdicts.h"

int rw_judge_create(struct rw_judge *judge, const struct rw_fleet *fleet)
{
	int err;

	*judge = (struct rw_judge){ .fleet = fleet };
	err = rw_networks_create(&judge->networks, fleet);
	if (err)
		return err;
	rw_networks_find(&judge->networks, fleet);
	return rw_norms_create(&judge->norms, fleet, &judge->networks);
}

void rw_judge_destroy(struct rw_judge *judge)
{
	rw_norms_destroy(&judge->norms);
	rw_networks_destroy(&judge->networks);
}

struct rw_outlier rw_verdict_note(const struct rw_judge *judge, const char *kind, int port)
{
	const struct rw_fleet *fleet = judge->fleet;
	struct rw_outlier outlier = { .kind = kind, .peer = RW_NO_PORT };

	if (port != RW_NO_PORT) {
		outlier.host = fleet->hosts[fleet->ports[port].host].name;
		outlier.port = fleet->ports[port].offer.name;
	}
	return outlier;
}

struct rw_outlier rw_verdict_problem(const struct rw_judge *judge, const char *kind, int port,
				     int peer)
{
	struct rw_outlier outlier = rw_verdict_note(judge, kind, port);

	outlier.problem = true;
	outlier.peer = peer;
	return outlier;
}

void rw_verdict_give(const struct rw_judge *judge, struct rw_outlier outlier, const char *reason,
		     const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(outlier.text, sizeof(outlier.text), format, args);
	va_end(args);
	if (reason)
		rw_append(outlier.text, sizeof(outlier.text), " The plugin said: %s", reason);
	judge->found(&outlier, judge->argument);
}

bool rw_verdict_is_dead(const struct rw_judge *judge, int port)
{
	const struct rw_fleet_way *ways = judge->fleet->ports[port].ways;

	return ways[RW_SENDING].best == RW_UNREACHABLE || ways[RW_RECEIVING].best == RW_UNREACHABLE;
}

void rw_judge_name_network(const struct rw_judge *judge, int network, char *text, size_t size)
{
	const struct rw_fleet *fleet = judge->fleet;
	const char *before = "";

	for (int rail = 0; rail < fleet->rail_count; rail++) {
		if (judge->networks.of_rail[rail] != network)
			continue;
		rw_append(text, size, "%s%s", before,
			  fleet->ports[fleet->rails[rail].model].offer.name);
		before = ", ";
	}
}

/* With no fellow on its rail, it may well be on a network that the other hosts lack. */
static bool is_untested(const struct rw_fleet *fleet, const struct rw_fleet_port *port)
{
	const float best = RW_MAX(port->ways[RW_SENDING].best, port->ways[RW_RECEIVING].best);

	return best < 0 || (best == RW_UNREACHABLE && fleet->rails[port->rail].ports == 1);
}

static void judge_port(const struct rw_judge *judge, int index)
{
	const struct rw_fleet *fleet = judge->fleet;
	const struct rw_fleet_port *port = &fleet->ports[index];

	if (port->corrupt)
		rw_verdict_give(
			judge, rw_verdict_problem(judge, "wrong-data", index, RW_NO_PORT), NULL,
			"%s %s received wrong data. Take the host out of service; check its "
			"memory and PCIe errors.",
			RW_HOST_AND_PORT(fleet, index));
	if (is_untested(fleet, port))
		rw_verdict_give(judge, rw_verdict_note(judge, "untested", index), NULL,
				"%s %s was not tested: no other host has a port on its rail%s.",
				RW_HOST_AND_PORT(fleet, index),
				rw_verdict_is_dead(judge, index) ? ", and it reaches no other rail"
								 : "");
	else if (rw_verdict_is_dead(judge, index))
		rw_judge_dead_port(judge, index);
	else
		rw_judge_slow_port(judge, index);
}

static void pass_on_warnings(const struct rw_judge *judge)
{
	const struct rw_fleet *fleet = judge->fleet;

	for (const struct rw_fleet_host *host = fleet->hosts;
	     host < fleet->hosts + fleet->host_count; host++) {
		struct rw_outlier note = rw_verdict_note(judge, "warning", RW_NO_PORT);

		note.host = host->name;
		if (host->warning)
			rw_verdict_give(judge, note, NULL, "On %s the plugin said: %s", host->name,
					host->warning);
	}
}

int rw_judge_find_outliers(struct rw_judge *judge,
			   void (*found)(const struct rw_outlier *outlier, void *argument),
			   void *argument)
{
	const struct rw_fleet *fleet = judge->fleet;
	int err;

	judge->found = found;
	judge->argument = argument;
	rw_judge_missing_ports(judge);
	if (!judge->networks.count) {
		rw_verdict_give(
			judge, rw_verdict_problem(judge, "no-connection", RW_NO_PORT, RW_NO_PORT),
			fleet->ports[0].reason,
			"No two ports reach each other. Run 'railweave doctor' on each host.");
		return 0;
	}
	for (int port = 0; port < fleet->port_count; port++)
		judge_port(judge, port);
	rw_judge_networks(judge);
	err = rw_judge_pairs(judge);
	rw_judge_typical_rates(judge);
	pass_on_warnings(judge);
	return err;
}
