/*
 * A model of a cluster, which answers the rounds of an all-pairs plan. Host H is "hH", and its
 * ports are "p0" and so on. Each rail has a leaf for every LEAF_HOSTS hosts.
 */
#ifndef RW_TEST_CLUSTER_H
#define RW_TEST_CLUSTER_H

#include "cli/bench/allpairs/fleet.h"

#define LEAF_HOSTS 32
#define CLUSTER_MAX_PORTS 262144

struct cluster_port {
	struct rw_fleet_offer offer;
	bool absent;
	bool unrouted;      /* it reaches only its own rail */
	bool starved;       /* its trials say so */
	int network;        /* it reaches those that have the same; below 0, none */
	float sends, takes; /* Gbit/s, at most */
	int odd_peer;       /* to this port it sends no more than: */
	float odd_rate;
};

struct cluster {
	int hosts, width;
	struct cluster_port ports[CLUSTER_MAX_PORTS]; /* by host * width + rail */
	float noise;                                  /* the most that a trial loses by chance */

	/* Gbit/s. Each flow that leaves a leaf is hashed to one of its uplinks. 0: no limit. */
	float uplink_rate;
	int uplinks;
	int thin_leaf; /* if not negative, only this leaf of rail 0 has that limit */

	bool same_rail, every_pair;
	size_t window;
	float ceiling;

	/* Of the last run. */
	int rounds;
	long trials;
	char text[4096]; /* of the last finding */
};

extern struct cluster cluster;

void cluster_seed(uint64_t seed);
int cluster_pick(int below);

/* One network of sound 400G ports. */
void cluster_build(int hosts, int width);

struct cluster_port *cluster_port(int host, int rail);
void cluster_set_speed(struct cluster_port *port, int gbps);

/* Plans, measures and judges. Gives "dead-port h1:p0;note isolated-rails;" and the like. */
const char *cluster_run(void);

#endif
