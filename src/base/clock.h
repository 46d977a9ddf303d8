/* Monotonic time in nanoseconds. Reading it makes no system call. */
#ifndef RW_BASE_CLOCK_H
#define RW_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define RW_USEC UINT64_C(1000)
#define RW_MSEC UINT64_C(1000000)
#define RW_SEC UINT64_C(1000000000)

static inline uint64_t rw_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * RW_SEC + (uint64_t)now.tv_nsec;
}

/* Since 1970, for others to read. It can jump. */
static inline uint64_t rw_wall_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * RW_SEC + (uint64_t)now.tv_nsec;
}

static inline double rw_seconds(uint64_t nanoseconds)
{
	return (double)nanoseconds / (double)RW_SEC;
}

#endif
