/* A flow's data path, and the checks on its bytes. */
#include <stdlib.h>
#include <string.h>

#include "determinism/flow.h"
#include "determinism/observer.h"

#define POISON 0xee
#define PATTERN_BYTES 65521 /* a prime, so that no chunk matches at another's offset */

/* What does not depend on the end. */
struct part {
	size_t size;
	size_t phase; /* where in the pattern it starts */
	int tag;
};

static const uint8_t *pattern(void)
{
	static uint8_t bytes[2 * PATTERN_BYTES];
	unsigned seed = 1;

	if (!bytes[0]) {
		for (size_t i = 0; i < PATTERN_BYTES; i++)
			bytes[i] = bytes[PATTERN_BYTES + i] = (uint8_t)(1 + rand_r(&seed) % 200);
	}
	return bytes;
}

static uint64_t hash(const struct flow *flow, unsigned receive, unsigned salt)
{
	return mix(flow->key + (uint64_t)receive * 64 + salt);
}

static unsigned parts_of(const struct flow *flow, unsigned receive)
{
	return 1 + hash(flow, receive, MAX_GROUP) % flow->plan.group;
}

static struct part part_of(const struct flow *flow, unsigned receive, unsigned index)
{
	uint64_t bits = hash(flow, receive, flow->plan.equal_parts ? 0 : index);
	size_t extra = flow->plan.most_size - flow->plan.least_size;

	/* Some are as large as can be, some as small, and the rest of every magnitude. */
	if (bits % 8 == 0)
		extra = 0;
	else if (bits % 8 > 2)
		extra = (bits >> 32) % (extra + 1) >> (bits >> 3) % 8;
	return (struct part){ flow->plan.least_size + extra,
			      hash(flow, receive, 2 * MAX_GROUP + index) % PATTERN_BYTES,
			      (int)((index + receive) % MAX_GROUP) };
}

void end_poison(const struct end *end)
{
	memset(end->view, POISON, flow_bytes(end->flow));
}

void end_check_poison(const struct end *end, size_t offset, size_t size, const char *what)
{
	const uint8_t *bytes = end->view + offset;

	if (!size || (bytes[0] == POISON && !memcmp(bytes, bytes + 1, size - 1)))
		return;
	while (end->view[offset] == POISON)
		offset++;
	world_fail("flow %d: %s, at byte %zu of buffer %zu", end->flow->index, what,
		   offset % end->flow->stride, offset / end->flow->stride);
}

static void after_post(struct end *end)
{
	const struct end_plan *plan = end->plan;

	if (++end->posted == plan->abort_after) {
		observe("traffic: abort with requests open");
		end_abort(end);
	} else if (plan->pause_percent && chance(plan->pause_percent)) {
		end->resume_at = world.now + draw_scale(10 * RW_USEC, plan->longest_pause);
		world_trace("flow %d: pause of %.6f s", end->flow->index,
			    rw_seconds(end->resume_at - world.now));
	}
}

static bool is_done(struct end *end, void *request, int *sizes)
{
	int done = 0;

	return end_succeeded(end, "test", rw_net_test(&end->process->net, request, &done, sizes)) &&
	       done;
}

static size_t send_offset(const struct flow *flow, unsigned send)
{
	return send % (flow->slots * flow->plan.group) * flow->stride;
}

static bool post_send(struct end *end)
{
	const struct flow *flow = end->flow;
	unsigned receive = end->next_receive, parts = parts_of(flow, receive);
	struct part part = part_of(flow, receive, (end->next_part + receive) % parts);
	void **request = &end->requests[end->posted % RW_ARRAY_SIZE(end->requests)];
	size_t offset = send_offset(flow, end->posted);

	if (receive >= flow->plan.receives ||
	    end->posted - end->done == RW_MIN(flow->plan.depth, flow->slots) * flow->plan.group)
		return false;
	for (size_t at = 0; !end->prepared && at < part.size; at += PATTERN_BYTES)
		memcpy(end->view + offset + at, pattern() + part.phase,
		       RW_MIN(part.size - at, PATTERN_BYTES));
	end->prepared = true;
	if (!end_succeeded(end, "isend",
			   rw_net_isend(&end->process->net, end->comm, end->buffer + offset,
					part.size, part.tag, end->mr, request)) ||
	    !*request)
		return false;

	world_trace("flow %d: isend %u, for receive %u, %zu bytes", flow->index, end->posted,
		    receive, part.size);
	world_reach(AT_SEND);
	end->prepared = false;
	end->next_part = (end->next_part + 1) % parts;
	end->next_receive += !end->next_part;
	after_post(end);
	return true;
}

/* NCCL posts one step for each local rank in turn, so sends often come with no test between. */
static bool post_sends(struct end *end)
{
	bool posted = post_send(end);

	while (posted && end->state == RUNNING && world.now >= end->resume_at && chance(80) &&
	       post_send(end))
		;
	return posted;
}

static bool finish_send(struct end *end)
{
	const struct flow *flow = end->flow;
	int size;

	if (end->done == end->posted ||
	    !is_done(end, end->requests[end->done % RW_ARRAY_SIZE(end->requests)], &size))
		return false;
	world_trace("flow %d: send %u is done", flow->index, end->done);
	memset(end->view + send_offset(flow, end->done++), POISON, flow->stride);
	return true;
}

