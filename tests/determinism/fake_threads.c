/* POSIX threads on the world's tasks. A task may lose the processor at any of these calls. */
#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "determinism/image.h"
#include "determinism/process.h"

/* Lies in a pthread_mutex_t, which starts as zeros. */
struct mutex {
	struct task *owner;
	unsigned waiters;
};

static int fake_pthread_mutex_init(struct mutex *mutex, const void *attributes)
{
	*mutex = (struct mutex){ 0 };
	return 0;
}

static int fake_pthread_mutex_destroy(struct mutex *mutex)
{
	if (mutex->owner || mutex->waiters)
		world_fail("a mutex was destroyed while in use");
	return 0;
}

static int fake_pthread_mutex_trylock(struct mutex *mutex)
{
	task_maybe_preempt();
	if (mutex->owner)
		return EBUSY;
	mutex->owner = task_self();
	task_process()->locks_taken++;
	return 0;
}

static int fake_pthread_mutex_lock(struct mutex *mutex)
{
	/* With no task, it is the plugin's handler of a fork between seeds. */
	while (task_self() && fake_pthread_mutex_trylock(mutex)) {
		if (mutex->owner == task_self())
			world_fail("a thread locked a mutex that it holds");
		mutex->waiters++;
		task_wait(mutex, FOREVER);
		mutex->waiters--;
	}
	return 0;
}

static void release(struct mutex *mutex)
{
	if (mutex->owner != task_self())
		world_fail("a thread unlocked a mutex that it does not hold");
	mutex->owner = NULL;
	if (mutex->waiters)
		task_wake(mutex, false);
}

static int fake_pthread_mutex_unlock(struct mutex *mutex)
{
	release(mutex);
	task_maybe_preempt();
	return 0;
}

static int fake_pthread_cond_wait(void *condition, struct mutex *mutex)
{
	release(mutex);
	task_wait(condition, FOREVER);
	return fake_pthread_mutex_lock(mutex);
}

/* Every clock is the world's. */
static int fake_pthread_cond_timedwait(void *condition, struct mutex *mutex,
				       const struct timespec *time)
{
	const uint64_t until = (uint64_t)time->tv_sec * RW_SEC + (uint64_t)time->tv_nsec;

	release(mutex);
	task_wait(condition, RW_MAX(until, world.now));
	fake_pthread_mutex_lock(mutex);
	return world.now < until ? 0 : ETIMEDOUT;
}

static int fake_pthread_cond_signal(void *condition)
{
	task_wake(condition, false);
	return 0;
}

static int fake_pthread_cond_broadcast(void *condition)
{
	task_wake(condition, true);
	return 0;
}

static int fake_pthread_once(pthread_once_t *once, void (*function)(void))
{
	enum {
		NOT_RUN,
		RUNNING,
		HAS_RUN
	};

	if (*once == NOT_RUN) {
		*once = RUNNING;
		function();
		*once = HAS_RUN;
	}
	while (*once != HAS_RUN)
		task_yield();
	return 0;
}

static int fake_pthread_create(struct task **thread, const void *attributes, void *(*main)(void *),
			       void *argument)
{
	*thread = task_start(task_process(), main, argument);
	task_serve(*thread);
	task_maybe_preempt();
	return 0;
}

static int fake_pthread_join(struct task *thread, void **result)
{
	task_join(thread);
	return 0;
}

static int fake_pthread_detach(struct task *thread)
{
	task_detach(thread);
	return 0;
}

static int fake_sched_yield(void)
{
	task_yield();
	return 0;
}

static int succeed(void)
{
	return 0;
}

const struct fake thread_fakes[] = {
	FAKE(pthread_mutex_init),
	FAKE(pthread_mutex_destroy),
	FAKE(pthread_mutex_trylock),
	FAKE(pthread_mutex_lock),
	FAKE(pthread_mutex_unlock),
	FAKE(pthread_cond_wait),
	FAKE(pthread_cond_timedwait),
	FAKE(pthread_cond_signal),
	FAKE(pthread_cond_broadcast),
	FAKE(pthread_once),
	FAKE(pthread_create),
	FAKE(pthread_join),
	FAKE(pthread_detach),
	FAKE(sched_yield),
	{ "pthread_self", task_self },
	{ "pthread_cond_init", succeed },
	{ "pthread_cond_destroy", succeed },
	{ "pthread_condattr_init", succeed },
	{ "pthread_condattr_setclock", succeed },
	{ "pthread_condattr_destroy", succeed },
	{ "pthread_sigmask", succeed },
	{ "pthread_setname_np", succeed },
	{ "pthread_atfork", succeed },
	{ "__register_atfork", succeed },
	{ NULL },
};
