/* Traffic that runs until something has happened to it. */
#include <dirent.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "faults/faults.h"

#define DEPTH 4

/* Odd, so that a fault falls inside a message. */
#define BYTES_BEFORE_FAULT 150001

int rw_case_device(struct rw_end *end)
{
	const struct rw_case *test = rw_case_of(end);
	const int side = end->rank % 2;

	return test->fused[side] ? rw_device_fuse(end, 0, test->fused[side]) : test->dev[side];
}

void rw_flow_open(struct rw_end *end, struct rw_flow *flow)
{
	struct rw_traffic traffic = rw_case_of(end)->traffic;

	if (!traffic.slot) {
		traffic.slot = 128 * RW_KIB;
		traffic.least = 40 * RW_KIB;
	}
	traffic.depth = traffic.depth ? traffic.depth : DEPTH;
	flow->end = end;
	flow->side = rw_side_open(end, rw_case_device(end));
	flow->stream = rw_stream_new(&flow->side, &traffic);
	rw_ok(rw_stream_run(flow->stream, DEPTH));
	rw_barrier(end);
}

void rw_flow_close(struct rw_flow *flow)
{
	rw_barrier(flow->end);
	rw_stream_free(flow->stream);
	rw_side_close(&flow->side);
}

uint64_t rw_port_bytes(struct rw_end *end, const char *port)
{
	const struct rw_sim_counters counters = rw_sim_count(end, port);

	return counters.bytes_sent + counters.bytes_received;
}

void rw_fault_together(struct rw_end *end, const char *fault)
{
	rw_barrier(end);
	if (end->rank == 0)
		rw_fault(end, "%s", fault);
	rw_barrier(end);
}

struct goal {
	struct rw_flow *flow;
	const char *text;
	uint64_t count;
	uint64_t steps;
};

static uint64_t faults_fired(struct rw_end *end)
{
	return rw_sim_count(end, "*").faults_fired;
}

static uint64_t steps_of(const struct goal *goal)
{
	return goal->flow->stream->driver.done.steps;
}

/* Asking the fabric is slow, so a goal is checked only after progress. */
static bool has_moved(struct goal *goal, uint64_t steps)
{
	if (steps_of(goal) < goal->steps + steps)
		return false;
	goal->steps = steps_of(goal);
	return true;
}

void rw_flow_arm(struct rw_flow *flow, const char *fault)
{
	if (flow->side.sends)
		rw_fault(flow->end, "%s after=%d", fault, BYTES_BEFORE_FAULT);
}

static bool fault_has_fired(void *arg)
{
	struct goal *goal = arg;

	return has_moved(goal, 1) && faults_fired(goal->flow->end) > goal->count;
}

void rw_flow_survive(struct rw_flow *flow, const char *fault)
{
	struct goal goal = { flow, .count = faults_fired(flow->end) };

	rw_flow_arm(flow, fault);
	rw_ok(rw_stream_run_until(flow->stream, fault_has_fired, &goal));
	rw_ok(rw_stream_run(flow->stream, 2UL * DEPTH));
}

nccl_result_t rw_flow_succumb(struct rw_flow *flow, const char *fault)
{
	const uint64_t fired = faults_fired(flow->end);
	nccl_result_t result;

	rw_barrier(flow->end);
	rw_flow_arm(flow, fault);
	result = rw_stream_run(flow->stream, 200);
	rw_check(result, "the traffic went on after \"%s\"", fault);
	assert_true(faults_fired(flow->end) > fired);
	return result;
}

static bool port_is_used(void *arg)
{
	struct goal *goal = arg;
	const uint64_t before = goal->count;

	if (!has_moved(goal, 4UL * DEPTH))
		return false;
	goal->count = rw_port_bytes(goal->flow->end, goal->text);
	return goal->count - before > RW_PROBE_BYTES;
}

static bool port_is_unused(void *arg)
{
	struct goal *goal = arg;
	const uint64_t steps = goal->steps;

	return !port_is_used(goal) && goal->steps != steps;
}

static void watch_port(struct rw_flow *flow, const char *port, bool (*reached)(void *goal))
{
	struct goal goal = { flow, port, rw_port_bytes(flow->end, port) };

	goal.steps = steps_of(&goal);
	rw_ok(rw_stream_run_until(flow->stream, reached, &goal));
}

void rw_flow_until_used(struct rw_flow *flow, const char *port)
{
	watch_port(flow, port, port_is_used);
}

void rw_flow_until_unused(struct rw_flow *flow, const char *port)
{
	watch_port(flow, port, port_is_unused);
}

static bool is_logged(void *arg)
{
	struct goal *goal = arg;

	return has_moved(goal, 1) &&
	       (uint64_t)rw_logs_count(RW_ANY_END, RW_ANY_LEVEL, goal->text) >= goal->count;
}

void rw_flow_until_logged(struct rw_flow *flow, const char *query, int count)
{
	rw_ok(rw_stream_run_until(flow->stream, is_logged,
				  &(struct goal){ flow, query, (uint64_t)count }));
}

int rw_for_each_socket(void (*visit)(int fd, void *arg), void *arg)
{
	DIR *dir = opendir("/proc/self/fd");
	const struct dirent *entry;
	int count = 0;

	rw_check(dir, "cannot list the descriptors");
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
