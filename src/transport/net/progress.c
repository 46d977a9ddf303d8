#include "transport/net/progress.h"

#include <stdlib.h>

#include "transport/net/context.h"
#include "transport/net/deliver.h"
#include "transport/net/sender.h"
#include "transport/path/ending.h"
#include "transport/queue/completion.h"

struct rw_mr *rw_absent_mr(size_t size)
{
	static struct rw_mr none;

	if (!size)
		return &none;
	rw_warn("a buffer of %zu bytes came without a memory handle. Register it first.", size);
	return NULL;
}

nccl_result_t rw_conn_error(struct rw_conn *conn)
{
	struct rw_why *why;

	/* The caller may exit on seeing the error, so the log and the peer come first. */
	if (conn->violated) {
		rw_loop_lock();
		rw_conn_report_violation(conn);
		rw_loop_unlock();
	}
	why = atomic_exchange(&conn->unlogged, NULL);
	if (why)
		rw_conn_log_failure(conn, conn->unlogged_kind, why->text);
	free(why);
	return conn->error;
}

static RW_INLINE bool behind(const struct rw_conn *conn)
{
	return conn->is_sender && rw_sender_behind(&conn->sender);
}

static void resume(struct rw_conn *conn)
{
	rw_conn_lock(conn);
	rw_conn_touch(conn);
	if (behind(conn))
		rw_conn_progress(conn);
	if (!conn->error && !conn->profiled && !behind(conn))
		atomic_store_explicit(&conn->calm, true, memory_order_relaxed);
	rw_conn_unlock(conn);
}

nccl_result_t rw_conn_enter(struct rw_conn *conn)
{
	resume(conn);
	return conn->error ? rw_conn_error(conn) : NCCL_SUCCESS;
}

static struct nccl_profiler_ib_event describe(struct rw_request *request, size_t size)
{
	struct rw_conn *conn = request->conn;
	struct nccl_profiler_ib_event event = {
		.type = NCCL_PROFILER_EVENT_QP,
		.wr_id = (uintptr_t)request,
		.opcode = conn->is_sender ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WC_RECV_RDMA_WITH_IMM,
		.length = size,
	};

	rw_conn_lock(conn);
	rw_for_each_path(path, conn) {
		if (path->state == RW_PATH_LIVE) {
			event.device = (int)path->port->index;
			event.qp_num = (int)path->qp.address.qpn;
			break;
		}
	}
	rw_conn_unlock(conn);
	return event;
}

/*
 * NCCL passes a callback whether or not a profiler is loaded, and calling it for every message
 * would cost a tenth of the data path. So until it has made an event, it is asked again only after
 * each visit of the watchdog.
 */
void rw_request_started(struct rw_request *request, void *phandle, size_t size)
{
	struct rw_conn *conn = request->conn;
	struct nccl_profiler_ib_event event;

	if (rw_process.profiler && phandle) {
		event = describe(request, size);
		rw_process.profiler(&request->event, NCCL_PROFILER_START, phandle,
				    NCCL_PROFILER_ID_IB, &event);
	}
	if (request->event) {
		rw_conn_lock(conn);
		request->special = true;
		rw_conn_unlock(conn);
	}
	conn->profiler_active |= request->event != NULL;
	conn->profiled = conn->profiler_active;
	if (conn->profiled)
		rw_conn_disturb(conn);
}

nccl_result_t rw_report_special(struct rw_request *request, int *sizes)
{
	for (unsigned i = 0; sizes && i < request->count; i++)
		sizes[i] = request->sizes[i];
	if (request->event)
		rw_process.profiler(&request->event, NCCL_PROFILER_STOP, NULL, NCCL_PROFILER_ID_IB,
				    NULL);
	request->event = NULL;
	request->count = 1;
	request->special = false;
	if (request->conn->is_sender) {
		((struct rw_send *)request)->buffer = 0;
	} else {
		((struct rw_recv *)request)->waiting = 1;
		((struct rw_recv *)request)->lanes_used = 0;
	}
	return NCCL_SUCCESS;
}

/* What had arrived before the failure still completes. */
static RW_COLD RW_NOINLINE nccl_result_t test_after_error(struct rw_request *request, int *done,
							  int *sizes)
{
	struct rw_conn *conn = request->conn;

	rw_conn_lock(conn);
	rw_poll_conn_all(conn);
	rw_conn_unlock(conn);
	if (rw_request_state(request) == RW_REQUEST_DONE)
		return rw_report_done(request, done, sizes);
	if (rw_request_state(request) == RW_REQUEST_FLUSHING && conn->left_by_peer)
		return NCCL_SUCCESS; /* a flush needs nothing from the peer */
	return rw_conn_error(conn);
}

nccl_result_t rw_test_polled(struct rw_request *request, int *done, int *sizes)
{
	/* The call that made it may have been held up for so long that the watchdog lost interest.
	 */
	if (!rw_conn_calm(request->conn))
		resume(request->conn);
	if (rw_request_state(request) == RW_REQUEST_FLUSHING)
		rw_flush_progress((struct rw_recv *)request);
	if (rw_request_state(request) == RW_REQUEST_DONE)
		return rw_report_done(request, done, sizes);

	*done = 0;
	if (rw_unlikely(atomic_load_explicit(&request->conn->error, memory_order_relaxed)))
		return test_after_error(request, done, sizes);
	return NCCL_SUCCESS;
}

void rw_conn_progress(struct rw_conn *conn)
{
	rw_poll_conn(conn);
	if (behind(conn))
		rw_sender_pump(conn);
}
