#include "determinism/outages.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "determinism/folder.h"
#include "determinism/observer.h"
#include "determinism/tcp.h"

#define MOST_CHANNELS 3
#define MESSAGES_AFTER 10 /* of each protocol, to show that traffic goes on */
#define PROBE_BYTES (24 * RW_KIB)
#define LONGEST_HOLD (50 * RW_MSEC)
#define LONGEST_WAIT (20 * RW_SEC)
#define LONGEST_RETURN (2 * MINUTE)

enum kind {
	PORT_LOST,
	SILENT_LOSS,
	NIC_DIES,
	NIC_DIES_ACKED,
	DRAIN,
	KINDS
};

static const struct {
	const char *fault, *option, *remedy, *at_home, *on_spare;
} kinds[KINDS] = {
	[PORT_LOST] = { "down", "", "up", "fault: port lost", "fault on the spare: port lost" },
	[SILENT_LOSS] = { "drop", "", "heal", "fault: silent loss",
			  "fault on the spare: silent loss" },
	[NIC_DIES] = { "fatal", "", "revive", "fault: NIC dies", "fault on the spare: NIC dies" },
	[NIC_DIES_ACKED] = { "fatal", " when=acked", "revive", "fault: NIC dies after an ACK",
			     "fault on the spare: NIC dies after an ACK" },
	[DRAIN] = { NULL, NULL, NULL, "fault: drain", "fault on the spare: drain" },
};

struct outage {
	enum kind kind;
	struct process *process;
	int nic;
	char name[8], port[24];
	uint64_t faults_before;
};

static struct run {
	const struct gpu_host *host;
	int home;
	struct channel *channels[MOST_CHANNELS];
	int channel_count;
	bool receives[2];

	struct outage outages[3], *latest;
	int outage_count;
	enum milestone milestone;
	unsigned countdown;

	uint64_t ll128_before[2]; /* bytes done before the first fault */
	unsigned marks[MOST_CHANNELS][PROTOCOLS];
	bool had_to_borrow[2];
	bool fault_is_armed; /* and may yet take a port away */
} run;

static struct rw_sim_counters nic_counters(int process, int nic)
{
	char port[24];

	snprintf(port, sizeof(port), "h%d:n%d", process, nic);
	return fabric_counters(port);
}

static uint64_t bytes_moved(int process, int nic)
{
	const struct rw_sim_counters counters = nic_counters(process, nic);

	return counters.bytes_sent + counters.bytes_received;
}

static const struct rw_counters_port *port_counters(int process, int nic)
{
	char name[16];

	snprintf(name, sizeof(name), "n%d", nic);
	return published_port(&processes[process], name);
}

static bool has_failed(const struct channel *channel)
{
	return channel->flow->ends[SENDER].cut_short || channel->flow->ends[RECEIVER].cut_short;
}

static int failed_channels(void)
{
	int count = 0;

	for (int i = 0; i < run.channel_count; i++)
		count += has_failed(run.channels[i]);
	return count;
}

static uint64_t ll128_bytes(int process, bool done)
{
	uint64_t sum = 0;

	for (int i = 0; i < run.channel_count; i++) {
		const struct channel *channel = run.channels[i];

		if (channel->flow->plan.ends[RECEIVER].process == process)
			sum += (done ? channel->done_bytes : channel->posted_bytes)[PROTO_LL128];
	}
	return sum;
}

/* A spare's ACK must never make a send done, so only the home NIC's death is an excuse. */
static void note_warning(const char *text)
{
	channels_stir();
	if (!strstr(text, "data may be lost"))
		return;
	for (int i = 0; i < run.channel_count; i++) {
		struct flow *flow = run.channels[i]->flow;

		if (nic_counters(flow->plan.ends[RECEIVER].process, run.home).completions_lost)
			flow_excuse(flow, world.now);
	}
}

/* False if it has not come true in time. Once no channel is left, there is nothing to wait for. */
static bool comes_true(bool (*condition)(void), uint64_t limit)
{
	const uint64_t start = world.now;

	while (!condition() && failed_channels() < run.channel_count) {
		if (world.now > start + limit)
			return false;
		world_run(RW_MIN((world.now - start) / 16 + 10 * RW_USEC, limit / 10000), NULL);
	}
	return true;
}

