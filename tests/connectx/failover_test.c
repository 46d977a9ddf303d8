/*
 * Ports fail and return under checked traffic, round after round. The link layer and the backend
 * are those of the environment.
 */
#include <stdatomic.h>
#include <stdio.h>

#include "connectx/backend.h"
#include "support/harness.h"

#define HASTE 50
#define SLOT (48 * RW_KIB)
#define DEPTH 8
#define HOME_BYTES (2 * SLOT * DEPTH * MAX_GROUP) /* more than any probes and resent chunks */
#define PATIENT "NCCL_RAILWEAVE_STALL_MS=1000 NCCL_RAILWEAVE_GRACE_SECONDS=604800 "

enum host {
	SENDER,
	RECEIVER
};

/* Each strikes mlx5_0 of a host. */
static const struct fault {
	enum host host;
	enum connectx_cut cut;
	bool goes_down; /* once something has been lost */
} faults[] = {
	{ SENDER, CONNECTX_CUT },       { RECEIVER, CONNECTX_CUT },
	{ SENDER, CONNECTX_DEAF },      { RECEIVER, CONNECTX_DEAF },
	{ SENDER, CONNECTX_CUT, true }, { RECEIVER, CONNECTX_MUTE, true },
};

struct failover {
	struct traffic traffic;
	bool fused;
	bool times_out; /* the NIC gives up before the plugin does */
	const char *env;
};

/* The sender's place in the rounds. */
struct rounds {
	const struct stream *stream;
	unsigned round, last;
	enum {
		COMING_HOME,
		LOSING,
		GETTING_THROUGH
	} phase;
	uint64_t mark; /* what the phase's measure was at its start */
};

static uint64_t home_bytes(void)
{
	return connectx()->counters(connectx_nic(RECEIVER, 0)).bytes_received;
}

static uint64_t losses(void)
{
	return connectx()->counters(CONNECTX_EVERY_NIC).lost;
}

/* A round ends when the home port carries traffic again. */
static bool play_rounds(void *arg)
{
	struct rounds *rounds = arg;
	const struct fault *fault = &faults[rounds->round % RW_ARRAY_SIZE(faults)];
	const int nic = connectx_nic(fault->host, 0);
	const uint64_t steps = rounds->stream->driver.done.steps;

	if (rounds->phase == COMING_HOME && home_bytes() - rounds->mark >= HOME_BYTES) {
		if (rounds->round == rounds->last)
			return true;
		rounds->mark = losses();
		connectx()->cut(nic, fault->cut);
		rounds->phase = LOSING;
	} else if (rounds->phase == LOSING && losses() > rounds->mark) {
		connectx()->set_port(nic, !fault->goes_down);
		rounds->mark = steps;
		rounds->phase = GETTING_THROUGH;
	} else if (rounds->phase == GETTING_THROUGH && steps - rounds->mark > 3 * (uint64_t)DEPTH) {
		connectx()->cut(nic, CONNECTX_WHOLE);
		connectx()->set_port(nic, true);
		rounds->round++;
		rounds->mark = home_bytes();
		rounds->phase = COMING_HOME;
	}
	return false;
}

static unsigned round_count(void)
{
	const char *wanted = getenv("RW_ROUNDS");

	return wanted ? (unsigned)strtoul(wanted, NULL, 10) : RW_ARRAY_SIZE(faults);
}

/*
 * A connection within the spare port, made by the same thread as the one that fails. So another
 * thread polls the CQ and rings the register of the queue pairs that come and go.
 */
struct neighbour {
	struct side sides[2];
	atomic_bool dismissed;
};

static void *keep_busy(void *arg)
{
	const struct traffic traffic = { .slot = 256, .depth = DEPTH };
	struct neighbour *neighbour = arg;
	struct stream *streams[] = { stream_new(&neighbour->sides[0], &traffic),
				     stream_new(&neighbour->sides[1], &traffic) };

	do {
		stream_allow(streams[0], DEPTH);
		stream_allow(streams[1], DEPTH);
		check_ok(streams_drain(streams, 2));
	} while (!neighbour->dismissed);
	stream_free(streams[0]);
	stream_free(streams[1]);
	return NULL;
}

static void fail_and_return(struct end *end)
{
	const struct failover *test = end->arg;
	struct side side = side_open(end, test->fused ? device_fuse(end, 0, 2) : 0);
	struct stream *stream = stream_new(&side, &test->traffic);
	struct rounds rounds = { stream, .last = round_count() };
	struct neighbour neighbour = { 0 };
	pthread_t thread;

	check_ok(side_try_loop(end, 1, 1, neighbour.sides));
	thread = test_thread(keep_busy, &neighbour);
	check_ok(stream_run_until(stream, play_rounds, &rounds));
	neighbour.dismissed = true;
	pthread_join(thread, NULL);
	barrier(end);

	side_close(&neighbour.sides[0]);
	side_close(&neighbour.sides[1]);
	stream_free(stream);
	side_close(&side);
}

static void run_case(void **state)
{
	const struct failover *test = *state;
	struct connectx_counters all;
	char env[256];

	snprintf(env, sizeof(env), PATIENT "%s %s", test->times_out ? "NCCL_IB_TIMEOUT=13" : "",
		 test->env ? test->env : "");
	scene_run(&(struct scene){ .body = fail_and_return,
				   .epilogue = census_expect_finalized,
				   .arg = test,
				   .connectx = "CONNECTX_NICS=2 CONNECTX_GPU=peermem",
				   .env = env });
	connectx_expect_queues(chosen_queues());
	expect_logged(ANY_END, "works again after");

	all = connectx()->counters(CONNECTX_EVERY_NIC);
	assert_true(all.lost >= round_count());
	assert_true(all.qp_numbers_reused >= round_count());
	assert_true(all.flushed_cqes);
	assert_true(all.error_cqes || !test->times_out);
	assert_true(all.gpu_reads || test->traffic.memory == HOST_MEMORY);
	assert_int_equal(all.rnr_waits, 0);
}

#define CASE(name, ...)                                             \
	{                                                           \
		name, run_case, .initial_state = &(struct failover) \
		{                                                   \
			__VA_ARGS__                                 \
		}                                                   \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE("single_receives_survive", .traffic = { SLOT, .depth = DEPTH }),
		CASE("grouped_receives_survive_a_nic_that_gives_up", .times_out = true,
		     .traffic = { SLOT, .depth = DEPTH, .group = MAX_GROUP }),
		CASE("equal_groups_survive_on_fused_ports_and_a_gpu", .fused = true,
		     .env = "NCCL_IB_QPS_PER_CONNECTION=2",
		     .traffic = { SLOT, .depth = DEPTH, .group = MAX_GROUP, .equal_parts = true,
				  .memory = GPU_PEERMEM }),
	};

	connectx()->hasten(test_sanitized() ? HASTE / 2 : HASTE);
	return !!cmocka_run_group_tests(tests, NULL, NULL);
}
