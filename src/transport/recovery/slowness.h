/* The one judge of whether a path is slow, for the log and the counters. */
#ifndef RW_TRANSPORT_RECOVERY_SLOWNESS_H
#define RW_TRANSPORT_RECOVERY_SLOWNESS_H

#include "transport/recovery/notes.h"

/* At each visit of the watchdog. The verdicts are in each path's notes. */
RW_LOOP_LOCKED RW_POOL_LOCKED void rw_judge_slowness(struct rw_conn *conn);

#endif