static void await(bool (*condition)(void), const char *complaint)
{
	if (!comes_true(condition, LONGEST_WAIT))
		world_fail("time-out: %s. Last warnings: %s | %s", complaint,
			   processes[0].last_warning, processes[1].last_warning);
}

static bool all_are_ready(void)
{
	for (int i = 0; i < run.channel_count; i++)
		for (int side = 0; side < 2; side++)
			if (run.channels[i]->flow->ends[side].state < RUNNING)
				return false;
	return true;
}

static bool marks_are_passed(void)
{
	for (int i = 0; i < run.channel_count; i++)
		for (int protocol = 0; protocol < PROTOCOLS; protocol++)
			if (!has_failed(run.channels[i]) &&
			    run.channels[i]->plan.shares[protocol] &&
			    run.channels[i]->done_messages[protocol] < run.marks[i][protocol])
				return false;
	return true;
}

/* More than were open, so that some of each protocol were posted after this call. */
static void await_traffic(void)
{
	channels_stir();
	for (int i = 0; i < run.channel_count; i++)
		for (int protocol = 0; protocol < PROTOCOLS; protocol++)
			run.marks[i][protocol] =
				run.channels[i]->done_messages[protocol] + MESSAGES_AFTER;
	await(marks_are_passed, "traffic does not go on");
}

static struct outage *add_outage(int process, int nic, enum kind kind)
{
	struct outage *outage = run.latest = &run.outages[run.outage_count++];

	*outage = (struct outage){ .kind = kind, .process = &processes[process], .nic = nic };
	snprintf(outage->name, sizeof(outage->name), "n%hhu", (uint8_t)nic);
	snprintf(outage->port, sizeof(outage->port), "h%d:n%d", process, nic);
	outage->faults_before = fabric_counters(outage->port).faults_fired;
	observe(nic == run.home ? kinds[kind].at_home : kinds[kind].on_spare);
	return outage;
}

/* After that many more bytes on its port. */
static void strike(const struct outage *outage, uint64_t bytes)
{
	char when[32] = "";

	if (bytes)
		snprintf(when, sizeof(when), " after=%lu", bytes);
	if (outage->kind == DRAIN)
		drain_port(outage->process->index, outage->nic, true);
	else
		fabric_fault("%s %s%s%s", kinds[outage->kind].fault, outage->port,
			     kinds[outage->kind].option, when);
}

static void mend(const struct outage *outage)
{
	if (outage->kind == DRAIN)
		drain_port(outage->process->index, outage->nic, false);
	else
		fabric_fault("%s %s", kinds[outage->kind].remedy, outage->port);
}

static bool latest_has_struck(void)
{
	if (run.latest->kind == DRAIN)
		return published_port(run.latest->process, run.latest->name)->drained;
	return fabric_counters(run.latest->port).faults_fired > run.latest->faults_before;
}

static void count_down(enum milestone milestone)
{
	if (milestone == run.milestone && run.countdown && !--run.countdown)
		strike(run.latest, 0);
}

static void lose_home(int process, enum kind kind)
{
	const struct outage *outage = add_outage(process, run.home, kind);
	const struct channel *channel = run.channels[0];

	channels_stir();
	if (!all_are_ready()) {
		observe("fault: during set-up");
		world_run(draw_scale(RW_USEC, 20 * RW_MSEC), NULL);
		strike(outage, 0);
	} else if (kind != DRAIN && chance(45)) {
		strike(outage, draw_scale(128, 512 * RW_KIB));
	} else if (chance(60)) {
		run.milestone = channel->flushes && channel->plan.shares[PROTO_SIMPLE] && chance(70)
					? AT_FLUSH
					: AT_SEND;
		run.countdown = draw_scale(1, 40);
	} else {
		world_run(draw_scale(RW_USEC, 4 * RW_MSEC), NULL);
		strike(outage, 0);
	}
	await(latest_has_struck, "the fault never happened");
	channels_stir();
}

/* Of those with a path, if it has moved that much. Otherwise the home. */
static int busiest_spare(int process, uint64_t most)
{
	int found = run.home;

	for (int nic = 0; nic < run.host->nic_count; nic++) {
		if (nic != run.home && (!nic || nic != run.host->blind_nic) &&
		    port_counters(process, nic)->carrying && bytes_moved(process, nic) >= most) {
			most = bytes_moved(process, nic);
			found = nic;
		}
	}
	return found;
}

static bool spare_is_in_use(void)
{
	return busiest_spare(run.outages[0].process->index, PROBE_BYTES) != run.home;
}

