#include "control/wire.h"

#include <string.h>

void rw_wire_bytes(struct rw_wire *wire, void *bytes, size_t size)
{
	if (size > wire->size - wire->used)
		wire->bad = true;
	if (!size)
		return;
	if (wire->bad) {
		if (!wire->out)
			memset(bytes, 0, size);
		return;
	}
	if (wire->out)
		memcpy(wire->out + wire->used, bytes, size);
	else
		memcpy(bytes, wire->in + wire->used, size);
	wire->used += size;
}

/* Writes value and returns it, or returns what was read. */
static uint64_t number(struct rw_wire *wire, uint64_t value, size_t size)
{
	uint8_t bytes[sizeof(value)];

	for (size_t i = size; i--; value >>= 8)
		bytes[i] = (uint8_t)value;
	rw_wire_bytes(wire, bytes, size);
	for (size_t i = 0; i < size; i++)
		value = value << 8 | bytes[i];
	return value;
}

void rw_wire_u8(struct rw_wire *wire, uint8_t *value)
{
	rw_wire_bytes(wire, value, 1);
}

void rw_wire_u16(struct rw_wire *wire, uint16_t *value)
{
	if (wire->out)
		number(wire, *value, sizeof(*value));
	else
		*value = (uint16_t)number(wire, 0, sizeof(*value));
}

void rw_wire_u32(struct rw_wire *wire, uint32_t *value)
{
	if (wire->out)
		number(wire, *value, sizeof(*value));
	else
		*value = (uint32_t)number(wire, 0, sizeof(*value));
}

void rw_wire_u64(struct rw_wire *wire, uint64_t *value)
{
	if (wire->out)
		number(wire, *value, sizeof(*value));
	else
		*value = number(wire, 0, sizeof(*value));
}

void rw_wire_upto(struct rw_wire *wire, uint8_t *value, uint8_t max)
{
	rw_wire_u8(wire, value);
	if (*value > max) {
		wire->bad = true;
		if (!wire->out)
			*value = 0;
	}
}

void rw_wire_bool(struct rw_wire *wire, bool *value)
{
	uint8_t byte = wire->out && *value;

	rw_wire_upto(wire, &byte, 1);
	if (!wire->out)
		*value = byte;
}

void rw_wire_text(struct rw_wire *wire, char *text, size_t size)
{
	uint16_t length = wire->out ? (uint16_t)strnlen(text, size - 1) : 0;

	rw_wire_u16(wire, &length);
	if (length >= size)
		wire->bad = true;
	else
		rw_wire_bytes(wire, text, length);
	if (wire->out)
		return;
	if (wire->bad)
		length = 0;
	text[length] = '\0';
	for (size_t i = 0; i < length; i++)
		if (text[i] < ' ' || text[i] > '~')
			text[i] = '?';
}
