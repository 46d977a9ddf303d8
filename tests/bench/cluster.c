#include "cluster.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/log.h"
#include "cli/bench/allpairs/judge.h"
#include "cli/bench/allpairs/plan.h"
#include "cli/bench/pattern.h"

#define EFFICIENCY 0.95F
#define MOST_UPLINKS 32

struct cluster cluster;

static uint64_t random_state;
static struct rw_fleet fleet;
static int place_of[CLUSTER_MAX_PORTS]; /* by port of the fleet */
static char findings[1 << 16];

void cluster_seed(uint64_t seed)
{
	random_state = seed << 32;
}

int cluster_pick(int below)
{
	return (int)(rw_pattern_mix(random_state++) % (uint64_t)below);
}

struct cluster_port *cluster_port(int host, int rail)
{
	return &cluster.ports[host * cluster.width + rail];
}

void cluster_set_speed(struct cluster_port *port, int gbps)
{
	port->offer.speed = 1000 * gbps;
	port->sends = port->takes = EFFICIENCY * (float)gbps;
}

void cluster_build(int hosts, int width)
{
	cluster.hosts = hosts;
	cluster.width = width;
	cluster.noise = 0.15F;
	cluster.uplinks = 0;
	cluster.thin_leaf = -1;
	cluster.same_rail = cluster.every_pair = false;
	cluster.window = 4 * RW_MIB;
	cluster.ceiling = 0;
	for (int place = 0; place < hosts * width; place++) {
		struct cluster_port *port = &cluster.ports[place];

		*port = (struct cluster_port){ .odd_peer = RW_NO_PORT };
		snprintf(port->offer.name, sizeof(port->offer.name), "p%d", place % width);
		cluster_set_speed(port, 400);
	}
}

static void enlist_hosts(void)
{
	assert_int_equal(rw_fleet_create(&fleet, cluster.hosts, cluster.hosts * cluster.width), 0);
	for (int host = 0; host < cluster.hosts; host++) {
		struct rw_fleet_offer offers[RW_FLEET_MAX_WIDTH];
		char name[16];
		int count = 0;

		for (int rail = 0; rail < cluster.width; rail++) {
			if (cluster_port(host, rail)->absent)
				continue;
			place_of[fleet.port_count + count] = host * cluster.width + rail;
			offers[count++] = cluster_port(host, rail)->offer;
		}
		snprintf(name, sizeof(name), "h%d", host);
		rw_fleet_add_host(&fleet, name, offers, count);
	}
	assert_int_equal(rw_fleet_find_rails(&fleet), 0);
	fleet.same_rail = cluster.same_rail;
	fleet.every_pair = cluster.every_pair;
	fleet.window = cluster.window;
	fleet.ceiling = cluster.ceiling;
}

static int leaf_of(int place)
{
	return place / cluster.width / LEAF_HOSTS * cluster.width + place % cluster.width;
}

/* -1 if nothing on its way limits it. */
static int choose_uplink(int from, int to)
{
	if (!cluster.uplinks || leaf_of(from) == leaf_of(to) ||
	    (cluster.thin_leaf >= 0 && leaf_of(from) != cluster.thin_leaf * cluster.width))
		return -1;
	return leaf_of(from) * MOST_UPLINKS + cluster_pick(cluster.uplinks);
}

static float rate_between(int from, int to)
{
	const struct cluster_port *sender = &cluster.ports[from], *receiver = &cluster.ports[to];
	const float rate = RW_MIN(sender->sends, receiver->takes);

	if (sender->network < 0 || sender->network != receiver->network ||
	    ((sender->unrouted || receiver->unrouted) &&
	     from % cluster.width != to % cluster.width))
		return RW_UNREACHABLE;
	return sender->odd_peer == to ? RW_MIN(rate, sender->odd_rate) : rate;
}

static void measure(struct rw_plan *plan)
{
	const int leaves = RW_DIV_UP(cluster.hosts, LEAF_HOSTS) * cluster.width;
	int *flows = calloc((size_t)leaves * MOST_UPLINKS, sizeof(*flows));
	int *uplinks = calloc((size_t)fleet.port_count, sizeof(*uplinks));

	assert_true(flows && uplinks);
	for (int port = 0; port < fleet.port_count; port++) {
		struct rw_trial *trial = &plan->trials[port];

		uplinks[port] = -1;
		if (trial->to == RW_NO_PORT)
			continue;
		assert_int_equal(plan->senders[trial->to], port);
		assert_int_not_equal(fleet.ports[port].host, fleet.ports[trial->to].host);
		trial->rate = rate_between(place_of[port], place_of[trial->to]);
		trial->starved = cluster.ports[place_of[port]].starved ||
				 cluster.ports[place_of[trial->to]].starved;
		if (trial->rate > 0)
			uplinks[port] = choose_uplink(place_of[port], place_of[trial->to]);
		if (uplinks[port] >= 0)
			flows[uplinks[port]]++;
	}
	for (int port = 0; port < fleet.port_count; port++) {
		float *rate = &plan->trials[port].rate;

		if (uplinks[port] >= 0)
			*rate = RW_MIN(*rate, cluster.uplink_rate / (float)flows[uplinks[port]]);
		*rate *= 1 - cluster.noise * (float)cluster_pick(100) / 100;
	}
	free(uplinks);
	free(flows);
}

static void note(const struct rw_outlier *outlier, void *argument)
{
	rw_append(findings, sizeof(findings), "%s%s", outlier->problem ? "" : "note ",
		  outlier->kind);
	if (outlier->host || outlier->port)
		rw_append(findings, sizeof(findings), " %s:%s", outlier->host ? outlier->host : "",
			  outlier->port ? outlier->port : "");
	if (outlier->peer != RW_NO_PORT)
		rw_append(findings, sizeof(findings), ">%s:%s",
			  fleet.hosts[fleet.ports[outlier->peer].host].name,
			  fleet.ports[outlier->peer].offer.name);
	rw_append(findings, sizeof(findings), ";");
	snprintf(cluster.text, sizeof(cluster.text), "%s", outlier->text);
}

const char *cluster_run(void)
{
	struct rw_judge judge;
	struct rw_plan plan;
	int trials;

	enlist_hosts();
	cluster.trials = 0;
	assert_int_equal(rw_plan_create(&plan, &fleet), 0);
	while ((trials = rw_plan_next(&plan)) > 0) {
		measure(&plan);
		cluster.trials += trials;
		assert_int_equal(rw_fleet_record(&fleet, plan.kind, plan.trials), 0);
	}
	assert_int_equal(trials, 0);
	cluster.rounds = fleet.rounds;
	rw_plan_destroy(&plan);

	*findings = '\0';
	assert_int_equal(rw_judge_create(&judge, &fleet), 0);
	assert_int_equal(rw_judge_find_outliers(&judge, note, NULL), 0);
	rw_judge_destroy(&judge);
	rw_fleet_destroy(&fleet);
	return findings;
}
