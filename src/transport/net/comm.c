/* The calls that NCCL makes alike on send and recv comms. */
#include <errno.h>

#include "control/recorder.h"
#include "transport/net/arrival.h"
#include "transport/net/deliver.h"
#include "transport/net/send.h"
#include "transport/path/close.h"

static RW_INLINE RW_UNLOCKS_POOL nccl_result_t poll_and_test(struct rw_request *request, int *done,
							     int *sizes, bool sends)
{
	if (rw_likely(request->comm->single))
		return sends ? rw_send_test_single(request, done, sizes)
			     : rw_arrival_test_single(request, done, sizes);
	return sends ? rw_send_test_any(request, done, sizes)
		     : rw_arrival_test_any(request, done, sizes);
}

static RW_COLD RW_NOINLINE nccl_result_t test_if_lock_comes(struct rw_request *request, int *done,
							    int *sizes, bool sends)
{
	if (rw_pool_try_lock(request->comm->conn.pool))
		return poll_and_test(request, done, sizes, sends);
	return rw_request_test(request, done, sizes);
}

static RW_INLINE nccl_result_t test_transfer(struct rw_request *request, int *done, int *sizes,
					     bool sends)
{
	if (rw_likely(rw_pool_lock_if_free(request->comm->conn.pool)))
		return poll_and_test(request, done, sizes, sends);
	return test_if_lock_comes(request, done, sizes, sends);
}

nccl_result_t rw_test(void *request, int *done, int *sizes)
{
	enum rw_request_state state = rw_request_state(request);

	if (state == RW_REQUEST_SENDING)
		return test_transfer(request, done, sizes, true);
	if (state == RW_REQUEST_RECEIVING)
		return test_transfer(request, done, sizes, false);
	if (state == RW_REQUEST_DONE)
		return rw_request_report(request, done, sizes);
	return rw_deliver_test(request, done, sizes);
}

nccl_result_t rw_reg_mr(void *comm, const struct rw_buffer *buffer, void **mhandle)
{
	struct rw_conn *conn = &((struct rw_comm *)comm)->conn;
	struct rw_mr *mr = NULL;
	struct rw_why why;
	int err = rw_inherited(rw_comm_of(conn)->forks)
			  ? rw_explain(&why, -EINVAL, "the connection " RW_IS_INHERITED)
			  : rw_keys_register(conn, buffer, &mr, &why);

	*mhandle = mr;
	if (!err)
		return NCCL_SUCCESS;
	rw_warn("%s: %s", conn->device->name, why.text);
	rw_record_refusal("registration", conn->device->ports[0]->name, why.text);
	return err == -EINVAL ? NCCL_INVALID_ARGUMENT : NCCL_SYSTEM_ERROR;
}

static RW_POOL_LOCKED bool in_use(const struct rw_comm *comm, const struct rw_mr *mr)
{
	for (unsigned i = 0; i < comm->requests_made; i++) {
		struct rw_request *request = rw_comm_request(comm, i);

		if (rw_request_state(request) != RW_REQUEST_DONE &&
		    rw_comm_ops(comm)->uses(request, mr))
			return true;
	}
	return comm->conn.closing.settled_early;
}

/* On abort NCCL deregisters and frees its buffers with requests open, and only then closes. */
nccl_result_t rw_dereg_mr(void *opaque, void *mhandle)
{
	struct rw_comm *comm = opaque;
	bool stop;

	if (!comm || !mhandle || rw_inherited(comm->forks))
		return NCCL_SUCCESS;

	rw_pool_lock(comm->conn.pool);
	if (in_use(comm, mhandle))
		rw_conn_drain_cqs(&comm->conn);
	stop = in_use(comm, mhandle);
	rw_pool_unlock(comm->conn.pool);
	if (stop)
		rw_conn_stop(&comm->conn);
	rw_keys_deregister(&comm->conn, mhandle);
	return NCCL_SUCCESS;
}

nccl_result_t rw_close(void *comm)
{
	if (comm && !rw_inherited(((struct rw_comm *)comm)->forks))
		rw_conn_close(&((struct rw_comm *)comm)->conn);
	return NCCL_SUCCESS;
}
