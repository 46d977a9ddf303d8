#include "rig.h"

#include <dirent.h>
#include <sched.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/bench/failure.h"
#include "cli/commands.h"

#define NAP_US 200

const struct rw_sim_api *sim;
const struct connectx *connectx;

void must(int err)
{
	if (err < 0) {
		fflush(NULL);
		_exit(RW_EXIT_PROBLEM);
	}
}

void must_succeed(const char *call, nccl_result_t result)
{
	must(rw_check_call(call, result));
}

void *must_allocate(size_t count, size_t size)
{
	void *memory = rw_allocate(count, size);

	must(memory ? 0 : -ENOMEM);
	return memory;
}

/* NCCL passes its callback even when no profiler is loaded. It then makes no event. */
static nccl_result_t no_profiler(void **event, int action, void *phandle, int64_t id, void *data)
{
	(void)event, (void)action, (void)phandle, (void)id, (void)data;
	return NCCL_SUCCESS;
}

void rig_find_sim(void)
{
	sim = rw_sim_find();
	if (!sim || !getenv("RAILWEAVE_SIM_DIR"))
		must(rw_fail(-ENODEV, "run this under 'railweave sim'."));
}

static void start(struct rw_bench_transport *transport, const char *plugin)
{
	static uint64_t communicators;

	*transport = (struct rw_bench_transport){ .device = 0 };
	must(rw_bench_transport_load(transport, plugin, 0));
	transport->net.profiler = no_profiler;
	transport->net.comm_id = ++communicators;
	must(rw_bench_transport_start(transport));
}

void rig_start(struct rw_bench_transport *transport, const char *plugin)
{
	rig_find_sim();
	start(transport, plugin);
}

void rig_start_on_connectx(struct rw_bench_transport *transport, const char *plugin)
{
	connectx = connectx_find();
	if (!connectx)
		must(rw_fail(-ENODEV, "run this under tests/connectx/run."));
	connectx->simulate_clock(true);
	start(transport, plugin);
}

struct rw_bench_transport rig_end(const struct rw_bench_transport *transport, const char *devices,
				  int turn)
{
	struct rw_bench_transport end = *transport;

	must(rw_bench_transport_choose(&end, devices, turn));
	return end;
}

bool rig_try_connect(const struct rw_bench_transport *end, struct comms *comms)
{
	if (!comms->send)
		must_succeed("connect",
			     rw_net_connect(&end->net, end->device, comms->handle, &comms->send));
	return comms->send;
}

bool rig_try_accept(const struct rw_bench_transport *end, struct comms *comms)
{
	if (comms->recv)
		return true;
	must_succeed("accept", rw_net_accept(&end->net, comms->listen, &comms->recv));
	if (comms->recv)
		must_succeed("closeListen", rw_net_close_listen(&end->net, comms->listen));
	return comms->recv;
}

void rig_connect(const struct rw_bench_transport *from, const struct rw_bench_transport *to,
		 struct comms *comms, int count)
{
	for (int i = 0; i < count; i++) {
		comms[i] = (struct comms){ .listen = NULL };
		must_succeed("listen", rw_net_listen(&to->net, to->device, comms[i].handle,
						     &comms[i].listen));
	}
	for (int ready = 0; ready < 2 * count; usleep(NAP_US)) {
		ready = 0;
		for (int i = 0; i < count; i++) {
			ready += rig_try_connect(from, &comms[i]);
			ready += rig_try_accept(to, &comms[i]);
		}
		if (connectx)
			connectx->advance(NAP_US * RW_USEC);
	}
}

void link_open(struct link *link, const struct rw_bench_transport *from,
	       const struct rw_bench_transport *to, const struct rw_bench_traffic *traffic,
	       size_t largest)
{
	const struct rw_bench_flow_spec sending =
		rw_bench_transport_flow(from, traffic, largest, false);
	const struct rw_bench_flow_spec receiving =
		rw_bench_transport_flow(to, traffic, largest, false);
	struct comms comms;

	rig_connect(from, to, &comms, 1);
	must(rw_bench_flow_open(&link->sender, &sending, comms.send, true));
	must(rw_bench_flow_open(&link->receiver, &receiving, comms.recv, false));
}

void link_close(struct link *link)
{
	rw_bench_flow_close(&link->sender);
	rw_bench_flow_close(&link->receiver);
}

bool link_progress(struct link *link)
{
	const int received = rw_bench_flow_progress_or_fail(&link->receiver);
	const int sent = rw_bench_flow_progress_or_fail(&link->sender);

	must(RW_MIN(received, sent));
	if (link->receiver.wrong)
		must(rw_fail(-EIO, "wrong data arrived."));
	return received || sent;
}

void link_transfer(struct link *link, uint64_t messages)
{
	link->sender.limit += messages;
	link->receiver.limit += messages;
	while (!rw_bench_flow_finished(&link->sender) || !rw_bench_flow_finished(&link->receiver)) {
		if (!link_progress(link)) {
			sim->wait_idle();
			sched_yield();
		}
	}
}

struct rw_sim_counters rig_counters(const char *scope)
{
	struct rw_sim_counters counters;

	must(sim->counters(scope, &counters));
	return counters;
}

int rig_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	while (folder && readdir(folder))
		count++;
	if (folder)
		closedir(folder);
	return count;
}
