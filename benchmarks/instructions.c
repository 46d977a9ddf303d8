/*
 * Work for callgrind, which counts inside the counted_ functions and writes a profile each time
 * end_of_part is called. Simulated time passes between the calls, so each has work to do and the
 * counts do not depend on the machine.
 */
#include <sched.h>

#include "base/clock.h"
#include "cli/bench/failure.h"
#include "rig.h"

#define DEPTH 8
#define LARGE (512 * RW_KIB)
#define MESSAGES 512
#define RUNS 3
#define SETTLING_TIME (300 * RW_USEC) /* for service threads that the last run woke */
#define STEP (40 * RW_USEC)           /* suits fabrics/distant.fabric */

/* Neither inlined nor renamed. */
#define LANDMARK __attribute__((noinline, used, visibility("default")))

nccl_result_t counted_irecv(struct rw_bench_flow *flow, int slot);
nccl_result_t counted_isend(struct rw_bench_flow *flow, int slot);
nccl_result_t counted_test(struct rw_bench_flow *flow, int slot, int *done);
void end_of_part(void);

/* Stores to it keep the calls below from becoming jumps. */
static volatile nccl_result_t last_result;

LANDMARK nccl_result_t counted_irecv(struct rw_bench_flow *flow, int slot)
{
	void *data = flow->buffer.data + (size_t)slot * flow->stride;
	void *phandle = flow;
	int tag = 0;

	flow->requests[slot] = NULL;
	return last_result =
		       rw_net_irecv_profiled(flow->spec.net, flow->comm, 1, &data, &flow->size,
					     &tag, &flow->mr, &phandle, &flow->requests[slot]);
}

LANDMARK nccl_result_t counted_isend(struct rw_bench_flow *flow, int slot)
{
	return last_result = rw_net_isend_profiled(
		       flow->spec.net, flow->comm, flow->buffer.data + (size_t)slot * flow->stride,
		       flow->size, 0, flow->mr, flow, &flow->requests[slot]);
}

LANDMARK nccl_result_t counted_test(struct rw_bench_flow *flow, int slot, int *done)
{
	return last_result = rw_net_test(flow->spec.net, flow->requests[slot], done, flow->sizes);
}

LANDMARK void end_of_part(void)
{
	last_result = NCCL_SUCCESS;
}

/* Calls that had to be repeated. They are counted like any other. */
static int repeats;

static void wait_to_repeat(void)
{
	repeats++;
	sim->wait_idle();
	sched_yield();
}

static void post(struct rw_bench_flow *flow, int message)
{
	const int slot = message % DEPTH;

	for (;; wait_to_repeat()) {
		must_succeed("a post", (flow->sends ? counted_isend : counted_irecv)(flow, slot));
		if (flow->requests[slot])
			return;
	}
}

static void finish(struct rw_bench_flow *flow, int message)
{
	for (int done = 0;; wait_to_repeat()) {
		must_succeed("test", counted_test(flow, message % DEPTH, &done));
		if (done)
			break;
	}
	if (!flow->sends && (size_t)flow->sizes[0] != flow->size)
		must(rw_fail(-EIO, "a message arrived with the wrong size."));
}

static void in_turn(void (*call)(struct rw_bench_flow *flow, int message),
		    struct rw_bench_flow *flow, int count)
{
	for (int message = 0; message < count; message++)
		call(flow, message);
	sim->wait_idle();
}

/* Each poll finds up to 8 completions. */
static void exchange_in_batches(struct link *link)
{
	for (int sent = 0; sent < MESSAGES; sent += DEPTH) {
		in_turn(post, &link->receiver, DEPTH);
		in_turn(post, &link->sender, DEPTH);
		in_turn(finish, &link->sender, DEPTH);
		in_turn(finish, &link->receiver, DEPTH);
	}
}

/* Each poll finds one completion. An offer, a message and an acknowledgement each take 4 steps. */
static void exchange_steadily(struct link *link)
{
	const struct {
		void (*call)(struct rw_bench_flow *flow, int message);
		struct rw_bench_flow *flow;
		int lag;
	} stages[] = {
		{ finish, &link->sender, 3 * DEPTH / 2 },
		{ finish, &link->receiver, DEPTH },
		{ post, &link->sender, DEPTH / 2 },
		{ post, &link->receiver, 0 },
	};

	for (int step = 0; step < MESSAGES + stages[0].lag; step++) {
		const uint64_t end = sim->now() + STEP;

		for (size_t i = 0; i < RW_ARRAY_SIZE(stages); i++) {
			if (step >= stages[i].lag && step - stages[i].lag < MESSAGES)
				stages[i].call(stages[i].flow, step - stages[i].lag);
		}
		sim->advance(end - RW_MIN(sim->now(), end));
	}
}

static void isend_in_vain(struct link *link)
{
	for (int call = 0; call < MESSAGES; call++) {
		must_succeed("isend", counted_isend(&link->sender, 0));
		if (link->sender.requests[0])
			must(rw_fail(-EIO, "isend took a message that no receive waits for."));
	}
}

static void test_in_vain(struct link *link)
{
	for (int call = 0, done = 0; call < MESSAGES; call++) {
		must_succeed("test", counted_test(&link->receiver, 0, &done));
		if (done)
			must(rw_fail(-EIO, "a receive was done with nothing sent."));
	}
}

/* The first run only warms up, and has no name. */
static void count(json_t *parts, const char *name, void (*work)(struct link *link),
		  struct link *link, size_t size)
{
	link->sender.size = link->receiver.size = size;
	for (int run = 0; run <= RUNS; run++) {
		sim->advance(SETTLING_TIME);
		repeats = 0;
		work(link);
		end_of_part();
		json_array_append_new(parts,
				      json_pack("{s:s?, s:i, s:i}", "name", run ? name : NULL,
						"operations", MESSAGES, "repeats", repeats));
	}
}

/* Offers and probes come to far less than a QP's share of the large messages. */
static int qps_that_carried_data(void)
{
	struct rw_sim_qp_info qp;
	int qps = 0;

	for (uint32_t cursor = 0; !sim->next_qp(&cursor, &qp);)
		qps += qp.bytes_sent >= MESSAGES * LARGE / 2;
	return qps;
}

json_t *run_instructions(const struct parameters *parameters)
{
	const struct rw_bench_traffic traffic = rw_bench_traffic_plain(DEPTH);
	struct comms *neighbours = must_allocate((size_t)parameters->count, sizeof(*neighbours));
	struct rw_bench_transport transport, from, to;
	json_t *parts = json_array();
	struct link link;
	int qps;

	rig_start(&transport, parameters->plugin);
	from = rig_end(&transport, parameters->from, 0);
	to = rig_end(&transport, parameters->to, 0);
	link_open(&link, &from, &to, &traffic, LARGE);
	rig_connect(&from, &to, neighbours, parameters->count);
	free(neighbours);
	sim->advance(RW_SEC); /* a connection is idle only after the watchdog's first visit */

	count(parts, "64 B", exchange_steadily, &link, 64);
	count(parts, "512 KiB", exchange_steadily, &link, LARGE);
	count(parts, "64 B, in batches", exchange_in_batches, &link, 64);
	count(parts, "idle isend", isend_in_vain, &link, 64);
	post(&link.receiver, 0);
	count(parts, "idle test", test_in_vain, &link, 64);
	qps = qps_that_carried_data();
	link_close(&link);
	return json_pack("{s:s, s:s, s:i, s:o}", "transport", transport.label, "library",
			 transport.net.path, "data_qps", qps, "parts", parts);
}
