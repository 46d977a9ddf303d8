#include "exchange.h"

#include <limits.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "cli/bench/failure.h"

#define DEPTH 8
#define MOST_VAIN_CALLS 200000
#define CHECKED_BYTES 4096 /* longer payloads are not copied; see bed.py */

/* The arguments of one receive, and of its flush. */
struct receive {
	int count;
	void *data[EXCHANGE_GROUP], *mrs[EXCHANGE_GROUP], *phandles[EXCHANGE_GROUP];
	size_t sizes[EXCHANGE_GROUP];
	int tags[EXCHANGE_GROUP];
};

void counted_irecv(const struct exchange *exchange, struct receive *receive, void **request);
void counted_isend(const struct exchange *exchange, void *data, size_t size, int tag,
		   void **request);
void counted_iflush(const struct exchange *exchange, struct receive *receive, int *sizes,
		    void **request);
void counted_test(const struct exchange *exchange, void *request, int *done, int *sizes);

/* Stores to it keep the calls below from becoming jumps. */
static volatile nccl_result_t result;

LANDMARK void counted_irecv(const struct exchange *exchange, struct receive *receive,
			    void **request)
{
	result = rw_net_irecv_profiled(exchange->net, exchange->receiver.comm, receive->count,
				       receive->data, receive->sizes, receive->tags, receive->mrs,
				       receive->phandles, request);
}

LANDMARK void counted_isend(const struct exchange *exchange, void *data, size_t size, int tag,
			    void **request)
{
	result = rw_net_isend(exchange->net, exchange->sender.comm, data, size, tag,
			      exchange->sender.mr, request);
}

LANDMARK void counted_iflush(const struct exchange *exchange, struct receive *receive, int *sizes,
			     void **request)
{
	result = rw_net_iflush(exchange->net, exchange->receiver.comm, receive->count,
			       receive->data, sizes, receive->mrs, request);
}

LANDMARK void counted_test(const struct exchange *exchange, void *request, int *done, int *sizes)
{
	result = rw_net_test(exchange->net, request, done, sizes);
}

/* Returns `moved`. A call may be in vain because a service thread holds a lock, so that may run. */
static bool after_call(struct exchange *exchange, const char *call, bool moved)
{
	must_succeed(call, result);
	if (moved)
		return true;
	if (++exchange->tally.vain_calls > MOST_VAIN_CALLS)
		must(rw_fail(-ETIMEDOUT, "the traffic is stuck after %u messages, in %s.",
			     exchange->receiver.finished, call));
	sched_yield();
	return false;
}

static unsigned slots(const struct exchange *exchange)
{
	return exchange->pattern->receives * exchange->pattern->group;
}

static char *buffer_of(const struct exchange *exchange, const struct exchange_end *end,
		       unsigned message)
{
	return end->data + message % slots(exchange) * exchange->size;
}

static size_t size_of(const struct exchange *exchange, unsigned message)
{
	if (!exchange->pattern->uneven)
		return exchange->size;
	return exchange->size / EXCHANGE_GROUP * (message % EXCHANGE_GROUP + 1);
}

static bool is_checked(const struct exchange *exchange)
{
	return exchange->size <= CHECKED_BYTES && !exchange->pattern->on_gpu;
}

static void describe_receive(const struct exchange *exchange, unsigned first,
			     struct receive *receive)
{
	*receive = (struct receive){ .count = (int)exchange->pattern->group };
	for (int i = 0; i < receive->count; i++) {
		receive->data[i] = buffer_of(exchange, &exchange->receiver, first + (unsigned)i);
		receive->mrs[i] = exchange->receiver.mr;
		receive->sizes[i] = exchange->size;
		receive->tags[i] = i;
	}
}

static bool start_receive(struct exchange *exchange)
{
	struct exchange_end *end = &exchange->receiver;
	void **request = &end->requests[end->started % slots(exchange)];
	struct receive receive;

	describe_receive(exchange, end->started, &receive);
	*request = NULL;
	counted_irecv(exchange, &receive, request);
	if (!after_call(exchange, "irecv", *request))
		return false;
	end->started += exchange->pattern->group;
	return true;
}

