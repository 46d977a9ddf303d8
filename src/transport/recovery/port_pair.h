/*
 * What is known of the way from one local port to one port of a peer. Every connection to that
 * peer shares it, so it is proven once, probed by one connection at a time, and an outage is logged
 * once. port_pair.c has its state machine.
 *
 * Ownership: the peer's.
 * Threading: the loop's lock.
 */
#ifndef RW_TRANSPORT_RECOVERY_PORT_PAIR_H
#define RW_TRANSPORT_RECOVERY_PORT_PAIR_H

#include "transport/path/lifeline.h"
#include "transport/path/ports.h"
#include "transport/recovery/notes.h"

enum rw_port_pair_state {
	RW_PAIR_UNKNOWN,
	RW_PAIR_PROBING,
	RW_PAIR_UP,
	RW_PAIR_DOWN,
	RW_PAIR_STATES,
};

/* A weightier sign replaces a lighter one as the explanation of an outage. */
enum rw_sign {
	RW_SIGN_OPENING, /* a new path did not come up */
	RW_SIGN_STALL,
	RW_SIGN_FAULT,
	RW_SIGN_EVENT,
};

/* loss.c */
struct rw_pair_loss {
	uint64_t debt;
	uint64_t counted_until;
	uint64_t shunned_until; /* any pair that is not shunned is better until then */
	unsigned times;         /* each soon after the last */
};

/* lossy.c: of loss, each soon after the last. */
struct rw_pair_stalls {
	unsigned count;
	uint64_t first_began;
	uint64_t last_began;
	uint64_t told_at;
};

struct rw_verdict {
	uint8_t trouble; /* enum rw_trouble */
	uint8_t blame;   /* enum rw_blame */
};

/* record.c: of one port, in its pair's outage. */
struct rw_down_time {
	struct rw_verdict verdict; /* unknown: it has not been down */
	uint64_t since;            /* 0: it is up */
	uint64_t total;            /* up to the last change of either port */
};

struct rw_port_pair {
	struct rw_peer *peer;
	struct rw_port *port;
	unsigned remote;

	enum rw_port_pair_state state;
	struct rw_path *prober; /* while PROBING */
	bool ever_up;
	bool carried;       /* data, ever */
	uint64_t up_at;     /* when it last became so */
	uint64_t worked_at; /* that, or when it was last seen to deliver */
	uint64_t tried_at;  /* when its last prober was made */
	bool probe_queued;  /* a short probe was lately answered, but slowly */
	uint64_t failed_at;
	unsigned failures;       /* since data was last delivered */
	unsigned flaps;          /* times that it has gone down, each soon after the last */
	uint32_t probe_bytes;    /* of the longest chunk that it lost in those */
	unsigned stalled_chunks; /* the oldest of each path, since it was last up */
	uint64_t hold_until;     /* traffic that has another path does not return before this */

	unsigned addresses; /* combinations of GIDs that have failed, from the proven one on */
	struct rw_gid proven_local_gid;
	struct rw_gid proven_remote_gid;
	struct rw_gid local_gid; /* of its newest path */
	struct rw_gid remote_gid;

	uint64_t outage_since; /* 0: none */
	uint64_t revived_at;   /* when its ports were back after the last event; 0: they are not */
	uint64_t last_outage_ended;
	enum rw_sign sign;
	struct rw_why why;

	struct rw_pair_loss loss;
	struct rw_pair_stalls stalls;

	/* record.c */
	struct {
		bool outage;
		struct rw_verdict lost_port; /* in this outage */
		struct rw_down_time here, there;
		uint64_t slow_at;
	} recorded;

	/* unreached.c: what the routing table said of the peer, on one of its pairs */
	uint64_t routes_read_at;
	bool unroutable;

