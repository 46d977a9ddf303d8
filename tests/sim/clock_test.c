/* Threads, sleeps and timed waits on the virtual and the scaled clock. */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <time.h>

#include "rig.h"

#define HOUR (3600 * SECOND)

struct job {
	pthread_t thread;
	void (*work)(void);
	_Atomic uint64_t finished;
};

static uint64_t monotonic(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

static void *run_job(void *arg)
{
	struct job *job = arg;

	job->work();
	job->finished = monotonic();
	return NULL;
}

static void start_job(struct job *job, void (*work)(void))
{
	job->work = work;
	job->finished = 0;
	assert_int_equal(pthread_create(&job->thread, NULL, run_job, job), 0);
}

static void wait_in_epoll(void)
{
	struct epoll_event event;
	int epoll = epoll_create1(0);

	epoll_wait(epoll, &event, 1, 3600 * 1000);
	close(epoll);
}

static void wait_in_poll(void)
{
	poll(NULL, 0, 3600 * 1000);
}

static void wait_in_sleep(void)
{
	sleep(3600);
}

static void wait_on_condition(void)
{
	struct timespec end = { (time_t)((monotonic() + HOUR) / SECOND),
				(long)(monotonic() % SECOND) };
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	pthread_condattr_t attributes;
	pthread_cond_t condition;

	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&condition, &attributes);
	pthread_mutex_lock(&mutex);
	while (pthread_cond_timedwait(&condition, &mutex, &end) != ETIMEDOUT)
		continue;
	pthread_mutex_unlock(&mutex);
}

static void (*const waits[])(void) = { wait_in_epoll, wait_in_poll, wait_in_sleep,
				       wait_on_condition };

static void every_timed_wait_ends_exactly_on_the_virtual_clock(void **state)
{
	struct job jobs[4];
	uint64_t start;

	start_fabric(VIRTUAL TWO_HOSTS);
	start = sim->now();
	assert_int_equal(monotonic(), start);
	for (int i = 0; i < 4; i++)
		start_job(&jobs[i], waits[i]);
	sim->advance(2 * HOUR);
	for (int i = 0; i < 4; i++) {
		pthread_join(jobs[i].thread, NULL);
		assert_int_equal(jobs[i].finished - start, HOUR);
	}
}

static void run_ten_commands_on_a(void)
{
	for (int i = 0; i < 10; i++)
		ibv_alloc_pd(a.context);
}

static void run_ten_commands_on_b(void)
{
	for (int i = 0; i < 10; i++)
		ibv_alloc_pd(b.context);
}

static void commands_on_two_nics_overlap_however_the_main_thread_waits(void **state)
{
	for (int way = 0; way < 3; way++) {
		struct job jobs[2];
		struct ibv_wc wc;
		uint64_t start;

		open_pair(VIRTUAL "cost command=1ms\n" TWO_HOSTS);
		sim->advance(MS);
		start = sim->now();
		for (int i = 0; i < 2; i++)
			start_job(&jobs[i], i ? run_ten_commands_on_b : run_ten_commands_on_a);
		while (way && !(jobs[0].finished && jobs[1].finished)) {
			if (way == 1)
				ibv_poll_cq(a.cq, 1, &wc);
			else
				sched_yield();
		}
		for (int i = 0; i < 2; i++) {
			pthread_join(jobs[i].thread, NULL);
			assert_in_range(jobs[i].finished - start, 10 * MS, 10 * MS + 100 * US);
		}
	}
}

static void wait_for_event(void)
{
	struct ibv_async_event event;

	if (!ibv_get_async_event(a.context, &event))
		ibv_ack_async_event(&event);
}

static void an_event_wakes_its_thread_at_its_own_time(void **state)
{
	struct job job;
	uint64_t start;

	open_pair(VIRTUAL TWO_HOSTS);
	start = sim->now();
	start_job(&job, wait_for_event);
	assert_int_equal(sim->fault("down a:n at=7s"), 0);
	sim->advance(HOUR);
	pthread_join(job.thread, NULL);
	assert_int_equal(job.finished - start, 7 * SECOND);
}

static int join_fabric(void *arg)
{
	return !ibv_get_device_list(NULL) && errno == EBUSY;
}

static void a_second_process_is_refused_on_a_virtual_clock(void **state)
{
	open_pair(VIRTUAL TWO_HOSTS);
	assert_int_equal(fabric_wait(fabric_fork("b", join_fabric, NULL), 60), 1);
}

static void hours_pass_in_moments_on_a_scaled_clock(void **state)
{
	struct job jobs[4];
	uint64_t start;

	start_pair("fabric 1\nclock real scale=1\n" TWO_HOSTS);
	start = monotonic();
	assert_int_equal(sim->fault("down a:n for=1h"), 0);
	assert_int_equal(next_event(&a), IBV_EVENT_PORT_ERR);
	for (int i = 0; i < 4; i++)
		start_job(&jobs[i], waits[i]);
	assert_int_equal(sim->fault("clock 100000"), 0);
	wait_for_event();
	for (int i = 0; i < 4; i++) {
		pthread_join(jobs[i].thread, NULL);
		assert_true(jobs[i].finished - start >= HOUR);
	}
	assert_int_equal(sim->fault("clock 1"), 0);
	expect_transfer(&a, &b, KIB);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(every_timed_wait_ends_exactly_on_the_virtual_clock),
		TEST(commands_on_two_nics_overlap_however_the_main_thread_waits),
		TEST(an_event_wakes_its_thread_at_its_own_time),
		TEST(a_second_process_is_refused_on_a_virtual_clock),
		TEST(hours_pass_in_moments_on_a_scaled_clock),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
