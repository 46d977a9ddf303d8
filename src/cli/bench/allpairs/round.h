/*
 * One rank's part in the rounds: it drives the probes of its ports, and knows nothing of the rest.
 *
 * Errors: reported through failure.h.
 */
#ifndef RW_BENCH_ROUND_H
#define RW_BENCH_ROUND_H

#include "cli/bench/bench.h"
#include "cli/bench/probe.h"

/* These two go between the ranks, one for each port. */
struct rw_round_order {
	int to; /* the receiver's number in the fleet */
	uint8_t sends, receives;
	uint8_t brief;
	uint8_t explain; /* keep what the plugin says if it fails */
};

struct rw_round_outcome {
	float rate;
	uint8_t sender_starved, receiver_starved;
	uint8_t corrupt;
	uint8_t unused;
};

/* What the plugin said when a port last failed in a trial that was to be explained. */
struct rw_round_excuse {
	int to;
	char text[1024];
};

struct rw_round {
	struct rw_bench *bench;
	const struct rw_bench_transport *transport;
	int ports;
	uint64_t last_move;
	struct rw_probe *senders, *receivers; /* by port; one allocation */
	struct rw_round_excuse *excuses;      /* by port */
};

/* Call rw_round_destroy either way; a zeroed round is allowed there. */
int rw_round_create(struct rw_round *round, struct rw_bench *bench,
		    const struct rw_bench_transport *transport, int ports);
void rw_round_destroy(struct rw_round *round);

/* The bytes that a sender has in flight. */
size_t rw_round_window(const struct rw_bench_plan *plan);

/* A round is these three in turn. The arrays have an entry for each port. */
void rw_round_listen(struct rw_round *round, const struct rw_round_order *orders,
		     struct rw_invitation *invitations);

/* All ranks call it together. `invitations` are those of the receivers. */
int rw_round_send(struct rw_round *round, const struct rw_round_order *orders,
		  const struct rw_invitation *invitations, struct rw_round_outcome *outcomes);

void rw_round_close(struct rw_round *round);

#endif
