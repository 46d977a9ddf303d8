/*
 * Random faults, each timed by a milestone of the run, and the errors that each one may justify.
 * The oracle has the last word on those, unless a peer is really gone.
 *
 * Those that pass last at most a third of the grace period together, so they justify none.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "determinism/chaos.h"
#include "determinism/observer.h"
#include "determinism/oracle.h"
#include "determinism/tcp.h"

#define MAX_FAULTS 6

struct fault {
	const struct kind *kind;
	enum milestone milestone;
	uint64_t countdown;
	struct rw_timer timer;
	int host, nic;
	char port[16];
	char cure[64];                     /* for the fabric; may be empty */
	int interface;                     /* that it took down; -1 if none */
	bool outage;                       /* for the oracle */
	uint64_t lag;                      /* of the cure */
	bool readdresses;                  /* the cure does */
	void (*undo)(struct fault *fault); /* where the fabric has no cure */
};

struct kind {
	const char *name;
	unsigned weight;
	/* False if it cannot happen here and now. */
	bool (*strike)(struct fault *fault);
};

static struct {
	struct cluster cluster;
	struct fault faults[MAX_FAULTS];
	size_t count;
	uint64_t began_at, first_at;
	bool busy[MAX_PROCESSES][MAX_NICS + 1];
	int dead_devices[MAX_PROCESSES];
	unsigned passing; /* faults in force that will heal */
	bool port_lost;
	bool other_faults; /* than stopped processes */
	bool rnr;
} plan;

bool faults_caused_rnr(void)
{
	return plan.rnr;
}

/* The silence may have begun with the first fault, or one keepalive before it. */
static uint64_t end_of_grace(void)
{
	return plan.first_at + plan.cluster.grace * 7 / 8;
}

/* Where NCCL's ports do not meet, the outage is as old as the run. */
static void trouble(struct flow *flow, uint64_t from)
{
	if (!oracle_can_connect(flow))
		from = RW_MIN(from, plan.began_at + plan.cluster.grace);
	flow->troubled_from = RW_MIN(flow->troubled_from, from);
}

static void trouble_all(uint64_t from)
{
	for (int i = 0; i < job.flow_count; i++)
		trouble(job.flows[i], from);
}

static void trouble_host(int host, uint64_t from)
{
	for (int i = 0; i < job.flow_count; i++)
		if (flow_touches(job.flows[i], host))
			trouble(job.flows[i], from);
}

/* The last count of a receiver that has exited may still be on its way. */
static void trouble_control(void)
{
	job.control_troubled = true;
	oracle_lose_control();
	for (int i = 0; i < job.flow_count; i++)
		if (job.flows[i]->ends[RECEIVER].process->finalized)
			trouble(job.flows[i], world.now);
}

/* Something was refused that NCCL's own transport may have needed too. */
static void refuse(struct process *process)
{
	oracle_spoil_set_up(process->index);
	trouble_control();
	for (int i = 0; i < job.flow_count; i++) {
		struct flow *flow = job.flows[i];

		if (!flow_touches(flow, process->index))
			continue;
		flow->may_not_register = true;
		if (flow->plan.ends[SENDER].memory == GPU_DMABUF ||
		    flow->plan.ends[RECEIVER].memory == GPU_DMABUF)
			trouble(flow, end_of_grace()); /* it may be unable to borrow */
		if (flow->ends[SENDER].state < RUNNING || flow->ends[RECEIVER].state < RUNNING)
			trouble(flow, world.now);
	}
}

static void begin_outage(struct fault *fault)
{
	fault->outage = true;
	oracle_outage(fault->host, fault->nic);
}

static void cut_interface(struct fault *fault, int interface)
{
	fault->interface = interface;
	network.down[fault->host][interface]++;
	if (interface == MANAGEMENT || interface < (int)network.nics_with_ip)
		trouble_control();
}

/* A lasting fault either leaves a way round, or justifies an error. */
static void note_health(void)
{
	job.healthy_since = plan.passing ? 0 : world.now;
}

