/* The recv comm: writes an offer for each receive, and keeps the offers on a live path. */
#ifndef RW_TRANSPORT_NET_RECV_H
#define RW_TRANSPORT_NET_RECV_H

#include "transport/net/request.h"

#define RW_MAX_RECEIVES (3 * NCCL_MAX_REQUESTS) /* with flushes, and those done but not tested */

struct rw_recv_buffer {
	struct rw_mr *mr;
	uint32_t size;    /* the bits that pieces have told so far */
	uint32_t counted; /* bytes already credited to a path */
	uint16_t balance; /* chunks announced, less those that arrived */
	bool last_seen;
};

/* deliver.c */
struct rw_flush {
	struct rw_mr *mr;
	uint64_t address;
	uint16_t key_slots; /* a bit for each that is still to be flushed */
	uint8_t refusals;
	bool asked;   /* the service thread for a loopback */
	bool overdue; /* the courier's read will do */
	uint64_t courier_ticket;
	uint64_t seen_at;               /* by the service thread, in running time */
	uint64_t tickets[RW_KEY_SLOTS]; /* of the read on each; 0: none posted */
};

/* A free receive has all from arrived to staged at 0, and its buffers too, but for their handles.
 */
struct rw_recv {
	struct rw_request request;
	void *hint;        /* what *request held on entry */
	uint8_t arrived;   /* a bit for each buffer */
	bool intricate;    /* it is a group, or in doubt, so no chunk of it is taken inline */
	bool in_doubt;     /* each further chunk's port must flush it */
	uint16_t to_flush; /* a bit for each key slot that must be, whatever NCCL asks */
	uint32_t staged;   /* chunks that are still in a shadow */
	struct rw_recv_buffer buffers[RW_MAX_RECVS];
	struct rw_flush flush;
};

/* deliver.c. Sets of key slots have a bit for each. */
struct rw_flushes {
	uint16_t unflushed; /* have carried data since the last iflush */
	uint16_t last_flushed;
	unsigned count; /* requests that are FLUSHING */
	uint32_t done;
};

/* staging.c */
struct rw_staging {
	struct rw_list chunks; /* oldest first; valid only while there are some */
	unsigned count;
	unsigned through[RW_BORROWED_SLOTS];
	uint64_t bytes; /* delivered */
};

struct rw_recv_comm {
	struct rw_comm comm;

	struct rw_path *offer_path RW_POOL_GUARDED; /* NULL: offers wait in the ring */
	bool reoffering RW_POOL_GUARDED;            /* no slot may be reused yet */
	struct rw_path *plain_path RW_POOL_GUARDED; /* offer_path, while offers are plain */
	uint32_t uncredited RW_POOL_GUARDED; /* a bit for each other path that is owed credit */
	struct rw_recv *open[RW_RING_SLOTS] RW_POOL_GUARDED;

	/* deliver.c */
	struct rw_flushes flushes RW_POOL_GUARDED;

	/* unstick.c */
	uint32_t flushes_seen RW_LOOP_GUARDED;
	uint64_t stuck_for RW_LOOP_GUARDED;
	uint64_t stuck_at RW_LOOP_GUARDED; /* when that was last added to; 0: it was not stuck */

	struct rw_staging staging RW_POOL_GUARDED;

	/* listener.c, until it is accepted */
	struct rw_listener *listener RW_LOOP_GUARDED;
	struct rw_list listener_node;
};

static RW_INLINE struct rw_recv_comm *rw_receiver_of(const struct rw_conn *conn)
{
	return rw_container_of(conn, struct rw_recv_comm, comm.conn);
}

extern const struct rw_comm_ops rw_recv_ops;

#endif
