#include "transport/net/listener.h"

void rw_listener_add(struct rw_listener *listener, struct rw_comm *comm)
{
	struct rw_recv_comm *receiver;

	if (!comm) {
		listener->refused = true;
		listener->has_news = true;
		return;
	}
	receiver = rw_receiver_of(&comm->conn);
	receiver->listener = listener;
	rw_list_append(&listener->coming, &receiver->listener_node);
}

void rw_listener_conn_changed(struct rw_conn *conn)
{
	struct rw_recv_comm *receiver = rw_receiver_of(conn);
	struct rw_listener *listener = receiver->listener;

	if (!listener || receiver->comm.connected ||
	    !rw_conn_in(conn, RW_CONN_ESTABLISHED | RW_CONN_LEFT | RW_CONN_FAILED))
		return;
	receiver->comm.connected = rw_conn_in(conn, RW_CONN_ESTABLISHED);
	rw_list_remove(&receiver->listener_node);
	rw_list_append(&listener->ready, &receiver->listener_node);
	listener->has_news = true;
}

static RW_LOOP_LOCKED struct rw_comm *take(struct rw_list *list)
{
	struct rw_list *node = rw_list_pop(list);
	struct rw_recv_comm *receiver;

	if (!node)
		return NULL;
	receiver = rw_container_of(node, struct rw_recv_comm, listener_node);
	receiver->listener = NULL;
	return &receiver->comm;
}

struct rw_comm *rw_listener_take_news(struct rw_listener *listener)
{
	struct rw_comm *comm = take(&listener->ready);

	if (!comm)
		listener->refused = false;
	listener->has_news = listener->refused || !rw_list_empty(&listener->ready);
	return comm;
}

struct rw_comm *rw_listener_take_any(struct rw_listener *listener)
{
	struct rw_comm *comm = take(&listener->ready);

	return comm ? comm : take(&listener->coming);
}
