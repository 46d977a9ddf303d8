#include "kernel.h"

#include "fifo.h"
#include "layout.h"

#include <string.h>

#define MAX_CHANNELS 64
#define SLICES (COLLECTIVE_CHUNK_STEPS / COLLECTIVE_SLICE_STEPS)

pthread_t start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;
	int err = pthread_create(&thread, NULL, run, argument);

	if (err)
		standin_die("cannot start a thread: %s", strerror(err));
	return thread;
}

static void *run_channel(void *argument)
{
	const struct channel *channel = argument;

	channel->launch->run_channel(channel);
	return NULL;
}

void launch_run(const struct launch *launch)
{
	char *states = layout_pointer(launch->comm, "comm.channels");
	struct channel channels[MAX_CHANNELS];
	pthread_t threads[MAX_CHANNELS];
	unsigned count = 0;

	for (uint64_t mask = launch->channel_mask; mask; mask &= mask - 1, count++) {
		unsigned id = (unsigned)__builtin_ctzl(mask);

		channels[count] = (struct channel){
			.launch = launch,
			.comm = launch->comm,
			.state = states + id * layout_size("channel"),
			.id = id,
			.block = count,
		};
		threads[count] = start_thread(run_channel, &channels[count]);
	}
	while (count)
		pthread_join(threads[--count], NULL);
}

static void copy_step(struct fifo *fifo, char *user, size_t bytes)
{
	void *slice = fifo_acquire(fifo);

	if (bytes && fifo->direction == SEND)
		memcpy(slice, user, bytes);
	else if (bytes)
		memcpy(user, slice, bytes);
	fifo_release(fifo, bytes);
}

static void *run_transfer(void *argument)
{
	const struct transfer *transfer = argument;
	struct fifo fifo =
		fifo_open(transfer->channel, transfer->peer, transfer->direction, FIFO_SEND_RECV);
	size_t at = 0;

	do { /* an empty message still takes one step */
		size_t bytes = min_size(transfer->chunk_bytes, transfer->bytes - at);

		if (transfer->mode == TRANSFER_LL)
			fifo_ll(&fifo, transfer->user + at, bytes);
		else if (transfer->mode == TRANSFER_ZERO_COPY)
			fifo_zero_copy(&fifo, bytes);
		else
			copy_step(&fifo, transfer->user + at, bytes);
		at += bytes;
	} while (at < transfer->bytes);
	return NULL;
}

void run_transfers(struct transfer *transfers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		transfers[i].thread = start_thread(run_transfer, &transfers[i]);
	for (size_t i = 0; i < count; i++)
		pthread_join(transfers[i].thread, NULL);
}

/* One rank's part in moving one chunk. Any of the four ends may be NULL. */
struct hop {
	struct fifo *from;
	const float *input;
	struct fifo *to;
	float *output;
};

static void move_slice(const struct hop *hop, size_t at, size_t count)
{
	const float *arrived = hop->from ? fifo_acquire(hop->from) : NULL;
	float *leaving = hop->to ? fifo_acquire(hop->to) : NULL;

	for (size_t i = 0; i < count; i++) {
		float sum = (arrived ? arrived[i] : 0) + (hop->input ? hop->input[at + i] : 0);

		if (hop->output)
			hop->output[at + i] = sum;
		if (leaving)
			leaving[i] = sum;
	}
	if (hop->from)
		fifo_release(hop->from, 0);
	if (hop->to)
		fifo_release(hop->to, count * sizeof(float));
}

/* The proxy counts on every slice of a chunk, even an empty one. */
static void move_chunk(const struct hop *hop, size_t at, size_t count, size_t smallest_slice)
{
	size_t slice = round_up(div_up(count, SLICES), 16);

	if (slice < smallest_slice)
		slice = smallest_slice;
	for (size_t i = 0; i < SLICES; i++) {
		size_t done = min_size(i * slice, count);

		move_slice(hop, at + done, min_size(slice, count - done));
	}
}

void run_ring_round(const struct channel *channel, const float *input, float *output, size_t count)
{
	size_t ranks = layout_get(channel->comm, "comm.nRanks");
	size_t position = layout_get(channel->state, "channel.ring.index");
	struct fifo prev = fifo_open(channel, layout_int(channel->state, "channel.ring.prev"), RECV,
				     FIFO_COLLECTIVE);
	struct fifo next = fifo_open(channel, layout_int(channel->state, "channel.ring.next"), SEND,
				     FIFO_COLLECTIVE);
	size_t step_floats = fifo_step_bytes(channel->comm, PROTOCOL_SIMPLE) / sizeof(float);
	size_t chunk = round_up(div_up(count, ranks), 4), last = 2 * ranks - 2;

	/* The first `ranks` hops build up each chunk's sum; from the last of them, sums go round.
	 */
	for (size_t i = 0; i <= last; i++) {
		size_t at = min_size((position + last + 1 - i) % ranks * chunk, count);
		struct hop hop = {
			.from = i > 0 ? &prev : NULL,
			.input = i < ranks ? input : NULL,
			.to = i < last ? &next : NULL,
			.output = i >= ranks - 1 ? output : NULL,
		};

		move_chunk(&hop, at, min_size(chunk, count - at),
			   step_floats * COLLECTIVE_SLICE_STEPS / 32);
	}
}
