/*
 * A mutex that ThreadSanitizer cannot see, so that the simulator's locking does not order the
 * program's threads and hide their races. Zero is unlocked.
 */
#ifndef SIM_LOCK_H
#define SIM_LOCK_H

#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	SIM_UNLOCKED,
	SIM_LOCKED,
	SIM_CONTENDED
};

struct sim_lock {
	atomic_int state;
};

static inline void sim_lock(struct sim_lock *lock)
{
	int seen = SIM_UNLOCKED;

	if (atomic_compare_exchange_strong(&lock->state, &seen, SIM_LOCKED))
		return;
	while (atomic_exchange(&lock->state, SIM_CONTENDED) != SIM_UNLOCKED)
		syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, SIM_CONTENDED, NULL, NULL, 0);
}

static inline void sim_unlock(struct sim_lock *lock)
{
	if (atomic_exchange(&lock->state, SIM_UNLOCKED) == SIM_CONTENDED)
		syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

#endif
