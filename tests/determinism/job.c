#include "determinism/job.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "determinism/observer.h"
#include "determinism/tcp.h"

#define FEW_ENDS 8
#define LONGEST_STALL (10 * RW_SEC)

struct proxy {
	struct process *process;
	struct rw_list ends;
	struct proxy_thread {
		bool news;
		uint64_t idle_since;
		unsigned end_count;
	} service, progress;
};

struct job job;

static struct proxy proxies[MAX_PROCESSES][MAX_PROXIES];
static int initialised;

static void alert(struct proxy_thread *thread)
{
	thread->news = true;
	task_wake(thread, true);
}

/* NCCL spins. Napping for a share of the time spent idle changes little, and costs far less. */
static void rest(struct proxy_thread *thread, bool moved, bool polling, uint64_t until)
{
	uint64_t nap;

	if (thread->end_count > FEW_ENDS)
		task_sleep(thread->end_count * job.turn_time);

	if (moved || thread->news) {
		thread->idle_since = world.now;
		job.quiet_until = RW_MAX(job.quiet_until, moved ? world.now : 0);
		thread->news = false;
		task_sleep(draw_between(100, RW_USEC));
		return;
	}
	nap = RW_MIN((world.now - thread->idle_since) / 2 + RW_USEC, job.longest_nap);
	task_wait(thread, polling ? RW_MIN(until, world.now + nap) : until);
	if (world.now >= until)
		thread->idle_since = world.now;
}

static bool note_move(const struct flow_end *end, bool moved)
{
	if (moved)
		end->flow->last_moved_at = world.now;
	return moved;
}

static void *progress_main(void *argument)
{
	struct proxy *proxy = argument;

	for (bool needed = true; needed;) {
		bool moved = false, polling = false;
		uint64_t until = FOREVER;

		needed = false;
		rw_list_for_each(node, &proxy->ends) {
			struct flow_end *end = rw_container_of(node, struct flow_end, node);

			if (end->state == RUNNING) {
				if (job.aborting[proxy->process->index])
					end_abort(end);
				moved |= note_move(end, end_progress(end));
				if (end->state == FINISHED)
					alert(&proxy->service);
			}
			needed |= end->state <= RUNNING;
			if (end->state != RUNNING)
				continue;
			job.quiet_until = RW_MAX(job.quiet_until, end->resume_at);
			if (end->resume_at > world.now)
				until = RW_MIN(until, end->resume_at);
			else if (end->next_post_at > world.now)
				until = RW_MIN(until, end->next_post_at);
			polling |= end->resume_at <= world.now;
		}
		if (needed)
			rest(&proxy->progress, moved, polling, until);
	}
	return NULL;
}

static void *service_main(void *argument)
{
	struct proxy *proxy = argument;
	struct task *progress = task_start(proxy->process, progress_main, proxy);

	for (bool needed = true; needed;) {
		bool moved = false, polling = false;

		needed = false;
		rw_list_for_each(node, &proxy->ends) {
			struct flow_end *end = rw_container_of(node, struct flow_end, node);

			if (end->state < RUNNING && job.aborting[proxy->process->index])
				end_abort(end);
			if (note_move(end, end_serve(end))) {
				moved = true;
				alert(&proxy->progress);
			}
			needed |= end->state != CLOSED;
			polling |= end->state < RUNNING ||
				   (end->state == RUNNING && end->plan->registers_more);
		}
		if (needed)
			rest(&proxy->service, moved, polling, FOREVER);
	}
	task_join(progress);
	return NULL;
}

static void initialise(struct process *process)
{
	static const int members[MAX_NICS] = { 0, 1, 2, 3, 4, 5, 6, 7 };
	int fused = job.fused[process->index], dev;

	if (rw_net_init(&process->net) ||
	    (fused && rw_net_fuse(&process->net, members, fused, &dev)))
		world_fail("init failed: %s", process->last_warning);
	job.initialised = ++initialised == job.process_count;
}

static void check_over(void)
{
	job.over = true;
	for (int i = 0; i < job.process_count; i++)
		job.over &= processes[i].killed || processes[i].finalized;
}

/* A sender whose acknowledgements were lost needs the receiver's last count. */
static void excuse_senders_to(const struct process *process)
{
	for (int i = 0; i < job.flow_count; i++)
		if (job.flows[i]->ends[RECEIVER].process == process)
			flow_excuse(job.flows[i], world.now);
}

static void *process_main(void *argument)
{
	struct process *process = argument;
	struct task *services[MAX_PROXIES];

	initialise(process);
	for (int i = 0; i < MAX_PROXIES; i++)
		services[i] = task_start(process, service_main, &proxies[process->index][i]);
	for (int i = 0; i < MAX_PROXIES; i++)
		task_join(services[i]);
	task_sleep(draw_scale(RW_USEC, job.linger));

	world_trace("finalize");
	if (rw_net_finalize(&process->net))
		world_fail("finalize failed: %s", process->last_warning);
	if (process->net.abi >= 11) /* the older ones have no finalize */
		process_check_leaks(process);
	if (job.control_troubled)
		excuse_senders_to(process);
	process->finalized = true;
	check_over();
	return NULL;
}

