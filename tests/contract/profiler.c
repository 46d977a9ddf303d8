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

	check(step >= steps && step < steps + MESSAGES, "an event started without its phandle");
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
		check(atomic_exchange((atomic_bool *)*event, false), "an event stopped twice");
	}
	return NCCL_SUCCESS;
}

static void move_profiled(struct side *side, const struct buffer *buffer, size_t size,
			  void *phandle)
{
	void *request = NULL, *data = buffer->data, *mr = buffer->mr;
	size_t posted = buffer->size;
	int tag = 0;

	guarded_while(!request) {
		if (side->sends)
			check_ok(rw_net_isend_profiled(side->net, side->comm, data, size, tag, mr,
						       phandle, &request));
		else
			check_ok(rw_net_irecv_profiled(side->net, side->comm, 1, &data, &posted,
						       &tag, &mr, &phandle, &request));
	}
	side_finish(side, request, NULL);
}

static struct side open_profiled(struct end *end)
{
	end->net.profiler = record;
	check_ok(rw_net_init(&end->net));
	return bed_open(end);
}

static void each_profiled_message_starts_and_stops_events(struct end *end)
{
	static const size_t sizes[MESSAGES] = { 0, 1, 64, 9000, 300000, 1500000 };
	struct side side = open_profiled(end);
	struct buffer buffer = buffer_new(&side, HOST_MEMORY, sizes[MESSAGES - 1]);

	for (size_t i = 0; i < MESSAGES; i++) {
		move_profiled(&side, &buffer, sizes[i], &steps[i]);
		check(steps[i].started, "message %zu started no event", i);
		if (side.sends)
			assert_int_equal(steps[i].bytes, sizes[i]);
		for (int event = 0; event < event_count; event++)
			check(!event_is_open[event], "an event outlived its request");
	}
	buffer_free(&side, &buffer);
	side_close(&side);
	check_ok(rw_net_finalize(&end->net));
}

/* NCCL dereferences the phandle of a start. */
static void no_event_starts_without_a_profiler_handle(struct end *end)
{
	struct side side = open_profiled(end);
	struct buffer buffer = buffer_new(&side, HOST_MEMORY, RW_KIB);

	prove(&side);
	move_profiled(&side, &buffer, RW_KIB, NULL);
	assert_int_equal(event_count, 0);
	buffer_free(&side, &buffer);
	side_close(&side);
	check_ok(rw_net_finalize(&end->net));
}

const struct contract_case profiler_cases[] = {
	CONTRACT_CASE(each_profiled_message_starts_and_stops_events, OWN_INIT, .oldest_abi = 10,
		      .beyond_nccl = "is shipped without profiling"),
	CONTRACT_CASE(no_event_starts_without_a_profiler_handle, OWN_INIT, .oldest_abi = 10),
	{ NULL },
};
