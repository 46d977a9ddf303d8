/* The service thread and its workers. */
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "control/timer_heap.h"
#include "unit/link_rig.h"

#define TIMERS 10000

static atomic_uint calls;

static int start(void **state)
{
	struct rw_why why;

	calls = 0;
	rig_set_up(state);
	return rw_loop_start(&why);
}

static int stop(void **state)
{
	rw_loop_stop();
	return rig_tear_down(state);
}

static unsigned threads_named(const char *prefix)
{
	DIR *tasks = opendir("/proc/self/task");
	unsigned count = 0;

	for (struct dirent *task; tasks && (task = readdir(tasks));) {
		char path[300], name[32] = "";
		int fd;

		snprintf(path, sizeof(path), "%s/comm", task->d_name);
		fd = openat(dirfd(tasks), path, O_RDONLY);
		if (fd < 0)
			continue;
		count += read(fd, name, sizeof(name)) > 0 && !strncmp(name, prefix, strlen(prefix));
		close(fd);
	}
	if (tasks)
		closedir(tasks);
	return count;
}

static void heap_gives_the_earliest_after_any_insertions_and_removals(void **state)
{
	static struct rw_timer timers[300];
	struct rw_timer *root = NULL;
	unsigned seed = 1;

	for (int step = 0; step < 30000; step++) {
		struct rw_timer *timer = step % 3 || !root ? &timers[rand_r(&seed) % 300] : root;
		uint64_t earliest = UINT64_MAX;

		if (timer->when)
			rw_timer_heap_remove(&root, timer);
		timer->when = rand_r(&seed) % 4 ? 1 + rand_r(&seed) % 1000 : 0;
		if (timer->when)
			rw_timer_heap_insert(&root, timer);
		for (int i = 0; i < 300; i++)
			if (timers[i].when)
				earliest = RW_MIN(earliest, timers[i].when);
		assert_int_equal(root ? root->when : UINT64_MAX, earliest);
	}
}

static struct dated_timer {
	struct rw_timer timer;
	uint64_t due;
} dated[TIMERS];
static uint64_t last_due;
static atomic_uint misfires;

static void note_expiry(struct rw_timer *timer)
{
	uint64_t due = rw_container_of(timer, struct dated_timer, timer)->due;

	misfires += due < last_due || due > rw_now() || timer->when;
	last_due = due;
	calls++;
}

static void timers_fire_in_order_and_never_early_or_once_cancelled(void **state)
{
	uint64_t now = rw_now();
	unsigned seed = 1;

	rw_loop_lock();
	for (int i = 0; i < TIMERS; i++) {
		dated[i].timer.expired = note_expiry;
		rw_timer_set(&dated[i].timer, now + 1000 * RW_SEC);
	}
	for (int i = 0; i < TIMERS; i++) {
		dated[i].due = i % 2 ? now + rand_r(&seed) % (50 * RW_MSEC) : UINT64_MAX;
		rw_timer_set(&dated[i].timer, i % 2 ? dated[i].due : now);
		if (i % 2 == 0)
			rw_timer_cancel(&dated[i].timer);
	}
	rw_loop_unlock();
	rig_wait_for(calls >= TIMERS / 2);
	assert_int_equal(misfires, 0);
}

static struct rw_watch *rivals[2];

static void remove_both(struct rw_watch *watch, uint32_t events)
{
	for (int i = 0; i < 2; i++) {
		rw_watch_remove(rivals[i]);
		close(rivals[i]->fd);
		free(rivals[i]);
	}
	calls++;
}

static void removed_watch_is_not_called_though_it_was_ready(void **state)
{
	for (unsigned round = 1; round <= 20; round++) {
		rw_loop_lock();
		for (int i = 0; i < 2; i++) {
			rivals[i] = malloc(sizeof(*rivals[i]));
			*rivals[i] = (struct rw_watch){ remove_both, eventfd(1, 0) };
			assert_int_equal(rw_watch_add(rivals[i], EPOLLIN), 0);
		}
		usleep(1000); /* the service thread has the events, and waits for the lock */
		if (round % 2)
			remove_both(NULL, 0);
		rw_loop_unlock();
		rig_wait_for(calls >= round);
		assert_int_equal(calls, round);
	}
}

