/* Recovery at scale: many connections, buffers, peers and outages, and firmware that hangs. */
#include "determinism/scale.h"

#include <inttypes.h>
#include <string.h>

#define NICS 8
#define COMMAND_TIME (300 * RW_USEC)
#define COMMANDS_NEEDED 5 /* create, INIT, RTR, RTS, and a stop or a registration */
#define NEVER (1000 * MINUTE)
#define PAGE (4 * RW_KIB)

#ifdef __SANITIZE_ADDRESS__
#define LARGEST_HERD 2000
#define IDLE_BUFFERS 1000
#define PEERS 64
#else
#define LARGEST_HERD 10000
#define IDLE_BUFFERS 10000
#define PEERS 512
#endif

unsigned misses;

void expect(bool met, const char *bound)
{
	if (!met)
		print_message("  MISSED: %s\n", bound);
	misses += !met;
}

static double in_ms(uint64_t time)
{
	return rw_seconds(time) * 1000;
}

void scale_begin(const char *nic_options, const char *settings)
{
	char fabric[256] = "";

	rw_append(fabric, sizeof(fabric),
		  "fabric 1\ncost command=%" PRIu64 "ns\nhost h count=2 peermem=yes\n gpu\n"
		  " nic n{n} count=%d %s\n",
		  (uint64_t)COMMAND_TIME, NICS, nic_options);
	world_begin(1);
	job_begin(fabric, settings);
}

void scale_finish(void)
{
	for (int i = 0; i < job.flow_count; i++) {
		struct flow *flow = job.flows[i];

		flow->plan.pace = 0;
		flow->ends[SENDER].next_post_at = flow->ends[RECEIVER].next_post_at = 0;
	}
	script_end();
}

int forget_misses(void **state)
{
	misses = 0;
	return 0;
}

/* One small message, and then one more each time that it is asked. */
static struct flow_plan quiet_flow(int dev)
{
	struct flow_plan plan = steady_flow(dev);

	plan.least_size = plan.most_size = 256;
	plan.pace = NEVER;
	return plan;
}

/* Counts the flows that have finished no receive since then. */
static int flows_waiting(uint64_t since)
{
	int count = 0;

	for (int i = 0; i < job.flow_count; i++)
		count += job.flows[i]->last_done_at <= since;
	return count;
}

/* Every receiver posts, and its sender holds the offer. */
static void post_receives(void)
{
	for (int i = 0; i < job.flow_count; i++) {
		job.flows[i]->ends[SENDER].next_post_at = world.now + NEVER;
		job.flows[i]->ends[RECEIVER].next_post_at = 0;
	}
	world_run(RW_SEC, NULL);
	for (int i = 0; i < job.flow_count; i++)
		assert_int_equal(job.flows[i]->ends[RECEIVER].posted, 2);
}

/* Takes the host's n0 down, and lets the senders go. Returns how long the last flow took. */
static uint64_t fail_over(int host, uint64_t spread, uint64_t limit)
{
	const uint64_t start = world.now;
	uint64_t last = start;
	char port[16] = "";

	rw_append(port, sizeof(port), "h%d:n0", host);
	fabric_fault("down %s", port);
	assert_int_equal(world.sim->port_state(port), IBV_PORT_DOWN);
	for (int i = 0; i < job.flow_count; i++)
		job.flows[i]->ends[SENDER].next_post_at = start + spread * i / job.flow_count;
	while (flows_waiting(start) && world.now < start + limit)
		world_run(limit / 2000, NULL);
	if (flows_waiting(start)) {
		print_message("  %d of %d had not delivered after %.1f s\n", flows_waiting(start),
			      job.flow_count, rw_seconds(limit));
		return FOREVER;
	}
	for (int i = 0; i < job.flow_count; i++)
		last = RW_MAX(last, job.flows[i]->last_done_at);
	return last - start;
}

/* Of both hosts. */
struct effort {
	uint64_t commands, steps, cpu;
};

