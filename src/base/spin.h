/*
 * A ticket lock for the data path: a few instructions when free, and fair, so that a thread that
 * polls without pause cannot starve the service thread. A zeroed lock is free.
 */
#ifndef RW_BASE_SPIN_H
#define RW_BASE_SPIN_H

#include <stdatomic.h>

#include "base/compiler.h"

struct rw_spin {
	atomic_uint next;
	atomic_uint serving;
};

RW_COLD void rw_spin_wait(struct rw_spin *spin, unsigned ticket);

static RW_INLINE void rw_spin_lock(struct rw_spin *spin)
{
	unsigned ticket = atomic_fetch_add_explicit(&spin->next, 1, memory_order_relaxed);

	if (rw_unlikely(atomic_load_explicit(&spin->serving, memory_order_acquire) != ticket))
		rw_spin_wait(spin, ticket);
}

static RW_INLINE void rw_spin_unlock(struct rw_spin *spin)
{
	unsigned ticket = atomic_load_explicit(&spin->serving, memory_order_relaxed);

	atomic_store_explicit(&spin->serving, ticket + 1, memory_order_release);
}

#endif
