/* What each host records of a fault, whom it blames, and what the record may cost. */
#include "determinism/folder.h"
#include "determinism/machine.h"
#include "determinism/record.h"
#include "determinism/scale.h"

#define SENDER_HOST (&processes[0])
#define RECEIVER_HOST (&processes[1])
#define OF_A_PAIR "'direction':'"
#define HOME_PAIR "'port':'n0:1'|'peer_port':'n0:1'"
#define OF_A_PORT "'direction':null"

/* A second connection keeps the sender's process alive when the first has failed. */
static struct flow *start_with(int nics, const char *settings, bool has_bystander)
{
	char fabric[256] = "fabric 1\ncost command=1ms\nhost h count=3\n";
	struct flow_plan plan = steady_flow(0);
	struct flow *flow;

	for (int n = 0; n < nics; n++)
		rw_append(fabric, sizeof(fabric), " nic n%d ip=192.0.2.{h+%d}/24\n", n, 16 * n + 1);
	world_begin(1);
	job_begin(fabric, settings);
	machine_equip(nics == 1 ? "one plain NIC" : "plain NICs", fabric);
	flow = job_add(&plan);
	plan.ends[RECEIVER].process = 2;
	RECEIVER_HOST->has_nic_counters = true;
	job.process_count = 2 + has_bystander;
	if (has_bystander)
		job_add(&plan);
	script_warm_up();
	return flow;
}

static struct flow *start(int nics, const char *settings)
{
	return start_with(nics, settings, false);
}

static void fault_for(const char *fault, const char *undo, uint64_t time)
{
	fabric_fault("%s", fault);
	world_run(time, NULL);
	fabric_fault("%s", undo);
	world_run(8 * RW_SEC, NULL);
}

static unsigned blames(const struct process *process)
{
	return recorded(process, "") - recorded(process, "'blame':'neither'");
}

static uint64_t failovers(const struct process *process)
{
	return published_port(process, "n0")->totals[RW_TOTAL_FAILOVERS];
}

static void healthy_job_records_nothing(void **state)
{
	start(2, "");
	fault_for("down h0:n1", "up h0:n1", RW_SEC); /* it has never used that port */
	world_run(3 * MINUTE / 2, NULL);
	script_end();
	assert_null(SENDER_HOST->record);
	assert_null(RECEIVER_HOST->record);
}

static void both_ends_blame_the_port_that_went_down(void **state)
{
	for (int host = 0; host < 2; host++) {
		const struct process *guilty = &processes[host], *sound = &processes[!host];

		start(2, "");
		fault_for(host ? "down h1:n0" : "down h0:n0", host ? "up h1:n0" : "up h0:n0",
			  3 * RW_SEC);
		assert_int_equal(
			recorded(guilty, "'cause':'port_down','blame':'local'|'port':'n0:1'"), 4);
		assert_int_equal(recorded(guilty, "'outage'|" OF_A_PORT), 1);
		assert_int_equal(recorded(guilty, "'outage'|" OF_A_PAIR), 1);
		assert_int_equal(recorded(guilty, ""), 4);
		assert_int_equal(
			recorded(sound, "'cause':'port_down','blame':'peer'|'peer_port':'n0:1'"),
			2);
		assert_int_equal(recorded(sound, ""), 2);
		assert_int_equal(recorded(SENDER_HOST, "'peer_host':'h1'|'direction':'send'"), 2);
		assert_int_equal(recorded(RECEIVER_HOST, "'peer_host':'h0'|'direction':'receive'"),
				 2);
		assert_in_range(10 * recorded_number(guilty, "'return'|" OF_A_PORT, "seconds"), 29,
				31);
		assert_in_range(10 * recorded_number(sound, "'return'", "seconds"), 30, 40);
		assert_int_equal(failovers(guilty), 1);
		assert_int_equal(failovers(sound), 0);
		script_end();
	}
}

