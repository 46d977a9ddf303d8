/* listen, connect and accept. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "contract/contract.h"

#define POLLS 200
#define MOST_PENDING 128

/* One side of a connection in the making, polled as NCCL's service thread polls it. */
struct attempt {
	struct side side;
	int dev;
	void *listener;
	char handle[NCCL_HANDLE_BYTES];
};

static void begin(struct end *end, int dev, struct attempt *attempt)
{
	*attempt = (struct attempt){
		.side = { .end = end, .net = &end->net, .peer = !end->rank, .sends = !end->rank },
		.dev = dev,
	};
	if (attempt->side.sends) {
		hear(end, 1, attempt->handle, NCCL_HANDLE_BYTES);
	} else {
		check_ok(rw_net_listen(&end->net, dev, attempt->handle, &attempt->listener));
		tell(end, 0, attempt->handle, NCCL_HANDLE_BYTES);
	}
}

static bool poll_attempt(struct attempt *attempt)
{
	struct side *side = &attempt->side;

	if (!side->comm && side->sends)
		check_ok(rw_net_connect(side->net, attempt->dev, attempt->handle, &side->comm));
	else if (!side->comm)
		check_ok(rw_net_accept(side->net, attempt->listener, &side->comm));
	return side->comm;
}

static void close_listener(struct attempt *attempt)
{
	if (attempt->listener)
		check_ok(rw_net_close_listen(attempt->side.net, attempt->listener));
	attempt->listener = NULL;
}

static void complete_and_prove(struct attempt *attempt)
{
	wait_until(poll_attempt(attempt));
	close_listener(attempt);
	prove(&attempt->side);
	side_close(&attempt->side);
}

static void one_thread_can_connect_a_device_to_itself(struct end *end)
{
	const int dev = bed_device(end);
	struct side sides[2];

	check_ok(side_try_loop(end, dev, dev, sides));
	prove_all(sides, 2);
	side_close(&sides[0]);
	side_close(&sides[1]);
}

static void accept_does_not_wait_for_the_sender(struct end *end)
{
	struct attempt attempt;

	begin(end, bed_device(end), &attempt);
	for (int i = 0; i < POLLS && end->rank == 1; i++)
		assert_false(poll_attempt(&attempt));
	barrier(end);
	complete_and_prove(&attempt);
}

static void connect_does_not_wait_for_a_stopped_receiver(struct end *end)
{
	struct attempt attempt;

	begin(end, bed_device(end), &attempt);
	if (end->rank == 0) {
		signal_end(end, 1, SIGSTOP);
		for (int i = 0; i < POLLS; i++)
			poll_attempt(&attempt);
		signal_end(end, 1, SIGCONT);
	}
	barrier(end);
	complete_and_prove(&attempt);
}

/* The two ends poll in opposite orders. Each connection's data is its own. */
static void many_connections_can_be_pending_at_once(struct end *end)
{
	const int count = amount(end, MOST_PENDING), dev = bed_device(end);
	struct attempt *attempts = test_alloc(MOST_PENDING * sizeof(*attempts));
	struct side sides[MOST_PENDING];
	int made = 0;

	for (int i = 0; i < count; i++)
		begin(end, dev, &attempts[i]);
	guarded_while(made < count) {
		made = 0;
		for (int i = 0; i < count; i++)
			made += poll_attempt(&attempts[end->rank ? count - 1 - i : i]);
	}
	for (int i = 0; i < count; i++) {
		close_listener(&attempts[i]);
		sides[i] = attempts[i].side;
	}
	prove_all(sides, count);
	for (int i = 0; i < count; i++)
		side_close(&sides[i]);
	free(attempts);
}

/* Calls the table itself, to pass no place for a device handle. */
static void poll_without_device_handle(const struct rw_net *net, int dev, void *handle,
				       void *listener, void *comms[2])
{
	struct nccl_comm_config config = net->config;

	if (!comms[0] && net->abi >= 11)
		check_ok(net->table.v11->connect(net->context, dev, handle, &comms[0], NULL));
	else if (!comms[0] && net->abi == 10)
		check_ok(net->table.v10->connect(dev, &config, handle, &comms[0], NULL));
	else if (!comms[0] && net->abi >= 7)
		check_ok(net->table.v7->connect(dev, handle, &comms[0], NULL));
	else if (!comms[0])
		check_ok(net->table.v6->connect(dev, handle, &comms[0]));
	if (!comms[1] && net->abi >= 7)
		check_ok(net->table.v7->accept(listener, &comms[1], NULL));
	else if (!comms[1])
		check_ok(net->table.v6->accept(listener, &comms[1]));
}

