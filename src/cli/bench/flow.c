#include "cli/bench/flow.h"

#include "cli/bench/failure.h"
#include "cli/bench/pattern.h"

#define SLOT_ALIGNMENT 128

static _Atomic uint64_t flushes;

int rw_bench_flow_open(struct rw_bench_flow *flow, const struct rw_bench_flow_spec *spec,
		       void *comm, bool sends)
{
	const struct rw_bench_traffic *traffic = &spec->traffic;
	int err;

	*flow = (struct rw_bench_flow){
		.size = spec->largest,
		.fill = rw_bench_flow_fill_pattern,
		.take = rw_bench_flow_check_pattern,
		.spec = *spec,
		.comm = comm,
		.sends = sends,
		.stride = RW_ROUND_UP(RW_MAX(traffic->posted, spec->largest), SLOT_ALIGNMENT),
		.window = traffic->depth * traffic->group,
	};
	err = rw_bench_buffer_create(traffic->misalignment + flow->window * flow->stride,
				     spec->on_gpu, &flow->buffer);
	if (err)
		return err;
	return rw_bench_buffer_register(&flow->buffer, spec->net, comm, spec->ptr_support,
					spec->route.pcie_mapping, &flow->mr);
}

void rw_bench_flow_close(struct rw_bench_flow *flow)
{
	if (flow->mr)
		rw_net_dereg_mr(flow->spec.net, flow->comm, flow->mr);
	if (flow->comm)
		(flow->sends ? rw_net_close_send : rw_net_close_recv)(flow->spec.net, flow->comm);
	rw_bench_buffer_destroy(&flow->buffer);
	*flow = (struct rw_bench_flow){ 0 };
}

static uint64_t seed_of(const struct rw_bench_flow *flow, uint64_t index)
{
	return (flow->seed << 40) + index;
}

size_t rw_bench_flow_fill_pattern(struct rw_bench_flow *flow, uint64_t index, void *data)
{
	size_t size = rw_bench_traffic_message_size(&flow->spec.traffic, flow->size, index);

	if (data)
		rw_pattern_write(data, size, seed_of(flow, index));
	return size;
}

void rw_bench_flow_check_pattern(struct rw_bench_flow *flow, uint64_t index, const void *data,
				 size_t size)
{
	if (!data)
		return;
	if (size != rw_bench_traffic_message_size(&flow->spec.traffic, flow->size, index))
		flow->wrong++;
	else
		flow->wrong += rw_pattern_count_wrong(data, size, seed_of(flow, index));
}

static int note_result(struct rw_bench_flow *flow, const char *call, nccl_result_t result)
{
	if (!result)
		return 0;
	flow->failed_call = call;
	flow->failure = result;
	return -EIO;
}

static size_t slot_of(const struct rw_bench_flow *flow, uint64_t index)
{
	return index % flow->window;
}

static size_t offset_of(const struct rw_bench_flow *flow, uint64_t index)
{
	return flow->spec.traffic.misalignment + slot_of(flow, index) * flow->stride;
}

static char *view_of(const struct rw_bench_flow *flow, uint64_t index)
{
	return flow->touch ? flow->buffer.view + offset_of(flow, index) : NULL;
}

/* This and the three like it return 1 after a step forward, 0 if there is none to take. */
static int post_send(struct rw_bench_flow *flow)
{
	const size_t slot = slot_of(flow, flow->posted), offset = offset_of(flow, flow->posted);
	const int tag = (int)(flow->posted % flow->spec.traffic.group);
	int err;

	if (!flow->filled) {
		size_t size = flow->fill(flow, flow->posted, view_of(flow, flow->posted));

		err = flow->touch ? rw_bench_buffer_publish(&flow->buffer, offset, size) : 0;
		if (err)
			return err;
		flow->sizes[slot] = (int)size;
		flow->filled = true;
	}
	err = note_result(flow, "isend",
			  rw_net_isend(flow->spec.net, flow->comm, flow->buffer.data + offset,
				       (size_t)flow->sizes[slot], tag, flow->mr,
				       &flow->requests[slot]));
	if (err || !flow->requests[slot])
		return err;
	flow->filled = false;
	flow->posted++;
	return 1;
}

static int finish_send(struct rw_bench_flow *flow)
{
	const size_t slot = slot_of(flow, flow->done);
	int done = 0, size;
	int err = note_result(flow, "test of a send",
			      rw_net_test(flow->spec.net, flow->requests[slot], &done, &size));

	if (err || !done)
		return err;
	flow->bytes += (size_t)flow->sizes[slot];
	flow->done++;
	return 1;
}

