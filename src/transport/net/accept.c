#include "transport/net/accept.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "control/recorder.h"
#include "transport/net/handle.h"
#include "transport/net/listener.h"
#include "transport/path/handshake.h"

static struct rw_table listeners RW_LOOP_GUARDED;

static RW_LOOP_LOCKED int add_listener(struct rw_listener *listener, struct rw_why *why)
{
	int err = rw_pool_of_thread(listener->device->ports[0], &listener->pool, why);

	if (err)
		return err;
	if (rw_table_add(&listeners, listener, &listener->id)) {
		rw_pool_release(listener->pool);
		return rw_explain(why, -ENOMEM, RW_NO_MEMORY);
	}
	rw_list_init(&listener->coming);
	rw_list_init(&listener->ready);
	return 0;
}

nccl_result_t rw_listen(struct rw_context *context, int dev, void *opaque, void **listen_comm)
{
	const struct rw_device *device = rw_context_device(context, dev);
	struct rw_handle handle;
	struct rw_why why = { RW_NO_MEMORY };
	struct rw_listener *listener;
	int err = -ENOMEM;

	*listen_comm = NULL;
	if (!device)
		return NCCL_INVALID_ARGUMENT;

	memset(&handle, 0, sizeof(handle));
	listener = calloc(1, sizeof(*listener));
	if (listener) {
		listener->forks = rw_forks;
		listener->context = context;
		listener->device = device;
		rw_loop_lock();
		rw_link_own_address(&handle.address);
		err = add_listener(listener, &why);
		rw_loop_unlock();
	}
	if (err) {
		rw_warn("cannot listen on %s: %s", device->name, why.text);
		rw_record_refusal("setup", device->ports[0]->name, why.text);
		free(listener);
		return NCCL_SYSTEM_ERROR;
	}

	handle.magic = RW_HANDLE_MAGIC;
	handle.listener = listener->id;
	memset(opaque, 0, NCCL_HANDLE_BYTES);
	memcpy(opaque, &handle, sizeof(handle));
	*listen_comm = listener;
	return NCCL_SUCCESS;
}

static RW_LOOP_LOCKED void admit(struct rw_listener *listener, struct rw_peer *peer,
				 struct rw_link *link, const struct rw_message *connect)
{
	struct rw_comm *comm =
		peer ? rw_comm_create(&rw_recv_ops, listener->pool, peer, listener->device) : NULL;

	rw_listener_add(listener, comm);
	if (!comm) {
		rw_handshake_refuse(link, connect, RW_CAUSE(NO_MEMORY), RW_NO_MEMORY);
		return;
	}
	comm->forks = rw_forks;
	rw_handshake_accept(&comm->conn, connect);
	rw_comm_start_sequence(comm);
}

void rw_on_connect(struct rw_link *link, const struct rw_message *connect)
{
	struct rw_listener *listener = rw_table_find(&listeners, connect->conn);
	struct rw_peer *peer = rw_peer_get(link);

	if (peer && (connect->connect.wants_ports || !peer->subscribed))
		rw_peer_subscribe(peer);
	if (listener)
		admit(listener, peer, link, connect);
	else
		rw_handshake_refuse(link, connect, RW_CAUSE(NOT_LISTENING),
				    "it is no longer listening. It may have aborted; see its log.");
	if (peer)
		rw_peer_release(peer);
}

nccl_result_t rw_accept(void *listen_comm, void **recv_comm)
{
	struct rw_listener *listener = listen_comm;
	struct rw_comm *comm;
	nccl_result_t error;

	*recv_comm = NULL;
	if (rw_inherited(listener->forks)) {
		rw_warn("cannot accept: the listener " RW_IS_INHERITED);
		return NCCL_INVALID_ARGUMENT;
	}
	if (!listener->has_news)
		return NCCL_SUCCESS;

	rw_loop_lock();
	comm = rw_listener_take_news(listener);
	rw_loop_unlock();

	if (!comm) {
		rw_warn("cannot accept on %s: %s", listener->device->name, RW_NO_MEMORY);
		return NCCL_SYSTEM_ERROR;
	}
	if (comm->connected) {
		*recv_comm = comm;
		return NCCL_SUCCESS;
	}
	error = rw_conn_error(&comm->conn);
	rw_close(comm);
	return error;
}

nccl_result_t rw_close_listen(void *listen_comm)
{
	struct rw_listener *listener = listen_comm;
	struct rw_comm *comm;

	if (!listener || rw_inherited(listener->forks))
		return NCCL_SUCCESS;

	rw_loop_lock();
	rw_table_remove(&listeners, listener->id);
	while ((comm = rw_listener_take_any(listener))) {
		rw_loop_unlock();
		rw_close(comm);
		rw_loop_lock();
	}
	rw_loop_unlock();
	rw_pool_release_now(listener->pool);
	free(listener);
	return NCCL_SUCCESS;
}

void rw_listeners_reclaim(const struct rw_context *context)
{
	struct rw_listener *listener;

	rw_loop_lock();
	for (unsigned cursor = 0; (listener = rw_table_next(&listeners, &cursor));) {
		if (context && listener->context != context)
			continue;
		rw_loop_unlock();
		rw_close_listen(listener);
		rw_loop_lock();
	}
	if (!context)
		rw_table_clear(&listeners);
	rw_loop_unlock();
}