static void the_handle_is_128_bytes_at_any_address(struct end *end)
{
	enum {
		MARGIN = 33
	};
	_Alignas(8) char theirs[NCCL_HANDLE_BYTES + 2 * MARGIN], ours[sizeof(theirs)];
	const int dev = bed_device(end);
	void *listener, *comms[2] = { NULL, NULL };

	blank_fill(theirs, sizeof(theirs));
	check_ok(rw_net_listen(&end->net, dev, theirs + MARGIN, &listener));
	memcpy(ours, theirs, sizeof(ours));
	blank_fill(theirs + MARGIN, NCCL_HANDLE_BYTES);
	guarded_while(!comms[0] || !comms[1])
		poll_without_device_handle(&end->net, dev, ours + MARGIN, listener, comms);
	blank_fill(ours + MARGIN, NCCL_HANDLE_BYTES);
	check_ok(rw_net_close_listen(&end->net, listener));
	check_ok(rw_net_close_send(&end->net, comms[0]));
	check_ok(rw_net_close_recv(&end->net, comms[1]));
	blank_check(theirs, sizeof(theirs));
	blank_check(ours, sizeof(ours));
}

/* With shared comms NCCL listens for every local rank, and connects once. */
static void listeners_that_nobody_uses_can_be_closed(struct end *end)
{
	const int dev = bed_device(end);
	struct attempt attempts[5];

	for (size_t i = 0; i < RW_ARRAY_SIZE(attempts); i++) {
		begin(end, dev, &attempts[i]);
		if (end->rank == 1 && i % 2)
			assert_false(poll_attempt(&attempts[i]));
	}
	for (size_t i = 0; i < RW_ARRAY_SIZE(attempts); i++) {
		if (i != 2)
			close_listener(&attempts[i]);
	}
	complete_and_prove(&attempts[2]);
}

static void a_listener_can_accept_more_than_once(struct end *end)
{
	struct side sides[3];
	struct attempt first;

	begin(end, bed_device(end), &first);
	for (size_t i = 0; i < RW_ARRAY_SIZE(sides); i++) {
		struct attempt attempt = first;

		wait_until(poll_attempt(&attempt));
		sides[i] = attempt.side;
		barrier(end);
	}
	prove_all(sides, RW_ARRAY_SIZE(sides));
	for (size_t i = 0; i < RW_ARRAY_SIZE(sides); i++)
		side_close(&sides[i]);
	close_listener(&first);
}

/* One thread polls both, and posts on the side that is ready first before it polls the other. */
static void a_side_can_post_before_the_other_has_its_comm(struct end *end)
{
	const struct traffic traffic = { .slot = 256 };
	struct attempt attempts[2] = { 0 };
	struct stream *streams[2] = { NULL, NULL };
	bool progress;

	for (int i = 0; i < 2; i++) {
		attempts[i].side = (struct side){ .end = end, .net = &end->net, .sends = !i };
		attempts[i].dev = bed_device(end);
	}
	check_ok(rw_net_listen(&end->net, attempts[1].dev, attempts[0].handle,
			       &attempts[1].listener));
	guarded_while(!streams[0] || !streams[1]) {
		for (int i = 0; i < 2; i++) {
			if (!streams[i] && poll_attempt(&attempts[i])) {
				streams[i] = stream_new(&attempts[i].side, &traffic);
				stream_allow(streams[i], 20);
			}
			if (streams[i])
				check_ok(stream_poll(streams[i], &progress));
		}
	}
	close_listener(&attempts[1]);
	check_ok(streams_drain(streams, 2));
	for (int i = 0; i < 2; i++) {
		stream_free(streams[i]);
		side_close(&attempts[i].side);
	}
}

