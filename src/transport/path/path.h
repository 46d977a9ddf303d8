/*
 * One end of a path: an RC queue pair between a local and a remote port. Never reused.
 *
 * Ownership: its connection's table, its job and anyone who pinned it. When the last lets go, a
 *            worker destroys it. It holds its connection.
 * Threading: the data path's fields are under the pool's lock. State and flags change with the
 *            loop's lock and the pool's both held, so either is enough to read them. While a path
 *            is being opened, its job alone touches the queue pair.
 */
#ifndef RW_TRANSPORT_PATH_PATH_H
#define RW_TRANSPORT_PATH_PATH_H

#include "device/qp.h"
#include "transport/net/request.h"
#include "transport/queue/pool.h"

#define RW_MAX_PATHS RW_RING_SLOTS /* of one connection, in any state */
#define RW_MAX_LIVE_PATHS 16

#define RW_RECV_DEPTH 64
#define RW_SEND_DEPTH 64
#define RW_MAX_CHUNKS (RW_SEND_DEPTH - 2) /* in flight on a path; leaves room for a probe */

enum rw_path_state {
	RW_PATH_OPENING, /* queue pairs are being made */
	RW_PATH_OPEN,    /* connected; the sender may be probing it */
	RW_PATH_JOINING, /* buffers are being registered on a borrowed port */
	RW_PATH_LIVE,
	RW_PATH_FENCING,  /* going to the error state; the sender then waits for the count */
	RW_PATH_DRAINING, /* the receiver waits for its receives to come back */
};

/* That connecting will block until it times out. */
enum rw_risk {
	RW_RISK_NONE,
	RW_RISK_UNPROVEN,

	RW_RISKS,
};

struct rw_chunk {
	struct rw_send *send;
	uint32_t offset;
	uint32_t length;
};

/* Keys for the offers that were written before the receiver borrowed a path's port. */
struct rw_early_keys {
	uint32_t until;   /* the first offer that carries them itself */
	uint32_t granted; /* a bit for each slot that may use the path */
	uint32_t keys[RW_RING_SLOTS][RW_MAX_RECVS];
};

/* Bytes delivered and the time spent with work outstanding, both decaying. */
struct rw_estimate {
	double bytes;
	double nanoseconds;
	uint64_t mark;
	uint64_t fresh; /* bytes measured since the watchdog last looked */
};

/* The first thing that went wrong with a queue pair. */
struct rw_fault {
	bool happened;
	enum ibv_wc_status status; /* IBV_WC_SUCCESS: a verb refused, with err */
	uint32_t vendor_error;
	int err;
	bool on_gpu;
	uint32_t flushes; /* work that failed only because of it */
};

struct rw_port_pair;

struct rw_path {
	/* The data path, at both ends. */
	struct rw_conn *conn;
	struct rw_qp qp;
	struct rw_berth berth;
	struct ibv_send_wr wr; /* for chunks or plain offers, filled in but for what changes */
	struct ibv_sge sge;
	struct ibv_cq *cq;    /* of its berth */
	uint64_t usual_wr_id; /* of a chunk or a receive */
	uint64_t plain_head;  /* of the offers that bring its credit */
	uint32_t id;
	uint32_t posted;    /* sender: chunks. Receiver: work requests in the send queue */
	uint32_t completed; /* of those */
	uint32_t credit;    /* receives posted, as far as the sender knows or was told */
	uint64_t bytes;     /* delivered */
	uint8_t lane;
	bool probing; /* a probe is outstanding */
	uint32_t probes_answered;
	struct rw_fault fault;

	/* Sender. */
	uint8_t remote_lane;
	uint32_t split_above;  /* larger chunks are a write, then an empty write-with-immediate */
	uint32_t max_chunks;   /* in flight; fewer while batches take up the send queue */
	uint32_t extra_writes; /* of those batches */
	bool settled;          /* by the receiver's word, so completions no longer count */
	uint64_t queued_bytes; /* kept only while the connection is measuring */
	struct rw_estimate estimate;
	uint64_t congested_for; /* busy time since it was last near the ports' speed */
	bool had_room;          /* it has been near it, for a good while */
	struct rw_early_keys *early_keys;

