/*
 * The ports of an all-pairs run, and what has been measured between them. Only rank 0 has one.
 * It, the plan and the judge use no network and no clock.
 *
 * Errors: -ENOMEM, reported through failure.h.
 */
#ifndef RW_BENCH_FLEET_H
#define RW_BENCH_FLEET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "cli/bench/port_name.h"

#define RW_FLEET_MAX_WIDTH 64      /* ports on a host */
#define RW_FLEET_MATRIX_PORTS 2048 /* the most for which there can be a matrix */
#define RW_NO_PORT (-1)

/* Rates are in Gbit/s. */
#define RW_NOT_TESTED (-1.0F)
#define RW_UNREACHABLE 0.0F

/* What a host says of one of its ports. */
struct rw_fleet_offer {
	char name[RW_PORT_LABEL_BYTES];
	char link_layer[16]; /* as sysfs has it; may be empty */
	int speed;           /* Mbit/s, as it reports */
	int pcie;            /* Mbit/s, its share of its card's link; 0 if unknown */
};

enum rw_round_kind {
	RW_ROUND_SURVEY, /* may load every port. Only these rounds say what is typical */
	RW_ROUND_AGAIN,  /* suspects, side by side */
	RW_ROUND_ALONE,  /* suspects, each with the fabric to itself or nearly so */
};

/* What one port does in a round. No two send to the same port. */
struct rw_trial {
	int to;     /* RW_NO_PORT: it rests */
	bool brief; /* it is expected to fail, and not worth a long wait */
	float rate;
	bool starved; /* for most of the time a link waited for the CPU at one end */
};

/* All trials from one port to another. */
struct rw_fleet_pair {
	int to;
	float surveyed, alone, best;
	uint8_t tries; /* but for brief ones */
	bool starved;  /* in the survey */
	bool starved_alone;
	bool confirmed; /* a later try was not starved */
};

enum rw_direction {
	RW_SENDING,
	RW_RECEIVING,
	RW_DIRECTIONS,
};

/* All trials of a port in one direction. */
struct rw_fleet_way {
	float surveyed, best; /* with any partner, so a bad one cannot spoil it */
	int speed;            /* of the fastest link that it was part of, end to end */
	bool tried_alone;
	bool confirmed;
};

struct rw_fleet_port {
	struct rw_fleet_offer offer;
	int host, rail;
	bool corrupt; /* data arrived wrong at it */
	struct rw_fleet_way ways[RW_DIRECTIONS];
	struct rw_fleet_pair *pairs; /* that it sent in */
	int pair_count, pair_room;

	/* What the plugin said when a transfer to that port failed. The fleet frees it. */
	char *reason;
	int failed_peer;
};

struct rw_fleet_host {
	char name[80];
	int first_port, ports;
	bool renamed;  /* its ports' names are not those of the usual host */
	char *warning; /* from the plugin, while nothing had failed. The fleet frees it */
};

/* The ports that have the same place on each host: the same name, or else the same index. */
struct rw_fleet_rail {
	int model; /* one of them, with their median speed */
	int ports;
	int like_model; /* those that have its speed */
};

struct rw_fleet {
	struct rw_fleet_host *hosts;
	struct rw_fleet_port *ports; /* those of a host are adjacent */
	int host_count, port_count;

	/* From rw_fleet_find_rails. The usual host has the first rails, in its order. */
	struct rw_fleet_rail rails[RW_FLEET_MAX_WIDTH];
	int rail_count;
	int usual_host;
	int *by_rail; /* for rw_fleet_port_at */

	int rounds;

	/* The owner sets these. */
	bool same_rail;  /* pairs across rails are left out */
	bool every_pair; /* even on a large cluster */
	size_t window;   /* bytes in flight in a trial */
	float ceiling;   /* the most that all ports together can be asked for; 0: no limit */
};

/* With room for so many. Call rw_fleet_destroy either way. */
int rw_fleet_create(struct rw_fleet *fleet, int hosts, int ports);
void rw_fleet_destroy(struct rw_fleet *fleet);

/* It may have no port. */
void rw_fleet_add_host(struct rw_fleet *fleet, const char *name,
		       const struct rw_fleet_offer *offers, int count);

/* Once, after the last host. Some host must have a port. */
int rw_fleet_find_rails(struct rw_fleet *fleet);

/* Takes the results of a round; `trials` has one for each port. */
int rw_fleet_record(struct rw_fleet *fleet, enum rw_round_kind kind, const struct rw_trial *trials);

/* NULL if it was never tried. */
const struct rw_fleet_pair *rw_fleet_pair(const struct rw_fleet *fleet, int from, int to);

/* The best of its tries. */
float rw_fleet_rate(const struct rw_fleet *fleet, int from, int to);

/* What its link and its PCIe link allow, in Gbit/s. */
float rw_fleet_allowed(const struct rw_fleet_port *port);

/* Sorts the rates. Of two in the middle, the higher; 0 if there are none. */
float rw_fleet_median(float *rates, size_t count);

/* The speed of the slower end. */
int rw_fleet_pair_speed(const struct rw_fleet *fleet, int from, int to);

/* RW_NO_PORT if that host has none on that rail. */
static inline int rw_fleet_port_at(const struct rw_fleet *fleet, int host, int rail)
{
	return fleet->by_rail[rail * fleet->host_count + host];
}

/* The pair after this one of a sender, or its first after NULL. NULL after the last. */
static inline const struct rw_fleet_pair *rw_fleet_next_pair(const struct rw_fleet_port *from,
							     const struct rw_fleet_pair *pair)
{
	const ptrdiff_t index = pair ? pair - from->pairs + 1 : 0;

	return index < from->pair_count ? &from->pairs[index] : NULL;
}

#define rw_fleet_for_each_pair(fleet, from, pair)                   \
	for (int(from) = 0; (from) < (fleet)->port_count; (from)++) \
		for (const struct rw_fleet_pair *(pair) = NULL;     \
		     ((pair) = rw_fleet_next_pair(&(fleet)->ports[from], pair));)

#endif
