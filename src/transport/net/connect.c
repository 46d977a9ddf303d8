#include "transport/net/connect.h"

#include <errno.h>

#include "base/random.h"
#include "base/settings.h"
#include "transport/net/context.h"
#include "transport/net/handle.h"
#include "transport/path/ending.h"
#include "transport/recovery/planner.h"

static uint8_t setting_or_class(int setting, int traffic_class, int mask)
{
	return (uint8_t)((setting >= 0 ? setting : RW_MAX(traffic_class, 0)) & mask);
}

static void send_connect(struct rw_conn *conn, uint64_t listener, int traffic_class)
{
	struct rw_message message = { .type = RW_MSG_CONNECT, .conn = listener };

	rw_conn_set_seed(conn, rw_random());
	conn->service_level =
		setting_or_class(rw_settings.service_level, traffic_class, RW_MAX_SERVICE_LEVEL);
	conn->traffic_class = setting_or_class(rw_settings.traffic_class, traffic_class, UINT8_MAX);

	message.connect.conn = conn->id;
	message.connect.seed = conn->seed;
	message.connect.service_level = conn->service_level;
	message.connect.traffic_class = conn->traffic_class;
	message.connect.recovery = conn->recovery;
	message.connect.wants_ports = !conn->peer->asked_for_ports;
	conn->peer->asked_for_ports = true;
	rw_message_send(conn->peer->link, &message);
}

static int create_sender(const struct rw_device *device, const struct rw_link_address *address,
			 struct rw_conn **conn, struct rw_why *why)
{
	struct rw_link *link;
	struct rw_peer *peer;
	struct rw_pool *pool;
	int err = rw_link_open(address, &link, why);

	if (err)
		return err;
	peer = rw_peer_get(link);
	rw_link_release(link);
	if (!peer)
		return rw_explain(why, -ENOMEM, RW_NO_MEMORY);

	err = rw_pool_of_thread(device->ports[0], &pool, why);
	if (!err) {
		err = rw_conn_create(pool, peer, device, true, conn, why);
		rw_pool_release(pool);
	}
	rw_peer_release(peer);
	return err;
}

static nccl_result_t start_connecting(struct rw_context *context, int dev, int traffic_class,
				      struct rw_handle *handle)
{
	const struct rw_device *device = rw_context_device(context, dev);
	struct rw_conn *conn = NULL;
	struct rw_why why;

	if (!context || !device)
		return NCCL_INVALID_ARGUMENT;
	if (handle->magic != RW_HANDLE_MAGIC) {
		rw_warn("cannot connect on %s: the peer does not use this version of Railweave. "
			"Give every rank the same NCCL_NET_PLUGIN, and NCCL_NET=Railweave to "
			"forbid a fallback.",
			device->name);
		return NCCL_INVALID_USAGE;
	}

	rw_loop_lock();
	if (!create_sender(device, &handle->address, &conn, &why) && conn) {
		conn->context = context;
		send_connect(conn, handle->listener, traffic_class);
	}
	rw_loop_unlock();
	if (!conn) {
		rw_warn("cannot connect on %s: %s", device->name, why.text);
		return NCCL_SYSTEM_ERROR;
	}
	handle->pending = conn;
	handle->context_nonce = context->nonce;
	return NCCL_SUCCESS;
}

nccl_result_t rw_connect(struct rw_context *context, int dev, int traffic_class, void *opaque,
			 void **send_comm)
{
	nccl_result_t result = NCCL_SUCCESS;
	struct rw_handle handle;
	struct rw_conn *conn;

	*send_comm = NULL;
	memcpy(&handle, opaque, sizeof(handle));
	if (!context || handle.context_nonce != context->nonce)
		result = start_connecting(context, dev, traffic_class, &handle);
	if (result)
		return result;

	conn = handle.pending;
	if (conn->established) {
		rw_loop_lock();
		conn->context = NULL;
		rw_conn_tell(conn, NULL, &(struct rw_message){ .type = RW_MSG_TAKEN });
		rw_loop_unlock();
		*send_comm = conn;
	} else if (conn->error) {
		result = rw_conn_give_up(conn);
	}
	if (result || *send_comm)
		handle.context_nonce = 0;
	memcpy(opaque, &handle, sizeof(handle));
	return result;
}

void rw_on_accept(struct rw_conn *conn, const struct rw_message *message)
{
	struct rw_sender *sender = &conn->sender;
	struct rw_why why;

	if (conn->remote_id)
		return;
	conn->remote_id = message->accept.conn;
	conn->recovery &= message->accept.recovery;
	sender->remote_lends = message->accept.lends;
	memcpy(sender->remote_ports, message->accept.ports, sizeof(sender->remote_ports));
	rw_conn_lock(conn);
	sender->remote_members = message->accept.members;
	rw_conn_unlock(conn);
	if (conn->recovery != rw_settings.recovery)
		rw_info("%s has NCCL_RAILWEAVE_RECOVERY=0, so this connection does not recover.",
			rw_link_name(conn->peer->link));

	for (unsigned i = 0; i < sender->remote_members; i++)
		if (sender->remote_ports[i] >= conn->peer->port_count)
			rw_conn_fail(conn, NCCL_SYSTEM_ERROR,
				     "cannot keep the peer's list of ports: %s", RW_NO_MEMORY);
	if (!conn->ending && rw_conn_make_ring(conn, sender->remote_members, &why))
		rw_conn_fail(conn, NCCL_SYSTEM_ERROR, "%s", why.text);
	if (!conn->ending)
		rw_planner_start(conn);
}

void rw_conns_reclaim(const struct rw_context *context)
{
	struct rw_conn *conn;

	rw_loop_lock();
	for (unsigned cursor = 0; (conn = rw_table_next(&rw_conns, &cursor));) {
		if (context && conn->context != context)
			continue;
		rw_loop_unlock();
		rw_close(conn);
		rw_loop_lock();
	}
	if (!context)
		rw_table_clear(&rw_conns);
	rw_loop_unlock();
}
