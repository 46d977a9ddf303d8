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

static atomic_uint calls, self_detached;

int __real_pthread_detach(pthread_t thread);

int __wrap_pthread_detach(pthread_t thread)
{
	self_detached += pthread_equal(thread, pthread_self()) != 0;
	return __real_pthread_detach(thread);
}

static int start(void **state)
{
	struct rw_why why;

	calls = self_detached = 0;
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

static sem_t dead_port;
static atomic_uint blocked;

static void wait_for_dead_port(struct rw_work *work)
{
	blocked++;
	sem_wait(&dead_port);
}

/* Spreads the work over that many lanes, from the first. */
static void submit_many(struct rw_work *works, int count, void (*run)(struct rw_work *work),
			enum rw_work_kind kind, int first_lane, int lanes)
{
	rw_loop_lock();
	for (int i = 0; i < count; i++) {
		works[i] = (struct rw_work){
			.run = run,
			.done = count_done,
			.kind = kind,
			.lane = (uint8_t)(first_lane + i % lanes),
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

static void do_nothing(struct rw_work *work)
{
}

/* Cleaning up has the last turn, so whatever else could start has been taken by then. */
static void wait_for_free_lane(void)
{
	static struct rw_work marker;
	unsigned before = calls;

	submit_many(&marker, 1, do_nothing, RW_WORK_CLEANUP, RW_LANES - 1, 1);
	rig_wait_for(calls > before);
	calls--;
}

static void sixty_four_workers_run_side_by_side_and_end_when_idle(void **state)
{
	static struct rw_work works[100];

	close_gates();
	submit_many(works, 100, wait_at_gate, RW_WORK_PROMPT, 0, 25);
	rig_wait_for(running == 64);
	assert_int_equal(threads_named("railweave-work"), 64);
	let_through(&gate, 100);
	rig_wait_for(calls == 100);
	assert_int_equal(deaf, 100);
	rig_wait_for(threads_named("railweave-work") == 1);
	assert_int_equal(self_detached, 63); /* so an exit at any moment finds none unjoined */
}

static void each_kind_of_work_keeps_to_its_share(void **state)
{
	static const struct {
		enum rw_work_kind kind;
		int lanes;
		unsigned share;
	} cases[] = {
		{ RW_WORK_PROMPT, 1, 4 },
		{ RW_WORK_PROMPT, 3, 12 },
		{ RW_WORK_MAY_BLOCK, 1, 4 },
		{ RW_WORK_MAY_BLOCK, 10, 32 },
		{ RW_WORK_LIKELY_TO_BLOCK, 1, 4 },
		{ RW_WORK_LIKELY_TO_BLOCK, 10, 8 },
		{ RW_WORK_NEW, 1, 4 },
		{ RW_WORK_CLEANUP, 3, 3 },
	};
	static struct rw_work slow[40], quick[10];

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		close_gates();
		calls = 0;
		submit_many(slow, 40, wait_for_dead_port, cases[i].kind, 0, cases[i].lanes);
		rig_wait_for(blocked >= cases[i].share);

		submit_many(quick, 10, wait_at_gate, RW_WORK_PROMPT, 100, 1);
		rig_wait_for(running == 4);
		let_through(&gate, 10);
		rig_wait_for(calls == 10);
		wait_for_free_lane();
		assert_int_equal(blocked, cases[i].share); /* though four workers are idle */

		let_through(&dead_port, 1);
		rig_wait_for(calls == 11);
		rig_wait_for(blocked == cases[i].share + 1);
		let_through(&dead_port, 39);
		rig_wait_for(calls == 50);
	}
}

/* With every worker busy, the first kind is submitted last and must be the next to start. */
static void expect_order(enum rw_work_kind first, enum rw_work_kind second)
{
	static struct rw_work busy[64], early, late;

	close_gates();
	submit_many(busy, 64, wait_at_gate, RW_WORK_PROMPT, 0, 16);
	rig_wait_for(running == 64);
	submit_many(&late, 1, wait_at_gate, second, 100, 1);
	submit_many(&early, 1, wait_for_dead_port, first, 101, 1);

	let_through(&gate, 1);
	rig_wait_for(running + blocked == 65);
	assert_int_equal(blocked, 1);

	let_through(&gate, 64);
	let_through(&dead_port, 1);
	rig_wait_for(calls == 66);
}

static void other_work_overtakes_waiting_work_that_may_block(void **state)
{
	expect_order(RW_WORK_PROMPT, RW_WORK_MAY_BLOCK);
}

static void cleaning_up_comes_after_work_that_may_block(void **state)
{
	expect_order(RW_WORK_MAY_BLOCK, RW_WORK_CLEANUP);
}

static void new_work_and_cleaning_up_give_way_within_their_lane(void **state)
{
	static struct rw_work prompt[5], fresh, cleaning;

	close_gates();
	submit_many(prompt, 5, wait_at_gate, RW_WORK_PROMPT, 0, 1);
	submit_many(&fresh, 1, wait_for_dead_port, RW_WORK_NEW, 0, 1);
	submit_many(&cleaning, 1, wait_for_dead_port, RW_WORK_CLEANUP, 0, 1);
	rig_wait_for(running == 4);
	wait_for_free_lane();
	assert_int_equal(blocked, 0);

	let_through(&gate, 1); /* no prompt work waits now, though some still runs */
	rig_wait_for(blocked == 1);
	let_through(&gate, 4);
	rig_wait_for(calls == 5);
	wait_for_free_lane();
	assert_int_equal(blocked, 1);

	let_through(&dead_port, 2);
	rig_wait_for(calls == 7);
}

static bool is_stuck(uint8_t lane)
{
	bool stuck;

	rw_loop_lock();
	stuck = rw_lane_is_stuck(lane);
	rw_loop_unlock();
	return stuck;
}

static void lane_is_stuck_while_work_that_should_be_prompt_does_not_end(void **state)
{
	static struct rw_work slow, prompt[2], fresh, cleaning;
	uint64_t began = rw_now(), moved;

	close_gates();
	submit_many(&slow, 1, wait_for_dead_port, RW_WORK_MAY_BLOCK, 0, 1);
	rig_wait_for(blocked == 1);
	submit_many(prompt, 2, wait_at_gate, RW_WORK_PROMPT, 1, 1);
	submit_many(&fresh, 1, wait_for_dead_port, RW_WORK_NEW, 2, 1);
	submit_many(&cleaning, 1, wait_for_dead_port, RW_WORK_CLEANUP, 3, 1);
	rig_wait_for(is_stuck(1));
	assert_true(rw_now() - began > 500 * RW_MSEC);
	rig_wait_for(running == 2 && is_stuck(2) && is_stuck(3));
	assert_false(is_stuck(0));
	assert_false(is_stuck(4));

	moved = rw_now();
	let_through(&gate, 1);
	rig_wait_for(calls == 1);
	assert_true(!is_stuck(1) || rw_now() - moved > 500 * RW_MSEC);

	let_through(&gate, 1);
	let_through(&dead_port, 3);
	rig_wait_for(calls == 5);
	for (uint8_t lane = 0; lane < 4; lane++)
		assert_false(is_stuck(lane));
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
	submit_many(works, 4, check_cpus_at_gate, RW_WORK_PROMPT, 0, 1);
	sched_setaffinity(0, sizeof(first_cpus), &first_cpus);
	rig_wait_for(running == 4);
	let_through(&gate, 4);
	rig_wait_for(calls == 4);
	assert_int_equal(narrowed, 0);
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
		TEST(sixty_four_workers_run_side_by_side_and_end_when_idle),
		TEST(each_kind_of_work_keeps_to_its_share),
		TEST(other_work_overtakes_waiting_work_that_may_block),
		TEST(cleaning_up_comes_after_work_that_may_block),
		TEST(new_work_and_cleaning_up_give_way_within_their_lane),
		TEST(lane_is_stuck_while_work_that_should_be_prompt_does_not_end),
		TEST(workers_do_not_inherit_the_one_cpu_of_their_submitter),
		TEST(stopping_finishes_the_work_and_can_be_repeated),
		TEST(start_without_descriptors_is_explained_and_leaves_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
