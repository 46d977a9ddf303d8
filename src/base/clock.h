/* Monotonic time in nanoseconds. Reading it makes no system call. */
#ifndef RW_BASE_CLOCK_H
#define RW_BASE_CLOCK_H

#include <stdint.h>

#define RW_USEC UINT64_C(1000)
#define RW_MSEC UINT64_C(1000000)
#define RW_SEC UINT64_C(1000000000)

uint64_t rw_now(void);

static inline double rw_seconds(uint64_t nanoseconds)
{
	return (double)nanoseconds / (double)RW_SEC;
}

#endif
