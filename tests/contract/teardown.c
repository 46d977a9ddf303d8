/* Closing, and NCCL's abort: deregister, free and close, with requests still open. */
#include <signal.h>

#include "contract/contract.h"

static struct rw_stream *new_stream(struct rw_side *side)
{
	const struct rw_traffic traffic = { .slot = 128 * RW_KIB,
					    .least = RW_KIB,
					    .memory = rw_bed_memory(side->end) };

	return rw_stream_new(side, &traffic);
}

static void abort_side(struct rw_side *side, struct rw_stream *stream)
{
	rw_stream_free(stream);
	rw_side_close(side);
}

/* After a set-up error NCCL closes what it never got. */
static void null_comms_and_handles_can_be_released(struct rw_end *end)
{
	struct rw_side side = rw_bed_open(end);

	rw_ok(rw_net_close_send(&end->net, NULL));
	rw_ok(rw_net_close_recv(&end->net, NULL));
	rw_ok(rw_net_dereg_mr(&end->net, side.comm, NULL));
	rw_prove(&side);
	rw_side_close(&side);
}

static void close_before_the_peer_tests(struct rw_end *end, int first)
{
	struct rw_side side = rw_bed_open(end);
	struct buffer buffer = rw_buffer_new(&side, RW_HOST_MEMORY, 8 * RW_KIB);
	void *request;

	rw_prove(&side);
	if (side.sends)
		rw_pattern_fill(buffer.view, buffer.size, 1);
	request = (side.sends ? rw_post_send : rw_post_recv)(&side, &buffer, 0, buffer.size, 0);
	if (end->rank != first)
		rw_barrier(end);
	rw_finish(&side, request, NULL);
	rw_pattern_check(buffer.view, buffer.size, 1);
	rw_buffer_free(&side, &buffer);
	rw_side_close(&side);
	if (end->rank == first) {
		rw_ok(rw_net_finalize(&end->net));
		rw_barrier(end);
		rw_ok(rw_net_init(&end->net));
	}
}

static void a_receive_finishes_after_its_sender_has_gone(struct rw_end *end)
{
	close_before_the_peer_tests(end, 0);
}

static void a_send_finishes_after_its_receiver_has_gone(struct rw_end *end)
{
	close_before_the_peer_tests(end, 1);
}

/* Stops with requests open at both ends: receives that the last sends have not filled. */
static struct rw_stream *leave_work_in_flight(struct rw_side *side)
{
	struct rw_stream *stream = new_stream(side);
	const uint64_t open = side->sends ? 1 : 8;
	bool progress;

	rw_ok(rw_stream_run(stream, 8));
	rw_stream_allow(stream, open);
	rw_while(stream->driver.posted.steps < 8 + open)
		rw_ok(rw_stream_poll(stream, &progress));
	rw_barrier(side->end);
	return stream;
}

static void both_ends_abort_quietly_in_any_order(struct rw_end *end)
{
	const int dev = rw_bed_device(end);

	for (int first = 0; first < 3; first++) {
		struct rw_side side = rw_side_open(end, dev);
		struct rw_stream *stream = leave_work_in_flight(&side);

		if (end->rank == !first && first < 2)
			rw_barrier(end);
		abort_side(&side, stream);
		if (end->rank == first)
			rw_barrier(end);
	}
	rw_prove_device(end, dev);
}

/* The survivor goes on calling. It may get an error, but never wrong data. */
static void abort_under_a_busy_peer(struct rw_end *end, int dev, int aborting)
{
	struct rw_side side = rw_side_open(end, dev);
	struct rw_stream *stream = new_stream(&side);
	nccl_result_t result = NCCL_SUCCESS;
	bool progress, gone = true;

	rw_stream_allow(stream, UINT32_MAX);
	if (end->rank == aborting) {
		rw_while(stream->driver.done.steps < 10)
			rw_ok(rw_stream_poll(stream, &progress));
		abort_side(&side, stream);
		rw_tell(end, side.peer, &gone, sizeof(gone));
		return;
	}
	rw_while(!rw_try_hear(end, side.peer, &gone, sizeof(gone)))
		result = result ? result : rw_stream_poll(stream, &progress);
	abort_side(&side, stream);
}

