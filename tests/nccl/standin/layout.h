/*
 * Reads NCCL's device-side structures by field name. Their offsets move between releases, so they
 * come from the file RW_STANDIN_LAYOUT, which dump_layout.py writes from the library's debug
 * information, or from a recorded one if it has none. Thread-safe.
 */
#ifndef STANDIN_LAYOUT_H
#define STANDIN_LAYOUT_H

#include "device_memory.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Names are "structure.field", or "structure" for layout_size. A name that is absent is fatal. */
bool layout_has(const char *name);
size_t layout_size(const char *name);
uint64_t layout_get(const void *object, const char *name);
void *layout_address(const void *object, const char *name);

static inline int layout_int(const void *object, const char *name)
{
	return (int)layout_get(object, name);
}

/* The field as a pointer that a kernel can follow. */
static inline void *layout_pointer(const void *object, const char *name)
{
	return device_view((void *)layout_get(object, name));
}

#endif