static void heal(struct rw_timer *timer)
{
	struct fault *fault = rw_container_of(timer, struct fault, timer);

	if (fault->cure[0])
		fabric_fault("%s", fault->cure);
	else
		world_trace("FAULT over at h%d: %s", fault->host, fault->kind->name);
	if (fault->undo)
		fault->undo(fault);
	if (fault->outage)
		oracle_outage_over(fault->host, fault->nic, fault->lag);
	if (fault->readdresses)
		oracle_break(fault->host, fault->nic);
	if (fault->interface >= 0)
		network.down[fault->host][fault->interface]--;
	plan.busy[fault->host][fault->nic] = false;
	fault->countdown = 0;
	plan.passing--;
	note_health();
}

static bool for_a_while(struct fault *fault)
{
	uint64_t most = plan.cluster.grace / 3 / plan.count;

	plan.busy[fault->host][fault->nic] = true;
	plan.passing++;
	fault->timer.expired = heal;
	if (chance(40)) { /* sooner, if recovery gets that far: what was held lands at the worst
			     time */
		fault->milestone = chance(50) ? AT_FENCE : AT_COUNT;
		fault->countdown = draw_between(1, 2);
	}
	event_set(&fault->timer,
		  world.now + draw_scale(chance(70) ? 100 * RW_MSEC : RW_USEC, most));
	return true;
}

static bool until_healed(struct fault *fault)
{
	snprintf(fault->cure, sizeof(fault->cure), "heal %s", fault->port);
	return for_a_while(fault);
}

static bool lossy_until_healed(struct fault *fault)
{
	begin_outage(fault);
	return until_healed(fault);
}

static bool flap(struct fault *fault)
{
	fabric_fault("down %s events=%s", fault->port, chance(85) ? "yes" : "no");
	cut_interface(fault, fault->nic);
	snprintf(fault->cure, sizeof(fault->cure), "up %s", fault->port);
	if (plan.cluster.infiniband && chance(40)) {
		fault->readdresses = true;
		rw_append(fault->cure, sizeof(fault->cure), " lid=%d",
			  100 + (int)(fault - plan.faults));
	} else if (!plan.cluster.infiniband && chance(40)) {
		fault->readdresses = chance(50);
		fault->lag = draw_scale(1, 500) * RW_MSEC;
		rw_append(fault->cure, sizeof(fault->cure), " gid_delay=%luns gid_shift=%d",
			  fault->lag, 2 * fault->readdresses);
	}
	begin_outage(fault);
	return for_a_while(fault);
}

static bool change_address(struct fault *fault)
{
	if (plan.cluster.infiniband) {
		fabric_fault("lid %s %d", fault->port, 200 + (int)(fault - plan.faults));
		oracle_break(fault->host, fault->nic);
		return true;
	}
	fabric_fault("unaddress %s", fault->port);
	cut_interface(fault, fault->nic);
	fault->readdresses = chance(50);
	snprintf(fault->cure, sizeof(fault->cure), "address %s gid_shift=%d", fault->port,
		 2 * fault->readdresses);
	begin_outage(fault);
	return for_a_while(fault);
}

static bool black_hole(struct fault *fault)
{
	fabric_fault("drop %s", fault->port);
	cut_interface(fault, fault->nic);
	return lossy_until_healed(fault);
}

static bool lose_acks(struct fault *fault)
{
	fabric_fault("drop %s what=acks", fault->port);
	return lossy_until_healed(fault);
}

static bool lose_some(struct fault *fault)
{
	static const char *const ways[] = { "dir=in",     "dir=out",    "what=data",
					    "percent=10", "percent=50", "above=4K" };

	fabric_fault("drop %s %s", fault->port, DRAW_FROM(ways));
	return lossy_until_healed(fault);
}

static bool lose_a_few(struct fault *fault)
{
	static const char *const percents[] = { "0.1", "0.5", "2", "5" };

	fabric_fault("drop %s percent=%s", fault->port, DRAW_FROM(percents));
	return until_healed(fault);
}

