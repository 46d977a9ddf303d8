/*
 * The state of a link, and its life from creation to loss. On top of this, delivery.c carries its
 * messages, dial.c finds them a connection, and link.c is what users call.
 *
 * Threading: the loop's lock is held.
 */
#ifndef RW_CONTROL_LINK_STATE_H
#define RW_CONTROL_LINK_STATE_H

#include "control/listener.h"
#include "control/outbox.h"

struct rw_dial {
	struct rw_stream *stream; /* NULL between attempts */
	struct rw_timer timer;    /* the next attempt, or this one's deadline */
	uint64_t due;
	uint64_t started;
	bool greeted; /* connected, and the hello is sent */
	bool crossed; /* a dial of the peer's was refused in favour of this one */
	bool hurried; /* the next attempt follows this one at once */
	unsigned attempts;
	uint8_t denials; /* signs that the process is gone */
	uint8_t denier;  /* index of the endpoint that gave them */
	uint8_t target;  /* index of the endpoint being tried */
	int home_error;  /* of the last attempt on endpoint 0 */
	uint16_t proven; /* bit per endpoint: it is known to lead to the peer's host */
};

struct rw_link {
	struct rw_identity peer;
	uint8_t endpoint_count RW_LOOP_GUARDED;
	/* The first endpoint is the one in the peer's address. */
	struct rw_endpoint endpoints[RW_MAX_ENDPOINTS] RW_LOOP_GUARDED;
	char name[96];
	char host[RW_HOST_NAME_BYTES] RW_LOOP_GUARDED; /* from its hello */
	void *user RW_LOOP_GUARDED;
	size_t holds RW_LOOP_GUARDED;
	struct rw_list node RW_LOOP_GUARDED;

	uint64_t serial;
	uint64_t peer_serial RW_LOOP_GUARDED; /* 0 until the first connection */
	uint64_t peer_hello RW_LOOP_GUARDED;  /* the highest serial of a hello from the peer */

	struct rw_stream *stream RW_LOOP_GUARDED; /* NULL while not connected */
	uint64_t silent_since RW_LOOP_GUARDED;    /* 0 while connected and not in doubt */
	uint64_t refused_since RW_LOOP_GUARDED;   /* 0: not since it was last connected */
	uint64_t relayed_at RW_LOOP_GUARDED;
	uint64_t quiet_until RW_LOOP_GUARDED; /* no reconnection is logged before this */
	struct rw_dial dial RW_LOOP_GUARDED;

	/* Has the peer's kernel acknowledged checked_bytes? */
	struct rw_timer check RW_LOOP_GUARDED;
	uint64_t checked_bytes RW_LOOP_GUARDED;
	bool pinged RW_LOOP_GUARDED;

	uint64_t asked_at RW_LOOP_GUARDED; /* whether the peer's process runs */
	bool unanswered RW_LOOP_GUARDED;   /* no frame has come since */

	struct rw_outbox outbox RW_LOOP_GUARDED;
	uint64_t sent RW_LOOP_GUARDED;
	uint64_t acknowledged RW_LOOP_GUARDED;
	uint64_t received RW_LOOP_GUARDED;
	size_t unacknowledged_bytes RW_LOOP_GUARDED; /* received since the peer was last told */

	struct rw_timer chore RW_LOOP_GUARDED; /* delivers to this process, reports a loss, frees */
	bool lost RW_LOOP_GUARDED;
	bool loss_reported RW_LOOP_GUARDED;
	struct rw_why *loss RW_LOOP_GUARDED; /* NULL if there was no memory for it */
};

RW_LOOP_LOCKED void rw_links_set_handler(const struct rw_link_handler *handler);

/* Loses every link, without a call to the handler, and frees none. */
RW_LOOP_LOCKED void rw_links_shut(void);

RW_LOOP_LOCKED uint64_t rw_link_next_serial(void);

/* NULL if there is no memory. */
RW_LOOP_LOCKED struct rw_link *rw_link_create(const struct rw_identity *peer);
RW_LOOP_LOCKED void rw_link_destroy(struct rw_link *link);

/* Among the links that are not lost. */
RW_LOOP_LOCKED struct rw_link *rw_link_find(uint64_t id);

/* Among all links; NULL if there is none. */
RW_LOOP_LOCKED struct rw_link *rw_link_oldest(void);

RW_LOOP_LOCKED bool rw_link_is_self(const struct rw_link *link);

/* Counts the next message, and gives it to the handler. */
RW_LOOP_LOCKED void rw_link_deliver(struct rw_link *link, const uint8_t *data, size_t size);

/* Why it was lost. */
RW_LOOP_LOCKED const struct rw_why *rw_link_loss(const struct rw_link *link);

/* For good. The link stays valid until the service thread next runs timers. */
RW_LOOP_LOCKED RW_PRINTF(2, 3) void rw_link_lose(struct rw_link *link, const char *format, ...);
RW_LOOP_LOCKED void rw_link_lose_to_nonsense(struct rw_link *link);

/* Both end the attempt under way and plan no other. Stopping also forgets the earlier attempts. */
RW_LOOP_LOCKED void rw_dial_end_attempt(struct rw_dial *dial);
RW_LOOP_LOCKED void rw_dial_stop(struct rw_link *link);

#endif
