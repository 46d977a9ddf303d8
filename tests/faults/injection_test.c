/*
 * Makes each allocation and each verb of a small job fail in turn, at one end. The job runs from
 * init to finalize, through a flush and a failover. It must end with the right data or with an
 * error that was logged, and must leave nothing behind.
 */
#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "faults/faults.h"
#include "faults/ration.h"

#define LASTING (UINT64_C(1) << 40)

struct sweep {
	const char *what;
	const char *verb;  /* NULL: allocations */
	const char *lines; /* for the fabric file */
	bool lasting, receiver_only;
	enum memory memory;
	int least; /* failures that the sweep must meet, or it has missed the plugin's calls */
	int most;  /* 0: until the calls run out */
	int victim;
};

struct shared {
	atomic_bool aborted; /* an end got an error, so the application stops the job */
	atomic_bool reached;
	atomic_bool flushed;  /* the receiver has finished with the home port */
	atomic_bool no_spare; /* init has left a port out, so no other must fail */
	char handle[NCCL_HANDLE_BYTES];
	atomic_bool has_handle;
};

struct job {
	struct end *end;
	struct shared *shared;
	bool initialised;
	int dev;
	void *listener;
	struct side side;
	struct stream *stream;
};

static nccl_result_t start(struct job *job)
{
	struct rw_net *net = &job->end->net;
	nccl_result_t result = rw_net_init(net);
	int count = 0;

	if (result)
		return result;
	job->initialised = true;
	check_ok(rw_net_devices(net, &count));
	if (count < 2)
		job->shared->no_spare = true;
	return rw_net_fuse(net, (const int[]){ 0 }, 1, &job->dev);
}

static nccl_result_t meet(struct job *job)
{
	struct shared *shared = job->shared;
	struct side *side = &job->side;
	nccl_result_t result = NCCL_SUCCESS;
	char handle[NCCL_HANDLE_BYTES];

	if (!side->sends) {
		result = rw_net_listen(side->net, job->dev, shared->handle, &job->listener);
		shared->has_handle = !result;
	}
	wait_until(result || shared->has_handle || shared->aborted);
	if (shared->has_handle)
		memcpy(handle, shared->handle, sizeof(handle));
	guarded_while(!result && !side->comm && !shared->aborted)
		result = side->sends ? rw_net_connect(side->net, job->dev, handle, &side->comm)
				     : rw_net_accept(side->net, job->listener, &side->comm);
	return result;
}

static nccl_result_t prepare(struct job *job)
{
	const struct sweep *sweep = job->end->arg;
	const struct traffic traffic = {
		.slot = 2 * RW_KIB, .least = 1, .depth = 2, .memory = sweep->memory
	};

	return stream_try_new(&job->side, &traffic, &job->stream);
}

static nccl_result_t transfer(struct job *job)
{
	nccl_result_t result = NCCL_SUCCESS;
	bool progress;

	stream_allow(job->stream, 3);
	guarded_while(!result && !stream_idle(job->stream) && !job->shared->aborted)
		result = stream_poll(job->stream, &progress);
	return result;
}

static nccl_result_t lose_a_port(struct job *job)
{
	const struct sweep *sweep = job->end->arg;

	if (!job->side.sends) {
		job->shared->flushed = true;
		return NCCL_SUCCESS;
	}
	wait_until(job->shared->flushed || job->shared->aborted);
	if (!job->shared->no_spare)
		give_fault(job->end, "down %c:mlx5_0", 'a' + sweep->victim);
	return NCCL_SUCCESS;
}

/* NCCL skips the remaining connections after an error in any of these, so none may fail. */
static void tear_down(struct job *job)
{
	struct rw_net *net = &job->end->net;

	stream_free(job->stream);
	if (job->initialised)
		side_close(&job->side);
	if (job->listener)
		check_ok(rw_net_close_listen(net, job->listener));
	check_ok(rw_net_finalize(net));
}