/* The arguments of irecv and of iflush. */
struct group {
	int count;
	size_t offset;
	void *data[MAX_GROUP], *mrs[MAX_GROUP];
	size_t room[MAX_GROUP];
	int sizes[MAX_GROUP], tags[MAX_GROUP];
	size_t total;
};

static struct group group_of(const struct end *end, unsigned receive)
{
	const struct flow *flow = end->flow;
	struct group group = {
		.count = (int)parts_of(flow, receive),
		.offset = (size_t)(receive % flow->slots) * flow->plan.group * flow->stride,
	};

	for (int i = 0; i < group.count; i++) {
		struct part part = part_of(flow, receive, i);

		group.data[i] = end->buffer + group.offset + i * flow->stride;
		group.mrs[i] = end->mr;
		group.room[i] = receive % 2 ? flow->plan.most_size : part.size;
		group.sizes[i] = (int)part.size;
		group.tags[i] = part.tag;
		group.total += part.size;
	}
	return group;
}

static bool post_receive(struct end *end)
{
	const struct flow *flow = end->flow;
	void **request = &end->requests[end->posted % MAX_DEPTH];
	struct group group;

	if (end->posted >= flow->plan.receives || end->posted - end->done == flow->plan.depth ||
	    world.now < end->next_post_at)
		return false;
	group = group_of(end, end->posted);
	if (!end->prepared)
		end_check_poison(end, group.offset, flow->plan.group * flow->stride,
				 "a write after done");
	end->prepared = true;
	*request = flow->plan.low_latency ? NCCL_OPTIONAL_RECV_COMPLETION : NULL;
	if (!end_succeeded(end, "irecv",
			   rw_net_irecv(&end->process->net, end->comm, group.count, group.data,
					group.room, group.tags, group.mrs, request)) ||
	    !*request)
		return false;
	world_trace("flow %d: irecv %u", flow->index, end->posted);
	end->prepared = false;
	end->next_post_at = world.now + flow->plan.pace;
	after_post(end);
	return true;
}

static bool note_arrival(struct end *end)
{
	void **request = &end->requests[end->arrived % MAX_DEPTH];
	int sizes[MAX_GROUP];
	struct group group;

	if (end->arrived == end->posted || !is_done(end, *request, sizes))
		return false;
	world_trace("flow %d: receive %u is done", end->flow->index, end->arrived);
	group = group_of(end, end->arrived);
	if (memcmp(sizes, group.sizes, group.count * sizeof(int)) != 0)
		world_fail("flow %d: receive %u has wrong sizes", end->flow->index, end->arrived);
	end->arrived++;
	*request = NULL;
	if (end->plan->memory != HOST_MEMORY && group.total) {
		world_reach(AT_FLUSH);
		end_succeeded(end, "iflush",
			      rw_net_iflush(&end->process->net, end->comm, group.count, group.data,
					    group.sizes, group.mrs, request));
	}
	return true;
}

static void consume_part(const struct end *end, size_t offset, struct part part)
{
	for (size_t at = 0; at < part.size; at += PATTERN_BYTES) {
		const uint8_t *bytes = end->view + offset + at, *right = pattern() + part.phase;
		size_t wrong = 0;

		if (!memcmp(bytes, right, RW_MIN(part.size - at, PATTERN_BYTES)))
			continue;
		while (bytes[wrong] == right[wrong])
			wrong++;
		world_fail("flow %d: receive %u has wrong data from byte %zu of %zu (%s)",
			   end->flow->index, end->done, at + wrong, part.size,
			   bytes[wrong] == POISON ? "poison" : "another message's");
	}
	end_check_poison(end, offset + part.size, end->flow->stride - part.size,
			 "a write past the end");
	memset(end->view + offset, POISON, part.size);
}

static bool finish_receive(struct end *end)
{
	struct flow *flow = end->flow;
	void *flush = end->requests[end->done % MAX_DEPTH];
	struct group group;

	if (end->done == end->arrived || (flush && !is_done(end, flush, NULL)))
		return false;
	group = group_of(end, end->done);
	for (int i = 0; i < group.count; i++)
		consume_part(end, group.offset + i * flow->stride, part_of(flow, end->done, i));
	if (end->done++)
		flow->longest_gap = RW_MAX(flow->longest_gap, world.now - flow->last_done_at);
	flow->last_done_at = world.now;
	return true;
}

bool end_progress(struct end *end)
{
	static bool (*const steps[2][4])(struct end *) = {
		[SENDER] = { post_sends, finish_send },
		[RECEIVER] = { post_receive, note_arrival, finish_receive },
	};
	unsigned begun;
	bool moved = false;

	for (bool (*const *step)(struct end *) = steps[end->side]; *step; step++)
		if (end->state == RUNNING && world.now >= end->resume_at)
			moved |= (*step)(end);
	begun = end->side == SENDER ? end->next_receive : end->posted;
	if (end->state == RUNNING && begun >= end->flow->plan.receives && end->done == end->posted)
		end->state = FINISHED;
	return moved || end->state == FINISHED;
}
