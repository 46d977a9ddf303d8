/*
 * Which paths a sender should have: opens what it lacks, and retires what has been replaced.
 *
 * It wants paths on each home pair. While one is out, a pair of unused members may be its
 * alternate; while nothing else works without loss, a pair with a borrowed port may.
 */
#ifndef RW_TRANSPORT_RECOVERY_PLANNER_H
#define RW_TRANSPORT_RECOVERY_PLANNER_H

#include "transport/recovery/port_pair.h"

/* Once the receiver has accepted. Returns when to plan again; UINT64_MAX: when there is news. */
RW_LOOP_LOCKED uint64_t rw_plan(struct rw_conn *conn);

/* The peer is there to count, so the path is fenced if it is still unwanted. */
RW_LOOP_LOCKED void rw_plan_answered(struct rw_path *path);

/* The connection's buffers may not use that end's port. why starts with the port's name. */
RW_LOOP_LOCKED void rw_plan_denied(const struct rw_path *path, bool local,
				   const struct rw_why *why);

/* Drops the reason for that. */
RW_LOOP_LOCKED void rw_plan_forget_denial(struct rw_conn *conn);

#endif
