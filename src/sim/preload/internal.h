/* What the parts of the preloaded library share. */
#ifndef SIM_PRELOAD_INTERNAL_H
#define SIM_PRELOAD_INTERNAL_H

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

#include "sim/preload/preload.h"

/* The definition that ours stands in front of. */
#define SIM_NEXT(name)                                                                        \
	({                                                                                    \
		static void *_Atomic next_cached;                                             \
		void *next_symbol = atomic_load_explicit(&next_cached, memory_order_relaxed); \
		if (!next_symbol)                                                             \
			next_cached = next_symbol = dlsym(RTLD_NEXT, #name);                  \
		(__typeof__(&(name)))next_symbol;                                             \
	})

/* Ends a thread's poll or epoll_wait when its virtual deadline has come. */
#define SIM_WAKE_SIGNAL (SIGRTMAX - 3)

void sim_set_host(int index, long page_size);
void sim_set_unmap_log(struct sim_unmap_log *log);

void sim_virtual_start(sim_run_until *run);
uint64_t sim_virtual_now(void);
void sim_virtual_reach(uint64_t time);
void sim_virtual_spend(uint64_t ns);
void sim_virtual_sleep(uint64_t ns);
void sim_virtual_yield(void);
void sim_virtual_woke_a_thread(void);

/*
 * The caller is about to wait in the kernel, on a condition or else with SIM_WAKE_SIGNAL let
 * through. It is woken at the deadline. The slot is NULL if there are too many waiters.
 */
struct sim_waiter *sim_virtual_begin_wait(uint64_t deadline, pthread_cond_t *condition);
void sim_virtual_end_wait(void *waiter);

/* The caller has waited this long in real time. If nothing else can move the clock, it does. */
void sim_virtual_waited(uint64_t since, uint64_t ns);

#endif