static bool firmware_hangs(struct fault *fault)
{
	fabric_fault("hang %s", fault->port);
	return until_healed(fault);
}

static bool hold_packets(struct fault *fault)
{
	static const char *const ways[] = { "", "dir=in", "dir=out", "what=data" };

	fabric_fault("hold %s %s", fault->port, DRAW_FROM(ways));
	return lossy_until_healed(fault);
}

static bool slow_down(struct fault *fault)
{
	fabric_fault("rate %s %luM", fault->port, draw_scale(10, 1000));
	return until_healed(fault);
}

static bool not_ready(struct fault *fault)
{
	plan.rnr = true;
	fabric_fault("rnr %s", fault->port);
	return until_healed(fault);
}

static bool retries_run_out(struct fault *fault)
{
	fabric_fault("error %s %d", fault->port, IBV_WC_RETRY_EXC_ERR);
	oracle_break(fault->host, fault->nic);
	return true;
}

static bool false_event(struct fault *fault)
{
	static const int events[] = { IBV_EVENT_PORT_ERR, IBV_EVENT_PORT_ACTIVE,
				      IBV_EVENT_GID_CHANGE, IBV_EVENT_CLIENT_REREGISTER, 99 };

	fabric_fault("event %s %d", fault->port, DRAW_FROM(events));
	return true;
}

static bool break_control(struct fault *fault)
{
	world_trace("FAULT h%d's TCP connections break", fault->host);
	trouble_control();
	return network_break(&processes[fault->host], chance(60));
}

static bool partition_control(struct fault *fault)
{
	if (!network.has_management || plan.busy[fault->host][MANAGEMENT])
		return false;
	world_trace("FAULT h%d is off the management network", fault->host);
	fault->nic = MANAGEMENT;
	cut_interface(fault, MANAGEMENT);
	return for_a_while(fault);
}

/* For a while, or for good. Then nothing more can be set up, and a fence may have no way. */
static bool deprive_of_control(struct fault *fault, void (*undo)(struct fault *fault))
{
	trouble_control();
	if (chance(60)) {
		fault->undo = undo;
		fault->nic = MANAGEMENT;
		return for_a_while(fault);
	}
	plan.busy[fault->host][MANAGEMENT] = true;
	oracle_spoil_set_up(fault->host);
	trouble_host(fault->host, end_of_grace());
	return true;
}

static void lift_firewall(struct fault *fault)
{
	network.rejects[fault->host]--;
}

/* If the QPs do not answer either, the peer looks gone. */
static bool firewall_rejects(struct fault *fault)
{
	if (plan.busy[fault->host][MANAGEMENT])
		return false;
	world_trace("FAULT a firewall rejects h%d's TCP", fault->host);
	network.rejects[fault->host]++;
	trouble_host(fault->host, world.now);
	return deprive_of_control(fault, lift_firewall);
}

static void allow_descriptors(struct fault *fault)
{
	processes[fault->host].descriptors_refused = false;
}

static bool descriptors_run_out(struct fault *fault)
{
	if (plan.busy[fault->host][MANAGEMENT])
		return false;
	world_trace("FAULT h%d is out of descriptors", fault->host);
	processes[fault->host].descriptors_refused = true;
	if (chance(50))
		network_break(&processes[fault->host], chance(60));
	return deprive_of_control(fault, allow_descriptors);
}

static void allow_memory(struct fault *fault)
{
	processes[fault->host].allocations_refused = false;
}

static bool memory_runs_out(struct fault *fault)
{
	world_trace("FAULT h%d is out of memory", fault->host);
	processes[fault->host].allocations_refused = true;
	fault->undo = allow_memory;
	return for_a_while(fault);
}

static void end_checkpoint_outage(struct rw_timer *timer)
{
	struct fault *fault = rw_container_of(timer, struct fault, timer);

	for (int nic = 0; nic < plan.cluster.nics; nic++) {
		fabric_fault("up h%d:n%d", fault->host, nic);
		network.down[fault->host][nic]--;
		oracle_outage_over(fault->host, nic, 0);
		plan.busy[fault->host][nic] = false;
	}
}