static void an_abort_under_a_busy_peer_spares_other_connections(struct rw_end *end)
{
	const int dev = rw_bed_device(end);
	struct rw_side neighbour = rw_side_open(end, dev);

	for (int aborting = 0; aborting < 2; aborting++) {
		abort_under_a_busy_peer(end, dev, aborting);
		rw_prove(&neighbour);
	}
	rw_side_close(&neighbour);
}

/* The sender holds the buffer's address and key, and uses them only after deregMr. */
static void nothing_lands_in_memory_that_was_deregistered(struct rw_end *end)
{
	struct rw_side side = rw_bed_open(end);
	struct buffer buffer = rw_buffer_new(&side, RW_HOST_MEMORY, 8 * RW_KIB);
	void *request = NULL;

	rw_prove(&side);
	if (side.sends) {
		rw_barrier(end);
		rw_wait_until(rw_net_isend(side.net, side.comm, buffer.data, buffer.size, 0,
					   buffer.mr, &request) ||
			      request);
		rw_real_sleep(5 * RW_MSEC);
		rw_barrier(end);
	} else {
		rw_post_recv(&side, &buffer, 0, buffer.size, 0);
		rw_ok(rw_net_dereg_mr(side.net, side.comm, buffer.mr));
		buffer.mr = NULL;
		rw_blank_fill(buffer.view, buffer.size);
		rw_barrier(end);
		rw_barrier(end);
		rw_blank_check(buffer.view, buffer.size);
	}
	rw_buffer_free(&side, &buffer);
	rw_side_close(&side);
}

static void abort_after_signal(struct rw_end *end, int survivor, int signal)
{
	struct rw_side side = rw_bed_open(end);
	struct rw_stream *stream = leave_work_in_flight(&side);

	if (end->rank == survivor)
		rw_signal_end(end, side.peer, signal);
	else
		rw_barrier(end);
	abort_side(&side, stream);
	rw_ok(rw_net_finalize(&end->net));
	if (end->rank == survivor && signal == SIGSTOP) {
		rw_signal_end(end, side.peer, SIGCONT);
		rw_barrier(end);
	}
	rw_ok(rw_net_init(&end->net));
}

static void closing_does_not_wait_for_a_stopped_peer(struct rw_end *end)
{
	abort_after_signal(end, 0, SIGSTOP);
	abort_after_signal(end, 1, SIGSTOP);
}

static void closing_does_not_wait_for_a_dead_receiver(struct rw_end *end)
{
	abort_after_signal(end, 0, SIGKILL);
}

static void closing_does_not_wait_for_a_dead_sender(struct rw_end *end)
{
	abort_after_signal(end, 1, SIGKILL);
}

static void waiting_for_a_peer_that_has_closed_is_an_error(struct rw_end *end)
{
	const int dev = rw_bed_device(end);

	for (int closing = 0; closing < 2; closing++) {
		struct rw_side side = rw_side_open(end, dev);
		struct rw_stream *stream = rw_stream_new(&side, &(struct rw_traffic){ .slot = 64 });

		rw_ok(rw_stream_run(stream, 4));
		if (end->rank != closing)
			rw_gives(rw_stream_run(stream, 1), NCCL_REMOTE_ERROR);
		abort_side(&side, stream);
	}
}

const struct rw_case rw_teardown_cases[] = {
	RW_CASE(null_comms_and_handles_can_be_released),
	RW_CASE(a_receive_finishes_after_its_sender_has_gone),
	RW_CASE(a_send_finishes_after_its_receiver_has_gone),
	RW_CASE(both_ends_abort_quietly_in_any_order, RW_MOVES_DATA),
	RW_CASE(an_abort_under_a_busy_peer_spares_other_connections, RW_MOVES_DATA | RW_MAY_WARN),
	RW_CASE(nothing_lands_in_memory_that_was_deregistered, RW_MAY_WARN),
	RW_CASE(closing_does_not_wait_for_a_stopped_peer, RW_PROCESSES),
	RW_CASE(closing_does_not_wait_for_a_dead_receiver, RW_PROCESSES | RW_MAY_WARN),
	RW_CASE(closing_does_not_wait_for_a_dead_sender, RW_PROCESSES | RW_MAY_WARN),
	RW_CASE(waiting_for_a_peer_that_has_closed_is_an_error, RW_MAY_WARN,
		.beyond_nccl = "waits for ever"),
	{ NULL },
};