static nccl_result_t run_job(struct end *end)
{
	static nccl_result_t (*const stages[])(struct job * job) = {
		start, meet, prepare, transfer, lose_a_port, transfer,
	};
	struct job job = {
		.end = end,
		.shared = end->shared,
		.side = { end, &end->net, NULL, !end->rank, !end->rank },
	};
	nccl_result_t result = NCCL_SUCCESS;

	for (size_t i = 0; i < RW_ARRAY_SIZE(stages) && !result && !job.shared->aborted; i++)
		result = stages[i](&job);
	check(result != NCCL_IN_PROGRESS, "the plugin returned ncclInProgress");
	if (result)
		job.shared->aborted = true;
	barrier(end);
	tear_down(&job);
	return result;
}

static void arm(struct end *end, uint64_t nth)
{
	const struct sweep *sweep = end->arg;

	if (end->rank != sweep->victim)
		return;
	if (nth)
		logs_capture(NCCL_LOG_INFO, 0, "", 0, "the test fails call %d", (int)nth);
	if (sweep->verb)
		assert_int_equal(end->sim->fail_verb(sweep->verb, nth, nth % 2 ? ENOMEM : EIO, 1),
				 0);
	else
		ration_refuse(nth, sweep->lasting ? LASTING : 1);
}

static uint64_t failures(struct end *end)
{
	return ration_refused() + sim_count(end, NULL).verbs_failed;
}

static void reset_round(struct end *end)
{
	barrier(end);
	if (end->rank == 0) {
		memset(end->shared, 0, sizeof(struct shared));
		give_fault(end, "up a:mlx5_0");
		give_fault(end, "up b:mlx5_0");
	}
	barrier(end);
}

/* On this fast clock, finalize often leaves it to finish alone. */
static bool recorder_runs(void)
{
	bool found = false;
	glob_t threads;

	glob("/proc/self/task/*/comm", 0, NULL, &threads);
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		FILE *file = fopen(threads.gl_pathv[i], "re");
		char name[32];

		if (!file)
			continue;
		found |= fgets(name, sizeof(name), file) && !strcmp(name, "railweave-event\n");
		fclose(file);
	}
	globfree(&threads);
	return found;
}

/* Returns whether the nth call was reached. */
static bool run_round(struct end *end, uint64_t nth)
{
	struct shared *shared = end->shared;
	const uint64_t before = failures(end);
	int warnings;
	nccl_result_t result;

	reset_round(end);
	warnings = logs_count(end->rank, NCCL_LOG_WARN, "");
	arm(end, nth);
	result = run_job(end);
	arm(end, 0);
	wait_until(!recorder_runs());
	if (failures(end) > before)
		shared->reached = true;
	barrier(end);
	check(!result || shared->reached, "the job failed with nothing injected");
	check(!result || logs_count(end->rank, NCCL_LOG_WARN, "") > warnings,
	      "failure %d gave %s and no warning", (int)nth, rw_net_result_name(result));
	return shared->reached;
}

/* The order of calls varies a little from round to round, so one miss does not end a sweep. */
static void sweep_through_the_job(struct end *end)
{
	const struct sweep *sweep = end->arg;
	const int stride = test_thread_sanitized() && sweep->least > 4 ? 5 : 1;
	struct census census;
	int injected = 0, held;

	ration_install(end);
	run_round(end, 0);
	census = census_take(end);
	held = ration_held();
	for (int nth = 1, misses = 0; misses < 2 && (!sweep->most || nth <= sweep->most);
	     nth += stride) {
		if (run_round(end, (uint64_t)nth))
			injected++;
		else
			misses++;
		check(ration_held() <= held, "leak: failure %d left %d blocks of memory", nth,
		      ration_held() - held);
		census_expect(end, &census);
	}
	assert_in_range(injected * stride, sweep->least, INT32_MAX);
	if (end->rank == sweep->victim)
		printf("%d failures injected\n", injected);
}