static void begin_checkpoint_outage(struct rw_timer *timer)
{
	struct fault *fault = rw_container_of(timer, struct fault, timer);

	for (int nic = 0; nic < plan.cluster.nics; nic++) {
		fabric_fault("down h%d:n%d", fault->host, nic);
		network.down[fault->host][nic]++;
		oracle_outage(fault->host, nic);
	}
	timer->expired = end_checkpoint_outage;
	event_set(timer, world.now + 3 * plan.cluster.grace / 2);
}

/* The receivers post nothing for long, and meanwhile every port is down beyond the grace period. */
static bool outage_in_checkpoint(struct fault *fault)
{
	const uint64_t until = world.now + 2 * plan.cluster.grace;

	for (int nic = 0; nic < plan.cluster.nics; nic++)
		if (plan.busy[fault->host][nic] || !network.has_management)
			return false;
	for (int nic = 0; nic < plan.cluster.nics; nic++)
		plan.busy[fault->host][nic] = true;
	for (int i = 0; i < job.flow_count; i++)
		job.flows[i]->ends[RECEIVER].next_post_at = until;
	job.quiet_until = RW_MAX(job.quiet_until, until);
	trouble_all(end_of_grace());
	fault->timer.expired = begin_checkpoint_outage;
	event_set(&fault->timer, world.now + 2 * RW_SEC);
	return true;
}

static bool stop_process(struct fault *fault)
{
	uint64_t time = draw_scale(RW_MSEC, 2 * plan.cluster.grace);
	struct process *process = &processes[fault->host];

	world_trace("FAULT h%d is stopped for %.6f s", fault->host, rw_seconds(time));
	process->stopped_until = RW_MAX(process->stopped_until, world.now + time);
	job.quiet_until = RW_MAX(job.quiet_until, process->stopped_until);
	return true;
}

/*
 * One port may go for good where there is another, and another network for a first contact. What
 * it had brought to a GPU can no longer be flushed.
 */
static void lose_port(struct fault *fault)
{
	begin_outage(fault);
	plan.busy[fault->host][fault->nic] = true;
	if (plan.port_lost || plan.cluster.nics == 1 || !plan.cluster.may_borrow ||
	    !network.has_management || plan.cluster.broken_nic >= 0)
		trouble_all(end_of_grace());
	for (int i = 0; i < job.flow_count; i++) {
		const struct end_plan *receiver = &job.flows[i]->plan.ends[RECEIVER];

		if (receiver->process == fault->host && receiver->memory != HOST_MEMORY)
			trouble(job.flows[i], end_of_grace());
	}
	plan.port_lost = true;
}

static bool port_dies(struct fault *fault)
{
	fabric_fault("%s %s", chance(60) ? "down" : "drop", fault->port);
	cut_interface(fault, fault->nic);
	if (!network.has_management)
		oracle_spoil_set_up(fault->host);
	lose_port(fault);
	return true;
}

/* It takes with it the record of what had arrived. */
static bool device_dies(struct fault *fault)
{
	fabric_fault("fatal %s", fault->port);
	if (++plan.dead_devices[fault->host] == plan.cluster.nics)
		trouble_host(fault->host, world.now);
	oracle_break(fault->host, fault->nic);
	lose_port(fault);
	for (int i = 0; i < job.flow_count; i++)
		if (job.flows[i]->plan.ends[RECEIVER].process == fault->host)
			trouble(job.flows[i], world.now);
	return true;
}

