/* Publishing the counters, and reading them from another process. */
#include <errno.h>
#include <grp.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/compiler.h"
#include "base/counters.h"
#include "cli/watch/snapshot.h"

#define NOBODY 65534
#define PEER "far (192.0.2.2, pid 7)"

static void publish_one_connection(mode_t mode)
{
	struct rw_counters_conn conn = { .condition = RW_CONDITION_WORKING, .path_count = 1 };
	uint32_t slot = 0;

	if (rw_counters_open(mode, "near"))
		abort();
	rw_counters_set_port(0, "mlx5_0:1", 400000, true);
	conn.peer = rw_counters_peer(PEER);
	conn.waiting[RW_WAIT_DATA] = 3;
	rw_counters_add(conn.peer, 0, RW_TOTAL_RECEIVED_BYTES, 1000);
	rw_counters_set_conn(&slot, &conn);
}

static struct rw_snapshot snapshot_of(pid_t pid)
{
	struct rw_process_filter filter = { .pid_count = 1, .pids = { pid } };
	struct rw_snapshot snapshot;

	assert_int_equal(rw_snapshot_take(&filter, &snapshot), 0);
	return snapshot;
}

/* Runs the function in a child, which then stops itself. 0 if the child gave up. */
static pid_t stopped_child(void (*run)(void))
{
	pid_t child = fork();
	int status;

	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		run();
		raise(SIGSTOP);
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, WUNTRACED), child);
	return WIFSTOPPED(status) ? child : 0;
}

static void kill_child(pid_t child)
{
	assert_true(child > 0);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
}

static int close_counters(void **state)
{
	rw_counters_close();
	return 0;
}

static void publish_for_owner(void)
{
	publish_one_connection(0600);
}

static void a_stopped_process_can_be_read(void **state)
{
	pid_t child = stopped_child(publish_for_owner);
	struct rw_snapshot snapshot = snapshot_of(child);
	const struct rw_watched_process *process = snapshot.processes;

	assert_int_equal(snapshot.count, 1);
	assert_int_equal(process->pid, child);
	assert_string_equal(process->header.host, "near");
	assert_string_equal(process->peers[0].name, PEER);
	assert_int_equal(process->ports[0].totals[RW_TOTAL_RECEIVED_BYTES], 1000);
	assert_int_equal(process->conn_count, 1);
	assert_int_equal(process->conns[0].waiting[RW_WAIT_DATA], 3);
	rw_snapshot_free(&snapshot);
	kill_child(child);
}

static int lingering[2];

static void publish_and_fork(void)
{
	char byte;

	publish_for_owner();
	if (fork())
		return;
	close(lingering[1]);
	_exit(read(lingering[0], &byte, 1) != 0);
}

static void a_killed_process_leaves_nothing_though_its_child_lives_on(void **state)
{
	struct rw_snapshot snapshot;
	struct shmid_ds status;
	int segment, tries = 0;
	pid_t child;

	assert_int_equal(pipe(lingering), 0);
	child = stopped_child(publish_and_fork);
	snapshot = snapshot_of(child);
	assert_int_equal(snapshot.count, 1);
	segment = snapshot.processes->segment;
	rw_snapshot_free(&snapshot);
	assert_int_equal(shmctl(segment, IPC_STAT, &status), 0);

	kill_child(child);
	while (!shmctl(segment, IPC_STAT, &status) && tries++ < 100)
		usleep(10000); /* someone's top may be reading it */
	assert_int_equal(shmctl(segment, IPC_STAT, &status), -1);
	close(lingering[0]);
	close(lingering[1]);
}

static void count_as_a_forked_child(void)
{
	rw_counters_add(rw_counters_peer("the child's peer"), 0, RW_TOTAL_RECEIVED_BYTES, 5);
	rw_counters_close();
}

static void a_forked_child_changes_nothing(void **state)
{
	struct rw_snapshot snapshot;

	publish_for_owner();
	kill_child(stopped_child(count_as_a_forked_child));
	snapshot = snapshot_of(getpid());
	assert_int_equal(snapshot.count, 1);
	assert_int_equal(snapshot.processes->peer_count, 1);
	assert_int_equal(snapshot.processes->ports[0].totals[RW_TOTAL_RECEIVED_BYTES], 1000);
	rw_snapshot_free(&snapshot);
}

enum sight {
	FORBIDDEN,
	READ,
	CONFUSED,
	CANNOT_TRY
};

static enum sight sight_of_another_user(mode_t mode, gid_t group)
{
	struct rw_process_filter filter = { .pid_count = 1, .pids = { getpid() } };
	struct rw_snapshot snapshot;
	int status;

	publish_one_connection(mode);
	if (!fork()) {
		if (setgroups(0, NULL) || setgid(group) || setuid(NOBODY))
			_exit(CANNOT_TRY);
		if (rw_snapshot_take(&filter, &snapshot) ||
		    snapshot.count + snapshot.forbidden != 1)
			_exit(CONFUSED);
		_exit(snapshot.count ? READ : FORBIDDEN);
	}
	wait(&status);
	rw_counters_close();
	return WIFEXITED(status) ? WEXITSTATUS(status) : CONFUSED;
}

