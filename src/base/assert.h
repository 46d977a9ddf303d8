/*
 * Assertions, for builds configured with --enable-assertions, as all of scripts/test's are. Any
 * other build does not evaluate them, so the plugin never aborts a job. rw_assume() also lets
 * the compiler drop branches, so it is only for what the caller has just checked.
 */
#ifndef RW_BASE_ASSERT_H
#define RW_BASE_ASSERT_H

#include "config.h"

#ifdef RW_ASSERTIONS
#undef NDEBUG
#include <assert.h>
#define rw_assert(condition) assert(condition)
#define rw_assume(condition) assert(condition)
#else
#define rw_assume(condition) ((condition) ? (void)0 : __builtin_unreachable())
#define rw_assert(condition) ((void)sizeof(!(condition)))
#endif

#endif
