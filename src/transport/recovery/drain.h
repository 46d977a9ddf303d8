/*
 * `railweave drain`. A pair with a drained port is shunned, so the planner replaces its paths as it
 * does those that lose packets: the new one first, and only if there is one.
 */
#ifndef RW_TRANSPORT_RECOVERY_DRAIN_H
#define RW_TRANSPORT_RECOVERY_DRAIN_H

#include "transport/recovery/port_pair.h"

RW_LOOP_LOCKED void rw_drain_start(void);
RW_LOOP_LOCKED void rw_drain_stop(void);

/* A port of either end was drained, or is no longer. */
RW_LOOP_LOCKED void rw_drain_changed(struct rw_peer *peer);

/* Whether the sender has a path to leave, or to return to. That does not wait for its next use. */
RW_LOOP_LOCKED bool rw_drain_concerns(const struct rw_conn *conn);

#endif
