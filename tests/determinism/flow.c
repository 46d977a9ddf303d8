#include "determinism/flow.h"

#include <stdio.h>
#include <string.h>

#include "determinism/files.h"
#include "determinism/job.h"
#include "determinism/observer.h"

#define PAGE 4096

static const char *const side_names[] = { "sender", "receiver" };
static const struct cargo driver_cargo;

static void reach_flush(void)
{
	world_reach(AT_FLUSH);
}

static void fail_world(const char *text)
{
	world_fail("%s", text);
}

static void end_init(struct flow_end *end, struct flow *flow, enum role side)
{
	const struct flow_plan *plan = &flow->plan;

	end->flow = flow;
	end->plan = &plan->ends[side];
	end->process = &processes[end->plan->process];
	end->side = side;
	end->resume_at = world.now + end->plan->start_delay;
	end->driver = (struct driver){
		.name = flow->name,
		.net = &end->process->net,
		.sends = side == SENDER,
		.traffic = { .slot = plan->most_size,
			     .least = plan->least_size,
			     .magnitudes = 8,
			     .depth = (int)plan->depth,
			     .group = (int)plan->group,
			     .memory = end->plan->memory,
			     .equal_parts = plan->equal_parts,
			     .optional_completion = plan->low_latency,
			     .seed = flow->key },
		.rows = RW_MIN(plan->depth + 1, plan->receives),
		.before_flush = reach_flush,
	};
	end->driver.buffer.memory = end->plan->memory;
	end->driver.buffer.size = RW_ROUND_UP(driver_init(&end->driver), PAGE);
}

void flow_init(struct flow *flow, const struct flow_plan *plan, int index)
{
	*flow = (struct flow){ *plan, index, .key = draw(), .excused_from = FOREVER,
			       .troubled_from = FOREVER };
	if (!plan->cargo)
		flow->plan.cargo = &driver_cargo;
	snprintf(flow->name, sizeof(flow->name), "flow %d", index);
	end_init(&flow->ends[SENDER], flow, SENDER);
	end_init(&flow->ends[RECEIVER], flow, RECEIVER);
	failure_handler = fail_world;
}

void flow_excuse(struct flow *flow, uint64_t from)
{
	flow->excused_from = RW_MIN(flow->excused_from, from);
}

bool flow_touches(const struct flow *flow, int process)
{
	return flow->plan.ends[SENDER].process == process ||
	       flow->plan.ends[RECEIVER].process == process;
}

/* A fence needs the peer's process, and one that is stopped where TCP is lost is as good as gone.
 */
static bool fence_awaits_absent_peer(const struct flow_end *end)
{
	const struct process *peer = end->flow->ends[!end->side].process;

	return messages_seen[RW_MSG_FENCE] && world.now < peer->stopped_until &&
	       job.control_troubled && end->process->fence_waits[end->side];
}

/* A receiver that has closed acknowledges nothing more, under NCCL's own transport either. */
static bool may_fail(const struct flow *flow)
{
	bool doomed = world.now >= flow->doomed_from || flow->ends[RECEIVER].state == CLOSED;

	return world.now >= flow->excused_from || (doomed && world.now >= flow->troubled_from);
}

void end_abort(struct flow_end *end)
{
	world_trace("flow %d: the %s gives up", end->flow->index, side_names[end->side]);
	flow_excuse(end->flow, world.now);
	end->cut_short = true;
	end->state = FINISHED;
}

bool end_succeeded(struct flow_end *end, const char *call, nccl_result_t result)
{
	const struct flow *flow = end->flow;

	if (result == NCCL_SUCCESS)
		return true;
	world_trace("flow %d: %s gave %s", flow->index, call, rw_net_result_name(result));
	if (!may_fail(flow) && !fence_awaits_absent_peer(end))
		world_fail("flow %d: %s gave the %s an unjustified %s%s. Last warning: %s",
			   flow->index, call, side_names[end->side], rw_net_result_name(result),
			   world.now < flow->doomed_from ? ", where NCCL would have gone on" : "",
			   end->process->last_warning);
	if (!end->process->warnings)
		world_fail("flow %d: %s gave an error with no warning", flow->index, call);
	observe("outcome: a justified error");
	end->result = result;
	end->failed_at = world.now;
	end_abort(end);
	return false;
}

static void must_succeed(const struct flow_end *end, const char *call, nccl_result_t result)
{
	if (result != NCCL_SUCCESS)
		world_fail("flow %d: %s gave %s", end->flow->index, call,
			   rw_net_result_name(result));
}

static char *host_pages(size_t size)
{
	return (char *)RW_ROUND_UP((uintptr_t)world_alloc(size + PAGE), PAGE);
}