/* A host that is silent on every network is as good as gone. */
static bool host_is_cut_off(struct fault *fault)
{
	bool rdma = chance(70), control = !rdma || chance(50);

	world_trace("FAULT h%d is cut off for good: RDMA %d, TCP %d", fault->host, rdma, control);
	for (int nic = 0; nic <= MANAGEMENT; nic++) {
		if (rdma && nic < plan.cluster.nics) {
			fabric_fault("drop h%d:n%d", fault->host, nic);
			oracle_outage(fault->host, nic);
			plan.busy[fault->host][nic] = true;
		}
		if (control || nic != MANAGEMENT)
			cut_interface(fault, nic);
	}
	oracle_spoil_set_up(fault->host);
	trouble_host(fault->host, end_of_grace());
	if (rdma && (control || !network.has_management))
		job_excuse(fault->host, end_of_grace());
	return true;
}

/* Every new path passes its probe, and then carries no chunk of more than one packet. */
static bool only_probes_pass(struct fault *fault)
{
	for (int nic = 0; nic < plan.cluster.nics; nic++) {
		fabric_fault("drop h%d:n%d above=4K", fault->host, nic);
		oracle_outage(fault->host, nic);
		plan.busy[fault->host][nic] = true;
	}
	trouble_host(fault->host, end_of_grace());
	return true;
}

static bool protection_error(struct fault *fault)
{
	fabric_fault("error %s %d", fault->port,
		     chance(50) ? IBV_WC_LOC_PROT_ERR : IBV_WC_REM_ACCESS_ERR);
	oracle_break(fault->host, fault->nic);
	trouble_host(fault->host, world.now);
	return true;
}

static bool verb_fails(struct fault *fault)
{
	static const char *const verbs[] = { "create_qp", "create_cq", "modify_qp",
					     "reg_mr",    "post_send", "post_recv" };
	static const int errors[] = { EIO, EFAULT, ENOMEM };
	const char *verb = DRAW_FROM(verbs);

	world_trace("FAULT %s will fail, in any process", verb);
	world.sim->fail_verb(verb, draw_scale(1, 8), DRAW_FROM(errors), 1);
	for (int host = 0; host < plan.cluster.hosts; host++) {
		refuse(&processes[host]);
		for (int nic = 0; !strncmp(verb, "post", 4) && nic < plan.cluster.nics; nic++)
			oracle_break(host, nic);
	}
	return true;
}

static bool allocation_fails(struct fault *fault)
{
	processes[fault->host].allocations_until_failure = draw_scale(1, 30);
	return true;
}

static bool process_aborts(struct fault *fault)
{
	world_trace("FAULT h%d aborts", fault->host);
	job_abort(fault->host);
	return true;
}

static bool process_is_killed(struct fault *fault)
{
	world_trace("FAULT h%d is killed", fault->host);
	job_kill(fault->host);
	return true;
}

static const struct kind kinds[] = {
	{ "fault: link flap", 30, flap },
	{ "fault: address or LID changes", 8, change_address },
	{ "fault: black hole", 15, black_hole },
	{ "fault: only acknowledgements lost", 15, lose_acks },
	{ "fault: one direction or some packets lost", 12, lose_some },
	{ "fault: packets held, then delivered late", 20, hold_packets },
	{ "fault: 0.1% to 5% of packets lost", 6, lose_a_few },
	{ "fault: firmware hangs", 6, firmware_hangs },
	{ "fault: a firewall rejects TCP", 8, firewall_rejects },
	{ "fault: out of descriptors", 4, descriptors_run_out },
	{ "fault: out of memory", 4, memory_runs_out },
	{ "fault: long outage during a checkpoint", 2, outage_in_checkpoint },
	{ "fault: slow link", 4, slow_down },
	{ "fault: receiver not ready", 3, not_ready },
	{ "fault: retries run out", 12, retries_run_out },
	{ "fault: false event", 4, false_event },
	{ "fault: TCP reset", 12, break_control },
	{ "fault: management network down", 8, partition_control },
	{ "fault: process stopped", 6, stop_process },
	{ "fault: port lost for good", 10, port_dies },
	{ "fault: device dies", 5, device_dies },
	{ "fault: host cut off for good", 3, host_is_cut_off },
	{ "fault: only probes pass, for good", 3, only_probes_pass },
	{ "fault: protection error", 2, protection_error },
	{ "fault: a verb fails", 5, verb_fails },
	{ "fault: an allocation fails", 4, allocation_fails },
	{ "fault: process aborts", 4, process_aborts },
	{ "fault: process killed", 3, process_is_killed },
};

