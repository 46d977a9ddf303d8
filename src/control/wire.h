/*
 * A bounded, big-endian codec that runs in both directions: one function lists a message's
 * fields, and serves to write it and to read it.
 *
 * Errors stick: after the first, reads give zeros, and the caller checks once at the end.
 */
#ifndef RW_CONTROL_WIRE_H
#define RW_CONTROL_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rw_wire {
	uint8_t *out;      /* NULL when reading */
	const uint8_t *in; /* NULL when writing */
	size_t size;
	size_t used;
	bool bad;
};

static inline struct rw_wire rw_wire_writer(void *buffer, size_t size)
{
	return (struct rw_wire){ .out = buffer, .size = size };
}

static inline struct rw_wire rw_wire_reader(const void *data, size_t size)
{
	return (struct rw_wire){ .in = data, .size = size };
}

void rw_wire_u8(struct rw_wire *wire, uint8_t *value);
void rw_wire_u16(struct rw_wire *wire, uint16_t *value);
void rw_wire_u32(struct rw_wire *wire, uint32_t *value);
void rw_wire_u64(struct rw_wire *wire, uint64_t *value);
void rw_wire_bool(struct rw_wire *wire, bool *value);
void rw_wire_bytes(struct rw_wire *wire, void *bytes, size_t size);

/* A count or an index. Above max it is an error, and reads as 0. */
void rw_wire_upto(struct rw_wire *wire, uint8_t *value, uint8_t max);

/* A string in a buffer of that size. What is read is terminated and printable. */
void rw_wire_text(struct rw_wire *wire, char *text, size_t size);

#endif
