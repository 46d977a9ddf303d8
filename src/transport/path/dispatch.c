#include "transport/path/dispatch.h"

#include <string.h>

#include "transport/path/close.h"
#include "transport/path/fence.h"
#include "transport/path/handshake.h"
#include "transport/path/lifeline.h"
#include "transport/path/observer.h"
#include "transport/path/ports.h"

static rw_connect_handler *connect_handler;

static RW_LOOP_LOCKED void on_taken(struct rw_conn *conn, const struct rw_message *message)
{
	(void)message;
	rw_conn_establish(conn);
}

static RW_LOOP_LOCKED void on_offered(struct rw_conn *conn, const struct rw_message *message)
{
	rw_observer->offered(conn, message->chunks);
}

static RW_LOOP_LOCKED void on_refused(struct rw_path *path, const struct rw_message *message)
{
	rw_path_hear(path, message->trouble.hard ? RW_EV_REFUSED_HARD : RW_EV_REFUSED, message);
}

static RW_LOOP_LOCKED void on_suspect(struct rw_path *path, const struct rw_message *message)
{
	if (rw_path_in(path, RW_PATHS_CARRYING))
		rw_observer->path_suspected(path, message);
}

static RW_LOOP_LOCKED void on_query(struct rw_path *path, const struct rw_message *message)
{
	(void)message;
	rw_path_tell(path, RW_MSG_ANSWER);
}

static RW_LOOP_LOCKED void on_answer(struct rw_path *path, const struct rw_message *message)
{
	(void)message;
	rw_fence_answered(path);
	if (rw_path_in(path, RW_PATHS_CARRYING))
		rw_observer->path_answered(path);
}

static RW_LOOP_LOCKED void on_fence(struct rw_path *path, const struct rw_message *message)
{
	path->blame = message->blame;
	rw_path_hear(path, RW_EV_FENCE, message);
}

static const struct handler {
	unsigned recipients;
	enum rw_path_event event;
	void (*of_conn)(struct rw_conn *conn, const struct rw_message *message);
	void (*of_path)(struct rw_path *path, const struct rw_message *message);
} handlers[RW_MSG_TYPES] = {
	[RW_MSG_ACCEPT] = { RW_SENDER, .of_conn = rw_handshake_on_accept },
	[RW_MSG_TAKEN] = { RW_RECEIVER, .of_conn = on_taken },
	[RW_MSG_OPEN] = { RW_RECEIVER, .of_conn = rw_path_admit },
	[RW_MSG_OPENED] = { RW_SENDER, .event = RW_EV_OPENED },
	[RW_MSG_REFUSED] = { RW_SENDER, .of_path = on_refused },
	[RW_MSG_DROP] = { RW_RECEIVER, .event = RW_EV_DROP },
	[RW_MSG_USE] = { RW_RECEIVER, .event = RW_EV_USE },
	[RW_MSG_KEYS] = { RW_SENDER, .event = RW_EV_KEYS },
	[RW_MSG_SUSPECT] = { RW_SENDER, .of_path = on_suspect },
	[RW_MSG_QUERY] = { RW_RECEIVER, .of_path = on_query },
	[RW_MSG_ANSWER] = { RW_SENDER, .of_path = on_answer },
	[RW_MSG_FENCE] = { RW_RECEIVER, .of_path = on_fence },
	[RW_MSG_COUNT] = { RW_SENDER, .event = RW_EV_COUNT },
	[RW_MSG_CLOSE] = { RW_SENDER | RW_RECEIVER, .of_conn = rw_conn_on_close },
	[RW_MSG_FAIL] = { RW_SENDER | RW_RECEIVER, .of_conn = rw_conn_on_fail },
	[RW_MSG_OFFERED] = { RW_SENDER, .of_conn = on_offered },
};

/* The sender was closed before it learnt whom to tell. */
static RW_LOOP_LOCKED void decline(struct rw_link *link, const struct rw_message *accept)
{
	struct rw_message message;

	memset(&message, 0, sizeof(message));
	message.type = RW_MSG_CLOSE;
	message.conn = accept->accept.conn;
	rw_message_send(link, &message);
}

/* A message about something that has gone crossed with word of its going. */
static RW_LOOP_LOCKED void deliver(struct rw_link *link, const struct rw_message *message)
{
	const struct handler *handler = &handlers[message->type];
	struct rw_conn *conn = rw_conn_find(rw_link_user(link), message->conn);
	struct rw_path *path;

	if (!conn || !rw_conn_in(conn, RW_CONNS_RUNNING) ||
	    !(handler->recipients & conn->ops->role)) {
		if (message->type == RW_MSG_ACCEPT)
			decline(link, message);
		return;
	}
	if (handler->of_conn) {
		handler->of_conn(conn, message);
		return;
	}
	path = conn->paths[message->slot];
	if (!path || path->id != message->path)
		return;
	if (handler->of_path)
		handler->of_path(path, message);
	else
		rw_path_hear(path, handler->event, message);
}

/* A connection that is established goes on for as long as its QPs answer. */
static RW_LOOP_LOCKED void link_lost(struct rw_link *link, const struct rw_why *why)
{
	struct rw_peer *peer = rw_link_user(link);

	if (!peer)
		return;
	rw_list_for_each(node, &peer->conns) {
		struct rw_conn *conn = rw_conn_of_peer_node(node);

		if (rw_conn_in(conn, RW_CONNS_NEW))
			rw_conn_peer_left(conn, RW_CAUSE(PEER_GONE), why, 0);
	}
}

static RW_LOOP_LOCKED void not_understood(struct rw_peer *peer)
{
	rw_list_for_each(node, &peer->conns)
		rw_conn_fail(rw_conn_of_peer_node(node), NCCL_REMOTE_ERROR, RW_CAUSE(BAD_MESSAGE),
			     "the peer sent a control message that makes no sense. Use one build "
			     "of Railweave on every host.");
}

static RW_LOOP_LOCKED void message_came(struct rw_link *link, const uint8_t *data, size_t size)
{
	struct rw_wire wire = rw_wire_reader(data, size);
	struct rw_peer *peer = rw_link_user(link);
	struct rw_message message;

	memset(&message, 0, sizeof(message));
	if (!rw_message_code(&wire, &message)) {
		if (peer)
			not_understood(peer);
	} else if (message.type == RW_MSG_CONNECT) {
		connect_handler(link, &message);
	} else if (message.type >= RW_MSG_LINE_OPEN) {
		rw_lifeline_hear(link, peer, &message);
	} else if (message.type != RW_MSG_PORT && message.type != RW_MSG_NEWS) {
		deliver(link, &message);
	} else if (peer) {
		(message.type == RW_MSG_PORT ? rw_peer_on_port : rw_observer->news)(peer, &message);
	}
}

int rw_dispatch_start(rw_connect_handler *on_connect, struct rw_why *why)
{
	static const struct rw_link_handler handler = {
		.message = message_came,
		.lost = link_lost,
		.on_rdma_port = rw_address_on_port,
	};

	connect_handler = on_connect;
	return rw_links_start(&handler, why);
}
