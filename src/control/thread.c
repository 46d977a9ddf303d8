#include "control/thread.h"

#include <signal.h>

#include "base/clock.h"
#include "base/cpus.h"

static struct rw_cpus cpus;

void rw_threads_run_here(void)
{
	rw_cpus_get(&cpus);
}

int rw_thread_start(pthread_t *thread, const char *name, void *(*main)(void *), void *argument)
{
	sigset_t all, before;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = pthread_create(thread, NULL, main, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (err)
		return -err;
	/* The caller may be NCCL's proxy, bound to the one CPU on which it spins. */
	rw_cpus_apply(&cpus, *thread);
	pthread_setname_np(*thread, name);
	return 0;
}

void rw_condition_init(pthread_cond_t *condition)
{
	pthread_condattr_t attributes;

	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(condition, &attributes);
	pthread_condattr_destroy(&attributes);
}

bool rw_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t until)
{
	const struct timespec time = { (time_t)(until / RW_SEC), (long)(until % RW_SEC) };

	return !pthread_cond_timedwait(condition, mutex, &time);
}
