/*
 * One end of a connection, which outlives its paths. conn.c has its state machine.
 *
 * Ownership: counted, by its user and by each path. It holds its pool and its peer.
 * Threading: each part below is written by the one file that it names. The state and the table of
 *            paths change with the loop's lock and the pool's both held.
 */
#ifndef RW_TRANSPORT_PATH_CONN_H
#define RW_TRANSPORT_PATH_CONN_H

#include "base/table.h"
#include "device/device.h"
#include "transport/path/pairing.h"
#include "transport/path/path.h"

/* A key slot is a port on which one end keeps keys: its device's members, then those it borrows. */
#define RW_BORROWED_SLOTS 2
#define RW_KEY_SLOTS (RW_MAX_MEMBERS + RW_BORROWED_SLOTS)

/* The receiver's courier borrows too, in slots that no offer names: one to leave, one to move to.
 */
#define RW_COURIER_SLOTS 2
#define RW_LOAN_SLOTS (RW_BORROWED_SLOTS + RW_COURIER_SLOTS)

struct rw_courier;
struct rw_peer;

enum rw_role {
	RW_SENDER = 1,
	RW_RECEIVER = 2,
};

/* Each is a bit, so that a set of states is their union. */
enum rw_conn_state {
	RW_CONN_CONNECTING = 1 << 0, /* until ACCEPT */
	RW_CONN_OPENING = 1 << 1,    /* until the sender has a path, and the receiver TAKEN */
	RW_CONN_ESTABLISHED = 1 << 2,
	RW_CONN_LINGERING = 1 << 3, /* the peer has left, and its last chunks may yet arrive */
	RW_CONN_LEFT = 1 << 4, /* an error, in time, for a request that is open or comes later */
	RW_CONN_FAILED = 1 << 5,
	RW_CONN_STOPPED =
		1 << 6,          /* open requests will never be tested; their handles may be gone */
	RW_CONN_CLOSED = 1 << 7, /* only those who hold it can still reach it */

	RW_CONNS_NEW = RW_CONN_CONNECTING | RW_CONN_OPENING,
	RW_CONNS_RUNNING = RW_CONNS_NEW | RW_CONN_ESTABLISHED,
	RW_CONNS_PEERLESS = RW_CONN_LINGERING | RW_CONN_LEFT,
	RW_CONNS_ABANDONED = RW_CONN_STOPPED | RW_CONN_CLOSED,
};

/* A failure that has not been logged yet. */
struct rw_failure {
	struct rw_cause cause;
	struct rw_why why;
};

/* What a connection's user has in hand. */
struct rw_workload {
	unsigned open;         /* requests that are not done */
	unsigned flushing;     /* of those */
	bool awaits_offer;     /* the last isend was refused, as it is without one */
	uint32_t seq;          /* moves with every message, empty ones too */
	uint16_t key_slots;    /* a bit for each that carried data which is not yet in the GPU */
	uint64_t staged_bytes; /* ever */
};

/* What a connection asks of its user. All run with the pool's lock, unless they say otherwise. */
struct rw_conn_ops {
	enum rw_role role;
	unsigned (*ring_stride)(unsigned receiver_members); /* with no lock */

	/* The usable paths, the CQs, the key slots or the error have changed. It must not post. */
	void (*paths_changed)(struct rw_conn *conn);

	/* Follows it, with the loop's lock too, when a path has changed state. */
	void (*resume)(struct rw_conn *conn);

	/* Sender: the chunk has arrived. */
	void (*delivered)(struct rw_chunk chunk);

	/* Sender: a batch did not. Gives a chunk for each message, and returns how many. */
	unsigned (*unbatch)(struct rw_chunk chunk, struct rw_chunk *messages);

	/* Receiver: a chunk has arrived; a signalled write into the ring has. */
	void (*arrived)(struct rw_path *path, const struct rw_completion *completion);
	void (*acknowledged)(struct rw_path *path, enum rw_wr_kind kind);

