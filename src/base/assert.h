/*
 * Assertions, for builds configured with --enable-assertions, as all of scripts/test's are. Any
 * other build does not evaluate them, so the plugin never aborts a job.
 */
#ifndef RW_BASE_ASSERT_H
#define RW_BASE_ASSERT_H

#include "config.h"

#ifdef RW_ASSERTIONS
#undef NDEBUG
#include <assert.h>
#define rw_assert(condition) assert(condition)
#else
#define rw_assert(condition) ((void)sizeof(!(condition)))
#endif

#endif
