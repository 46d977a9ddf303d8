#include "determinism/channel.h"

#include <string.h>

#define WORD sizeof(uint64_t)
#define LINE_WORDS (LL128_LINE / WORD)
#define POLLED_LINES 16 /* of a message, at a time */
#define POLLED_MESSAGES 2
#define SMALL_SIZE (16 * RW_KIB)
#define LONGEST_PAUSE (200 * RW_MSEC)
#define SPENT 0x5a /* what a source holds once it is sent */

static const struct {
	const char *name;
	size_t buffer_size, unit;
} protocols[PROTOCOLS] = {
	[PROTO_SIMPLE] = { "Simple", 4 * RW_MIB, 1 },
	[PROTO_LL] = { "LL", LL_BUFFER_BYTES, 16 },
	[PROTO_LL128] = { "LL128", LL128_BUFFER_BYTES, 2048 },
};

static const struct cargo channel_cargo;

static struct channel *channel_of(const struct flow *flow)
{
	return flow->plan.cargo == &channel_cargo ? flow->plan.cargo_state : NULL;
}

static struct channel_end *own(const struct flow_end *end)
{
	return &channel_of(end->flow)->ends[end->side];
}

static char *view_of(const struct flow_end *end, const struct message *message)
{
	return own(end)->buffers[message->protocol].view + message->offset;
}

static uint64_t key_of(const struct flow_end *end, const struct message *message)
{
	return mix(end->flow->key + message->step);
}

/* Of LL or LL128. The flag is the step's number plus one. */
static inline uint64_t word_at(const struct message *message, uint64_t key, size_t index)
{
	const uint64_t data = key + index * UINT64_C(0x9e3779b97f4a7c15), flag = message->step + 1;

	if (message->protocol == PROTO_LL)
		return flag << 32 | data >> 32;
	return index % LINE_WORDS == LINE_WORDS - 1 ? flag : data;
}

static void write_message(const struct flow_end *end, const struct message *message)
{
	uint64_t *words = (uint64_t *)view_of(end, message);
	const uint64_t key = key_of(end, message);

	if (message->protocol == PROTO_SIMPLE)
		pattern_fill(words, message->size, key);
	else
		for (size_t i = 0; i < message->size / WORD; i++)
			words[i] = word_at(message, key, i);
}

static _Noreturn void complain(const struct flow_end *end, const struct message *message, size_t at,
			       const char *what)
{
	world_fail("flow %d: %s: %s step %lu of %zu bytes, in slot %lu, has %016lx at byte %zu",
		   end->flow->index, what, protocols[message->protocol].name, message->step,
		   message->size, message->step % SLOTS,
		   ((const uint64_t *)view_of(end, message))[at / WORD], at / WORD * WORD);
}

static void check_words(const struct flow_end *end, const struct message *message, size_t from,
			size_t to, const char *what)
{
	const uint64_t *words = (const uint64_t *)view_of(end, message);
	const uint64_t key = key_of(end, message);

	for (size_t i = from / WORD; i < to / WORD; i++)
		if (words[i] != word_at(message, key, i))
			complain(end, message, i * WORD, what);
}

static void check_blank(const struct flow_end *end, const struct message *message, size_t from,
			size_t to, const char *what)
{
	const size_t at =
		from + byte_span(view_of(end, message) + from, RW_MIN(to, message->room) - from, 0);

	if (at < RW_MIN(to, message->room))
		complain(end, message, at, what);
}

static void poll_flags(const struct flow_end *end, struct message *message)
{
	const size_t unit = message->protocol == PROTO_LL ? WORD : LL128_LINE;
	const uint64_t *words = (const uint64_t *)view_of(end, message);
	const uint64_t key = key_of(end, message);

	for (size_t at = message->taken;
	     at < message->size && at < message->taken + POLLED_LINES * unit; at += unit) {
		const size_t last = (at + unit) / WORD - 1;
		const uint64_t flag = word_at(message, key, last);

		if (words[last] == flag) {
			check_words(end, message, at, at + unit, "wrong data behind a flag");
			message->taken += at == message->taken ? unit : 0;
		} else if (words[last] && (message->protocol == PROTO_LL || words[last] != ~flag)) {
			complain(end, message, last * WORD, "late write, or a wrong flag");
		}
	}
}

