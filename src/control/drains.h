/*
 * Which ports `railweave drain` has asked this process to leave.
 *
 * A thread of its own lists the host's folder at once, and then every RW_DRAINS_INTERVAL. Nothing
 * ever waits for that thread while it is in the file system, so a folder that hangs only leaves the
 * answers as they were.
 *
 * Threading: the loop's lock is held, unless it says otherwise.
 */
#ifndef RW_CONTROL_DRAINS_H
#define RW_CONTROL_DRAINS_H

#include "base/clock.h"
#include "control/loop.h"

#define RW_DRAINS_INTERVAL RW_SEC
#define RW_MAX_DRAINS 128 /* further ones are not seen */

/*
 * Starts watching, unless that has been done; if it cannot, it logs why. changed() is called on the
 * service thread whenever an answer of rw_drained() has changed. It may be NULL.
 */
RW_LOOP_LOCKED void rw_drains_watch(void (*changed)(void));

/* As last read. `nic` is the kernel's name of the verbs device, and its ports count from 1. */
RW_LOOP_LOCKED bool rw_drained(const char *nic, unsigned port);

/* Without the lock; rw_loop_stop() calls it. Forgets the drains. */
RW_LOOP_UNLOCKED void rw_drains_stop(void);

#endif
