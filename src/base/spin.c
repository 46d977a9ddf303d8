#include "base/spin.h"

#include <sched.h>

/* Longer than a holder that is running usually keeps the lock. */
#define SPINS 256

/* Long enough for a visitor that is spinning on another core to see the lock free. */
#define COURTESY_SPINS 32

/* A visitor that has yielded this often shares the poller's core, and keeps waking mid-call. */
#define STARVED_YIELDS 4

static void relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("isb");
#endif
}

static bool is_held(struct rw_spin *spin)
{
	return atomic_load_explicit(&spin->held, memory_order_relaxed);
}

bool rw_spin_contend(struct rw_spin *spin)
{
	unsigned wanted = atomic_exchange_explicit(&spin->wanted, 0, memory_order_relaxed);

	if (wanted > STARVED_YIELDS && !is_held(spin))
		sched_yield();
	for (unsigned i = 0; wanted && i < COURTESY_SPINS && !is_held(spin); i++)
		relax();

	for (unsigned i = 0; i < SPINS; i++) {
		if (!is_held(spin) && rw_spin_take(spin))
			return true;
		relax();
	}
	return false;
}

/* It spins again after each yield: one look in each time slice could miss the poller for long. */
void rw_spin_wait(struct rw_spin *spin)
{
	unsigned char wanted = 1;

	for (unsigned spins = 1; is_held(spin) || !rw_spin_take(spin); spins++) {
		atomic_store_explicit(&spin->wanted, wanted, memory_order_relaxed);
		if (spins % SPINS) {
			relax();
			continue;
		}
		sched_yield();
		if (wanted <= STARVED_YIELDS)
			wanted++;
	}
	atomic_store_explicit(&spin->wanted, 0, memory_order_relaxed);
}
