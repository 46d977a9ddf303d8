/*
 * A clock that moves only by modelled costs and sleeps, shared by real threads. A thread's own
 * work takes no time on it. So before the clock goes far, the thread moving it waits for the
 * others to settle: to block in the kernel, or to wait for the clock themselves. That is what
 * keeps results apart from how the machine happens to schedule them.
 */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "sim/lock.h"
#include "sim/preload/internal.h"
#include "sim/unseen.h"

#define MAX_WAITERS 256
#define SETTLE_EVERY (100 * SIM_US) /* virtual */
#define RECHECK (50 * SIM_US)       /* real */
#define BUSY_AFTER (20 * SIM_MS)    /* of CPU time with the clock still: it is spinning */

enum role {
	FREE,
	SLEEPING,
	SETTLING,
	IN_KERNEL,
	SPINNING
};

struct sim_waiter {
	enum role role;
	pid_t thread;
	uint64_t deadline;
	pthread_cond_t *condition;
};

static struct {
	_Atomic uint64_t now, settled_at, first_deadline;
	atomic_bool stirred; /* a thread was woken since then */
	atomic_int wakeups;  /* sleepers wait for it to change */
	sim_run_until *run;
	struct sim_lock lock;
	unsigned used;
	struct sim_waiter waiters[MAX_WAITERS];
} virt;

void sim_virtual_start(sim_run_until *run)
{
	memset(&virt, 0, sizeof(virt));
	virt.now = virt.settled_at = sim_round_up(sim_real_now(), SIM_SECOND);
	virt.first_deadline = SIM_NEVER;
	virt.run = run;
}

uint64_t sim_virtual_now(void)
{
	return atomic_load_explicit(&virt.now, memory_order_relaxed);
}

void sim_virtual_reach(uint64_t time)
{
	uint64_t now = virt.now;

	while (now < time && !atomic_compare_exchange_weak(&virt.now, &now, time))
		continue;
}

void sim_virtual_woke_a_thread(void)
{
	virt.stirred = true;
}

static pid_t this_thread(void)
{
	return (pid_t)syscall(SYS_gettid);
}

/* These three need the lock. */
static struct sim_waiter *find_waiter(pid_t thread)
{
	for (unsigned i = 0; i < virt.used; i++) {
		if (virt.waiters[i].role && virt.waiters[i].thread == thread)
			return &virt.waiters[i];
	}
	return NULL;
}

static void find_first_deadline(void)
{
	uint64_t first = SIM_NEVER;

	for (unsigned i = 0; i < virt.used; i++) {
		if (virt.waiters[i].role && virt.waiters[i].deadline > virt.now)
			first = sim_min(first, virt.waiters[i].deadline);
	}
	virt.first_deadline = first;
}

