/*
 * What is usual in each network at each link speed, and so what is slow. A pair has the speed of
 * its slower end. Suspects are measured with less company than the rest, and would raise the bar,
 * so only the survey counts.
 *
 * Strays have no network, and in one of two ports a bad one spoils every figure. Such ports share
 * the norms of RW_NO_NETWORK, which holds them to what all ports of their speed reach.
 */
#ifndef RW_BENCH_NORMS_H
#define RW_BENCH_NORMS_H

#include "cli/bench/allpairs/networks.h"

#define RW_SLOW_PORT 0.7F         /* of what most ports reach at best */
#define RW_SLOW_PAIR 0.6F         /* of the typical pair */
#define RW_SLOW_FABRIC (1.0F / 3) /* of what the links allow */

/* A port is blamed on the evidence of all its pairs. A pair has only its own, so it needs more. */
#define RW_TRIES_TO_BLAME_A_PAIR 8

/* The rates are medians, and 0 if no such pair connects. */
struct rw_norm {
	int network, speed;
	float typical;               /* of pairs, but for those of slow ports */
	float allowed;               /* by their links and PCIe links */
	float port_best;             /* of ports, each with its best partner */
	float alone;                 /* of ordinary pairs that were also tried alone */
	bool starved, starved_alone; /* most of those trials were */
};

struct rw_norms {
	const struct rw_fleet *fleet;
	int *network; /* by port: that of its norms */
	struct rw_norm *each;
	int count;
	float typical; /* of all pairs */
};

/* They borrow the fleet. 0 or -ENOMEM. Call rw_norms_destroy either way, or on zeroed norms. */
int rw_norms_create(struct rw_norms *norms, const struct rw_fleet *fleet,
		    const struct rw_networks *networks);
void rw_norms_destroy(struct rw_norms *norms);

/* That of a port's network. All zero for a speed that no port there has. */
const struct rw_norm *rw_norm_at(const struct rw_norms *norms, int port, int speed);
const struct rw_norm *rw_norm_of_pair(const struct rw_norms *norms, int from, int to);

bool rw_norm_is_low(const struct rw_norm *norm);

/* Whether the fleet's ceiling keeps its ports from a rate that is not low. */
bool rw_norm_is_out_of_reach(const struct rw_norm *norm, const struct rw_fleet *fleet);

bool rw_way_is_slow(const struct rw_norms *norms, int port, const struct rw_fleet_way *way);

/* Slow or unreachable in either direction. */
bool rw_port_is_suspect(const struct rw_norms *norms, int port);

/* Whether the pair is slow though neither of its ports is suspect. */
bool rw_pair_is_slow(const struct rw_norms *norms, int from, const struct rw_fleet_pair *pair);

#endif
