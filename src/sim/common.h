/* Small tools for the whole simulator, which shares no code with the plugin. */
#ifndef SIM_COMMON_H
#define SIM_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SIM_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SIM_CONTAINER(ptr, type, member) ((type *)(void *)((char *)(ptr)-offsetof(type, member)))
#define SIM_EXPORT __attribute__((visibility("default")))
#define SIM_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))
#define SIM_COPY_TEXT(array, text) sim_copy_text(array, sizeof(array), text)

#define SIM_US UINT64_C(1000)
#define SIM_MS UINT64_C(1000000)
#define SIM_SECOND UINT64_C(1000000000)
#define SIM_NEVER UINT64_MAX

#define SIM_BOOT_ID_FILE "/proc/sys/kernel/random/boot_id"
#define SIM_UNLIMITED_MEMLOCK_FILE "/sys/railweave-sim/unlimited-memlock"

static inline uint64_t sim_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t sim_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint64_t sim_round_up(uint64_t value, uint64_t unit)
{
	return (value + unit - 1) / unit * unit;
}

/* Saturates at SIM_NEVER. */
static inline uint64_t sim_later(uint64_t time, uint64_t delay)
{
	return delay > SIM_NEVER - time ? SIM_NEVER : time + delay;
}

/* Cuts to fit. */
static inline void sim_copy_text(char *to, size_t size, const char *from)
{
	size_t i = 0;

	for (; i + 1 < size && from[i]; i++)
		to[i] = from[i];
	to[i] = '\0';
}

/* The SplitMix64 finaliser. */
static inline uint64_t sim_mix(uint64_t x)
{
	x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
	x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
	return x ^ (x >> 31);
}

static inline uint64_t sim_random(uint64_t *state)
{
	return sim_mix(*state += 0x9e3779b97f4a7c15ULL);
}

static inline uint64_t sim_ns(const struct timespec *time)
{
	return (uint64_t)time->tv_sec * SIM_SECOND + (uint64_t)time->tv_nsec;
}

static inline struct timespec sim_timespec(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / SIM_SECOND), (long)(ns % SIM_SECOND) };
}

/* These two go round the preloaded library. */
static inline uint64_t sim_real_now(void)
{
	struct timespec now;

	syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	return sim_ns(&now);
}

static inline void sim_real_sleep(uint64_t ns)
{
	struct timespec time = sim_timespec(ns);

	syscall(SYS_nanosleep, &time, NULL);
}

/* Hardware does not run out of its own state: a model that did could only give wrong answers. */
static inline void *sim_must(void *allocated)
{
	if (!allocated) {
		fputs("railweave sim: out of memory\n", stderr);
		abort();
	}
	return allocated;
}

static inline void *sim_zalloc(size_t count, size_t size)
{
	return sim_must(calloc(count ? count : 1, size));
}

#endif
