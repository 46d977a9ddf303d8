/*
 * What is known of the way from one local port to one port of a peer. Every connection to that
 * peer shares it, so a pair is proven once, retried by one connection at a time, and an outage is
 * logged once.
 *
 * Ownership: the peer's.
 * Threading: the loop's lock.
 */
#ifndef RW_TRANSPORT_RECOVERY_PORT_PAIR_H
#define RW_TRANSPORT_RECOVERY_PORT_PAIR_H

#include "transport/path/peer.h"

/* A weightier cause replaces a lighter one as the explanation of an outage. */
enum rw_cause {
	RW_CAUSE_TRIAL, /* a new path did not come up */
	RW_CAUSE_STALL,
	RW_CAUSE_FAULT,
	RW_CAUSE_EVENT,
};

struct rw_port_pair {
	struct rw_peer *peer;
	struct rw_port *port;
	unsigned remote;
	bool proven;
	bool ever_proven;
	bool carried; /* data, ever */
	struct rw_path *prover;
	uint64_t proven_at;
	uint64_t worked_at; /* last proven, or seen to deliver */
	uint64_t tried_at;  /* when its last prover was made */
	uint64_t failed_at;
	unsigned failures;  /* since data was last delivered */
	unsigned addresses; /* combinations of GIDs that have failed, from the proven one on */
	struct rw_gid proven_local_gid;
	struct rw_gid proven_remote_gid;
	struct rw_gid local_gid; /* of its newest path */
	struct rw_gid remote_gid;
	unsigned flaps;

	uint64_t calm_at; /* traffic that has another path does not return before this */

	uint64_t outage_since; /* 0: none */
	uint64_t last_outage_ended;
	bool outage_logged;
	bool detour_logged;
	bool slowness_logged;
	enum rw_cause weight;
	struct rw_why cause;
};

/* NULL: out of memory. */
struct rw_port_pair *rw_port_pair_get(struct rw_peer *peer, struct rw_port *port, unsigned remote);

static inline struct rw_port_pair *rw_port_pair_find(const struct rw_peer *peer, unsigned local,
						     unsigned remote)
{
	return peer->pairs[local * peer->port_count + remote];
}

static inline const struct rw_remote_port *rw_port_pair_remote(const struct rw_port_pair *pair)
{
	return &pair->peer->ports[pair->remote];
}

bool rw_port_pair_ports_up(const struct rw_port_pair *pair);

/* Whether a queue pair could join the two, and whether they have a subnet in common. */
bool rw_ports_compatible(const struct rw_port_status *a, const struct rw_port_status *b);
bool rw_ports_share_subnet(const struct rw_port_status *a, const struct rw_port_status *b);

/* Positions in each port's gids. The ports must be up and compatible. */
void rw_port_pair_addresses(const struct rw_port_pair *pair, uint8_t *local, uint8_t *remote);

/*
 * When a path may next be opened on it; UINT64_MAX: not until something changes.
 * urgent: the connection has no other.
 */
uint64_t rw_port_pair_next_try(const struct rw_port_pair *pair, bool urgent);

/* The path's pair works, with the path's addresses. */
void rw_port_pair_proved(const struct rw_path *path);
void rw_port_pair_proof_abandoned(struct rw_port_pair *pair);
void rw_port_pair_delivered(struct rw_port_pair *pair);

/* Trouble that began before the pair was last proven is old news, and is ignored. */
void rw_port_pair_failed(struct rw_port_pair *pair, uint64_t since, enum rw_cause weight,
			 const struct rw_why *cause);
void rw_port_pair_proof_failed(struct rw_port_pair *pair, const struct rw_why *cause);

/* One of its ports came up, or has a new address. */
void rw_port_pair_revive(struct rw_port_pair *pair);

#endif
