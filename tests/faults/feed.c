/* Traffic that runs until something has happened to it. */
#include <dirent.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "faults/faults.h"

#define DEPTH 4

/* Odd, so that a fault falls inside a message. */
#define BYTES_BEFORE_FAULT 150001

int case_device(struct end *end)
{
	const struct fault_case *test = case_of(end);
	const int side = end->rank % 2;

	return test->fused[side] ? device_fuse(end, 0, test->fused[side]) : test->dev[side];
}

void feed_open(struct end *end, struct feed *feed)
{
	struct traffic traffic = case_of(end)->traffic;

	if (!traffic.slot) {
		traffic.slot = 128 * RW_KIB;
		traffic.least = 40 * RW_KIB;
	}
	traffic.depth = traffic.depth ? traffic.depth : DEPTH;
	feed->end = end;
	feed->side = side_open(end, case_device(end));
	feed->stream = stream_new(&feed->side, &traffic);
	check_ok(stream_run(feed->stream, DEPTH));
	barrier(end);
}

void feed_close(struct feed *feed)
{
	barrier(feed->end);
	stream_free(feed->stream);
	side_close(&feed->side);
}

uint64_t port_bytes(struct end *end, const char *port)
{
	const struct rw_sim_counters counters = sim_count(end, port);

	return counters.bytes_sent + counters.bytes_received;
}

uint64_t port_chunks(struct end *end, const char *port)
{
	const struct rw_sim_counters counters = sim_count(end, port);

	return counters.imm_wrs + counters.arrivals;
}

bool port_has_carried_data(struct end *end, const char *port)
{
	return port_bytes(end, port) > PROBE_BYTES && port_chunks(end, port) > 0;
}

void fault_together(struct end *end, const char *fault)
{
	barrier(end);
	if (end->rank == 0)
		give_fault(end, "%s", fault);
	barrier(end);
}

struct goal {
	struct feed *feed;
	const char *text;
	uint64_t count;
	uint64_t steps;
	uint64_t chunks;
};

static uint64_t faults_fired(struct end *end)
{
	return sim_count(end, "*").faults_fired;
}

static uint64_t steps_of(const struct goal *goal)
{
	return goal->feed->stream->driver.done.steps;
}

/* Asking the fabric is slow, so a goal is checked only after progress. */
static bool has_moved(struct goal *goal, uint64_t steps)
{
	if (steps_of(goal) < goal->steps + steps)
		return false;
	goal->steps = steps_of(goal);
	return true;
}

void feed_arm(struct feed *feed, const char *fault)
{
	if (feed->side.sends)
		give_fault(feed->end, "%s after=%d", fault, BYTES_BEFORE_FAULT);
}

static bool fault_has_fired(void *arg)
{
	struct goal *goal = arg;

	return has_moved(goal, 1) && faults_fired(goal->feed->end) > goal->count;
}

void feed_survive(struct feed *feed, const char *fault)
{
	struct goal goal = { feed, .count = faults_fired(feed->end) };

	feed_arm(feed, fault);
	check_ok(stream_run_until(feed->stream, fault_has_fired, &goal));
	check_ok(stream_run(feed->stream, 2UL * DEPTH));
}

nccl_result_t feed_succumb(struct feed *feed, const char *fault)
{
	const uint64_t fired = faults_fired(feed->end);
	nccl_result_t result;

	barrier(feed->end);
	feed_arm(feed, fault);
	result = stream_run(feed->stream, 200);
	check(result, "the traffic went on after \"%s\"", fault);
	assert_true(faults_fired(feed->end) > fired);
	return result;
}

static bool bytes_have_moved(struct goal *goal)
{
	const uint64_t before = goal->count;

	if (!has_moved(goal, 4UL * DEPTH))
		return false;
	goal->count = port_bytes(goal->feed->end, goal->text);
	return goal->count - before > PROBE_BYTES;
}

static bool port_is_used(void *arg)
{
	struct goal *goal = arg;
	const uint64_t before = goal->chunks;

	if (!bytes_have_moved(goal))
		return false;
	goal->chunks = port_chunks(goal->feed->end, goal->text);
	return goal->chunks > before;
}

static bool port_is_unused(void *arg)
{
	struct goal *goal = arg;
	const uint64_t steps = goal->steps;

	return !bytes_have_moved(goal) && goal->steps != steps;
}

static void watch_port(struct feed *feed, const char *port, bool (*reached)(void *goal))
{
	struct goal goal = { feed, port, port_bytes(feed->end, port) };

	goal.steps = steps_of(&goal);
	goal.chunks = port_chunks(feed->end, port);
	check_ok(stream_run_until(feed->stream, reached, &goal));
}

void feed_until_used(struct feed *feed, const char *port)
{
	watch_port(feed, port, port_is_used);
}

void feed_until_unused(struct feed *feed, const char *port)
{
	watch_port(feed, port, port_is_unused);
}

static bool is_logged(void *arg)
{
	struct goal *goal = arg;

	return has_moved(goal, 1) &&
	       (uint64_t)logs_count(ANY_END, ANY_LEVEL, goal->text) >= goal->count;
}

void feed_until_logged(struct feed *feed, const char *query, int count)
{
	check_ok(stream_run_until(feed->stream, is_logged,
				  &(struct goal){ feed, query, (uint64_t)count }));
}

int for_each_socket(void (*visit)(int fd, void *arg), void *arg)
{
	DIR *dir = opendir("/proc/self/fd");
	const struct dirent *entry;
	int count = 0;

	check(dir, "cannot list the descriptors");
	while ((entry = readdir(dir))) {
		const int fd = (int)strtol(entry->d_name, NULL, 10);
		int protocol = 0;

		getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol,
			   &(socklen_t){ sizeof(protocol) });
		if (fd > 2 && protocol == IPPROTO_TCP) {
			visit(fd, arg);
			count++;
		}
	}
	closedir(dir);
	return count;
}
