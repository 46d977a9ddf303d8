/* Setting a flow up and tearing it down. */
#include "determinism/flow.h"

#include "determinism/files.h"
#include "determinism/observer.h"

#define PAGE 4096

static const char *const side_names[] = { "sender", "receiver" };

void flow_init(struct flow *flow, const struct flow_plan *plan, int index)
{
	*flow = (struct flow){
		.plan = *plan,
		.index = index,
		.key = draw(),
		.slots = RW_MIN(plan->depth + 1, plan->receives),
		.stride = RW_ROUND_UP(plan->most_size + 1, 128),
		.excused_from = FOREVER,
	};
	for (enum side side = SENDER; side <= RECEIVER; side++)
		flow->ends[side] = (struct end){
			.flow = flow,
			.plan = &flow->plan.ends[side],
			.process = &processes[plan->ends[side].process],
			.side = side,
			.resume_at = world.now + plan->ends[side].start_delay,
		};
}

void flow_excuse(struct flow *flow, uint64_t from)
{
	flow->excused_from = RW_MIN(flow->excused_from, from);
}

void end_abort(struct end *end)
{
	world_trace("flow %d: the %s gives up", end->flow->index, side_names[end->side]);
	flow_excuse(end->flow, world.now);
	end->cut_short = true;
	end->state = FINISHED;
}

bool end_succeeded(struct end *end, const char *call, nccl_result_t result)
{
	const struct flow *flow = end->flow;

	if (result == NCCL_SUCCESS)
		return true;
	world_trace("flow %d: %s gave %s", flow->index, call, rw_net_result_name(result));
	if (world.now < flow->excused_from)
		world_fail("flow %d: %s gave the %s an unjustified %s. Last warning: %s",
			   flow->index, call, side_names[end->side], rw_net_result_name(result),
			   end->process->last_warning);
	if (!end->process->warnings)
		world_fail("flow %d: %s gave an error with no warning", flow->index, call);
	observe("outcome: a justified error");
	end->result = result;
	end->failed_at = world.now;
	end_abort(end);
	return false;
}

static void must_succeed(const struct end *end, const char *call, nccl_result_t result)
{
	if (result != NCCL_SUCCESS)
		world_fail("flow %d: %s gave %s", end->flow->index, call,
			   rw_net_result_name(result));
}

static uint8_t *host_pages(size_t size)
{
	return (uint8_t *)RW_ROUND_UP((uintptr_t)world_alloc(size + PAGE), PAGE);
}

static nccl_result_t register_buffer(struct end *end)
{
	const struct rw_net *net = &end->process->net;
	size_t size = flow_bytes(end->flow);
	nccl_result_t result;
	int fd;

	if (end->plan->memory == HOST_MEMORY) {
		end->view = end->buffer = host_pages(size);
		return rw_net_reg_mr(net, end->comm, end->buffer, size, NCCL_PTR_HOST, &end->mr);
	}
	end->buffer = world.sim->gpu_alloc(0, size);
	end->view = world.sim->gpu_view(end->buffer);
	if (!end->view)
		world_fail("the fabric has no GPU memory left");
	if (end->plan->memory == PEER_MEMORY)
		return rw_net_reg_mr(net, end->comm, end->buffer, size, NCCL_PTR_CUDA, &end->mr);
	fd = real_file_opened(world.sim->dmabuf_export(end->buffer, size));
	result = rw_net_reg_dmabuf(net, end->comm, end->buffer, size, NCCL_PTR_CUDA, 0, fd,
				   &end->mr);
	real_file_close(fd);
	return result;
}

static bool peer_gave_up(const struct end *end)
{
	const struct end *peer = &end->flow->ends[!end->side];

	return peer->process->killed || (peer->state == CLOSED && peer->cut_short);
}

static void close_listener(struct end *end)
{
	void *listener = end->listener;

	end->listener = NULL;
	if (listener)
		must_succeed(end, "closeListen", rw_net_close_listen(&end->process->net, listener));
}

static bool start(struct end *end)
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

static bool poll_connection(struct end *end)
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
	if (end_succeeded(end, "regMr", register_buffer(end))) {
		world_trace("flow %d: the %s is ready", end->flow->index, side_names[end->side]);
		end_poison(end);
		end->state = RUNNING;
	}
	return true;
}

/* An error here is for the service thread alone, so it must not change the end's state. */
static bool toggle_other_buffer(struct end *end)
{
	const struct rw_net *net = &end->process->net;
	void *mr = end->other_mr;

	end->other_mr = NULL;
	if (mr)
		must_succeed(end, "deregMr", rw_net_dereg_mr(net, end->comm, mr));
	else if (rw_net_reg_mr(net, end->comm, host_pages(PAGE), PAGE, NCCL_PTR_HOST, &mr) ==
		 NCCL_SUCCESS)
		end->other_mr = mr;
	else if (world.now < end->flow->excused_from)
		world_fail("flow %d: regMr gave an unjustified error. Last warning: %s",
			   end->flow->index, end->process->last_warning);
	return false;
}

/* In NCCL's order: the buffers are gone before the connection is closed. */
static bool tear_down(struct end *end)
{
	const struct rw_net *net = &end->process->net;

	world_trace("flow %d: the %s closes", end->flow->index, side_names[end->side]);
	world_reach(AT_CLOSE);
	if (end->mr && !end->cut_short)
		end_check_poison(end, 0, flow_bytes(end->flow), "a write after done");
	if (end->other_mr)
		toggle_other_buffer(end);
	if (end->mr)
		must_succeed(end, "deregMr", rw_net_dereg_mr(net, end->comm, end->mr));
	if (end->plan->memory != HOST_MEMORY && end->buffer)
		world.sim->gpu_free(end->buffer);
	else if (end->buffer && (end->cut_short || !end->mr))
		end_poison(end);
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

bool end_serve(struct end *end)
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

void flow_check(const struct flow *flow)
{
	const struct end *receiver = &flow->ends[RECEIVER];

	if (receiver->state == CLOSED && receiver->buffer && receiver->plan->memory == HOST_MEMORY)
		end_check_poison(receiver, 0, flow_bytes(flow), "a write after deregMr");
	if (receiver->done == flow->plan.receives)
		observe("outcome: a flow was delivered whole");
}