static void wake(const struct sim_waiter *waiter)
{
	SIM_UNSEEN;

	if (waiter->role == SLEEPING) {
		virt.wakeups++;
		syscall(SYS_futex, &virt.wakeups, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
	} else if (waiter->condition) {
		pthread_cond_broadcast(waiter->condition);
	} else {
		syscall(SYS_tgkill, getpid(), waiter->thread, SIM_WAKE_SIGNAL);
	}
}

static struct sim_waiter *enlist(pid_t thread, enum role role, uint64_t deadline,
				 pthread_cond_t *condition)
{
	struct sim_waiter *waiter;

	sim_lock(&virt.lock);
	waiter = find_waiter(thread);
	if (waiter && role == SPINNING) {
		sim_unlock(&virt.lock);
		return NULL;
	}
	for (unsigned i = 0; !waiter && i < MAX_WAITERS; i++) {
		if (!virt.waiters[i].role) {
			waiter = &virt.waiters[i];
			virt.used = (unsigned)sim_max(virt.used, i + 1);
		}
	}
	if (waiter)
		*waiter = (struct sim_waiter){ role, thread, deadline, condition };
	find_first_deadline();
	sim_unlock(&virt.lock);
	return waiter;
}

struct sim_waiter *sim_virtual_begin_wait(uint64_t deadline, pthread_cond_t *condition)
{
	return enlist(this_thread(), IN_KERNEL, deadline, condition);
}

void sim_virtual_end_wait(void *waiter)
{
	if (!waiter)
		return;
	sim_lock(&virt.lock);
	((struct sim_waiter *)waiter)->role = FREE;
	find_first_deadline();
	sim_unlock(&virt.lock);
}

static bool is_runnable(long tasks, const char *name)
{
	char path[NAME_MAX + 8], text[96];
	const char *end;
	long fd, size;

	snprintf(path, sizeof(path), "%s/stat", name);
	fd = syscall(SYS_openat, tasks, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	size = syscall(SYS_read, fd, text, sizeof(text) - 1);
	syscall(SYS_close, fd);
	text[size > 0 ? size : 0] = '\0';
	end = strrchr(text, ')');
	return end && end[1] && (end[2] == 'R' || end[2] == 'D');
}

/* A sleeper leaves the clock to any thread that polls; those that poll take turns. */
static bool has_work(long tasks, const char *name, pid_t thread, bool for_sleeper)
{
	bool runnable = is_runnable(tasks, name), work = runnable;
	struct sim_waiter *waiter;

	sim_lock(&virt.lock);
	waiter = find_waiter(thread);
	if (waiter && waiter->deadline <= virt.now) {
		work = true;
		if (!runnable)
			wake(waiter);
	} else if (waiter && waiter->role != IN_KERNEL) {
		work = waiter->role == SETTLING && for_sleeper;
		if (waiter->role == SPINNING && !runnable)
			waiter->role = FREE;
	}
	sim_unlock(&virt.lock);
	return work;
}

/* Returns a thread that is not settled, or 0. */
static pid_t find_working_thread(bool for_sleeper)
{
	long tasks = syscall(SYS_openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_CLOEXEC);
	char entries[4096] __attribute__((aligned(8)));
	pid_t self = this_thread(), found = 0;
	long size;

	if (tasks < 0)
		return 0;
	while (!found && (size = syscall(SYS_getdents64, tasks, entries, sizeof(entries))) > 0) {
		for (long at = 0; at < size && !found;) {
			const struct dirent64 *entry = (void *)(entries + at);
			pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);

			if (thread && thread != self &&
			    has_work(tasks, entry->d_name, thread, for_sleeper))
				found = thread;
			at += entry->d_reclen;
		}
	}
	syscall(SYS_close, tasks);
	return found;
}

/* One look can miss a thread that was woken by one it looked at later. */
static pid_t look_twice(bool for_sleeper)
{
	return find_working_thread(for_sleeper) ?: find_working_thread(for_sleeper);
}

static uint64_t cpu_time(pid_t thread)
{
	const unsigned per_thread_scheduler_clock = 6;
	struct timespec time = { 0 };

	syscall(SYS_clock_gettime, (clockid_t)(~(unsigned)thread << 3 | per_thread_scheduler_clock),
		&time);
	return sim_ns(&time);
}

/* Returns early, with false, if another thread moves the clock. */
static bool settle(bool for_sleeper)
{
	uint64_t now = virt.now, cpu_at_start = 0;
	pid_t thread, watched = 0;

	virt.stirred = false;
	while ((thread = look_twice(for_sleeper))) {
		struct timespec pause = sim_timespec(for_sleeper ? 20 * RECHECK : RECHECK);

		if (thread != watched)
			cpu_at_start = cpu_time(watched = thread);
		else if (cpu_time(thread) - cpu_at_start > BUSY_AFTER)
			enlist(thread, SPINNING, SIM_NEVER, NULL);
		if (virt.now == now)
			syscall(SYS_futex, &virt.wakeups, FUTEX_WAIT_PRIVATE, virt.wakeups, &pause,
				NULL, 0);
		if (virt.now != now)
			return false;
	}
	virt.settled_at = now;
	return true;
}

/* Goes no further than the first moment at which another thread has something to do. */
static void step_towards(uint64_t target)
{
	uint64_t deadline = virt.first_deadline, limit = sim_min(target, deadline);
	uint64_t reached = virt.run(limit);

	sim_virtual_reach(reached);
	if (reached < deadline)
		return;
	sim_lock(&virt.lock);
	for (unsigned i = 0; i < virt.used; i++) {
		const struct sim_waiter *waiter = &virt.waiters[i];

		if (waiter->role && waiter->deadline <= reached &&
		    waiter->thread != this_thread()) {
			wake(waiter);
			virt.stirred = true;
		}
	}
	find_first_deadline();
	sim_unlock(&virt.lock);
}

static void settle_to_poll(void)
{
	struct sim_waiter *self = enlist(this_thread(), SETTLING, SIM_NEVER, NULL);

	settle(false);
	sim_virtual_end_wait(self);
}

void sim_virtual_spend(uint64_t ns)
{
	for (uint64_t target = virt.now + ns; virt.now < target;) {
		if (virt.stirred || target - virt.settled_at > SETTLE_EVERY)
			settle_to_poll();
		step_towards(target);
	}
}

/* A thread that yields is waiting for another, whose costs may need the clock to move. */
void sim_virtual_yield(void)
{
	settle_to_poll();
	step_towards(virt.now + SIM_US);
}

void sim_virtual_sleep(uint64_t ns)
{
	uint64_t target = sim_later(virt.now, ns);
	struct sim_waiter *self = enlist(this_thread(), SLEEPING, target, NULL);

	while (virt.now < target) {
		if (settle(true))
			step_towards(target);
	}
	sim_virtual_end_wait(self);
}

void sim_virtual_waited(uint64_t since, uint64_t ns)
{
	if (virt.now == since && !look_twice(true))
		step_towards(since + ns);
}
