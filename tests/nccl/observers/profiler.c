/*
 * An NCCL profiler plugin that counts the network plugin's IB events, and prints the counts when
 * the communicator ends. It uses version 3 of the profiler interface, the first with such events.
 */
#include "nccl_net_abi.h"

#include <stdatomic.h>
#include <stdio.h>

#define EVENT_NETWORK 0x80

/* The start of NCCL's event description, as it is for EVENT_NETWORK. */
struct event {
	uint8_t type;
	void *parent;
	int rank;
	int64_t plugin_id;
	const struct nccl_profiler_ib_event *ib;
};

struct profiler_v3 {
	const char *name;
	nccl_result_t (*init)(void **context, int *wanted_events);
	nccl_result_t (*start_event)(void *context, void **handle, const struct event *event);
	nccl_result_t (*stop_event)(void *handle);
	nccl_result_t (*record_state)(void *handle, int state, void *arguments);
	nccl_result_t (*finalize)(void *context);
};

static atomic_ulong started, stopped, malformed, bytes;
static char ib_handle, other_handle;

static nccl_result_t init(void **context, int *wanted_events)
{
	*context = &other_handle;
	*wanted_events = EVENT_NETWORK;
	return NCCL_SUCCESS;
}

static nccl_result_t start_event(void *context, void **handle, const struct event *event)
{
	*handle = &other_handle; /* NCCL reports no event under a parent without a handle */
	if (event->type != EVENT_NETWORK)
		return NCCL_SUCCESS;
	if (event->plugin_id != NCCL_PROFILER_ID_IB || event->ib->type != NCCL_PROFILER_EVENT_QP ||
	    event->ib->qp_num == 0) {
		malformed++;
		return NCCL_SUCCESS;
	}
	*handle = &ib_handle;
	started++;
	bytes += event->ib->length;
	return NCCL_SUCCESS;
}

static nccl_result_t stop_event(void *handle)
{
	stopped += handle == &ib_handle;
	return NCCL_SUCCESS;
}

static nccl_result_t record_state(void *handle, int state, void *arguments)
{
	return NCCL_SUCCESS;
}

static nccl_result_t finalize(void *context)
{
	printf("profiler: %lu IB events for %lu bytes, %lu left open, %lu malformed\n", started,
	       bytes, started - stopped, malformed);
	return NCCL_SUCCESS;
}

const struct profiler_v3 ncclProfiler_v3 = {
	"Counter", init, start_event, stop_event, record_state, finalize,
};
