#ifndef RW_CLI_EVENTS_ARRAY_H
#define RW_CLI_EVENTS_ARRAY_H

#include <stdlib.h>

/* Room for one more in an array that has only grown by this, from NULL. NULL leaves it as it was.
 */
static inline void *rw_array_grow(void *array, size_t count, size_t size)
{
	return count & (count - 1) ? array : reallocarray(array, count ? 2 * count : 1, size);
}

#endif