	/* Receiver: chunks that have landed in part, or uncounted, will be sent again. */
	void (*doubt)(struct rw_conn *conn);

	/* Asks for keys in that borrowed slot for all that is open. Returns the worst
	 * rw_loan_state. */
	unsigned (*want_keys)(struct rw_conn *conn, unsigned borrowed);

	/* Receiver: those rkeys, for the path's port. */
	void (*grant_keys)(const struct rw_path *path, struct rw_early_keys *early);

	/* Whether the path's next chunk is, or may be, GPU memory. */
	bool (*on_gpu)(const struct rw_path *path);
	struct rw_workload (*workload)(struct rw_conn *conn);

	/* Optional: at each visit of the watchdog. */
	void (*tick)(struct rw_conn *conn);

	/* These have the loop's lock alone. review is optional, and follows rw_conn_wake(). */
	void (*review)(struct rw_conn *conn);
	void (*conn_changed)(struct rw_conn *conn);
	void (*free)(struct rw_conn *conn);
};

/* handshake.c: what the two ends agreed. */
struct rw_conn_terms {
	uint64_t remote_id; /* 0 until the receiver has answered */
	bool recovery;
	uint8_t service_level;
	uint8_t traffic_class;

	/* Sender. */
	bool remote_lends;
	uint8_t remote_members;
	uint8_t remote_ports[RW_MAX_MEMBERS];
	uint8_t remote_nics[RW_MAX_MEMBERS]; /* on which the receiver has their keys */
	struct rw_pairing home;
};

/* conn.c: how the data path and the service thread keep in touch. */
struct rw_conn_use {
	bool touched;   /* by a call since the watchdog's last visit */
	bool busy;      /* the watchdog has it on its list */
	bool unsettled; /* its paths need a review when it is next used */
	struct rw_list busy_node;
	struct rw_list woken_node;
};

/* scheduler.c: what the data path needs to know of the table of paths. */
struct rw_schedule {
	unsigned path_count; /* that are connected */
	unsigned usable_count;
	bool borrows;   /* some usable path has a borrowed port at one end */
	bool measuring; /* rates */
	bool may_grow;  /* on a bond, and not yet loaded */
	uint8_t paths_per_pair;
	unsigned redraws;
	uint32_t split_from;    /* a shorter message gains nothing from a second path */
	uint32_t longest_chunk; /* in whole RW_CHUNK_BYTES */
	uint32_t longest_seen;  /* what the pace so far allows; 0: nothing is known */
	double fair_rate;
	unsigned turn;
	unsigned last_turn; /* 0 unless the paths share one link */
	struct rw_path
		*usable[2 * RW_MAX_PATHS];   /* sender; twice over, so that any may come first */
	struct rw_cq *cqs[RW_MAX_PATHS + 1]; /* then NULLs */
};

/* window.c: chunks to send again, oldest first. */
struct rw_resend_queue {
	struct rw_chunk *chunks;
	unsigned first;
	unsigned end;
};

/* loan.c */
struct rw_borrowed_slot {
	struct rw_conn *conn;
	struct rw_port *port; /* NULL: it is free. Set with the loop's lock and the pool's */
	bool returning;       /* likewise */
	unsigned users RW_LOOP_GUARDED;        /* paths */
	uint64_t unused_since RW_LOOP_GUARDED; /* keys.c: in running time */
	bool offered RW_POOL_GUARDED;          /* keys.c: new offers carry rkeys for it */
	struct rw_list wanted RW_POOL_GUARDED; /* loans */
	struct rw_list settled RW_POOL_GUARDED;
	bool has_shadows RW_POOL_GUARDED;
	struct rw_why *denial RW_POOL_GUARDED; /* of the first that was denied; may be NULL */

	/* Its job. The lock is held across each buffer's verbs. */
	bool working RW_LOOP_GUARDED;
	_Atomic uint64_t lending_since; /* the present buffer; 0: none */
	struct rw_work work;
	struct rw_port_status status;
	pthread_mutex_t lock;
};

