/* The engine's events: a binary heap of timers. Those due together fire in the order set. */
#ifndef SIM_TIMER_H
#define SIM_TIMER_H

#include "sim/common.h"

struct sim_timer {
	void (*fire)(struct sim_timer *timer);
	uint64_t at, order;
	uint32_t slot; /* 0 unless it is set */
	bool traffic;  /* while it is set, the fabric is not idle */
};

struct sim_timers {
	struct sim_timer **heap; /* from index 1 */
	uint32_t count, capacity, traffic;
	uint64_t order;
};

/* Moves a timer that is already set. */
void sim_timer_set(struct sim_timers *timers, struct sim_timer *timer, uint64_t at);
void sim_timer_cancel(struct sim_timers *timers, struct sim_timer *timer);

static inline struct sim_timer *sim_timers_first(const struct sim_timers *timers)
{
	return timers->count ? timers->heap[1] : NULL;
}

#endif
