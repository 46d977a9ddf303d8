/* Outages of the only port that outlast the usual grace period of 120 s. */
#include "parity/parity.h"

#define STEPS 32

static void end_outage(struct end *end)
{
	const char *port = victim_port(end, 0);

	fault_together(end, "clock 10");
	if (is_victim(end)) {
		assert_true(port_is_down(end, port));
		give_fault(end, "up %s", port);
	}
	barrier(end);
}

/* The receiver is writing a checkpoint. */
static void an_outage_that_holds_nothing_up_is_no_error(struct end *end)
{
	struct feed feed;

	feed_open(end, &feed);
	if (is_victim(end))
		give_fault(end, "down %s", victim_port(end, 0));
	fault_together(end, "clock 100");
	stream_allow(feed.stream, STEPS);
	if (feed.side.sends) {
		const uint64_t posted = feed.stream->driver.posted.steps;

		feed_poll_for(&feed, 200 * RW_SEC);
		assert_string_equal(feed.stream->driver.call, "isend");
		assert_int_equal(feed.stream->driver.posted.steps, posted);
	}
	end_outage(end);
	check_ok(streams_drain(&feed.stream, 1));
	if (end->rank == 0)
		print_outcome("goes on");
	feed_close(&feed);
}

/* With no timer, a NIC never sends a lost packet again. So NCCL's transport need not go on. */
static void a_timeout_of_0_waits_for_ever(struct end *end)
{
	const char *port = victim_port(end, 0);
	struct feed feed;
	bool progress;

	feed_open(end, &feed);
	if (is_victim(end))
		give_fault(end, "down %s after=150001", port);
	barrier(end);
	stream_allow(feed.stream, STEPS);
	guarded_while(!port_is_down(end, port))
		check_ok(stream_poll(feed.stream, &progress));
	fault_together(end, "clock 400");
	feed_poll_for(&feed, 600 * RW_SEC);
	assert_false(stream_idle(feed.stream));
	assert_true(sim_count(end, "*").packets_dropped);
	end_outage(end);
	if (is_nccl(end)) {
		fault_together(end, "clock 400");
		feed_poll_for(&feed, 120 * RW_SEC);
	} else {
		check_ok(streams_drain(&feed.stream, 1));
	}
	if (end->rank == 0)
		print_outcome(stream_idle(feed.stream)
				      ? "goes on when the port returns"
				      : "no error, but still stalled 120 s after the port returns");
	feed_close(&feed);
}

const struct fault_case outage_cases[] = {
	FAULT_CASE(an_outage_that_holds_nothing_up_is_no_error, "200 s", ONE_NIC),
	FAULT_CASE(a_timeout_of_0_waits_for_ever, "600 s", ONE_NIC, "NCCL_IB_TIMEOUT=0"),
	{ NULL },
};