/* keys.c */
struct rw_conn_keys {
	uint8_t offered_slots RW_POOL_GUARDED; /* rkeys for each buffer in a new offer */
	struct rw_borrowed_slot borrowed[RW_LOAN_SLOTS];
	const struct rw_nic
		*nics[RW_KEY_SLOTS + RW_COURIER_SLOTS]; /* of each slot's port, when it was taken */
	struct rw_list mrs RW_POOL_GUARDED;
	atomic_bool has_gpu_memory;
};

/* close.c */
struct rw_conn_closing {
	bool settled_early RW_POOL_GUARDED; /* a QP may still be reading sends that are done */
	bool qps_stopped RW_LOOP_GUARDED;
};

struct rw_conn {
	/* Set once. */
	struct rw_pool *pool;
	const struct rw_conn_ops *ops;
	const struct rw_device *device;
	struct rw_peer *peer;
	uint64_t id;
	uint8_t members;

	/* conn.c */
	atomic_bool slow_path; /* the next call must see to more than its own request */
	_Atomic nccl_result_t error;
	_Atomic enum rw_conn_state state;
	struct rw_conn_use use RW_POOL_GUARDED;
	struct rw_failure *_Atomic violation;        /* found by the data path */
	struct rw_failure *unlogged RW_LOOP_GUARDED; /* it matters only if a call runs into it */
	uint64_t error_delay RW_LOOP_GUARDED;        /* once LEFT, from the first call that fails */
	_Atomic uint64_t error_due;                  /* 0 until then */
	uint64_t entered_at RW_LOOP_GUARDED;
	unsigned refs RW_LOOP_GUARDED;
	struct rw_timer timer; /* the state's */
	struct rw_list peer_node;

	struct rw_ring ring; /* handshake.c */
	struct rw_conn_terms terms;
	struct rw_resend_queue resend RW_POOL_GUARDED;
	uint32_t longest_delivered RW_POOL_GUARDED; /* window.c: since it was last forgotten */
	struct rw_schedule schedule RW_POOL_GUARDED;
	struct rw_conn_keys keys;
	struct rw_conn_closing closing;
	struct rw_courier
		*courier; /* courier.c; set with the loop's lock and the pool's. May be NULL */

	struct rw_conn_notes *notes RW_LOOP_GUARDED; /* the observer's */

	/* path.c */
	struct rw_path *paths[RW_MAX_PATHS];
	uint32_t last_path_id RW_LOOP_GUARDED;
};

