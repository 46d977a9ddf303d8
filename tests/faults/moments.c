/* Faults at the worst moments: in set-up, flush, recovery and close, and with nobody calling. */
#include <sys/socket.h>

#include "faults/faults.h"

#define MESSAGE (200 * RW_KIB)
#define MESSAGES 4

/* A fault with after= waits for the first payload, which is the probe. */
static void set_up_survives(struct end *end)
{
	const struct fault_case *test = case_of(end);
	struct feed feed;

	fault_together(end, test->fault);
	feed_open(end, &feed);
	assert_int_equal(sim_count(end, "*").faults_fired, 1);
	feed_until_used(&feed, test->port);
	feed_close(&feed);
}

/* Leaves the receiver with a message that is done but still hidden from its GPU. */
static struct buffer receive_unflushed(struct feed *feed)
{
	struct side *side = &feed->side;
	struct buffer buffer = buffer_new(side, GPU_PEERMEM, MESSAGE);

	if (side->sends)
		pattern_fill(buffer.view, MESSAGE, 1);
	side_finish(side, (side->sends ? side_send : side_recv)(side, &buffer, 0, MESSAGE, 0),
		    NULL);
	assert_true(side->sends || pattern_span(buffer.view, MESSAGE, 1) < MESSAGE);
	return buffer;
}

static void a_flush_survives(struct end *end)
{
	const struct fault_case *test = case_of(end);
	struct buffer buffer;
	struct feed feed;

	feed_open(end, &feed);
	buffer = receive_unflushed(&feed);
	fault_together(end, test->fault);
	if (!feed.side.sends) {
		side_flush(&feed.side, &buffer, 0, MESSAGE);
		pattern_check(buffer.view, MESSAGE, 1);
		assert_true(sim_count(end, "b").error_completions >= (uint64_t)test->number);
	}
	buffer_free(&feed.side, &buffer);
	check_ok(stream_run(feed.stream, 8));
	feed_close(&feed);
}

static void a_flush_that_cannot_be_done_is_an_error(struct end *end)
{
	struct buffer buffer;
	struct feed feed;

	feed_open(end, &feed);
	buffer = receive_unflushed(&feed);
	fault_together(end, "clock 50");
	fault_together(end, case_of(end)->fault);
	if (!feed.side.sends) {
		void *data = buffer.data, *request = NULL;
		int size = MESSAGE;
		nccl_result_t result = rw_net_iflush(&end->net, feed.side.comm, 1, &data, &size,
						     &buffer.mr, &request);

		assert_true(result || (request && side_try_finish(&feed.side, request, NULL)));
		expect_logged(1, GIVING_UP "|mlx5_0");
	}
	barrier(end);
	buffer_free(&feed.side, &buffer);
	feed_close(&feed);
}

/* The second fault waits on the port that recovery will turn to. */
static void recovery_survives(struct end *end)
{
	const struct fault_case *test = case_of(end);
	struct feed feed;

	feed_open(end, &feed);
	fault_together(end, test->second_fault);
	feed_survive(&feed, test->fault);
	feed_until_used(&feed, test->port);
	assert_true(sim_count(end, "*").faults_fired >= 2);
	feed_close(&feed);
}

static bool release_last_spare(void *end)
{
	const uint64_t hold_and_both_faults = 3;

	if (sim_count(end, "*").faults_fired < hold_and_both_faults)
		return false;
	give_fault(end, "heal %s", case_of(end)->port);
	return true;
}

/* The first spare to answer is kept, so the last one is held back until the other has failed. */
static void recovery_survives_its_spare(struct end *end)
{
	const struct fault_case *test = case_of(end);
	struct feed feed;

	feed_open(end, &feed);
	if (feed.side.sends)
		give_fault(end, "hold %s", test->port);
	fault_together(end, test->second_fault);
	feed_arm(&feed, test->fault);
	check_ok(stream_run_until(feed.stream, release_last_spare, end));
	feed_until_used(&feed, test->port);
	assert_int_equal(sim_count(end, test->other_port).faults_fired, 1);
	feed_close(&feed);
}

static void cut(int fd, void *cuts)
{
	int listening = 0;

	getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){ sizeof(listening) });
	if (!listening && !shutdown(fd, SHUT_RDWR))
		++*(int *)cuts;
}

/* The control link is cut at every turn of the loop that a completion or a few commands mark. */
static void recovery_survives_a_breaking_control_link(struct end *end)
{
	const bool cutter = end->rank == case_of(end)->number;
	uint64_t commands = 0;
	struct feed feed;
	int cuts = 0;
	bool progress;

	feed_open(end, &feed);
	feed_arm(&feed, "down a:mlx5_0");
	stream_allow(feed.stream, 24);
	guarded_while(!stream_idle(feed.stream)) {
		const uint64_t now = cutter ? sim_count(end, "*").commands : 0;

		if (now != commands)
			for_each_socket(cut, &cuts);
		commands = now;
		check_ok(stream_poll(feed.stream, &progress));
	}
	assert_true(!cutter || cuts >= 2);
	assert_true(port_has_carried_data(end, "a:mlx5_1"));
	feed_close(&feed);
}