static struct effort effort_since(struct effort start)
{
	return (struct effort){
		fabric_counters("*").commands - start.commands,
		processes[0].service_steps + processes[1].service_steps - start.steps,
		processes[0].service_cpu + processes[1].service_cpu - start.cpu,
	};
}

static void await_clean_up(void)
{
	const uint64_t limit = world.now + MINUTE;
	uint64_t commands;

	do {
		assert_true(world.now < limit);
		commands = fabric_counters("*").commands;
		world_run(3 * RW_SEC, NULL);
	} while (fabric_counters("*").commands != commands);
}

/* Returns the effort until clean-up is over, or zeros if the run was abandoned. */
static struct effort run_herd(int size, int host, enum memory memory)
{
	const uint64_t needed = (uint64_t)size * COMMANDS_NEEDED * COMMAND_TIME;
	struct flow_plan plan = quiet_flow(0);
	struct effort start, moving, all;
	uint64_t time;

	scale_begin("", "NCCL_RAILWEAVE_BORROW=any");
	job.turn_time = 10 * RW_USEC;
	job.longest_nap = RW_MSEC;
	plan.ends[SENDER].memory = plan.ends[RECEIVER].memory = memory;
	for (int i = 0; i < size; i++)
		job_add(&plan);
	script_warm_up();
	post_receives();

	print_message("%d connections%s, h%d's port down:\n", size,
		      memory == HOST_MEMORY ? "" : " in GPU memory", host);
	world.times_service = true;
	start = effort_since((struct effort){ 0 });
	time = fail_over(host, 0, 4 * needed);
	expect(time <= needed * 3 / 2, "1.5 times the commands' own time");
	if (time == FOREVER) {
		job_end();
		return (struct effort){ 0 };
	}
	moving = effort_since(start);
	await_clean_up();
	all = effort_since(start);
	world.times_service = false;
	print_message("  %.0f ms, %.2f times the commands' own; %.2f commands each, %.2f with "
		      "clean-up; service: %" PRIu64 " steps, %.0f ms of real CPU time\n",
		      in_ms(time), (double)time / (double)needed, (double)moving.commands / size,
		      (double)all.commands / size, all.steps, in_ms(all.cpu));
	/* Both ends borrow here, and each also stops the old QP and destroys it. */
	expect(all.commands <= 2UL * (COMMANDS_NEEDED + 2) * size * 103 / 100,
	       "3% more commands than it needs, with clean-up");
	scale_finish();
	assert_true(messages_seen[RW_MSG_COUNT] > 0);
	return all;
}

static void herd_of_256_takes_little_more_than_its_commands(void **state)
{
	for (int host = 0; host < 2; host++) {
		run_herd(256, host, HOST_MEMORY);
		run_herd(256, host, GPU_PEERMEM);
	}
	assert_int_equal(misses, 0);
}

static void herd_of_10000_takes_little_more_than_its_commands(void **state)
{
	for (int host = 0; host < 2; host++) {
		struct effort small = run_herd(LARGEST_HERD / 10, host, HOST_MEMORY);
		struct effort large = run_herd(LARGEST_HERD, host, HOST_MEMORY);

		if (!small.steps || !large.steps)
			continue;
		print_message(
			"ten times the connections: %.1f times the steps, %.1f times the real "
			"CPU time\n",
			(double)large.steps / (double)small.steps,
			(double)large.cpu / (double)small.cpu);
		expect(large.steps <= 15 * small.steps, "15 times the steps");
	}
	assert_int_equal(misses, 0);
}

struct hoard {
	struct flow_end *end;
	int count;
	void **mrs;
	bool done;
};

static void deregister(const struct flow_end *end, void *mr)
{
	if (rw_net_dereg_mr(&end->process->net, end->comm, mr))
		world_fail("deregMr failed: %s", end->process->last_warning);
}

