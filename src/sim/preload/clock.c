/* Makes CLOCK_MONOTONIC, sleeps and timed waits follow the fabric's clock. */
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>

#include "sim/preload/internal.h"
#include "sim/spec/spec.h"

/* A wait is cut into real slices, after each of which it looks at the fabric's clock again. */
#define SLICE (20 * SIM_MS)

static atomic_int mode = SIM_CLOCK_REAL;
static struct sim_clock_page *page;

static uint64_t real_now(clockid_t clock)
{
	struct timespec now;

	SIM_NEXT(clock_gettime)(clock, &now);
	return sim_ns(&now);
}

static uint64_t fabric_now(void)
{
	if (mode == SIM_CLOCK_VIRTUAL)
		return sim_virtual_now();
	if (mode == SIM_CLOCK_REAL)
		return real_now(CLOCK_MONOTONIC);
	return sim_clock_at(sim_clock_read(page), real_now(CLOCK_MONOTONIC));
}

static uint64_t real_slice(uint64_t now, uint64_t deadline)
{
	double left = now < deadline ? (double)(deadline - now) : 0;

	if (mode == SIM_CLOCK_VIRTUAL)
		return left ? SLICE : 0;
	if (mode == SIM_CLOCK_SCALED)
		left /= sim_clock_read(page).scale;
	return left < SLICE ? (uint64_t)left : SLICE;
}

static bool is_monotonic(clockid_t clock)
{
	return clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE;
}

SIM_EXPORT int clock_gettime(clockid_t clock, struct timespec *out)
{
	if (mode == SIM_CLOCK_REAL || !is_monotonic(clock))
		return SIM_NEXT(clock_gettime)(clock, out);
	*out = sim_timespec(fabric_now());
	return 0;
}

static uint64_t deadline_of(clockid_t clock, const struct timespec *at)
{
	uint64_t now;

	if (is_monotonic(clock))
		return sim_ns(at);
	now = real_now(clock);
	return fabric_now() + (sim_ns(at) > now ? sim_ns(at) - now : 0);
}

static int sleep_until(uint64_t deadline)
{
	for (uint64_t now; mode != SIM_CLOCK_REAL && (now = fabric_now()) < deadline;) {
		if (mode == SIM_CLOCK_VIRTUAL)
			sim_virtual_sleep(deadline - now);
		else
			sim_real_sleep(real_slice(now, deadline));
		pthread_testcancel();
	}
	return 0;
}

SIM_EXPORT int nanosleep(const struct timespec *time, struct timespec *left)
{
	if (mode == SIM_CLOCK_REAL)
		return SIM_NEXT(nanosleep)(time, left);
	return sleep_until(fabric_now() + sim_ns(time));
}

SIM_EXPORT int clock_nanosleep(clockid_t clock, int flags, const struct timespec *time,
			       struct timespec *left)
{
	if (mode == SIM_CLOCK_REAL || clock == CLOCK_MONOTONIC_RAW)
		return SIM_NEXT(clock_nanosleep)(clock, flags, time, left);
	return sleep_until(flags & TIMER_ABSTIME ? deadline_of(clock, time)
						 : fabric_now() + sim_ns(time));
}

SIM_EXPORT int usleep(useconds_t us)
{
	return mode == SIM_CLOCK_REAL ? SIM_NEXT(usleep)(us)
				      : sleep_until(fabric_now() + us * SIM_US);
}

SIM_EXPORT unsigned sleep(unsigned seconds)
{
	if (mode == SIM_CLOCK_REAL)
		return SIM_NEXT(sleep)(seconds);
	return (unsigned)sleep_until(fabric_now() + seconds * SIM_SECOND);
}

SIM_EXPORT int sched_yield(void)
{
	if (mode != SIM_CLOCK_VIRTUAL)
		return (int)syscall(SYS_sched_yield);
	sim_virtual_yield();
	return 0;
}

static int poll_slice(struct pollfd *fds, nfds_t count, uint64_t ns, const sigset_t *mask)
{
	struct timespec slice = sim_timespec(ns);

	return (int)syscall(SYS_ppoll, fds, count, &slice, mask, _NSIG / 8);
}

/* The wake signal stays blocked outside this wait, so it can interrupt nothing else. */
static int poll_virtually(struct pollfd *fds, nfds_t count, uint64_t deadline)
{
	uint64_t now = sim_virtual_now();
	struct sim_waiter *waiter;
	sigset_t wake, during;
	int ready;

	sigemptyset(&wake);
	sigaddset(&wake, SIM_WAKE_SIGNAL);
	syscall(SYS_rt_sigprocmask, SIG_BLOCK, &wake, &during, _NSIG / 8);
	sigdelset(&during, SIM_WAKE_SIGNAL);
	waiter = sim_virtual_begin_wait(deadline, NULL);
	ready = poll_slice(fds, count, real_slice(sim_virtual_now(), deadline), &during);
	if (!ready)
		sim_virtual_waited(now, sim_min(SLICE, deadline - sim_min(now, deadline)));
	else if (ready < 0 && errno == EINTR)
		ready = 0;
	sim_virtual_end_wait(waiter);
	return ready;
}

static int poll_until(struct pollfd *fds, nfds_t count, uint64_t deadline)
{
	int ready;

	do {
		pthread_testcancel();
		ready = mode == SIM_CLOCK_VIRTUAL
				? poll_virtually(fds, count, deadline)
				: poll_slice(fds, count, real_slice(fabric_now(), deadline), NULL);
	} while (!ready && mode != SIM_CLOCK_REAL && fabric_now() < deadline);
	return ready;
}