static bool spare_is_opening(void)
{
	return busiest_spare(run.outages[0].process->index, 0) != run.home;
}

static void lose_opening_spare(int process)
{
	const struct outage *outage;

	await(spare_is_opening, "no spare is tried");
	if (failed_channels())
		return;
	observe("fault on the spare: as it opens");
	outage = add_outage(process, busiest_spare(process, 0), chance(50) ? NIC_DIES : PORT_LOST);
	world_run(draw_scale(10 * RW_USEC, 20 * RW_MSEC), NULL);
	strike(outage, 0);
	await(latest_has_struck, "the fault on the spare never happened");
}

/* The bytes of a delivery count too, so the fault often falls inside one. */
static void lose_spare(int process)
{
	enum kind kind = chance(30) ? NIC_DIES : draw() % KINDS;
	int nic;

	await(spare_is_in_use, "no spare carries traffic");
	if (failed_channels())
		return;
	nic = busiest_spare(process, PROBE_BYTES);
	if (kind == NIC_DIES_ACKED && !nic_counters(process, nic).arrivals)
		kind = NIC_DIES;
	channels_stir();
	strike(add_outage(process, nic, kind), draw_scale(2 * RW_KIB, 256 * RW_KIB));
	if (!comes_true(latest_has_struck, 3 * RW_SEC)) { /* it was only probed, or soon left */
		observe("fault on the spare: once it was left");
		run.fault_is_armed = true;
		run.latest->kind = PORT_LOST;
		strike(run.latest, 0);
	}
	await(latest_has_struck, "the fault on the spare never happened");
}

static bool drained_ports_are_left(void)
{
	for (const struct outage *outage = run.outages; outage <= run.latest; outage++)
		if (outage->kind == DRAIN &&
		    published_port(outage->process, outage->name)->carrying)
			return false;
	return true;
}

/* A sender may go on trying a port that is lost, but nothing may arrive on it. */
static void check_traffic_elsewhere(void)
{
	uint64_t before[RW_ARRAY_SIZE(run.outages)] = { 0 };

	await(drained_ports_are_left, "a drained port still carries traffic");
	for (int i = 0; i < run.outage_count; i++)
		before[i] = bytes_moved(run.outages[i].process->index, run.outages[i].nic);
	await_traffic();
	for (int i = 0; i < run.outage_count; i++) {
		const struct outage *outage = &run.outages[i];

		if (outage->kind == DRAIN &&
		    bytes_moved(outage->process->index, outage->nic) > before[i] + PROBE_BYTES)
			world_fail("%s is drained and said to be free, but moves data",
				   outage->port);
	}
}

/* Empty if there is nothing. A pool keeps its own pages and one flush QP on a port. */
static const char *what_is_kept(void)
{
	static char text[256];
	struct rw_sim_mr_info mr;

	text[0] = '\0';
	for (int process = 0; process < 2; process++) {
		if (published(&processes[process])->shadow_bytes)
			rw_append(text, sizeof(text), " h%d has shadows;", process);
		for (int nic = 0; nic < run.host->nic_count; nic++)
			if (nic != run.home && (port_counters(process, nic)->carrying ||
						nic_counters(process, nic).live_qps > 1))
				rw_append(text, sizeof(text), " h%d:n%d has %lu QPs;", process, nic,
					  nic_counters(process, nic).live_qps);
	}
	for (uint32_t cursor = 0; !text[0] && !world.sim->next_mr(&cursor, &mr);)
		if (strtol(strchr(mr.nic, 'n') + 1, NULL, 10) != run.home &&
		    (mr.gpu >= 0 || mr.length == LL_BUFFER_BYTES ||
		     mr.length >= LL128_BUFFER_BYTES))
			rw_append(text, sizeof(text), " %s has a loan of %lu bytes", mr.nic,
				  mr.length);
	return text;
}

static bool all_is_given_back(void)
{
	return !what_is_kept()[0];
}

/* A NIC that has been reset is no spare until the plugin has opened it again. */
static bool ports_are_back(void)
{
	for (const struct outage *outage = run.outages; outage <= run.latest; outage++) {
		const struct rw_counters_port *port = published_port(outage->process, outage->name);

		if (!port->up || port->drained)
			return false;
	}
	return true;
}

