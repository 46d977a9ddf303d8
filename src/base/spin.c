#include "base/spin.h"

#include <sched.h>

/* Longer than a holder that is running keeps the lock. After that, it probably needs our core. */
#define SPINS_BEFORE_YIELD 2000

void rw_spin_wait(struct rw_spin *spin, unsigned ticket)
{
	unsigned spins = 0;

	while (atomic_load_explicit(&spin->serving, memory_order_acquire) != ticket)
		if (++spins > SPINS_BEFORE_YIELD)
			sched_yield();
}
