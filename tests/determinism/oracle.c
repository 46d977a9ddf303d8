#include "determinism/oracle.h"

#include "determinism/job.h"

#define MAX_SEED_FLOWS 4
#define RETRIES 7

/* An offer that is this old has landed, and the plugin has stopped asking whether it has. */
#define SETTLING_TIME RW_SEC

static struct cluster cluster;

static struct verdict {
	unsigned outages;    /* on its home ports, now */
	uint64_t over_at;    /* when the last one ended */
	uint64_t lost_since; /* the first packet that has not got through; 0: none */
	uint64_t posted_at;
	uint64_t certain_from;
} verdicts[MAX_SEED_FLOWS];

static bool is_home(const struct flow *flow, int host, int nic)
{
	for (const struct end_plan *end = flow->plan.ends; end < flow->plan.ends + 2; end++)
		if (end->process == host &&
		    (end->dev == cluster.nics ? nic < job.fused[host] : nic == end->dev))
			return true;
	return false;
}

static bool is_set_up(const struct flow *flow)
{
	return flow->ends[SENDER].state >= RUNNING && flow->ends[RECEIVER].state >= RUNNING;
}

static bool may_flush(const struct flow_end *receiver)
{
	return receiver->plan->memory != HOST_MEMORY && receiver->posted != receiver->done;
}

static uint64_t out_of_retries_at(const struct verdict *verdict)
{
	return verdict->lost_since + RETRIES * cluster.ack_timeout;
}

static void pronounce(struct flow *flow)
{
	const struct verdict *verdict = &verdicts[flow->index];

	flow->doomed_from = verdict->certain_from;
	if (verdict->outages && verdict->lost_since)
		flow->doomed_from = RW_MIN(flow->doomed_from, out_of_retries_at(verdict));
}

static void doom(struct flow *flow)
{
	verdicts[flow->index].certain_from = RW_MIN(verdicts[flow->index].certain_from, world.now);
	pronounce(flow);
}

static void send_packet(struct flow *flow)
{
	struct verdict *verdict = &verdicts[flow->index];

	if (verdict->outages && !verdict->lost_since)
		verdict->lost_since = world.now;
	pronounce(flow);
}

static void posted(struct flow *flow)
{
	verdicts[flow->index].posted_at = world.now;
	send_packet(flow);
}

/* Without TCP, the plugin must send to learn whether its peer is there. */
void oracle_lose_control(void)
{
	for (int i = 0; i < job.flow_count; i++)
		send_packet(job.flows[i]);
}

void oracle_outage(int host, int nic)
{
	for (int i = 0; i < job.flow_count; i++) {
		struct flow *flow = job.flows[i];
		const struct flow_end *sender = &flow->ends[SENDER];
		struct verdict *verdict = &verdicts[i];

		if (!is_home(flow, host, nic))
			continue;
		/* A retry may have had no chance between two outages. */
		if (!verdict->outages++ && world.now > verdict->over_at + cluster.ack_timeout)
			verdict->lost_since = 0;
		if (!is_set_up(flow) || sender->posted != sender->done ||
		    may_flush(&flow->ends[RECEIVER]) || job.control_troubled ||
		    world.now < verdict->posted_at + SETTLING_TIME)
			send_packet(flow);
		pronounce(flow);
	}
}

void oracle_outage_over(int host, int nic, uint64_t lag)
{
	for (int i = 0; i < job.flow_count; i++) {
		struct verdict *verdict = &verdicts[i];

		if (!is_home(job.flows[i], host, nic))
			continue;
		verdict->outages--;
		verdict->over_at = RW_MAX(verdict->over_at, world.now + lag);
		if (verdict->lost_since && verdict->over_at >= out_of_retries_at(verdict))
			doom(job.flows[i]);
		pronounce(job.flows[i]);
	}
}

void oracle_break(int host, int nic)
{
	for (int i = 0; i < job.flow_count; i++)
		if (is_home(job.flows[i], host, nic))
			doom(job.flows[i]);
}

void oracle_spoil_set_up(int host)
{
	for (int i = 0; i < job.flow_count; i++)
		if (flow_touches(job.flows[i], host) && !is_set_up(job.flows[i]))
			doom(job.flows[i]);
}

bool oracle_can_connect(const struct flow *flow)
{
	const struct end_plan *a = &flow->plan.ends[SENDER], *b = &flow->plan.ends[RECEIVER];

	return !cluster.rails ||
	       (a->dev == b->dev &&
		(a->dev != cluster.nics || job.fused[a->process] == job.fused[b->process]));
}

void oracle_begin(const struct cluster *of_run)
{
	cluster = *of_run;
	for (int i = 0; i < job.flow_count; i++) {
		verdicts[i] =
			(struct verdict){ .certain_from =
						  oracle_can_connect(job.flows[i]) ? FOREVER : 0 };
		job.flows[i]->on_post = posted;
		pronounce(job.flows[i]);
	}
}
