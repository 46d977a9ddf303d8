/*
 * The service thread's care of connections: a visit to each one in use at every tick, and a review
 * of any that was woken. Idle connections cost nothing.
 */
#ifndef RW_TRANSPORT_RECOVERY_WATCHDOG_H
#define RW_TRANSPORT_RECOVERY_WATCHDOG_H

#include "transport/recovery/notes.h"

/* A new connection; and one that is closing, whose last deliveries may end an outage. */
RW_LOOP_LOCKED void rw_watchdog_add(struct rw_conn *conn);
RW_LOOP_LOCKED void rw_watchdog_remove(struct rw_conn *conn);

RW_LOOP_LOCKED void rw_watchdog_stop(void);

/* Any thread, with any lock: some pool has a connection that was woken. */
void rw_watchdog_wake(void);

#endif
