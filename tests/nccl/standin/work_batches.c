/*
 * Work as NCCL describes it from 2.22. The kernel's arguments are followed by batches, one list for
 * each channel. A batch picks descriptors, which lie in the arguments too or in a ring of their
 * own.
 */
#include "kernel.h"
#include "layout.h"
#include "ring.h"

#include <string.h>

#define MAX_DESCRIPTORS 64

enum {
	WORK_P2P,
	WORK_COLLECTIVE
};
enum {
	STORED_IN_ARGUMENTS
};

/* An ncclDevWorkP2p or an ncclDevWorkColl. */
struct descriptor {
	_Alignas(16) char bytes[256];
};

/* A p2p descriptor holds a send and a receive, whose fields differ only in name. */
#define SIDE(work, direction, field) \
	layout_get(work, (direction) == SEND ? "p2p.send" field : "p2p.recv" field)

/* An 8-bit float: five bits of exponent and three of mantissa. */
static size_t decode_chunk_bytes(uint64_t code)
{
	return code < 8 ? code : (8 + code % 8) << (code / 8 - 1);
}

/* Which share of a message this channel carries. Before 2.28 the order was bit-reversed. */
static size_t share_index(const struct channel *channel, const void *work)
{
	size_t channels = layout_get(work, "p2p.nP2pChannels"), reversed = 0;
	size_t share = (channel->id - layout_get(work, "p2p.channelBase")) % channels;

	if (standin_nccl_version() >= 22800)
		return share;
	for (size_t bit = 1; bit < channels; bit *= 2)
		reversed = 2 * reversed + !!(share & bit);
	return reversed;
}

static char *buffer_of(const void *work, enum direction direction)
{
	return device_view((void *)SIDE(work, direction, "Addr"));
}

static enum transfer_mode mode_of(const void *work, enum direction direction)
{
	if (SIDE(work, direction, "ProtoLL"))
		return TRANSFER_LL;
	if (layout_has("p2p.sendNetReg") ? SIDE(work, direction, "NetReg")
					 : SIDE(work, direction, "Registered"))
		return TRANSFER_ZERO_COPY;
	return TRANSFER_COPY;
}

/* Returns false if nothing is left to transfer; a send to this rank itself is done here. */
static bool decode_transfer(const struct channel *channel, const void *work,
			    enum direction direction, struct transfer *transfer)
{
	size_t shares =
		layout_get(work, direction == SEND ? "p2p.nSendChannels" : "p2p.nRecvChannels");
	size_t share = share_index(channel, work), total = SIDE(work, direction, "Bytes");
	size_t each, begin;

	if (share >= shares)
		return false;
	each = round_up(div_up(total, shares), 4096);
	begin = min_size(share * each, total);
	*transfer = (struct transfer){
		.channel = channel,
		.direction = direction,
		.mode = mode_of(work, direction),
		.peer = (int)SIDE(work, direction, "Rank"),
		.user = buffer_of(work, direction) + begin,
		.bytes = min_size(each, total - begin),
		.chunk_bytes = decode_chunk_bytes(SIDE(work, direction, "ChunkSize_u32fp8")),
	};
	if (transfer->mode == TRANSFER_ZERO_COPY)
		transfer->chunk_bytes = 1 << 30;
	if (transfer->peer != layout_int(channel->comm, "comm.rank"))
		return true;
	if (direction == SEND)
		memmove(buffer_of(work, RECV) + begin, transfer->user, transfer->bytes);
	return false;
}

static void run_send_recv(const struct channel *channel, const struct descriptor *works,
			  size_t count)
{
	struct transfer transfers[2 * MAX_DESCRIPTORS];
	size_t used = 0;

	for (size_t i = 0; i < count; i++) {
		used += decode_transfer(channel, &works[i], RECV, &transfers[used]);
		used += decode_transfer(channel, &works[i], SEND, &transfers[used]);
	}
	run_transfers(transfers, used);
}

struct share {
	size_t begin;
	size_t count;
	size_t chunk_grains;
};

/* The first and the last channel have shares of their own; those between have equal ones. */
static struct share collective_share(unsigned channel, const void *work)
{
	size_t low = layout_get(work, "coll.channelLo"), high = layout_get(work, "coll.channelHi");
	size_t first = layout_get(work, "coll.cbd.countLo");
	size_t middle = layout_get(work, "coll.cbd.countMid");
	size_t begin = first + (channel - low - 1) * middle;

	if (channel == low)
		return (struct share){ 0, first, layout_get(work, "coll.cbd.chunkGrainsLo") };
	if (channel < high)
		return (struct share){ begin, middle, layout_get(work, "coll.cbd.chunkGrainsMid") };
	return (struct share){ begin, layout_get(work, "coll.cbd.countHi"),
			       layout_get(work, "coll.cbd.chunkGrainsHi") };
}

