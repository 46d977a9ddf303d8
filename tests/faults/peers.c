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
static void expect_error_naming(struct rw_flow *flow, pid_t peer)
{
	char name[32];

	rw_gives(rw_stream_run(flow->stream, 1), NCCL_REMOTE_ERROR);
	snprintf(name, sizeof(name), RW_GIVING_UP "|pid %d", (int)peer);
	rw_expect_warnings(flow->end->rank, name, 1);
}

static pid_t swap_pids(struct rw_end *end)
{
	pid_t pid = getpid();

	rw_tell(end, !end->rank, &pid, sizeof(pid));
	rw_hear(end, !end->rank, &pid, sizeof(pid));
	return pid;
}

/* The clock runs at its real speed here, so that five seconds are a wide margin. */
static void kill_and_expect_error(struct rw_flow *flow, int victim)
{
	const pid_t peer = swap_pids(flow->end);
	uint64_t start;

	rw_fault_together(flow->end, "clock 1");
	if (flow->end->rank == victim)
		rw_signal_end(flow->end, victim, SIGKILL);
	start = rw_test_now();
	expect_error_naming(flow, peer);
	assert_in_range(rw_test_now() - start, 0, 5 * RW_SEC);
}

static void f24_a_killed_peer_is_reported_at_once(struct rw_end *end)
{
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	kill_and_expect_error(&flow, rw_case_of(end)->number);
	rw_flow_close(&flow);
}

static void a_second_cause_with_one_peer_gets_its_own_warning(struct rw_end *end)
{
	struct rw_flow aborted, orphaned;

	rw_flow_open(end, &aborted);
	rw_flow_open(end, &orphaned);
	if (end->rank != rw_case_of(end)->number) {
		rw_gives(rw_stream_run(aborted.stream, 1), NCCL_REMOTE_ERROR);
		rw_expect_warnings(end->rank, "the peer closed", 1);
	}
	rw_stream_free(aborted.stream);
	rw_side_close(&aborted.side);
	rw_barrier(end);
	if (end->rank == rw_case_of(end)->number)
		rw_signal_end(end, end->rank, SIGKILL);
	rw_gives(rw_stream_run(orphaned.stream, 1), NCCL_REMOTE_ERROR);
	rw_expect_warnings(end->rank, RW_GIVING_UP, 2);
	rw_flow_close(&orphaned);
}

static void f24_what_had_arrived_from_a_dead_peer_still_completes(struct rw_end *end)
{
	struct rw_side side = rw_side_open(end, 0);
	struct buffer buffer = rw_buffer_new(&side, RW_HOST_MEMORY, 2 * RW_KIB);
	void *arrived, *lost;

	if (side.sends) {
		rw_move(&side, &buffer, 0, RW_KIB, 1);
		rw_barrier(end);
		rw_signal_end(end, 0, SIGKILL);
	}
	arrived = rw_post_recv(&side, &buffer, 0, RW_KIB, 0);
	lost = rw_post_recv(&side, &buffer, RW_KIB, RW_KIB, 0);
	rw_barrier(end);
	rw_gives(rw_try_finish(&side, lost, NULL), NCCL_REMOTE_ERROR);
	rw_finish(&side, arrived, NULL);
	rw_pattern_check(buffer.view, RW_KIB, 1);
	rw_buffer_free(&side, &buffer);
	rw_side_close(&side);
}

/* The kernel drops every packet for this socket, as if it had never come. */
static void deafen(int fd, void *unused)
{
	struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
	const struct sock_fprog filter = { 1, &drop };

	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)), 0);
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 0 }, sizeof(int));
}

static void f24_a_silent_peer_is_reported_after_the_grace_period(struct rw_end *end)
{
	const int victim = rw_case_of(end)->number;
	struct rw_flow flow;
	uint64_t start;
	pid_t peer;

	rw_flow_open(end, &flow);
	peer = swap_pids(end);
	start = rw_test_now();
	if (end->rank == victim) {
		assert_true(rw_for_each_socket(deafen, NULL) >= 2);
		rw_fault(end, "drop %c:mlx5_0", 'a' + victim);
		rw_fault(end, "clock 50");
		rw_signal_end(end, victim, SIGSTOP);
	}
	rw_wait_until(rw_sim_count(end, "*").faults_fired == 2);
	rw_gives(rw_stream_run(flow.stream, 1), NCCL_REMOTE_ERROR);
	assert_true(rw_test_now() - start >= 8 * RW_SEC);
	rw_expect_logged(end->rank, RW_GIVING_UP);
	expect_error_naming(&flow, peer);
	rw_signal_end(end, victim, SIGKILL);
	rw_flow_close(&flow);
}

