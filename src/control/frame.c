#include "control/frame.h"

#include <errno.h>
#include <string.h>

#include "control/wire.h"

#define MAGIC UINT32_C(0x52574c4b) /* "RWLK" */

static void code_header(struct rw_wire *wire, uint16_t *length, struct rw_frame *frame)
{
	rw_wire_u16(wire, length);
	rw_wire_upto(wire, &frame->kind, RW_FRAME_PING);
	rw_wire_u64(wire, &frame->sent);
	rw_wire_u64(wire, &frame->received);
}

void rw_frame_write(const struct rw_frame *frame, uint8_t *buffer)
{
	struct rw_wire wire = rw_wire_writer(buffer, RW_FRAME_HEADER);
	uint16_t length = (uint16_t)(RW_FRAME_HEADER + frame->size);
	struct rw_frame header = *frame;

	code_header(&wire, &length, &header);
	if (frame->size)
		memcpy(buffer + RW_FRAME_HEADER, frame->payload, frame->size);
}

int rw_frame_read(const uint8_t *data, size_t size, size_t max, struct rw_frame *frame)
{
	struct rw_wire wire = rw_wire_reader(data, size);
	uint16_t length;

	if (size < sizeof(length))
		return 0;
	code_header(&wire, &length, frame);
	if (length < RW_FRAME_HEADER || length > max)
		return -EPROTO;
	if (size < length)
		return 0;
	if (wire.bad)
		return -EPROTO;
	frame->payload = data + RW_FRAME_HEADER;
	frame->size = length - (size_t)RW_FRAME_HEADER;
	return length;
}

static int code_version(struct rw_wire *wire)
{
	uint32_t magic = MAGIC;
	uint8_t version = RW_PROTOCOL_VERSION;

	rw_wire_u32(wire, &magic);
	rw_wire_u8(wire, &version);
	if (wire->bad || magic != MAGIC)
		return -EPROTO;
	return version == RW_PROTOCOL_VERSION ? 0 : -EPROTONOSUPPORT;
}

static void code_endpoint(struct rw_wire *wire, struct rw_endpoint *endpoint)
{
	rw_wire_bytes(wire, endpoint->ip, sizeof(endpoint->ip));
	rw_wire_u16(wire, &endpoint->port);
}

static int code_identity(struct rw_wire *wire, struct rw_identity *identity)
{
	int err = code_version(wire);

	if (err == -EPROTO)
		return err;
	rw_wire_u64(wire, &identity->id);
	rw_wire_u64(wire, &identity->secret[0]);
	rw_wire_u64(wire, &identity->secret[1]);
	code_endpoint(wire, &identity->endpoint);
	rw_wire_u32(wire, &identity->pid);
	rw_wire_text(wire, identity->host, sizeof(identity->host));
	return !err && wire->bad ? -EPROTO : err;
}

static int code_hello(struct rw_wire *wire, struct rw_hello *hello)
{
	int err = code_identity(wire, &hello->from);

	if (err)
		return err;
	rw_wire_u64(wire, &hello->to_id);
	rw_wire_u64(wire, &hello->to_secret[0]);
	rw_wire_u64(wire, &hello->to_secret[1]);
	rw_wire_u64(wire, &hello->serial);
	rw_wire_u64(wire, &hello->link_serial);
	rw_wire_u64(wire, &hello->peer_serial);
	rw_wire_text(wire, hello->host, sizeof(hello->host));
	rw_wire_upto(wire, &hello->other_count, RW_ARRAY_SIZE(hello->others));
	for (size_t i = 0; i < hello->other_count; i++)
		code_endpoint(wire, &hello->others[i]);
	return wire->bad ? -EPROTO : 0;
}

size_t rw_hello_write(const struct rw_hello *hello, uint8_t buffer[RW_MAX_HELLO])
{
	struct rw_wire wire = rw_wire_writer(buffer, RW_MAX_HELLO - RW_FRAME_HEADER);
	struct rw_hello copy = *hello;

	code_hello(&wire, &copy);
	return wire.used;
}

int rw_hello_read(const uint8_t *data, size_t size, struct rw_hello *hello)
{
	struct rw_wire wire = rw_wire_reader(data, size);
	int err;

	*hello = (struct rw_hello){ 0 };
	err = code_hello(&wire, hello);
	return !err && wire.used != size ? -EPROTO : err;
}

void rw_identity_write(const struct rw_identity *identity, struct rw_link_address *address)
{
	struct rw_wire wire = rw_wire_writer(address->bytes, sizeof(address->bytes));
	struct rw_identity copy = *identity;

	memset(address, 0, sizeof(*address));
	code_identity(&wire, &copy);
}

int rw_identity_read(const struct rw_link_address *address, struct rw_identity *identity)
{
	struct rw_wire wire = rw_wire_reader(address->bytes, sizeof(address->bytes));

	*identity = (struct rw_identity){ 0 };
	return code_identity(&wire, identity);
}
