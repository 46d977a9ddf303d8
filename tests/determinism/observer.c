#include "determinism/observer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "determinism/tcp.h"

#define RECENT_FENCES 64

unsigned long messages_seen[RW_MSG_TYPES];

static struct tally reached;
static struct fence {
	uint32_t path, chunks;
	int sender;
	bool counted;
} fences[RECENT_FENCES];
static bool linked[MAX_PROCESSES][MAX_PROCESSES];

void observer_begin(void)
{
	reached.count = 0;
	memset(messages_seen, 0, sizeof(messages_seen));
	memset(linked, 0, sizeof(linked));
}

static struct state *state_in(struct tally *tally, const char *name)
{
	for (size_t i = 0; i < tally->count; i++)
		if (tally->states[i].name == name)
			return &tally->states[i];
	if (tally->count == MAX_STATES)
		world_fail("more than %d states", MAX_STATES);
	tally->states[tally->count] = (struct state){ name, 0 };
	return &tally->states[tally->count++];
}

void observe(const char *name)
{
	state_in(&reached, name);
}

void observe_log(const char *line)
{
	static const struct {
		const char *text, *state;
	} signs[] = {
		{ "Traffic now uses", "recovery: traffic moved to another pair" },
		{ "does not connect", "recovery: the requested pair never connected" },
		{ "traffic waits for up to", "recovery: waiting with no path" },
		{ "works again after", "recovery: a pair works again" },
		{ "has a new address", "recovery: a port has a new address" },
		{ "loses packets:", "recovery: a lossy pair was left" },
		{ "is slow:", "recovery: a slow pair was singled out" },
		{ "no pair of ports has worked", "error: no path for the grace period" },
		{ "has been silent on", "error: peer silent for the grace period" },
		{ "has exited or was killed", "error: peer gone" },
		{ "the peer closed the connection", "error: peer closed" },
		{ "the peer gave up", "error: peer failed" },
		{ "data may be lost", "error: a dead NIC lost completions" },
		{ "could not be flushed", "error: flush impossible" },
		{ "cannot reach", "error: control link never connected" },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(signs); i++)
		if (strstr(line, signs[i].text))
			observe(signs[i].state);
}

void observe_fabric(void)
{
	struct rw_sim_counters all = fabric_counters("*");

	if (all.late_packets)
		observe("fabric: packets landed after their sender had failed");
	if (all.error_completions)
		observe("fabric: a queue pair failed by itself");
	if (all.commands_blocked)
		observe("fabric: a command waited for hung firmware");
	if (all.gpu_flushes)
		observe("fabric: GPU memory was flushed");
}

/* Each end's QP, from OPEN or OPENED. A run with more paths than this is not checked. */
#define CHECKED_QPS 256

static struct announced_qp {
	uint64_t conn;
	int route; /* of that message */
	uint32_t path, qpn, psn;
} announced[CHECKED_QPS];

static size_t qps_announced(void)
{
	return messages_seen[RW_MSG_OPEN] + messages_seen[RW_MSG_OPENED];
}

static void note_qp(const struct rw_message *open, int from, int to)
{
	if (qps_announced() < CHECKED_QPS)
		announced[qps_announced()] =
			(struct announced_qp){ open->conn, from * MAX_PROCESSES + to, open->path,
					       open->open.qp.qpn, open->open.qp.psn };
}

/* A packet that lands late does harm only now and then, so the fence itself is checked. */
static void check_stopped(const struct rw_message *message, int from, int to)
{
	for (size_t i = 0; qps_announced() <= CHECKED_QPS && i < qps_announced(); i++) {
		const struct announced_qp *qp = &announced[i];
		struct rw_sim_qp_info info;

		if (qp->route != from * MAX_PROCESSES + to || qp->conn != message->conn ||
		    qp->path != message->path)
			continue;
		for (uint32_t cursor = 0; !world.sim->next_qp(&cursor, &info);)
			if (info.qp_num == qp->qpn && info.attr.sq_psn == qp->psn &&
			    info.attr.qp_state == IBV_QPS_RTS)
				world_fail("QP %u still runs at its fence or count", qp->qpn);
	}
}

static size_t fences_kept(void)
{
	return RW_MIN(messages_seen[RW_MSG_FENCE], RECENT_FENCES);
}

static void observe_fence(const struct rw_message *message, int from)
{
	for (size_t i = 0; i < fences_kept(); i++)
		if (!fences[i].counted)
			observe("recovery: fences overlapped");
	if (messages_seen[RW_MSG_FENCE] >= 2)
		observe("recovery: three or more fences");
	fences[messages_seen[RW_MSG_FENCE] % RECENT_FENCES] =
		(struct fence){ message->path, message->chunks, from, false };
	world_reach(AT_FENCE);
}

static void observe_count(const struct rw_message *message, int to)
{
	for (struct fence *fence = fences; fence < fences + fences_kept(); fence++) {
		if (fence->counted || fence->sender != to || fence->path != message->path)
			continue;
		fence->counted = true;
		observe(message->chunks == fence->chunks ? "recovery: count, with nothing to resend"
							 : "recovery: count, then resend");
		break;
	}
	world_reach(AT_COUNT);
}

