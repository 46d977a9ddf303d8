/* The hardware that the cases run on, and what is checked after every one. */
#include <stdio.h>
#include <stdlib.h>

#include "contract/contract.h"

#define ON_EVERY_MEMORY(profile)                                 \
	{ profile "+host", profile, RW_HOST_MEMORY },            \
		{ profile "+peermem", profile, RW_GPU_PEERMEM }, \
	{                                                        \
		profile "+dmabuf", profile, RW_GPU_DMABUF        \
	}

const struct rw_bed rw_beds[] = {
	ON_EVERY_MEMORY("connectx-roce"),
	ON_EVERY_MEMORY("connectx-ib"),
	ON_EVERY_MEMORY("broadcom"),
	ON_EVERY_MEMORY("e810"),
	ON_EVERY_MEMORY("ionic"),
	ON_EVERY_MEMORY("minimal"),
	{ "threads", "connectx-roce", RW_HOST_MEMORY, .threads = true },
	{ "fused+host", "connectx-roce", RW_HOST_MEMORY, .members = { 2, 2 } },
	{ "fused+peermem", "connectx-ib", RW_GPU_PEERMEM, .members = { 2, 2 } },
	{ "fused-3-to-2+dmabuf", "broadcom", RW_GPU_DMABUF, .members = { 3, 2 } },
	{ "four-qps+peermem", "connectx-roce", RW_GPU_PEERMEM,
	  .env = "NCCL_IB_QPS_PER_CONNECTION=4 NCCL_IB_SPLIT_DATA_ON_QPS=1" },
	{ "fused-two-qps+threads", "connectx-ib", RW_HOST_MEMORY, .members = { 2, 2 },
	  .threads = true, .env = "NCCL_IB_QPS_PER_CONNECTION=2" },
	{ NULL },
};

static void describe_host(FILE *text, const struct rw_bed *bed, int rank)
{
	const int members = bed->members[rank % 2];

	fprintf(text, "host h%d peermem=%s\n", rank, bed->memory == RW_GPU_PEERMEM ? "yes" : "no");
	if (members)
		fprintf(text, "nic rdma{n} count=%d pci=0000:10:00.{n} pcie_switch=0\n", members);
	else
		fprintf(text, "nic rdma{n} count=2 pcie_switch={n}\n");
	if (bed->memory != RW_HOST_MEMORY)
		fprintf(text, "gpu pcie_switch=0\n");
}

/* NCCL's own transport needs its 64-byte control slots to land whole. */
static char *describe_fabric(const struct rw_trial *trial)
{
	char *fabric = NULL;
	size_t size;
	FILE *text = open_memstream(&fabric, &size);

	fprintf(text, "fabric 1\nrandom jitter=20us reorder=%s short_polls=yes reuse=yes\n",
		trial->is_nccl ? "lines" : "words");
	fprintf(text, "defaults profile=%s%s\n", trial->bed->profile,
		trial->bed->memory == RW_GPU_DMABUF ? " dmabuf=yes" : "");
	if (trial->test->hosts)
		fputs(trial->test->hosts, text);
	for (int rank = 0; !trial->test->hosts && rank < RW_MAX(trial->test->ends, 2); rank++)
		describe_host(text, trial->bed, rank);
	fclose(text);
	return fabric;
}

static int fastest_device(struct rw_end *end)
{
	int count, fastest = 0, speed = 0;

	rw_ok(rw_net_devices(&end->net, &count));
	for (int dev = 0; dev < count; dev++) {
		struct nccl_props_v12 props;

		rw_ok(rw_net_properties(&end->net, dev, &props));
		if (props.speed > speed) {
			speed = props.speed;
			fastest = dev;
		}
	}
	return fastest;
}

int rw_bed_device(struct rw_end *end)
{
	const struct rw_trial *trial = rw_trial_of(end);
	const char *name = trial->devices[end->rank % 2];
	const int members = trial->bed->members[end->rank % 2];

	if (name) {
		const int dev = rw_device_find(end, name);

		rw_check(dev >= 0, "the plugin offers no device named %s", name);
		return dev;
	}
	if (!members)
		return 0;
	return rw_net_can_fuse(&end->net) ? rw_device_fuse(end, 0, members) : fastest_device(end);
}

struct rw_side rw_bed_open(struct rw_end *end)
{
	return rw_side_open(end, rw_bed_device(end));
}

static struct rw_traffic small_traffic(const struct rw_end *end, uint64_t seed)
{
	return (struct rw_traffic){
		.slot = 4 * RW_KIB, .depth = 4, .memory = rw_bed_memory(end), .seed = seed
	};
}

void rw_prove(struct rw_side *side)
{
	const struct rw_traffic traffic = small_traffic(side->end, 0);

	rw_exchange(side, &traffic, 12);
}

void rw_prove_device(struct rw_end *end, int dev)
{
	struct rw_side side = rw_side_open(end, dev);

	rw_prove(&side);
	rw_side_close(&side);
}

void rw_prove_all(struct rw_side *sides, int count)
{
	struct rw_stream **streams = rw_test_alloc((size_t)count * sizeof(void *));

	for (int i = 0; i < count; i++) {
		const bool looped = sides[i].peer == sides[i].end->rank;
		const struct rw_traffic traffic = small_traffic(sides[i].end, looped ? 0 : i);

		streams[i] = rw_stream_new(&sides[i], &traffic);
		rw_stream_allow(streams[i], 6);
	}
	rw_ok(rw_streams_drain(streams, count));
	for (int i = 0; i < count; i++)
		rw_stream_free(streams[i]);
	free(streams);
}

static void check_aftermath(struct rw_end *end)
{
	const struct rw_trial *trial = rw_trial_of(end);
	struct rw_sim_counters left;

	if (!end->sim || trial->is_nccl)
		return;
	left = rw_sim_count(end, NULL);
	rw_check(!left.rnr_events, "a chunk was sent with no receive posted for it");
	rw_check(!left.queue_full, "a work request was posted to a full queue");
	rw_check(!left.cuda_contexts_created, "the plugin created a CUDA context");
	rw_census_expect_finalized(end);
}

void rw_trial_run(const struct rw_trial *trial)
{
	static char *fabric; /* kept here, as a failure jumps out of this function */
	const struct rw_case *test = trial->test;
	char env[256];

	free(fabric);
	fabric = trial->real ? NULL : describe_fabric(trial);
	snprintf(env, sizeof(env), "%s %s", trial->bed->env ? trial->bed->env : "",
		 test->env ? test->env : "");
	rw_scene_run(&(struct rw_scene){
		.body = test->body,
		.epilogue = check_aftermath,
		.arg = trial,
		.fabric = fabric,
		.ends = test->ends,
		.threads = trial->bed->threads,
		.plugin = trial->plugin,
		.abi = trial->abi,
		.env = env,
		.no_init = test->flags & RW_OWN_INIT,
		.no_load = test->flags & RW_OWN_LOAD,
	});

	/* Real ports may deserve a warning about their set-up. */
	if (!trial->real && !(test->flags & RW_MAY_WARN))
		rw_expect_warnings(RW_ANY_END, "", 0);
}
