/*
 * One end of a path: an RC QP between a local and a remote port. Never reused. path.c has its
 * state machine.
 *
 * Ownership: counted, by its connection's table, its job and anyone who pinned it. When the last
 *            lets go, a worker destroys it. It holds its connection.
 * Threading: each part below is written by the one file that it names. The state changes with the
 *            loop's lock and the pool's both held, so either keeps it still. Until the path is
 *            connected, its job alone touches the queue.
 */
#ifndef RW_TRANSPORT_PATH_PATH_H
#define RW_TRANSPORT_PATH_PATH_H

#include "transport/path/cause.h"
#include "transport/path/ring.h"
#include "transport/queue/pool.h"

#define RW_MAX_PATHS RW_RING_SLOTS /* of one connection, in any state */
#define RW_MAX_LIVE_PATHS 16

#define RW_RECV_DEPTH 64
#define RW_SEND_DEPTH 64

/* In flight on a path. That leaves room for a probe's two WRs, and for the last chunk's list. */
#define RW_MAX_CHUNKS (RW_SEND_DEPTH - 3)

struct rw_conn;
struct rw_message;

/* Each is a bit, so that a set of states is their union. */
enum rw_path_state {
	RW_PATH_CREATING = 1 << 0,     /* its QP is being made */
	RW_PATH_ANNOUNCED = 1 << 1,    /* sender: OPEN was sent */
	RW_PATH_CONNECTING = 1 << 2,   /* its QP is going to RTS */
	RW_PATH_READY = 1 << 3,        /* waits for the planner, or for the sender's USE */
	RW_PATH_PROBING = 1 << 4,      /* sender */
	RW_PATH_KEYING = 1 << 5,       /* buffers in use are registered, if its port is borrowed */
	RW_PATH_SHARING_KEYS = 1 << 6, /* USE, then KEYS if the receiver's port is borrowed */
	RW_PATH_ACTIVE = 1 << 7,
	RW_PATH_SUSPECT = 1 << 8,      /* takes chunks only while no path is active */
	RW_PATH_RETIRING = 1 << 9,     /* sender: takes no new chunks */
	RW_PATH_FAILED = 1 << 10,      /* receiver: its QP failed, and the sender was told */
	RW_PATH_CATCHING_UP = 1 << 11, /* receiver: waits for the chunks that were acknowledged */
	RW_PATH_STOPPING = 1 << 12,    /* its QP is going to the error state */
	RW_PATH_DRAINING = 1 << 13,    /* receiver: waits for its receives to come back */
	RW_PATH_RESETTING = 1 << 14,   /* receiver: they did not, so its QP is going to RESET */
	RW_PATH_COUNTING = 1 << 15,    /* sender: waits for COUNT */
	RW_PATH_RESENDING = 1 << 16,   /* sender: queues again what did not arrive */
	RW_PATH_CLOSED = 1 << 17,

	RW_PATHS_UNCONNECTED = RW_PATH_CREATING | RW_PATH_ANNOUNCED | RW_PATH_CONNECTING,
	RW_PATHS_UNCHOSEN = RW_PATHS_UNCONNECTED | RW_PATH_READY | RW_PATH_PROBING,
	RW_PATHS_JOINING = RW_PATH_KEYING | RW_PATH_SHARING_KEYS,
	RW_PATHS_OPENING = RW_PATHS_UNCHOSEN | RW_PATHS_JOINING,
	RW_PATHS_CARRYING = RW_PATH_ACTIVE | RW_PATH_SUSPECT | RW_PATH_RETIRING,
	RW_PATHS_LIVE = RW_PATHS_CARRYING | RW_PATH_FAILED,
	RW_PATHS_FENCED = RW_PATH_CATCHING_UP | RW_PATH_STOPPING | RW_PATH_DRAINING |
			  RW_PATH_RESETTING | RW_PATH_COUNTING | RW_PATH_RESENDING,
};

enum rw_path_event {
	RW_EV_NONE,

	/* From the state's own work. path->why explains each failure. */
	RW_EV_DONE,
	RW_EV_FAILED,       /* perhaps by the fabric's doing */
	RW_EV_NO_RESOURCES, /* which waiting will not bring */
	RW_EV_DENIED,       /* the connection's buffers may not use the local port */

	/* From recovery, or from the peer if there is a message of that name. */
	RW_EV_PROBE,
	RW_EV_USE,
	RW_EV_DROP,
	RW_EV_SUSPECT,
	RW_EV_PROGRESS,
	RW_EV_RETIRE,
	RW_EV_KEEP,
	RW_EV_ERROR, /* its QP has failed, at either end */
	RW_EV_FENCE,

	/* From the peer. */
	RW_EV_OPENED,
	RW_EV_REFUSED,
	RW_EV_REFUSED_HARD, /* not by the fabric's doing */
	RW_EV_KEYS,
	RW_EV_COUNT,

	RW_EV_CLOSE, /* its connection has ended */
};

