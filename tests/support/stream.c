#include "support/stream.h"

#include <stdlib.h>

#include "support/pattern.h"

/* Hidden pieces of GPU data that land between two looks of the LL or LL128 reader. */
#define PIECES_PER_LOOK 16

nccl_result_t rw_stream_try_new(struct rw_side *side, const struct rw_traffic *traffic,
				struct rw_stream **out)
{
	struct rw_stream *stream = rw_test_alloc(sizeof(*stream));
	struct rw_driver *driver = &stream->driver;
	nccl_result_t result;

	stream->side = side;
	*driver = (struct rw_driver){
		.name = side->sends ? "the sender" : "the receiver",
		.net = side->net,
		.comm = side->comm,
		.sends = side->sends,
		.traffic = *traffic,
	};
	driver->traffic.seed = mix(traffic->seed + 1); /* so that near seeds share no message */
	driver->buffer =
		rw_buffer_alloc(side->end, traffic->memory, traffic->gpu, rw_driver_init(driver));
	rw_driver_clear(driver);
	result = rw_buffer_register(side, &driver->buffer);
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
	if (!stream->driver.sends && stream->driver.done.steps == stream->driver.posted.steps)
		rw_driver_check_clear(&stream->driver, "after done");
	rw_buffer_free(stream->side, &stream->driver.buffer);
	free(stream);
}

void rw_stream_allow(struct rw_stream *stream, uint64_t steps)
{
	stream->driver.allowed += steps;
}

static bool watch(struct rw_stream *stream)
{
	const bool landed = stream->driver.traffic.memory != RW_HOST_MEMORY &&
			    stream->side->end->sim->gpu_land(PIECES_PER_LOOK) > 0;

	return rw_driver_watch(&stream->driver) || landed;
}

nccl_result_t rw_stream_poll(struct rw_stream *stream, bool *progress)
{
	struct rw_driver *driver = &stream->driver;

	driver->result = NCCL_SUCCESS;
	if (!driver->sends && driver->traffic.protocol != RW_SIMPLE && watch(stream))
		*progress = true;
	if (rw_driver_arrive(driver))
		*progress = true;
	while (!driver->result && rw_driver_finish(driver))
		*progress = true;
	while (!driver->result && rw_driver_post(driver))
		*progress = true;
	return driver->result;
}

bool rw_stream_idle(const struct rw_stream *stream)
{
	return stream->driver.done.steps == stream->driver.allowed;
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
	const uint64_t depth = (uint64_t)stream->driver.traffic.depth;

	stream->driver.allowed = stream->driver.done.steps + depth;
	if (!side->sends)
		return rw_try_hear(side->end, side->peer, &stream->driver.allowed,
				   sizeof(uint64_t));
	if (!enough(arg))
		return false;
	stream->driver.allowed = stream->driver.posted.steps + depth;
	rw_tell(side->end, side->peer, &stream->driver.allowed, sizeof(uint64_t));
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

void rw_exchange(struct rw_side *side, const struct rw_traffic *traffic, uint64_t steps)
{
	struct rw_stream *stream = rw_stream_new(side, traffic);

	rw_ok(rw_stream_run(stream, steps));
	rw_stream_free(stream);
}
