/* The events that NCCL passes on to a profiler plugin. */
#include <stdatomic.h>

#include "contract/contract.h"

#define MESSAGES 6
#define MOST_EVENTS 256

/* One of NCCL's steps: what phandle points to. */
struct step {
	atomic_int started;
	atomic_size_t bytes;
};

static struct step steps[MESSAGES];
static atomic_bool event_is_open[MOST_EVENTS];
static atomic_int event_count;

static void start_event(void **event, struct step *step, const struct nccl_profiler_ib_event *ib)
{
	const int index = event_count++;

	rw_check(step >= steps && step < steps + MESSAGES, "an event started without its phandle");
	assert_in_range(index, 0, MOST_EVENTS - 1);
	assert_int_equal(ib->type, NCCL_PROFILER_EVENT_QP);
	assert_int_not_equal(ib->qp_num, 0);
	step->started++;
	step->bytes += ib->length;
	event_is_open[index] = true;
	*event = &event_is_open[index];
}

static nccl_result_t record(void **event, int action, void *phandle, int64_t plugin_id, void *data)
{
	if (action == NCCL_PROFILER_START) {
		assert_int_equal(plugin_id, NCCL_PROFILER_ID_IB);
		start_event(event, phandle, data);
	} else if (*event) {
		assert_int_equal(action, NCCL_PROFILER_STOP);
		rw_check(atomic_exchange((atomic_bool *)*event, false), "an event stopped twice");
	}
	return NCCL_SUCCESS;
}

static void move_profiled(struct rw_side *side, const struct buffer *buffer, size_t size,
			  void *phandle)
{
	void *request = NULL, *data = buffer->data, *mr = buffer->mr;
	size_t posted = buffer->size;
	int tag = 0;

	rw_while(!request) {
		if (side->sends)
			rw_ok(rw_net_isend_profiled(side->net, side->comm, data, size, tag, mr,
						    phandle, &request));
		else
			rw_ok(rw_net_irecv_profiled(side->net, side->comm, 1, &data, &posted, &tag,
						    &mr, &phandle, &request));
	}
	rw_finish(side, request, NULL);
}

static struct rw_side open_profiled(struct rw_end *end)
{
	end->net.profiler = record;
	rw_ok(rw_net_init(&end->net));
	return rw_bed_open(end);
}

static void each_profiled_message_starts_and_stops_events(struct rw_end *end)
{
	static const size_t sizes[MESSAGES] = { 0, 1, 64, 9000, 300000, 1500000 };
	struct rw_side side = open_profiled(end);
	struct buffer buffer = rw_buffer_new(&side, RW_HOST_MEMORY, sizes[MESSAGES - 1]);

	for (size_t i = 0; i < MESSAGES; i++) {
		move_profiled(&side, &buffer, sizes[i], &steps[i]);
		rw_check(steps[i].started, "message %zu started no event", i);
		if (side.sends)
			assert_int_equal(steps[i].bytes, sizes[i]);
		for (int event = 0; event < event_count; event++)
			rw_check(!event_is_open[event], "an event outlived its request");
	}
	rw_buffer_free(&side, &buffer);
	rw_side_close(&side);
	rw_ok(rw_net_finalize(&end->net));
}

/* NCCL dereferences the phandle of a start. */
static void no_event_starts_without_a_profiler_handle(struct rw_end *end)
{
	struct rw_side side = open_profiled(end);
	struct buffer buffer = rw_buffer_new(&side, RW_HOST_MEMORY, RW_KIB);

	rw_prove(&side);
	move_profiled(&side, &buffer, RW_KIB, NULL);
	assert_int_equal(event_count, 0);
	rw_buffer_free(&side, &buffer);
	rw_side_close(&side);
	rw_ok(rw_net_finalize(&end->net));
}

const struct rw_case rw_profiler_cases[] = {
	RW_CASE(each_profiled_message_starts_and_stops_events, RW_OWN_INIT, .oldest_abi = 10,
		.beyond_nccl = "is shipped without profiling"),
	RW_CASE(no_event_starts_without_a_profiler_handle, RW_OWN_INIT, .oldest_abi = 10),
	{ NULL },
};