static bool start_send(struct exchange *exchange)
{
	struct exchange_end *end = &exchange->sender;
	void **request = &end->requests[end->started % slots(exchange)];
	char *data = buffer_of(exchange, end, end->started);
	const size_t size = size_of(exchange, end->started);

	if (is_checked(exchange))
		memset(data, (char)end->started, size);
	*request = NULL;
	counted_isend(exchange, data, size, (int)(end->started % exchange->pattern->group),
		      request);
	if (!after_call(exchange, "isend", *request))
		return false;
	end->started++;
	return true;
}

static bool test(struct exchange *exchange, void *request, int *sizes)
{
	int done = 0;

	counted_test(exchange, request, &done, sizes);
	return after_call(exchange, "test", done);
}

static bool finish_send(struct exchange *exchange)
{
	struct exchange_end *end = &exchange->sender;
	int size;

	if (!test(exchange, end->requests[end->finished % slots(exchange)], &size))
		return false;
	end->finished++;
	return true;
}

static void flush(struct exchange *exchange, int *sizes)
{
	struct receive receive;
	void *request = NULL;

	describe_receive(exchange, exchange->receiver.finished, &receive);
	counted_iflush(exchange, &receive, sizes, &request);
	after_call(exchange, "iflush", true);
	do
		connectx->step();
	while (request && !test(exchange, request, NULL));
}

static void check_message(const struct exchange *exchange, unsigned message, size_t size)
{
	const char *data = buffer_of(exchange, &exchange->receiver, message);

	if (size != size_of(exchange, message))
		must(rw_fail(-EIO, "message %u arrived with the wrong size.", message));
	for (size_t i = 0; is_checked(exchange) && i < size; i++) {
		if (data[i] != (char)message)
			must(rw_fail(-EIO, "message %u arrived with wrong data.", message));
	}
}

static bool finish_receive(struct exchange *exchange)
{
	struct exchange_end *end = &exchange->receiver;
	int sizes[EXCHANGE_GROUP];

	if (!test(exchange, end->requests[end->finished % slots(exchange)], sizes))
		return false;
	if (exchange->pattern->on_gpu)
		flush(exchange, sizes);
	for (unsigned i = 0; i < exchange->pattern->group; i++) {
		check_message(exchange, end->finished++, (size_t)sizes[i]);
		exchange->tally.bytes += (size_t)sizes[i];
	}
	return true;
}

static void post_receives(struct exchange *exchange, unsigned limit)
{
	const struct exchange_end *end = &exchange->receiver;

	while (end->started < limit && end->started - end->finished < slots(exchange) &&
	       start_receive(exchange))
		continue;
}

static void post_sends(struct exchange *exchange, unsigned limit)
{
	const struct exchange_end *end = &exchange->sender;

	while (end->started < limit && end->started - end->finished < exchange->pattern->burst &&
	       start_send(exchange))
		continue;
}

/* All that was posted has arrived before the next kind of call is made. */
static void in_bursts(struct exchange *exchange, unsigned messages)
{
	const struct exchange_end *sender = &exchange->sender, *receiver = &exchange->receiver;
	const unsigned limit = receiver->finished + messages;

	while (sender->finished < limit || receiver->finished < limit) {
		post_receives(exchange, limit);
		connectx->step();
		post_sends(exchange, limit);
		connectx->step();
		while (sender->finished < sender->started && finish_send(exchange))
			continue;
		connectx->step();
		while (receiver->finished < sender->finished && finish_receive(exchange))
			continue;
	}
}

/* How many messages' worth the sender's NICs, which are the first, have delivered. */
static unsigned landed(const struct exchange *exchange)
{
	uint64_t bytes = 0;

	for (int nic = 0; nic < exchange->ports; nic++)
		bytes += connectx->counters(nic).bytes_written;
	return (unsigned)(bytes / exchange->size);
}

