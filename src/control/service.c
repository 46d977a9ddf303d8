/* The service thread: starts and stops the loop and its workers, and turns the loop. */
#include "base/fork.h"
#include "control/descriptors.h"
#include "control/drains.h"
#include "control/loop_internal.h"
#include "control/thread.h"
#include "control/workers.h"

static struct {
	bool running;
	bool stopping;
	void (*in_child)(void);
} service RW_LOOP_GUARDED;

/* Only the thread that starts and stops the loop uses this. */
static pthread_t service_thread;

static void *service_main(void *unused)
{
	rw_loop_lock();
	for (;;) {
		rw_loop_run_due();
		if (service.stopping && !rw_workers_busy())
			break;
		rw_loop_poll();
	}
	rw_loop_unlock();
	return unused;
}

static RW_LOOP_LOCKED void tear_down(void)
{
	rw_loop_close();
	service.running = service.stopping = false;
}

/* The epoll set is shared with the parent, so it goes before anything could be taken out of it. */
static RW_RELEASES(rw_loop_capability) void after_fork_in_child(void)
{
	tear_down();
	if (service.in_child)
		service.in_child();
	rw_loop_unlock();
}

void rw_loop_on_fork(void (*in_child)(void))
{
	service.in_child = in_child;
}

static RW_WATCHES_FORKS(RW_FORK_LOOP) void watch_forks(void)
{
	pthread_atfork(rw_loop_lock, rw_loop_unlock, after_fork_in_child);
}

int rw_loop_start(struct rw_why *why)
{
	int err;

	rw_threads_run_here();
	rw_loop_lock();
	err = rw_loop_open();
	if (!err)
		err = rw_workers_start();
	if (err)
		goto tear_down;
	err = rw_thread_start(&service_thread, "railweave", service_main, NULL);
	if (err)
		goto stop_workers;
	service.running = true;
	rw_loop_unlock();
	return 0;

stop_workers:
	rw_loop_unlock();
	rw_workers_stop();
	rw_loop_lock();
tear_down:
	tear_down();
	rw_loop_unlock();
	return rw_explain_descriptor(why, err, "start the service thread", 0);
}

void rw_loop_stop(void)
{
	bool running;

	rw_drains_stop();
	rw_loop_lock();
	running = service.stopping = service.running;
	rw_loop_wake();
	rw_loop_unlock();
	if (!running)
		return;

	pthread_join(service_thread, NULL);
	rw_workers_stop();
	rw_loop_lock();
	tear_down();
	rw_loop_unlock();
}