/* LL128 flags each line of this size, and the GPU reads lines as they land. */
#define RW_LINE_BYTES 128U

/* What travels on one path and ends in one write-with-immediate. */
struct rw_chunk {
	void *owner; /* the connection's user knows what it is */

	/*
	 * In whole lines, its offset; of a batch, its longest message. The bits below count the
	 * writes that go before its list, and are 0 if it has none.
	 */
	uint32_t place;
	uint32_t length;
};

static RW_INLINE uint32_t rw_chunk_offset(struct rw_chunk chunk)
{
	return chunk.place & ~(RW_LINE_BYTES - 1);
}

static RW_INLINE unsigned rw_chunk_listed_writes(struct rw_chunk chunk)
{
	return chunk.place % RW_LINE_BYTES;
}

/* About that of its longest write, and never more. */
static RW_INLINE uint32_t rw_chunk_longest(struct rw_chunk chunk)
{
	return rw_chunk_listed_writes(chunk) > 1 ? rw_chunk_offset(chunk) : chunk.length;
}

/* Where a chunk lies in its message. One to a borrowed port says so, as it may land in a shadow. */
struct rw_extent {
	uint32_t offset;
	uint32_t length;
};

/* The first thing that went wrong with a QP. */
struct rw_fault {
	bool happened;
	enum ibv_wc_status status; /* IBV_WC_SUCCESS: a verb refused, with err */
	uint32_t vendor_error;
	int err;
	bool on_gpu;
	uint32_t flushes; /* WR_FLUSH_ERRs: WRs that failed only because of it */
};

/* What tells a sender that a chunk is done. */
enum rw_proof {
	RW_PROOF_COMPLETION,
	RW_PROOF_CREDIT, /* as well: the receiver's borrowed NIC may die before it is polled */
	RW_PROOF_COUNT,  /* the receiver's, and completions no longer matter */
};

/* window.c */
struct rw_window {
	uint64_t usual_wr_id; /* of a chunk or a receive */
	uint32_t posted;      /* sender: chunks. Receiver: WRs in the send queue */
	uint32_t completed;   /* of those */
	uint32_t credit;      /* receives posted, as far as the sender knows or was told */
	uint64_t bytes;       /* delivered */

	/* Sender. */
	uint32_t split_above;  /* larger chunks are a write, then a write-with-immediate */
	uint32_t max_chunks;   /* in flight; fewer while listed ones take up the send queue */
	uint32_t extra_writes; /* of those */
	uint32_t acknowledged; /* chunks, while the proof is the credit */
	uint8_t proof;
	bool splits; /* a chunk may be two WRs, so the send queue holds half as many */

	/* Receiver. */
	uint8_t crediting;    /* writes of the credit that are outstanding */
	bool credits_crossed; /* an older one may land last */
	uint32_t confirmed;   /* the credit that was written last */
	uint32_t recvs_posted;
	uint32_t arrived;
	uint32_t recvs_failed;
	uint32_t replenish_at;      /* in arrivals */
	uint32_t signalled;         /* value of posted after the last signalled WR */
	uint32_t unsignalled_until; /* value of posted at which a write is signalled, or waits */
	uint64_t ring_distance;     /* from an address in our ring to that place in the sender's */

	bool probing; /* a probe is outstanding */
	uint32_t probes_answered;
	struct rw_fault fault;
};

/* scheduler.c: bytes delivered and the time spent with work outstanding, both decaying. */
struct rw_rate_estimate {
	double queued; /* bytes; kept only while the connection is measuring */
	double rate;   /* bytes per nanosecond */
	double bytes;
	double nanoseconds;
	uint64_t mark;
	uint64_t measured;      /* bytes, ever */
	uint64_t congested_for; /* busy time since it was last near the ports' speed */
	bool had_room;          /* it has been near that speed, for a good while */
	bool congested;         /* and so to be redrawn */
};

/* Rkeys for the slots that were written before the receiver borrowed a path's port. */
struct rw_early_keys {
	uint32_t until;   /* the first sequence number whose slot carries them itself */
	uint32_t granted; /* a bit for each slot that may use the path */
	uint32_t keys[RW_RING_SLOTS][RW_SLOT_BUFFERS];
};

/* keys.c. They change with the loop's lock and the pool's. */
struct rw_path_keys {
	uint8_t local; /* key slots; RW_KEY_SLOTS until a borrowed port has one */
	uint8_t remote;
	uint16_t local_bit;
	bool reserved;
	bool denied RW_POOL_GUARDED; /* the next chunk may not use its borrowed port */
	struct rw_early_keys *early RW_POOL_GUARDED;
};

/* What the sender's planner asks of a new path. The receiver learns it from OPEN. */
struct rw_path_spec {
	struct rw_port *port;
	uint8_t gid;   /* position in the port's list */
	bool borrows;  /* at either end */
	bool optional; /* the connection has another, so this one must do for any buffer */
	uint8_t remote_port;
	uint8_t remote_gid;
	enum rw_work_kind connecting; /* prompt only over a port pair that is up */
	uint32_t probe_bytes;         /* if more than one MTU */
	uint64_t probe_time;          /* how long to wait for the answer */
};

