/*
 * The service thread: descriptors, timers, signals from other threads, and workers for slow calls.
 *
 * Threading: one lock guards the whole control plane. Every callback except rw_work.run is called
 *            on the service thread with it held, and every function here needs it held, unless it
 *            says otherwise. Nothing slow is done under it. The compiler does not follow a call
 *            through a pointer, so mark each such callback RW_LOOP_LOCKED.
 * Ownership: callers own the structures below, zeroed but for the callback. A callback may free
 *            its own; after a remove or cancel, that callback is not called.
 */
#ifndef RW_CONTROL_LOOP_H
#define RW_CONTROL_LOOP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/list.h"
#include "base/locking.h"
#include "base/log.h"

#define RW_LOOP_UNLOCKED RW_EXCLUDES(rw_loop_capability)

/* Without the lock. Stopping waits until no work is left, including what done() submits. */
RW_LOOP_UNLOCKED int rw_loop_start(struct rw_why *why);
RW_LOOP_UNLOCKED void rw_loop_stop(void);

/* Usable whether or not the loop runs. */
RW_ACQUIRES(rw_loop_capability) void rw_loop_lock(void);
RW_RELEASES(rw_loop_capability) void rw_loop_unlock(void);

/* Called in a forked child, which has no service thread, to close what it must not keep. */
RW_LOOP_LOCKED void rw_loop_on_fork(void (*in_child)(void));

struct rw_watch {
	void (*ready)(struct rw_watch *watch, uint32_t events);
	int fd;
};

/* Level-triggered; events are EPOLLIN and EPOLLOUT. Removing one that was never added is fine. */
RW_LOOP_LOCKED int rw_watch_add(struct rw_watch *watch, uint32_t events);
RW_LOOP_LOCKED void rw_watch_change(struct rw_watch *watch, uint32_t events);
RW_LOOP_LOCKED void rw_watch_remove(struct rw_watch *watch);

struct rw_timer {
	void (*expired)(struct rw_timer *timer);
	uint64_t when; /* 0 while not set */

	struct rw_timer *child, *next, *prev; /* private */
};

/* Once, at or after that rw_now() time; moves a timer that is set. Cannot fail. */
RW_LOOP_LOCKED void rw_timer_set(struct rw_timer *timer, uint64_t when);
RW_LOOP_LOCKED void rw_timer_cancel(struct rw_timer *timer);

/* Lives until the loop stops. */
struct rw_signal {
	void (*raised)(struct rw_signal *signal);

	struct rw_signal *next; /* private */
	atomic_bool pending;
};

/* Any thread, with or without any lock; never blocks. Raising it twice may call back once. */
void rw_signal_raise(struct rw_signal *signal);

/* Waiting work starts in this order, and within a lane in its own. */
enum rw_work_kind {
	RW_WORK_PROMPT,
	RW_WORK_MAY_BLOCK, /* for seconds, as connecting a QP over an unproven port pair can */
	RW_WORK_LIKELY_TO_BLOCK, /* the same, over one that keeps failing */
	RW_WORK_NEW,     /* makes more work, so it waits while its lane's prompt work does */
	RW_WORK_CLEANUP, /* waits until its lane has neither */
	RW_WORK_KINDS,
};

/* Work in one lane waits for the same thing, such as one NIC's firmware. */
#define RW_LANES 256

struct rw_work {
	void (*run)(struct rw_work *work); /* on a worker, without the lock; may be slow */
	void (*done)(struct rw_work *work);
	enum rw_work_kind kind;
	uint8_t lane;
	struct rw_list node; /* private */
};

/*
 * Cannot fail. Work runs side by side, on up to 64 workers, and done() may submit it again. A lane
 * gets 4 of them for each kind, and 1 for cleaning up. Work that may block gets 32 in all, and work
 * that is likely to 8.
 */
RW_LOOP_LOCKED void rw_work_submit(struct rw_work *work);

/* Whether work that should be prompt has been running in that lane for long, and none has ended. */
RW_LOOP_LOCKED bool rw_lane_is_stuck(uint8_t lane);

#endif
