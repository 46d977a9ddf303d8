/* Faults at the worst moments: in set-up, flush, recovery and close, and with nobody calling. */
#include <sys/socket.h>

#include "faults/faults.h"

#define MESSAGE (200 * RW_KIB)
#define MESSAGES 4

/* A fault with after= waits for the first payload, which is the probe. */
static void set_up_survives(struct rw_end *end)
{
	const struct rw_case *test = rw_case_of(end);
	struct rw_flow flow;

	rw_fault_together(end, test->fault);
	rw_flow_open(end, &flow);
	assert_int_equal(rw_sim_count(end, "*").faults_fired, 1);
	rw_flow_until_used(&flow, test->port);
	rw_flow_close(&flow);
}

/* Leaves the receiver with a message that is done but still hidden from its GPU. */
static struct buffer receive_unflushed(struct rw_flow *flow)
{
	struct rw_side *side = &flow->side;
	struct buffer buffer = rw_buffer_new(side, RW_GPU_PEERMEM, MESSAGE);

	if (side->sends)
		rw_pattern_fill(buffer.view, MESSAGE, 1);
	rw_finish(side, (side->sends ? rw_post_send : rw_post_recv)(side, &buffer, 0, MESSAGE, 0),
		  NULL);
	assert_true(side->sends || rw_pattern_span(buffer.view, MESSAGE, 1) < MESSAGE);
	return buffer;
}

static void a_flush_survives(struct rw_end *end)
{
	const struct rw_case *test = rw_case_of(end);
	struct buffer buffer;
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	buffer = receive_unflushed(&flow);
	rw_fault_together(end, test->fault);
	if (!flow.side.sends) {
		rw_flush(&flow.side, &buffer, 0, MESSAGE);
		rw_pattern_check(buffer.view, MESSAGE, 1);
		assert_true(rw_sim_count(end, "b").error_completions >= (uint64_t)test->number);
	}
	rw_buffer_free(&flow.side, &buffer);
	rw_ok(rw_stream_run(flow.stream, 8));
	rw_flow_close(&flow);
}

static void a_flush_that_cannot_be_done_is_an_error(struct rw_end *end)
{
	struct buffer buffer;
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	buffer = receive_unflushed(&flow);
	rw_fault_together(end, "clock 50");
	rw_fault_together(end, rw_case_of(end)->fault);
	if (!flow.side.sends) {
		void *data = buffer.data, *request = NULL;
		int size = MESSAGE;
		nccl_result_t result = rw_net_iflush(&end->net, flow.side.comm, 1, &data, &size,
						     &buffer.mr, &request);

		assert_true(result || (request && rw_try_finish(&flow.side, request, NULL)));
		rw_expect_logged(1, RW_GIVING_UP "|mlx5_0");
	}
	rw_barrier(end);
	rw_buffer_free(&flow.side, &buffer);
	rw_flow_close(&flow);
}

/* The second fault waits on the port that recovery will turn to. */
static void recovery_survives(struct rw_end *end)
{
	const struct rw_case *test = rw_case_of(end);
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	rw_fault_together(end, test->second_fault);
	rw_flow_survive(&flow, test->fault);
	rw_flow_until_used(&flow, test->port);
	assert_true(rw_sim_count(end, "*").faults_fired >= 2);
	rw_flow_close(&flow);
}

static bool release_last_spare(void *end)
{
	const uint64_t hold_and_both_faults = 3;

	if (rw_sim_count(end, "*").faults_fired < hold_and_both_faults)
		return false;
	rw_fault(end, "heal %s", rw_case_of(end)->port);
	return true;
}

/* The first spare to answer is kept, so the last one is held back until the other has failed. */
static void recovery_survives_its_spare(struct rw_end *end)
{
	const struct rw_case *test = rw_case_of(end);
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	if (flow.side.sends)
		rw_fault(end, "hold %s", test->port);
	rw_fault_together(end, test->second_fault);
	rw_flow_arm(&flow, test->fault);
	rw_ok(rw_stream_run_until(flow.stream, release_last_spare, end));
	rw_flow_until_used(&flow, test->port);
	assert_int_equal(rw_sim_count(end, test->other_port).faults_fired, 1);
	rw_flow_close(&flow);
}

static void cut(int fd, void *cuts)
{
	int listening = 0;

	getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){ sizeof(listening) });
	if (!listening && !shutdown(fd, SHUT_RDWR))
		++*(int *)cuts;
}

/* The control link is cut at every turn of the loop that a completion or a few commands mark. */
static void recovery_survives_a_breaking_control_link(struct rw_end *end)
{
	const bool cutter = end->rank == rw_case_of(end)->number;
	uint64_t commands = 0;
	struct rw_flow flow;
	int cuts = 0;
	bool progress;

	rw_flow_open(end, &flow);
	rw_flow_arm(&flow, "down a:mlx5_0");
	rw_stream_allow(flow.stream, 24);
	rw_while(!rw_stream_idle(flow.stream)) {
		const uint64_t now = cutter ? rw_sim_count(end, "*").commands : 0;

		if (now != commands)
			rw_for_each_socket(cut, &cuts);
		commands = now;
		rw_ok(rw_stream_poll(flow.stream, &progress));
	}
	assert_true(!cutter || cuts >= 2);
	assert_true(rw_port_bytes(end, "a:mlx5_1") > RW_PROBE_BYTES);
	rw_flow_close(&flow);
}