static void run_sweep(void **state)
{
	const struct sweep *sweep = *state;
	char fabric[512];

	snprintf(fabric, sizeof(fabric), "fabric 1\nclock real scale=50\n%s\n%s",
		 sweep->lines ? sweep->lines : "",
		 ON_BOTH("nic mlx5_{n} count=2 pcie_switch=x\ngpu pcie_switch=x\n"));
	scene_run(&(struct scene){
		.body = sweep_through_the_job,
		.arg = sweep,
		.fabric = fabric,
		.env = SHORT_RETRIES "NCCL_RAILWEAVE_GRACE_SECONDS=60",
		.no_init = true,
	});
}

/* Every verb that the plugin calls but ibv_close_device, after whose failure nothing can be done.
 */
static const struct sweep kinds[] = {
	{ "an allocation", .least = 40, .memory = GPU_DMABUF },
	{ "every allocation from one on", .least = 40, .lasting = true },
	{ .verb = "fork_init", .least = 1, .lines = "without is_fork_initialized" },
	{ .verb = "get_device_list", .least = 1 },
	{ .verb = "open_device", .least = 2 },
	{ .verb = "query_device", .least = 2 },
	{ .verb = "query_port", .least = 2 },
	{ .verb = "query_port_speed", .least = 2 },
	{ .verb = "query_gid", .least = 8 },
	{ .verb = "query_pkey", .least = 2, .lines = "defaults profile=connectx-ib" },
	{ .verb = "alloc_pd", .least = 2 },
	{ .verb = "dealloc_pd", .least = 2 },
	{ .verb = "reg_mr", .least = 4, .memory = GPU_PEERMEM },
	{ .verb = "reg_dmabuf_mr", .least = 2, .memory = GPU_DMABUF },
	{ .verb = "dereg_mr", .least = 4, .memory = GPU_DMABUF },
	{ .verb = "create_cq", .least = 2, .memory = GPU_PEERMEM },
	{ .verb = "destroy_cq", .least = 2 },
	{ .verb = "create_qp", .least = 2, .memory = GPU_PEERMEM },
	{ .verb = "modify_qp", .least = 7, .memory = GPU_PEERMEM },
	{ .verb = "destroy_qp", .least = 2, .memory = GPU_PEERMEM },
	{ .verb = "query_ece", .least = 1 },
	{ .verb = "set_ece", .least = 1 },
	{ .verb = "post_send", .least = 6, .memory = GPU_PEERMEM },
	{ .verb = "post_recv", .least = 2, .receiver_only = true },
	{ .verb = "poll_cq", .least = 6, .most = 16, .memory = GPU_PEERMEM },
};

/* Usage: injection_test [PATTERN]. ThreadSanitizer is slow, so it gets a sample of the failures. */
int main(int argc, char **argv)
{
	static struct sweep sweeps[2 * RW_ARRAY_SIZE(kinds)];
	static char names[RW_ARRAY_SIZE(sweeps)][80];
	struct CMUnitTest tests[RW_ARRAY_SIZE(sweeps)];
	size_t count = 0;

	fabric_init(argv);
	for (size_t i = 0; i < RW_ARRAY_SIZE(sweeps); i++) {
		struct sweep *sweep = &sweeps[count];

		*sweep = kinds[i / 2];
		sweep->victim = (int)(i % 2);
		snprintf(names[count], sizeof(names[count]), "%s fails at the %s",
			 sweep->verb ? sweep->verb : sweep->what,
			 sweep->victim ? "receiver" : "sender");
		tests[count] =
			(struct CMUnitTest){ names[count], run_sweep, .initial_state = sweep };
		if (sweep->victim ||
		    !(sweep->receiver_only || (test_thread_sanitized() && i / 2 % 2)))
			count += argc < 2 || !fnmatch(argv[1], names[count], 0);
	}
	return !count || _cmocka_run_group_tests("injection", tests, count, NULL, NULL);
}