/* Aborts once recovery has made this many control commands, or has finished. */
static void abort_in_recovery(struct end *end, uint64_t commands)
{
	struct feed feed;
	nccl_result_t result = NCCL_SUCCESS;
	bool progress, stop = true;

	feed_open(end, &feed);
	fault_together(end, "down a:mlx5_0");
	commands += sim_count(end, "*").commands;
	stream_allow(feed.stream, 4);
	if (end->rank == case_of(end)->number) {
		guarded_while(sim_count(end, "*").commands < commands && !stream_idle(feed.stream))
			check_ok(stream_poll(feed.stream, &progress));
		tell(end, !end->rank, &stop, sizeof(stop));
	} else {
		guarded_while(!try_hear(end, !end->rank, &stop, sizeof(stop)))
			result = result ? result : stream_poll(feed.stream, &progress);
	}
	stream_free(feed.stream);
	side_close(&feed.side);
	fault_together(end, "up a:mlx5_0");
}

static void an_abort_may_come_at_any_point_of_recovery(struct end *end)
{
	for (uint64_t commands = 0; commands <= 20; commands += 4) {
		check_ok(rw_net_init(&end->net));
		abort_in_recovery(end, commands);
		check_ok(rw_net_finalize(&end->net));
		assert_int_equal(sim_count(end, NULL).live_qps, 0);
	}
}

static void post_messages(struct side *side, const struct buffer *buffer, void **requests)
{
	for (size_t i = 0; i < MESSAGES; i++) {
		if (side->sends)
			pattern_fill(buffer->view + i * MESSAGE, MESSAGE, i);
		requests[i] = (side->sends ? side_send : side_recv)(side, buffer, i * MESSAGE,
								    MESSAGE, 0);
	}
}

static void finish_messages(struct side *side, const struct buffer *buffer, void **requests)
{
	for (size_t i = 0; i < MESSAGES; i++) {
		side_finish(side, requests[i], NULL);
		pattern_check(buffer->view + i * MESSAGE, MESSAGE, i);
	}
}

/* The last acknowledgement is lost, and the receiver, which has everything, is gone. */
static void a_closed_receiver_has_left_its_count(struct end *end)
{
	void *requests[MESSAGES];
	struct buffer buffer;
	struct feed feed;

	feed_open(end, &feed);
	buffer = buffer_new(&feed.side, HOST_MEMORY, MESSAGES * MESSAGE);
	fault_together(end, "drop a:mlx5_0 what=acks dir=in after=800K");
	post_messages(&feed.side, &buffer, requests);
	finish_messages(&feed.side, &buffer, requests);
	assert_true(!feed.side.sends || sim_count(end, "*").packets_dropped);
	buffer_free(&feed.side, &buffer);
	stream_free(feed.stream);
	side_close(&feed.side);
}

enum {
	SENDER_IDLE = 1,
	RECEIVER_IDLE = 2
};

/* An idle end makes no call from its last post until all the data is in the receiver's memory. */
static void recovery_needs_no_calls(struct end *end)
{
	const struct fault_case *test = case_of(end);
	const bool idle = test->number & (end->rank ? RECEIVER_IDLE : SENDER_IDLE);
	void *requests[MESSAGES];
	struct buffer buffer;
	struct feed feed;

	feed_open(end, &feed);
	buffer = buffer_new(&feed.side, HOST_MEMORY, MESSAGES * MESSAGE);
	feed_arm(&feed, test->fault);
	if (feed.side.sends)
		barrier(end);
	post_messages(&feed.side, &buffer, requests);
	if (!feed.side.sends)
		barrier(end);
	for (size_t i = 0; idle && i < MESSAGES; i++)
		wait_until(pattern_span(buffer.view + i * MESSAGE, MESSAGE, i) == MESSAGE);
	if (!idle)
		finish_messages(&feed.side, &buffer, requests);
	barrier(end);
	if (idle)
		finish_messages(&feed.side, &buffer, requests);
	assert_int_equal(sim_count(end, "*").faults_fired, 1);
	buffer_free(&feed.side, &buffer);
	feed_close(&feed);
}

#define THREE_NICS ON_BOTH("nic mlx5_{n} count=3\n")
#define GPU .traffic.memory = GPU_PEERMEM