static void short_flap_is_blamed_though_the_port_is_back(void **state)
{
	start(1, "");
	fault_for("down h1:n0", "up h1:n0", 100 * RW_MSEC);
	assert_int_equal(recorded(SENDER_HOST, "'outage','cause':'port_down','blame':'peer'"), 1);
	assert_int_equal(recorded(SENDER_HOST, "'return','cause':'port_down','blame':'peer'"), 1);

	/* The next outage has a cause of its own. */
	fault_for("drop h1:n0", "heal h1:n0", 3 * RW_SEC);
	assert_int_equal(recorded(SENDER_HOST, "'outage','cause':'stall','blame':null"), 1);
	assert_int_equal(recorded(RECEIVER_HOST, "'outage','cause':'stall','blame':null"), 1);
	script_end();
}

static void idle_for_a_minute(struct flow *flow)
{
	flow->plan.pace = MINUTE;
	job.quiet_until = world.now + 3 * MINUTE;
	world_run(2 * RW_SEC, NULL);
}

static void flap_is_not_dated_by_the_next_use_of_an_idle_pair(void **state)
{
	struct flow *flow = start(1, "");

	idle_for_a_minute(flow);
	fault_for("down h0:n0", "up h0:n0", RW_SEC);
	flow->plan.pace = RW_MSEC;
	script_await_traffic();
	world_run(RW_SEC, NULL);
	assert_int_equal(recorded(SENDER_HOST, OF_A_PORT), 2);
	assert_int_equal(recorded(SENDER_HOST, OF_A_PAIR), 0);
	script_end();
}

static void old_flap_neither_hides_a_fault_nor_takes_its_blame(void **state)
{
	for (int trial = 0; trial < 3; trial++) {
		struct flow *flow = start(trial ? 2 : 1, "");
		const bool idle = trial < 2;

		flow->plan.pace = idle ? MINUTE : RW_MSEC;
		job.quiet_until = world.now + 3 * MINUTE;
		world_run(2 * RW_SEC, NULL);
		fabric_fault("down h0:n0");
		world_run(RW_SEC, NULL);
		fabric_fault("drop h1:n0");
		fabric_fault("up h0:n0");
		flow->plan.pace = RW_MSEC;
		world_run(MINUTE + 10 * RW_SEC, NULL);
		assert_int_equal(
			recorded(SENDER_HOST, "'outage','cause':'stall','blame':null|" HOME_PAIR),
			1);
		assert_int_equal(
			recorded(RECEIVER_HOST, "'outage','cause':'stall','blame':null|" HOME_PAIR),
			1);
		assert_int_equal(recorded(SENDER_HOST, "'outage'|'local'"),
				 recorded(SENDER_HOST, "'return'|'local'"));
		assert_in_range(10 * recorded_number(SENDER_HOST, "'return'|'local'", "seconds"), 9,
				11);
		assert_in_range(recorded_number(SENDER_HOST, "'return'|'local'", "time") -
					recorded_number(SENDER_HOST, "'outage'|'local'", "time"),
				0, 1);
		assert_null(strstr(SENDER_HOST->last_warning, "is down"));
		fabric_fault("heal h1:n0");
		script_end();
	}
}

static void old_flap_is_no_part_of_the_next_ports_outage(void **state)
{
	struct flow *flow = start(2, "");

	idle_for_a_minute(flow);
	fault_for("down h0:n0", "up h0:n0", RW_SEC);
	world_run(40 * RW_SEC, NULL);
	flow->plan.pace = RW_MSEC;
	fault_for("down h1:n0", "up h1:n0", 20 * RW_SEC);
	assert_int_equal(recorded(SENDER_HOST, "'return'|'blame':'local'|" OF_A_PAIR), 1);
	assert_int_equal(recorded(SENDER_HOST, "'outage'|'blame':'peer'|'remote port"), 1);
	assert_in_range(recorded_number(SENDER_HOST, "'return'|'blame':'peer'", "seconds"), 19, 21);
	script_end();
}

