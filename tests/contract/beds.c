/* The hardware that the cases run on, and what is checked after every one. */
#include <stdio.h>
#include <stdlib.h>

#include "contract/contract.h"

#define ON_EVERY_MEMORY(profile)                                                                 \
	{ profile "+host", profile, HOST_MEMORY }, { profile "+peermem", profile, GPU_PEERMEM }, \
	{                                                                                        \
		profile "+dmabuf", profile, GPU_DMABUF                                           \
	}

const struct bed simulated_beds[] = {
	ON_EVERY_MEMORY("connectx-roce"),
	ON_EVERY_MEMORY("connectx-ib"),
	ON_EVERY_MEMORY("broadcom"),
	ON_EVERY_MEMORY("e810"),
	ON_EVERY_MEMORY("ionic"),
	ON_EVERY_MEMORY("minimal"),
	{ "threads", "connectx-roce", HOST_MEMORY, .threads = true },
	{ "fused+host", "connectx-roce", HOST_MEMORY, .members = { 2, 2 } },
	{ "fused+peermem", "connectx-ib", GPU_PEERMEM, .members = { 2, 2 } },
	{ "fused-3-to-2+dmabuf", "broadcom", GPU_DMABUF, .members = { 3, 2 } },
	{ "four-qps+peermem", "connectx-roce", GPU_PEERMEM,
	  .env = "NCCL_IB_QPS_PER_CONNECTION=4 NCCL_IB_SPLIT_DATA_ON_QPS=1" },
	{ "fused-two-qps+threads", "connectx-ib", HOST_MEMORY, .members = { 2, 2 }, .threads = true,
	  .env = "NCCL_IB_QPS_PER_CONNECTION=2" },
	{ NULL },
};

/* The launcher chooses the link layer. */
const struct bed connectx_beds[] = {
	{ "host", .memory = HOST_MEMORY },
	{ "peermem", .memory = GPU_PEERMEM },
	{ "dmabuf", .memory = GPU_DMABUF },
	{ "threads", .threads = true },
	{ "fused+host", .members = { 2, 2 } },
	{ "fused-3-to-2+dmabuf", .memory = GPU_DMABUF, .members = { 3, 2 } },
	{ "four-qps+peermem", .memory = GPU_PEERMEM,
	  .env = "NCCL_IB_QPS_PER_CONNECTION=4 NCCL_IB_SPLIT_DATA_ON_QPS=1" },
	{ "fused-two-qps+threads", .members = { 2, 2 }, .threads = true,
	  .env = "NCCL_IB_QPS_PER_CONNECTION=2" },
	{ NULL },
};

static void describe_host(FILE *text, const struct bed *bed, int rank)
{
	const int members = bed->members[rank % 2];

	fprintf(text, "host h%d peermem=%s\n", rank, bed->memory == GPU_PEERMEM ? "yes" : "no");
	if (members)
		fprintf(text, "nic rdma{n} count=%d pci=0000:10:00.{n} pcie_switch=0\n", members);
	else
		fprintf(text, "nic rdma{n} count=2 pcie_switch={n}\n");
	if (bed->memory != HOST_MEMORY)
		fprintf(text, "gpu pcie_switch=0\n");
}

/* NCCL's own transport needs its 64-byte control slots to land whole. */
static char *describe_fabric(const struct trial *trial)
{
	char *fabric = NULL;
	size_t size;
	FILE *text = open_memstream(&fabric, &size);

	fprintf(text, "fabric 1\nrandom jitter=20us reorder=%s short_polls=yes reuse=yes\n",
		trial->is_nccl ? "lines" : "words");
	fprintf(text, "defaults profile=%s%s\n", trial->bed->profile,
		trial->bed->memory == GPU_DMABUF ? " dmabuf=yes" : "");
	if (trial->test->hosts)
		fputs(trial->test->hosts, text);
	for (int rank = 0; !trial->test->hosts && rank < RW_MAX(trial->test->ends, 2); rank++)
		describe_host(text, trial->bed, rank);
	fclose(text);
	return fabric;
}

