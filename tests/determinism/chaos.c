#include "determinism/chaos.h"

#include "determinism/observer.h"
#include "determinism/oracle.h"
#include "determinism/tcp.h"

static void describe_fabric(struct cluster *cluster, char *text, size_t size)
{
	static const char *const profiles[] = { "connectx-roce", "connectx-roce", "connectx-ib",
						"broadcom",      "e810",          "ionic" };
	static const char *const rates[] = { "1G", "10G", "100G", "400G" };
	static const char *const orders[] = { "lines", "words" };
	const char *profile = DRAW_FROM(profiles);
	bool rails = cluster->nics > 1 && chance(15);

	cluster->infiniband = profile == profiles[2];
	cluster->rails = rails;
	cluster->broken_nic = cluster->nics > 1 && !rails && chance(8) ? cluster->nics - 1 : -1;
	rw_append(text, size, "fabric 1\ncost command=%luus\n", draw_scale(10, 2000));
	if (chance(70))
		rw_append(text, size, "random jitter=%luns\n", draw_scale(100, 200000));
	if (chance(70))
		rw_append(text, size, "random reorder=%s\n", DRAW_FROM(orders));
	if (chance(50))
		rw_append(text, size, "random short_polls=yes\n");
	if (chance(50))
		rw_append(text, size, "random reuse=yes\n");
	if (rails)
		rw_append(text, size, "switch rail{n} count=%d\n", cluster->nics);
	rw_append(text, size, "host h count=%d peermem=yes\n gpu\n", SEED_HOSTS);
	for (int n = 0; n < cluster->nics; n++) {
		rw_append(text, size, " nic n%d profile=%s dmabuf=yes real_rate=%s", n, profile,
			  DRAW_FROM(rates));
		if (!cluster->infiniband)
			rw_append(text, size, " ip=192.0.2.{h+%d}/%d", 16 * n + 1, rails ? 28 : 24);
		if (!cluster->infiniband && chance(5))
			rw_append(text, size, " bond=2");
		if (rails)
			rw_append(text, size, " switch=rail%d", n);
		if (n == cluster->broken_nic)
			rw_append(text, size, " gpu_access=broken");
		rw_append(text, size, "\n");
	}
	cluster->may_borrow = rails || chance(90);
	cluster->recovers = rails || chance(97);
}

/* No PCI tree is simulated, so GPU memory may borrow only if told to go anywhere. */
static void choose_settings(struct cluster *cluster, char *text, size_t size)
{
	bool hasty = chance(75);
	uint64_t timeout = hasty ? draw_between(12, 17) : 20;

	cluster->ack_timeout = UINT64_C(4096) << timeout;
	cluster->grace = hasty ? 20 * RW_SEC : 120 * RW_SEC;
	rw_append(text, size, "NCCL_RAILWEAVE_BORROW=%s NCCL_RAILWEAVE_BORROW_LL128=1",
		  cluster->may_borrow ? "any" : "none");
	if (hasty)
		rw_append(text, size, " NCCL_RAILWEAVE_GRACE_SECONDS=20 NCCL_IB_TIMEOUT=%lu",
			  timeout);
	if (!cluster->recovers)
		rw_append(text, size, " NCCL_RAILWEAVE_RECOVERY=0");
	if (chance(20))
		rw_append(text, size, " NCCL_IB_QPS_PER_CONNECTION=%lu", draw_between(2, 4));
	if (chance(50))
		rw_append(text, size, " NCCL_IB_SPLIT_DATA_ON_QPS=1");
	if (chance(20))
		rw_append(text, size, " NCCL_IB_ADAPTIVE_ROUTING=1");
	if (chance(10))
		rw_append(text, size, " NCCL_RAILWEAVE_REDRAW=1");
}

