#include "cli/doctor/rehearsal.h"

#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/drain_files.h"
#include "cli/bench/failure.h"
#include "cli/bench/flow.h"
#include "cli/bench/gpu.h"
#include "cli/bench/warnings.h"
#include "cli/watch/snapshot.h"

/* For connecting, for a message, and for the move. */
#define PATIENCE (10 * RW_SEC)

/* Between rounds, so that a job on the same ports notices nothing. */
#define PAUSE_MICROSECONDS 20000
#define MESSAGES_IN_A_ROUND 2

/* So many messages must go elsewhere while the home port is still: one for each slot. */
#define MESSAGES_OF_PROOF 8

/* The plugin's words when it has run out of ports to try. */
#define GIVES_UP "keeps its traffic"

/* What the counters say. */
struct look {
	bool drained, left;
	uint64_t staged;
	uint64_t sent[RW_COUNTERS_MAX_PORTS], received[RW_COUNTERS_MAX_PORTS];
};

struct stage {
	struct rw_check *check;
	const struct rw_rehearsal_spec *spec;
	struct rw_rehearsal *result;
	struct rw_net net;
	struct rw_bench_flow_spec flow;
	struct rw_bench_flow out, in;
};

static RW_PRINTF(3, 4) bool end(struct stage *stage, enum rw_rehearsal_end how, const char *format,
				...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(stage->result->cause, RW_CAUSE_BYTES, format, args);
	va_end(args);
	stage->result->end = how;
	return false;
}

static bool fail(struct stage *stage, enum rw_rehearsal_end how, int err)
{
	char cause[RW_CAUSE_BYTES] = "Nothing arrived.";

	if (err == -EILSEQ)
		return end(stage, RW_REHEARSAL_BROKE, "Wrong data arrived.");
	if (!rw_trial_find_warning("", cause) && rw_failure_text())
		snprintf(cause, sizeof(cause), "%s", rw_failure_text());
	return end(stage, err == -EBUSY ? RW_REHEARSAL_BUSY : how, "%s", cause);
}

static int shape_traffic(struct stage *stage)
{
	struct nccl_props_v12 props;
	struct rw_gpu_route route;
	int err = rw_gpu_select(stage->spec->cuda_device);

	if (!err)
		err = rw_check_call("getProperties",
				    rw_net_properties(&stage->net, (int)stage->spec->home, &props));
	if (err)
		return err;
	route = rw_gpu_route_of(&props);
	stage->flow = (struct rw_bench_flow_spec){
		.net = &stage->net,
		.traffic = *rw_bench_traffic_find("ll128"),
		.on_gpu = stage->spec->on_gpu,
		.ptr_support = props.ptr_support,
		.route = stage->spec->on_gpu ? route : (struct rw_gpu_route){ 0 },
	};
	stage->flow.largest = stage->flow.traffic.largest;
	return 0;
}

static int connect_to_self(struct stage *stage)
{
	_Alignas(uint64_t) char handle[NCCL_HANDLE_BYTES] = "";
	const uint64_t deadline = rw_now() + PATIENCE;
	const int device = (int)stage->spec->home;
	void *listener = NULL, *sender = NULL, *receiver = NULL;
	int err;

	if (rw_net_listen(&stage->net, device, handle, &listener))
		return -EIO;
	while (!sender || !receiver) {
		if ((!sender && rw_net_connect(&stage->net, device, handle, &sender)) ||
		    (!receiver && rw_net_accept(&stage->net, listener, &receiver)) ||
		    rw_now() > deadline)
			return -EIO;
		sched_yield();
	}
	rw_net_close_listen(&stage->net, listener);
	err = rw_bench_flow_open(&stage->out, &stage->flow, sender, true);
	if (!err)
		err = rw_bench_flow_open(&stage->in, &stage->flow, receiver, false);
	stage->out.touch = stage->in.touch = true;
	return err;
}

/* -EILSEQ: wrong data. */
static int send_round(struct stage *stage)
{
	const uint64_t deadline = rw_now() + PATIENCE;

	stage->in.limit = stage->out.limit += MESSAGES_IN_A_ROUND;
	while (!rw_bench_flow_finished(&stage->in) || !rw_bench_flow_finished(&stage->out)) {
		if (rw_bench_flow_progress(&stage->in) < 0 ||
		    rw_bench_flow_progress(&stage->out) < 0 || rw_now() > deadline)
			return -EIO;
		sched_yield();
	}
	return stage->in.wrong ? -EILSEQ : 0;
}

static bool take_look(const struct stage *stage, struct look *look)
{
	const struct rw_process_filter self = { 1, { getpid() } };
	const struct rw_watched_process *process;
	const unsigned home = stage->spec->home;
	struct rw_snapshot snapshot;

	if (rw_snapshot_take(&self, &snapshot))
		return false;
	process =
		snapshot.count && snapshot.processes->port_count > home ? snapshot.processes : NULL;
	*look = (struct look){ .staged = process ? process->header.staged_bytes : 0 };
	for (size_t i = 0; process && i < process->port_count; i++) {
		look->sent[i] = process->ports[i].totals[RW_TOTAL_SENT_BYTES];
		look->received[i] = process->ports[i].totals[RW_TOTAL_RECEIVED_BYTES];
	}
	look->drained = process && process->ports[home].drained;
	look->left = look->drained && !process->ports[home].carrying;
	rw_snapshot_free(&snapshot);
	return process;
}

