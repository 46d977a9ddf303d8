/* A peer that is dead, silent or only idle (F24), and a process that forks (F38). */
#include <linux/filter.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "faults/faults.h"

/* The survivor waits with nothing to send: on a receive, or for an offer. */
static void expect_error_naming(struct feed *feed, pid_t peer)
{
	char name[32];

	check_gives(stream_run(feed->stream, 1), NCCL_REMOTE_ERROR);
	snprintf(name, sizeof(name), GIVING_UP "|pid %d", (int)peer);
	expect_warnings(feed->end->rank, name, 1);
}

static pid_t swap_pids(struct end *end)
{
	pid_t pid = getpid();

	tell(end, !end->rank, &pid, sizeof(pid));
	hear(end, !end->rank, &pid, sizeof(pid));
	return pid;
}

/* Returns how long the error took. */
static uint64_t kill_and_expect_error(struct feed *feed)
{
	const int victim = case_of(feed->end)->number;
	const pid_t peer = swap_pids(feed->end);
	const uint64_t start = test_now();

	barrier(feed->end);
	if (feed->end->rank == victim)
		signal_end(feed->end, victim, SIGKILL);
	expect_error_naming(feed, peer);
	expect_warnings(feed->end->rank, "exited or was killed", 1);
	return test_now() - start;
}

/* The clock runs at its real speed here, so that five seconds are a wide margin. */
static void f24_a_killed_peer_is_reported_at_once(struct end *end)
{
	struct feed feed;

	feed_open(end, &feed);
	fault_together(end, "clock 1");
	assert_in_range(kill_and_expect_error(&feed), 0, 5 * RW_SEC);
	feed_close(&feed);
}

/* Only a warning that comes before the error says when that will be. */
static void a_killed_peer_is_an_error_only_after_the_retry_budget(struct end *end)
{
	struct feed feed;

	feed_open(end, &feed);
	fault_together(end, "clock 50");
	assert_true(kill_and_expect_error(&feed) >= 35 * RW_SEC);
	expect_warnings(end->rank, "exited or was killed|Requests fail after 35 s", 1);
	feed_close(&feed);
}

static void a_second_cause_with_one_peer_gets_its_own_warning(struct end *end)
{
	struct feed aborted, orphaned;

	feed_open(end, &aborted);
	feed_open(end, &orphaned);
	if (end->rank != case_of(end)->number) {
		check_gives(stream_run(aborted.stream, 1), NCCL_REMOTE_ERROR);
		expect_warnings(end->rank, "the peer closed", 1);
	}
	stream_free(aborted.stream);
	side_close(&aborted.side);
	barrier(end);
	if (end->rank == case_of(end)->number)
		signal_end(end, end->rank, SIGKILL);
	check_gives(stream_run(orphaned.stream, 1), NCCL_REMOTE_ERROR);
	expect_warnings(end->rank, GIVING_UP, 2);
	feed_close(&orphaned);
}

static void f24_what_had_arrived_from_a_dead_peer_still_completes(struct end *end)
{
	struct side side = side_open(end, 0);
	struct buffer buffer = buffer_new(&side, HOST_MEMORY, 2 * RW_KIB);
	void *arrived, *lost;

	if (side.sends) {
		side_move(&side, &buffer, 0, RW_KIB, 1);
		barrier(end);
		signal_end(end, 0, SIGKILL);
	}
	arrived = side_recv(&side, &buffer, 0, RW_KIB, 0);
	lost = side_recv(&side, &buffer, RW_KIB, RW_KIB, 0);
	barrier(end);
	check_gives(side_try_finish(&side, lost, NULL), NCCL_REMOTE_ERROR);
	side_finish(&side, arrived, NULL);
	pattern_check(buffer.view, RW_KIB, 1);
	buffer_free(&side, &buffer);
	side_close(&side);
}

/* The kernel drops every packet for this socket, as if it had never come. */
static void deafen(int fd, void *unused)
{
	struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
	const struct sock_fprog filter = { 1, &drop };

	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)), 0);
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 0 }, sizeof(int));
}

static void f24_a_silent_peer_is_reported_after_the_grace_period(struct end *end)
{
	const int victim = case_of(end)->number;
	struct feed feed;
	uint64_t start;
	pid_t peer;

	feed_open(end, &feed);
	peer = swap_pids(end);
	start = test_now();
	if (end->rank == victim) {
		assert_true(for_each_socket(deafen, NULL) >= 2);
		give_fault(end, "drop %c:mlx5_0", 'a' + victim);
		give_fault(end, "clock 50");
		signal_end(end, victim, SIGSTOP);
	}
	wait_until(sim_count(end, "*").faults_fired == 2);
	check_gives(stream_run(feed.stream, 1), NCCL_REMOTE_ERROR);
	assert_true(test_now() - start >= 8 * RW_SEC);
	expect_logged(end->rank, GIVING_UP);
	expect_error_naming(&feed, peer);
	signal_end(end, victim, SIGKILL);
	feed_close(&feed);
}