/* Each attempt is dropped at another stage, with no call at all. */
/* Up to 2.26, NCCL polls two attempts for one shared comm, and each end keeps the first to return.
 */
static void accept_gives_only_what_connect_has_given(struct end *end)
{
	struct attempt dropped, kept;

	begin(end, bed_device(end), &dropped);
	begin(end, bed_device(end), &kept);
	if (end->rank == 0)
		assert_false(poll_attempt(&dropped));
	wait_until((end->rank == 1 && poll_attempt(&dropped)) || poll_attempt(&kept));
	for (int i = 0; end->rank == 1 && i < POLLS / 4; i++) {
		assert_false(poll_attempt(&dropped));
		real_sleep(RW_MSEC);
	}
	close_listener(&dropped);
	complete_and_prove(&kept);
}

static void abandon_attempts(struct end *end)
{
	const int dev = bed_device(end);

	for (int stage = 0; stage < 6; stage++) {
		const int polls = end->rank ? stage / 3 : stage % 3;
		struct attempt attempt;

		begin(end, dev, &attempt);
		for (int i = 0; i < polls && !poll_attempt(&attempt); i++)
			real_sleep(RW_MSEC);
		barrier(end);
		if (attempt.side.comm)
			side_close(&attempt.side);
	}
}

static void abandoned_connects_disturb_nothing(struct end *end)
{
	abandon_attempts(end);
	prove_device(end, bed_device(end));
}

/* Another context stays, so that the plugin cannot simply shut down. */
static void finalize_reclaims_abandoned_connects(struct end *end)
{
	struct end aborted = *end;
	struct census before;

	prove_device(end, bed_device(end));
	barrier(end);
	before = census_take(end);
	before.threads = INT32_MAX; /* idle workers leave in their own time */
	check_ok(rw_net_init(&aborted.net));
	abandon_attempts(&aborted);
	check_ok(rw_net_finalize(&aborted.net));
	census_expect(end, &before);
}

static void expect_connect_to_fail(struct end *end, int dev, void *handle)
{
	void *comm = NULL;

	wait_until(rw_net_connect(&end->net, dev, handle, &comm) || comm);
	assert_null(comm);
}

static void connecting_to_a_closed_listener_is_an_error(struct end *end)
{
	struct attempt attempt;

	begin(end, bed_device(end), &attempt);
	close_listener(&attempt);
	barrier(end);
	if (end->rank == 0)
		expect_connect_to_fail(end, attempt.dev, attempt.handle);
	barrier(end);
	prove_device(end, attempt.dev);
}

static void an_empty_handle_is_an_error(struct end *end)
{
	char handle[NCCL_HANDLE_BYTES] = { 0 };

	expect_connect_to_fail(end, bed_device(end), handle);
}

const struct contract_case connect_cases[] = {
	CONTRACT_CASE(one_thread_can_connect_a_device_to_itself, MOVES_DATA, .ends = 1),
	CONTRACT_CASE(accept_does_not_wait_for_the_sender),
	CONTRACT_CASE(connect_does_not_wait_for_a_stopped_receiver, PROCESSES),
	CONTRACT_CASE(many_connections_can_be_pending_at_once),
	CONTRACT_CASE(the_handle_is_128_bytes_at_any_address, .ends = 1),
	CONTRACT_CASE(listeners_that_nobody_uses_can_be_closed),
	CONTRACT_CASE(a_listener_can_accept_more_than_once),
	CONTRACT_CASE(a_side_can_post_before_the_other_has_its_comm, .ends = 1),
	CONTRACT_CASE(accept_gives_only_what_connect_has_given),
	CONTRACT_CASE(abandoned_connects_disturb_nothing, MAY_WARN),
	CONTRACT_CASE(finalize_reclaims_abandoned_connects, MAY_WARN, .oldest_abi = 11,
		      .beyond_nccl = "leaks their sockets"),
	CONTRACT_CASE(connecting_to_a_closed_listener_is_an_error, MAY_WARN, .env = NO_EXIT_DELAY,
		      .beyond_nccl = "goes on retrying"),
	CONTRACT_CASE(an_empty_handle_is_an_error, MAY_WARN, .ends = 1),
	{ NULL },
};