static void describe_connectx(const struct trial *trial, char *text, size_t size)
{
	static const char *const gpus[] = {
		[HOST_MEMORY] = "none", [GPU_PEERMEM] = "peermem", [GPU_DMABUF] = "dmabuf"
	};
	const struct bed *bed = trial->bed;
	const int members = RW_MAX(bed->members[0], bed->members[1]);

	if (trial->test->hosts) {
		check(trial->test->connectx,
		      "this case does not say what its hosts are on ConnectX");
		snprintf(text, size, "%s", trial->test->connectx);
	} else {
		snprintf(text, size, "CONNECTX_NICS=%d CONNECTX_FUNCTIONS=%d CONNECTX_GPU=%s",
			 RW_MAX(members, 2), RW_MAX(members, 1), gpus[bed->memory]);
	}
}

static int fastest_device(struct end *end)
{
	int count, fastest = 0, speed = 0;

	check_ok(rw_net_devices(&end->net, &count));
	for (int dev = 0; dev < count; dev++) {
		struct nccl_props_v12 props;

		check_ok(rw_net_properties(&end->net, dev, &props));
		if (props.speed > speed) {
			speed = props.speed;
			fastest = dev;
		}
	}
	return fastest;
}

int bed_device(struct end *end)
{
	const struct trial *trial = trial_of(end);
	const char *name = trial->devices[end->rank % 2];
	const int members = trial->bed->members[end->rank % 2];

	if (name) {
		const int dev = device_find(end, name);

		check(dev >= 0, "the plugin offers no device named %s", name);
		return dev;
	}
	if (!members)
		return 0;
	return rw_net_can_fuse(&end->net) ? device_fuse(end, 0, members) : fastest_device(end);
}

struct side bed_open(struct end *end)
{
	return side_open(end, bed_device(end));
}

static struct traffic small_traffic(const struct end *end, uint64_t seed)
{
	return (struct traffic){
		.slot = 4 * RW_KIB, .depth = 4, .memory = bed_memory(end), .seed = seed
	};
}

void prove(struct side *side)
{
	const struct traffic traffic = small_traffic(side->end, 0);

	exchange(side, &traffic, 12);
}

void prove_device(struct end *end, int dev)
{
	struct side side = side_open(end, dev);

	prove(&side);
	side_close(&side);
}

void prove_all(struct side *sides, int count)
{
	struct stream **streams = test_alloc((size_t)count * sizeof(void *));

	for (int i = 0; i < count; i++) {
		const bool looped = sides[i].peer == sides[i].end->rank;
		const struct traffic traffic = small_traffic(sides[i].end, looped ? 0 : i);

		streams[i] = stream_new(&sides[i], &traffic);
		stream_allow(streams[i], 6);
	}
	check_ok(streams_drain(streams, count));
	for (int i = 0; i < count; i++)
		stream_free(streams[i]);
	free(streams);
}

static void check_aftermath(struct end *end)
{
	const struct trial *trial = trial_of(end);
	struct rw_sim_counters left;

	if (!end->sim || trial->is_nccl)
		return;
	left = sim_count(end, NULL);
	check(!left.rnr_events, "a chunk was sent with no receive posted for it");
	check(!left.queue_full, "a work request was posted to a full queue");
	check(!left.cuda_contexts_created, "the plugin created a CUDA context");
	census_expect_finalized(end);
}

void trial_run(const struct trial *trial)
{
	static char *fabric; /* kept here, as a failure jumps out of this function */
	const struct contract_case *test = trial->test;
	char env[256], hardware[256];

	free(fabric);
	fabric = trial->real || trial->connectx ? NULL : describe_fabric(trial);
	if (trial->connectx)
		describe_connectx(trial, hardware, sizeof(hardware));
	snprintf(env, sizeof(env), "%s %s", trial->bed->env ? trial->bed->env : "",
		 test->env ? test->env : "");
	scene_run(&(struct scene){
		.body = test->body,
		.epilogue = check_aftermath,
		.arg = trial,
		.fabric = fabric,
		.connectx = trial->connectx ? hardware : NULL,
		.ends = test->ends,
		.threads = trial->bed->threads,
		.plugin = trial->plugin,
		.abi = trial->abi,
		.env = env,
		.no_init = test->flags & OWN_INIT,
		.no_load = test->flags & OWN_LOAD,
	});

	/* Real ports may deserve a warning about their set-up. */
	if (!trial->real && !(test->flags & MAY_WARN))
		expect_warnings(ANY_END, "", 0);
	if (trial->connectx && !trial->is_nccl)
		connectx_expect_queues(trial->connectx);
}