/* The buffer in use goes in the middle, so that neither its age nor its youth puts it first. */
static void *fill_hoard(void *argument)
{
	struct hoard *hoard = argument;
	struct buffer *buffer = &hoard->end->driver.buffer;
	char *pages = world_alloc(2 * PAGE * hoard->count);

	hoard->mrs = world_alloc(hoard->count * sizeof(void *));
	for (int i = 0; i < hoard->count; i++) {
		if (i == hoard->count / 2) {
			deregister(hoard->end, buffer->mr);
			buffer->mr = register_host_memory(hoard->end, buffer->data, buffer->size);
		}
		hoard->mrs[i] = register_host_memory(hoard->end, pages + 2 * PAGE * i, PAGE);
	}
	hoard->done = true;
	return NULL;
}

static void *empty_hoard(void *argument)
{
	struct hoard *hoard = argument;

	for (int i = 0; i < hoard->count; i++)
		deregister(hoard->end, hoard->mrs[i]);
	hoard->done = true;
	return NULL;
}

static void run_on_hoards(struct hoard hoards[2], void *(*main)(void *))
{
	for (struct hoard *hoard = hoards; hoard < hoards + 2; hoard++) {
		struct task *task = task_start(hoard->end->process, main, hoard);

		hoard->done = false;
		assert_true(world_run(10 * MINUTE, &hoard->done));
		task_join(task);
	}
}

/* The longest stall of a steady flow, from the fault until it has moved for a second. */
static uint64_t stall_after_fault(struct flow *flow, int host, uint64_t limit)
{
	const uint64_t start = world.now;
	char port[16] = "";

	take_stall(flow);
	rw_append(port, sizeof(port), "h%d:n%d", host, flow->plan.ends[host].dev);
	fabric_fault("down %s", port);
	assert_int_equal(world.sim->port_state(port), IBV_PORT_DOWN);
	while (flow->last_done_at < start + RW_SEC && world.now < start + limit)
		world_run(100 * RW_MSEC, NULL);
	return take_stall(flow);
}

static uint64_t stall_with_idle_buffers(int host, int count)
{
	const struct flow_plan plan = steady_flow(0);
	struct hoard hoards[2];
	struct flow *flow;
	uint64_t stall;

	scale_begin("", "");
	watch_warnings("No other pair of ports works");
	job.longest_nap = 500 * RW_USEC;
	flow = job_add(&plan);
	flow->ends[RECEIVER].next_post_at = world.now + NEVER;
	job_start();
	world_run(RW_SEC, NULL);
	for (int side = 0; side < 2; side++) {
		assert_int_equal(flow->ends[side].state, RUNNING);
		hoards[side] = (struct hoard){ &flow->ends[side], count };
	}
	run_on_hoards(hoards, fill_hoard);
	assert_true(fabric_counters("*").live_mrs > 2UL * count);
	flow->ends[RECEIVER].next_post_at = 0;
	world_run(RW_SEC, NULL);

	stall = stall_after_fault(flow, host, 30 * RW_SEC);
	flow->plan.pace = 100 * RW_MSEC;
	run_on_hoards(hoards, empty_hoard);
	scale_finish();
	expect(!watched_warnings, "no warning that no other pair of ports works");
	return stall;
}

static void idle_registrations_at_most_double_a_stall(void **state)
{
	for (int host = 0; host < 2; host++) {
		uint64_t none = stall_with_idle_buffers(host, 0);
		uint64_t many = stall_with_idle_buffers(host, IDLE_BUFFERS);

		print_message("h%d's port down: %.1f ms with %d idle registrations, %.1f ms with "
			      "none\n",
			      host, in_ms(many), IDLE_BUFFERS, in_ms(none));
		expect(many <= 2 * none, "twice the stall with none");
	}
	assert_int_equal(misses, 0);
}

enum addressing {
	SUBNET_PER_RAIL,
	SUBNET_PER_PORT, /* each rail has its own router */
	INFINIBAND,
};

static void describe_rail_nic(char *text, size_t size, enum addressing addressing, int host, int n)
{
	int offset = addressing == SUBNET_PER_RAIL ? n * 1024 + host : (host * NICS + n) * 4;

	rw_append(text, size, " nic n%d switch=rail%d", n, n);
	if (addressing == INFINIBAND)
		rw_append(text, size, " profile=connectx-ib\n");
	else
		rw_append(text, size, " ip=198.18.%d.%d/%d\n", (offset + 1) / 256,
			  (offset + 1) % 256, addressing == SUBNET_PER_RAIL ? 22 : 30);
}

