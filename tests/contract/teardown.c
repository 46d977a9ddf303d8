/* Closing, and NCCL's abort: deregister, free and close, with requests still open. */
#include <signal.h>

#include "contract/contract.h"

static struct stream *new_stream(struct side *side)
{
	const struct traffic traffic = { .slot = 128 * RW_KIB,
					 .least = RW_KIB,
					 .memory = bed_memory(side->end) };

	return stream_new(side, &traffic);
}

static void abort_side(struct side *side, struct stream *stream)
{
	stream_free(stream);
	side_close(side);
}

/* After a set-up error NCCL closes what it never got. */
static void null_comms_and_handles_can_be_released(struct end *end)
{
	struct side side = bed_open(end);

	check_ok(rw_net_close_send(&end->net, NULL));
	check_ok(rw_net_close_recv(&end->net, NULL));
	check_ok(rw_net_dereg_mr(&end->net, side.comm, NULL));
	prove(&side);
	side_close(&side);
}

static void close_before_the_peer_tests(struct end *end, int first)
{
	struct side side = bed_open(end);
	struct buffer buffer = buffer_new(&side, HOST_MEMORY, 8 * RW_KIB);
	void *request;

	prove(&side);
	if (side.sends)
		pattern_fill(buffer.view, buffer.size, 1);
	request = (side.sends ? side_send : side_recv)(&side, &buffer, 0, buffer.size, 0);
	if (end->rank != first)
		barrier(end);
	side_finish(&side, request, NULL);
	pattern_check(buffer.view, buffer.size, 1);
	buffer_free(&side, &buffer);
	side_close(&side);
	if (end->rank == first) {
		check_ok(rw_net_finalize(&end->net));
		barrier(end);
		check_ok(rw_net_init(&end->net));
	}
}

static void a_receive_finishes_after_its_sender_has_gone(struct end *end)
{
	close_before_the_peer_tests(end, 0);
}

static void a_send_finishes_after_its_receiver_has_gone(struct end *end)
{
	close_before_the_peer_tests(end, 1);
}

/* Stops with requests open at both ends: receives that the last sends have not filled. */
static struct stream *leave_work_in_flight(struct side *side)
{
	struct stream *stream = new_stream(side);
	const uint64_t open = side->sends ? 1 : 8;
	bool progress;

	check_ok(stream_run(stream, 8));
	stream_allow(stream, open);
	guarded_while(stream->driver.posted.steps < 8 + open)
		check_ok(stream_poll(stream, &progress));
	barrier(side->end);
	return stream;
}

static void both_ends_abort_quietly_in_any_order(struct end *end)
{
	const int dev = bed_device(end);

	for (int first = 0; first < 3; first++) {
		struct side side = side_open(end, dev);
		struct stream *stream = leave_work_in_flight(&side);

		if (end->rank == !first && first < 2)
			barrier(end);
		abort_side(&side, stream);
		if (end->rank == first)
			barrier(end);
	}
	prove_device(end, dev);
}

/* The survivor goes on calling. It may get an error, but never wrong data. */
static void abort_under_a_busy_peer(struct end *end, int dev, int aborting)
{
	struct side side = side_open(end, dev);
	struct stream *stream = new_stream(&side);
	nccl_result_t result = NCCL_SUCCESS;
	bool progress, gone = true;

	stream_allow(stream, UINT32_MAX);
	if (end->rank == aborting) {
		guarded_while(stream->driver.done.steps < 10)
			check_ok(stream_poll(stream, &progress));
		abort_side(&side, stream);
		tell(end, side.peer, &gone, sizeof(gone));
		return;
	}
	guarded_while(!try_hear(end, side.peer, &gone, sizeof(gone)))
		result = result ? result : stream_poll(stream, &progress);
	abort_side(&side, stream);
}