/* Aborts once recovery has made this many control commands, or has finished. */
static void abort_in_recovery(struct rw_end *end, uint64_t commands)
{
	struct rw_flow flow;
	nccl_result_t result = NCCL_SUCCESS;
	bool progress, stop = true;

	rw_flow_open(end, &flow);
	rw_fault_together(end, "down a:mlx5_0");
	commands += rw_sim_count(end, "*").commands;
	rw_stream_allow(flow.stream, 4);
	if (end->rank == rw_case_of(end)->number) {
		rw_while(rw_sim_count(end, "*").commands < commands && !rw_stream_idle(flow.stream))
			rw_ok(rw_stream_poll(flow.stream, &progress));
		rw_tell(end, !end->rank, &stop, sizeof(stop));
	} else {
		rw_while(!rw_try_hear(end, !end->rank, &stop, sizeof(stop)))
			result = result ? result : rw_stream_poll(flow.stream, &progress);
	}
	rw_stream_free(flow.stream);
	rw_side_close(&flow.side);
	rw_fault_together(end, "up a:mlx5_0");
}

static void an_abort_may_come_at_any_point_of_recovery(struct rw_end *end)
{
	for (uint64_t commands = 0; commands <= 20; commands += 4) {
		rw_ok(rw_net_init(&end->net));
		abort_in_recovery(end, commands);
		rw_ok(rw_net_finalize(&end->net));
		assert_int_equal(rw_sim_count(end, NULL).live_qps, 0);
	}
}

static void post_messages(struct rw_side *side, const struct buffer *buffer, void **requests)
{
	for (size_t i = 0; i < MESSAGES; i++) {
		if (side->sends)
			rw_pattern_fill(buffer->view + i * MESSAGE, MESSAGE, i);
		requests[i] = (side->sends ? rw_post_send : rw_post_recv)(side, buffer, i * MESSAGE,
									  MESSAGE, 0);
	}
}

static void finish_messages(struct rw_side *side, const struct buffer *buffer, void **requests)
{
	for (size_t i = 0; i < MESSAGES; i++) {
		rw_finish(side, requests[i], NULL);
		rw_pattern_check(buffer->view + i * MESSAGE, MESSAGE, i);
	}
}

/* The last acknowledgement is lost, and the receiver, which has everything, is gone. */
static void a_closed_receiver_has_left_its_count(struct rw_end *end)
{
	void *requests[MESSAGES];
	struct buffer buffer;
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	buffer = rw_buffer_new(&flow.side, RW_HOST_MEMORY, MESSAGES * MESSAGE);
	rw_fault_together(end, "drop a:mlx5_0 what=acks dir=in after=800K");
	post_messages(&flow.side, &buffer, requests);
	finish_messages(&flow.side, &buffer, requests);
	assert_true(!flow.side.sends || rw_sim_count(end, "*").packets_dropped);
	rw_buffer_free(&flow.side, &buffer);
	rw_stream_free(flow.stream);
	rw_side_close(&flow.side);
}

enum {
	SENDER_IDLE = 1,
	RECEIVER_IDLE = 2
};

/* An idle end makes no call from its last post until all the data is in the receiver's memory. */
static void recovery_needs_no_calls(struct rw_end *end)
{
	const struct rw_case *test = rw_case_of(end);
	const bool idle = test->number & (end->rank ? RECEIVER_IDLE : SENDER_IDLE);
	void *requests[MESSAGES];
	struct buffer buffer;
	struct rw_flow flow;

	rw_flow_open(end, &flow);
	buffer = rw_buffer_new(&flow.side, RW_HOST_MEMORY, MESSAGES * MESSAGE);
	rw_flow_arm(&flow, test->fault);
	if (flow.side.sends)
		rw_barrier(end);
	post_messages(&flow.side, &buffer, requests);
	if (!flow.side.sends)
		rw_barrier(end);
	for (size_t i = 0; idle && i < MESSAGES; i++)
		rw_wait_until(rw_pattern_span(buffer.view + i * MESSAGE, MESSAGE, i) == MESSAGE);
	if (!idle)
		finish_messages(&flow.side, &buffer, requests);
	rw_barrier(end);
	if (idle)
		finish_messages(&flow.side, &buffer, requests);
	assert_int_equal(rw_sim_count(end, "*").faults_fired, 1);
	rw_buffer_free(&flow.side, &buffer);
	rw_flow_close(&flow);
}

