#include "support/check.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A wait yields at first, and then sleeps: on a busy machine a sleeper gets the CPU back sooner. */
#define YIELDS 8
#define SHORT_SLEEPS 200

void (*failure_handler)(const char *text);

void fail_test_at(const char *file, int line, const char *format, ...)
{
	char text[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (failure_handler)
		failure_handler(text);
	fprintf(stderr, "%s:%d: %s\n", file, line, text);
	if (!getenv("CMOCKA_TEST_ABORT"))
		_fail(file, line);
	abort();
}

void check_result(nccl_result_t got, nccl_result_t wanted, const char *call, const char *file,
		  int line)
{
	if (got != wanted)
		fail_test_at(file, line, "%s gave %s, not %s", call, rw_net_result_name(got),
			     rw_net_result_name(wanted));
}

void *test_alloc(size_t size)
{
	void *memory = calloc(1, size);

	check(memory, "no memory for %zu bytes", size);
	return memory;
}

pthread_t test_thread(void *(*fn)(void *arg), void *arg)
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, fn, arg), 0);
	return thread;
}

static uint64_t read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * RW_SEC + (uint64_t)now.tv_nsec;
}

static struct timespec to_timespec(uint64_t nanoseconds)
{
	return (struct timespec){ (time_t)(nanoseconds / RW_SEC), (long)(nanoseconds % RW_SEC) };
}

/* The system calls themselves, as the simulated fabric interposes libc's functions. */
uint64_t real_now(void)
{
	struct timespec now = { 0 };

	syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * RW_SEC + (uint64_t)now.tv_nsec;
}

void real_sleep(uint64_t nanoseconds)
{
	struct timespec left = to_timespec(nanoseconds);

	while (syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &left, &left) && errno == EINTR)
		;
}

uint64_t test_now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

void test_sleep(uint64_t nanoseconds)
{
	const uint64_t end = test_now() + nanoseconds;

	for (uint64_t now = test_now(); now < end; now = test_now()) {
		struct timespec left = to_timespec(end - now);

		nanosleep(&left, NULL);
	}
}

uint64_t guard_limit(void)
{
	const char *seconds = getenv("RW_TEST_GUARD_SECONDS");

	return (seconds ? strtoull(seconds, NULL, 10) : 60) * RW_SEC;
}

void guard_pause_at(struct guard *guard, const char *what, const char *file, int line)
{
	if (++guard->pauses <= YIELDS) {
		sched_yield();
		return;
	}
	if (!guard->deadline)
		guard->deadline = real_now() + guard_limit();
	else if (real_now() > guard->deadline)
		fail_test_at(file, line, "hang: still waiting for %s", what);
	real_sleep(guard->pauses < SHORT_SLEEPS ? 10 * RW_USEC : 200 * RW_USEC);
}