static void run_kernel(const struct flow_end *end)
{
	struct channel_end *self = own(end);

	if (end->state != RUNNING || self->protocol == PROTO_SIMPLE ||
	    world.now < channel_of(end->flow)->kernel_from)
		return;
	for (unsigned i = end->done, polled = 0; i < end->posted && polled < POLLED_MESSAGES; i++) {
		struct message *message = &self->open[i % SLOTS];

		if (message->taken < message->size)
			poll_flags(end, message);
		polled += message->taken < message->size;
	}
}

static void run_kernels(void)
{
	for (int i = 0; i < job.flow_count; i++)
		if (channel_of(job.flows[i]))
			run_kernel(&job.flows[i]->ends[RECEIVER]);
}

static enum protocol pick_protocol(const unsigned *shares, uint64_t bits)
{
	enum protocol protocol = 0;

	bits %= shares[PROTO_SIMPLE] + shares[PROTO_LL] + shares[PROTO_LL128];
	while (bits >= shares[protocol])
		bits -= shares[protocol++];
	return protocol;
}

/* Both ends come to the same plan. Each pauses by itself. */
static void begin_collective(struct flow_end *end)
{
	struct channel *channel = channel_of(end->flow);
	const struct channel_plan *plan = &channel->plan;
	struct channel_end *self = own(end);
	const uint64_t bits = mix(~end->flow->key + self->collective++);
	const unsigned calm =
		RW_MIN((self->collective - RW_MIN(self->collective, channel->stirred_at)) / 4, 20);

	self->protocol = pick_protocol(plan->shares, bits >> 40);
	self->slice = self->protocol == PROTO_SIMPLE && bits & 1 ? 2 : 1;
	self->step = RW_ROUND_UP(self->step, self->slice);
	self->left = 1 + (bits >> 8 & 0xff) % 12;
	self->most_size = protocols[self->protocol].buffer_size / SLOTS * self->slice;
	if (plan->full_slots) {
		self->left = ENDLESS;
		return;
	}
	if ((bits >> 16 & 0xffff) % 100 >= plan->large_percent)
		self->most_size = SMALL_SIZE;
	if (chance(end->side == RECEIVER ? 70 : 30))
		end->resume_at =
			world.now + draw_between(0, RW_MIN(plan->pause << calm, LONGEST_PAUSE));
	if (end->side == RECEIVER && chance(15))
		channel->kernel_from = world.now + draw_scale(RW_USEC, 2 * RW_MSEC);
}

static size_t size_of_step(const struct flow_end *end)
{
	const struct channel_end *self = own(end);
	const uint64_t bits = mix(end->flow->key ^ self->step);
	const size_t unit = protocols[self->protocol].unit;

	if (channel_of(end->flow)->plan.full_slots || bits % 16 == 0)
		return self->most_size;
	if (bits % 16 == 1)
		return 0;
	return RW_ROUND_UP((bits >> 32) % self->most_size >> (bits >> 4) % 4, unit);
}

static void prepare(const struct flow_end *end, struct message *message)
{
	struct channel_end *self = own(end);
	const size_t slot_size = protocols[self->protocol].buffer_size / SLOTS;
	size_t *last_size = &self->last_sizes[self->protocol][self->step % SLOTS];

	*message = (struct message){ .protocol = self->protocol,
				     .step = self->step,
				     .offset = self->step % SLOTS * slot_size,
				     .size = size_of_step(end),
				     .room = slot_size * self->slice };
	if (end->side == SENDER)
		write_message(end, message);
	else
		check_blank(end, message, 0, RW_MAX(*last_size, message->size),
			    "late write, into a free slot");
	*last_size = message->size;
	self->prepared = true;
}