static void bring_back(void)
{
	for (int i = 0; i < run.outage_count; i++)
		mend(&run.outages[i]);
	await_traffic();
	await(ports_are_back, "a port that has returned is not taken up again");
	if (!comes_true(all_is_given_back, LONGEST_RETURN))
		world_fail("not given back after the port's return:%s", what_is_kept());
	await_traffic();
	if (!failed_channels())
		observe("outcome: traffic came home, and all was given back");
}

static enum kind pick_kind(int process)
{
	static const enum kind choices[] = { PORT_LOST,   PORT_LOST,     PORT_LOST, SILENT_LOSS,
					     SILENT_LOSS, NIC_DIES,      NIC_DIES,  DRAIN,
					     DRAIN,       NIC_DIES_ACKED };
	const enum kind kind = DRAW_FROM(choices);

	/* NCCL's own calls may fail on a dead NIC, and then there is no connection to keep. */
	if (!all_are_ready() && (kind == NIC_DIES || kind == NIC_DIES_ACKED))
		return PORT_LOST;
	return kind == NIC_DIES_ACKED && !run.receives[process] ? NIC_DIES : kind;
}

/* Returns whether they came back. */
static bool lose_ports(void)
{
	const int process = chance(70);
	const bool brief = chance(10);

	observe(run.receives[process] ? "fault: at a receiver" : "fault: at a sender alone");
	run.outage_count = 0;
	lose_home(process, pick_kind(process));
	if (brief) {
		observe("fault: mended within a second");
		world_run(draw_scale(100 * RW_USEC, RW_SEC), NULL);
		bring_back();
		return true;
	}
	if (chance(10)) {
		observe("fault: at both ends");
		strike(add_outage(!process, run.home, chance(50) ? PORT_LOST : SILENT_LOSS), 0);
		await(latest_has_struck, "the fault at the other end never happened");
	} else if (chance(45)) {
		lose_spare(process);
	} else if (chance(25)) {
		lose_opening_spare(process);
	}
	check_traffic_elsewhere();
	run.had_to_borrow[process] = run.receives[process];
	if (chance(50))
		return false;
	bring_back();
	return true;
}

static void check_staging(int process, bool whole)
{
	const bool had_to_borrow = whole && run.had_to_borrow[process];
	const struct rw_counters_header *header = published(&processes[process]);
	const uint64_t ll128 = ll128_bytes(process, false) - run.ll128_before[process];

	if (header->staged_bytes > ll128)
		world_fail("h%d staged %lu bytes, but received only %lu of LL128 after the fault",
			   process, header->staged_bytes, ll128);
	if (had_to_borrow && ll128 && !header->staged_bytes && !run.host->has_near_spare)
		world_fail("h%d staged no LL128, though every spare is far", process);
	if (header->shadow_bytes)
		world_fail("h%d keeps %lu bytes of shadows after its last close", process,
			   header->shadow_bytes);
	if (header->staged_bytes)
		observe("staging: LL128 was staged");
	else if (had_to_borrow)
		observe(ll128 ? "staging: none, for LL128 through a near spare"
			      : "staging: none, for Simple and LL through a spare");
}

static void check_errors(void)
{
	const uint64_t lost = nic_counters(0, run.home).completions_lost +
			      nic_counters(1, run.home).completions_lost;

	if ((uint64_t)failed_channels() > lost)
		world_fail("%d connections failed, but NICs lost %lu completions",
			   failed_channels(), lost);
	observe(failed_channels() ? "outcome: an error, for a chunk that a dying NIC acknowledged"
				  : "outcome: no error");
}

/* Deliveries are under way when the buffers go. */
static void abort_job(void)
{
	observe("traffic: abort with requests open");
	channels_stir();
	world_run(draw_scale(RW_USEC, RW_MSEC), NULL);
	job_abort(1);
	world_run(draw_scale(RW_USEC, 10 * RW_MSEC), NULL);
	job_abort(0);
}

static struct channel_plan plan_traffic(void)
{
	static const unsigned mixes[][PROTOCOLS] = {
		{ [PROTO_LL128] = 1 },
		{ [PROTO_LL128] = 1 },
		{ [PROTO_SIMPLE] = 1, [PROTO_LL] = 1, [PROTO_LL128] = 2 },
		{ [PROTO_SIMPLE] = 1, [PROTO_LL] = 1, [PROTO_LL128] = 2 },
		{ [PROTO_SIMPLE] = 1, [PROTO_LL] = 1 },
		{ [PROTO_SIMPLE] = 1 },
	};
	const bool loaded = run.host->needs_flush;
	struct channel_plan plan = {
		.large_percent = chance(loaded ? 30 : 12) ? 15 : 0,
		.hints = chance(85),
		.pause = loaded ? RW_USEC : draw_scale(RW_USEC, RW_MSEC),
	};

