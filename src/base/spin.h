/*
 * A spin lock between a thread that polls without pause and threads that visit now and then.
 *
 * It has no queue, so the poller never waits for a visitor that is not running. A visitor that is
 * waiting says so again and again, and the poller steps aside once for each time that it hears it.
 * A zeroed lock is free.
 */
#ifndef RW_BASE_SPIN_H
#define RW_BASE_SPIN_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/compiler.h"

struct rw_spin {
	atomic_bool held;
	atomic_uchar wanted; /* 0, or one more than the times that a visitor has yielded for it */
};

bool rw_spin_contend(struct rw_spin *spin);
RW_COLD void rw_spin_wait(struct rw_spin *spin);

static RW_INLINE bool rw_spin_take(struct rw_spin *spin)
{
	return !atomic_exchange_explicit(&spin->held, true, memory_order_acquire);
}

/* For the poller. False: it is held or wanted just now. */
static RW_INLINE bool rw_spin_lock_if_free(struct rw_spin *spin)
{
	return rw_likely(!atomic_load_explicit(&spin->wanted, memory_order_relaxed)) &&
	       rw_likely(rw_spin_take(spin));
}

/* For the poller. False: it stayed held for some microseconds, so its holder may not be running. */
static RW_INLINE bool rw_spin_try_lock(struct rw_spin *spin)
{
	return rw_spin_lock_if_free(spin) || rw_spin_contend(spin);
}

/* For a visitor. */
static inline void rw_spin_lock(struct rw_spin *spin)
{
	if (!rw_spin_take(spin))
		rw_spin_wait(spin);
}

static RW_INLINE void rw_spin_unlock(struct rw_spin *spin)
{
	atomic_store_explicit(&spin->held, false, memory_order_release);
}

#endif