static void outage_of_both_ports_ends_as_that_of_the_longer_one(void **state)
{
	for (int first = 0; first < 2; first++) {
		start(2, "");
		fabric_fault("down h%d:n0", first);
		world_run(RW_SEC, NULL);
		fabric_fault("down h%d:n0", !first);
		world_run(RW_SEC, NULL);
		fabric_fault("up h0:n0");
		world_run(20 * RW_SEC, NULL);
		fabric_fault("up h1:n0");
		world_run(8 * RW_SEC, NULL);
		assert_int_equal(recorded(SENDER_HOST, "'return'|" OF_A_PAIR), 1);
		assert_int_equal(recorded(SENDER_HOST, "'return'|'blame':'peer'"), 1);
		script_end();
	}
}

/* The flap comes before the long outage is over, or before the pair has delivered again. */
static void short_flap_does_not_take_the_other_ports_long_outage(void **state)
{
	for (int trial = 0; trial < 4; trial++) {
		const int guilty = trial % 2, overlaps = trial / 2;

		start(2, "");
		fabric_fault("down h%d:n0", guilty);
		world_run(30 * RW_SEC, NULL);
		fabric_fault(overlaps ? "down h%d:n0" : "up h%d:n0", overlaps ? !guilty : guilty);
		world_run(50 * RW_MSEC, NULL);
		fabric_fault(overlaps ? "up h%d:n0" : "down h%d:n0", overlaps ? guilty : !guilty);
		world_run(RW_SEC, NULL);
		fabric_fault("up h%d:n0", !guilty);
		world_run(8 * RW_SEC, NULL);
		assert_int_equal(recorded(&processes[!guilty], "'return'|" OF_A_PORT), 1);
		assert_int_equal(recorded(SENDER_HOST, "'return'|" OF_A_PAIR), 1);
		assert_int_equal(recorded(&processes[guilty], "'return'|'local'|" OF_A_PAIR), 1);
		script_end();
	}
}

static void port_that_was_down_at_set_up_keeps_its_outage(void **state)
{
	struct flow_plan plan = steady_flow(0);
	struct flow *flow;

	script_begin(1, 2, "");
	plan.ends[SENDER].start_delay = 5 * RW_SEC;
	flow = job_add(&plan);
	job_start();
	world_run(2 * RW_SEC, NULL);
	fabric_fault("down h0:n0");
	script_await_traffic();
	world_run(RW_SEC, NULL);
	assert_int_equal(recorded(SENDER_HOST, "'outage'|'local'|" OF_A_PAIR), 1);
	idle_for_a_minute(flow);
	fabric_fault("up h0:n0");
	world_run(20 * RW_SEC, NULL);
	fabric_fault("down h1:n0");
	world_run(RW_SEC, NULL);
	assert_int_equal(recorded(SENDER_HOST, "'return'|" OF_A_PAIR), 1);
	assert_int_equal(recorded(SENDER_HOST, "'return'|'local'|" OF_A_PAIR), 1);
	fabric_fault("up h1:n0");
	flow->plan.pace = RW_MSEC;
	script_end();
}

/* One of two fused ports returns while they are idle, and has this fault when traffic resumes. */
static void reopen_fused_port(bool lost_in_use, const char *fault)
{
	const struct flow_plan plan = steady_flow(2);
	struct flow *flow;

	script_begin(1, 2, "");
	job.fused[0] = job.fused[1] = 2;
	flow = job_add(&plan);
	script_warm_up();
	if (lost_in_use) {
		fabric_fault("down h0:n0");
		world_run(RW_SEC, NULL);
	}
	flow->ends[SENDER].resume_at = job.quiet_until = world.now + MINUTE;
	world_run(2 * RW_SEC, NULL);
	fault_for("down h0:n0", "up h0:n0", RW_SEC);
	world_run(40 * RW_SEC, NULL);
	fabric_fault("%s", fault);
	script_await_traffic();
}

