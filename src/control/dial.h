/*
 * Keeps a link connected.
 *
 * Threading: the loop's lock is held.
 */
#ifndef RW_CONTROL_DIAL_H
#define RW_CONTROL_DIAL_H

#include "control/link_state.h"

/* The first attempt. Fails if this host lacks a resource. */
RW_LOOP_LOCKED int rw_dial_first(struct rw_link *link, struct rw_why *why);

/* Makes the next attempt soon, unless one is under way. */
RW_LOOP_LOCKED void rw_dial_soon(struct rw_link *link);

/* The same, but a connect that may have begun before the route came back gets only that long. */
RW_LOOP_LOCKED void rw_dial_hurry(struct rw_link *link, uint64_t connect_time);

/* Whether the peer's own kernel has our hello, so that its process may only be stopped. */
RW_LOOP_LOCKED bool rw_dial_reached_host(const struct rw_dial *dial);

RW_LOOP_LOCKED rw_admit_fn rw_dial_admit;

/* Of a link whose refused_since is set. */
RW_LOOP_LOCKED void rw_dial_describe_refusal(const struct rw_link *link, struct rw_why *why);

#endif
