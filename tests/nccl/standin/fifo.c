#include "fifo.h"

#include "layout.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

#define STEPS 8
#define SLOT_HAS_OFFSET 1
#define YIELDS_BEFORE_SLEEP 16

static void idle(const struct fifo *fifo, unsigned waited)
{
	if (*fifo->abort_flag)
		pthread_exit(NULL);
	if (waited < YIELDS_BEFORE_SLEEP)
		sched_yield();
	else
		usleep(200);
}

static void *peer_of(const struct channel *channel, int peer)
{
	void *peers = layout_pointer(channel->state, "channel.peers");

	if (standin_nccl_version() < 21800)
		return (char *)peers + (size_t)peer * layout_size("peer");
	return device_view(((void **)peers)[peer]);
}

struct fifo fifo_open(const struct channel *channel, int peer, enum direction direction,
		      enum fifo_use use)
{
	char *conns = layout_address(peer_of(channel, peer),
				     direction == SEND ? "peer.send" : "peer.recv");
	void *conn = conns + use * layout_size("conn");
	bool collective = use == FIFO_COLLECTIVE;
	struct fifo fifo = {
		.comm = channel->comm,
		.conn = conn,
		.direction = direction,
		.slice_steps = collective ? COLLECTIVE_SLICE_STEPS : 1,
		.step = round_up(layout_get(conn, "conn.step"),
				 collective ? COLLECTIVE_CHUNK_STEPS : 1),
		.head = layout_pointer(conn, "conn.head"),
		.tail = layout_pointer(conn, "conn.tail"),
		.abort_flag = layout_pointer(channel->comm, "comm.abortFlag"),
	};

	if (direction == RECV)
		*fifo.head = fifo.step; /* returns the steps skipped by rounding */
	return fifo;
}

size_t fifo_step_bytes(void *comm, enum fifo_protocol protocol)
{
	const int *sizes = layout_address(comm, "comm.buffSizes");

	return (size_t)sizes[protocol] / STEPS;
}

static char *buffer_of(const struct fifo *fifo, enum fifo_protocol protocol)
{
	return device_view(((char **)layout_address(fifo->conn, "conn.buffs"))[protocol]);
}

/* This step's entry in an array that the proxy shares; NULL if the connection has no such array. */
static void *step_entry(const struct fifo *fifo, const char *array, size_t entry_bytes)
{
	char *entries = layout_pointer(fifo->conn, array);

	return entries ? entries + fifo->step % STEPS * entry_bytes : NULL;
}

/* Older releases have an array of sizes and one of offsets in place of one array of slots. */
static bool has_slots(void)
{
	return layout_has("conn.connFifo");
}

static void *slot_of(const struct fifo *fifo)
{
	return step_entry(fifo, "conn.connFifo", layout_size("slot"));
}

/* Connections that share a pool of buffers are told where each step lies. */
static size_t step_offset(const struct fifo *fifo)
{
	void *entry = has_slots() ? slot_of(fifo) : step_entry(fifo, "conn.offsFifo", sizeof(int));

	if (entry && !has_slots())
		return (size_t)(*(int *)entry);
	if (entry && layout_get(entry, "slot.mode") == SLOT_HAS_OFFSET)
		return layout_get(entry, "slot.offset");
	if (layout_has("conn.stepSize"))
		return fifo->step % STEPS * layout_get(fifo->conn, "conn.stepSize");
	return fifo->step % STEPS * fifo_step_bytes(fifo->comm, PROTOCOL_SIMPLE);
}

static void publish_size(const struct fifo *fifo, size_t bytes)
{
	void *entry = has_slots() ? slot_of(fifo) : step_entry(fifo, "conn.sizesFifo", sizeof(int));

	if (entry && has_slots())
		*(_Atomic uint64_t *)layout_address(entry, "slot.size") = bytes;
	else if (entry)
		*(_Atomic int *)entry = (int)bytes;
}

static void wait_for_slice(const struct fifo *fifo)
{
	uint64_t end = fifo->step + fifo->slice_steps;

	/* A shared send connection starts with a head of -STEPS, so the sum has to wrap. */
	for (unsigned n = 0; (fifo->direction == SEND ? *fifo->head + STEPS : *fifo->tail) < end;
	     n++)
		idle(fifo, n);
}

void *fifo_acquire(struct fifo *fifo)
{
	wait_for_slice(fifo);
	return buffer_of(fifo, PROTOCOL_SIMPLE) + step_offset(fifo);
}

void fifo_release(struct fifo *fifo, size_t sent_bytes)
{
	if (fifo->direction == SEND)
		publish_size(fifo, sent_bytes);
	fifo->step += fifo->slice_steps;
	*(uint64_t *)layout_address(fifo->conn, "conn.step") = fifo->step;
	*(fifo->direction == SEND ? fifo->tail : fifo->head) = fifo->step;
}

void fifo_zero_copy(struct fifo *fifo, size_t bytes)
{
	static atomic_bool noted;
	_Atomic int64_t *size = layout_address(slot_of(fifo), "slot.size");

	standin_note(&noted, "a registered buffer moves without a copy");
	if (fifo->direction == RECV)
		*size = 0; /* lets the proxy post the user's buffer */
	wait_for_slice(fifo);
	fifo_release(fifo, bytes);
	for (unsigned n = 0; fifo->direction == SEND && *size != -1; n++)
		idle(fifo, n); /* until the send is done */
}

/*
 * Each 8-byte word holds 4 bytes of data and a flag, and words come in pairs. Like a GPU, the
 * receiver watches the flags and reads the data as it lands, before the plugin reports anything.
 */
void fifo_ll(struct fifo *fifo, char *user, size_t bytes)
{
	static atomic_bool noted;
	size_t offset = fifo->step % STEPS * fifo_step_bytes(fifo->comm, PROTOCOL_LL);
	_Atomic uint64_t *words = (void *)(buffer_of(fifo, PROTOCOL_LL) + offset);
	size_t count = div_up(bytes, 8) * 2;
	uint32_t flag = (uint32_t)fifo->step + 1;

	standin_note(&noted, "the LL protocol is in use");
	if (fifo->direction == SEND)
		wait_for_slice(fifo);
	for (size_t i = 0; i < count; i++) {
		size_t at = min_size(4 * i, bytes), length = min_size(4, bytes - at);
		uint64_t word = (uint64_t)flag << 32;

		if (fifo->direction == SEND) {
			memcpy(&word, user + at, length);
			words[i] = word;
			continue;
		}
		for (unsigned n = 0; (word = words[i]) >> 32 != flag; n++)
			idle(fifo, n);
		memcpy(user + at, &word, length);
	}
	fifo_release(fifo, count * sizeof(*words));
}
