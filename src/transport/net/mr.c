#include "transport/net/mr.h"

#include <errno.h>
#include <stdlib.h>

#include "transport/path/ending.h"
#include "transport/path/keys.h"
#include "transport/path/ports.h"
#include "transport/queue/completion.h"

static int get_member_keys(const struct rw_conn *conn, struct rw_mr *mr, struct rw_why *why)
{
	for (unsigned lane = 0; lane < conn->members; lane++) {
		struct rw_port *port = conn->device->ports[lane];
		struct rw_keys keys = { 0 };
		int err = port->nic->dead ? 0 : rw_region_keys(mr->region, port, false, &keys, why);

		if (err && rw_nic_responds(port->nic)) /* it may die before its event is read */
			return err;
		mr->keys[lane] = conn->is_sender ? keys.local : keys.remote;
	}
	return 0;
}

static int make_mr(const struct rw_conn *conn, const struct rw_buffer *buffer, struct rw_mr **out,
		   struct rw_why *why)
{
	struct rw_mr *mr = calloc(1, sizeof(*mr));
	int err;

	if (!mr)
		return rw_explain(why, -ENOMEM, RW_NO_MEMORY);
	err = rw_region_get(buffer, conn->device->ports, conn->members, &mr->region, why);
	if (err)
		goto free_mr;
	err = get_member_keys(conn, mr, why);
	if (err)
		goto put_region;

	mr->on_gpu = rw_region_on_gpu(mr->region);
	*out = mr;
	return 0;

put_region:
	rw_region_put(mr->region);
free_mr:
	free(mr);
	return err;
}

nccl_result_t rw_reg_mr(void *comm, const struct rw_buffer *buffer, void **mhandle)
{
	struct rw_conn *conn = comm;
	struct rw_mr *mr = NULL;
	struct rw_why why;
	bool first_on_gpu;
	int err = make_mr(conn, buffer, &mr, &why);

	*mhandle = NULL;
	if (!mr) {
		rw_warn("%s: %s", conn->device->name, why.text);
		return err == -EINVAL ? NCCL_INVALID_ARGUMENT : NCCL_SYSTEM_ERROR;
	}

	pthread_mutex_lock(&conn->mr_lock);
	rw_lanes_add_mr(conn, mr);
	rw_list_append(&conn->mrs, &mr->node);
	first_on_gpu = mr->on_gpu && !conn->has_gpu_memory;
	conn->has_gpu_memory |= mr->on_gpu;
	pthread_mutex_unlock(&conn->mr_lock);

	/* Borrowing will need distances, and an outage is no time to load them. */
	if (first_on_gpu) {
		rw_loop_lock();
		rw_topology_wanted();
		rw_loop_unlock();
	}
	*mhandle = mr;
	return NCCL_SUCCESS;
}

static bool request_uses(const struct rw_conn *conn, struct rw_request *request,
			 const struct rw_mr *mr)
{
	const struct rw_recv *recv = (struct rw_recv *)request;

	if (rw_request_state(request) == RW_REQUEST_DONE)
		return false;
	if (conn->is_sender)
		return ((struct rw_send *)request)->mr == mr;
	if (rw_request_state(request) == RW_REQUEST_FLUSHING)
		return recv->flush.mr == mr;
	for (unsigned i = 0; i < request->count; i++)
		if (recv->buffers[i].mr == mr)
			return true;
	return false;
}

static bool in_use(const struct rw_conn *conn, const struct rw_mr *mr)
{
	for (unsigned i = 0; i < conn->requests_made; i++)
		if (request_uses(conn, rw_conn_request(conn, i), mr))
			return true;
	return conn->is_sender && conn->sender.settled_early;
}

static void drop(struct rw_mr *mr)
{
	rw_region_put(mr->region);
	free(mr);
}

/* On abort NCCL deregisters and frees its buffers with requests still open, and only then closes.
 */
nccl_result_t rw_dereg_mr(void *comm, void *mhandle)
{
	struct rw_conn *conn = comm;
	struct rw_mr *mr = mhandle;
	bool stop;

	if (!conn || !mr)
		return NCCL_SUCCESS;

	rw_conn_lock(conn);
	if (in_use(conn, mr))
		rw_poll_conn_all(conn);
	stop = in_use(conn, mr);
	rw_conn_unlock(conn);
	if (stop)
		rw_conn_stop(conn);

	pthread_mutex_lock(&conn->mr_lock);
	rw_list_remove(&mr->node);
	pthread_mutex_unlock(&conn->mr_lock);
	drop(mr);
	return NCCL_SUCCESS;
}

void rw_mrs_drop(struct rw_conn *conn)
{
	pthread_mutex_lock(&conn->mr_lock);
	for (struct rw_list *node; (node = rw_list_pop(&conn->mrs));)
		drop(rw_container_of(node, struct rw_mr, node));
	pthread_mutex_unlock(&conn->mr_lock);
}
