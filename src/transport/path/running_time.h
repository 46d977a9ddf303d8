/* Time for which this process has run: waits for the peer must not count our own stops. */
#ifndef RW_TRANSPORT_PATH_RUNNING_TIME_H
#define RW_TRANSPORT_PATH_RUNNING_TIME_H

#include <stdint.h>

#include "base/locking.h"
#include "base/log.h"

/* The longest of those waits. */
uint64_t rw_grace(void);

/* How long requests wait once their peer has left; and a sentence that says so. */
uint64_t rw_peer_exit_time(void);
void rw_explain_delay(struct rw_why *why);

/* A clock that all but stands still while this process is stopped. Never 0. */
RW_LOOP_LOCKED uint64_t rw_running_time(void);

/* From an rw_now() time until now, less the last stop. */
RW_LOOP_LOCKED uint64_t rw_time_run_since(uint64_t since);

#endif
