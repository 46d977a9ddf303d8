/* The sending half of a stream. */
#include "support/stream_state.h"

static nccl_result_t post_message(struct rw_stream *stream, struct rw_message *message)
{
	const struct rw_side *side = stream->side;
	nccl_result_t result;

	message->request = RW_STALE_REQUEST;
	result = rw_net_isend(side->net, side->comm, stream->buffer.data + message->offset,
			      message->size, message->tag, stream->buffer.mr, &message->request);
	rw_check(result || message->request != RW_STALE_REQUEST, "isend left *request unwritten");
	if (result)
		message->request = NULL;
	return result;
}

/* A group's sends go last buffer first, so that only their tags can match them. */
static nccl_result_t post_steps(struct rw_stream *stream, bool *progress)
{
	struct rw_step *step;
	bool fresh;

	while ((step = rw_stream_next(stream, &fresh))) {
		for (int i = 0; fresh && i < step->count; i++)
			rw_pattern_fill(stream->buffer.view + step->messages[i].offset,
					step->messages[i].size, step->messages[i].key);
		for (; step->sent < step->count; step->sent++) {
			struct rw_message *message = &step->messages[step->count - 1 - step->sent];
			nccl_result_t result = post_message(stream, message);

			if (result || !message->request)
				return result;
			*progress = true;
		}
		stream->posted++;
	}
	return NCCL_SUCCESS;
}

static nccl_result_t test_message(struct rw_stream *stream, struct rw_message *message,
				  bool *progress)
{
	int sizes[2] = { RW_STALE_INT, RW_STALE_INT };
	nccl_result_t result = rw_stream_test(stream, &message->request, sizes, progress);

	if (result || message->request)
		return result;
	rw_check(sizes[0] == (int)message->size, "wrong size: a send of %zu bytes reports %d",
		 message->size, sizes[0]);
	rw_check(sizes[1] == RW_STALE_INT, "test wrote more than one size for a send");
	rw_pattern_fill(stream->buffer.view + message->offset, message->size, ~message->key);
	stream->bytes += message->size;
	return NCCL_SUCCESS;
}

static nccl_result_t test_steps(struct rw_stream *stream, bool *progress)
{
	while (stream->finished < stream->posted) {
		struct rw_step *step = rw_stream_step(stream, stream->finished);
		bool open = false;

		for (int i = 0; i < step->count; i++) {
			struct rw_message *message = &step->messages[i];
			nccl_result_t result =
				message->request ? test_message(stream, message, progress) : 0;

			if (result)
				return result;
			open |= message->request != NULL;
		}
		if (open)
			break;
		stream->finished++;
	}
	return NCCL_SUCCESS;
}

nccl_result_t rw_stream_send(struct rw_stream *stream, bool *progress)
{
	nccl_result_t result = test_steps(stream, progress);

	return result ? result : post_steps(stream, progress);
}
