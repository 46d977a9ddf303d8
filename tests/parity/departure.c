/*
 * A peer that is killed, or closes its end. NCCL's transport learns of it only when the NIC runs
 * out of retries, and a job may use that time to call ncclCommShrink.
 */
#include <signal.h>

#include "parity/parity.h"

/* With NCCL's defaults: 8 tries of 4.096 us x 2^20 each. */
#define RETRY_BUDGET (8 * (4096ULL << 20))

/* Far from that, and at SLOW_CLOCK far from what a busy machine adds. */
#define SOON (RETRY_BUDGET / 3)
#define SLOW_CLOCK "clock 2"
#define FAST_CLOCK "clock 100"

#define SIZE RW_KIB

struct survivor {
	struct side side;
	struct buffer buffer;
	void *request;
	uint64_t left_at; /* no later than the peer left */
};

/* Leaves a sender that survives with an offer in hand, without which isend takes nothing. */
static void connect_ends(struct end *end, struct survivor *self)
{
	struct side *side = &self->side;

	*side = side_open(end, 0);
	self->buffer = buffer_new(side, HOST_MEMORY, 2 * SIZE);
	if (side->sends || !is_victim(end)) {
		side_move(side, &self->buffer, 0, SIZE, 1);
	} else {
		void *first = side_recv(side, &self->buffer, 0, SIZE, 0);

		side_recv(side, &self->buffer, SIZE, SIZE, 0);
		side_finish(side, first, NULL);
		end->sim->wait_idle();
	}
	fault_together(end, SLOW_CLOCK);
	self->left_at = test_now();
	barrier(end);
}

static void disconnect(struct survivor *self)
{
	buffer_free(&self->side, &self->buffer);
	side_close(&self->side);
}

static void await_departure(struct end *end)
{
	wait_until(!sim_count(end, victim_port(end, 0)).live_qps);
}

/* One call, which must give a request. */
static void post(struct survivor *self)
{
	const struct side *side = &self->side;
	void *data = self->buffer.data, *mr = self->buffer.mr;

	self->request = NULL;
	if (side->sends)
		check_ok(rw_net_isend(side->net, side->comm, data, SIZE, 0, mr, &self->request));
	else
		check_ok(rw_net_irecv(side->net, side->comm, 1, &data, &(size_t){ SIZE },
				      &(int){ 0 }, &mr, &self->request));
	check(self->request, "the post was not taken");
}

static uint64_t time_since_departure(const struct survivor *self)
{
	return test_now() - self->left_at;
}

static uint64_t time_to_error(struct survivor *self)
{
	check_gives(side_try_finish(&self->side, self->request, NULL), NCCL_REMOTE_ERROR);
	return time_since_departure(self);
}

static uint64_t expect_late_error(struct survivor *self)
{
	uint64_t time;

	give_fault(self->side.end, FAST_CLOCK);
	time = time_to_error(self);
	check(time >= RETRY_BUDGET, "the error came after only %.1f s", rw_seconds(time));
	return time;
}

static void outlive_peer(struct end *end, struct survivor *self)
{
	connect_ends(end, self);
	if (is_victim(end))
		signal_end(end, end->rank, SIGKILL);
	await_departure(end);
	post(self);
}

static void a_killed_peer_is_logged_at_once_and_an_error_later(struct end *end)
{
	struct survivor self;
	uint64_t logged;

	outlive_peer(end, &self);
	if (is_nccl(end)) {
		print_outcome("error after %.0f s", rw_seconds(expect_late_error(&self)));
	} else {
		guarded_while(!logs_find(end->rank, NCCL_LOG_WARN, "has exited or was killed"))
			assert_false(side_is_done(&self.side, self.request, NULL));
		logged = time_since_departure(&self);
		assert_in_range(logged, 0, SOON);
		print_outcome("warning after %.0f s, error after %.0f s", rw_seconds(logged),
			      rw_seconds(expect_late_error(&self)));
	}
	disconnect(&self);
}

static void a_setting_makes_the_error_immediate(struct end *end)
{
	struct survivor self;
	uint64_t time;

	outlive_peer(end, &self);
	if (is_nccl(end)) {
		time = expect_late_error(&self);
	} else {
		time = time_to_error(&self);
		assert_in_range(time, 0, SOON);
		expect_warnings(end->rank, "has exited or was killed", 1);
	}
	print_outcome("error after %.0f s", rw_seconds(time));
	disconnect(&self);
}

static void a_post_after_the_far_end_has_closed_is_taken(struct end *end)
{
	struct survivor self;

	connect_ends(end, &self);
	if (is_victim(end)) {
		disconnect(&self);
	} else {
		await_departure(end);
		test_sleep(200 * RW_MSEC); /* for the news to arrive */
		post(&self);
		print_outcome("takes the post; error from test after %.0f s",
			      rw_seconds(expect_late_error(&self)));
		disconnect(&self);
	}
	barrier(end);
}

const struct fault_case departure_cases[] = {
	AT_EITHER_END(a_killed_peer_is_logged_at_once_and_an_error_later, "a death", ONE_NIC,
		      ONE_NIC, ""),
	AT_EITHER_END(a_setting_makes_the_error_immediate, "a death", ONE_NIC, ONE_NIC,
		      NO_EXIT_DELAY),
	AT_EITHER_END(a_post_after_the_far_end_has_closed_is_taken, "a close", ONE_NIC, ONE_NIC,
		      ""),
	{ NULL },
};