const struct fault_case moment_cases[] = {
	FAULT_CASE(set_up_survives, "the only port is down", ONE_NIC,
		   .fault = "down b:mlx5_0 gid_shift=2 for=1s", .port = "b:mlx5_0"),
	FAULT_CASE(set_up_survives, "the only port is silent", ONE_IB_NIC, SHORT_RETRIES,
		   .fault = "drop a:mlx5_0 for=1s", .port = "a:mlx5_0"),
	FAULT_CASE(set_up_survives, "the port is down for good", TWO_NICS, .fault = "down a:mlx5_0",
		   .port = "a:mlx5_1"),
	FAULT_CASE(set_up_survives, "the port fails under the probe", TWO_IB_NICS,
		   .fault = "down b:mlx5_0 after=1", .port = "b:mlx5_1"),
	FAULT_CASE(set_up_survives, "a fused port is down", TWO_NICS, .fused = { 2, 2 },
		   .fault = "down b:mlx5_0", .port = "b:mlx5_1"),
	FAULT_CASE(set_up_survives, "the NIC dies under the probe", TWO_NICS,
		   .fault = "fatal b:mlx5_0 after=1", .port = "b:mlx5_1"),

	FAULT_CASE(a_flush_survives, "a failed read", ONE_NIC, GPU, .fault = "error b:mlx5_0 12",
		   .number = 1),
	FAULT_CASE(a_flush_survives, "a flap that moves the GID", ONE_NIC, SHORT_RETRIES, GPU,
		   .fault = "down b:mlx5_0 gid_shift=2 for=1s"),
	FAULT_CASE(a_flush_survives, "a flap of a fused port", TWO_IB_NICS, SHORT_RETRIES, GPU,
		   .fused = { 2, 2 }, .fault = "down b:mlx5_1 lid=90 for=1s"),
	FAULT_CASE(a_flush_survives, "the death of its NIC", TWO_NICS, GPU,
		   .fault = "fatal b:mlx5_0"),
	FAULT_CASE(a_flush_survives, "a port that stays down", TWO_IB_NICS, GPU,
		   .fault = "down b:mlx5_0"),
	FAULT_CASE(a_flush_survives, "a fused port that stays silent", TWO_NICS, GPU,
		   .fused = { 2, 2 }, .fault = "drop b:mlx5_1"),
	FAULT_CASE(a_flush_that_cannot_be_done_is_an_error, "the only NIC is dead", ONE_NIC,
		   "NCCL_RAILWEAVE_GRACE_SECONDS=8", GPU, .fault = "fatal b:mlx5_0"),
	FAULT_CASE(a_flush_that_cannot_be_done_is_an_error, "no port may be borrowed", TWO_NICS,
		   SHORT_RETRIES "NCCL_RAILWEAVE_GRACE_SECONDS=8 NCCL_RAILWEAVE_BORROW=none", GPU,
		   .fault = "down b:mlx5_0"),

	FAULT_CASE(recovery_survives_its_spare, "failing under its probe", THREE_NICS,
		   .fault = "down a:mlx5_0", .second_fault = "down a:mlx5_1 after=1",
		   .other_port = "a:mlx5_1", .port = "a:mlx5_2"),
	FAULT_CASE(recovery_survives_its_spare, "failing under the resent data", THREE_NICS,
		   .fault = "drop b:mlx5_0", .second_fault = "drop b:mlx5_1 what=acks after=20K",
		   .other_port = "b:mlx5_1", .port = "b:mlx5_2"),
	FAULT_CASE(recovery_survives, "the only port fails again at once", ONE_NIC, SHORT_RETRIES,
		   .fault = "down a:mlx5_0 for=400ms",
		   .second_fault = "down b:mlx5_0 after=180K for=400ms times=3",
		   .port = "a:mlx5_0"),
	FAULT_CASE(recovery_survives_a_breaking_control_link, "cut at the sender", TWO_NICS,
		   .number = 0),
	FAULT_CASE(recovery_survives_a_breaking_control_link, "cut at the receiver", TWO_NICS,
		   .number = 1),

	FAULT_CASE(an_abort_may_come_at_any_point_of_recovery, "the sender's", TWO_NICS,
		   .oldest_abi = 11, .own_init = true, .number = 0),
	FAULT_CASE(an_abort_may_come_at_any_point_of_recovery, "the receiver's", TWO_NICS,
		   .oldest_abi = 11, .own_init = true, .number = 1, GPU),
	FAULT_CASE(a_closed_receiver_has_left_its_count, "one port", ONE_NIC),

	FAULT_CASE(recovery_needs_no_calls, "from the sender", TWO_NICS,
		   .fault = "drop a:mlx5_0 dir=out", .number = SENDER_IDLE),
	FAULT_CASE(recovery_needs_no_calls, "from the receiver", TWO_NICS,
		   .fault = "drop b:mlx5_0 dir=in", .number = RECEIVER_IDLE),
	FAULT_CASE(recovery_needs_no_calls, "from either", TWO_IB_NICS, .fault = "down b:mlx5_0",
		   .number = SENDER_IDLE | RECEIVER_IDLE),
	FAULT_CASE(recovery_needs_no_calls, "from either, on one port", ONE_NIC, SHORT_RETRIES,
		   .fault = "down a:mlx5_0 gid_shift=2 for=1s",
		   .number = SENDER_IDLE | RECEIVER_IDLE),
	{ NULL },
};
