#include "kernel.h"

#include "fifo.h"
#include "layout.h"

#include <stdlib.h>
#include <string.h>

#define MAX_CHANNELS 64

/* Launches run one at a time, so each channel's room serves them all. */
void *channel_scratch(const struct channel *channel, size_t bytes)
{
	static struct room {
		void *start;
		size_t bytes;
	} rooms[MAX_CHANNELS];
	struct room *room = &rooms[channel->id];

	if (bytes >= room->bytes) {
		free(room->start);
		*room = (struct room){ standin_alloc(bytes + 1), bytes + 1 };
	}
	return room->start;
}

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

static void run_channels(const struct launch *launch)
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

void launch_run(const struct launch *launch)
{
	(launch->run_whole ? launch->run_whole : run_channels)(launch);
}

static void *run_transfer(void *argument)
{
	static atomic_bool noted;
	const struct transfer *transfer = argument;
	bool ll = transfer->mode == TRANSFER_LL;
	struct fifo_pace pace = { ll ? PROTOCOL_LL : PROTOCOL_SIMPLE, 1, 1 };
	struct fifo fifo = fifo_open(transfer->channel, transfer->peer, transfer->direction,
				     FIFO_SEND_RECV, pace);
	size_t at = 0;

	if (ll)
		standin_note(&noted, "sendrecv runs in LL");
	do { /* an empty message still takes one step */
		size_t bytes = min_size(transfer->chunk_bytes, transfer->bytes - at);

		if (transfer->mode == TRANSFER_ZERO_COPY)
			fifo_zero_copy(&fifo, bytes);
		else
			fifo_move(&fifo, transfer->user + at, bytes);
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
