#include "fifo.h"

#include "layout.h"
#include "lines.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

#define STEPS 8
#define SLOT_HAS_OFFSET 1
#define YIELDS_BEFORE_SLEEP 16
#define LOOKS_BEFORE_LANDING 100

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
		      enum fifo_use use, struct fifo_pace pace)
{
	char *conns = layout_address(peer_of(channel, peer),
				     direction == SEND ? "peer.send" : "peer.recv");
	void *conn = conns + use * layout_size("conn");
	struct fifo fifo = {
		.comm = channel->comm,
		.conn = conn,
		.direction = direction,
		.pace = pace,
		.step = round_up(layout_get(conn, "conn.step"), pace.chunk_steps),
		.head = layout_pointer(conn, "conn.head"),
		.tail = layout_pointer(conn, "conn.tail"),
		.abort_flag = layout_pointer(channel->comm, "comm.abortFlag"),
	};

	if (direction == RECV)
		*fifo.head = fifo.step; /* returns the steps skipped by rounding */
	return fifo;
}

static size_t wire_step_bytes(void *comm, enum protocol protocol)
{
	const int *sizes = layout_address(comm, "comm.buffSizes");

	return (size_t)sizes[protocol] / STEPS;
}

size_t fifo_step_bytes(void *comm, enum protocol protocol)
{
	size_t wire = wire_step_bytes(comm, protocol);

	return protocol == PROTOCOL_SIMPLE ? wire : lines_capacity(protocol, wire);
}

static char *buffer_of(const struct fifo *fifo)
{
	char **buffers = layout_address(fifo->conn, "conn.buffs");

	return device_view(buffers[fifo->pace.protocol]);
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
	return fifo->step % STEPS * wire_step_bytes(fifo->comm, PROTOCOL_SIMPLE);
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
	uint64_t end = fifo->step + fifo->pace.slice_steps;

	/* A shared send connection starts with a head of -STEPS, so the sum has to wrap. */
	for (unsigned n = 0; (fifo->direction == SEND ? *fifo->head + STEPS : *fifo->tail) < end;
	     n++)
		idle(fifo, n);
}

/* An LL sender leaves the tail alone: its flags are all that the proxy or the peer watches. */
static void finish_slice(struct fifo *fifo)
{
	fifo->step += fifo->pace.slice_steps;
	*(uint64_t *)layout_address(fifo->conn, "conn.step") = fifo->step;
	if (fifo->direction == RECV)
		*fifo->head = fifo->step;
	else if (fifo->pace.protocol != PROTOCOL_LL)
		*fifo->tail = fifo->step;
}

static void move_simple(const struct fifo *fifo, void *data, size_t bytes)
{
	char *slice;

	wait_for_slice(fifo);
	slice = buffer_of(fifo) + step_offset(fifo);
	if (fifo->direction == SEND)
		publish_size(fifo, bytes);
	if (bytes && fifo->direction == SEND)
		memcpy(slice, data, bytes);
	else if (bytes)
		memcpy(data, slice, bytes);
}

static void send_lines(const struct fifo *fifo, const struct lines *lines)
{
	wait_for_slice(fifo);
	publish_size(fifo, lines_wire_bytes(lines));
	for (size_t i = 0, count = lines_count(lines); i < count; i++)
		lines_put(lines, i);
}

/*
 * Like a GPU's many warps, this watches every line of the step, and takes each as soon as its flag
 * is right. It waits for no completion, so a line that lands in pieces gives wrong data.
 */
static void receive_lines(const struct fifo *fifo, const struct lines *lines)
{
	size_t count = lines_count(lines);
	uint32_t awaited[count + 1];

	for (uint32_t i = 0; i < count; i++)
		awaited[i] = i;
	for (unsigned looks = 0;; looks++) {
		size_t left = 0;

		for (size_t i = 0; i < count; i++)
			if (!lines_take(lines, awaited[i]))
				awaited[left++] = awaited[i];
		if (!left)
			return;
		count = left;
		if (looks % LOOKS_BEFORE_LANDING == LOOKS_BEFORE_LANDING - 1)
			device_memory_land();
		idle(fifo, looks);
	}
}

static void move_lines(const struct fifo *fifo, void *data, size_t bytes)
{
	size_t offset = fifo->step % STEPS * wire_step_bytes(fifo->comm, fifo->pace.protocol);
	struct lines lines = {
		.protocol = fifo->pace.protocol,
		.wire = (void *)(buffer_of(fifo) + offset),
		.flag = fifo->step + 1,
		.data = data,
		.bytes = bytes,
	};

	if (fifo->direction == SEND)
		send_lines(fifo, &lines);
	else
		receive_lines(fifo, &lines);
}

void fifo_move(struct fifo *fifo, void *data, size_t bytes)
{
	if (fifo->pace.protocol == PROTOCOL_SIMPLE)
		move_simple(fifo, data, bytes);
	else
		move_lines(fifo, data, bytes);
	finish_slice(fifo);
}

void fifo_zero_copy(struct fifo *fifo, size_t bytes)
{
	static atomic_bool noted;
	_Atomic int64_t *size = layout_address(slot_of(fifo), "slot.size");

	standin_note(&noted, "a registered buffer moves without a copy");
	if (fifo->direction == RECV)
		*size = 0; /* lets the proxy post the user's buffer */
	wait_for_slice(fifo);
	if (fifo->direction == SEND)
		publish_size(fifo, bytes);
	finish_slice(fifo);
	for (unsigned n = 0; fifo->direction == SEND && *size != -1; n++)
		idle(fifo, n); /* until the send is done */
}
