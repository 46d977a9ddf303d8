/* A port that loses packets is left for a spare, and one that is only congested is not. */
#include <inttypes.h>

#include "determinism/record.h"
#include "determinism/scale.h"

#define STREAM_MESSAGE (64 * RW_KIB)
#define SLICE (200 * RW_MSEC)
#define TRIES 3
#define STARTS 160

struct stream {
	struct flow *flow;
	char home[16]; /* the port that loses packets */
};

static struct stream start_stream_at(const char *rate, int host, const char *percent,
				     const char *settings)
{
	struct flow_plan plan = steady_flow(0);
	struct stream stream = { 0 };

	scale_begin(rate, settings);
	job.longest_nap = 2 * RW_MSEC;
	plan.least_size = plan.most_size = STREAM_MESSAGE;
	plan.depth = MAX_DEPTH;
	plan.pace = 0;
	stream.flow = job_add(&plan);
	script_warm_up();
	rw_append(stream.home, sizeof(stream.home), "h%d:n0", host);
	if (percent)
		fabric_fault("drop %s percent=%s", stream.home, percent);
	return stream;
}

static struct stream start_stream(int host, const char *percent, const char *settings)
{
	return start_stream_at("real_rate=50M", host, percent, settings);
}

/* Each start loses other packets. */
static struct stream start_stream_late(int host, const char *percent, unsigned start)
{
	const struct stream stream = start_stream(host, NULL, "");

	world_run(7300 * RW_USEC * start, NULL);
	fabric_fault("drop %s percent=%s", stream.home, percent);
	return stream;
}

/* In receives a second. */
static double rate_for(const struct stream *stream, uint64_t time)
{
	const unsigned done = stream->flow->ends[RECEIVER].done;

	world_run(time, NULL);
	return (stream->flow->ends[RECEIVER].done - done) / rw_seconds(time);
}

static void end_stream(const struct stream *stream)
{
	assert_true(fabric_counters("*").packets_dropped > 0);
	fabric_fault("heal %s", stream->home);
	scale_finish();
}

static uint64_t bytes_at_home(const struct stream *stream)
{
	const struct rw_sim_counters port = fabric_counters(stream->home);

	return port.bytes_sent + port.bytes_received;
}

/*
 * Runs until a slice of time in which the home port carries a message's worth, or until one in
 * which it does not and receives finish all the same. Returns how long that took, or FOREVER.
 */
static uint64_t time_until(const struct stream *stream, bool at_home, uint64_t limit)
{
	for (const uint64_t start = world.now; world.now < start + limit;) {
		const uint64_t bytes = bytes_at_home(stream);
		const double receives = rate_for(stream, SLICE) * rw_seconds(SLICE);
		const bool used = bytes_at_home(stream) - bytes >= STREAM_MESSAGE;

		if (at_home ? used : !used && receives > 2)
			return world.now - start;
	}
	return FOREVER;
}

/* For good, rather than for the moment that a lost probe gives a spare. */
static uint64_t time_to_leave(const struct stream *stream)
{
	const uint64_t start = world.now;

	watch_warnings("loses packets");
	while (!watched_warnings && world.now < start + 10 * RW_SEC)
		world_run(10 * RW_MSEC, NULL);
	if (!watched_warnings ||
	    time_until(stream, false, start + 10 * RW_SEC - world.now) == FOREVER)
		return FOREVER;
	return world.now - start;
}

/* A trial may go back and forth, so shorter absences do not count. */
static bool is_tried_at_growing_intervals(const struct stream *stream)
{
	uint64_t last = 8 * RW_SEC;

	for (int tries = 0, short_ones = 0; tries < TRIES;) {
		const uint64_t away = time_until(stream, true, 3 * MINUTE);

		if (away == FOREVER || time_until(stream, false, 10 * RW_SEC) == FOREVER)
			return false;
		if (away < 8 * RW_SEC && ++short_ones <= 2 * TRIES)
			continue;
		print_message("  tried again after %.1f s\n", rw_seconds(away));
		if (away <= last)
			return false;
		last = away;
		tries++;
	}
	return true;
}

static bool returns_once_healed(const struct stream *stream, double healthy)
{
	const uint64_t healed = world.now;

	fabric_fault("heal %s", stream->home);
	while (world.now < healed + 5 * MINUTE) {
		const uint64_t bytes = bytes_at_home(stream);

		world_run(2 * RW_SEC, NULL);
		if ((double)(bytes_at_home(stream) - bytes) > 0.9 * 2 * healthy * STREAM_MESSAGE) {
			print_message("  in full use %.0f s after it healed\n",
				      rw_seconds(world.now - healed));
			return true;
		}
	}
	return false;
}

