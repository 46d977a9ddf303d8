#include "transport/path/dispatch.h"

#include "transport/net/connect.h"
#include "transport/path/ending.h"
#include "transport/path/fence.h"
#include "transport/path/opening.h"
#include "transport/path/ports.h"
#include "transport/recovery/health.h"

enum {
	SENDER = 1,
	RECEIVER = 2
};

static const struct handler {
	unsigned recipients;
	void (*of_conn)(struct rw_conn *conn, const struct rw_message *message);
	void (*of_path)(struct rw_path *path, const struct rw_message *message);
} handlers[RW_MSG_TYPES] = {
	[RW_MSG_ACCEPT] = { SENDER, .of_conn = rw_on_accept },
	[RW_MSG_TAKEN] = { RECEIVER, .of_conn = rw_on_taken },
	[RW_MSG_OPEN] = { RECEIVER, .of_conn = rw_on_open },
	[RW_MSG_OPENED] = { SENDER, .of_path = rw_on_opened },
	[RW_MSG_REFUSED] = { SENDER, .of_path = rw_on_refused },
	[RW_MSG_DROP] = { RECEIVER, .of_path = rw_on_drop },
	[RW_MSG_USE] = { RECEIVER, .of_path = rw_on_use },
	[RW_MSG_KEYS] = { SENDER, .of_path = rw_on_keys },
	[RW_MSG_SUSPECT] = { SENDER, .of_path = rw_on_suspect },
	[RW_MSG_QUERY] = { RECEIVER, .of_path = rw_on_query },
	[RW_MSG_ANSWER] = { SENDER, .of_path = rw_on_answer },
	[RW_MSG_FENCE] = { RECEIVER, .of_path = rw_on_fence },
	[RW_MSG_COUNT] = { SENDER, .of_path = rw_on_count },
	[RW_MSG_CLOSE] = { SENDER | RECEIVER, .of_conn = rw_on_close },
	[RW_MSG_FAIL] = { SENDER | RECEIVER, .of_conn = rw_on_fail },
};

/* The sender was closed before it learnt whom to tell. */
static void decline(struct rw_link *link, const struct rw_message *accept)
{
	struct rw_message message;

	memset(&message, 0, sizeof(message));
	message.type = RW_MSG_CLOSE;
	message.conn = accept->accept.conn;
	rw_message_send(link, &message);
}

/* A message about something that has gone crossed with word of its going. */
static void deliver(struct rw_link *link, const struct rw_message *message)
{
	const struct handler *handler = &handlers[message->type];
	struct rw_conn *conn = rw_conn_find(rw_link_user(link), message->conn);
	struct rw_path *path;

	if (!conn || conn->ending ||
	    !(handler->recipients & (conn->is_sender ? SENDER : RECEIVER))) {
		if (message->type == RW_MSG_ACCEPT)
			decline(link, message);
		return;
	}
	if (handler->of_conn) {
		handler->of_conn(conn, message);
		return;
	}
	path = conn->paths[message->slot];
	if (path && path->id == message->path)
		handler->of_path(path, message);
}

static void link_lost(struct rw_link *link, const struct rw_why *why)
{
	struct rw_peer *peer = rw_link_user(link);

	if (!peer)
		return;
	rw_list_for_each(node, &peer->conns)
		rw_conn_left(rw_conn_of_peer_node(node), "", why->text);
}

static void not_understood(struct rw_peer *peer)
{
	rw_list_for_each(node, &peer->conns)
		rw_conn_fail(rw_conn_of_peer_node(node), NCCL_REMOTE_ERROR,
			     "the peer sent a control message that makes no sense. Use one build "
			     "of Railweave on every host.");
}

static void message_came(struct rw_link *link, const uint8_t *data, size_t size)
{
	struct rw_wire wire = rw_wire_reader(data, size);
	struct rw_peer *peer = rw_link_user(link);
	struct rw_message message;

	memset(&message, 0, sizeof(message));
	if (!rw_message_code(&wire, &message)) {
		if (peer)
			not_understood(peer);
	} else if (message.type == RW_MSG_CONNECT) {
		rw_on_connect(link, &message);
	} else if (message.type != RW_MSG_PORT) {
		deliver(link, &message);
	} else if (peer) {
		rw_peer_on_port(peer, &message);
	}
}

const struct rw_link_handler rw_dispatcher = {
	.message = message_came,
	.lost = link_lost,
	.on_rdma_port = rw_address_on_port,
};
