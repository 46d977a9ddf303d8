/* Listening and accepting. */
#include <errno.h>
#include <stdlib.h>

#include "base/settings.h"
#include "transport/net/connect.h"
#include "transport/net/context.h"
#include "transport/net/handle.h"
#include "transport/path/ending.h"

struct rw_listener {
	uint64_t id;
	const struct rw_context *context;
	const struct rw_device *device;
	struct rw_pool *pool;
	struct rw_list coming;
	struct rw_list ready;
	atomic_bool has_news;
	bool refused; /* a connection, for lack of memory */
};

static struct rw_table listeners;

static int add_listener(struct rw_listener *listener, struct rw_why *why)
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
		listener->context = context;
		listener->device = device;
		rw_loop_lock();
		rw_link_own_address(&handle.address);
		err = add_listener(listener, &why);
		rw_loop_unlock();
	}
	if (err) {
		rw_warn("cannot listen on %s: %s", device->name, why.text);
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

static void send_accept(struct rw_conn *conn)
{
	struct rw_message message = { .type = RW_MSG_ACCEPT };

	message.accept.conn = conn->id;
	message.accept.recovery = conn->recovery;
	message.accept.lends = rw_settings.borrow != RW_BORROW_NONE;
	message.accept.members = conn->members;
	for (unsigned i = 0; i < conn->members; i++)
		message.accept.ports[i] = (uint8_t)conn->device->ports[i]->index;
	rw_conn_tell(conn, NULL, &message);
}

static int admit(struct rw_listener *listener, struct rw_peer *peer,
		 const struct rw_message *message, struct rw_why *why)
{
	struct rw_conn *conn;
	int err = rw_conn_create(listener->pool, peer, listener->device, false, &conn, why);

	if (err)
		return err;
	conn->remote_id = message->connect.conn;
	conn->recovery &= message->connect.recovery;
	conn->service_level = message->connect.service_level;
	conn->traffic_class = message->connect.traffic_class;
	conn->receiver.listener = listener;
	rw_list_append(&listener->coming, &conn->receiver.listener_node);
	rw_conn_set_seed(conn, message->connect.seed);

	if (rw_conn_make_ring(conn, conn->members, why))
		rw_conn_fail(conn, NCCL_SYSTEM_ERROR, "%s", why->text);
	else
		send_accept(conn);
	return 0;
}

void rw_on_connect(struct rw_link *link, const struct rw_message *message)
{
	struct rw_message refusal = { .type = RW_MSG_FAIL,
				      .conn = message->connect.conn,
				      .trouble = { true, { RW_NO_MEMORY } } };
	struct rw_listener *listener = rw_table_find(&listeners, message->conn);
	struct rw_peer *peer = rw_peer_get(link);
	int err = -ENOMEM;

	if (peer && (message->connect.wants_ports || !peer->subscribed))
		rw_peer_subscribe(peer);
	if (!listener)
		rw_why_write(&refusal.trouble.why,
			     "it is no longer listening. It may have aborted; see its log.");
	else if (peer)
		err = admit(listener, peer, message, &refusal.trouble.why);

	if (err)
		rw_message_send(link, &refusal);
	if (err && listener) {
		listener->refused = true;
		listener->has_news = true;
	}
	if (peer)
		rw_peer_release(peer);
}

void rw_listener_deliver(struct rw_conn *conn)
{
	struct rw_listener *listener = conn->receiver.listener;

	if (!listener)
		return;
	rw_list_remove(&conn->receiver.listener_node);
	rw_list_append(&listener->ready, &conn->receiver.listener_node);
	listener->has_news = true;
}

/*
 * Up to 2.26, NCCL polls several connects and accepts for one shared comm, and keeps the first of
 * each to return. So accept gives only what connect has given, or the ends could keep different
 * ones.
 */
void rw_on_taken(struct rw_conn *conn, const struct rw_message *message)
{
	(void)message;
	conn->established = true;
	rw_listener_deliver(conn);
}

void rw_listener_forget(struct rw_conn *conn)
{
	if (conn->is_sender)
		return;
	rw_list_remove(&conn->receiver.listener_node);
	conn->receiver.listener = NULL;
}

static struct rw_conn *take_conn(struct rw_list *list)
{
	struct rw_conn *conn;

	if (rw_list_empty(list))
		return NULL;
	conn = rw_container_of(list->next, struct rw_conn, receiver.listener_node);
	rw_listener_forget(conn);
	return conn;
}

nccl_result_t rw_accept(void *listen_comm, void **recv_comm)
{
	struct rw_listener *listener = listen_comm;
	struct rw_conn *conn;

	*recv_comm = NULL;
	if (!listener->has_news)
		return NCCL_SUCCESS;

	rw_loop_lock();
	conn = take_conn(&listener->ready);
	if (!conn)
		listener->refused = false;
	listener->has_news = listener->refused || !rw_list_empty(&listener->ready);
	rw_loop_unlock();

	if (!conn) {
		rw_warn("cannot accept on %s: %s", listener->device->name, RW_NO_MEMORY);
		return NCCL_SYSTEM_ERROR;
	}
	if (!conn->established)
		return rw_conn_give_up(conn);
	*recv_comm = conn;
	return NCCL_SUCCESS;
}

nccl_result_t rw_close_listen(void *listen_comm)
{
	struct rw_listener *listener = listen_comm;
	struct rw_conn *conn;

	if (!listener)
		return NCCL_SUCCESS;

	rw_loop_lock();
	rw_table_remove(&listeners, listener->id);
	while ((conn = take_conn(&listener->ready)) || (conn = take_conn(&listener->coming))) {
		rw_loop_unlock();
		rw_close(conn);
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
