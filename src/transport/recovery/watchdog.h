/*
 * The service thread's care of connections: a visit to each one in use, just under ten times a
 * second, and a review of any that asks for it. Idle connections cost nothing.
 *
 * Threading: the loop's lock, unless it says otherwise.
 */
#ifndef RW_TRANSPORT_RECOVERY_WATCHDOG_H
#define RW_TRANSPORT_RECOVERY_WATCHDOG_H

#include "transport/path/conn.h"

/* It runs for as long as there are connections. */
void rw_watchdog_start(void);
void rw_watchdog_stop(void);

/* Any thread, any lock: some pool has a connection that needs attention. */
void rw_watchdog_call(void);

/* UINT64_MAX: not before the next visit. */
void rw_watchdog_review_at(struct rw_conn *conn, uint64_t when);

/* Accounts for what has been delivered since the last visit; for a connection that is closing. */
void rw_watchdog_last_look(struct rw_conn *conn);

#endif