	memcpy(plan.shares,
	       loaded && chance(35) ? mixes[RW_ARRAY_SIZE(mixes) - 1] : DRAW_FROM(mixes),
	       sizeof(plan.shares));
	return plan;
}

/* The kernel of LL or LL128 never flushes, so it needs hidden data to land by itself. */
static void begin_hosts(const struct channel_plan *traffic)
{
	static const char *const rates[] = { "real_rate=10G", "real_rate=100G", "real_rate=400G" };
	const bool polls = traffic->shares[PROTO_LL] || traffic->shares[PROTO_LL128];
	char lines[256] = "";
	struct gpu_setup setup = { .fabric_lines = lines };

	setup.nic_options = DRAW_FROM(rates);
	setup.hold = !polls       ? FOREVER
		     : chance(60) ? LONGEST_HOLD
				  : draw_scale(RW_USEC, LONGEST_HOLD);
	setup.refuses = chance(50);
	setup.memory = run.host->data_direct || chance(50) ? GPU_DMABUF : GPU_PEERMEM;
	setup.gpu = run.home = (int)(draw() % (uint64_t)run.host->homes);
	rw_append(lines, sizeof(lines), "cost command=%luus\n", draw_scale(10, 1000));
	if (chance(50))
		rw_append(lines, sizeof(lines), "random jitter=%luns\n", draw_scale(100, 50000));
	if (chance(50))
		rw_append(lines, sizeof(lines), "random reorder=lines\n");
	if (chance(50))
		rw_append(lines, sizeof(lines), "random short_polls=yes reuse=yes\n");
	gpu_hosts_begin(run.host, &setup);
}

/* Data Direct is newer than the ABI that can ask for a flush. */
static void shape_processes(void)
{
	const int abi = chance(60) ? 12 : (int)draw_between(run.host->data_direct ? 10 : 6, 11);

	world_trace("ABI v%d", abi);
	for (int i = 0; i < 2; i++)
		process_use_abi(&processes[i], abi);
	world.preempt_percent = chance(50) ? draw_scale(1, 20) : 0;
	world.longest_preemption = draw_scale(RW_USEC, RW_MSEC);
	world.longest_command_wait = chance(30) ? draw_scale(100 * RW_USEC, 5 * RW_MSEC) : 0;
	network.least_delay = draw_scale(10 * RW_USEC, 500 * RW_USEC);
	network.most_delay = network.least_delay * draw_scale(1, 8);
	world.milestone = count_down;
	world.on_warning = note_warning;
}

uint64_t outages_run(const struct gpu_host *host, uint64_t seed)
{
	struct channel_plan traffic;
	bool whole;

	world_begin(seed);
	run = (struct run){ .host = host };
	traffic = plan_traffic();
	begin_hosts(&traffic);
	shape_processes();
	run.channel_count = host->needs_flush ? MOST_CHANNELS : (int)draw_scale(1, MOST_CHANNELS);
	for (int i = 0; i < run.channel_count; i++) {
		const int from = i && chance(50);

		run.channels[i] = gpu_hosts_connect(from, &traffic);
		run.receives[!from] = true;
	}
	observe(traffic.hints && processes[0].net.abi >= 9 ? "traffic: with hints"
							   : "traffic: without hints");

	job_start();
	world_run(MINUTE, &job.initialised);
	if (chance(92))
		await(all_are_ready, "the connections are not made");
	for (int process = 0; process < 2; process++)
		run.ll128_before[process] = ll128_bytes(process, true);
	while (lose_ports() && !failed_channels() && !run.fault_is_armed && chance(20))
		observe("fault: again, after a return");
	whole = !failed_channels();
	check_errors();
	if (chance(15))
		abort_job();
	job_finish();

	for (int process = 0; process < 2; process++)
		check_staging(process, whole);
	if (fabric_counters("*").rnr_events)
		world_fail("a chunk found no receive posted");
	if (fabric_counters("*").torn_writes)
		observe("fabric: writes were torn");
	observe_fabric();
	job_end();
	return world.digest;
}
