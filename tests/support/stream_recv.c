/* The receiving half of a stream, and the GPU that reads what it receives. */
#include "support/stream_state.h"

/* Hidden pieces of GPU data that land between two looks of the LL or LL128 reader. */
#define PIECES_PER_LOOK 16

/* The arguments of irecv and iflush, which live on NCCL's stack. */
struct arrays {
	void *data[RW_MAX_GROUP];
	void *mrs[RW_MAX_GROUP];
	size_t posted[RW_MAX_GROUP];
	int received[RW_MAX_GROUP];
	int tags[RW_MAX_GROUP];
};

static void fill_arrays(const struct rw_stream *stream, const struct rw_step *step,
			struct arrays *arrays)
{
	for (int i = 0; i < step->count; i++) {
		arrays->data[i] = stream->buffer.data + step->messages[i].offset;
		arrays->mrs[i] = stream->buffer.mr;
		arrays->posted[i] = stream->traffic.slot;
		arrays->received[i] = (int)step->messages[i].size;
		arrays->tags[i] = step->messages[i].tag;
	}
}

static bool is_watched(const struct rw_stream *stream)
{
	return stream->traffic.protocol != RW_SIMPLE;
}

static nccl_result_t post_step(struct rw_stream *stream, struct rw_step *step)
{
	const struct rw_side *side = stream->side;
	const bool hinted = is_watched(stream) && step->count == 1 && side->net->abi >= 9;
	void *const before = hinted ? NCCL_OPTIONAL_RECV_COMPLETION : RW_STALE_REQUEST;
	struct arrays arrays;
	nccl_result_t result;

	fill_arrays(stream, step, &arrays);
	step->request = before;
	result = rw_net_irecv(side->net, side->comm, step->count, arrays.data, arrays.posted,
			      arrays.tags, arrays.mrs, &step->request);
	rw_check(result || step->request != before, "irecv left *request unwritten");
	rw_blank_fill(&arrays, sizeof(arrays));
	return result;
}

static nccl_result_t post_steps(struct rw_stream *stream, bool *progress)
{
	struct rw_step *step;
	bool fresh;

	while ((step = rw_stream_next(stream, &fresh))) {
		nccl_result_t result;

		for (int i = 0; fresh && i < step->count; i++)
			rw_blank_check(stream->buffer.view + step->messages[i].offset,
				       stream->traffic.slot);
		result = post_step(stream, step);
		if (result || !step->request)
			return result;
		stream->posted++;
		*progress = true;
	}
	return NCCL_SUCCESS;
}

static void watch(struct rw_stream *stream, struct rw_message *message, bool *progress)
{
	const size_t unit = stream->traffic.protocol == RW_LL ? RW_LL_UNIT : RW_LL128_LINE;
	const size_t before = message->whole;

	message->whole = rw_pattern_watch(stream->buffer.view + message->offset, before,
					  message->size, message->key, unit);
	if (message->whole > before) {
		stream->early_looks += message->whole < message->size;
		*progress = true;
	}
}

static void watch_open_steps(struct rw_stream *stream, bool *progress)
{
	if (stream->traffic.memory != RW_HOST_MEMORY &&
	    stream->side->end->sim->gpu_land(PIECES_PER_LOOK) > 0)
		*progress = true;
	for (uint64_t index = stream->finished; index < stream->posted; index++) {
		struct rw_step *step = rw_stream_step(stream, index);

		for (int i = 0; i < step->count; i++)
			watch(stream, &step->messages[i], progress);
	}
}

static nccl_result_t flush_step(struct rw_stream *stream, struct rw_step *step)
{
	const struct rw_side *side = stream->side;
	struct arrays arrays;
	size_t total = 0;

	for (int i = 0; i < step->count; i++)
		total += step->messages[i].size;
	if (!total || is_watched(stream) || stream->traffic.no_flush ||
	    stream->traffic.memory == RW_HOST_MEMORY)
		return NCCL_SUCCESS;
	fill_arrays(stream, step, &arrays);
	return rw_net_iflush(side->net, side->comm, step->count, arrays.data, arrays.received,
			     arrays.mrs, &step->request);
}

static nccl_result_t test_arrival(struct rw_stream *stream, bool *progress)
{
	struct rw_step *step = rw_stream_step(stream, stream->arrived);
	int sizes[RW_MAX_GROUP + 1];
	nccl_result_t result;

	for (int i = 0; i <= step->count; i++)
		sizes[i] = RW_STALE_INT;
	result = rw_stream_test(stream, &step->request, sizes, progress);
	if (result || step->request)
		return result;
	for (int i = 0; i < step->count; i++)
		rw_check(sizes[i] == (int)step->messages[i].size,
			 "wrong size: %zu bytes were sent, and the receive reports %d",
			 step->messages[i].size, sizes[i]);
	rw_check(sizes[step->count] == RW_STALE_INT, "test wrote too many sizes for a receive");
	stream->arrived++;
	return flush_step(stream, step);
}

static bool reader_is_through(const struct rw_stream *stream, const struct rw_step *step)
{
	for (int i = 0; is_watched(stream) && i < step->count; i++) {
		if (step->messages[i].whole < step->messages[i].size)
			return false;
	}
	return true;
}

static void consume(struct rw_stream *stream, const struct rw_message *message)
{
	char *slot = stream->buffer.view + message->offset;

	rw_pattern_check(slot, message->size, message->key);
	rw_blank_check(slot + message->size,
		       RW_MIN(stream->traffic.slot - message->size + 64, 256));
	rw_blank_fill(slot, message->size);
	stream->bytes += message->size;
}

static nccl_result_t finish_steps(struct rw_stream *stream, bool *progress)
{
	while (stream->finished < stream->arrived) {
		struct rw_step *step = rw_stream_step(stream, stream->finished);
		nccl_result_t result =
			step->request ? rw_stream_test(stream, &step->request, NULL, progress) : 0;

		if (result || step->request || !reader_is_through(stream, step))
			return result;
		for (int i = 0; i < step->count; i++)
			consume(stream, &step->messages[i]);
		stream->finished++;
		*progress = true;
	}
	return NCCL_SUCCESS;
}

nccl_result_t rw_stream_receive(struct rw_stream *stream, bool *progress)
{
	nccl_result_t result = NCCL_SUCCESS;

	if (is_watched(stream))
		watch_open_steps(stream, progress);
	if (stream->arrived < stream->posted)
		result = test_arrival(stream, progress);
	if (!result)
		result = finish_steps(stream, progress);
	return result ? result : post_steps(stream, progress);
}
