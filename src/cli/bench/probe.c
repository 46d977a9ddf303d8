#include "cli/bench/probe.h"

#include "base/clock.h"
#include "base/compiler.h"

#define ENDLESS INT64_MAX

void rw_probe_listen(struct rw_probe *probe, const struct rw_probe_spec *spec)
{
	*probe = (struct rw_probe){ .spec = *spec };
	if (rw_net_listen(spec->flow.net, spec->device, probe->invitation.handle,
			  &probe->listen_comm)) {
		probe->listen_comm = NULL;
		return;
	}
	probe->invitation.listening = true;
	probe->stage = RW_PROBE_ACCEPTING;
}

void rw_probe_connect(struct rw_probe *probe, const struct rw_probe_spec *spec,
		      const struct rw_invitation *invitation)
{
	*probe = (struct rw_probe){
		.stage = invitation->listening ? RW_PROBE_CONNECTING : RW_PROBE_IDLE,
		.spec = *spec,
		.invitation = *invitation,
		.last_progress = rw_now(),
	};
}

void rw_probe_close(struct rw_probe *probe)
{
	rw_bench_flow_close(&probe->flow);
	if (probe->listen_comm)
		rw_net_close_listen(probe->spec.flow.net, probe->listen_comm);
	*probe = (struct rw_probe){ .stage = RW_PROBE_IDLE };
}

static void check_first_message(struct rw_bench_flow *flow, uint64_t index, const void *data,
				size_t size)
{
	rw_bench_flow_check_pattern(flow, index, data, size);
	flow->touch = false;
}

static int establish(struct rw_probe *probe)
{
	const struct rw_probe_spec *spec = &probe->spec;
	const bool sends = probe->stage == RW_PROBE_CONNECTING;
	void *comm = NULL;
	int err;

	if (sends ? rw_net_connect(spec->flow.net, spec->device, probe->invitation.handle, &comm)
		  : rw_net_accept(spec->flow.net, probe->listen_comm, &comm)) {
		probe->stage = RW_PROBE_IDLE;
		return 1;
	}
	if (!comm)
		return 0;
	err = rw_bench_flow_open(&probe->flow, &spec->flow, comm, sends);
	probe->flow.touch = spec->check;
	probe->flow.take = check_first_message;
	probe->flow.limit = sends ? 1 : ENDLESS;
	probe->stage = sends ? RW_PROBE_CHECKING : RW_PROBE_RECEIVING;
	return err ? err : 1;
}

static void steer_sender(struct rw_probe *probe, uint64_t now)
{
	struct rw_bench_flow *flow = &probe->flow;

	if (probe->stage == RW_PROBE_CHECKING && rw_bench_flow_finished(flow)) {
		probe->stage = RW_PROBE_TIMING;
		probe->started = now;
		flow->touch = false;
		flow->bytes = 0;
		flow->limit = ENDLESS;
	}
	if (probe->stage != RW_PROBE_TIMING)
		return;

	/* With more than a window sent, the receiver has checked the first message. */
	if (now - probe->started >= probe->spec.duration && flow->posted > flow->window)
		flow->limit = flow->posted;
	if (rw_bench_flow_finished(flow)) {
		probe->rate = 8 * (float)flow->bytes / (float)RW_MAX(now - probe->started, 1);
		probe->stage = RW_PROBE_IDLE;
	}
}

static void note_look(struct rw_probe *probe, uint64_t posted, uint64_t done, uint64_t now)
{
	if (probe->flow.done > done) {
		if (!probe->first_done)
			probe->first_done = now;
		else if (probe->flow.done == posted)
			probe->starved += now - probe->last_look;
		probe->last_done = now;
	}
	probe->last_look = now;
}

bool rw_probe_was_starved(const struct rw_probe *probe)
{
	return 2 * probe->starved > probe->last_done - probe->first_done;
}

int rw_probe_progress(struct rw_probe *probe)
{
	const bool sends = probe->stage >= RW_PROBE_CONNECTING;
	const uint64_t posted = probe->flow.posted, done = probe->flow.done;
	uint64_t now;
	int moved;

	if (probe->stage == RW_PROBE_IDLE)
		return 0;
	moved = probe->flow.comm ? rw_bench_flow_progress(&probe->flow) : establish(probe);
	if (moved < 0) {
		probe->stage = RW_PROBE_IDLE;
		return probe->flow.failed_call ? 1 : moved;
	}
	now = rw_now();
	note_look(probe, posted, done, now);
	if (!sends)
		return moved;

	if (moved)
		probe->last_progress = now;
	if (now - probe->last_progress > probe->spec.patience)
		probe->stage = RW_PROBE_IDLE;
	steer_sender(probe, now);
	return moved;
}