static void fused_port_that_never_reopens_has_an_outage(void **state)
{
	for (int host = 0; host < 2; host++) {
		reopen_fused_port(true, host ? "hang h1:n0" : "hang h0:n0");
		world_run(12 * RW_SEC, NULL);
		assert_true(fabric_counters(host ? "h1:n0" : "h0:n0").commands_blocked > 0);
		assert_int_equal(recorded(SENDER_HOST, "'outage'|'blame':null|" HOME_PAIR), 1);
		assert_warned(SENDER_HOST, "a new path has not come up");
		fabric_fault("heal h%d:n0", host);
		world_run(8 * RW_SEC, NULL);
		assert_int_equal(recorded(SENDER_HOST, "'return'|'blame':null|" HOME_PAIR), 1);
		script_end();
	}
}

static void fused_port_that_is_only_slow_to_reopen_has_no_outage(void **state)
{
	for (unsigned is_cut = 0; is_cut < 2; is_cut++) {
		reopen_fused_port(false, is_cut ? "drop h0:n0" : "hang h0:n0");
		world_run(is_cut ? 1500 * RW_MSEC : 200 * RW_MSEC, NULL);
		assert_int_equal(fabric_counters("h0:n0").commands_blocked > 0, !is_cut);
		assert_int_equal(recorded(SENDER_HOST, "'outage'|" OF_A_PAIR), is_cut);
		fabric_fault("heal h0:n0");
		world_run(8 * RW_SEC, NULL);
		assert_int_equal(recorded(SENDER_HOST, OF_A_PAIR), 2 * is_cut);
		script_end();
	}
}

static void new_address_is_no_fault_of_a_cable(void **state)
{
	const struct flow_plan plan = steady_flow(0);

	script_begin(1, 1, "profile=connectx-ib");
	job_add(&plan);
	script_warm_up();
	fabric_fault("lid h1:n0 99");
	world_run(3 * RW_SEC, NULL);
	assert_int_equal(recorded(SENDER_HOST, "'outage','cause':'address_changed'"), 1);
	assert_int_equal(blames(SENDER_HOST) + blames(RECEIVER_HOST), 0);
	script_end();
}

static void dead_nic_is_named_as_such(void **state)
{
	start(2, "");
	fabric_fault("fatal h0:n0");
	world_run(3 * RW_SEC, NULL);
	assert_int_equal(recorded(SENDER_HOST, "'outage','cause':'nic_dead','blame':'local'"), 2);
	assert_int_equal(recorded(RECEIVER_HOST, "'outage','cause':'nic_dead','blame':'peer'"), 1);
	script_end();
}

static void cable_of_a_drained_port_may_be_pulled(void **state)
{
	start(2, "");
	drain_port(1, 0, true);
	world_run(3 * RW_SEC, NULL);
	fault_for("down h1:n0", "up h1:n0", 2 * RW_SEC);
	drain_port(1, 0, false);
	world_run(5 * RW_SEC, NULL);
	assert_int_equal(recorded(RECEIVER_HOST, "'event':'drain'|'port':'n0:1'"), 1);
	assert_int_equal(recorded(RECEIVER_HOST, "'outage','cause':'port_down'|" OF_A_PORT), 1);
	assert_in_range(recorded_number(RECEIVER_HOST, "'return','cause':'drain'", "seconds"), 12,
			14);
	assert_int_equal(blames(SENDER_HOST) + blames(RECEIVER_HOST), 0);
	script_end();
}

static void drained_port_that_keeps_its_traffic_is_not_blamed_either(void **state)
{
	start(1, "");
	drain_port(1, 0, true);
	world_run(3 * RW_SEC, NULL);
	fault_for("drop h1:n0", "heal h1:n0", 3 * RW_SEC);
	assert_int_equal(recorded(SENDER_HOST, "'outage','cause':'stall','blame':'neither'"), 1);
	assert_int_equal(blames(SENDER_HOST) + blames(RECEIVER_HOST), 0);
	script_end();
}

