#include "transport/net/connect.h"

#include <string.h>

#include "control/recorder.h"
#include "transport/net/handle.h"
#include "transport/net/send.h"
#include "transport/path/handshake.h"

/* NULL, with why. */
static RW_LOOP_LOCKED struct rw_comm *create_sender(const struct rw_device *device,
						    const struct rw_link_address *address,
						    struct rw_why *why)
{
	struct rw_comm *comm = NULL;
	struct rw_link *link;
	struct rw_peer *peer;
	struct rw_pool *pool;

	if (rw_link_open(address, &link, why))
		return NULL;
	peer = rw_peer_get(link);
	rw_link_release(link);
	rw_why_write(why, RW_NO_MEMORY);
	if (!peer)
		return NULL;

	if (!rw_pool_of_thread(device->ports[0], &pool, why)) {
		comm = rw_comm_create(&rw_send_ops, pool, peer, device);
		rw_pool_release(pool);
	}
	rw_peer_release(peer);
	return comm;
}

static nccl_result_t start_connecting(struct rw_context *context, int dev, int traffic_class,
				      struct rw_handle *handle)
{
	const struct rw_device *device = rw_context_device(context, dev);
	struct rw_comm *comm;
	struct rw_why why;

	if (!context || !device)
		return NCCL_INVALID_ARGUMENT;
	if (handle->magic != RW_HANDLE_MAGIC) {
		rw_warn("cannot connect on %s: the peer does not use this version of Railweave. "
			"Give every rank the same NCCL_NET_PLUGIN, and NCCL_NET=Railweave to "
			"forbid a fallback.",
			device->name);
		rw_record_refusal("setup", device->ports[0]->name,
				  "the peer does not use this version of Railweave.");
		return NCCL_INVALID_USAGE;
	}

	rw_loop_lock();
	comm = create_sender(device, &handle->address, &why);
	if (comm) {
		comm->forks = rw_forks;
		comm->context = context;
		rw_handshake_connect(&comm->conn, handle->listener, traffic_class);
		rw_comm_start_sequence(comm);
	}
	rw_loop_unlock();
	if (!comm) {
		rw_warn("cannot connect on %s: %s", device->name, why.text);
		rw_record_refusal("setup", device->ports[0]->name, why.text);
		return NCCL_SYSTEM_ERROR;
	}
	handle->pending = comm;
	handle->context_nonce = context->nonce;
	return NCCL_SUCCESS;
}

nccl_result_t rw_connect(struct rw_context *context, int dev, int traffic_class, void *opaque,
			 void **send_comm)
{
	nccl_result_t result = NCCL_SUCCESS;
	struct rw_handle handle;
	struct rw_comm *comm;

	*send_comm = NULL;
	memcpy(&handle, opaque, sizeof(handle));
	if (!context || rw_inherited(context->forks) || handle.context_nonce != context->nonce)
		result = start_connecting(context, dev, traffic_class, &handle);
	if (result)
		return result;

	comm = handle.pending;
	if (comm->connected) {
		rw_loop_lock();
		comm->context = NULL;
		rw_handshake_taken(&comm->conn);
		rw_loop_unlock();
		*send_comm = comm;
	} else if (comm->conn.error) {
		result = rw_conn_error(&comm->conn);
		if (result)
			rw_close(comm);
	}
	if (result || *send_comm)
		handle.context_nonce = 0;
	memcpy(opaque, &handle, sizeof(handle));
	return result;
}

void rw_comms_reclaim(const struct rw_context *context)
{
	struct rw_conn *conn;

	rw_loop_lock();
	for (unsigned cursor = 0; (conn = rw_table_next(&rw_conns, &cursor));) {
		if (context && rw_comm_of(conn)->context != context)
			continue;
		rw_loop_unlock();
		rw_close(rw_comm_of(conn));
		rw_loop_lock();
	}
	if (!context)
		rw_table_clear(&rw_conns);
	rw_loop_unlock();
}