static void check_loss(int host, const char *percent, double healthy, unsigned *costly)
{
	struct stream stream = start_stream(host, percent, "NCCL_RAILWEAVE_BORROW=none");
	const double staying = rate_for(&stream, 20 * RW_SEC) / healthy;
	uint64_t left;

	end_stream(&stream);
	print_message("h%d's port loses %s%%: staying keeps %.0f%% of the rate\n", host, percent,
		      100 * staying);
	stream = start_stream(host, percent, "");
	if (staying >= 0.5) {
		print_message("  with spares, %.0f%%\n",
			      100 * rate_for(&stream, 20 * RW_SEC) / healthy);
		end_stream(&stream);
		return;
	}
	++*costly;
	left = time_to_leave(&stream);

	/* A pair whose long probes are lost is left too, but is found lossy only once it is back.
	 */
	for (unsigned start = 1; left == FOREVER && start < 4; start++) {
		expect(rate_for(&stream, 5 * RW_SEC) >= 0.75 * healthy, "left within 10 s");
		end_stream(&stream);
		stream = start_stream_late(host, percent, start);
		left = time_to_leave(&stream);
	}
	expect(left != FOREVER, "left as lossy within 10 s");
	if (left != FOREVER) {
		const unsigned done = stream.flow->ends[RECEIVER].done;
		const uint64_t since = world.now;

		print_message("  left after %.1f s\n", rw_seconds(left));
		expect(is_tried_at_growing_intervals(&stream), "tried again at growing intervals");
		print_message("  %.0f%% of the rate since it was left\n",
			      100 * (stream.flow->ends[RECEIVER].done - done) /
				      rw_seconds(world.now - since) / healthy);
		expect(returns_once_healed(&stream, healthy), "in use again after it heals");
	}
	end_stream(&stream);
}

static void lossy_home_port_is_left_within_10_s(void **state)
{
	static const char *const percents[] = { "0.1", "0.5", "2", "5" };
	const struct stream stream = start_stream(0, NULL, "");
	const double healthy = rate_for(&stream, 5 * RW_SEC);
	unsigned costly = 0;

	scale_finish();
	assert_true(healthy * STREAM_MESSAGE * 8 > 0.9 * 50e6);
	for (size_t i = 0; i < RW_ARRAY_SIZE(percents); i++)
		for (int host = 0; host < 2; host++)
			check_loss(host, percents[i], healthy, &costly);
	assert_true(costly > 0);
	assert_int_equal(misses, 0);
}

/* Some starts put a spare to work for a moment after each stall, until the home pair answers. */
static void loss_costs_little_whenever_it_begins(void **state)
{
	double worst = 1;

	for (unsigned start = 0; start < STARTS; start++) {
		const struct stream stream = start_stream_late((int)start % 2, "5", start);
		double kept;

		world_run(10 * RW_SEC, NULL);
		kept = rate_for(&stream, 20 * RW_SEC) * STREAM_MESSAGE * 8 / 50e6;
		if (kept < 0.75)
			print_message("start %u keeps %.0f%% of the rate\n", start, 100 * kept);
		worst = RW_MIN(worst, kept);
		end_stream(&stream);
	}
	print_message("from 10 to 30 s after a loss of 5%% begins: at least %.0f%% of the rate\n",
		      100 * worst);
	assert_true(worst >= 0.75);
}

/* The faster the link, the less loss it takes to stall it for most of the time. */
static void fast_home_port_is_left_for_less_loss(void **state)
{
	static const char *const percents[] = { "0.5", "2" };

	for (size_t i = 0; i < RW_ARRAY_SIZE(percents); i++) {
		const struct stream stream =
			start_stream_at("real_rate=10G", (int)i % 2, percents[i], "");
		const uint64_t start = world.now;

		watch_warnings("loses packets");
		while (!watched_warnings && world.now < start + 10 * RW_SEC)
			world_run(RW_MSEC, NULL);
		print_message("%s%% lost at 10 Gbit/s: left after %.1f s\n", percents[i],
			      rw_seconds(world.now - start));
		assert_true(watched_warnings);
		end_stream(&stream);
	}
}

/* Only chunks carry an immediate. Probes do not. */
static uint64_t chunks_on_spares(void)
{
	const struct rw_sim_counters all = fabric_counters("*");

	return RW_MAX(all.imm_wrs - fabric_counters("h0:n0").imm_wrs,
		      all.arrivals - fabric_counters("h1:n0").arrivals);
}

static void check_incast(int count, size_t size, unsigned receives)
{
	const uint64_t fair_wait = count * size * 8 * RW_SEC / 50000000;
	struct flow_plan plan = steady_flow(0);
	uint64_t stall = 0;

	scale_begin("", "");
	fabric_fault("rate h1:n0 50M");
	plan.least_size = plan.most_size = size;
	plan.receives = receives;
	plan.depth = 4;
	plan.pace = 0;
	for (int i = 0; i < count; i++)
		job_add(&plan);
	job_start();
	job_finish();
	for (int i = 0; i < count; i++)
		stall = RW_MAX(stall, job.flows[i]->longest_gap);
	print_message("incast of %d: waits of up to %.2f s, %" PRIu64 " chunks through spares\n",
		      count, rw_seconds(stall), chunks_on_spares());
	assert_int_equal(chunks_on_spares(), 0);
	assert_int_equal(recorded(&processes[0], ""), 0);
	assert_true(stall > fair_wait / 2);
	scale_finish();
}

/* Each connection gets a sixteenth of the rate for 12 s, but never waits for a stall timeout. */
static void incast_puts_no_chunk_on_a_spare(void **state)
{
	check_incast(16, 32 * RW_KIB, 150);
}

static void heavy_incast_puts_no_chunk_on_a_spare(void **state)
{
	check_incast(64, 128 * RW_KIB, 20);
	check_incast(80, 128 * RW_KIB, 20);
}

int loss_tests(void)
{
	const struct CMUnitTest tests[] = {
		CASE(lossy_home_port_is_left_within_10_s),
		CASE(loss_costs_little_whenever_it_begins),
		CASE(fast_home_port_is_left_for_less_loss),
		CASE(incast_puts_no_chunk_on_a_spare),
		CASE(heavy_incast_puts_no_chunk_on_a_spare),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
