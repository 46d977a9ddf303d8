/*
 * What recovery keeps beside each connection and path. Each part is written by the one file that
 * it names, with the loop's lock.
 */
#ifndef RW_TRANSPORT_RECOVERY_NOTES_H
#define RW_TRANSPORT_RECOVERY_NOTES_H

#include "base/settings.h"
#include "transport/path/peer.h"
#include "transport/recovery/timing.h"

struct rw_path_notes {
	/* planner.c, at the sender */
	struct rw_port_pair *pair;
	bool redrawing;

	/* health.c */
	struct {
		bool failed;            /* its fault has been seen to */
		bool port_lost;         /* while it was joining */
		uint64_t stalled_since; /* 0 unless it is suspect for lack of progress */
		uint32_t progress_when_suspected;
		uint64_t timeout_when_suspected; /* paths that stall together raise it only once */
		uint64_t complain_at;            /* receiver: when to tell of the stall again */
	} health;

	/* watchdog.c, as of its last visit */
	struct {
		uint32_t progress;
		uint32_t delivered;
		uint64_t progress_at; /* 0: nothing was outstanding */
		uint64_t timeout;     /* as it was then, so that raising it hides no dead path */
		uint32_t credit;      /* receiver, on a borrowed port: the last that was written */
		bool credit_repeated;
	} watch;

	/* slowness.c, likewise */
	struct {
		uint64_t bytes;
		uint64_t measured;
		uint32_t arrived;
		uint32_t posted;
		uint8_t score;
		bool slow;
	} pace;

	/* loss.c */
	struct {
		bool witness;
		uint32_t completed;
	} loss;

	/* publish.c */
	uint64_t published_bytes;
	bool published_carrying;
};

struct rw_conn_notes {
	/* planner.c, at the sender */
	struct {
		bool started;
		bool awaits_load; /* on a bond, to open more paths */
		uint8_t paths_per_pair;
		uint64_t round_began;       /* an alternate that was tried since has had its turn */
		bool displaced;             /* by a drain, and not yet home again */
		uint64_t drained_passed_at; /* while it had no path; 0: it has one */
		uint64_t denied_local;      /* a bit for each port that it may not borrow */
		uint64_t denied_remote;
		uint64_t denied_until;
		struct rw_why *denial;
	} plan;

	/* health.c, and loss.c undoes it: the stall timeout, if above the setting */
	uint64_t raised_timeout;

	/* loss.c: the stall that is being judged */
	struct rw_stall {
		struct rw_port_pair *pair;
		uint64_t opened_at; /* its path */
		uint64_t from;
		uint64_t to;
		uint64_t timeout;
		bool witnessed; /* another path has completed a chunk since */
		struct rw_timer timer;
	} loss;

	/* grace.c */
	struct {
		uint64_t stuck_for;  /* sender: time in use without a path, since data last moved */
		uint64_t stuck_at;   /* sender: when that began, in running time */
		uint32_t lost_bytes; /* sender: of a lost chunk, until one as long has arrived */
		uint64_t quiet_for;  /* time in use since something last completed */
		uint64_t blocked_for;   /* time that it has needed the link, since data moved */
		uint64_t linkless_for;  /* time in use since the link fell silent */
		uint64_t unstopped_for; /* time that a QP which will not stop has held it up */
		uint64_t visited_at;    /* in running time; 0 if it has been idle since */
		bool offers_held; /* the receiver has said that those before this one may be */
		uint32_t offered_until;
		unsigned warned; /* a bit for each warning of the present silence */
	} grace;

	/* watchdog.c */
	struct rw_conn *conn;
	struct rw_timer review_timer;

	/* publish.c: how much of it is in the counters already */
	struct rw_ledger {
		uint32_t slot;
		uint32_t peer;
		bool has_peer;
		bool failed;
		uint32_t seq;
		uint32_t pathless_visits;
		uint64_t first_seen;
		uint64_t still_since;
		uint64_t staged_bytes;
	} ledger;
};

/* One of the connection's active paths, or NULL. */
static inline struct rw_path *rw_active_path(const struct rw_conn *conn)
{
	rw_for_each_path(path, conn)
		if (rw_path_in(path, RW_PATH_ACTIVE))
			return path;
	return NULL;
}

/* Chunks. */
static inline RW_POOL_LOCKED uint32_t rw_path_delivered(const struct rw_path *path)
{
	return rw_conn_sends(path->conn) ? path->window.completed : path->window.arrived;
}

/* As the sender has measured it, in Mbit/s. */
static inline double rw_path_megabits(const struct rw_path *path)
{
	double megabits;

	rw_pool_lock(path->conn->pool);
	megabits = path->estimate.rate * 8000;
	rw_pool_unlock(path->conn->pool);
	return megabits;
}

/* How long a path may go without progress. */
static inline RW_LOOP_LOCKED uint64_t rw_stall_timeout(const struct rw_conn *conn)
{
	return RW_MAX(conn->notes->raised_timeout, (uint64_t)rw_settings.stall_ms * RW_MSEC);
}

#endif