static void spares_on_other_rails_are_not_blamed(void **state)
{
	const struct flow_plan plan = steady_flow(0);

	script_begin_on_rails(1, 3);
	job_add(&plan);
	script_warm_up();
	fault_for("down h1:n0", "up h1:n0", 15 * RW_SEC);
	assert_true(fabric_counters("h0").packets_dropped > 0);
	assert_int_equal(recorded(SENDER_HOST, "'blame':'peer'|'peer_port':'n0:1'"), 2);
	assert_int_equal(recorded(SENDER_HOST, ""), 2);
	script_end();
}

/* Without recovery, it is the QP that gives up first. */
static void killed_peer_is_no_fault_of_a_port(void **state)
{
	for (int trial = 0; trial < 4; trial++) {
		const int killed = trial % 2;
		const struct process *left = &processes[!killed];
		struct flow *flow =
			start(2, trial < 2 ? ""
					   : "NCCL_RAILWEAVE_RECOVERY=0 NCCL_IB_TIMEOUT=14 "
					     "NCCL_RAILWEAVE_PEER_EXIT_SECONDS=30");

		job_kill(killed);
		time_to_error(&flow->ends[!killed]);
		assert_int_equal(recorded(left, trial < 2 ? "'error','cause':'peer_left'"
							  : "'error','cause':'qp_error'"),
				 1);
		assert_int_equal(blames(left), 0);
		job_finish();
		job_end();
	}
}

static void error_is_written_before_it_is_returned(void **state)
{
	struct flow *flow = start(1, "NCCL_RAILWEAVE_GRACE_SECONDS=3");

	SENDER_HOST->write_time = 300 * RW_MSEC;
	flow_excuse(flow, world.now);
	fabric_fault("down h1:n0");
	time_to_error(&flow->ends[SENDER]);
	assert_int_equal(recorded(SENDER_HOST, "'error','cause':'no_path','blame':'peer'|"
					       "'port':'n0:1','peer_host':'h1','peer_port':'n0:1'"),
			 1);
	job_finish();
	assert_int_equal(recorded(RECEIVER_HOST, "'error','cause':'peer_failed','blame':'neither'"),
			 1);
	job_end();
}

static void folder_that_hangs_delays_neither_recovery_nor_the_error(void **state)
{
	uint64_t stalls[2], errors[2];

	for (int hangs = 0; hangs < 2; hangs++) {
		struct flow *flow = start_with(2, "NCCL_RAILWEAVE_GRACE_SECONDS=3", true);

		SENDER_HOST->folder_hangs = RECEIVER_HOST->folder_hangs = hangs;
		for (int i = 0; i < 3; i++)
			fault_for("down h1:n0", "up h1:n0", RW_SEC);
		stalls[hangs] = take_stall(flow);
		RECEIVER_HOST->folder_hangs = false;
		fabric_fault("down h1:n0");
		fabric_fault("down h1:n1");
		errors[hangs] = time_to_error(&flow->ends[SENDER]);
		assert_int_equal(!SENDER_HOST->record, hangs);
		SENDER_HOST->folder_hangs = false;
		world_run(RW_SEC, NULL);
		job_finish();
		assert_int_equal(recorded(SENDER_HOST, "'return'"), 3);
		job_end();
	}
	assert_true(stalls[1] < stalls[0] + 2 * RW_MSEC);
	assert_true(errors[1] < errors[0] + 150 * RW_MSEC);
}

static void stop_sender_at_its_error(const char *warning)
{
	if (strstr(warning, "no pair of ports has worked") && !SENDER_HOST->stopped_until)
		SENDER_HOST->stopped_until = world.now + RW_SEC;
}

static void error_waits_for_its_line_though_the_process_was_stopped(void **state)
{
	struct flow *flow = start_with(1, "NCCL_RAILWEAVE_GRACE_SECONDS=3", true);

	job.longest_nap = RW_MSEC;
	SENDER_HOST->write_time = 50 * RW_MSEC;
	world.on_warning = stop_sender_at_its_error;
	fabric_fault("down h1:n0");
	time_to_error(&flow->ends[SENDER]);
	assert_in_range(SENDER_HOST->stopped_until, 1, world.now);
	assert_int_equal(recorded(SENDER_HOST, "'error','cause':'no_path'"), 1);
	job_finish();
	job_end();
}