static void begin_on_rails(enum addressing addressing)
{
	static const char *const settings[] = {
		[SUBNET_PER_RAIL] = "NCCL_IB_SUBNET_PREFIX_LEN=22",
		[SUBNET_PER_PORT] = "NCCL_IB_SUBNET_PREFIX_LEN=30",
		[INFINIBAND] = "",
	};
	static char fabric[(PEERS + 2) * 512];
	char *text = fabric;

	*text = '\0';
	rw_append(text, 512, "fabric 1\ncost command=%" PRIu64 "ns\nswitch rail{n} count=%d\n",
		  (uint64_t)COMMAND_TIME, NICS);
	for (int n = 0; addressing == SUBNET_PER_PORT && n < NICS; n++)
		rw_append(text, 512, "router rail%d\n", n);
	for (int host = 0; host <= PEERS; host++) {
		text += strlen(text);
		rw_append(text, 512, "host h%d\n", host);
		for (int n = 0; n < NICS; n++)
			describe_rail_nic(text, 512, addressing, host, n);
	}
	world_begin(1);
	job_begin(fabric, settings[addressing]);
	job_grow(PEERS + 1);
}

/* h0 has a connection with each of the others, and loses its port. */
static void check_many_peers(enum addressing addressing)
{
	for (int hub = SENDER; hub <= RECEIVER; hub++) {
		struct flow_plan plan = quiet_flow(0);
		uint64_t time;

		begin_on_rails(addressing);
		job.turn_time = 10 * RW_USEC;
		job.longest_nap = 20 * RW_MSEC;
		plan.ends[hub].process = 0;
		for (int peer = 1; peer <= PEERS; peer++) {
			plan.ends[!hub].process = peer;
			job_add(&plan);
		}
		script_warm_up();
		post_receives();

		print_message("one host %s %d, and loses its port:\n",
			      hub == SENDER ? "sends to" : "receives from", PEERS);
		time = fail_over(0, 300 * RW_MSEC, 6 * RW_SEC);
		expect(time <= 3 * RW_SEC, "3 s");
		if (time == FOREVER) {
			job_end();
			continue;
		}
		print_message("  %.2f s; %lu paths tried\n", rw_seconds(time),
			      messages_seen[RW_MSG_OPEN] - PEERS);
		scale_finish();
	}
	assert_int_equal(misses, 0);
}

static void peers_on_roce_rails_with_a_subnet_each_move_within_3_s(void **state)
{
	check_many_peers(SUBNET_PER_RAIL);
}

static void peers_on_routed_roce_rails_move_within_3_s(void **state)
{
	check_many_peers(SUBNET_PER_PORT);
}

static void peers_on_infiniband_rails_move_within_3_s(void **state)
{
	check_many_peers(INFINIBAND);
}

#define FAILING_NIC 2
#define FIRST_SPARE 3
#define OTHER_SPARE 5
#define BUSY_FLOWS 32

/* A NIC with much to do, at the host where another NIC's port goes down a second later. */
struct busy_nic {
	int host, nic;
	bool port_down; /* under its connections; otherwise they are being set up */
};

static struct flow *start_beside(const struct busy_nic *busy)
{
	struct flow_plan plan = steady_flow(FAILING_NIC);
	struct flow *flow;

	scale_begin("", "");
	job.longest_nap = 500 * RW_USEC;
	plan.ends[SENDER].proxy = plan.ends[RECEIVER].proxy = 1;
	flow = job_add(&plan);
	plan = quiet_flow(busy->nic);
	job_add(&plan); /* so that the others do not all wait for the NIC's first use */
	plan.ends[SENDER].start_delay = busy->port_down ? 0 : RW_SEC;
	plan.ends[RECEIVER].start_delay = plan.ends[SENDER].start_delay;
	for (int i = 0; i < BUSY_FLOWS; i++)
		job_add(&plan);
	job_start();
	world_run(RW_SEC - RW_MSEC, NULL);
	assert_int_equal(flows_waiting(0), busy->port_down ? 0 : BUSY_FLOWS);
	return flow;
}