	/* Receiver. */
	uint16_t lane_bit;
	bool crediting; /* a credit is outstanding */
	uint32_t recvs_posted;
	uint32_t arrived;
	uint32_t recvs_failed;
	uint32_t signalled;     /* value of posted after the last signalled request */
	uint32_t replenish_at;  /* in arrivals */
	uint64_t ring_distance; /* from an address in our ring to the same place in the sender's */

	/* Control. */
	enum rw_path_state state;
	bool suspect;
	bool stalled;   /* suspect for lack of progress, rather than by an event */
	bool leaving;   /* takes no new chunks, and is retired when its last has arrived */
	bool congested; /* to be redrawn */
	bool redrawing; /* the service thread has seen that */
	bool unfit;     /* the next chunk may not use its borrowed port */
	bool asked;     /* sender: waiting to hear from the peer before fencing */
	bool failed;    /* the service thread has seen its fault */
	bool announced; /* sender: the receiver knows of it */
	bool has_lane;
	atomic_bool retired;
	uint8_t risk; /* of its pair when it was opened */
	uint8_t slot;
	uint8_t stop_tries;
	unsigned refs;
	struct rw_port *port;
	struct rw_port_status status; /* of the port when the path was opened */
	uint8_t gid;                  /* of status.gids */
	struct rw_qp_address remote;
	char remote_name[RW_PORT_NAME_BYTES];
	struct rw_keys ring_keys;
	struct rw_keys scratch_keys;
	uint64_t probe_address;
	uint32_t probe_key;
	struct rw_port_pair *pair; /* sender */
	uint32_t speed;            /* Mbit/s, as the slower port reports it */
	uint64_t opened_at;
	uint64_t waiting_since;  /* when it entered its state */
	uint64_t draining_since; /* in running time */
	uint32_t progress;       /* as the watchdog last saw it */
	uint32_t progress_when_suspected;
	uint64_t stall_timeout_when_suspected; /* paths that stall together raise it only once */

	uint64_t progress_at; /* 0: nothing was outstanding */
	uint64_t complain_at; /* receiver: when to tell of the stall again */
	uint32_t sent;        /* receiver: chunks, as the sender says when it fences or closes */
	uint32_t completed_seen;
	unsigned slow_ticks;
	struct rw_timer timer;

	/* At most one job at a time. */
	struct rw_work work;
	int (*job)(struct rw_path *path);
	void (*job_done)(struct rw_path *path, int err);
	struct rw_list job_node;
	enum rw_risk job_risk;
	int job_err;
	struct rw_why why; /* the job's, or why the path is suspect */

	struct rw_chunk chunks[]; /* sender: RW_SEND_DEPTH, by position */
};

/* The rest needs the loop's lock and not the pool's, unless it says otherwise. */

/* Takes the slot. NULL: out of memory. */
struct rw_path *rw_path_create(struct rw_conn *conn, struct rw_port *port, unsigned slot,
			       uint32_t id);

/* Runs job on a worker, then done, unless the path was retired meanwhile. */
void rw_path_run(struct rw_path *path, int (*job)(struct rw_path *path),
		 void (*done)(struct rw_path *path, int err));
void rw_path_run_at_risk(struct rw_path *path, enum rw_risk risk, int (*job)(struct rw_path *path),
			 void (*done)(struct rw_path *path, int err));

/* A job: makes the queue pair, in INIT. */
int rw_path_make_qp(struct rw_path *path);

void rw_path_set_state(struct rw_path *path, enum rw_path_state state);
void rw_path_set_timer(struct rw_path *path, void (*expired)(struct rw_timer *timer), uint64_t now);

/* Takes it out of its connection. It carries nothing, or was fenced, or the connection is closing.
 */
void rw_path_retire(struct rw_path *path);

/* Drops a pin (refs++). */
void rw_path_release(struct rw_path *path);

/* With no lock, for whoever has the only hold. Leaves a worker nothing to do. */
void rw_path_dismantle(struct rw_path *path);

/* With the pool's lock. */
RW_COLD void rw_path_refused(struct rw_path *path, int err);
void rw_path_probe(struct rw_path *path, uint32_t bytes);

static inline uint32_t rw_path_progress(const struct rw_path *path)
{
	return path->completed + path->arrived + path->probes_answered;
}

static inline struct rw_path *rw_path_of_timer(struct rw_timer *timer)
{
	return rw_container_of(timer, struct rw_path, timer);
}

#endif
