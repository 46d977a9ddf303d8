/*
 * The input is what a control port might receive. It is read as a listen handle and as a stream of
 * frames, and it and each frame's payload as a hello and as a message of the transport.
 * Whatever is accepted must be in range, and must be accepted again once it is written back.
 */
#include <assert.h>
#include <string.h>

#include "control/frame.h"
#include "transport/path/message.h"

/* The decoder's file refers to these. */
bool rw_link_has_room(struct rw_link *link, size_t size)
{
	return false;
}

void rw_link_send(struct rw_link *link, const void *data, size_t size)
{
}

static void check_text(const char *text, size_t size)
{
	assert(memchr(text, '\0', size));
	for (; *text; text++)
		assert(*text >= ' ' && *text <= '~');
}

static void read_as_hello(const uint8_t *data, size_t size)
{
	uint8_t again[RW_MAX_HELLO];
	struct rw_hello hello;

	if (rw_hello_read(data, size, &hello))
		return;
	check_text(hello.from.host, sizeof(hello.from.host));
	assert(hello.other_count < RW_MAX_ENDPOINTS);
	assert(rw_hello_write(&hello, again) == size);
	assert(!rw_hello_read(again, size, &hello));
}

static void check_message(const struct rw_message *message)
{
	assert(message->type < RW_MSG_TYPES && message->slot < RW_MAX_PATHS);
	switch (message->type) {
	case RW_MSG_PORT:
		assert(message->port.index <= message->port.last_index);
		assert(message->port.last_index < RW_MAX_PORTS);
		assert(message->port.about.status.gid_count <= RW_MAX_GIDS);
		check_text(message->port.about.name, sizeof(message->port.about.name));
		break;
	case RW_MSG_ACCEPT:
		assert(message->accept.members >= 1 && message->accept.members <= RW_MAX_MEMBERS);
		break;
	case RW_MSG_OPEN:
		assert(message->open.qp.mtu <= IBV_MTU_4096);
		assert(message->open.port < RW_MAX_PORTS && message->open.from_port < RW_MAX_PORTS);
		assert(message->open.connecting <= RW_WORK_LIKELY_TO_BLOCK);
		check_text(message->open.port_name, sizeof(message->open.port_name));
		break;
	case RW_MSG_LINE_OPEN:
	case RW_MSG_LINE_OPENED:
	case RW_MSG_LINE_DROP:
		assert(message->line.qp.mtu <= IBV_MTU_4096 && message->line.port < RW_MAX_PORTS);
		assert(message->line.gid.roce_version <= 2);
		break;
	case RW_MSG_KEYS:
		assert(message->keys.borrowed_slot < RW_BORROWED_SLOTS);
		break;
	case RW_MSG_REFUSED:
	case RW_MSG_SUSPECT:
	case RW_MSG_FAIL:
		assert(message->trouble.cause.kind < RW_CAUSE_KINDS);
		check_text(message->trouble.why.text, sizeof(message->trouble.why.text));
		break;
	default:
		break;
	}
}

static void read_as_message(const uint8_t *data, size_t size)
{
	uint8_t again[RW_LINK_MAX_MESSAGE];
	struct rw_wire reader = rw_wire_reader(data, size);
	struct rw_wire writer = rw_wire_writer(again, sizeof(again));
	struct rw_message message;

	memset(&message, 0, sizeof(message));
	if (!rw_message_code(&reader, &message))
		return;
	check_message(&message);
	assert(rw_message_code(&writer, &message) && writer.used == reader.used);
	reader = rw_wire_reader(again, writer.used);
	assert(rw_message_code(&reader, &message));
}

static void read_as_handle(const uint8_t *data, size_t size)
{
	struct rw_link_address address = { 0 };
	struct rw_identity identity;

	memcpy(address.bytes, data, RW_MIN(size, sizeof(address.bytes)));
	if (!rw_identity_read(&address, &identity))
		check_text(identity.host, sizeof(identity.host));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t again[RW_MAX_FRAME];
	struct rw_frame frame;
	int length;

	read_as_handle(data, size);
	read_as_hello(data, size);
	read_as_message(data, size);
	while ((length = rw_frame_read(data, size, RW_MAX_FRAME, &frame)) > 0) {
		rw_frame_write(&frame, again);
		assert(!memcmp(again, data, (size_t)length));
		read_as_hello(frame.payload, frame.size);
		read_as_message(frame.payload, frame.size);
		data += length;
		size -= (size_t)length;
	}
	return 0;
}
