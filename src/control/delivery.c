#include "control/delivery.h"

#include <errno.h>

#include "base/clock.h"

/* Acknowledgements ride on messages. One goes alone when the peer is keeping this much for us. */
#define ACK_BYTES 1024

/* How long the peer's kernel may take to acknowledge before another connection is tried. */
#define CHECK_TIME (400 * RW_MSEC)

void rw_link_check_within(struct rw_link *link, uint64_t time)
{
	link->checked_bytes = link->stream->written;
	rw_timer_set(&link->check, rw_now() + time);
}

bool rw_link_recheck(struct rw_link *link)
{
	uint64_t acknowledged;

	if (!link->stream)
		return false;
	acknowledged = rw_stream_acknowledged(link->stream);
	if (acknowledged < link->checked_bytes)
		return false;

	link->silent_since = 0;
	link->pinged = false;
	/* Once the hello is out the peer may move to the new connection, so that must go on. */
	if (!link->dial.greeted)
		rw_dial_stop(link);
	if (acknowledged < link->stream->written)
		rw_link_check_within(link, CHECK_TIME);
	return true;
}

void rw_link_flush(struct rw_link *link)
{
	struct rw_outbox *outbox = &link->outbox;

	if (!link->stream || outbox->written == outbox->end)
		return;
	outbox->written += rw_stream_write(link->stream, outbox->bytes + outbox->written,
					   outbox->end - outbox->written);
	rw_outbox_trim(outbox, link->acknowledged);
	if (!link->check.when && !link->silent_since)
		rw_link_check_within(link, CHECK_TIME);
}

void rw_link_send_frame(struct rw_link *link, enum rw_frame_kind kind, const void *data,
			size_t size)
{
	struct rw_frame frame = { (uint8_t)kind, link->sent, link->received, data, size };
	int err = size > RW_LINK_MAX_MESSAGE ? -EMSGSIZE : rw_outbox_append(&link->outbox, &frame);

	if (err) {
		rw_link_lose(link,
			     "cannot queue a control message for %s: %s, with %zu bytes waiting "
			     "(the limit is %zu). Check that it is running, and that this host has "
			     "memory free.",
			     link->name, rw_errno_text(err), link->outbox.end - link->outbox.start,
			     RW_OUTBOX_LIMIT);
		return;
	}
	link->unacknowledged_bytes = 0;
	rw_link_flush(link);
}

static RW_LOOP_LOCKED bool note_acknowledged(struct rw_link *link, uint64_t count)
{
	if (count > link->sent) {
		rw_link_lose_to_nonsense(link);
		return false;
	}
	link->acknowledged = RW_MAX(link->acknowledged, count);
	return true;
}

static RW_LOOP_LOCKED void take_frame(struct rw_link *link, const struct rw_frame *frame)
{
	bool is_message = frame->kind == RW_FRAME_MESSAGE;

	if (frame->kind < RW_FRAME_MESSAGE || frame->sent > link->received + is_message) {
		rw_link_lose_to_nonsense(link);
		return;
	}
	if (!note_acknowledged(link, frame->received))
		return;
	rw_outbox_trim(&link->outbox, link->acknowledged);
	link->unanswered = false;
	if (link->silent_since)
		rw_link_recheck(link);

	if (frame->sent > link->received) {
		link->unacknowledged_bytes += RW_FRAME_HEADER + frame->size;
		rw_link_deliver(link, frame->payload, frame->size);
	}
	if (!link->lost &&
	    (frame->kind == RW_FRAME_PING || link->unacknowledged_bytes >= ACK_BYTES))
		rw_link_send_frame(link, RW_FRAME_ACK, NULL, 0);
}

void rw_link_frame_arrived(struct rw_stream *stream, const struct rw_frame *frame)
{
	take_frame(stream->owner, frame);
}

size_t rw_link_export(const struct rw_link *link, uint8_t *buffer, size_t room)
{
	struct rw_frame ack = { RW_FRAME_ACK, link->acknowledged, link->received, NULL, 0 };

	rw_frame_write(&ack, buffer);
	return RW_FRAME_HEADER + rw_outbox_copy(&link->outbox, link->acknowledged,
						buffer + RW_FRAME_HEADER, room - RW_FRAME_HEADER);
}

void rw_link_import(struct rw_link *link, const uint8_t *data, size_t size)
{
	struct rw_frame frame;

	for (int length;
	     !link->lost && (length = rw_frame_read(data, size, RW_MAX_FRAME, &frame)) > 0;
	     data += length, size -= (size_t)length)
		take_frame(link, &frame);
	if (!link->stream)
		rw_outbox_rewind(&link->outbox, link->acknowledged);
}

void rw_link_resume(struct rw_link *link, uint64_t received)
{
	if (!note_acknowledged(link, received))
		return;
	rw_outbox_rewind(&link->outbox, link->acknowledged);
	rw_link_flush(link);
}
