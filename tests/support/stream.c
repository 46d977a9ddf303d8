#include "support/stream.h"

#include <stdlib.h>

#include "support/pattern.h"

/* Hidden pieces of GPU data that land between two looks of the LL or LL128 reader. */
#define PIECES_PER_LOOK 16

nccl_result_t stream_try_new(struct side *side, const struct traffic *traffic, struct stream **out)
{
	struct stream *stream = test_alloc(sizeof(*stream));
	struct driver *driver = &stream->driver;
	nccl_result_t result;

	stream->side = side;
	*driver = (struct driver){
		.name = side->sends ? "the sender" : "the receiver",
		.net = side->net,
		.comm = side->comm,
		.sends = side->sends,
		.traffic = *traffic,
	};
	driver->traffic.seed = mix(traffic->seed + 1); /* so that near seeds share no message */
	driver->buffer =
		buffer_alloc(side->end, traffic->memory, traffic->gpu, driver_init(driver));
	driver_clear(driver);
	result = buffer_register(side, &driver->buffer);
	if (result)
		stream_free(stream);
	else
		*out = stream;
	return result;
}

struct stream *stream_new(struct side *side, const struct traffic *traffic)
{
	struct stream *stream = NULL;

	check_ok(stream_try_new(side, traffic, &stream));
	return stream;
}

void stream_free(struct stream *stream)
{
	if (!stream)
		return;
	if (!stream->driver.sends && stream->driver.done.steps == stream->driver.posted.steps)
		driver_check_clear(&stream->driver, "after done");
	buffer_free(stream->side, &stream->driver.buffer);
	free(stream);
}

void stream_allow(struct stream *stream, uint64_t steps)
{
	stream->driver.allowed += steps;
}

static bool watch(struct stream *stream)
{
	const bool landed = stream->driver.traffic.memory != HOST_MEMORY &&
			    stream->side->end->sim->gpu_land(PIECES_PER_LOOK) > 0;

	return driver_watch(&stream->driver) || landed;
}

nccl_result_t stream_poll(struct stream *stream, bool *progress)
{
	struct driver *driver = &stream->driver;

	driver->result = NCCL_SUCCESS;
	if (!driver->sends && driver->traffic.protocol != PROTO_SIMPLE && watch(stream))
		*progress = true;
	if (driver_arrive(driver))
		*progress = true;
	while (!driver->result && driver_finish(driver))
		*progress = true;
	while (!driver->result && driver_post(driver))
		*progress = true;
	return driver->result;
}

bool stream_idle(const struct stream *stream)
{
	return stream->driver.done.steps == stream->driver.allowed;
}

nccl_result_t streams_drain(struct stream *const *streams, int count)
{
	struct guard guard = { 0 };

	for (;;) {
		bool progress = false, idle = true;

		for (int i = 0; i < count; i++) {
			nccl_result_t result = stream_poll(streams[i], &progress);

			if (result)
				return result;
			idle &= stream_idle(streams[i]);
		}
		if (idle)
			return NCCL_SUCCESS;
		if (progress)
			guard = (struct guard){ 0 };
		else
			guard_pause(&guard, streams[0]->side->sends ? "a send" : "a receive");
	}
}

nccl_result_t stream_run(struct stream *stream, uint64_t steps)
{
	stream_allow(stream, steps);
	return streams_drain(&stream, 1);
}

/*
 * Each round allows only what the window could hold at its start. The receiver's window starts
 * below the sender's next step, so it has posted nothing past the last step that the sender names.
 */
static bool agree_on_last_step(struct stream *stream, bool (*enough)(void *arg), void *arg)
{
	struct side *side = stream->side;
	const uint64_t depth = (uint64_t)stream->driver.traffic.depth;

	stream->driver.allowed = stream->driver.done.steps + depth;
	if (!side->sends)
		return try_hear(side->end, side->peer, &stream->driver.allowed, sizeof(uint64_t));
	if (!enough(arg))
		return false;
	stream->driver.allowed = stream->driver.posted.steps + depth;
	tell(side->end, side->peer, &stream->driver.allowed, sizeof(uint64_t));
	return true;
}

nccl_result_t stream_run_until(struct stream *stream, bool (*enough)(void *arg), void *arg)
{
	const uint64_t deadline = real_now() + 2 * guard_limit();
	struct guard guard = { 0 };

	while (!agree_on_last_step(stream, enough, arg)) {
		bool progress = false;
		nccl_result_t result = stream_poll(stream, &progress);

		if (result)
			return result;
		check(real_now() < deadline, "hang: traffic flows, but its goal is never met");
		if (progress)
			guard = (struct guard){ 0 };
		else
			guard_pause(&guard, stream->side->sends ? "a send" : "a receive");
	}
	return streams_drain(&stream, 1);
}

static bool time_has_come(void *time)
{
	return test_now() >= *(uint64_t *)time;
}

nccl_result_t stream_run_for(struct stream *stream, uint64_t nanoseconds)
{
	uint64_t end = test_now() + nanoseconds;

	return stream_run_until(stream, time_has_come, &end);
}

void exchange(struct side *side, const struct traffic *traffic, uint64_t steps)
{
	struct stream *stream = stream_new(side, traffic);

	check_ok(stream_run(stream, steps));
	stream_free(stream);
}
