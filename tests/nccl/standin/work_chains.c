/*
 * Work as NCCL describes it up to 2.19: each channel follows a chain of fixed-size links, and a
 * link holds several operations.
 */
#include "kernel.h"
#include "layout.h"
#include "ring.h"

#include <string.h>

#define LINK_BYTES 512
#define P2P_PER_LINK 16
#define WARP_THREADS 32

enum {
	LINK_COLLECTIVE = 1,
	LINK_P2P = 2
};
enum {
	P2P_UNUSED,
	P2P_SEND,
	P2P_RECV
};

static size_t join_halves(const void *operation, const char *high, const char *low)
{
	return layout_get(operation, high) << 32 | layout_get(operation, low);
}

static struct transfer decode_transfer(const struct channel *channel, const void *operation)
{
	bool ll = layout_get(operation, "link_p2p.proto") == PROTOCOL_LL;
	size_t buffer = join_halves(operation, "link_p2p.buffHi32", "link_p2p.buffLo32");

	return (struct transfer){
		.channel = channel,
		.direction = layout_get(operation, "link_p2p.p2pType") == P2P_SEND ? SEND : RECV,
		.mode = ll ? TRANSFER_LL : TRANSFER_COPY,
		.peer = layout_int(operation, "link_p2p.peer"),
		.user = device_view((void *)buffer),
		.bytes = join_halves(operation, "link_p2p.countHi32", "link_p2p.countLo32"),
		.chunk_bytes = layout_get(operation, "link_p2p.chunkSize") / (ll ? 2 : 1),
	};
}

static void run_send_recv(const struct channel *channel, const void *link)
{
	const char *operation = layout_address(link, "link.p2pElems");
	size_t size = layout_size("link_p2p"), used = 0;
	struct transfer transfers[P2P_PER_LINK];

	for (size_t i = 0; i < P2P_PER_LINK; i++, operation += size) {
		struct transfer transfer = decode_transfer(channel, operation);

		if (layout_get(operation, "link_p2p.p2pType") == P2P_UNUSED)
			continue;
		if (transfer.peer != layout_int(channel->comm, "comm.rank"))
			transfers[used++] = transfer;
		else if (transfer.direction == SEND) /* its receive comes just before it */
			memmove(decode_transfer(channel, operation - size).user, transfer.user,
				transfer.bytes);
	}
	run_transfers(transfers, used);
}

/* What a chunk that is not full is rounded up to, so that the kernel's threads share it evenly. */
static size_t chunk_grain(struct function function, const void *operation)
{
	size_t threads = layout_get(operation, "link_coll.nWarps") * WARP_THREADS;
	bool rooted = function.collective == BROADCAST || function.collective == REDUCE;

	if (function.protocol == PROTOCOL_SIMPLE)
		return (threads - WARP_THREADS) * 8;
	if (function.protocol == PROTOCOL_LL128)
		return threads * (rooted ? 60 : 30);
	if (function.collective == ALL_REDUCE)
		return threads * 8;
	return layout_get(operation, "link_coll.lastChunkSize") *
	       ring_element_bytes(function.collective);
}

/* The proxy expects the same number of rounds from every channel, however few the elements. */
static void run_collective(const struct channel *channel, struct function function,
			   const void *operation)
{
	struct ring_call call = {
		.function = function,
		.input = layout_pointer(operation, "link_coll.sendbuff"),
		.output = layout_pointer(operation, "link_coll.recvbuff"),
		.bytes = layout_get(operation, "link_coll.count") *
			 ring_element_bytes(function.collective),
		.root = layout_int(operation, "link_coll.root"),
	};
	struct ring ring = ring_open(channel, call);
	size_t channels = layout_get(operation, "link_coll.nChannels");
	size_t place = layout_get(operation, "link_coll.bid"), own = ring_round_chunks(&ring);
	size_t full = ring_chunk_bytes(&ring), chunks = channels * own;

	/* In Simple a channel's chunks lie together; otherwise the channels take turns. */
	for (size_t at = 0; at < call.bytes; at += chunks * full) {
		size_t chunk = div_up(call.bytes - at, chunks);
		bool together = function.protocol == PROTOCOL_SIMPLE;

		if (chunk < full)
			chunk = round_up(chunk, chunk_grain(function, operation));
		chunk = min_size(chunk, full);
		ring_run(&ring, (struct ring_round){
					.at = at + place * (together ? own : 1) * chunk,
					.chunk = chunk,
					.stride = (together ? 1 : channels) * chunk,
					.end = call.bytes,
				});
	}
}

static void run_collectives(const struct channel *channel, const void *link)
{
	struct function function = function_of((unsigned)layout_get(link, "link.header.funcIndex"));
	const char *operation = layout_address(link, "link.elems");
	const char *end = operation + layout_size("link.elems");

	for (; operation < end && layout_get(operation, "link_coll.isUsed");
	     operation += layout_size("link_coll"))
		run_collective(channel, function, operation);
}

static void run_chain(const struct channel *channel)
{
	_Atomic uint32_t *consumed = layout_pointer(channel->state, "channel.workFifoDone");
	_Alignas(16) char link[LINK_BYTES];
	ptrdiff_t next = channel->block;
	bool last;

	do {
		memcpy(link, channel->launch->work + next * LINK_BYTES, LINK_BYTES);
		next = layout_int(link, "link.header.workNext");
		last = layout_get(link, "link.header.isLast");
		if (last && layout_get(link, "link.header.inFifo"))
			*consumed = (uint32_t)layout_get(link, "link.header.doneAcks");

		if (layout_get(link, "link.header.type") == LINK_P2P)
			run_send_recv(channel, link);
		else if (layout_get(link, "link.header.type") == LINK_COLLECTIVE)
			run_collectives(channel, link);
		else
			standin_die("work on registered buffers is not supported in this release");
	} while (!last);
}

struct launch *launch_of_chains(void **params)
{
	struct launch *launch = standin_alloc(sizeof(*launch));

	if (!layout_has("link") || layout_size("link") != LINK_BYTES ||
	    standin_nccl_version() >= 22000)
		standin_die("cannot run this kernel: it is not NCCL's, or from NCCL 2.20 or 2.21");
	launch->run_channel = run_chain;
	launch->comm = device_view(*(void **)params[0]);
	launch->channel_mask = *(uint64_t *)params[1];
	launch->work = device_view(*(void **)params[2]);
	return launch;
}