static void shape_machines(const struct cluster *cluster)
{
	bool fusing = cluster->nics > 1 && chance(50);

	world.preempt_percent = chance(70) ? draw_scale(1, 30) : 0;
	world.longest_preemption = draw_scale(RW_USEC, 5 * RW_MSEC);
	world.longest_command_wait = chance(70) ? draw_scale(100 * RW_USEC, 10 * RW_MSEC) : 0;
	network.least_delay = draw_scale(10 * RW_USEC, RW_MSEC);
	network.most_delay = network.least_delay * draw_scale(1, 64);
	network.send_buffer = chance(10) ? draw_between(600, 2000) : 64 * RW_KIB;
	if (!cluster->infiniband && chance(50)) {
		network.nics_with_ip = cluster->nics;
		network.has_management = chance(60);
	}
	job.process_count = cluster->hosts;
	job.linger = draw_scale(RW_USEC, 4 * RW_SEC);
	/* One end may outwait the other, and a sender that naps is counted as waiting half the
	 * time. */
	job.patience = 3 * cluster->grace + MINUTE;
	for (int i = 0; i < cluster->hosts; i++)
		job.fused[i] = fusing && chance(85) ? (int)draw_between(2, cluster->nics) : 0;
}

static struct end_plan plan_end(const struct cluster *cluster, int process, int nic, bool on_gpu)
{
	struct end_plan end = {
		.process = process,
		.proxy = chance(25),
		.dev = job.fused[process] && chance(85) ? cluster->nics : nic,
		.start_delay = chance(20) ? draw_scale(RW_USEC, RW_SEC) : 0,
		.pause_percent = chance(30) ? draw_scale(2, 30) : 0,
		.longest_pause = chance(5) ? 2 * cluster->grace : draw_scale(RW_MSEC, 2 * RW_SEC),
		.abort_after = chance(4) ? draw_scale(1, 30) : 0,
		.registers_more = chance(10),
	};

	if (on_gpu && chance(80) &&
	    (end.dev == cluster->nics ? job.fused[process] - 1 : end.dev) != cluster->broken_nic)
		end.memory = chance(50) ? GPU_PEERMEM : GPU_DMABUF;
	return end;
}

static void plan_flow(const struct cluster *cluster)
{
	int from = (int)(draw() % cluster->hosts), nic = (int)(draw() % cluster->nics);
	int to = chance(4) ? from
			   : (from + (int)draw_between(1, cluster->hosts - 1)) % cluster->hosts;
	bool on_gpu = chance(cluster->broken_nic < 0 ? 25 : 80);
	struct flow_plan plan = { .group = 1 };

	plan.ends[SENDER] = plan_end(cluster, from, nic, on_gpu);
	if (chance(20))
		nic = (int)(draw() % cluster->nics);
	plan.ends[RECEIVER] = plan_end(cluster, to, nic, on_gpu);
	plan.depth = chance(50) ? MAX_DEPTH : draw_between(1, MAX_DEPTH);
	plan.pace = chance(25) ? draw_scale(RW_MSEC, 300 * RW_MSEC) : 0;
	if (chance(2)) { /* long chunks, or several even on one path */
		plan.most_size = draw_between(RW_MIB, 7 * RW_MIB / 2);
		plan.receives = draw_between(1, 2);
		plan.depth = RW_MIN(plan.depth, plan.receives);
		plan.group = chance(20) ? 2 : 1;
	} else if (chance(15)) { /* enough to be striped */
		plan.most_size = draw_scale(32 * RW_KIB, 256 * RW_KIB);
		plan.receives = draw_scale(1, 10);
		plan.group = chance(25) ? draw_between(2, 4) : 1;
	} else {
		plan.most_size = draw_scale(8, 8 * RW_KIB);
		plan.receives = draw_scale(2, 150);
		plan.group = chance(30) ? draw_between(2, MAX_GROUP) : 1;
		plan.equal_parts = chance(60);
		plan.low_latency = plan.group == 1 && !on_gpu && chance(30);
	}
	job_add(&plan);
}

uint64_t chaos_run(uint64_t seed)
{
	char fabric[1024] = "", settings[512] = "";
	struct cluster cluster = { 0 };

	world_begin(seed);
	cluster.hosts = chance(20) ? 3 : 2;
	cluster.nics = chance(20) ? 1 : (int)draw_scale(2, SEED_NICS);
	describe_fabric(&cluster, fabric, sizeof(fabric));
	choose_settings(&cluster, settings, sizeof(settings));
	job_begin(fabric, settings);
	shape_machines(&cluster);
	for (uint64_t flows = draw_scale(1, 4); flows; flows--)
		plan_flow(&cluster);
	oracle_begin(&cluster);
	faults_plan(&cluster);
	job_start();
	job_finish();
	if (!faults_caused_rnr() && fabric_counters("*").rnr_events)
		world_fail("a chunk found no receive posted");
	observe_fabric();
	job_end();
	return world.digest;
}
