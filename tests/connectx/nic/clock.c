#include "connectx/nic/clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <time.h>

#include "connectx/nic/preload.h"

#define NS_PER_SECOND 1000000000U
#define COND_IS_MONOTONIC 2 /* glibc offers no call that tells */

static _Atomic uint64_t simulated; /* 0: not yet */
static atomic_bool for_every_thread;
static __thread bool for_this_thread;
static atomic_uint haste = 1;

static struct timespec to_timespec(uint64_t time)
{
	return (struct timespec){ (time_t)(time / NS_PER_SECOND), (long)(time % NS_PER_SECOND) };
}

static uint64_t to_ns(const struct timespec *time)
{
	return (uint64_t)time->tv_sec * NS_PER_SECOND + (uint64_t)time->tv_nsec;
}

static uint64_t real_now(void)
{
	struct timespec now;

	NEXT(clock_gettime)(CLOCK_MONOTONIC, &now);
	return to_ns(&now);
}

static uint64_t now_of_thread(void)
{
	return for_this_thread || for_every_thread ? simulated : real_now() * haste;
}

EXPORT int clock_gettime(clockid_t clock, struct timespec *out)
{
	if (clock != CLOCK_MONOTONIC || !(for_this_thread || for_every_thread || haste > 1))
		return NEXT(clock_gettime)(clock, out);
	*out = to_timespec(now_of_thread());
	return 0;
}

EXPORT int epoll_wait(int fd, struct epoll_event *events, int most, int timeout)
{
	return NEXT(epoll_wait)(fd, events, most,
				timeout > 0 ? (timeout - 1) / (int)haste + 1 : timeout);
}

/* The kernel goes by the real clock, so it is given the time that is left. */
EXPORT int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
				  const struct timespec *deadline)
{
	struct timespec real;
	uint64_t now;

	if (!(__atomic_load_n(&cond->__data.__wrefs, __ATOMIC_RELAXED) & COND_IS_MONOTONIC))
		return pthread_cond_clockwait(cond, mutex, CLOCK_REALTIME, deadline);
	now = now_of_thread();
	real = to_timespec(real_now() + (MAX(to_ns(deadline), now) - now) / haste);
	return pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &real);
}

uint64_t clock_now(void)
{
	return simulated ? simulated : real_now() * haste;
}

void clock_hasten(unsigned factor)
{
	haste = factor;
}

void clock_simulate(bool every_thread)
{
	simulated = clock_now();
	for_this_thread = true;
	for_every_thread = every_thread;
}

bool clock_is_simulated(void)
{
	return simulated;
}

void clock_move_to(uint64_t time)
{
	simulated = time;
}