static uint64_t stall_beside(const struct busy_nic *busy, bool hangs)
{
	struct flow *flow = start_beside(busy);
	struct rw_sim_counters before, after;
	char nic[16] = "";
	uint64_t stall;

	rw_append(nic, sizeof(nic), "h%d:n%d", busy->host, busy->nic);
	if (hangs)
		fabric_fault("hang %s", nic);
	if (busy->port_down) {
		fabric_fault("down %s", nic);
		for (int i = 1; i < job.flow_count; i++)
			job.flows[i]->ends[RECEIVER].next_post_at = 0;
	}
	world_run(RW_SEC, NULL);
	before = fabric_counters(nic);
	assert_int_equal(before.commands_blocked > 0, hangs);

	stall = stall_after_fault(flow, busy->host, 5 * RW_SEC);
	after = fabric_counters(nic);
	if (!hangs) /* which shows that the first choice is what this case takes it for */
		assert_int_equal(after.imm_wrs + after.arrivals >
					 before.imm_wrs + before.arrivals + 100,
				 busy->nic == FIRST_SPARE && !busy->port_down);
	fabric_fault("heal %s", nic);
	scale_finish();
	return stall;
}

static void hung_firmware_does_not_delay_another_nic(void **state)
{
	for (int variant = 0; variant < 8; variant++) {
		const struct busy_nic busy = { variant & 1, variant & 2 ? FIRST_SPARE : OTHER_SPARE,
					       variant & 4 };
		uint64_t without = stall_beside(&busy, false), with = stall_beside(&busy, true);

		print_message("h%d's %s hangs, %s: %.1f ms, %.1f ms without the hang\n", busy.host,
			      busy.nic == FIRST_SPARE ? "first spare" : "other spare",
			      busy.port_down ? "with its port down" : "during set-up", in_ms(with),
			      in_ms(without));
		expect(with <= without + 3 * RW_MSEC, "the same, but for one refused attempt");
	}
	assert_int_equal(misses, 0);
}

static void four_ports_that_flap_for_an_hour_give_few_warnings(void **state)
{
	const unsigned flaps = 360;
	unsigned warnings;

	scale_begin("", "");
	watch_warnings("more outages");
	for (int nic = 0; nic < 4; nic++) {
		struct flow_plan plan = quiet_flow(nic);

		plan.pace = 500 * RW_MSEC;
		job_add(&plan);
	}
	script_warm_up();
	for (int nic = 0; nic < 4; nic++)
		fabric_fault("down h0:n%d at=%dms for=2s times=%u every=10s", nic, 2500 * nic,
			     flaps);
	world_run(60 * MINUTE + 5 * RW_SEC, NULL);
	assert_true(fabric_counters("h0").async_events >= 4UL * 2 * flaps);
	scale_finish();
	warnings = processes[0].warnings + processes[1].warnings;
	print_message("four ports flap %u times each: %u warnings, %u of them summaries\n", flaps,
		      warnings, watched_warnings);
	assert_in_range(warnings, 2, 40);
	assert_in_range(watched_warnings, 1, warnings - 1);
}

int scale_tests(void)
{
	const struct CMUnitTest tests[] = {
		CASE(herd_of_256_takes_little_more_than_its_commands),
		CASE(herd_of_10000_takes_little_more_than_its_commands),
		CASE(idle_registrations_at_most_double_a_stall),
		CASE(peers_on_roce_rails_with_a_subnet_each_move_within_3_s),
		CASE(peers_on_routed_roce_rails_move_within_3_s),
		CASE(peers_on_infiniband_rails_move_within_3_s),
		CASE(hung_firmware_does_not_delay_another_nic),
		CASE(four_ports_that_flap_for_an_hour_give_few_warnings),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