/* Finds the port whose count grew most. Returns by how much. */
static uint64_t busiest(const uint64_t *before, const uint64_t *after, unsigned *port)
{
	*port = 0;
	for (unsigned i = 1; i < RW_COUNTERS_MAX_PORTS; i++) {
		if (after[i] - before[i] > after[*port] - before[*port])
			*port = i;
	}
	return after[*port] - before[*port];
}

/* `since` is the look from which the home port has been still. */
static bool has_moved(struct stage *stage, struct look *since, const struct look *now)
{
	const uint64_t proof = MESSAGES_OF_PROOF * stage->flow.largest;
	struct rw_rehearsal *result = stage->result;
	const unsigned home = stage->spec->home;

	if (!since->left || !now->left || now->sent[home] != since->sent[home] ||
	    now->received[home] != since->received[home])
		*since = *now;
	result->staged = now->staged;
	return busiest(since->received, now->received, &result->receiving_port) >= proof &&
	       busiest(since->sent, now->sent, &result->sending_port) >= proof;
}

/* Once the port is left, the proof gets its own time. */
static bool watch_move(struct stage *stage)
{
	uint64_t deadline = rw_now() + PATIENCE;
	struct look since = { 0 }, now = { 0 };
	bool ever_left = false;

	while (rw_now() < deadline) {
		int err = send_round(stage);

		if (err)
			return fail(stage, RW_REHEARSAL_BROKE, err);
		usleep(PAUSE_MICROSECONDS);
		if (!take_look(stage, &now))
			return end(stage, RW_REHEARSAL_NOT_TRIED,
				   "The plugin's counters cannot be read: check ipcs -l.");
		if (has_moved(stage, &since, &now))
			return !end(stage, RW_REHEARSAL_MOVED, "%s", "");
		if (!now.left && rw_trial_find_warning(GIVES_UP, stage->result->cause)) {
			stage->result->end = RW_REHEARSAL_STAYED;
			return false;
		}
		if (now.left && !ever_left)
			deadline = rw_now() + PATIENCE;
		ever_left |= now.left;
	}
	if (!now.drained)
		return end(stage, RW_REHEARSAL_NOT_TRIED, "The plugin did not see the drain in %s.",
			   stage->spec->folder);
	return end(stage, RW_REHEARSAL_STAYED, "No other port took the traffic within %g s.",
		   rw_seconds(PATIENCE));
}

/* The plugin reads only the trial's folder, but a job would avoid these ports too. */
static int copy_drains(struct stage *stage, struct rw_why *why)
{
	const struct rw_rehearsal_spec *spec = stage->spec;
	int err = 0;

	for (size_t i = 0; i < json_array_size(spec->drained) && !err; i++) {
		const char *port = json_string_value(json_array_get(spec->drained, i));

		if (!strcmp(port, spec->drain_name))
			continue;
		stage->result->others_drained = true;
		err = rw_drain_file_add(spec->folder, port, why);
	}
	return err;
}

static bool perform(struct stage *stage)
{
	struct rw_why why;
	int err;

	if (copy_drains(stage, &why))
		return end(stage, RW_REHEARSAL_NOT_TRIED, "%s", why.text);
	setenv("NCCL_RAILWEAVE_DIR", stage->spec->folder, 1);
	setenv("NCCL_RAILWEAVE_COUNTERS", "owner", 1);
	unsetenv("NCCL_LL128_BUFFSIZE"); /* the buffers here have the usual size */
	if (!rw_trial_start_plugin(stage->check, &stage->net))
		return end(stage, RW_REHEARSAL_NOT_TRIED, "The plugin does not start.");

	rw_warnings_restart();
	err = shape_traffic(stage);
	if (!err)
		err = connect_to_self(stage);
	if (!err)
		err = send_round(stage);
	if (err)
		return fail(stage, RW_REHEARSAL_NOT_TRIED, err);

	rw_check_step(stage->check, stage->spec->drain_name);
	rw_warnings_restart();
	if (rw_drain_file_add(stage->spec->folder, stage->spec->drain_name, &why))
		return end(stage, RW_REHEARSAL_NOT_TRIED, "%s", why.text);
	return watch_move(stage);
}

void rw_rehearse(struct rw_check *check, const struct rw_rehearsal_spec *spec,
		 struct rw_rehearsal *result)
{
	struct stage stage = { .check = check, .spec = spec, .result = result };

	*result = (struct rw_rehearsal){ 0 };
	perform(&stage);
	rw_bench_flow_close(&stage.out);
	rw_bench_flow_close(&stage.in);
}
