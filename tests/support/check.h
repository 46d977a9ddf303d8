/*
 * Checks that say what went wrong, and waits that cannot hang. These and cmocka's own assertions
 * work in the test and on any thread of an end.
 */
#ifndef TEST_CHECK_H
#define TEST_CHECK_H

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/compiler.h"
#include "cli/net.h"

/* What NCCL may leave where the plugin has to write. */
#define STALE_REQUEST ((void *)0xdead0)
#define STALE_INT (-77)

/* If set, a failed check goes here and not to cmocka. It must not return. */
extern void (*failure_handler)(const char *text);

__attribute__((noreturn))
RW_PRINTF(3, 4) void fail_test_at(const char *file, int line, const char *format, ...);

#define fail_test(...) fail_test_at(__FILE__, __LINE__, __VA_ARGS__)
#define check(condition, ...) ((condition) ? (void)0 : fail_test(__VA_ARGS__))

void check_result(nccl_result_t got, nccl_result_t wanted, const char *call, const char *file,
		  int line);

/* For calls that give an nccl_result_t. */
#define check_gives(call, wanted) check_result(call, wanted, #call, __FILE__, __LINE__)
#define check_ok(call) check_result(call, NCCL_SUCCESS, #call, __FILE__, __LINE__)

/* Under a sanitizer a suite runs every case, but fewer of its variants. */
static inline bool test_sanitized(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	return true;
#else
	return false;
#endif
}

/* The slowest of them. */
static inline bool test_thread_sanitized(void)
{
#ifdef __SANITIZE_THREAD__
	return true;
#else
	return false;
#endif
}

/* Never NULL; zeroed. */
void *test_alloc(size_t size);

/* A thread that runs fn(arg); join it with pthread_join. */
pthread_t test_thread(void *(*fn)(void *arg), void *arg);

/* Real nanoseconds, whatever the fabric does to CLOCK_MONOTONIC. */
uint64_t real_now(void);
void real_sleep(uint64_t nanoseconds);

/* CLOCK_MONOTONIC, which is the fabric's time on a simulated fabric. */
uint64_t test_now(void);
void test_sleep(uint64_t nanoseconds);

/* How long a wait may last in real time: RW_TEST_GUARD_SECONDS, or a minute. */
uint64_t guard_limit(void);

/* Zero it to start a wait, and again after progress. */
struct guard {
	uint64_t deadline;
	unsigned pauses;
};

/* Gives up the CPU for a moment. Fails the test once the limit has passed. */
void guard_pause_at(struct guard *guard, const char *what, const char *file, int line);

#define guard_pause(guard, what) guard_pause_at(guard, what, __FILE__, __LINE__)

/* A while loop that yields and cannot hang. */
#define guarded_while(condition)                     \
	for (struct guard guard_ = { 0 }; condition; \
	     guard_pause_at(&guard_, "the end of: while " #condition, __FILE__, __LINE__))

#define wait_until(condition)                            \
	for (struct guard guard_ = { 0 }; !(condition);) \
	guard_pause_at(&guard_, #condition, __FILE__, __LINE__)

#endif
