/*
 * Work as NCCL describes it up to 2.19: each channel follows a chain of fixed-size links, and a
 * link holds several operations.
 */
#include "fifo.h"
#include "kernel.h"
#include "layout.h"

#include <string.h>

#define LINK_BYTES 512
#define P2P_PER_LINK 16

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

/* The proxy expects the same number of rounds from every channel, however few the elements. */
static void run_all_reduce(const struct channel *channel, const void *operation)
{
	const float *input = layout_pointer(operation, "link_coll.sendbuff");
	float *output = layout_pointer(operation, "link_coll.recvbuff");
	size_t count = layout_get(operation, "link_coll.count");
	size_t channels = layout_get(operation, "link_coll.nChannels");
	size_t chunk = fifo_step_bytes(channel->comm, PROTOCOL_SIMPLE) * COLLECTIVE_CHUNK_STEPS;
	size_t round = channels * layout_get(channel->comm, "comm.nRanks") * chunk / sizeof(float);

	for (size_t done = 0; done < count; done += round) {
		size_t all = min_size(round, count - done), each = div_up(all, channels);
		size_t at = min_size(layout_get(operation, "link_coll.bid") * each, all);

		run_ring_round(channel, input + done + at, output + done + at,
			       min_size(each, all - at));
	}
}

static void run_collectives(const struct channel *channel, const void *link)
{
	const char *operation = layout_address(link, "link.elems");
	const char *end = operation + layout_size("link.elems");

	for (; operation < end && layout_get(operation, "link_coll.isUsed");
	     operation += layout_size("link_coll"))
		run_all_reduce(channel, operation);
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