SIM_EXPORT int poll(struct pollfd *fds, nfds_t count, int ms)
{
	if (mode == SIM_CLOCK_REAL || ms <= 0)
		return SIM_NEXT(poll)(fds, count, ms);
	return poll_until(fds, count, fabric_now() + (uint64_t)ms * SIM_MS);
}

/* What poll becomes in a program built with _FORTIFY_SOURCE. */
SIM_EXPORT int __poll_chk(struct pollfd *fds, nfds_t count, int ms, size_t room);
SIM_EXPORT int __poll_chk(struct pollfd *fds, nfds_t count, int ms, size_t room)
{
	if (room / sizeof(*fds) < count)
		abort();
	return poll(fds, count, ms);
}

SIM_EXPORT int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *time,
		     const sigset_t *mask)
{
	if (mode == SIM_CLOCK_REAL || !time || !sim_ns(time) || mask)
		return SIM_NEXT(ppoll)(fds, count, time, mask);
	return poll_until(fds, count, fabric_now() + sim_ns(time));
}

SIM_EXPORT int epoll_wait(int epoll, struct epoll_event *events, int count, int ms)
{
	struct pollfd fd = { .fd = epoll, .events = POLLIN };
	uint64_t deadline;
	int ready;

	if (mode == SIM_CLOCK_REAL || ms <= 0)
		return SIM_NEXT(epoll_wait)(epoll, events, count, ms);
	deadline = fabric_now() + (uint64_t)ms * SIM_MS;
	while (!(ready = SIM_NEXT(epoll_wait)(epoll, events, count, 0))) {
		ready = poll_until(&fd, 1, deadline);
		if (ready <= 0)
			break;
	}
	return ready;
}

SIM_EXPORT int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
				      clockid_t clock, const struct timespec *at);

/*
 * Before glibc 2.30 only pthread_cond_timedwait calls this, so the clock is the condition's own.
 * On x86-64, dlsym would there find the function for conditions of an older layout.
 */
static int real_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
		     const struct timespec *at)
{
	__typeof__(pthread_cond_clockwait) *clockwait = SIM_NEXT(pthread_cond_clockwait);
	__typeof__(pthread_cond_timedwait) *timedwait;

	if (clockwait)
		return clockwait(condition, mutex, clock, at);
	timedwait = dlvsym(RTLD_NEXT, "pthread_cond_timedwait", "GLIBC_2.3.2");
	return (timedwait ?: SIM_NEXT(pthread_cond_timedwait))(condition, mutex, at);
}

/* A slice that ends early is a spurious wake-up, which every caller must allow for. */
static int wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline)
{
	bool virtual = mode == SIM_CLOCK_VIRTUAL;
	struct sim_waiter *waiter = virtual ? sim_virtual_begin_wait(deadline, condition) : NULL;
	uint64_t now = fabric_now();
	struct timespec end = sim_timespec(real_now(CLOCK_MONOTONIC) + real_slice(now, deadline));
	int err;

	pthread_cleanup_push(sim_virtual_end_wait, waiter);
	err = real_wait(condition, mutex, CLOCK_MONOTONIC, &end);
	if (virtual && err == ETIMEDOUT && now < deadline)
		sim_virtual_waited(now, sim_min(SLICE, deadline - now));
	pthread_cleanup_pop(1);
	if (err && err != ETIMEDOUT)
		return err;
	return fabric_now() < deadline ? 0 : ETIMEDOUT;
}

SIM_EXPORT int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
				      clockid_t clock, const struct timespec *at)
{
	if (mode == SIM_CLOCK_REAL || !is_monotonic(clock))
		return real_wait(condition, mutex, clock, at);
	return wait_until(condition, mutex, sim_ns(at));
}

/* Nothing tells which clock a condition has, but the two clocks are decades apart. */
SIM_EXPORT int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
				      const struct timespec *at)
{
	const time_t thirty_years = 1000000000;

	return pthread_cond_clockwait(
		condition, mutex, at->tv_sec > thirty_years ? CLOCK_REALTIME : CLOCK_MONOTONIC, at);
}

static void use_real_clock(void)
{
	mode = SIM_CLOCK_REAL;
}

static void use_scaled_clock(struct sim_clock_page *mapped)
{
	page = mapped;
	mode = SIM_CLOCK_SCALED;
}

static void do_nothing(int signal)
{
}

static void use_virtual_clock(sim_run_until *run)
{
	struct sigaction action = { .sa_handler = do_nothing };

	sigaction(SIM_WAKE_SIGNAL, &action, NULL);
	sim_virtual_start(run);
	mode = SIM_CLOCK_VIRTUAL;
}

SIM_EXPORT const struct sim_preload rw_sim_preload = {
	.set_host = sim_set_host,
	.set_unmap_log = sim_set_unmap_log,
	.use_real_clock = use_real_clock,
	.use_scaled_clock = use_scaled_clock,
	.use_virtual_clock = use_virtual_clock,
	.now = sim_virtual_now,
	.reach = sim_virtual_reach,
	.spend = sim_virtual_spend,
	.sleep = sim_virtual_sleep,
	.woke_a_thread = sim_virtual_woke_a_thread,
};