/* Each round lasts as long as one message takes on the wire, and replaces those that are done. */
static void pipelined(struct exchange *exchange, unsigned messages)
{
	const struct exchange_end *sender = &exchange->sender, *receiver = &exchange->receiver;
	const uint64_t round = exchange->size / CONNECTX_BYTES_PER_NS / (unsigned)exchange->ports;
	const unsigned limit = receiver->finished + messages;

	while (receiver->finished < limit) {
		unsigned due;

		post_receives(exchange, UINT_MAX);
		post_sends(exchange, UINT_MAX);
		exchange->tally.rounds++;
		exchange->tally.on_the_wire +=
			sender->started - RW_MIN(landed(exchange), sender->started);
		connectx->advance(RW_MAX(round, CONNECTX_LATENCY_NS));
		due = RW_MIN(landed(exchange), RW_MIN(sender->started, limit));
		while (sender->finished < due && finish_send(exchange))
			continue;
		while (receiver->finished < sender->finished && finish_receive(exchange))
			continue;
	}
}

/* The first time, this and the next send some messages, so that the connection is one in use. */
static void isend_in_vain(struct exchange *exchange, unsigned calls)
{
	if (!exchange->receiver.finished)
		in_bursts(exchange, DEPTH);
	while (calls--) {
		if (start_send(exchange))
			must(rw_fail(-EIO, "isend took a message that no receive waits for."));
	}
}

static void test_in_vain(struct exchange *exchange, unsigned calls)
{
	if (!exchange->receiver.finished)
		in_bursts(exchange, DEPTH);
	while (exchange->receiver.started == exchange->receiver.finished)
		start_receive(exchange);
	connectx->step();
	while (calls--) {
		if (finish_receive(exchange))
			must(rw_fail(-EIO, "a receive was done with nothing sent."));
	}
}

static const struct pattern patterns[] = {
	{ "stream", in_bursts, DEPTH, .group = 1, .burst = 1 },
	{ "batches", in_bursts, DEPTH, .group = 1, .burst = DEPTH },
	{ "groups", in_bursts, DEPTH, EXCHANGE_GROUP, .burst = EXCHANGE_GROUP },
	{ "uneven-groups", in_bursts, DEPTH, EXCHANGE_GROUP, EXCHANGE_GROUP, .uneven = true },
	{ "flushed", in_bursts, DEPTH, .group = 1, .burst = 1, .on_gpu = true },
	{ "pipelined", pipelined, EXCHANGE_MOST_RECEIVES, .group = 1, .burst = DEPTH },
	{ "idle-isend", isend_in_vain, DEPTH, .group = 1, .burst = 1 },
	{ "idle-test", test_in_vain, DEPTH, .group = 1, .burst = 1 },
};

const struct pattern *pattern_find(const char *name)
{
	for (size_t i = 0; i < RW_ARRAY_SIZE(patterns); i++) {
		if (!strcmp(name, patterns[i].name))
			return &patterns[i];
	}
	return NULL;
}

static void open_end(const struct exchange *exchange, struct exchange_end *end, void *comm)
{
	const size_t page = (size_t)getpagesize();
	const size_t size = RW_ROUND_UP(slots(exchange) * exchange->size, page);
	const bool on_gpu = exchange->pattern->on_gpu;

	end->comm = comm;
	end->data = on_gpu ? connectx->gpu_alloc(size) : aligned_alloc(page, size);
	if (!end->data)
		must(rw_fail(-ENOMEM, "cannot allocate %zu bytes. Use a smaller size.", size));
	must_succeed("regMr", rw_net_reg_mr(exchange->net, comm, end->data, size,
					    on_gpu ? NCCL_PTR_CUDA : NCCL_PTR_HOST, &end->mr));
}

void exchange_open(struct exchange *exchange, const struct rw_bench_transport *from,
		   const struct rw_bench_transport *to, const struct pattern *pattern, size_t size)
{
	struct comms comms;

	*exchange = (struct exchange){
		.net = &from->net,
		.pattern = pattern,
		.size = size,
		.ports = from->props.vprops.ndevs,
	};
	rig_connect(from, to, &comms, 1);
	open_end(exchange, &exchange->sender, comms.send);
	open_end(exchange, &exchange->receiver, comms.recv);
}

void exchange_load(struct exchange *exchange)
{
	if (exchange->pattern == pattern_find("stream"))
		exchange->pattern = pattern_find("batches");
}
