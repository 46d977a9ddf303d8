#include "control/outbox.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A message that is dropped loses its link, so these stand in while malloc fails. */
static uint8_t spares[4][16 * RW_KIB];
static bool spare_taken[RW_ARRAY_SIZE(spares)];

static uint8_t *allocate(size_t least, size_t *capacity)
{
	uint8_t *bytes = malloc(*capacity = 2 * least);

	for (size_t i = 0; !bytes && i < RW_ARRAY_SIZE(spares); i++) {
		if (!spare_taken[i] && least <= sizeof(spares[i])) {
			spare_taken[i] = true;
			*capacity = sizeof(spares[i]);
			bytes = spares[i];
		}
	}
	return bytes;
}

static void release(uint8_t *bytes)
{
	for (size_t i = 0; i < RW_ARRAY_SIZE(spares); i++) {
		if (bytes == spares[i]) {
			spare_taken[i] = false;
			return;
		}
	}
	free(bytes);
}

static int make_room(struct rw_outbox *outbox, size_t size)
{
	size_t used = outbox->end - outbox->start;
	size_t capacity;
	uint8_t *bytes;

	if (used + size > RW_OUTBOX_LIMIT)
		return -ENOBUFS;
	if (outbox->end + size <= outbox->capacity)
		return 0;
	bytes = allocate(used + size, &capacity);
	if (!bytes && used + size > outbox->capacity)
		return -ENOMEM;
	if (!bytes) {
		bytes = outbox->bytes;
		capacity = outbox->capacity;
	}
	if (used)
		memmove(bytes, outbox->bytes + outbox->start, used);
	if (bytes != outbox->bytes)
		release(outbox->bytes);
	*outbox = (struct rw_outbox){ bytes, capacity, 0, outbox->written - outbox->start, used };
	return 0;
}

int rw_outbox_append(struct rw_outbox *outbox, const struct rw_frame *frame)
{
	int err = make_room(outbox, RW_FRAME_HEADER + frame->size);

	if (err)
		return err;
	rw_frame_write(frame, outbox->bytes + outbox->end);
	outbox->end += RW_FRAME_HEADER + frame->size;
	return 0;
}

bool rw_outbox_spare_room(struct rw_outbox *outbox, size_t size)
{
	return outbox->end - outbox->start + size <= sizeof(spares[0]) / 2 &&
	       !make_room(outbox, RW_FRAME_HEADER + size);
}

/* Its length; 0 unless it ends at or before that offset. */
static size_t oldest(const struct rw_outbox *outbox, size_t end, struct rw_frame *frame)
{
	if (outbox->start == end)
		return 0;
	return (size_t)rw_frame_read(outbox->bytes + outbox->start, end - outbox->start,
				     RW_MAX_FRAME, frame);
}

static void drop(struct rw_outbox *outbox, size_t length)
{
	outbox->start += length;
	outbox->written = RW_MAX(outbox->written, outbox->start);
	if (outbox->start == outbox->end)
		rw_outbox_clear(outbox);
}

void rw_outbox_trim(struct rw_outbox *outbox, uint64_t acknowledged)
{
	struct rw_frame frame;
	size_t length;

	while ((length = oldest(outbox, outbox->written, &frame)) && frame.sent <= acknowledged)
		drop(outbox, length);
}

void rw_outbox_rewind(struct rw_outbox *outbox, uint64_t acknowledged)
{
	outbox->written = outbox->end;
	rw_outbox_trim(outbox, acknowledged);
	outbox->written = outbox->start;
}

size_t rw_outbox_take(struct rw_outbox *outbox, uint8_t buffer[RW_LINK_MAX_MESSAGE])
{
	struct rw_frame frame;
	size_t length = oldest(outbox, outbox->end, &frame);

	if (!length)
		return 0;
	memcpy(buffer, frame.payload, frame.size);
	drop(outbox, length);
	return frame.size;
}

size_t rw_outbox_copy(const struct rw_outbox *outbox, uint64_t acknowledged, uint8_t *buffer,
		      size_t room)
{
	struct rw_outbox rest = *outbox;
	struct rw_frame frame;
	size_t used = 0;

	for (size_t length; (length = oldest(&rest, rest.end, &frame)); rest.start += length) {
		if (frame.kind != RW_FRAME_MESSAGE || frame.sent <= acknowledged)
			continue;
		if (used + length > room)
			break;
		memcpy(buffer + used, rest.bytes + rest.start, length);
		used += length;
	}
	return used;
}

void rw_outbox_clear(struct rw_outbox *outbox)
{
	release(outbox->bytes);
	*outbox = (struct rw_outbox){ 0 };
}