nccl_result_t end_register(const struct flow_end *end, struct buffer *buffer)
{
	const struct rw_net *net = &end->process->net;
	const size_t size = buffer->size;
	nccl_result_t result;
	int fd;

	if (buffer->memory == HOST_MEMORY) {
		buffer->view = buffer->data = host_pages(size);
		return rw_net_reg_mr(net, end->comm, buffer->data, size, NCCL_PTR_HOST,
				     &buffer->mr);
	}
	buffer->data = world.sim->gpu_alloc(end->plan->gpu, size);
	buffer->view = world.sim->gpu_view(buffer->data);
	if (!buffer->view)
		world_fail("the fabric has no GPU memory left");
	if (buffer->memory == GPU_PEERMEM)
		return rw_net_reg_mr(net, end->comm, buffer->data, size, NCCL_PTR_CUDA,
				     &buffer->mr);
	fd = real_file_opened(end->plan->maps_for_pcie
				      ? world.sim->dmabuf_export_pcie(buffer->data, size)
				      : world.sim->dmabuf_export(buffer->data, size));
	result = rw_net_reg_dmabuf(net, end->comm, buffer->data, size, NCCL_PTR_CUDA, 0, fd,
				   &buffer->mr);
	real_file_close(fd);
	return result;
}

void end_deregister(const struct flow_end *end, const struct buffer *buffer)
{
	if (buffer->mr)
		must_succeed(end, "deregMr",
			     rw_net_dereg_mr(&end->process->net, end->comm, buffer->mr));
	if (buffer->memory != HOST_MEMORY && buffer->data)
		world.sim->gpu_free(buffer->data);
}

static bool peer_gave_up(const struct flow_end *end)
{
	const struct flow_end *peer = &end->flow->ends[!end->side];

	return peer->process->killed || (peer->state == CLOSED && peer->cut_short);
}

static void close_listener(struct flow_end *end)
{
	void *listener = end->listener;

	end->listener = NULL;
	if (listener)
		must_succeed(end, "closeListen", rw_net_close_listen(&end->process->net, listener));
}

static bool start(struct flow_end *end)
{
	struct flow *flow = end->flow;

	if (end->side == SENDER && !flow->has_handle) {
		if (peer_gave_up(end))
			end_abort(end);
		return end->cut_short;
	}
	end->state = CONNECTING;
	if (end->side == RECEIVER)
		flow->has_handle = end_succeeded(end, "listen",
						 rw_net_listen(&end->process->net, end->plan->dev,
							       flow->handle, &end->listener));
	return true;
}

static bool poll_connection(struct flow_end *end)
{
	const struct rw_net *net = &end->process->net;
	nccl_result_t result = end->side == SENDER ? rw_net_connect(net, end->plan->dev,
								    end->flow->handle, &end->comm)
						   : rw_net_accept(net, end->listener, &end->comm);

	if (!end_succeeded(end, end->side == SENDER ? "connect" : "accept", result))
		return true;
	if (!end->comm) {
		/* A listener cannot know that nobody will call. */
		if (end->side == RECEIVER && peer_gave_up(end))
			end_abort(end);
		return end->cut_short;
	}
	close_listener(end);
	if (end_succeeded(end, "regMr", end->flow->plan.cargo->register_buffers(end))) {
		world_trace("flow %d: the %s is ready", end->flow->index, side_names[end->side]);
		end->state = RUNNING;
	}
	return true;
}

/* An error here is for the service thread alone, so it must not change the end's state. */
static bool toggle_other_buffer(struct flow_end *end)
{
	const struct rw_net *net = &end->process->net;
	void *mr = end->other_mr;

	end->other_mr = NULL;
	if (mr)
		must_succeed(end, "deregMr", rw_net_dereg_mr(net, end->comm, mr));
	else if (rw_net_reg_mr(net, end->comm, host_pages(PAGE), PAGE, NCCL_PTR_HOST, &mr) ==
		 NCCL_SUCCESS)
		end->other_mr = mr;
	else if (!end->flow->may_not_register && !may_fail(end->flow))
		world_fail("flow %d: regMr gave an unjustified error. Last warning: %s",
			   end->flow->index, end->process->last_warning);
	return false;
}

/* In NCCL's order: the buffers are gone before the connection is closed. */
static bool tear_down(struct flow_end *end)
{
	const struct rw_net *net = &end->process->net;

	world_trace("flow %d: the %s closes", end->flow->index, side_names[end->side]);
	world_reach(AT_CLOSE);
	if (end->other_mr)
		toggle_other_buffer(end);
	end->flow->plan.cargo->deregister_buffers(end);
	task_maybe_preempt();

	if (end->comm)
		must_succeed(end, "close",
			     end->side == SENDER ? rw_net_close_send(net, end->comm)
						 : rw_net_close_recv(net, end->comm));
	if (chance(50))
		close_listener(end);
	end->state = CLOSED;
	return true;
}