static void f24_a_peer_that_is_idle_for_an_hour_is_no_error(struct rw_end *end)
{
	const bool idle = end->rank == rw_case_of(end)->number;
	struct rw_flow flow;
	uint64_t later;
	bool progress;

	rw_flow_open(end, &flow);
	later = rw_test_now() + 3600 * RW_SEC;
	rw_stream_allow(flow.stream, 8);
	rw_fault_together(end, "clock 20000 for=1h");
	rw_while(rw_test_now() < later) {
		if (!idle)
			rw_ok(rw_stream_poll(flow.stream, &progress));
	}
	rw_ok(rw_streams_drain(&flow.stream, 1));
	rw_flow_close(&flow);
}

/* What a data loader's worker does. It leaves by exit, which runs the plugin's destructors. */
static void use_the_heap_and_exit(char *inherited, size_t size)
{
	for (size_t i = 1; i < 200; i++)
		free(memset(rw_test_alloc(i * 517), 1, i * 517));
	memset(inherited, 0, size);
	if (rw_test_sanitized())
		_exit(0); /* its leak check would miss the threads that the fork left behind */
	exit(0);
}

static void fork_a_worker(struct rw_flow *flow, char *heap, size_t size)
{
	const pid_t child = fork();
	int status = -1;

	if (!child)
		use_the_heap_and_exit(heap, size);
	rw_ok(rw_stream_run(flow->stream, 4));
	rw_wait_until(waitpid(child, &status, WNOHANG));
	assert_int_equal(status, 0);
}

/* It outlives its parent, with every descriptor that the fork left it. */
static void fork_a_lingerer(void *shared)
{
	_Atomic bool *released = shared;

	if (fork())
		return;
	rw_wait_until(*released);
	_exit(0);
}

static void f38_forked_children_disturb_nothing(struct rw_end *end)
{
	const size_t size = 3 * RW_KIB;
	struct buffer heap = { .data = rw_test_alloc(size), .size = size };
	struct rw_flow flow;
	bool progress;

	rw_flow_open(end, &flow);
	heap.view = heap.data;
	rw_ok(rw_buffer_register(&flow.side, &heap));
	for (uint64_t i = 0; i < 4; i++) {
		rw_stream_allow(flow.stream, 4);
		rw_ok(rw_stream_poll(flow.stream, &progress));
		fork_a_worker(&flow, heap.data, size);
		rw_move(&flow.side, &heap, 0, size, i);
	}
	rw_ok(rw_net_dereg_mr(&end->net, flow.side.comm, heap.mr));
	free(heap.data);
	if (end->rank == rw_case_of(end)->number)
		fork_a_lingerer(end->shared);
	rw_flow_survive(&flow, "down a:mlx5_0");
	kill_and_expect_error(&flow, rw_case_of(end)->number);
	*(_Atomic bool *)end->shared = true;
	rw_flow_close(&flow);
}

#define GRACE "NCCL_RAILWEAVE_GRACE_SECONDS=8 "

const struct rw_case rw_peer_cases[] = {
	RW_CASE(f24_a_killed_peer_is_reported_at_once, "the sender", RW_TWO_NICS, .number = 0),
	RW_CASE(f24_a_killed_peer_is_reported_at_once, "the receiver", RW_TWO_NICS, .number = 1),
	RW_CASE(f24_a_killed_peer_is_reported_at_once, "with recovery off", RW_ONE_IB_NIC,
		"NCCL_RAILWEAVE_RECOVERY=0", .not_striped = true, .number = 0),
	RW_CASE(a_second_cause_with_one_peer_gets_its_own_warning, "closed, then killed",
		RW_ONE_NIC, .not_striped = true, .number = 0),
	RW_CASE(f24_what_had_arrived_from_a_dead_peer_still_completes, "one of two", RW_ONE_NIC),
	RW_CASE(f24_a_silent_peer_is_reported_after_the_grace_period, "the sender", RW_ONE_NIC,
		GRACE, .not_striped = true, .number = 0),
	RW_CASE(f24_a_silent_peer_is_reported_after_the_grace_period, "the receiver", RW_ONE_NIC,
		GRACE, .not_striped = true, .number = 1),
	RW_CASE(f24_a_peer_that_is_idle_for_an_hour_is_no_error, "the sender", RW_TWO_NICS,
		.number = 0),
	RW_CASE(f24_a_peer_that_is_idle_for_an_hour_is_no_error, "the receiver", RW_TWO_NICS,
		.number = 1),
	RW_CASE(f38_forked_children_disturb_nothing, "the sender is killed", RW_TWO_NICS,
		.not_striped = true, .number = 0),
	RW_CASE(f38_forked_children_disturb_nothing, "the receiver is killed", RW_TWO_NICS,
		.not_striped = true, .number = 1),
	{ NULL },
};
