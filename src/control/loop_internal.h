/*
 * What the service thread and the workers need of the loop, and its other users do not.
 *
 * Threading: the loop's lock is held, unless it says otherwise.
 */
#ifndef RW_CONTROL_LOOP_INTERNAL_H
#define RW_CONTROL_LOOP_INTERNAL_H

#include <pthread.h>

#include "control/loop.h"

/* Close the loop even if opening failed. Closing drops timers and signals without calling them. */
RW_LOOP_LOCKED int rw_loop_open(void);
RW_LOOP_LOCKED void rw_loop_close(void);

/* Calls the signals that were raised, then the timers that have expired. */
RW_LOOP_LOCKED void rw_loop_run_due(void);

/* Sleeps, without the lock, until there is something to do. Then calls the ready watches. */
RW_LOOP_LOCKED void rw_loop_poll(void);

/* Ends that sleep. Any thread, with or without the lock. */
void rw_loop_wake(void);

/* pthread_cond_wait() with the loop's lock. */
RW_LOOP_LOCKED void rw_loop_wait_on(pthread_cond_t *condition);

#endif
