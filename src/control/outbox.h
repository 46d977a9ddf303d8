/*
 * The frames of one link that the peer has not acknowledged, as they go on the wire. Starts
 * zeroed, and holds no memory while it is empty.
 *
 * Threading: the caller holds one lock for all outboxes.
 */
#ifndef RW_CONTROL_OUTBOX_H
#define RW_CONTROL_OUTBOX_H

#include "control/frame.h"

#define RW_OUTBOX_LIMIT (64 * RW_MIB)

struct rw_outbox {
	uint8_t *bytes;
	size_t capacity;
	size_t start;   /* the oldest frame */
	size_t written; /* what comes before has gone to the present connection */
	size_t end;
};

/* -ENOBUFS past the limit, or -ENOMEM. */
int rw_outbox_append(struct rw_outbox *outbox, const struct rw_frame *frame);

/* True if it holds little. A message of that size can then be appended, and must be. */
bool rw_outbox_spare_room(struct rw_outbox *outbox, size_t size);

/* Drops the frames that are written and need no more than that many messages acknowledged. */
void rw_outbox_trim(struct rw_outbox *outbox, uint64_t acknowledged);

/* For a new connection: everything unacknowledged is to be written again. */
void rw_outbox_rewind(struct rw_outbox *outbox, uint64_t acknowledged);

/* Moves the oldest frame's payload to buffer, and returns its size. There must be one. */
size_t rw_outbox_take(struct rw_outbox *outbox, uint8_t buffer[RW_LINK_MAX_MESSAGE]);

/* Copies the messages that follow that many, as many whole frames as fit. Returns their length. */
size_t rw_outbox_copy(const struct rw_outbox *outbox, uint64_t acknowledged, uint8_t *buffer,
		      size_t room);

void rw_outbox_clear(struct rw_outbox *outbox);

#endif