#define THREE_NICS RW_ON_BOTH("nic mlx5_{n} count=3\n")
#define GPU .traffic.memory = RW_GPU_PEERMEM

const struct rw_case rw_moment_cases[] = {
	RW_CASE(set_up_survives, "the only port is down", RW_ONE_NIC,
		.fault = "down b:mlx5_0 gid_shift=2 for=1s", .port = "b:mlx5_0"),
	RW_CASE(set_up_survives, "the only port is silent", RW_ONE_IB_NIC, RW_SHORT_RETRIES,
		.fault = "drop a:mlx5_0 for=1s", .port = "a:mlx5_0"),
	RW_CASE(set_up_survives, "the port is down for good", RW_TWO_NICS, .fault = "down a:mlx5_0",
		.port = "a:mlx5_1"),
	RW_CASE(set_up_survives, "the port fails under the probe", RW_TWO_IB_NICS,
		.fault = "down b:mlx5_0 after=1", .port = "b:mlx5_1"),
	RW_CASE(set_up_survives, "a fused port is down", RW_TWO_NICS, .fused = { 2, 2 },
		.fault = "down b:mlx5_0", .port = "b:mlx5_1"),
	RW_CASE(set_up_survives, "the NIC dies under the probe", RW_TWO_NICS,
		.fault = "fatal b:mlx5_0 after=1", .port = "b:mlx5_1"),

	RW_CASE(a_flush_survives, "a failed read", RW_ONE_NIC, GPU, .fault = "error b:mlx5_0 12",
		.number = 1),
	RW_CASE(a_flush_survives, "a flap that moves the GID", RW_ONE_NIC, RW_SHORT_RETRIES, GPU,
		.fault = "down b:mlx5_0 gid_shift=2 for=1s"),
	RW_CASE(a_flush_survives, "a flap of a fused port", RW_TWO_IB_NICS, RW_SHORT_RETRIES, GPU,
		.fused = { 2, 2 }, .fault = "down b:mlx5_1 lid=90 for=1s"),
	RW_CASE(a_flush_that_cannot_be_done_is_an_error, "the NIC is dead", RW_TWO_NICS, GPU,
		.fault = "fatal b:mlx5_0"),

	RW_CASE(a_flush_that_cannot_be_done_is_an_error, "the port stays down", RW_TWO_NICS,
		RW_SHORT_RETRIES "NCCL_RAILWEAVE_GRACE_SECONDS=8", GPU, .fault = "down b:mlx5_0"),

	RW_CASE(recovery_survives_its_spare, "failing under its probe", THREE_NICS,
		.fault = "down a:mlx5_0", .second_fault = "down a:mlx5_1 after=1",
		.other_port = "a:mlx5_1", .port = "a:mlx5_2"),
	RW_CASE(recovery_survives_its_spare, "failing under the resent data", THREE_NICS,
		.fault = "drop b:mlx5_0", .second_fault = "drop b:mlx5_1 what=acks after=20K",
		.other_port = "b:mlx5_1", .port = "b:mlx5_2"),
	RW_CASE(recovery_survives, "the only port fails again at once", RW_ONE_NIC,
		RW_SHORT_RETRIES, .fault = "down a:mlx5_0 for=400ms",
		.second_fault = "down b:mlx5_0 after=180K for=400ms times=3", .port = "a:mlx5_0"),
	RW_CASE(recovery_survives_a_breaking_control_link, "cut at the sender", RW_TWO_NICS,
		.number = 0),
	RW_CASE(recovery_survives_a_breaking_control_link, "cut at the receiver", RW_TWO_NICS,
		.number = 1),

	RW_CASE(an_abort_may_come_at_any_point_of_recovery, "the sender's", RW_TWO_NICS,
		.oldest_abi = 11, .own_init = true, .number = 0),
	RW_CASE(an_abort_may_come_at_any_point_of_recovery, "the receiver's", RW_TWO_NICS,
		.oldest_abi = 11, .own_init = true, .number = 1, GPU),
	RW_CASE(a_closed_receiver_has_left_its_count, "one port", RW_ONE_NIC),

	RW_CASE(recovery_needs_no_calls, "from the sender", RW_TWO_NICS,
		.fault = "drop a:mlx5_0 dir=out", .number = SENDER_IDLE),
	RW_CASE(recovery_needs_no_calls, "from the receiver", RW_TWO_NICS,
		.fault = "drop b:mlx5_0 dir=in", .number = RECEIVER_IDLE),
	RW_CASE(recovery_needs_no_calls, "from either", RW_TWO_IB_NICS, .fault = "down b:mlx5_0",
		.number = SENDER_IDLE | RECEIVER_IDLE),
	RW_CASE(recovery_needs_no_calls, "from either, on one port", RW_ONE_NIC, RW_SHORT_RETRIES,
		.fault = "down a:mlx5_0 gid_shift=2 for=1s", .number = SENDER_IDLE | RECEIVER_IDLE),
	{ NULL },
};