static void another_user_reads_only_what_the_mode_allows(void **state)
{
	if (sight_of_another_user(0600, getgid()) == CANNOT_TRY)
		skip();
	assert_int_equal(sight_of_another_user(0600, getgid()), FORBIDDEN);
	assert_int_equal(sight_of_another_user(0640, NOBODY), FORBIDDEN);
	assert_int_equal(sight_of_another_user(0640, getgid()), READ);
	assert_int_equal(sight_of_another_user(0644, NOBODY), READ);
}

static void publish_in_a_container(void)
{
	if (unshare(CLONE_NEWIPC))
		_exit(1);
	publish_for_owner();
}

static void root_finds_a_process_in_another_ipc_namespace(void **state)
{
	pid_t child = stopped_child(publish_in_a_container);
	struct rw_snapshot theirs, ours;

	if (!child)
		skip();
	publish_for_owner();
	theirs = snapshot_of(child);
	ours = snapshot_of(getpid());
	assert_int_equal(theirs.count, 1);
	assert_int_equal(ours.count, 1);
	assert_int_not_equal(theirs.processes->ipc_namespace, ours.processes->ipc_namespace);
	rw_snapshot_free(&theirs);
	rw_snapshot_free(&ours);
	kill_child(child);
}

static void calls_are_harmless_while_nothing_is_published(void **state)
{
	struct rw_counters_conn conn = { .condition = RW_CONDITION_WORKING };
	struct rw_snapshot snapshot;
	uint32_t slot = 0;

	rw_counters_set_port(0, "mlx5_0:1", 400000, true);
	rw_counters_add(rw_counters_peer(PEER), 0, RW_TOTAL_ERRORS, 1);
	rw_counters_set_conn(&slot, &conn);
	rw_counters_drop_conn(&slot);
	assert_false(rw_counters_published());
	snapshot = snapshot_of(getpid());
	assert_int_equal(snapshot.count, 0);
}

static void closed_connections_give_back_their_records_and_keep_their_totals(void **state)
{
	struct rw_counters_conn conn = { .condition = RW_CONDITION_WORKING };
	struct rw_snapshot snapshot;

	publish_for_owner();
	for (int i = 0; i < 1000; i++) {
		uint32_t slot = 0;

		conn.peer = rw_counters_peer(PEER);
		rw_counters_set_conn(&slot, &conn);
		rw_counters_add(conn.peer, RW_COUNTERS_NO_PORT, RW_TOTAL_SENT_BYTES, 2);
		rw_counters_drop_conn(&slot);
	}
	snapshot = snapshot_of(getpid());
	assert_int_equal(snapshot.processes->header.conns.count, 2);
	assert_int_equal(snapshot.processes->conn_count, 1);
	assert_int_equal(snapshot.processes->peer_count, 1);
	assert_int_equal(snapshot.processes->peers[0].totals[RW_TOTAL_SENT_BYTES], 2000);
	rw_snapshot_free(&snapshot);
}

static void nothing_is_lost_past_the_limits(void **state)
{
	const unsigned count = RW_COUNTERS_MAX_CONNS + 10;
	struct rw_counters_conn conn = { .condition = RW_CONDITION_WORKING };
	struct rw_snapshot snapshot;
	uint64_t total = 0;

	assert_int_equal(rw_counters_open(0600, "near"), 0);
	for (unsigned i = 0; i < count; i++) {
		uint32_t slot = 0;
		char name[32];

		snprintf(name, sizeof(name), "node%u", i);
		conn.peer = rw_counters_peer(name);
		rw_counters_set_conn(&slot, &conn);
		rw_counters_add(conn.peer, RW_COUNTERS_NO_PORT, RW_TOTAL_SENT_BYTES, 1);
	}
	assert_int_equal(rw_counters_peer("node1234"), 1234);
	snapshot = snapshot_of(getpid());
	assert_int_equal(snapshot.processes->conn_count, RW_COUNTERS_MAX_CONNS);
	assert_int_equal(snapshot.processes->peer_count, RW_COUNTERS_MAX_PEERS);
	assert_string_equal(snapshot.processes->peers[RW_COUNTERS_MAX_PEERS - 1].name, "(others)");
	for (size_t i = 0; i < RW_COUNTERS_MAX_PEERS; i++)
		total += snapshot.processes->peers[i].totals[RW_TOTAL_SENT_BYTES];
	assert_int_equal(total, count);
	rw_snapshot_free(&snapshot);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stopped_process_can_be_read),
		cmocka_unit_test(a_killed_process_leaves_nothing_though_its_child_lives_on),
		cmocka_unit_test_teardown(a_forked_child_changes_nothing, close_counters),
		cmocka_unit_test(another_user_reads_only_what_the_mode_allows),
		cmocka_unit_test_teardown(root_finds_a_process_in_another_ipc_namespace,
					  close_counters),
		cmocka_unit_test(calls_are_harmless_while_nothing_is_published),
		cmocka_unit_test_teardown(
			closed_connections_give_back_their_records_and_keep_their_totals,
			close_counters),
		cmocka_unit_test_teardown(nothing_is_lost_past_the_limits, close_counters),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
