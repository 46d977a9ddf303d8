/* What the data path's calls have in common. For the driver, with no lock. */
#ifndef RW_TRANSPORT_NET_PROGRESS_H
#define RW_TRANSPORT_NET_PROGRESS_H

#include "transport/path/conn.h"

/* For a connection that is not calm: marks it as in use, moves what waits, and gives its error. */
nccl_result_t rw_conn_enter(struct rw_conn *conn);

/* Follows rw_conn_enter() when the call made a request. */
void rw_request_started(struct rw_request *request, void *phandle, size_t size);

/* The connection's error, which is logged now if nobody has yet. */
RW_COLD nccl_result_t rw_conn_error(struct rw_conn *conn);

/* Stands for a NULL handle. Logs and returns NULL unless the size is 0. */
RW_COLD struct rw_mr *rw_absent_mr(size_t size);

/* With the pool's lock. Polls each of its completion queues once, and posts what can be. */
void rw_conn_progress(struct rw_conn *conn);

/* The rest of test, after polling. */
nccl_result_t rw_test_polled(struct rw_request *request, int *done, int *sizes);

nccl_result_t rw_report_special(struct rw_request *request, int *sizes);

static RW_INLINE nccl_result_t rw_report_done(struct rw_request *request, int *done, int *sizes)
{
	struct rw_conn *conn = request->conn;

	request->next = conn->free_requests;
	conn->free_requests = request;
	*done = 1;
	if (rw_unlikely(request->special))
		return rw_report_special(request, sizes);
	if (sizes)
		sizes[0] = request->sizes[0];
	return NCCL_SUCCESS;
}

#endif