static atomic_uint raised;

static void read_raised(struct rw_signal *signal)
{
	calls = raised;
}

static void *raise_often(void *signal)
{
	for (int i = 0; i < 20000; i++) {
		raised++;
		rw_signal_raise(signal);
	}
	return NULL;
}

static void last_raise_of_a_signal_is_never_missed(void **state)
{
	static struct rw_signal signal = { .raised = read_raised };
	pthread_t threads[3];

	for (int i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, raise_often, &signal);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	rig_wait_for(calls == 60000);
}

static sem_t gate;
static atomic_uint running, deaf;

static void wait_at_gate(struct rw_work *work)
{
	sigset_t blocked;

	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	deaf += sigismember(&blocked, SIGINT) && sigismember(&blocked, SIGCHLD);
	running++;
	sem_wait(&gate);
}

static void count_done(struct rw_work *work)
{
	calls++;
}

static void sixteen_workers_run_side_by_side_and_end_when_idle(void **state)
{
	static struct rw_work works[40];

	sem_init(&gate, 0, 0);
	rw_loop_lock();
	for (int i = 0; i < 40; i++) {
		works[i] = (struct rw_work){ .run = wait_at_gate, .done = count_done };
		rw_work_submit(&works[i]);
	}
	rw_loop_unlock();
	rig_wait_for(running == 16);
	assert_int_equal(threads_named("railweave-work"), 16);
	for (int i = 0; i < 40; i++)
		sem_post(&gate);
	rig_wait_for(calls == 40);
	assert_int_equal(deaf, 40);
	rig_wait_for(threads_named("railweave-work") == 1);
}

static sem_t dead_port;
static atomic_uint blocked;

static void wait_for_dead_port(struct rw_work *work)
{
	blocked++;
	sem_wait(&dead_port);
}

static void submit_many(struct rw_work *works, int count, bool may_block)
{
	rw_loop_lock();
	for (int i = 0; i < count; i++) {
		works[i] = (struct rw_work){
			.run = may_block ? wait_for_dead_port : wait_at_gate,
			.done = count_done,
			.kind = may_block ? RW_WORK_MAY_BLOCK : RW_WORK_PROMPT,
		};
		rw_work_submit(&works[i]);
	}
	rw_loop_unlock();
}

static void close_gates(void)
{
	running = blocked = 0;
	sem_init(&gate, 0, 0);
	sem_init(&dead_port, 0, 0);
}

static void let_through(sem_t *semaphore, int count)
{
	while (count--)
		sem_post(semaphore);
}

static void work_that_may_block_leaves_four_workers_to_the_rest(void **state)
{
	static struct rw_work slow[30], quick[10];

	close_gates();
	submit_many(slow, 30, true);
	rig_wait_for(blocked >= 12);
	assert_int_equal(threads_named("railweave-work"), 12);

	submit_many(quick, 10, false);
	rig_wait_for(running == 4);
	let_through(&gate, 10);
	rig_wait_for(calls == 10);
	assert_int_equal(blocked, 12); /* though four workers are idle */

	let_through(&dead_port, 1);
	rig_wait_for(calls == 11);
	rig_wait_for(blocked == 13);
	let_through(&dead_port, 29);
	rig_wait_for(calls == 40);
}

static void other_work_overtakes_waiting_work_that_may_block(void **state)
{
	static struct rw_work busy[16], slow, quick;

	close_gates();
	submit_many(busy, 16, false);
	rig_wait_for(running == 16);
	submit_many(&slow, 1, true);
	submit_many(&quick, 1, false);

	let_through(&gate, 1);
	rig_wait_for(running + blocked == 17);
	assert_int_equal(blocked, 0);

	let_through(&gate, 16);
	let_through(&dead_port, 1);
	rig_wait_for(calls == 18);
}

