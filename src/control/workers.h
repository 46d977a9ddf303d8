/*
 * The threads behind rw_work_submit(). Only service.c calls these.
 *
 * Threading: the loop's lock is held, unless it says otherwise.
 */
#ifndef RW_CONTROL_WORKERS_H
#define RW_CONTROL_WORKERS_H

#include <stdbool.h>

#include "control/loop.h"

/* Starts the first worker. */
RW_LOOP_LOCKED int rw_workers_start(void);

/* Whether any work is still to be run, or to have its done() called. */
RW_LOOP_LOCKED bool rw_workers_busy(void);

/* Without the lock, when no work is left and the service thread has ended. */
RW_LOOP_UNLOCKED void rw_workers_stop(void);

#endif