/* The arguments of one receive. As in NCCL, the order of its tags varies. */
struct group {
	int count;
	uint64_t index[RW_NET_MAX_GROUP];
	void *data[RW_NET_MAX_GROUP];
	void *mrs[RW_NET_MAX_GROUP];
	size_t sizes[RW_NET_MAX_GROUP];
	int tags[RW_NET_MAX_GROUP];
};

static void describe_group(const struct rw_bench_flow *flow, uint64_t first, struct group *group)
{
	const struct rw_bench_traffic *traffic = &flow->spec.traffic;

	group->count = (int)traffic->group;
	for (unsigned i = 0; i < traffic->group; i++) {
		uint64_t tag = (i + first / traffic->group) % traffic->group;

		group->index[i] = first + tag;
		group->data[i] = flow->buffer.data + offset_of(flow, first + tag);
		group->mrs[i] = flow->mr;
		group->sizes[i] = traffic->posted ? traffic->posted : flow->size;
		group->tags[i] = (int)tag;
	}
}

static int post_receive(struct rw_bench_flow *flow)
{
	const struct rw_net *net = flow->spec.net;
	void **request = &flow->requests[slot_of(flow, flow->posted)];
	struct group group;
	int err;

	/* The hint lets a plugin report done before the data is there. */
	*request = flow->spec.traffic.optional_completion && !flow->touch && net->abi >= 9
			   ? NCCL_OPTIONAL_RECV_COMPLETION
			   : NULL;
	describe_group(flow, flow->posted, &group);
	err = note_result(flow, "irecv",
			  rw_net_irecv(net, flow->comm, group.count, group.data, group.sizes,
				       group.tags, group.mrs, request));
	if (err || !*request)
		return err;
	flow->posted += (unsigned)group.count;
	return 1;
}

static int deliver(struct rw_bench_flow *flow, const struct group *group)
{
	for (int i = 0; i < group->count; i++) {
		const uint64_t index = group->index[i];
		size_t size = (size_t)flow->sizes[i];
		int err;

		if (size > group->sizes[i]) {
			flow->wrong++;
			size = group->sizes[i];
		}
		err = flow->touch
			      ? rw_bench_buffer_fetch(&flow->buffer, offset_of(flow, index), size)
			      : 0;
		if (err)
			return err;
		flow->take(flow, index, view_of(flow, index), size);
		flow->bytes += size;
	}
	flow->done += (unsigned)group->count;
	return 1;
}

/*
 * NCCL flushes neither LL nor LL128, whose flags its kernels watch, and keeps a far NIC from GPU
 * memory altogether. A check has only the completion to go by, so there it flushes for its own
 * sake.
 */
static bool wants_flush(const struct rw_bench_flow *flow, const struct group *group)
{
	const struct rw_gpu_route *route = &flow->spec.route;
	bool any_data = false;

	for (int i = 0; i < group->count; i++)
		any_data |= flow->sizes[i] > 0;
	if (flow->touch)
		return any_data && (route->flush || route->too_far);
	return any_data && route->flush && !flow->spec.traffic.optional_completion;
}

uint64_t rw_bench_flow_flushes(void)
{
	return flushes;
}

static int finish_receive(struct rw_bench_flow *flow)
{
	const struct rw_net *net = flow->spec.net;
	void **request = &flow->requests[slot_of(flow, flow->done)];
	struct group group;
	int done = 0, err;

	err = note_result(flow, flow->flushing ? "test of a flush" : "test of a receive",
			  rw_net_test(net, *request, &done, flow->flushing ? NULL : flow->sizes));
	if (err || !done)
		return err;
	describe_group(flow, flow->done, &group);
	if (!flow->flushing && wants_flush(flow, &group)) {
		flushes++;
		*request = NULL;
		err = note_result(flow, "iflush",
				  rw_net_iflush(net, flow->comm, group.count, group.data,
						flow->sizes, group.mrs, request));
		flow->flushing = *request;
		if (err || flow->flushing)
			return err;
	}
	flow->flushing = false;
	return deliver(flow, &group);
}

int rw_bench_flow_progress(struct rw_bench_flow *flow)
{
	const uint64_t before = flow->done + flow->posted;
	int step = 1;

	while (step > 0 && flow->done < flow->posted)
		step = flow->sends ? finish_send(flow) : finish_receive(flow);
	if (step < 0)
		return step;

	step = 1;
	while (step > 0 && flow->posted < flow->limit && flow->posted - flow->done < flow->window)
		step = flow->sends ? post_send(flow) : post_receive(flow);
	return step < 0 ? step : (int)(flow->done + flow->posted - before);
}

int rw_bench_flow_progress_or_fail(struct rw_bench_flow *flow)
{
	int moved = rw_bench_flow_progress(flow);

	if (moved < 0 && flow->failed_call)
		rw_check_call(flow->failed_call, flow->failure);
	return moved;
}
