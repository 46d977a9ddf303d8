#include "support/driver.h"

#include <inttypes.h>

#include "support/pattern.h"

#define ODD_OFFSET 3
#define SENDER_FILLER 0x5a

#define expect(driver, condition, format, ...)                                                     \
	check(condition, "%s, at step %" PRIu64 ": " format, (driver)->name, (driver)->done.steps, \
	      ##__VA_ARGS__)

struct message {
	size_t size;
	uint64_t key;
	int tag;
};

/* The arguments of irecv and iflush, which live on NCCL's stack. */
struct arrays {
	int count;
	void *data[MAX_GROUP];
	void *mrs[MAX_GROUP];
	size_t rooms[MAX_GROUP];
	int sizes[MAX_GROUP];
	int tags[MAX_GROUP];
	size_t total;
};

size_t driver_init(struct driver *driver)
{
	struct traffic *traffic = &driver->traffic;

	traffic->slot = traffic->slot ? traffic->slot : 64 * RW_KIB;
	traffic->depth = traffic->depth ? traffic->depth : 8;
	traffic->group = traffic->group ? traffic->group : 1;
	if (!traffic->magnitudes)
		traffic->magnitudes = 64 - __builtin_clzll((traffic->slot - traffic->least) | 1);
	/* A receiver's slot rests between uses, so that a late write has time to show. */
	if (!driver->rows)
		driver->rows = (uint64_t)traffic->depth + (driver->sends ? 0 : 2);
	driver->stride = RW_ROUND_UP(traffic->slot, LL128_LINE) + LL128_LINE;
	return driver->rows * (size_t)traffic->group * driver->stride;
}

static uint64_t hash(const struct driver *driver, uint64_t step, int salt)
{
	return mix(driver->traffic.seed + step * 64 + (uint64_t)salt);
}

static int count_of(const struct driver *driver, uint64_t step)
{
	return 1 + (int)(hash(driver, step, MAX_GROUP) % (uint64_t)driver->traffic.group);
}

/* Some messages are as large as can be, some as small, and the rest of every magnitude. */
static struct message message_of(const struct driver *driver, uint64_t step, int i)
{
	/* NCCL's LL messages are multiples of 16 bytes, and its LL128 messages of 2,048. */
	static const size_t units[] = { [PROTO_SIMPLE] = 1, [PROTO_LL] = 16, [PROTO_LL128] = 2048 };
	const struct traffic *traffic = &driver->traffic;
	const uint64_t bits = hash(driver, step, traffic->equal_parts ? 0 : i);
	const size_t unit = units[traffic->protocol];
	size_t extra = traffic->slot - traffic->least;

	if (bits % 8 == 0)
		extra = 0;
	else if (bits % 8 > 2)
		extra = (bits >> 32) % (extra + 1) >> (bits >> 3) % (uint64_t)traffic->magnitudes;
	return (struct message){ .size = (traffic->least + extra) / unit * unit,
				 .key = hash(driver, step, 2 * MAX_GROUP + i),
				 .tag = (int)((step + (uint64_t)i) % MAX_GROUP) };
}

/* A sender uses the slots in turn. A receiver starts a row for each step. */
static size_t slot_offset(const struct driver *driver, uint64_t slot)
{
	return slot % (driver->rows * (uint64_t)driver->traffic.group) * driver->stride;
}

static uint64_t slot_of_step(const struct driver *driver, uint64_t step, int i)
{
	return step * (uint64_t)driver->traffic.group + (uint64_t)i;
}

static size_t message_offset(const struct driver *driver, uint64_t slot)
{
	return slot_offset(driver, slot) + (driver->traffic.unaligned ? ODD_OFFSET : 0);
}

static uint8_t filler(const struct driver *driver)
{
	return driver->sends ? SENDER_FILLER : BLANK;
}

static void check_filler(const struct driver *driver, size_t offset, size_t size, const char *when)
{
	const size_t at = offset + byte_span(driver->buffer.view + offset, size, filler(driver));

	expect(driver, at == offset + size, "stray write %s, at byte %zu of slot %zu", when,
	       at % driver->stride, at / driver->stride);
}

void driver_clear(struct driver *driver)
{
	byte_fill(driver->buffer.view, driver->buffer.size, filler(driver));
}

void driver_check_clear(const struct driver *driver, const char *when)
{
	check_filler(driver, 0, driver->buffer.size, when);
}

/* Checks a message that is done and the rest of its slot, and lays the filler over it. */
static void consume(struct driver *driver, uint64_t slot, struct message message)
{
	const size_t offset = message_offset(driver, slot), end = offset + message.size;
	char *bytes = driver->buffer.view + offset;
	const size_t at = pattern_span(bytes, message.size, message.key);

	expect(driver, at == message.size, "wrong data: byte %zu of %zu %s", at, message.size,
	       (uint8_t)bytes[at] == BLANK ? "has not arrived" : "is another's");
	check_filler(driver, end, slot_offset(driver, slot) + driver->stride - end,
		     "past a message");
	byte_fill(bytes, message.size, filler(driver));
}

static bool succeeded(struct driver *driver, const char *call, nccl_result_t result)
{
	expect(driver, result != NCCL_IN_PROGRESS, "%s gave ncclInProgress", call);
	driver->call = call;
	driver->result = result;
	return result == NCCL_SUCCESS;
}

/* Tests a request, which must report these sizes. A flush has none. */
static bool is_done(struct driver *driver, void **request, const int *wanted, int count)
{
	int done = STALE_INT, sizes[MAX_GROUP + 1];

	for (int i = 0; i <= count; i++)
		sizes[i] = STALE_INT;
	if (!succeeded(driver, "test",
		       rw_net_test(driver->net, *request, &done, count ? sizes : NULL)))
		return false;
	expect(driver, done != STALE_INT, "test left *done unwritten");
	if (!done)
		return false;
	for (int i = 0; i < count; i++)
		expect(driver, sizes[i] == wanted[i],
		       "wrong size: %d bytes were sent, and test reports %d", wanted[i], sizes[i]);
	expect(driver, sizes[count] == STALE_INT, "test wrote more than %d sizes", count);
	*request = NULL;
	return true;
}

/* The sends of a group begin at any of its buffers, so that only their tags can match them. */
static struct message send_at(const struct driver *driver, const struct position *at)
{
	const uint64_t turn = at->steps + (uint64_t)at->sends_of_step;

	return message_of(driver, at->steps, (int)(turn % (uint64_t)count_of(driver, at->steps)));
}

static void **send_request(struct driver *driver, const struct position *at)
{
	return &driver->requests[at->sends % RW_ARRAY_SIZE(driver->requests)];
}

static void pass_send(const struct driver *driver, struct position *at)
{
	at->sends++;
	at->sends_of_step = (at->sends_of_step + 1) % count_of(driver, at->steps);
	at->steps += !at->sends_of_step;
}

static bool post_send(struct driver *driver)
{
	const struct message message = send_at(driver, &driver->posted);
	const size_t offset = message_offset(driver, driver->posted.sends);
	void *mr = driver->posted.sends_of_step && driver->member_mr ? driver->member_mr
								     : driver->buffer.mr;
	void *request = STALE_REQUEST;

	if (!driver->prepared)
		pattern_fill(driver->buffer.view + offset, message.size, message.key);
	driver->prepared = true;
	if (!succeeded(driver, "isend",
		       rw_net_isend(driver->net, driver->comm, driver->buffer.data + offset,
				    message.size, message.tag, mr, &request)) ||
	    !request)
		return false;
	expect(driver, request != STALE_REQUEST, "isend left *request unwritten");
	*send_request(driver, &driver->posted) = request;
	driver->prepared = false;
	driver->last_sent = message.size;
	pass_send(driver, &driver->posted);
	return true;
}

static bool finish_send(struct driver *driver)
{
	const struct message message = send_at(driver, &driver->done);

	if (!is_done(driver, send_request(driver, &driver->done), &(int){ (int)message.size }, 1))
		return false;
	consume(driver, driver->done.sends, message);
	pass_send(driver, &driver->done);
	return true;
}

/* Every other receive has no room to spare. */
static struct arrays arrays_of(const struct driver *driver, uint64_t step)
{
	struct arrays arrays = { .count = count_of(driver, step) };

	for (int i = 0; i < arrays.count; i++) {
		const struct message message = message_of(driver, step, i);

		arrays.data[i] =
			driver->buffer.data + message_offset(driver, slot_of_step(driver, step, i));
		arrays.mrs[i] = driver->buffer.mr;
		arrays.rooms[i] = step % 2 ? driver->traffic.slot : message.size;
		arrays.sizes[i] = (int)message.size;
		arrays.tags[i] = message.tag;
		arrays.total += message.size;
	}
	return arrays;
}

static void **receive_request(struct driver *driver, uint64_t step)
{
	return &driver->requests[step % NCCL_MAX_REQUESTS];
}

static bool is_watched(const struct driver *driver)
{
	return driver->traffic.protocol != PROTO_SIMPLE;
}

static bool post_receive(struct driver *driver)
{
	const uint64_t step = driver->posted.steps;
	struct arrays arrays = arrays_of(driver, step);
	const bool hinted = (is_watched(driver) || driver->traffic.optional_completion) &&
			    arrays.count == 1 && driver->net->abi >= 9;
	void *const before = hinted ? NCCL_OPTIONAL_RECV_COMPLETION : STALE_REQUEST;
	void *request = before;

	if (!driver->prepared)
		check_filler(driver, slot_offset(driver, slot_of_step(driver, step, 0)),
			     (size_t)driver->traffic.group * driver->stride, "after done");
	driver->prepared = true;
	if (!succeeded(driver, "irecv",
		       rw_net_irecv(driver->net, driver->comm, arrays.count, arrays.data,
				    arrays.rooms, arrays.tags, arrays.mrs, &request)) ||
	    !request)
		return false;
	expect(driver, request != before, "irecv left *request unwritten");
	blank_fill(&arrays, sizeof(arrays));
	*receive_request(driver, step) = request;
	driver->prepared = false;
	driver->posted.steps++;
	return true;
}

bool driver_arrive(struct driver *driver)
{
	void **request = receive_request(driver, driver->arrived);
	struct arrays arrays;

	if (driver->sends || driver->arrived == driver->posted.steps)
		return false;
	arrays = arrays_of(driver, driver->arrived);
	if (!is_done(driver, request, arrays.sizes, arrays.count))
		return false;
	driver->arrived++;
	if (!arrays.total || is_watched(driver) || driver->traffic.no_flush ||
	    driver->traffic.memory == HOST_MEMORY)
		return true;
	if (driver->before_flush)
		driver->before_flush();
	return succeeded(driver, "iflush",
			 rw_net_iflush(driver->net, driver->comm, arrays.count, arrays.data,
				       arrays.sizes, arrays.mrs, request));
}

bool driver_watch(struct driver *driver)
{
	const size_t unit = driver->traffic.protocol == PROTO_LL ? LL_UNIT : LL128_LINE;
	bool grew = false;

	for (uint64_t step = driver->done.steps; step < driver->posted.steps; step++) {
		size_t *whole = driver->whole[step % NCCL_MAX_REQUESTS];

		for (int i = 0; i < count_of(driver, step); i++) {
			const struct message message = message_of(driver, step, i);
			const size_t offset = message_offset(driver, slot_of_step(driver, step, i));
			const size_t before = whole[i];

			whole[i] = pattern_watch(driver->buffer.view + offset, before, message.size,
						 message.key, unit, driver->traffic.staged);
			grew |= whole[i] > before;
		}
	}
	return grew;
}

static bool finish_receive(struct driver *driver)
{
	const uint64_t step = driver->done.steps;
	const int count = count_of(driver, step);
	size_t *whole = driver->whole[step % NCCL_MAX_REQUESTS];
	void **flush = receive_request(driver, step);

	if (*flush && !is_done(driver, flush, NULL, 0))
		return false;
	for (int i = 0; is_watched(driver) && i < count; i++) {
		if (whole[i] < message_of(driver, step, i).size)
			return false;
	}
	for (int i = 0; i < count; i++) {
		consume(driver, slot_of_step(driver, step, i), message_of(driver, step, i));
		whole[i] = 0;
	}
	driver->done.steps++;
	return true;
}

bool driver_post(struct driver *driver)
{
	const uint64_t depth = RW_MIN((uint64_t)driver->traffic.depth, driver->rows);

	if (driver->posted.steps >= driver->allowed)
		return false;
	if (!driver->sends)
		return driver->posted.steps - driver->done.steps < depth && post_receive(driver);
	return driver->posted.sends - driver->done.sends <
		       depth * (uint64_t)driver->traffic.group &&
	       post_send(driver);
}

bool driver_finish(struct driver *driver)
{
	if (driver->sends)
		return driver->done.sends < driver->posted.sends && finish_send(driver);
	return driver->done.steps < driver->arrived && finish_receive(driver);
}
