/*
 * A link's frames: each message is delivered once and in order, and kept until it is acknowledged.
 *
 * Threading: the loop's lock is held.
 */
#ifndef RW_CONTROL_DELIVERY_H
#define RW_CONTROL_DELIVERY_H

#include "control/link_state.h"

/* Queues the frame and flushes. If it cannot be queued, the link is lost. */
RW_LOOP_LOCKED void rw_link_send_frame(struct rw_link *link, enum rw_frame_kind kind,
				       const void *data, size_t size);

/* Writes what the connection takes, if there is one. */
RW_LOOP_LOCKED void rw_link_flush(struct rw_link *link);

/* On a new connection: sends again what follows the peer's count of messages received. */
RW_LOOP_LOCKED void rw_link_resume(struct rw_link *link, uint64_t received);

/* For the handler of a link's stream. */
RW_LOOP_LOCKED void rw_link_frame_arrived(struct rw_stream *stream, const struct rw_frame *frame);

/* Gives the peer's kernel that long to acknowledge what has been written to the connection. */
RW_LOOP_LOCKED void rw_link_check_within(struct rw_link *link, uint64_t time);

/* Takes back a doubt if the peer's kernel has caught up. Returns whether all is well. */
RW_LOOP_LOCKED bool rw_link_recheck(struct rw_link *link);

#endif