/* open.c */
struct rw_path_ends {
	struct rw_port_status status; /* of the port when the path was opened */
	struct rw_qp_address remote;
	char remote_name[RW_PORT_NAME_BYTES];
	uint32_t speed; /* Mbit/s, as the slower port reports it */
	bool bonded;    /* at the sender: either port is a bond, of which one QP gets one member */
	uint64_t opened_at;
	struct rw_keys ring_keys;
	struct rw_span probe; /* from our scratch to the receiver's, or to the sender's ring */
	uint32_t scratch_rkey;
	uint64_t remote_lists; /* the receiver's, in its ring */
	uint32_t remote_lists_key;
	struct rw_block extents; /* RW_RECV_DEPTH, by position; only if the receiver borrows */
	struct rw_keys extent_keys;
	uint64_t remote_extents;
	uint32_t remote_extents_key;
	uint64_t probed_at; /* 0: it has not been */
};

/* fence.c */
struct rw_path_fence {
	bool asked;              /* sender: QUERY was sent, and ANSWER has not come */
	uint32_t peer_count;     /* chunks that the sender posted, or that the receiver got */
	uint32_t peer_completed; /* receiver: chunks that the sender has called done */
	uint64_t since;          /* in running time: when the present wait began */
};

struct rw_path {
	/* Set once. */
	struct rw_conn *conn;
	uint32_t id;
	uint8_t slot; /* in its connection's table */

	struct rw_queue queue;
	struct rw_window window RW_POOL_GUARDED;
	struct rw_chunk *chunks; /* window.c, at the sender: RW_SEND_DEPTH, by position */
	struct rw_path_keys keys;
	struct rw_rate_estimate estimate RW_POOL_GUARDED;
	struct rw_path_spec spec;
	struct rw_path_ends ends;
	struct rw_path_fence fence RW_LOOP_GUARDED;
	struct rw_path_notes *notes RW_LOOP_GUARDED; /* the observer's */

	/* path.c */
	_Atomic enum rw_path_state state;
	uint64_t entered_at RW_LOOP_GUARDED;
	unsigned refs RW_LOOP_GUARDED;
	struct rw_timer timer; /* the state's */
	struct rw_work work;   /* likewise */
	enum rw_path_event outcome;
	unsigned retry_pause_us; /* fence.c: before its job is tried again */
	atomic_int stop_error;   /* fence.c: errno of that job's last try to stop the QP */

	/* The last failure; written by whoever raises that event. */
	struct rw_why why;
	struct rw_cause cause; /* of RW_EV_NO_RESOURCES, RW_EV_REFUSED_HARD and RW_EV_ERROR */
	uint8_t blame; /* enum rw_blame, as the sender saw it at the fence; its observer says */

	struct rw_chunk chunk_storage[];
};

/*
 * Hosts are mostly alike, so the same two port numbers mean the same way through the fabric for
 * every peer: a rail, or a crossing between two. Past 16 ports, several share a number.
 */
#define RW_RAILS 256

static inline uint8_t rw_rail_index(unsigned local, unsigned remote)
{
	return (uint8_t)(local % 16 * 16 + remote % 16);
}

static inline bool rw_path_in(const struct rw_path *path, unsigned states)
{
	return path->state & states;
}

/* An access error is a bug or a bad set-up, unless it may be a borrowed port's alone. */
static inline bool rw_path_may_recover(const struct rw_path *path, enum ibv_wc_status status)
{
	return rw_status_is_outage(status) || path->spec.borrows;
}

/* At the sender. NULL: the connection has no free slot, or there is no memory. */
RW_LOOP_LOCKED struct rw_path *rw_path_open(struct rw_conn *conn, const struct rw_path_spec *spec);

/* At the receiver, on OPEN. */
RW_LOOP_LOCKED void rw_path_admit(struct rw_conn *conn, const struct rw_message *open);

/* The path may be gone afterwards. The event must be one that its state expects. */
RW_LOOP_LOCKED void rw_path_raise(struct rw_path *path, enum rw_path_event event);

/* Likewise, but a message that the state does not expect is ignored. */
RW_LOOP_LOCKED void rw_path_hear(struct rw_path *path, enum rw_path_event event,
				 const struct rw_message *message);

/* After its connection was woken, as keys may have come. */
RW_LOOP_LOCKED void rw_paths_review(struct rw_conn *conn);

/* For a connection that has ended. Paths that may carry data stay, so that they can be stopped. */
RW_LOOP_LOCKED void rw_paths_close_opening(struct rw_conn *conn);

RW_LOOP_LOCKED void rw_path_hold(struct rw_path *path);
RW_LOOP_LOCKED void rw_path_release(struct rw_path *path);

#endif