static void f24_a_peer_that_is_idle_for_an_hour_is_no_error(struct end *end)
{
	const bool idle = end->rank == case_of(end)->number;
	struct feed feed;
	uint64_t later;
	bool progress;

	feed_open(end, &feed);
	later = test_now() + 3600 * RW_SEC;
	stream_allow(feed.stream, 8);
	fault_together(end, "clock 20000 for=1h");
	guarded_while(test_now() < later) {
		if (!idle)
			check_ok(stream_poll(feed.stream, &progress));
	}
	check_ok(streams_drain(&feed.stream, 1));
	feed_close(&feed);
}

/* What a data loader's worker does. It leaves by exit, which runs the plugin's destructors. */
static void use_the_heap_and_exit(char *inherited, size_t size)
{
	memset(inherited, 0, size);

	/* A sanitizer's allocator may be locked for ever, and its leak check would fail. */
	if (test_sanitized())
		_exit(0);
	for (size_t i = 1; i < 200; i++)
		free(memset(test_alloc(i * 517), 1, i * 517));
	exit(0);
}

static void fork_a_worker(struct feed *feed, char *heap, size_t size)
{
	const pid_t child = fork();
	int status = -1;

	if (!child)
		use_the_heap_and_exit(heap, size);
	check_ok(stream_run(feed->stream, 4));
	wait_until(waitpid(child, &status, WNOHANG));
	assert_int_equal(status, 0);
}

/* It outlives its parent, with every descriptor that the fork left it. */
static void fork_a_lingerer(void *shared)
{
	_Atomic bool *released = shared;

	if (fork())
		return;
	wait_until(*released);
	_exit(0);
}

static void f38_forked_children_disturb_nothing(struct end *end)
{
	const size_t size = 3 * RW_KIB;
	struct buffer heap = { .data = test_alloc(size), .size = size };
	struct feed feed;
	bool progress;

	feed_open(end, &feed);
	heap.view = heap.data;
	check_ok(buffer_register(&feed.side, &heap));
	for (uint64_t i = 0; i < 4; i++) {
		stream_allow(feed.stream, 4);
		check_ok(stream_poll(feed.stream, &progress));
		fork_a_worker(&feed, heap.data, size);
		side_move(&feed.side, &heap, 0, size, i);
	}
	check_ok(rw_net_dereg_mr(&end->net, feed.side.comm, heap.mr));
	free(heap.data);
	if (end->rank == case_of(end)->number)
		fork_a_lingerer(end->shared);
	feed_survive(&feed, "down a:mlx5_0");
	kill_and_expect_error(&feed);
	*(_Atomic bool *)end->shared = true;
	feed_close(&feed);
}

#define GRACE "NCCL_RAILWEAVE_GRACE_SECONDS=8 "
#define ENDLESS_GRACE "NCCL_RAILWEAVE_GRACE_SECONDS=86400"

const struct fault_case peer_cases[] = {
	FAULT_CASE(f24_a_killed_peer_is_reported_at_once, "the sender", TWO_NICS, NO_EXIT_DELAY,
		   .not_striped = true, .number = 0),
	FAULT_CASE(f24_a_killed_peer_is_reported_at_once, "the receiver", TWO_NICS, NO_EXIT_DELAY,
		   .not_striped = true, .number = 1),
	FAULT_CASE(f24_a_killed_peer_is_reported_at_once, "with recovery off", ONE_IB_NIC,
		   NO_EXIT_DELAY "NCCL_RAILWEAVE_RECOVERY=0", .not_striped = true, .number = 0),
	FAULT_CASE(a_killed_peer_is_an_error_only_after_the_retry_budget, "the sender", TWO_NICS,
		   ENDLESS_GRACE, .number = 0),
	FAULT_CASE(a_killed_peer_is_an_error_only_after_the_retry_budget, "the receiver", TWO_NICS,
		   ENDLESS_GRACE, .number = 1),
	FAULT_CASE(a_second_cause_with_one_peer_gets_its_own_warning, "closed, then killed",
		   ONE_NIC, NO_EXIT_DELAY, .not_striped = true, .number = 0),
	FAULT_CASE(f24_what_had_arrived_from_a_dead_peer_still_completes, "one of two", ONE_NIC,
		   NO_EXIT_DELAY),
	FAULT_CASE(f24_a_silent_peer_is_reported_after_the_grace_period, "the sender", ONE_NIC,
		   GRACE, .not_striped = true, .number = 0),
	FAULT_CASE(f24_a_silent_peer_is_reported_after_the_grace_period, "the receiver", ONE_NIC,
		   GRACE, .not_striped = true, .number = 1),
	FAULT_CASE(f24_a_peer_that_is_idle_for_an_hour_is_no_error, "the sender", TWO_NICS,
		   .number = 0),
	FAULT_CASE(f24_a_peer_that_is_idle_for_an_hour_is_no_error, "the receiver", TWO_NICS,
		   .number = 1),
	FAULT_CASE(f38_forked_children_disturb_nothing, "the sender is killed", TWO_NICS,
		   NO_EXIT_DELAY, .not_striped = true, .number = 0),
	FAULT_CASE(f38_forked_children_disturb_nothing, "the receiver is killed", TWO_NICS,
		   NO_EXIT_DELAY, .not_striped = true, .number = 1),
	{ NULL },
};
