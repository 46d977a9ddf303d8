/*
 * A pairing heap of timers, linked through the timers themselves so that nothing can fail.
 * The root is the earliest, or NULL.
 *
 * Threading: the caller locks.
 */
#ifndef RW_CONTROL_TIMER_HEAP_H
#define RW_CONTROL_TIMER_HEAP_H

#include "control/loop.h"

void rw_timer_heap_insert(struct rw_timer **root, struct rw_timer *timer);
void rw_timer_heap_remove(struct rw_timer **root, struct rw_timer *timer);

#endif
