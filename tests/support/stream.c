/* The plan that both sides of a stream follow, and the loops that drive it. */
#include <stdlib.h>

#include "support/stream_state.h"

#define ODD_OFFSET 3

/* NCCL's LL messages are multiples of 16 bytes, and its LL128 messages of 2,048. */
static const size_t size_units[] = { [RW_SIMPLE] = 1, [RW_LL] = 16, [RW_LL128] = 2048 };

static size_t draw_size(const struct rw_traffic *traffic, uint64_t key)
{
	const size_t unit = size_units[traffic->protocol], range = traffic->slot - traffic->least;
	const unsigned bits = 64 - (unsigned)__builtin_clzll(range | 1);
	const uint64_t draw = rw_mix(key, 1), limit = (uint64_t)2 << rw_mix(key, 2) % bits;
	size_t size = traffic->least + draw % RW_MIN(limit, range + 1);

	if (rw_mix(key, 3) % 8 == 0)
		size = traffic->slot;
	else if (rw_mix(key, 3) % 8 == 1)
		size = traffic->least + draw % (range + 1);
	return size / unit * unit;
}

static void plan_step(const struct rw_stream *stream, uint64_t index, struct rw_step *step)
{
	const struct rw_traffic *traffic = &stream->traffic;
	const uint64_t key = rw_mix(traffic->seed, index), group = (uint64_t)traffic->group;

	*step = (struct rw_step){ .count = 1 + (int)(key % group) };
	for (int i = 0; i < step->count; i++) {
		struct rw_message *message = &step->messages[i];

		message->offset = (index % stream->rows * group + (uint64_t)i) * stream->stride +
				  (traffic->unaligned ? ODD_OFFSET : 0);
		message->key = rw_mix(key, (uint64_t)i);
		message->size = draw_size(traffic, message->key);
		message->tag = (int)((key / group + (uint64_t)i) % group);
	}
}

struct rw_step *rw_stream_next(struct rw_stream *stream, bool *fresh)
{
	struct rw_step *step = rw_stream_step(stream, stream->posted);

	if (stream->posted == stream->allowed ||
	    stream->posted - stream->finished == (uint64_t)stream->traffic.depth)
		return NULL;
	*fresh = stream->planned == stream->posted;
	if (*fresh)
		plan_step(stream, stream->planned++, step);
	return step;
}

nccl_result_t rw_stream_test(struct rw_stream *stream, void **request, int *sizes, bool *progress)
{
	int done = RW_STALE_INT;
	nccl_result_t result = rw_net_test(stream->side->net, *request, &done, sizes);

	if (result)
		return result;
	rw_check(done != RW_STALE_INT, "test left *done unwritten");
	if (done) {
		*request = NULL;
		*progress = true;
	}
	return NCCL_SUCCESS;
}

nccl_result_t rw_stream_try_new(struct rw_side *side, const struct rw_traffic *traffic,
				struct rw_stream **out)
{
	struct rw_stream *stream = rw_test_alloc(sizeof(*stream));
	struct rw_traffic *own = &stream->traffic;
	nccl_result_t result;

	stream->side = side;
	*own = *traffic;
	own->slot = own->slot ? own->slot : 64 * RW_KIB;
	own->depth = own->depth ? own->depth : 8;
	own->group = own->group ? own->group : 1;
	stream->stride = RW_ROUND_UP(own->slot, RW_LL128_LINE) + RW_LL128_LINE;

	/* A receiver's slot rests between uses, so that a late write has time to show. */
	stream->rows = (uint64_t)own->depth + (side->sends ? 0 : 2);
	stream->buffer = rw_buffer_alloc(side->end, own->memory, own->gpu,
					 stream->rows * (size_t)own->group * stream->stride);
	if (!side->sends)
		rw_blank_fill(stream->buffer.view, stream->buffer.size);
	result = rw_buffer_register(side, &stream->buffer);
	if (result)
		rw_stream_free(stream);
	else
		*out = stream;
	return result;
}

struct rw_stream *rw_stream_new(struct rw_side *side, const struct rw_traffic *traffic)
{
	struct rw_stream *stream = NULL;

	rw_ok(rw_stream_try_new(side, traffic, &stream));
	return stream;
}

