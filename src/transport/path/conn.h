/*
 * One end of a connection: a send comm or a recv comm.
 *
 * Ownership: counted under the loop's lock: its user (or its listener, or the pending connect),
 *            and each path. It holds its pool and its peer.
 * Threading: "driver" fields belong to the thread that calls the data path, "pool" fields are under
 *            the pool's lock, and "control" fields under the loop's.
 */
#ifndef RW_TRANSPORT_PATH_CONN_H
#define RW_TRANSPORT_PATH_CONN_H

#include "base/table.h"
#include "transport/path/path.h"

#define RW_CHUNK_BYTES (1U << 20)

struct rw_listener;
struct rw_message;
struct rw_peer;

/* What regMr returns. */
struct rw_mr {
	uint32_t keys[RW_MAX_LANES]; /* local keys at the sender, remote keys at the receiver */
	bool on_gpu;
	bool denied[RW_SPARE_LANES]; /* may not use that borrowed port */
	bool far[RW_SPARE_LANES];    /* a host bridge lies between that port and the GPU */
	struct rw_region *region;
	struct rw_list node;
};

struct rw_spare_lane {
	struct rw_port *port;                   /* control; NULL: free */
	unsigned users;                         /* control */
	struct rw_port *_Atomic registering_on; /* new buffers need keys there */
	bool offered;                           /* pool; new offers carry keys for it */
};

struct rw_sender {
	/* Driver. */
	uint8_t matched; /* a bit for each buffer of the current offer that has its send */
	bool warned_of_cut;
	_Atomic uint64_t refused_at; /* rw_send_position() when a send last found no offer */

	/* Pool. */
	bool measuring;
	bool may_grow; /* on a bond, and not yet loaded */
	unsigned redraws;
	struct rw_request *backlog; /* sends that are not yet cut to the end, oldest first */
	struct rw_request *backlog_tail;
	struct rw_chunk *owed; /* chunks to send again */
	unsigned owed_first;
	unsigned owed_end;
	unsigned usable_count;
	struct rw_path *usable[RW_MAX_PATHS];

	/* Control. */
	uint8_t remote_members;
	uint8_t remote_ports[RW_MAX_MEMBERS];
	bool remote_lends;
	uint8_t paths_per_pair; /* changes under the pool's lock too */
	bool awaits_load;       /* as may_grow, until the service thread has acted on it */
	bool settled_early;     /* a queue pair may still be reading sends that are done */
	uint32_t last_path_id;
	uint64_t stuck_for; /* time in use without a path, since data last moved */

	uint64_t round_began;  /* a stand-in pair that was tried since has had its turn */
	uint64_t denied_local; /* a bit for each port that this connection may not borrow */
	uint64_t denied_remote;
	uint64_t denied_until;
	struct rw_why *denial;
};

struct rw_receiver {
	/* Pool. */
	struct rw_path *offer_path; /* NULL: offers wait in the ring */
	bool reoffering;            /* no slot may be reused yet */
	uint32_t plain_until; /* value of single->posted at which an offer is signalled, or waits */
	uint8_t key_lanes;    /* keys per buffer in a new offer */
	unsigned flushing;    /* requests */
	uint32_t flushes_done;
	struct rw_recv *open[RW_RING_SLOTS];
	uint16_t unflushed; /* lanes that have carried data since the last iflush */
	uint16_t last_flushed;

	/* Control. */
	struct rw_listener *listener; /* until it is accepted */
	struct rw_list listener_node;
	uint32_t flushes_seen;
	uint64_t flush_stuck_since;
};

struct rw_conn {
	/* Set once. */
	struct rw_pool *pool;
	struct rw_block ring;
	uint64_t seed;
	unsigned stride;
	bool is_sender;
	uint8_t members;

	/* False sends the next call through rw_conn_enter(). */
	atomic_bool calm;
	_Atomic nccl_result_t error;

	/* Driver; it changes seq under the pool's lock. */
	struct rw_request *free_requests;
	uint32_t seq; /* of the offer to read, or to write, next */
	bool profiler_active;
	bool profiled; /* the profiler has taken a request, or has not been asked yet */

	/* Pool. */
	struct rw_path *single; /* the only path, when nothing stands in the straight way */
	unsigned cq_count;
	bool touched;   /* by a call since the watchdog's last visit */
	bool busy;      /* the watchdog has it on its list */
	bool unsettled; /* its paths need a review when it is next used */
	bool abandoned; /* its open requests will never be tested, and their handles may be gone */
	unsigned requests_made;
	char *requests;
	union {
		struct rw_sender sender;
		struct rw_receiver receiver;
	};
	struct rw_cq *cqs[RW_MAX_PATHS];
	struct rw_list busy_node;
	struct rw_list attention_node;
	struct rw_spare_lane spare[RW_SPARE_LANES];
	atomic_bool violated;     /* found by the data path, and reported under the loop's lock */
	struct rw_why *violation; /* set before that; NULL if there was no memory */

