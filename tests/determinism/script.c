/*
 * Bounds and field cases that need exact or very long times.
 *
 *	scripts [-v] PLUGIN LIBIBVERBS [TEST-PATTERN]
 */
#include "determinism/script.h"

#include <stdio.h>
#include <string.h>

void script_begin(uint64_t seed, int nics, const char *nic_options)
{
	char fabric[1024] = "fabric 1\ncost command=1ms\nhost h count=3\n";

	for (int n = 0; n < nics; n++) {
		rw_append(fabric, sizeof(fabric), " nic n%d %s", n, nic_options);
		if (!strstr(nic_options, "-ib"))
			rw_append(fabric, sizeof(fabric), " ip=192.0.2.{h+%d}/24", 16 * n + 1);
		rw_append(fabric, sizeof(fabric), "\n");
	}
	world_begin(seed);
	job_begin(fabric, "");
}

void script_begin_on_rails(uint64_t seed, int nics)
{
	char fabric[1024] = "fabric 1\ncost command=1ms\ndefaults profile=connectx-ib\n";

	rw_append(fabric, sizeof(fabric), "switch rail count=%d\nhost h count=3\n", nics);
	for (int n = 0; n < nics; n++)
		rw_append(fabric, sizeof(fabric), " nic n%d switch=rail%d\n", n, n);
	world_begin(seed);
	job_begin(fabric, "");
}

struct flow_plan steady_flow(int dev)
{
	return (struct flow_plan){
		.ends = { { .process = 0, .dev = dev }, { .process = 1, .dev = dev } },
		.receives = ENDLESS,
		.least_size = 16 * RW_KIB,
		.most_size = 16 * RW_KIB,
		.group = 1,
		.depth = 2,
		.pace = RW_MSEC,
	};
}

void script_await_traffic(void)
{
	uint64_t start = world.now;

	for (int i = 0; i < job.flow_count; i++) {
		while (job.flows[i]->last_done_at <= start) {
			assert_true(world.now < start + 10 * MINUTE);
			world_run(10 * RW_MSEC, NULL);
		}
	}
}

void script_await_message(unsigned type, uint64_t step)
{
	for (uint64_t start = world.now; !messages_seen[type]; world_run(step, NULL))
		assert_true(world.now < start + MINUTE);
}

void *register_host_memory(const struct flow_end *end, void *data, size_t size)
{
	void *mr;

	if (rw_net_reg_mr(&end->process->net, end->comm, data, size, NCCL_PTR_HOST, &mr))
		world_fail("regMr failed: %s", end->process->last_warning);
	return mr;
}

static const char *watched_text;
unsigned watched_warnings;

static void count_warning(const char *text)
{
	watched_warnings += strstr(text, watched_text) != NULL;
}

void watch_warnings(const char *text)
{
	watched_text = text;
	watched_warnings = 0;
	world.on_warning = count_warning;
}

void script_warm_up(void)
{
	job_start();
	script_await_traffic();
	for (int i = 0; i < job.flow_count; i++)
		take_stall(job.flows[i]);
}

void script_end(void)
{
	job_finish();
	for (int i = 0; i < job.flow_count; i++)
		assert_int_equal(job.flows[i]->ends[RECEIVER].done, job.flows[i]->plan.receives);
	job_end();
}

uint64_t take_stall(struct flow *flow)
{
	uint64_t stall = RW_MAX(flow->longest_gap, world.now - flow->last_done_at);

	flow->longest_gap = 0;
	return stall;
}

uint64_t time_to_error(const struct flow_end *end)
{
	uint64_t start = world.now;

	flow_excuse(end->flow, start);
	assert_true(world_run(10 * MINUTE, &end->cut_short));
	assert_int_equal(end->result, NCCL_REMOTE_ERROR);
	return end->failed_at - start;
}

void assert_warned(const struct process *process, const char *text)
{
	if (!strstr(process->last_warning, text))
		fail_msg("\"%s\" is missing from: %s", text, process->last_warning);
}

int main(int argc, char **argv)
{
	world.verbose = argc > 1 && !strcmp(argv[1], "-v");
	argv += world.verbose;
	argc -= world.verbose;
	if (argc < 3) {
		fputs("usage: scripts [-v] PLUGIN LIBIBVERBS [TEST-PATTERN]\n", stderr);
		return 2;
	}
	processes_load(argv[1], argv[2]);
	cmocka_set_test_filter(argv[3]);
	return (stall_tests() | choice_tests() | load_tests() | patience_tests() | spare_tests() |
		scale_tests() | loss_tests() | move_tests() | obstacle_tests() | staging_tests() |
		chunk_tests() | event_tests()) != 0;
}