void rw_stream_free(struct rw_stream *stream)
{
	if (!stream)
		return;
	if (!stream->side->sends && stream->finished == stream->posted)
		rw_blank_check(stream->buffer.view, stream->buffer.size);
	rw_buffer_free(stream->side, &stream->buffer);
	free(stream);
}

void rw_stream_allow(struct rw_stream *stream, uint64_t steps)
{
	stream->allowed += steps;
}

nccl_result_t rw_stream_poll(struct rw_stream *stream, bool *progress)
{
	nccl_result_t result = stream->side->sends ? rw_stream_send(stream, progress)
						   : rw_stream_receive(stream, progress);

	rw_check(result != NCCL_IN_PROGRESS, "the plugin returned ncclInProgress");
	return result;
}

bool rw_stream_idle(const struct rw_stream *stream)
{
	return stream->finished == stream->allowed;
}

nccl_result_t rw_streams_drain(struct rw_stream *const *streams, int count)
{
	struct rw_guard guard = { 0 };

	for (;;) {
		bool progress = false, idle = true;

		for (int i = 0; i < count; i++) {
			nccl_result_t result = rw_stream_poll(streams[i], &progress);

			if (result)
				return result;
			idle &= rw_stream_idle(streams[i]);
		}
		if (idle)
			return NCCL_SUCCESS;
		if (progress)
			guard = (struct rw_guard){ 0 };
		else
			rw_pause(&guard, streams[0]->side->sends ? "a send" : "a receive");
	}
}

nccl_result_t rw_stream_run(struct rw_stream *stream, uint64_t steps)
{
	rw_stream_allow(stream, steps);
	return rw_streams_drain(&stream, 1);
}

/*
 * Each round allows only what the window could hold at its start. The receiver's window starts
 * below the sender's next step, so it has posted nothing past the last step that the sender names.
 */
static bool agree_on_last_step(struct rw_stream *stream, bool (*enough)(void *arg), void *arg)
{
	struct rw_side *side = stream->side;
	const uint64_t depth = (uint64_t)stream->traffic.depth;

	stream->allowed = stream->finished + depth;
	if (!side->sends)
		return rw_try_hear(side->end, side->peer, &stream->allowed, sizeof(uint64_t));
	if (!enough(arg))
		return false;
	stream->allowed = stream->posted + depth;
	rw_tell(side->end, side->peer, &stream->allowed, sizeof(uint64_t));
	return true;
}

nccl_result_t rw_stream_run_until(struct rw_stream *stream, bool (*enough)(void *arg), void *arg)
{
	const uint64_t deadline = rw_real_now() + 2 * rw_guard_limit();
	struct rw_guard guard = { 0 };

	while (!agree_on_last_step(stream, enough, arg)) {
		bool progress = false;
		nccl_result_t result = rw_stream_poll(stream, &progress);

		if (result)
			return result;
		rw_check(rw_real_now() < deadline,
			 "hang: traffic flows, but its goal is never met");
		if (progress)
			guard = (struct rw_guard){ 0 };
		else
			rw_pause(&guard, stream->side->sends ? "a send" : "a receive");
	}
	return rw_streams_drain(&stream, 1);
}

static bool time_has_come(void *time)
{
	return rw_test_now() >= *(uint64_t *)time;
}

nccl_result_t rw_stream_run_for(struct rw_stream *stream, uint64_t nanoseconds)
{
	uint64_t end = rw_test_now() + nanoseconds;

	return rw_stream_run_until(stream, time_has_come, &end);
}

struct rw_stream_totals rw_stream_totals(const struct rw_stream *stream)
{
	return (struct rw_stream_totals){
		.steps = stream->finished,
		.bytes = stream->bytes,
		.posted = stream->posted,
		.early_looks = stream->early_looks,
	};
}

const struct rw_buffer *rw_stream_buffer(const struct rw_stream *stream)
{
	return &stream->buffer;
}

void rw_exchange(struct rw_side *side, const struct rw_traffic *traffic, uint64_t steps)
{
	struct rw_stream *stream = rw_stream_new(side, traffic);

	rw_ok(rw_stream_run(stream, steps));
	rw_stream_free(stream);
}