	/* Control. The table changes under the pool's lock too. */
	struct rw_path *paths[RW_MAX_PATHS];
	const struct rw_device *device;
	struct rw_context *context; /* NULL once it was handed to NCCL */
	struct rw_peer *peer;
	struct rw_list peer_node;
	uint64_t id;
	uint64_t remote_id; /* 0 until the receiver has answered */
	unsigned refs;
	atomic_bool established;
	bool recovery;
	bool ending; /* failed, stopped, or left by its peer: paths are no longer managed */
	atomic_bool left_by_peer; /* and that is all that is wrong */
	bool told;                /* the peer needs no more word of that */
	bool reported;            /* its error was logged */
	bool stopped;             /* its queue pairs are known to be in the error state */
	uint8_t service_level;
	uint8_t traffic_class;
	uint64_t stall_timeout; /* how long a path may stall */
	uint64_t left_at;
	uint64_t visited_at; /* by the watchdog; 0 if it has been idle since */
	uint64_t quiet_for;  /* time in use since something last completed */
	struct rw_timer timer;
	void *published;                 /* see publish.h */
	struct rw_why *_Atomic unlogged; /* the error's cause, if it matters only to a caller */
	const void *unlogged_kind;       /* set before that */

	/* Slow: held across registrations on a borrowed port. */
	pthread_mutex_t mr_lock;
	struct rw_list mrs;
	bool has_gpu_memory;
};

#define rw_for_each_path(path, conn)                                    \
	for (struct rw_path *const *path##_at = (conn)->paths, *(path); \
	     path##_at < (conn)->paths + RW_MAX_PATHS; path##_at++)     \
		if (((path) = *path##_at))

static RW_INLINE void rw_conn_lock(struct rw_conn *conn)
{
	rw_spin_lock(&conn->pool->lock);
}

static RW_INLINE void rw_conn_unlock(struct rw_conn *conn)
{
	rw_spin_unlock(&conn->pool->lock);
}

static RW_INLINE bool rw_conn_calm(struct rw_conn *conn)
{
	return atomic_load_explicit(&conn->calm, memory_order_relaxed);
}

static RW_INLINE void rw_conn_disturb(struct rw_conn *conn)
{
	atomic_store_explicit(&conn->calm, false, memory_order_relaxed);
}

/* Never 0, and changes with every send that is taken. For the driver, or with the pool's lock. */
static inline uint64_t rw_send_position(const struct rw_conn *conn)
{
	return (uint64_t)conn->seq << 32 | (uint64_t)conn->sender.matched << 1 | 1;
}

static RW_INLINE struct rw_offer *rw_conn_offer(const struct rw_conn *conn, uint32_t seq)
{
	return (struct rw_offer *)((char *)conn->ring.data +
				   (size_t)(seq % RW_RING_SLOTS * conn->stride));
}

static inline size_t rw_credit_offset(const struct rw_path *path)
{
	return (size_t)(path->slot + 1) * path->conn->stride - sizeof(rw_word);
}

static inline struct rw_request *rw_conn_request(const struct rw_conn *conn, unsigned index)
{
	size_t size = conn->is_sender ? sizeof(struct rw_send) : sizeof(struct rw_recv);

	return (struct rw_request *)(conn->requests + index * size);
}

/* With the pool's lock. */

/* Adds one to the free list. False: all are in use. */
RW_COLD bool rw_conn_make_request(struct rw_conn *conn);

static RW_INLINE struct rw_request *rw_conn_take_request(struct rw_conn *conn)
{
	struct rw_request *request = conn->free_requests;

	conn->free_requests = request->next;
	return request;
}

/* Tells the watchdog that the connection is in use. */
void rw_conn_touch(struct rw_conn *conn);

/* Has the service thread review it. */
RW_COLD void rw_conn_wake(struct rw_conn *conn);

/* Has the service thread fail it. */
RW_COLD RW_PRINTF(2, 3) void rw_conn_violated(struct rw_conn *conn, const char *format, ...);

/* Brings the data path up to date after a change to any path's state or flags. */
void rw_conn_paths_changed(struct rw_conn *conn);

/* Whether any request is not yet done. */
bool rw_conn_has_work(const struct rw_conn *conn);

/* With the loop's lock. */

int rw_conn_create(struct rw_pool *pool, struct rw_peer *peer, const struct rw_device *device,
		   bool is_sender, struct rw_conn **conn, struct rw_why *why);
int rw_conn_make_ring(struct rw_conn *conn, unsigned receiver_members, struct rw_why *why);
void rw_conn_set_seed(struct rw_conn *conn, uint64_t seed);

/* Takes it out of every list and table: only holders can still reach it. */
void rw_conn_unlist(struct rw_conn *conn);
void rw_conn_release(struct rw_conn *conn);

/* As rw_conn_wake(), taking the pool's lock. */
void rw_conn_review_soon(struct rw_conn *conn);

/* NULL if there is none, or it is not that peer's. */
struct rw_conn *rw_conn_find(const struct rw_peer *peer, uint64_t id);

extern struct rw_table rw_conns;

/* Sends to the other end, about one path or (NULL) the connection. */
void rw_conn_tell(struct rw_conn *conn, const struct rw_path *path, struct rw_message *message);

#endif