#define rw_for_each_path(path, conn)                                    \
	for (struct rw_path *const *path##_at = (conn)->paths, *(path); \
	     path##_at < (conn)->paths + RW_MAX_PATHS; path##_at++)     \
		if (((path) = *path##_at))

/* cq points to each in turn. */
#define rw_for_each_cq(cq, conn) \
	for (struct rw_cq *const *(cq) = (conn)->schedule.cqs; *(cq); (cq)++)

static inline bool rw_conn_in(const struct rw_conn *conn, unsigned states)
{
	return conn->state & states;
}

static inline bool rw_conn_sends(const struct rw_conn *conn)
{
	return conn->ops->role == RW_SENDER;
}

static inline bool rw_conn_has_member(const struct rw_conn *conn, const struct rw_port *port)
{
	for (unsigned i = 0; i < conn->members; i++)
		if (conn->device->ports[i] == port)
			return true;
	return false;
}

static inline bool rw_path_borrows(const struct rw_path *path)
{
	return path->keys.local >= path->conn->members;
}

/* At the sender. */
static inline bool rw_path_peer_borrows(const struct rw_path *path)
{
	return path->keys.remote >= path->conn->terms.remote_members;
}

static RW_INLINE bool rw_conn_on_slow_path(struct rw_conn *conn)
{
	return atomic_load_explicit(&conn->slow_path, memory_order_relaxed);
}

static RW_INLINE void rw_conn_set_slow_path(struct rw_conn *conn, bool slow)
{
	atomic_store_explicit(&conn->slow_path, slow, memory_order_relaxed);
}

extern struct rw_table rw_conns RW_LOOP_GUARDED;

/* conn is zeroed. On success it is the caller's to close, and ops->free is called in the end. */
RW_LOOP_LOCKED int rw_conn_init(struct rw_conn *conn, const struct rw_conn_ops *ops,
				struct rw_pool *pool, struct rw_peer *peer,
				const struct rw_device *device);
RW_LOOP_LOCKED void rw_conn_hold(struct rw_conn *conn);
RW_LOOP_LOCKED void rw_conn_release(struct rw_conn *conn);

/* NULL if there is none, or it is not that peer's. */
RW_LOOP_LOCKED struct rw_conn *rw_conn_find(const struct rw_peer *peer, uint64_t id);

/* Sends to the other end, about one path or (NULL) the connection. */
RW_LOOP_LOCKED void rw_conn_tell(struct rw_conn *conn, const struct rw_path *path,
				 struct rw_message *message);

/* The same for a message that has no body. */
RW_LOOP_LOCKED void rw_path_tell(const struct rw_path *path, unsigned type);

/* Empties each of its CQs. */
RW_POOL_LOCKED void rw_conn_drain_cqs(struct rw_conn *conn);

/* Tells the watchdog that the connection is in use. */
RW_POOL_LOCKED void rw_conn_touch(struct rw_conn *conn);

/* Ends a visit of the watchdog, which took it off the pool's list. */
RW_POOL_LOCKED void rw_conn_visited(struct rw_conn *conn, bool in_use);

/* Has the service thread review it. */
RW_COLD RW_POOL_LOCKED void rw_conn_wake(struct rw_conn *conn);
RW_LOOP_LOCKED void rw_conn_review_soon(struct rw_conn *conn);

/* An unsettled connection is reviewed when news comes while it is in use, or at its next use. */
RW_POOL_LOCKED void rw_conn_set_unsettled(struct rw_conn *conn, bool unsettled);

/* Events. Each is ignored in a state to which it makes no difference. */

RW_LOOP_LOCKED void rw_conn_accepted(struct rw_conn *conn);
RW_LOOP_LOCKED void rw_conn_establish(struct rw_conn *conn);

/* Logs the error, and tells the peer. Requests that have not finished never will. */
RW_COLD RW_LOOP_LOCKED RW_PRINTF(4, 5) void rw_conn_fail(struct rw_conn *conn, nccl_result_t error,
							 struct rw_cause cause, const char *format,
							 ...);

/* The same for the data path. It takes effect at once, and rw_conn_report_violation() logs it. */
RW_COLD RW_POOL_LOCKED RW_PRINTF(3, 4) void rw_conn_violated(struct rw_conn *conn,
							     struct rw_cause cause,
							     const char *format, ...);
RW_LOOP_LOCKED void rw_conn_report_violation(struct rw_conn *conn);

/* delay: how long a request waits for its error. */
RW_LOOP_LOCKED void rw_conn_peer_left(struct rw_conn *conn, struct rw_cause cause,
				      const struct rw_why *why, uint64_t delay);

/* Logs, unless another connection with the peer has just said the same. */
RW_COLD RW_LOOP_LOCKED void rw_conn_warn(const struct rw_conn *conn, struct rw_cause cause,
					 const char *text);

/* Tells the peer, and posts nothing more. why is logged if it is used again; it may be NULL. */
RW_LOOP_LOCKED void rw_conn_abandon(struct rw_conn *conn, const struct rw_why *why);

/* Takes an abandoned connection out of every list and table. */
RW_LOOP_LOCKED void rw_conn_unlist(struct rw_conn *conn);

/* With no lock. Its error, which is logged now if nobody has yet. Success while that is delayed. */
RW_COLD nccl_result_t rw_conn_error(struct rw_conn *conn);

#endif
