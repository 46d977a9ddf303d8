#include "transport/net/request.h"

#include <stdlib.h>
#include <string.h>

struct rw_comm *rw_comm_create(const struct rw_comm_ops *ops, struct rw_pool *pool,
			       struct rw_peer *peer, const struct rw_device *device)
{
	size_t size = RW_ROUND_UP(ops->comm_bytes, RW_CACHE_LINE);
	struct rw_comm *comm = aligned_alloc(RW_CACHE_LINE, size);

	if (!comm)
		return NULL;
	memset(comm, 0, size);
	comm->profiled = rw_host.profiler != NULL;

	/* Not cleared: most are never used, and so take no memory. */
	comm->requests = malloc(ops->max_requests * ops->request_bytes);
	if (comm->requests && !rw_conn_init(&comm->conn, &ops->conn, pool, peer, device))
		return comm;
	rw_comm_free(&comm->conn);
	return NULL;
}

void rw_comm_free(struct rw_conn *conn)
{
	struct rw_comm *comm = rw_comm_of(conn);

	free(comm->requests);
	free(comm);
}

/* Sequence numbers start just below 2^31 or 2^32, so that no fault in wrapping can lie hidden. */
void rw_comm_start_sequence(struct rw_comm *comm)
{
	uint64_t seed = comm->conn.ring.seed;

	comm->seq = (uint32_t)(seed << 31) - 2 * RW_RING_SLOTS - (uint8_t)(seed >> 1);
}

void rw_comm_choose_profiled_qp(struct rw_comm *comm)
{
	rw_for_each_path(path, &comm->conn) {
		if (rw_path_in(path, RW_PATHS_LIVE)) {
			comm->profiled_qp =
				(uint64_t)path->spec.port->index << 32 | path->queue.qp.address.qpn;
			return;
		}
	}
}

struct rw_workload rw_comm_workload(struct rw_comm *comm)
{
	struct rw_workload load = { .seq = comm->seq };

	for (unsigned i = 0; i < comm->requests_made; i++) {
		enum rw_request_state state = rw_request_state(rw_comm_request(comm, i));

		load.open += state != RW_REQUEST_DONE;
		load.flushing += state == RW_REQUEST_FLUSH_ASKED || state == RW_REQUEST_FLUSHING;
	}
	return load;
}

bool rw_request_make(struct rw_comm *comm, unsigned reserve)
{
	const struct rw_comm_ops *ops = rw_comm_ops(comm);
	struct rw_request *request;

	if (comm->requests_made + reserve >= ops->max_requests)
		return false;
	request = memset(rw_comm_request(comm, comm->requests_made), 0, ops->request_bytes);
	request->comm = comm;
	request->count = 1;
	request->next = comm->free_requests;
	comm->free_requests = request;
	comm->requests_made++;
	return true;
}

struct rw_mr *rw_absent_mr(size_t size)
{
	static struct rw_mr none;

	if (!size)
		return &none;
	rw_warn("a buffer of %zu bytes came without a memory handle. Register it first.", size);
	return NULL;
}

/* If the lock cannot be had, the next call comes this way again. */
void rw_comm_enter(struct rw_comm *comm)
{
	const struct rw_comm_ops *ops = rw_comm_ops(comm);
	struct rw_conn *conn = &comm->conn;

	if (!rw_pool_try_lock(conn->pool))
		return;
	rw_conn_touch(conn);
	if ((!ops->catch_up || ops->catch_up(comm)) && !conn->error && !comm->profiled)
		rw_conn_set_slow_path(conn, false);
	rw_pool_unlock(conn->pool);
}

/*
 * NCCL passes a callback whether or not a profiler is loaded, and calling it for every message
 * would cost a tenth of the data path. So until it has made an event, it is asked again only after
 * each visit of the watchdog.
 */
void rw_request_started(struct rw_request *request, void *phandle, size_t size)
{
	struct rw_comm *comm = request->comm;
	uint64_t qp = comm->profiled_qp;
	struct nccl_profiler_ib_event event = {
		.type = NCCL_PROFILER_EVENT_QP,
		.device = (int)(qp >> 32),
		.wr_id = (uintptr_t)request,
		.opcode = rw_comm_ops(comm)->profiler_opcode,
		.qp_num = (int)qp,
		.length = size,
	};

	if (rw_host.profiler && phandle)
		rw_host.profiler(&request->event, NCCL_PROFILER_START, phandle, NCCL_PROFILER_ID_IB,
				 &event);
	request->special |= request->event != NULL;
	comm->profiler_active |= request->event != NULL;
	comm->profiled = comm->profiler_active;
	if (comm->profiled)
		rw_conn_set_slow_path(&comm->conn, true);
}

nccl_result_t rw_request_report_special(struct rw_request *request, int *sizes)
{
	for (unsigned i = 0; sizes && i < request->count; i++)
		sizes[i] = request->sizes[i];
	if (request->event)
		rw_host.profiler(&request->event, NCCL_PROFILER_STOP, NULL, NCCL_PROFILER_ID_IB,
				 NULL);
	request->event = NULL;
	request->count = 1;
	request->special = false;
	return NCCL_SUCCESS;
}

/* What had arrived before the failure still completes, and a flush needs nothing from the peer. */
static RW_COLD nccl_result_t test_after_error(struct rw_request *request, int *done, int *sizes)
{
	struct rw_conn *conn = &request->comm->conn;
	enum rw_request_state state;

	rw_pool_lock(conn->pool);
	rw_conn_drain_cqs(conn);
	rw_pool_unlock(conn->pool);

	state = rw_request_state(request);
	if (state == RW_REQUEST_DONE)
		return rw_request_report(request, done, sizes);
	if ((state == RW_REQUEST_FLUSH_ASKED || state == RW_REQUEST_FLUSHING) &&
	    rw_conn_in(conn, RW_CONN_LEFT) && !conn->violation)
		return NCCL_SUCCESS;
	return rw_conn_error(conn);
}

/* The call that made it may have been held up for so long that the watchdog lost interest. */
nccl_result_t rw_request_test_slowly(struct rw_request *request, int *done, int *sizes)
{
	rw_comm_enter(request->comm);
	if (rw_request_state(request) == RW_REQUEST_DONE)
		return rw_request_report(request, done, sizes);
	*done = 0;
	return request->comm->conn.error ? test_after_error(request, done, sizes) : NCCL_SUCCESS;
}