static void what_a_full_disk_lost_is_counted(void **state)
{
	start(2, "");
	watch_warnings("No space left on device");
	SENDER_HOST->folder_is_full = true;
	for (int i = 0; i < 2; i++)
		fault_for("down h1:n0", "up h1:n0", RW_SEC);
	SENDER_HOST->folder_is_full = false;
	fault_for("down h1:n0", "up h1:n0", RW_SEC);
	assert_int_equal(watched_warnings, 1);
	assert_int_equal(recorded(SENDER_HOST, "'outage'|'dropped':4"), 1);
	assert_int_equal(recorded(SENDER_HOST, "'return'|'dropped':0"), 1);
	script_end();
}

static void record_can_be_turned_off(void **state)
{
	start(2, "NCCL_RAILWEAVE_EVENTS=off");
	fault_for("down h1:n0", "up h1:n0", RW_SEC);
	assert_int_equal(failovers(RECEIVER_HOST), 1);
	assert_null(SENDER_HOST->record);
	assert_null(RECEIVER_HOST->record);
	script_end();
}

static void rising_link_errors_are_loss_with_no_stall(void **state)
{
	struct process *host = RECEIVER_HOST;

	start(1, "");
	job.flows[0]->plan.pace = 100 * RW_MSEC;
	watch_warnings("damaged packets keep arriving");
	host->symbol_errors += 5;
	world_run(MINUTE, NULL);
	host->symbol_errors += 1000; /* as the link was trained again */
	host->times_down++;
	world_run(2 * MINUTE, NULL);
	assert_null(host->record);

	host->checksum_errors += 1000;
	world_run(6 * MINUTE, NULL);
	assert_int_equal(recorded(host, "'lossy'|'blame':null|{'port_rcv_errors':1000}"), 1);
	assert_warned(host, "port_rcv_errors +1000. Check its cable, and the switches");
	host->symbol_errors += 1000;
	world_run(MINUTE + RW_SEC, NULL);
	assert_int_equal(recorded(host, "'lossy'|'blame':'local'|{'symbol_error':1000}"), 1);
	assert_int_equal(recorded(host, OF_A_PORT), 2);
	assert_int_equal(watched_warnings, 1);
	script_end();
}

static void counters_that_rose_are_given_unless_the_firmware_hangs(void **state)
{
	struct flow *flow = start(2, "");
	uint64_t stall;

	world_run(RW_SEC, NULL);
	RECEIVER_HOST->times_down++;
	fault_for("down h1:n0", "up h1:n0", RW_SEC);
	stall = take_stall(flow);
	assert_int_equal(recorded(RECEIVER_HOST, "'outage'|'counters':{'link_downed':1}"), 2);

	RECEIVER_HOST->counter_time = 5 * RW_SEC;
	RECEIVER_HOST->times_down++;
	fabric_fault("down h1:n0");
	world_run(300 * RW_MSEC, NULL);
	assert_int_equal(recorded(RECEIVER_HOST, "'outage'|'counters':{'link_downed':1}"), 4);
	assert_true(take_stall(flow) < stall + 2 * RW_MSEC);
	script_end();
}

static void start_stream(int dev, const char *settings)
{
	struct flow_plan plan = steady_flow(dev);

	scale_begin("real_rate=50M", settings);
	RECEIVER_HOST->has_nic_counters = true;
	job.fused[0] = job.fused[1] = dev ? 2 : 0;
	job.longest_nap = 2 * RW_MSEC;
	plan.least_size = plan.most_size = dev ? RW_MIB : 64 * RW_KIB;
	plan.depth = MAX_DEPTH;
	plan.pace = 0;
	job_add(&plan);
	script_warm_up();
}