static void cleaning_up_comes_after_work_that_may_block(void **state)
{
	static struct rw_work busy[16], slow;
	static struct rw_work cleaning = { .run = wait_at_gate,
					   .done = count_done,
					   .kind = RW_WORK_CLEANUP };

	close_gates();
	submit_many(busy, 16, false);
	rig_wait_for(running == 16);
	rw_loop_lock();
	rw_work_submit(&cleaning);
	rw_loop_unlock();
	submit_many(&slow, 1, true);

	let_through(&gate, 1);
	rig_wait_for(running + blocked == 17);
	assert_int_equal(blocked, 1);

	let_through(&gate, 16);
	let_through(&dead_port, 1);
	rig_wait_for(calls == 18);
}

static cpu_set_t first_cpus;
static atomic_uint narrowed;

static void check_cpus_at_gate(struct rw_work *work)
{
	cpu_set_t cpus;

	sched_getaffinity(0, sizeof(cpus), &cpus);
	narrowed += !CPU_EQUAL(&cpus, &first_cpus);
	wait_at_gate(work);
}

static void workers_do_not_inherit_the_one_cpu_of_their_submitter(void **state)
{
	static struct rw_work works[4];
	cpu_set_t one;

	assert_int_equal(sched_getaffinity(0, sizeof(first_cpus), &first_cpus), 0);
	if (CPU_COUNT(&first_cpus) == 1)
		skip();
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	assert_int_equal(sched_setaffinity(0, sizeof(one), &one), 0);

	close_gates();
	rw_loop_lock();
	for (int i = 0; i < 4; i++) {
		works[i] = (struct rw_work){ .run = check_cpus_at_gate, .done = count_done };
		rw_work_submit(&works[i]);
	}
	rw_loop_unlock();
	sched_setaffinity(0, sizeof(first_cpus), &first_cpus);
	rig_wait_for(running == 4);
	let_through(&gate, 4);
	rig_wait_for(calls == 4);
	assert_int_equal(narrowed, 0);
}

static void do_nothing(struct rw_work *work)
{
}

static void submit_again(struct rw_work *work)
{
	if (++calls % 100)
		rw_work_submit(work);
}

static void stopping_finishes_the_work_and_can_be_repeated(void **state)
{
	struct rw_work work = { .run = do_nothing, .done = submit_again };
	struct rw_why why;

	for (unsigned round = 1; round <= 20; round++) {
		rw_loop_lock();
		rw_work_submit(&work);
		rw_loop_unlock();
		rw_loop_stop();
		assert_int_equal(calls, 100 * round);
		rig_wait_for(!threads_named("railweave"));
		assert_int_equal(rw_loop_start(&why), 0);
	}
}

static void start_without_descriptors_is_explained_and_leaves_nothing(void **state)
{
	struct rlimit before, limit;
	struct rw_why why;
	int lowest, err;

	rw_loop_stop();
	lowest = eventfd(0, 0);
	close(lowest);
	getrlimit(RLIMIT_NOFILE, &before);
	limit = (struct rlimit){ (rlim_t)lowest + 1, before.rlim_max };
	setrlimit(RLIMIT_NOFILE, &limit);
	err = rw_loop_start(&why);
	setrlimit(RLIMIT_NOFILE, &before);
	assert_int_not_equal(err, 0);
	rig_assert_mentions(why.text, "ulimit -n");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(heap_gives_the_earliest_after_any_insertions_and_removals),
		TEST(timers_fire_in_order_and_never_early_or_once_cancelled),
		TEST(removed_watch_is_not_called_though_it_was_ready),
		TEST(last_raise_of_a_signal_is_never_missed),
		TEST(sixteen_workers_run_side_by_side_and_end_when_idle),
		TEST(work_that_may_block_leaves_four_workers_to_the_rest),
		TEST(other_work_overtakes_waiting_work_that_may_block),
		TEST(cleaning_up_comes_after_work_that_may_block),
		TEST(workers_do_not_inherit_the_one_cpu_of_their_submitter),
		TEST(stopping_finishes_the_work_and_can_be_repeated),
		TEST(start_without_descriptors_is_explained_and_leaves_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