static nccl_result_t call_post(const struct flow_end *end, struct message *message)
{
	const struct rw_net *net = &end->process->net;
	const struct buffer *buffer = &own(end)->buffers[message->protocol];
	void *data = buffer->data + message->offset, *mr = buffer->mr;
	size_t room = message->room;
	int tag = 0;

	if (end->side == SENDER)
		return rw_net_isend(net, end->comm, data, message->size, tag, mr,
				    &message->request);
	if (channel_of(end->flow)->plan.hints && net->abi >= 9 && message->protocol != PROTO_SIMPLE)
		message->request = NCCL_OPTIONAL_RECV_COMPLETION;
	return rw_net_irecv(net, end->comm, 1, &data, &room, &tag, &mr, &message->request);
}

static bool post(struct flow_end *end)
{
	struct channel_end *self = own(end);
	struct message *message = &self->open[end->posted % SLOTS];

	if (end->posted >= end->flow->plan.receives)
		return false;
	if (!self->left && end->done == end->posted) {
		begin_collective(end);
		return true;
	}
	if (!self->left || (end->posted - end->done) * self->slice == SLOTS)
		return false;
	if (!self->prepared)
		prepare(end, message);
	if (!end_succeeded(end, end->side == SENDER ? "isend" : "irecv", call_post(end, message)) ||
	    !message->request)
		return false;
	world_trace("flow %d: %s %s step %lu, %zu bytes", end->flow->index,
		    end->side == SENDER ? "isend" : "irecv", protocols[message->protocol].name,
		    message->step, message->size);
	self->prepared = false;
	self->left--;
	self->step += self->slice;
	end->posted++;
	if (end->side == SENDER)
		world_reach(AT_SEND);
	else
		channel_of(end->flow)->posted_bytes[message->protocol] += message->size;
	return true;
}

static bool is_done(struct flow_end *end, struct message *message, bool has_size)
{
	int done = 0, sizes[MAX_GROUP] = { 0 };

	if (!end_succeeded(end, "test",
			   rw_net_test(&end->process->net, message->request, &done,
				       has_size ? sizes : NULL)) ||
	    !done)
		return false;
	if (has_size && (size_t)sizes[0] != message->size)
		world_fail("flow %d: step %lu has %zu bytes, and test reports %d", end->flow->index,
			   message->step, message->size, sizes[0]);
	message->request = NULL;
	return true;
}

static bool finish_send(struct flow_end *end)
{
	struct message *message = &own(end)->open[end->done % SLOTS];

	if (end->done == end->posted || !is_done(end, message, true))
		return false;
	world_trace("flow %d: the send of step %lu is done", end->flow->index, message->step);
	memset(view_of(end, message), SPENT, message->size);
	end->done++;
	return true;
}

static bool arrive(struct flow_end *end)
{
	struct channel_end *self = own(end);
	struct message *message = &self->open[self->arrived % SLOTS];
	const struct buffer *buffer = &self->buffers[PROTO_SIMPLE];
	void *data = buffer->data + message->offset, *mr = buffer->mr;
	int size = (int)message->size;

	if (self->arrived == end->posted || !is_done(end, message, true))
		return false;
	world_trace("flow %d: the receive of step %lu is done", end->flow->index, message->step);
	self->arrived++;
	if (message->protocol != PROTO_SIMPLE || !size || !channel_of(end->flow)->flushes)
		return true;
	world_reach(AT_FLUSH);
	return end_succeeded(end, "iflush",
			     rw_net_iflush(&end->process->net, end->comm, 1, &data, &size, &mr,
					   &message->request));
}

