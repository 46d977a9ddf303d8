#include "connectx/nic/engine.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "connectx/nic/clock.h"
#include "connectx/nic/dma.h"
#include "connectx/nic/events.h"
#include "connectx/nic/requester.h"
#include "connectx/nic/responder.h"
#include "connectx/nic/uar.h"

#define SHORTEST_SLEEP_US 10U
#define LONGEST_SLEEP_US 500U

static pthread_mutex_t thread_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned holds;
static bool is_paused;
static pthread_t thread;
static atomic_bool running;

/* The thread that paused is taken to be the one that posts. */
static __thread bool is_stepper;

void engine_listen(void)
{
	uar_listen(is_stepper);
}

/* Gives every queue pair a turn. *next is when the first request on the wire will arrive. */
static bool run_once(uint64_t *next)
{
	const uint64_t now = clock_now();
	bool worked = false;
	struct qp *qp;

	*next = NEVER;
	for (uint32_t cursor = 0; (qp = own_next(KIND_QP, &cursor));) {
		worked |= requester_run(qp, now);
		if (qp->state == IBV_QPS_RTS && qp->at.due > now)
			*next = MIN(*next, qp->at.due);
	}
	for (uint32_t cursor = 0; (qp = own_next(KIND_QP, &cursor));)
		worked |= qp->state == IBV_QPS_ERR && responder_flush(qp);
	return worked;
}

static bool run_until(uint64_t end)
{
	uint64_t next;
	bool worked;

	fabric_lock();
	events_report();
	engine_listen();
	worked = run_once(&next);
	while (next != NEVER && next <= end) {
		clock_move_to(next);
		worked |= run_once(&next);
	}
	if (end != NEVER)
		clock_move_to(end);
	fabric_unlock();
	return worked;
}

bool engine_step(void)
{
	return run_until(NEVER);
}

bool engine_advance(uint64_t ns)
{
	if (!clock_is_simulated())
		die("advance needs the simulated clock");
	return run_until(clock_now() + ns);
}

/* It sleeps even after work, or a command would never get the lock. */
static void *run(void *unused)
{
	prctl(PR_SET_NAME, "connectx");
	prctl(PR_SET_TIMERSLACK, 1000UL);
	for (unsigned idle = 0; running; idle++) {
		if (engine_step())
			idle = 0;
		usleep(MIN(SHORTEST_SLEEP_US + idle, LONGEST_SLEEP_US));
	}
	return NULL;
}

static void start_thread(void)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, run, NULL))
		die("cannot start the NIC's thread");
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Starts or ends the thread to suit a change, and gives up the lock that was taken for it. */
static void finish_change(void)
{
	const bool wanted = holds && !is_paused;

	if (atomic_exchange(&running, wanted) != wanted) {
		if (wanted)
			start_thread();
		else
			pthread_join(thread, NULL);
	}
	pthread_mutex_unlock(&thread_lock);
}

void engine_hold(void)
{
	dma_allow();
	pthread_mutex_lock(&thread_lock);
	holds++;
	finish_change();
}

void engine_release(void)
{
	pthread_mutex_lock(&thread_lock);
	holds--;
	finish_change();
}

void engine_pause(bool paused)
{
	pthread_mutex_lock(&thread_lock);
	is_paused = paused;
	finish_change();
	is_stepper = paused;
}

static void forget_thread(void)
{
	thread_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	holds = 0;
	running = false;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_thread);
}