static const char *const moments[MILESTONES] = {
	[AT_COMMAND] = "fault time: during a control command",
	[AT_CONTROL_MESSAGE] = "fault time: after a control message",
	[AT_SEND] = "fault time: during a send",
	[AT_FLUSH] = "fault time: during a flush",
	[AT_FENCE] = "fault time: during a fence",
	[AT_COUNT] = "fault time: during a count",
	[AT_CLOSE] = "fault time: during close",
};

static void strike(struct rw_timer *timer)
{
	struct fault *fault = rw_container_of(timer, struct fault, timer);
	const char *moment = moments[fault->milestone];

	if (processes[fault->host].killed)
		return;
	if (plan.busy[fault->host][fault->nic])
		fault->nic = (fault->nic + 1) % plan.cluster.nics;
	if (plan.busy[fault->host][fault->nic])
		return;
	snprintf(fault->port, sizeof(fault->port), "h%d:n%d", fault->host, fault->nic);
	plan.first_at = RW_MIN(plan.first_at, world.now);
	if (!fault->kind->strike(fault))
		return;
	observe(fault->kind->name);
	observe(moment);
	note_health();
	if (!plan.cluster.recovers)
		trouble_all(world.now);

	/* A stopped process is no error, but an outage that needs its help may become one. */
	plan.other_faults |= fault->kind->strike != stop_process;
	for (int host = 0; plan.other_faults && host < plan.cluster.hosts; host++)
		if (processes[host].stopped_until > plan.first_at + plan.cluster.grace / 2)
			trouble_host(host, end_of_grace());
}

static void count_down(enum milestone milestone)
{
	if (!job.initialised)
		return;
	for (struct fault *fault = plan.faults; fault < plan.faults + plan.count; fault++)
		if (fault->milestone == milestone && fault->countdown && !--fault->countdown)
			event_set(&fault->timer,
				  world.now + draw_scale(100,
							 chance(60) ? 50 * RW_USEC : 20 * RW_MSEC));
}

static const struct kind *draw_kind(void)
{
	for (;;) {
		const struct kind *kind = &DRAW_FROM(kinds);

		if (draw() % 30 < kind->weight)
			return kind;
	}
}

static void plan_fault(struct fault *fault, bool first)
{
	const struct flow_plan *flow = &job.flows[draw() % job.flow_count]->plan;
	const struct end_plan *end = &flow->ends[draw() % 2];
	const uint64_t most[MILESTONES] = {
		[AT_COMMAND] = 80,
		[AT_CONTROL_MESSAGE] = 30,
		[AT_SEND] = flow->receives,
		[AT_FLUSH] = 6,
		[AT_FENCE] = 2,
		[AT_COUNT] = 2,
		[AT_CLOSE] = 2,
	};

	*fault = (struct fault){
		.kind = draw_kind(),
		.milestone = first && chance(70) ? AT_SEND : draw() % MILESTONES,
		.timer.expired = strike,
		.host = end->process,
		.nic = end->dev,
		.interface = -1,
	};
	if (fault->nic == plan.cluster.nics || chance(20))
		fault->nic = (int)(draw() % plan.cluster.nics);
	fault->countdown = draw_between(1, most[fault->milestone]);
}

void faults_plan(const struct cluster *cluster)
{
	plan = (typeof(plan)){ .cluster = *cluster, .began_at = world.now, .first_at = FOREVER };
	plan.count = chance(2) ? 0 : draw_between(1, MAX_FAULTS);
	for (size_t i = 0; i < plan.count; i++)
		plan_fault(&plan.faults[i], i == 0);
	world.milestone = count_down;
	world.on_refusal = refuse;
	note_health();
}
