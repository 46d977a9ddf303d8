/* Bandwidth and latency in simulated time. */
#include <sched.h>

#include "base/clock.h"
#include "cli/bench/pattern.h"
#include "rig.h"

#define DEPTH 8
#define LATENCY_SAMPLES 32
#define SIZE_FACTOR 4

/* Fabrics for long runs move the bytes of no larger messages. */
#define COPIED_BYTES (4 * RW_KIB)

/* The rest of a proxy's loop. It varies, or the two ends would fall into step with the link. */
#define LONGEST_LOOP_NS 100

/* Arrivals come in bursts, so a window runs between two that are a multiple of this apart. */
#define PERIOD 32

struct meter {
	struct link link;
	struct rw_bench_transport from, to;
	uint64_t opens_after, lasts;
	uint64_t start, end; /* 0 until then */
	uint64_t start_bytes, bytes;
	uint64_t last_arrival;
};

static void note_arrival(struct rw_bench_flow *flow, uint64_t index, const void *data, size_t size)
{
	struct meter *meter = flow->owner;
	const uint64_t now = sim->now();

	rw_bench_flow_check_pattern(flow, index, data, size);
	meter->last_arrival = now;
	if (index % PERIOD || meter->end || now < meter->opens_after)
		return;
	if (!meter->start) {
		meter->start = now;
		meter->start_bytes = flow->bytes;
	} else if (now - meter->start >= meter->lasts) {
		meter->end = now;
		meter->bytes = flow->bytes - meter->start_bytes;
	}
}

static struct rw_bench_traffic traffic_of(const struct parameters *parameters)
{
	return parameters->traffic ? *rw_bench_traffic_find(parameters->traffic)
				   : rw_bench_traffic_plain(DEPTH);
}

static void meter_open(struct meter *meter, const struct rw_bench_transport *transport,
		       const struct parameters *parameters, int turn, size_t largest)
{
	const struct rw_bench_traffic traffic = traffic_of(parameters);

	meter->from = rig_end(transport, parameters->from, turn);
	meter->to = rig_end(transport, parameters->to, turn);
	link_open(&meter->link, &meter->from, &meter->to, &traffic, largest);
	meter->link.receiver.take = note_arrival;
	meter->link.receiver.owner = meter;
	meter->opens_after = UINT64_MAX;
}

/* A short checked transfer shows that the figures are those of a transport that works. */
static void meter_set_size(struct meter *meter, size_t size)
{
	struct link *link = &meter->link;

	link->sender.size = link->receiver.size = size;
	link->sender.touch = link->receiver.touch = true;
	link_transfer(link, RW_ROUND_UP((uint64_t)link->sender.window, 2));
	link->sender.touch = link->receiver.touch = false;
}

static void poll_all(struct meter *meters, int count, uint64_t interval)
{
	static uint64_t rounds;
	const uint64_t start = sim->now();
	uint64_t took;

	for (int i = 0; i < count; i++)
		link_progress(&meters[i].link);
	took = sim->now() - start;
	sim->advance(took < interval ? interval - took
				     : 1 + rw_pattern_mix(rounds++) % LONGEST_LOOP_NS);
}

static void poll_for(struct meter *meters, int count, uint64_t interval, uint64_t time)
{
	for (const uint64_t end = sim->now() + time; sim->now() < end;)
		poll_all(meters, count, interval);
}

/* All keep sending until the last window has closed. */
static void saturate(struct meter *meters, int count, const struct parameters *parameters)
{
	for (int i = 0; i < count; i++)
		meters[i].link.sender.limit = meters[i].link.receiver.limit = INT64_MAX;
	poll_for(meters, count, parameters->poll_interval, parameters->warmup / 2);
	if (parameters->fault)
		must(sim->fault(parameters->fault));
	poll_for(meters, count, parameters->poll_interval, parameters->warmup / 2);

	for (int i = 0; i < count; i++) {
		meters[i].opens_after = sim->now();
		meters[i].lasts = parameters->duration;
		meters[i].start = meters[i].end = 0;
	}
	for (int i = 0; i < count; i++) {
		while (!meters[i].end)
			poll_all(meters, count, parameters->poll_interval);
	}
}

static void drain(struct link *link)
{
	link->sender.limit = link->receiver.limit = RW_ROUND_UP(link->receiver.posted + 1, PERIOD);
	link_transfer(link, 0);
}

static double gigabits(const struct meter *meter)
{
	return 8 * (double)meter->bytes / (double)(meter->end - meter->start);
}