static void apply_settings(const char *settings)
{
	static char text[512], *variables[32];
	size_t count = 0;

	strncpy(text, settings, sizeof(text) - 1);
	for (char *word = strtok(text, " "); word; word = strtok(NULL, " "))
		variables[count++] = word;
	variables[count] = NULL;
	environ = variables;
	world_trace("settings: %s", settings);
}

static void init_proxies(int process)
{
	for (int i = 0; i < MAX_PROXIES; i++) {
		struct proxy *proxy = &proxies[process][i];

		*proxy = (struct proxy){ &processes[process], RW_LIST_INIT(proxy->ends) };
	}
}

void job_begin(const char *fabric, const char *settings)
{
	job = (struct job){
		.process_count = 2,
		.longest_nap = 200 * RW_MSEC,
		.turn_time = RW_USEC,
		.linger = RW_MSEC,
		.patience = 5 * MINUTE,
		.quiet_until = world.now,
	};
	initialised = 0;
	apply_settings(settings);
	network_begin();
	observer_begin();
	processes_begin(fabric);
	for (int i = 0; i < SEED_HOSTS; i++)
		init_proxies(i);
}

void job_grow(int process_count)
{
	processes_grow(process_count);
	for (int i = RW_MAX(job.process_count, SEED_HOSTS); i < process_count; i++)
		init_proxies(i);
	job.process_count = process_count;
}

struct flow *job_add(const struct flow_plan *plan)
{
	struct flow *flow = world_alloc(sizeof(*flow));

	if (job.flow_count == MAX_FLOWS)
		world_fail("more than %d flows", MAX_FLOWS);
	flow_init(flow, plan, job.flow_count);
	job.flows[job.flow_count++] = flow;
	for (struct flow_end *end = flow->ends; end < flow->ends + 2; end++) {
		struct proxy *proxy = &proxies[end->plan->process][end->plan->proxy];

		rw_list_append(&proxy->ends, &end->node);
		proxy->service.end_count = ++proxy->progress.end_count;
	}
	return flow;
}

void job_start(void)
{
	for (int i = 0; i < job.process_count; i++)
		task_start(&processes[i], process_main, &processes[i]);
}

void job_excuse(int process, uint64_t from)
{
	for (int i = 0; i < job.flow_count; i++)
		if (flow_touches(job.flows[i], process))
			flow_excuse(job.flows[i], from);
}

void job_wake(int process)
{
	for (int i = 0; i < MAX_PROXIES; i++) {
		alert(&proxies[process][i].service);
		alert(&proxies[process][i].progress);
	}
}

void job_abort(int process)
{
	job.aborting[process] = true;
	job_wake(process);
}

void job_kill(int process)
{
	job_excuse(process, world.now);
	process_kill(&processes[process]);
	check_over();
}

static _Noreturn void report_hang(void)
{
	for (int i = 0; i < job.flow_count; i++) {
		const struct flow_end *ends = job.flows[i]->ends;

		for (const struct flow_end *end = ends; end < ends + 2; end++)
			if (end->state != CLOSED && !end->process->killed)
				world_fail("hang: flow %d, in states %d and %d, with %u of %u "
					   "sends and %u of %u receives done",
					   i, ends[SENDER].state, ends[RECEIVER].state,
					   ends[SENDER].done, ends[SENDER].posted,
					   ends[RECEIVER].done, ends[RECEIVER].posted);
	}
	world_fail("hang: finalize does not return");
}

/* A flow that limps on only when a retry budget runs out has not recovered. */
static void check_stall(const struct flow *flow)
{
	uint64_t since = RW_MAX(job.healthy_since, flow->last_moved_at);

	for (const struct flow_end *end = flow->ends; end < flow->ends + 2; end++) {
		if (end->state == CLOSED)
			return;
		since = RW_MAX(since, RW_MAX(end->resume_at, end->process->stopped_until));
	}
	if (job.healthy_since && RW_MIN(flow->excused_from, flow->troubled_from) == FOREVER &&
	    world.now > since + LONGEST_STALL)
		world_fail("flow %d stands still though it could move", flow->index);
}

void job_finish(void)
{
	for (int i = 0; i < job.flow_count; i++)
		if (job.flows[i]->plan.receives == ENDLESS)
			job.flows[i]->plan.receives = job.flows[i]->ends[RECEIVER].posted + 1;
	while (!world_run(RW_SEC, &job.over)) {
		if (world.now > job.quiet_until + job.patience)
			report_hang();
		for (int i = 0; i < job.flow_count; i++)
			check_stall(job.flows[i]);
	}
	for (int i = 0; i < job.flow_count; i++)
		flow_check(job.flows[i]);
}

void job_end(void)
{
	processes_end();
	world_end();
}
