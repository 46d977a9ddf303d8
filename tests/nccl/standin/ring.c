#include "ring.h"

#include "layout.h"

#include <string.h>

/* One rank's part in moving one chunk: it adds what arrives to its input, and stores and sends. */
struct hop {
	bool receives;
	const char *input; /* or NULL */
	char *output;      /* or NULL */
	bool sends;
};

static struct fifo_pace pace_of(struct function function)
{
	bool rooted = function.collective == BROADCAST || function.collective == REDUCE;

	if (function.protocol != PROTOCOL_SIMPLE || rooted)
		return (struct fifo_pace){ function.protocol, .chunk_steps = 1, .slice_steps = 1 };
	return (struct fifo_pace){ function.protocol, .chunk_steps = 4, .slice_steps = 2 };
}

struct ring ring_open(const struct channel *channel, struct ring_call call)
{
	struct fifo_pace pace = pace_of(call.function);

	return (struct ring){
		.call = call,
		.channel = channel,
		.ranks = layout_get(channel->comm, "comm.nRanks"),
		.order = layout_pointer(channel->state, "channel.ring.userRanks"),
		.prev = fifo_open(channel, layout_int(channel->state, "channel.ring.prev"), RECV,
				  FIFO_COLLECTIVE, pace),
		.next = fifo_open(channel, layout_int(channel->state, "channel.ring.next"), SEND,
				  FIFO_COLLECTIVE, pace),
	};
}

size_t ring_element_bytes(enum collective collective)
{
	return collective == BROADCAST || collective == ALL_GATHER ? 1 : sizeof(float);
}

size_t ring_chunk_bytes(const struct ring *ring)
{
	const struct fifo_pace *pace = &ring->next.pace;

	return fifo_step_bytes(ring->channel->comm, pace->protocol) * pace->chunk_steps;
}

size_t ring_round_chunks(const struct ring *ring)
{
	return ring->call.function.collective == ALL_REDUCE ? ring->ranks : 1;
}

static void add(float *sums, const float *terms, size_t count)
{
	for (size_t i = 0; i < count; i++)
		sums[i] += terms[i];
}

static void move_slice(struct ring *ring, const struct hop *hop, size_t at, size_t bytes)
{
	void *data =
		hop->receives ? channel_scratch(ring->channel, bytes) : (char *)hop->input + at;

	if (hop->receives)
		fifo_move(&ring->prev, data, bytes);
	if (hop->receives && hop->input)
		add(data, (const void *)(hop->input + at), bytes / sizeof(float));
	if (hop->output)
		memmove(hop->output + at, data, bytes);
	if (hop->sends)
		fifo_move(&ring->next, data, bytes);
}

/* The proxy counts on every slice of a chunk, even an empty one. */
static void move_chunk(struct ring *ring, struct hop hop, struct ring_round round)
{
	size_t slices = ring->next.pace.chunk_steps / ring->next.pace.slice_steps;
	size_t bytes = min_size(round.chunk, round.end - min_size(round.at, round.end));
	size_t grain = 16 * ring_element_bytes(ring->call.function.collective);
	size_t slice = round_up(div_up(bytes, slices), grain);
	size_t smallest = ring_chunk_bytes(ring) / slices / 32;

	if (slice < smallest)
		slice = smallest;
	for (size_t i = 0; i < slices; i++) {
		size_t done = min_size(i * slice, bytes);

		move_slice(ring, &hop, round.at + done, min_size(slice, bytes - done));
	}
}

/* The rank that is so many hops before this one. */
static size_t rank_behind(const struct ring *ring, size_t hops)
{
	return (size_t)ring->order[(ring->ranks - hops) % ring->ranks];
}

/* The first `ranks` hops build up each chunk's sum; from the last of them, sums go round. */
static void all_reduce(struct ring *ring, struct ring_round round)
{
	size_t chunk = layout_get(ring->channel->state, "channel.ring.index");
	size_t ranks = ring->ranks, last = 2 * ranks - 2, first_chunk = round.at;

	for (size_t i = 0; i <= last; i++) {
		struct hop hop = {
			.receives = i > 0,
			.input = i < ranks ? ring->call.input : NULL,
			.output = i >= ranks - 1 ? ring->call.output : NULL,
			.sends = i < last,
		};

		chunk = (chunk ? chunk : ranks) - 1;
		round.at = first_chunk + chunk * round.stride;
		move_chunk(ring, hop, round);
	}
}

static void all_gather(struct ring *ring, struct ring_round round)
{
	for (size_t i = 0; i < ring->ranks; i++) {
		struct hop hop = {
			.receives = i > 0,
			.input = i == 0 ? ring->call.input : NULL,
			.output = ring->call.output + rank_behind(ring, i) * ring->call.bytes,
			.sends = i < ring->ranks - 1,
		};

		move_chunk(ring, hop, round);
	}
}

static void reduce_scatter(struct ring *ring, struct ring_round round)
{
	for (size_t i = 1; i <= ring->ranks; i++) {
		struct hop hop = {
			.receives = i > 1,
			.input = ring->call.input + rank_behind(ring, i) * ring->call.bytes,
			.output = i == ring->ranks ? ring->call.output : NULL,
			.sends = i < ring->ranks,
		};

		move_chunk(ring, hop, round);
	}
}

static void broadcast(struct ring *ring, struct ring_round round)
{
	bool is_root = ring->order[0] == ring->call.root;
	struct hop hop = {
		.receives = !is_root,
		.input = is_root ? ring->call.input : NULL,
		.output = ring->call.output,
		.sends = ring->order[1] != ring->call.root,
	};

	move_chunk(ring, hop, round);
}

static void reduce(struct ring *ring, struct ring_round round)
{
	bool is_root = ring->order[0] == ring->call.root;
	struct hop hop = {
		.receives = ring->order[ring->ranks - 1] != ring->call.root,
		.input = ring->call.input,
		.output = is_root ? ring->call.output : NULL,
		.sends = !is_root,
	};

	move_chunk(ring, hop, round);
}

void ring_run(struct ring *ring, struct ring_round round)
{
	static void (*const run[COLLECTIVES])(struct ring *, struct ring_round) = {
		[BROADCAST] = broadcast,   [REDUCE] = reduce,
		[ALL_GATHER] = all_gather, [REDUCE_SCATTER] = reduce_scatter,
		[ALL_REDUCE] = all_reduce,
	};

	run[ring->call.function.collective](ring, round);
}