static void pair_that_keeps_stalling_is_told_of_once_in_a_while(void **state)
{
	start_stream(0, "NCCL_RAILWEAVE_BORROW=none");
	watch_warnings("keeps stalling");
	fabric_fault("drop h1:n0 percent=1");
	world_run(MINUTE, NULL);
	assert_int_equal(recorded(SENDER_HOST, "'lossy','cause':'loss','blame':null"), 1);
	assert_int_equal(recorded(RECEIVER_HOST, "'lossy'|'peer_host':'h0'"), 1);
	assert_int_equal(recorded(RECEIVER_HOST, "'lossy'|'blame':null"), 1);
	for (int i = 0; i < 5; i++) {
		RECEIVER_HOST->symbol_errors += 100;
		world_run(MINUTE, NULL);
	}
	assert_int_equal(recorded(SENDER_HOST, "'lossy'|'blame':null"), 2);
	assert_int_equal(recorded(RECEIVER_HOST, "'lossy'|'blame':'local'|" OF_A_PAIR), 1);
	assert_int_equal(watched_warnings, 1);
	fabric_fault("heal h1:n0");
	scale_finish();
}

static void one_outage_of_many_connections_is_not_loss(void **state)
{
	const struct flow_plan plan = steady_flow(0);

	scale_begin("", "");
	job.longest_nap = RW_MSEC;
	for (int i = 0; i < 8; i++)
		job_add(&plan);
	script_warm_up();
	fault_for("drop h1:n0 what=data dir=in", "heal h1:n0", 3 * RW_SEC);
	assert_int_equal(recorded(SENDER_HOST, "'outage'"), 1);
	assert_int_equal(recorded(SENDER_HOST, "'lossy'"), 0);
	scale_finish();
}

static void slow_pair_is_recorded_at_both_ends(void **state)
{
	start_stream(MAX_NICS, "");
	fabric_fault("rate h1:n1 10M");
	world_run(30 * RW_SEC, NULL);
	assert_int_equal(recorded(SENDER_HOST, "'event':'slow'|'peer_port':'n1:1'"), 1);
	assert_int_equal(recorded(RECEIVER_HOST, "'event':'slow'|'port':'n1:1'"), 1);
	assert_int_equal(recorded(SENDER_HOST, "'event':'slow'"), 1);
	scale_finish();
}

int event_tests(void)
{
	const struct CMUnitTest tests[] = {
		CASE(healthy_job_records_nothing),
		CASE(both_ends_blame_the_port_that_went_down),
		CASE(short_flap_is_blamed_though_the_port_is_back),
		CASE(flap_is_not_dated_by_the_next_use_of_an_idle_pair),
		CASE(old_flap_neither_hides_a_fault_nor_takes_its_blame),
		CASE(old_flap_is_no_part_of_the_next_ports_outage),
		CASE(outage_of_both_ports_ends_as_that_of_the_longer_one),
		CASE(short_flap_does_not_take_the_other_ports_long_outage),
		CASE(port_that_was_down_at_set_up_keeps_its_outage),
		CASE(fused_port_that_never_reopens_has_an_outage),
		CASE(fused_port_that_is_only_slow_to_reopen_has_no_outage),
		CASE(new_address_is_no_fault_of_a_cable),
		CASE(dead_nic_is_named_as_such),
		CASE(cable_of_a_drained_port_may_be_pulled),
		CASE(drained_port_that_keeps_its_traffic_is_not_blamed_either),
		CASE(spares_on_other_rails_are_not_blamed),
		CASE(killed_peer_is_no_fault_of_a_port),
		CASE(error_is_written_before_it_is_returned),
		CASE(folder_that_hangs_delays_neither_recovery_nor_the_error),
		CASE(error_waits_for_its_line_though_the_process_was_stopped),
		CASE(what_a_full_disk_lost_is_counted),
		CASE(record_can_be_turned_off),
		CASE(rising_link_errors_are_loss_with_no_stall),
		CASE(counters_that_rose_are_given_unless_the_firmware_hangs),
		CASE(pair_that_keeps_stalling_is_told_of_once_in_a_while),
		CASE(one_outage_of_many_connections_is_not_loss),
		CASE(slow_pair_is_recorded_at_both_ends),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