static bool free_slot(struct flow_end *end)
{
	struct channel *channel = channel_of(end->flow);
	struct message *message = &own(end)->open[end->done % SLOTS];

	if (end->done == own(end)->arrived || (message->request && !is_done(end, message, false)))
		return false;
	if (message->protocol == PROTO_SIMPLE) {
		size_t at =
			pattern_span(view_of(end, message), message->size, key_of(end, message));

		if (at < message->size)
			complain(end, message, at, "wrong data after done");
	} else {
		if (message->taken < message->size)
			return false;
		check_words(end, message, 0, message->size, "wrong data after done");
	}
	check_blank(end, message, message->size, message->size + LL128_LINE,
		    "late write, or one past a message");
	memset(view_of(end, message), 0, message->size);
	channel->done_bytes[message->protocol] += message->size;
	channel->done_messages[message->protocol]++;
	end->flow->last_done_at = world.now;
	end->done++;
	return true;
}

static bool move(struct flow_end *end)
{
	bool moved = end_may_call(end) && post(end);

	if (end->side == SENDER) {
		moved |= end_may_call(end) && finish_send(end);
	} else {
		moved |= end_may_call(end) && arrive(end);
		run_kernel(end);
		moved |= end_may_call(end) && free_slot(end);
	}
	if (end->state == RUNNING && end->done >= end->flow->plan.receives)
		end->state = FINISHED;
	return moved;
}

/* In NCCL's order. The sender's LL buffer is host memory. */
static nccl_result_t register_buffers(struct flow_end *end)
{
	static const enum protocol order[] = { PROTO_LL, PROTO_LL128, PROTO_SIMPLE };
	struct channel *channel = channel_of(end->flow);
	struct nccl_props_v12 properties;
	nccl_result_t result = rw_net_properties(&end->process->net, end->plan->dev, &properties);

	if (end->side == RECEIVER)
		channel->flushes = channel->plan.flushes || properties.force_flush;
	for (size_t i = 0; i < PROTOCOLS && result == NCCL_SUCCESS; i++) {
		struct buffer *buffer = &own(end)->buffers[order[i]];

		buffer->size = protocols[order[i]].buffer_size;
		buffer->memory = end->side == SENDER && order[i] == PROTO_LL ? HOST_MEMORY
									     : end->plan->memory;
		result = end_register(end, buffer);
	}
	return result;
}

static void check_free_slots(const struct flow_end *end, enum protocol protocol)
{
	const size_t slot_size = protocols[protocol].buffer_size / SLOTS;

	for (size_t slot = 0; slot < SLOTS; slot++) {
		const size_t size = own(end)->last_sizes[protocol][slot];
		const struct message last = { protocol, slot, slot * slot_size, size, size };

		check_blank(end, &last, 0, size, "late write, found at the end");
	}
}

static void deregister_buffers(struct flow_end *end)
{
	for (enum protocol protocol = 0; protocol < PROTOCOLS; protocol++) {
		if (end->side == RECEIVER && !end->cut_short)
			check_free_slots(end, protocol);
		end_deregister(end, &own(end)->buffers[protocol]);
	}
}

static const struct cargo channel_cargo = { register_buffers, move, deregister_buffers };

struct channel *channel_add(const struct channel_plan *plan, const struct end_plan ends[2])
{
	struct channel *channel = world_alloc(sizeof(*channel));

	channel->plan = *plan;
	channel->flow = job_add(&(struct flow_plan){ .cargo = &channel_cargo,
						     .cargo_state = channel,
						     .ends = { ends[SENDER], ends[RECEIVER] },
						     .receives = ENDLESS });
	world.on_fabric = run_kernels;
	return channel;
}

void channels_stir(void)
{
	for (int i = 0; i < job.flow_count; i++) {
		struct channel *channel = channel_of(job.flows[i]);

		if (!channel)
			continue;
		channel->stirred_at = channel->ends[RECEIVER].collective;
		for (struct flow_end *end = job.flows[i]->ends; end < job.flows[i]->ends + 2;
		     end++) {
			if (end->resume_at > world.now + RW_MSEC && chance(80)) {
				end->resume_at = world.now;
				job_wake(end->process->index);
			}
		}
	}
}