static void an_abort_under_a_busy_peer_spares_other_connections(struct end *end)
{
	const int dev = bed_device(end);
	struct side neighbour = side_open(end, dev);

	for (int aborting = 0; aborting < 2; aborting++) {
		abort_under_a_busy_peer(end, dev, aborting);
		prove(&neighbour);
	}
	side_close(&neighbour);
}

/* The sender holds the buffer's address and key, and uses them only after deregMr. */
static void nothing_lands_in_memory_that_was_deregistered(struct end *end)
{
	struct side side = bed_open(end);
	struct buffer buffer = buffer_new(&side, HOST_MEMORY, 8 * RW_KIB);
	void *request = NULL;

	prove(&side);
	if (side.sends) {
		barrier(end);
		wait_until(rw_net_isend(side.net, side.comm, buffer.data, buffer.size, 0, buffer.mr,
					&request) ||
			   request);
		real_sleep(5 * RW_MSEC);
		barrier(end);
	} else {
		side_recv(&side, &buffer, 0, buffer.size, 0);
		check_ok(rw_net_dereg_mr(side.net, side.comm, buffer.mr));
		buffer.mr = NULL;
		blank_fill(buffer.view, buffer.size);
		barrier(end);
		barrier(end);
		blank_check(buffer.view, buffer.size);
	}
	buffer_free(&side, &buffer);
	side_close(&side);
}

static void abort_after_signal(struct end *end, int survivor, int signal)
{
	struct side side = bed_open(end);
	struct stream *stream = leave_work_in_flight(&side);

	if (end->rank == survivor)
		signal_end(end, side.peer, signal);
	else
		barrier(end);
	abort_side(&side, stream);
	check_ok(rw_net_finalize(&end->net));
	if (end->rank == survivor && signal == SIGSTOP) {
		signal_end(end, side.peer, SIGCONT);
		barrier(end);
	}
	check_ok(rw_net_init(&end->net));
}

static void closing_does_not_wait_for_a_stopped_peer(struct end *end)
{
	abort_after_signal(end, 0, SIGSTOP);
	abort_after_signal(end, 1, SIGSTOP);
}

static void closing_does_not_wait_for_a_dead_receiver(struct end *end)
{
	abort_after_signal(end, 0, SIGKILL);
}

static void closing_does_not_wait_for_a_dead_sender(struct end *end)
{
	abort_after_signal(end, 1, SIGKILL);
}

static void waiting_for_a_peer_that_has_closed_is_an_error(struct end *end)
{
	const int dev = bed_device(end);

	for (int closing = 0; closing < 2; closing++) {
		struct side side = side_open(end, dev);
		struct stream *stream = stream_new(&side, &(struct traffic){ .slot = 64 });

		check_ok(stream_run(stream, 4));
		if (end->rank != closing)
			check_gives(stream_run(stream, 1), NCCL_REMOTE_ERROR);
		abort_side(&side, stream);
	}
}

const struct contract_case teardown_cases[] = {
	CONTRACT_CASE(null_comms_and_handles_can_be_released),
	CONTRACT_CASE(a_receive_finishes_after_its_sender_has_gone),
	CONTRACT_CASE(a_send_finishes_after_its_receiver_has_gone),
	CONTRACT_CASE(both_ends_abort_quietly_in_any_order, MOVES_DATA),
	CONTRACT_CASE(an_abort_under_a_busy_peer_spares_other_connections, MOVES_DATA | MAY_WARN),
	CONTRACT_CASE(nothing_lands_in_memory_that_was_deregistered, MAY_WARN),
	CONTRACT_CASE(closing_does_not_wait_for_a_stopped_peer, PROCESSES),
	CONTRACT_CASE(closing_does_not_wait_for_a_dead_receiver, PROCESSES | MAY_WARN),
	CONTRACT_CASE(closing_does_not_wait_for_a_dead_sender, PROCESSES | MAY_WARN),
	CONTRACT_CASE(waiting_for_a_peer_that_has_closed_is_an_error, MAY_WARN,
		      .env = NO_EXIT_DELAY, .beyond_nccl = "waits for ever"),
	{ NULL },
};
