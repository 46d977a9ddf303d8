/*
 * The wire formats of LL and LL128. A step is a row of lines, and each line holds data and a flag
 * that says that the data is there.
 *
 * LL:    16 bytes. Each 8-byte word has 4 bytes of data and then the flag.
 * LL128: 128 bytes. The last word is the flag. A warp writes 16 lines at a time, padded if need be.
 */
#ifndef STANDIN_LINES_H
#define STANDIN_LINES_H

#include "function.h"
#include "standin.h"

#include <stdint.h>

struct lines {
	enum protocol protocol;
	_Atomic uint64_t *wire;
	uint64_t flag;
	char *data;
	size_t bytes; /* of data */
};

size_t lines_count(const struct lines *lines);
size_t lines_wire_bytes(const struct lines *lines);

/* The data that fits so many bytes on the wire. */
size_t lines_capacity(enum protocol protocol, size_t wire_bytes);

void lines_put(const struct lines *lines, size_t line);

/* If the line's flag is right, copies out whatever the line holds at this moment. */
bool lines_take(const struct lines *lines, size_t line);

#endif