json_t *run_throughput(const struct parameters *parameters)
{
	const size_t size = parameters->size ? parameters->size : 512 * RW_KIB;
	struct meter *meters = must_allocate((size_t)parameters->count, sizeof(*meters));
	struct rw_bench_transport transport;
	json_t *rates = json_array();
	struct rw_sim_counters before;
	uint64_t new_qps;

	rig_start(&transport, parameters->plugin);
	for (int i = 0; i < parameters->count; i++) {
		meter_open(&meters[i], &transport, parameters, i, size);
		meter_set_size(&meters[i], RW_MIN(size, COPIED_BYTES));
		meters[i].link.sender.size = meters[i].link.receiver.size = size;
	}
	before = rig_counters(NULL);
	saturate(meters, parameters->count, parameters);
	new_qps = rig_counters(NULL).create_qp - before.create_qp;
	for (int i = 0; i < parameters->count; i++) {
		json_array_append_new(rates, json_real(gigabits(&meters[i])));
		drain(&meters[i].link);
	}
	for (int i = 0; i < parameters->count; i++)
		link_close(&meters[i].link);
	free(meters);
	return json_pack("{s:s, s:o, s:i}", "transport", transport.label, "gbps", rates, "new_qps",
			 (int)new_qps);
}

/* From the first isend of a step until test shows its last message, with the receives posted. */
static uint64_t time_one_step(struct meter *meter, uint64_t messages)
{
	struct link *link = &meter->link;
	uint64_t start;

	link->receiver.limit += messages;
	link_progress(link);
	sim->wait_idle();

	start = sim->now();
	link->sender.limit += messages;
	while (!rw_bench_flow_finished(&link->receiver)) {
		if (link->sender.posted < link->sender.limit)
			must(rw_bench_flow_progress_or_fail(&link->sender));
		must(rw_bench_flow_progress_or_fail(&link->receiver));
	}
	start = meter->last_arrival - start;
	sim->wait_idle();
	link_transfer(link, 0);
	return start;
}

static double latency_us(struct meter *meter)
{
	struct rw_bench_traffic *traffic = &meter->link.receiver.spec.traffic;
	const bool hint = traffic->optional_completion;
	uint64_t total = 0;

	/* With the hint, done need not mean that the data is there. */
	traffic->optional_completion = false;
	for (int sample = 0; sample < LATENCY_SAMPLES; sample++)
		total += time_one_step(meter, traffic->in_pairs ? 2 : traffic->group);
	traffic->optional_completion = hint;
	return (double)total / LATENCY_SAMPLES / (double)RW_USEC;
}

static json_t *per_message(const struct rw_sim_counters *before, uint64_t messages)
{
	const struct rw_sim_counters after = rig_counters(NULL);

#define EACH(counter) #counter, (double)(after.counter - before->counter) / (double)messages
	return json_pack("{s:f, s:f, s:f}", EACH(doorbells), EACH(send_wrs), EACH(completions));
#undef EACH
}

static json_t *replay_size(struct meter *meter, const struct parameters *parameters, size_t size)
{
	struct rw_sim_counters before;
	uint64_t first;
	json_t *row;

	meter_set_size(meter, size);
	before = rig_counters(NULL);
	first = meter->link.receiver.done;
	saturate(meter, 1, parameters);
	drain(&meter->link);
	row = per_message(&before, meter->link.receiver.done - first);
	json_object_update_new(row, json_pack("{s:I, s:f, s:f}", "size", (json_int_t)size, "gbps",
					      gigabits(meter), "latency_us", latency_us(meter)));
	return row;
}

json_t *run_replay(const struct parameters *parameters)
{
	const struct rw_bench_traffic traffic = traffic_of(parameters);
	const size_t largest = parameters->size      ? parameters->size
			       : parameters->traffic ? traffic.largest
						     : RW_MIB;
	size_t size = parameters->size      ? parameters->size
		      : parameters->traffic ? traffic.smallest
					    : 64;
	struct meter meter = { .start = 0 };
	struct rw_bench_transport transport;
	json_t *rows = json_array();

	rig_start(&transport, parameters->plugin);
	meter_open(&meter, &transport, parameters, 0, largest);
	for (; size < largest; size *= SIZE_FACTOR)
		json_array_append_new(rows, replay_size(&meter, parameters, size));
	json_array_append_new(rows, replay_size(&meter, parameters, largest));
	link_close(&meter.link);
	return json_pack("{s:s, s:o}", "transport", transport.label, "rows", rows);
}
