/* What railweave drain concludes about processes that a simulated fabric cannot hold. */
#include <grp.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/counters.h"
#include "cli/drain/verdict.h"
#include "unit/unit.h"

#define PORT "verdict_0:1"
#define NOBODY 65534
#define UNLISTED RW_JOB_STATES
#define CANNOT_TRY 77

static pid_t children[8];
static size_t child_count;

/* A stopped process that looks as if the plugin ran in it. */
static pid_t job(void (*publish)(void))
{
	pid_t child = fork();

	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_NAME, "railweave-work");
		publish();
		raise(SIGSTOP);
		_exit(0);
	}
	assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
	return children[child_count++] = child;
}

static int end_jobs(void **state)
{
	while (child_count) {
		kill(children[--child_count], SIGKILL);
		waitpid(children[child_count], NULL, 0);
	}
	return 0;
}

static void set_port(unsigned index, const char *name, bool drained, int carrying)
{
	rw_counters_open(0644, "a container's own name");
	rw_counters_set_port(index, name, 400000, true);
	rw_counters_set_drained(index, drained);
	rw_counters_add_carrying(index, carrying);
}

static void publish_nothing(void)
{
}

static void publish_no_ports_yet(void)
{
	rw_counters_open(0600, "near");
}

static void publish_moved(void)
{
	set_port(0, PORT, true, 0);
}

static void publish_unaware(void)
{
	set_port(0, PORT, false, 0);
}

static void publish_other_ports(void)
{
	set_port(0, "verdict_0:2", false, 1);
	set_port(1, "verdict_01:1", false, 1);
}

static void publish_data_direct_in_use(void)
{
	set_port(0, "verdict_0_dma:1", true, 2);
	set_port(1, PORT, true, 0);
}

static void publish_as_the_first_release(void)
{
	const int id = shmget(IPC_PRIVATE, RW_COUNTERS_SIZE_UNIT + RW_COUNTERS_SIZE_MARK, 0600);
	struct rw_counters_header *header = shmat(id, NULL, 0);

	shmctl(id, IPC_RMID, NULL);
	*header = (struct rw_counters_header){
		.magic = RW_COUNTERS_MAGIC,
		.version = 1,
		.ports = { 248, 144, 1 },
		.peers = { 392, 192, 0 },
		.conns = { 392, 568, 0 },
	};
	memcpy((char *)header + 248, PORT, sizeof(PORT));
}

/* Other tests' processes may be listed too. */
static enum rw_job_state state_of(const struct rw_verdict *verdict, pid_t pid)
{
	for (size_t i = 0; i < verdict->job_count; i++)
		if (verdict->jobs[i].process.pid == pid)
			return verdict->jobs[i].state;
	return UNLISTED;
}

static void each_process_is_judged_by_what_is_known_of_it(void **state)
{
	const pid_t silent = job(publish_nothing), starting = job(publish_no_ports_yet),
		    moved = job(publish_moved), unaware = job(publish_unaware),
		    elsewhere = job(publish_other_ports), direct = job(publish_data_direct_in_use),
		    old = job(publish_as_the_first_release);
	struct rw_verdict verdict;

	assert_int_equal(rw_verdict_await(PORT, 1, &verdict), 0);
	assert_int_equal(state_of(&verdict, silent), RW_JOB_NO_COUNTERS);
	assert_int_equal(state_of(&verdict, starting), RW_JOB_NO_ANSWER);
	assert_int_equal(state_of(&verdict, moved), RW_JOB_MOVED);
	assert_int_equal(state_of(&verdict, unaware), RW_JOB_NO_ANSWER);
	assert_int_equal(state_of(&verdict, elsewhere), UNLISTED);
	assert_int_equal(state_of(&verdict, direct), RW_JOB_NO_SPARE);
	assert_int_equal(state_of(&verdict, old), RW_JOB_OLDER_RELEASE);
	rw_verdict_free(&verdict);
}

static void only_certainty_makes_a_port_free(void **state)
{
	struct rw_job jobs[2] = { 0 };
	struct rw_verdict verdict = { 2, jobs, .sees_all = true };

	for (jobs[1].state = 0; jobs[1].state < RW_JOB_STATES; jobs[1].state++)
		assert_int_equal(rw_verdict_is_free(&verdict), jobs[1].state == RW_JOB_MOVED);
	verdict.job_count = 0;
	assert_true(rw_verdict_is_free(&verdict));
	verdict.sees_all = false;
	assert_false(rw_verdict_is_free(&verdict));
}

static void another_users_job_is_not_taken_to_have_left(void **state)
{
	const pid_t silent = job(publish_nothing), forbidden = job(publish_no_ports_yet),
		    unaware = job(publish_unaware), moved = job(publish_moved), user = fork();
	struct rw_verdict verdict;
	int status;

	if (!user) {
		if (setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY) ||
		    access("/proc/1/comm", R_OK))
			_exit(CANNOT_TRY);
		_exit(rw_verdict_await(PORT, 1, &verdict) ||
		      state_of(&verdict, silent) != RW_JOB_OTHER_USER ||
		      state_of(&verdict, forbidden) != RW_JOB_OTHER_USER ||
		      state_of(&verdict, unaware) != RW_JOB_OTHER_USER ||
		      state_of(&verdict, moved) != RW_JOB_MOVED);
	}
	assert_int_equal(waitpid(user, &status, 0), user);
	if (WIFEXITED(status) && WEXITSTATUS(status) == CANNOT_TRY)
		skip();
	assert_int_equal(status, 0);
}

static void a_container_does_not_see_all(void **state)
{
	const pid_t outside = fork();
	int status;

	if (!outside) {
		if (unshare(CLONE_NEWPID))
			_exit(CANNOT_TRY);
		if (!fork())
			_exit(rw_all_processes_are_visible());
		_exit(wait(&status) < 0 || status);
	}
	assert_int_equal(waitpid(outside, &status, 0), outside);
	if (WIFEXITED(status) && WEXITSTATUS(status) == CANNOT_TRY)
		skip();
	assert_int_equal(status, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(each_process_is_judged_by_what_is_known_of_it, end_jobs),
		cmocka_unit_test(only_certainty_makes_a_port_free),
		cmocka_unit_test_teardown(another_users_job_is_not_taken_to_have_left, end_jobs),
		cmocka_unit_test(a_container_does_not_see_all),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
