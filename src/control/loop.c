/* The lock of the control plane, and its sources of events: descriptors, timers and signals. */
#include "control/loop.h"

#include <errno.h>
#include <limits.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/assert.h"
#include "base/clock.h"
#include "control/loop_internal.h"
#include "control/timer_heap.h"

/* Per round, so that neither kind starves the other, or a thread that waits for the lock. */
#define MAX_EVENTS 64
#define MAX_TIMERS 256

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
	int epoll_fd; /* constant while the service thread runs */
	atomic_int wake_fd;
	struct rw_watch wake RW_LOOP_GUARDED;

	/* Being dispatched. The service thread fills them unlocked, while the count is 0. */
	struct epoll_event events[MAX_EVENTS];
	int event_count RW_LOOP_GUARDED;
	bool watch_removed RW_LOOP_GUARDED;

	struct rw_timer *timers RW_LOOP_GUARDED;
	uint64_t sleeps_until RW_LOOP_GUARDED; /* 0 while awake, or already woken */
	_Atomic(struct rw_signal *) signals;
} loop = { .epoll_fd = -1, .wake_fd = -1 };

RW_UNCHECKED_LOCKING void rw_loop_lock(void)
{
	pthread_mutex_lock(&lock);
}

RW_UNCHECKED_LOCKING void rw_loop_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

void rw_loop_wait_on(pthread_cond_t *condition)
{
	pthread_cond_wait(condition, &lock);
}

void rw_loop_wake(void)
{
	int fd = loop.wake_fd;

	if (fd >= 0)
		eventfd_write(fd, 1);
}

static RW_LOOP_LOCKED void woken(struct rw_watch *watch, uint32_t events)
{
	eventfd_t count;

	(void)events;
	eventfd_read(watch->fd, &count);
}

static RW_LOOP_LOCKED int control_watch(int operation, struct rw_watch *watch, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = watch };

	return epoll_ctl(loop.epoll_fd, operation, watch->fd, &event) ? -errno : 0;
}

int rw_watch_add(struct rw_watch *watch, uint32_t events)
{
	return control_watch(EPOLL_CTL_ADD, watch, events);
}

void rw_watch_change(struct rw_watch *watch, uint32_t events)
{
	control_watch(EPOLL_CTL_MOD, watch, events);
}

void rw_watch_remove(struct rw_watch *watch)
{
	control_watch(EPOLL_CTL_DEL, watch, 0);
	loop.watch_removed = true;
	for (int i = 0; i < loop.event_count; i++)
		if (loop.events[i].data.ptr == watch)
			loop.events[i].data.ptr = NULL;
}

void rw_timer_cancel(struct rw_timer *timer)
{
	if (timer->when)
		rw_timer_heap_remove(&loop.timers, timer);
	timer->when = 0;
}

void rw_timer_set(struct rw_timer *timer, uint64_t when)
{
	rw_assert(timer->expired);
	rw_timer_cancel(timer);
	timer->when = RW_MAX(when, 1);
	rw_timer_heap_insert(&loop.timers, timer);
	if (timer->when < loop.sleeps_until) {
		loop.sleeps_until = 0;
		rw_loop_wake();
	}
}

void rw_signal_raise(struct rw_signal *signal)
{
	struct rw_signal *first;

	if (atomic_exchange(&signal->pending, true))
		return;
	first = loop.signals;
	do
		signal->next = first;
	while (!atomic_compare_exchange_weak(&loop.signals, &first, signal));
	if (!first)
		rw_loop_wake();
}

static RW_LOOP_LOCKED void take_signals(bool call)
{
	struct rw_signal *next = atomic_exchange(&loop.signals, NULL);

	while (next) {
		struct rw_signal *signal = next;

		next = signal->next;
		/* An exchange, so that the callback sees what a thread wrote before raising it
		 * again. */
		atomic_exchange(&signal->pending, false);
		if (call)
			signal->raised(signal);
	}
}

static RW_LOOP_LOCKED void run_timers(void)
{
	uint64_t now = rw_now();

	for (int i = 0; i < MAX_TIMERS && loop.timers && loop.timers->when <= now; i++) {
		struct rw_timer *timer = loop.timers;

		rw_timer_cancel(timer);
		timer->expired(timer);
	}
}

static RW_LOOP_LOCKED int timeout_ms(void)
{
	uint64_t now = rw_now();

	if (!loop.timers)
		return -1;
	if (loop.timers->when <= now)
		return 0;
	return (int)RW_MIN((loop.timers->when - now - 1) / RW_MSEC + 1, INT_MAX);
}

static RW_LOOP_LOCKED void wait_for_events(void)
{
	int timeout = timeout_ms();
	int count;

	loop.sleeps_until = loop.timers ? loop.timers->when : UINT64_MAX;
	loop.watch_removed = false;
	rw_loop_unlock();
	count = epoll_wait(loop.epoll_fd, loop.events, MAX_EVENTS, timeout);
	rw_loop_lock();
	loop.sleeps_until = 0;

	/* An event may point at a watch that was freed before we had the lock back. */
	if (loop.watch_removed)
		count = epoll_wait(loop.epoll_fd, loop.events, MAX_EVENTS, 0);
	loop.event_count = count;
}

static RW_LOOP_LOCKED void run_watches(void)
{
	for (int i = 0; i < loop.event_count; i++) {
		struct rw_watch *watch = loop.events[i].data.ptr;

		if (watch)
			watch->ready(watch, loop.events[i].events);
	}
	loop.event_count = 0;
}

void rw_loop_run_due(void)
{
	take_signals(true);
	run_timers();
}

void rw_loop_poll(void)
{
	wait_for_events();
	run_watches();
}

int rw_loop_open(void)
{
	loop.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (loop.epoll_fd < 0)
		return -errno;
	loop.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (loop.wake_fd < 0)
		return -errno;
	loop.wake = (struct rw_watch){ .ready = woken, .fd = loop.wake_fd };
	return rw_watch_add(&loop.wake, EPOLLIN);
}

void rw_loop_close(void)
{
	int wake_fd = atomic_exchange(&loop.wake_fd, -1);

	if (wake_fd >= 0)
		close(wake_fd);
	if (loop.epoll_fd >= 0)
		close(loop.epoll_fd);
	loop.epoll_fd = -1;
	while (loop.timers)
		rw_timer_cancel(loop.timers);
	take_signals(false);
	loop.sleeps_until = 0;
}