	/* report.c */
	struct {
		bool quietly; /* this outage is left to a summary */
		uint64_t shunned_until;
		bool outage;
		bool detour;
		bool slowness;
		bool kept; /* in spite of the present drain */
	} logged;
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

static inline RW_LOOP_LOCKED bool rw_port_pair_ports_up(const struct rw_port_pair *pair)
{
	return rw_local_status(pair->port->index)->up && rw_port_pair_remote(pair)->status.up;
}

static inline bool rw_port_pair_is_lossy(const struct rw_port_pair *pair)
{
	return pair->loss.shunned_until && rw_now() < pair->loss.shunned_until;
}

static inline RW_LOOP_LOCKED bool rw_port_pair_is_drained(const struct rw_port_pair *pair)
{
	return rw_local_drained(pair->port->index) || rw_port_pair_remote(pair)->drained;
}

/* It is used only while no other pair works. */
static inline RW_LOOP_LOCKED bool rw_port_pair_is_shunned(const struct rw_port_pair *pair)
{
	return rw_port_pair_is_lossy(pair) || rw_port_pair_is_drained(pair);
}

/* A sender's home pairs join the members of the two devices (path/pairing.h). */
static inline unsigned rw_home_pair_count(const struct rw_conn *conn)
{
	return conn->terms.home.count;
}

static inline struct rw_port *rw_home_port(const struct rw_conn *conn, unsigned index)
{
	return conn->device->ports[conn->terms.home.pairs[index].local];
}

static inline unsigned rw_home_remote(const struct rw_conn *conn, unsigned index)
{
	return conn->terms.remote_ports[conn->terms.home.pairs[index].remote];
}

/* They exist from the connection's first plan on. */
static inline struct rw_port_pair *rw_home_pair(const struct rw_conn *conn, unsigned index)
{
	return rw_port_pair_find(conn->peer, rw_home_port(conn, index)->index,
				 rw_home_remote(conn, index));
}

/*
 * When a path may next be opened on it; UINT64_MAX: not until something changes.
 * urgent: the connection has no other.
 */
RW_LOOP_LOCKED uint64_t rw_port_pair_next_try(const struct rw_port_pair *pair, bool urgent);

/* For a new path. Its ports must be up and compatible. */
RW_LOOP_LOCKED struct rw_path_spec rw_port_pair_spec(const struct rw_port_pair *pair);

/* It has stalled, but still delivers for others, or did so before and was then slow to answer. */
RW_LOOP_LOCKED bool rw_port_pair_is_congested(const struct rw_port_pair *pair);

/* With the addresses that last worked. Its ports must be compatible, and may be down. */
RW_LOOP_LOCKED struct rw_lifeline_spec rw_port_pair_lifeline(const struct rw_port_pair *pair);

/* Events. */

RW_LOOP_LOCKED void rw_port_pair_path_opened(struct rw_port_pair *pair, struct rw_path *path);

/* The path has not joined. why is NULL unless it failed. */
RW_LOOP_LOCKED void rw_port_pair_path_dropped(const struct rw_path *path, const struct rw_why *why);

/* The path's pair works, with the path's addresses. */
RW_LOOP_LOCKED void rw_port_pair_proved(const struct rw_path *path);
RW_LOOP_LOCKED void rw_port_pair_delivered(struct rw_port_pair *pair);

/* Trouble that began before it last came up is old news, and is ignored. */
RW_LOOP_LOCKED void rw_port_pair_failed(struct rw_port_pair *pair, uint64_t since,
					enum rw_sign sign, const struct rw_why *why);

/* A chunk of that length did not get through, so its probes may have to be as long. */
RW_LOOP_LOCKED void rw_port_pair_lost_chunk(struct rw_port_pair *pair, uint32_t length);

/* Its proof is too old to go by. */
RW_LOOP_LOCKED void rw_port_pair_expire(struct rw_port_pair *pair);

/* One of its ports came up, or has a new address. */
RW_LOOP_LOCKED void rw_port_pair_revive(struct rw_port_pair *pair);

/* Has each connection that is sending to the peer, and lacks a path, reviewed. */
RW_LOOP_LOCKED void rw_wake_senders(struct rw_peer *peer);

#endif