bool end_serve(struct flow_end *end)
{
	switch (end->state) {
	case UNSTARTED:
		return world.now >= end->resume_at && start(end);
	case CONNECTING:
		return poll_connection(end);
	case RUNNING:
		return end->plan->registers_more && toggle_other_buffer(end);
	case FINISHED:
		return tear_down(end);
	default:
		return false;
	}
}

/* Passes on what a call of the driver returned, after judging the error that it may have met. */
static bool moved(struct flow_end *end, bool returned)
{
	return end_succeeded(end, end->driver.call, end->driver.result) && returned;
}

bool end_may_call(const struct flow_end *end)
{
	return end->state == RUNNING && world.now >= end->resume_at;
}

static bool post(struct flow_end *end)
{
	const struct end_plan *plan = end->plan;
	const struct flow *flow = end->flow;
	const uint64_t receive = end->driver.posted.steps;

	end->driver.allowed = flow->plan.receives;
	if (world.now < end->next_post_at || !moved(end, driver_post(&end->driver)))
		return false;
	if (flow->on_post)
		flow->on_post(end->flow);
	if (end->side == SENDER) {
		world_trace("flow %d: isend %u, for receive %lu, %zu bytes", flow->index,
			    end->posted, receive, end->driver.last_sent);
		world_reach(AT_SEND);
	} else {
		world_trace("flow %d: irecv %u", flow->index, end->posted);
		end->next_post_at = world.now + flow->plan.pace;
	}
	if (++end->posted == plan->abort_after) {
		observe("traffic: abort with requests open");
		end_abort(end);
	} else if (plan->pause_percent && chance(plan->pause_percent)) {
		end->resume_at = world.now + draw_scale(10 * RW_USEC, plan->longest_pause);
		world_trace("flow %d: pause of %.6f s", flow->index,
			    rw_seconds(end->resume_at - world.now));
	}
	return true;
}

static bool arrive(struct flow_end *end)
{
	if (!moved(end, driver_arrive(&end->driver)))
		return false;
	world_trace("flow %d: receive %lu is done", end->flow->index, end->driver.arrived - 1);
	return true;
}

static bool finish(struct flow_end *end)
{
	struct flow *flow = end->flow;

	if (!moved(end, driver_finish(&end->driver)))
		return false;
	if (end->side == SENDER) {
		world_trace("flow %d: send %u is done", flow->index, end->done);
	} else {
		if (end->done)
			flow->longest_gap =
				RW_MAX(flow->longest_gap, world.now - flow->last_done_at);
		flow->last_done_at = world.now;
	}
	end->done++;
	return true;
}

static bool move_driver(struct flow_end *end)
{
	bool progress = end_may_call(end) && post(end);

	/* NCCL posts one step for each local rank in turn, so sends often have no test between. */
	while (progress && end->side == SENDER && end_may_call(end) &&
	       (end->flow->plan.back_to_back || chance(80)) && post(end))
		;
	progress |= end_may_call(end) && arrive(end);
	progress |= end_may_call(end) && finish(end);
	if (end->state == RUNNING && end->driver.posted.steps >= end->flow->plan.receives &&
	    end->done == end->posted)
		end->state = FINISHED;
	return progress;
}

static nccl_result_t register_driver(struct flow_end *end)
{
	nccl_result_t result = end_register(end, &end->driver.buffer);

	end->driver.comm = end->comm;
	if (result == NCCL_SUCCESS && end->plan->registers_twice)
		result = rw_net_reg_mr(&end->process->net, end->comm, end->driver.buffer.data,
				       end->driver.buffer.size, NCCL_PTR_HOST,
				       &end->driver.member_mr);
	if (result == NCCL_SUCCESS)
		driver_clear(&end->driver);
	return result;
}

static void deregister_driver(struct flow_end *end)
{
	const struct buffer *buffer = &end->driver.buffer;

	if (buffer->mr && !end->cut_short)
		driver_check_clear(&end->driver, "after done");
	end_deregister(end, &(struct buffer){ .mr = end->driver.member_mr });
	end_deregister(end, buffer);
	if (buffer->memory == HOST_MEMORY && buffer->data && (end->cut_short || !buffer->mr))
		driver_clear(&end->driver);
}

static const struct cargo driver_cargo = { register_driver, move_driver, deregister_driver };

bool end_progress(struct flow_end *end)
{
	return end->flow->plan.cargo->move(end) || end->state == FINISHED;
}

void flow_check(const struct flow *flow)
{
	const struct flow_end *receiver = &flow->ends[RECEIVER];

	if (receiver->state == CLOSED && receiver->driver.buffer.data &&
	    receiver->plan->memory == HOST_MEMORY)
		driver_check_clear(&receiver->driver, "after deregMr");
	if (receiver->done == flow->plan.receives)
		observe("outcome: a flow was delivered whole");
}