static void observe_message(const struct rw_frame *frame, int from, int to)
{
	static const struct {
		const char *name, *state;
	} types[RW_MSG_TYPES] = {
		[RW_MSG_PORT] = { "PORT" },
		[RW_MSG_CONNECT] = { "CONNECT" },
		[RW_MSG_ACCEPT] = { "ACCEPT" },
		[RW_MSG_OPEN] = { "OPEN" },
		[RW_MSG_OPENED] = { "OPENED" },
		[RW_MSG_REFUSED] = { "REFUSED", "recovery: the receiver refused a path" },
		[RW_MSG_DROP] = { "DROP", "recovery: an opening path was dropped" },
		[RW_MSG_USE] = { "USE" },
		[RW_MSG_KEYS] = { "KEYS", "recovery: the receiver borrowed a port" },
		[RW_MSG_SUSPECT] = { "SUSPECT", "recovery: the receiver suspected a path" },
		[RW_MSG_QUERY] = { "QUERY",
				   "recovery: a working or suspect path was to be retired" },
		[RW_MSG_ANSWER] = { "ANSWER" },
		[RW_MSG_FENCE] = { "FENCE", "recovery: fence" },
		[RW_MSG_COUNT] = { "COUNT" },
		[RW_MSG_CLOSE] = { "CLOSE" },
		[RW_MSG_FAIL] = { "FAIL" },
		[RW_MSG_TAKEN] = { "TAKEN" },
		[RW_MSG_OFFERED] = { "OFFERED", "recovery: offers were held up" },
		[RW_MSG_NEWS] = { "NEWS" },
		[RW_MSG_LINE_OPEN] = { "LINE_OPEN" },
		[RW_MSG_LINE_OPENED] = { "LINE_OPENED", "recovery: a lifeline was laid" },
		[RW_MSG_LINE_DROP] = { "LINE_DROP" },
	};
	struct rw_wire wire = rw_wire_reader(frame->payload, frame->size);
	struct rw_message message = { 0 };
	bool has_chunks, has_why;

	if (!rw_message_code(&wire, &message))
		world_fail("a control message cannot be decoded");
	has_chunks = message.type == RW_MSG_FENCE || message.type == RW_MSG_COUNT;
	has_why = message.type == RW_MSG_REFUSED || message.type == RW_MSG_SUSPECT;
	world_trace("  -> h%d #%lu %s conn %lx path %u %.0u%s", to, frame->sent,
		    types[message.type].name, message.conn, message.path,
		    has_chunks ? message.chunks : 0, has_why ? message.trouble.why.text : "");
	if (types[message.type].state)
		observe(types[message.type].state);
	if (message.type == RW_MSG_OPEN || message.type == RW_MSG_OPENED)
		note_qp(&message, from, to);
	if (has_chunks)
		check_stopped(&message, from, to);
	if (message.type == RW_MSG_FENCE)
		observe_fence(&message, from);
	else if (message.type == RW_MSG_COUNT)
		observe_count(&message, to);
	messages_seen[message.type]++;
	world_reach(AT_CONTROL_MESSAGE);
}

static void observe_frame(const struct rw_frame *frame, int to)
{
	static const char *const names[] = { "hello", "welcome", "refusal" };
	int from = task_process()->index;

	if (frame->kind < RW_FRAME_MESSAGE)
		world_trace("  -> h%d link %s", to, names[frame->kind]);
	if (frame->kind == RW_FRAME_MESSAGE)
		observe_message(frame, from, to);
	if (frame->kind == RW_FRAME_REFUSAL && frame->payload[0] == RW_REFUSED_CROSSED)
		observe("control link: both ends dialled at once");
	if (frame->kind == RW_FRAME_WELCOME) {
		if (linked[from][to])
			observe("control link: connected again");
		linked[from][to] = linked[to][from] = true;
	}
}

void tap_feed(struct tap *tap, int to, const uint8_t *bytes, size_t size)
{
	while (size) {
		size_t part = RW_MIN(size, sizeof(tap->bytes) - tap->size), used = 0;
		struct rw_frame frame;
		int length;

		memcpy(tap->bytes + tap->size, bytes, part);
		tap->size += part;
		bytes += part;
		size -= part;
		while ((length = rw_frame_read(tap->bytes + used, tap->size - used, RW_MAX_FRAME,
					       &frame)) > 0) {
			observe_frame(&frame, to);
			used += (size_t)length;
		}
		if (length < 0)
			world_fail("a control frame cannot be decoded");
		tap->size -= used;
		memmove(tap->bytes, tap->bytes + used, tap->size);
	}
}

void tally_add(struct tally *tally)
{
	for (size_t i = 0; i < reached.count; i++)
		state_in(tally, reached.states[i].name)->runs++;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct state *)a)->name, ((const struct state *)b)->name);
}

void tally_print(struct tally *tally)
{
	qsort(tally->states, tally->count, sizeof(tally->states[0]), compare_names);
	for (size_t i = 0; i < tally->count; i++)
		printf("%8lu  %s\n", tally->states[i].runs, tally->states[i].name);
}
