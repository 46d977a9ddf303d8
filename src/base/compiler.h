/* Attributes and small macros that every folder uses. */
#ifndef RW_BASE_COMPILER_H
#define RW_BASE_COMPILER_H

#include <stddef.h>

#define RW_COLD __attribute__((cold))
#define RW_NOINLINE __attribute__((noinline))
#define RW_INLINE inline __attribute__((always_inline))
#define RW_EXPORT __attribute__((visibility("default")))
#define RW_PRINTF(format_at, args_at) __attribute__((format(printf, format_at, args_at)))

#define RW_CACHE_LINE 64
#define RW_CACHE_ALIGNED __attribute__((aligned(RW_CACHE_LINE)))

#define rw_likely(condition) __builtin_expect(!!(condition), 1)
#define rw_unlikely(condition) __builtin_expect(!!(condition), 0)

#define RW_KIB ((size_t)1 << 10)
#define RW_MIB ((size_t)1 << 20)
#define RW_GIB ((size_t)1 << 30)

#define RW_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* These evaluate their arguments twice. */
#define RW_MIN(a, b) ((a) < (b) ? (a) : (b))
#define RW_MAX(a, b) ((a) > (b) ? (a) : (b))
#define RW_DIV_UP(n, unit) (((n) + (unit)-1) / (unit))
#define RW_ROUND_UP(n, unit) (RW_DIV_UP(n, unit) * (unit))

#define rw_container_of(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#endif