static size_t collective_count(const void *work)
{
	size_t between =
		layout_get(work, "coll.channelHi") - layout_get(work, "coll.channelLo") - 1;

	return layout_get(work, "coll.cbd.countLo") + layout_get(work, "coll.cbd.countHi") +
	       between * layout_get(work, "coll.cbd.countMid");
}

static void run_collective(const struct channel *channel, struct function function,
			   const void *work)
{
	static const size_t grain_bytes[PROTOCOLS] = {
		[PROTOCOL_LL] = 16,
		[PROTOCOL_LL128] = 1920,
		[PROTOCOL_SIMPLE] = 512,
	};
	size_t element = ring_element_bytes(function.collective);
	struct share share = collective_share(channel->id, work);
	struct ring_call call = {
		.function = function,
		.input = layout_pointer(work, "coll.sendbuff"),
		.output = layout_pointer(work, "coll.recvbuff"),
		.bytes = collective_count(work) * element,
		.root = layout_int(work, "coll.root"),
	};
	struct ring ring = ring_open(channel, call);
	size_t chunk = share.chunk_grains * grain_bytes[function.protocol];
	size_t chunks = ring_round_chunks(&ring), end = (share.begin + share.count) * element;

	if (layout_has("coll.netRegUsed") && layout_get(work, "coll.netRegUsed"))
		standin_die("a collective on registered buffers is not supported");
	for (size_t at = share.begin * element; at < end; at += chunks * chunk) {
		chunk = min_size(chunk, round_up(div_up(end - at, chunks), 16));
		ring_run(&ring, (struct ring_round){ at, chunk, .stride = chunk, .end = end });
	}
}

/* Appends copies of a batch's descriptors, since one may wrap round the end of the ring. */
static size_t load_batch(const struct channel *channel, const void *batch, struct descriptor *works,
			 size_t count)
{
	const char *args = channel->launch->work;
	bool in_ring = layout_get(args, "args.workStorageType") != STORED_IN_ARGUMENTS;
	const char *store = in_ring ? layout_pointer(args, "args.workBuf") : args;
	size_t mask = in_ring ? layout_get(args, "args.workMask") : UINT32_MAX;
	size_t size = layout_size(layout_get(batch, "batch.workType") == WORK_P2P ? "p2p" : "coll");
	size_t base = layout_get(batch, "batch.offsetBase"), at = base;

	for (uint64_t set = layout_get(batch, "batch.offsetBitset"); set; set &= set - 1, count++) {
		if (count == MAX_DESCRIPTORS || size > sizeof(*works))
			standin_die("a batch has too many or too large descriptors");
		at = base + (size_t)__builtin_ctzl(set) * size;
		for (size_t i = 0; i < size; i++)
			works[count].bytes[i] = store[at++ & mask];
	}
	/* Up to 2.26 the host reuses the ring only as far as the kernel reports. */
	if (in_ring && layout_has("comm.workConsumed")) {
		_Atomic uint32_t *consumed = layout_pointer(channel->comm, "comm.workConsumed");

		consumed[channel->id] = (uint32_t)at;
	}
	return count;
}

static void run_descriptors(const struct channel *channel, const void *batch,
			    const struct descriptor *works, size_t count)
{
	int type = layout_int(batch, "batch.workType");
	unsigned id = (unsigned)layout_get(batch, "batch.funcId");

	if (type == WORK_P2P)
		run_send_recv(channel, works, count);
	else if (type == WORK_COLLECTIVE)
		for (size_t i = 0; i < count; i++)
			run_collective(channel, function_of(id), &works[i]);
	else
		standin_die("work of type %d is not supported", type);
}

static void run_batches(const struct channel *channel)
{
	const char *batch =
		channel->launch->work + layout_size("args") + channel->block * layout_size("batch");
	struct descriptor works[MAX_DESCRIPTORS];
	size_t count = 0, jump;

	do {
		count = load_batch(channel, batch, works, count);
		if (!layout_get(batch, "batch.nextExtends")) {
			run_descriptors(channel, batch, works, count);
			count = 0;
		}
		jump = layout_get(batch, "batch.nextJump");
		batch += jump * layout_size("batch");
	} while (jump);
}

struct launch *launch_of_batches(const void *arguments, size_t size)
{
	struct launch *launch = standin_alloc(sizeof(*launch) + size);

	launch->run_channel = run_batches;
	launch->comm = layout_pointer(arguments, "args.comm");
	launch->channel_mask = layout_get(arguments, "args.channelMask");
	launch->work = memcpy(launch + 1, arguments, size);
	return launch;
}
