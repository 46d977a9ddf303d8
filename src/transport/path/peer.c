#include "transport/path/peer.h"

#include <stdlib.h>

#include "transport/path/ports.h"
#include "transport/recovery/health.h"

struct rw_list rw_peers = RW_LIST_INIT(rw_peers);

struct rw_peer *rw_peer_get(struct rw_link *link)
{
	struct rw_peer *peer = rw_link_user(link);

	if (!peer) {
		peer = calloc(1, sizeof(*peer));
		if (!peer)
			return NULL;
		peer->link = link;
		rw_list_init(&peer->conns);
		rw_list_append(&rw_peers, &peer->node);
		rw_link_hold(link);
		rw_link_set_user(link, peer);
	}
	peer->refs++;
	return peer;
}

void rw_peer_drop_link(struct rw_peer *peer)
{
	if (!peer->link)
		return;
	rw_link_set_user(peer->link, NULL);
	rw_link_release(peer->link);
	peer->link = NULL;
}

void rw_peer_release(struct rw_peer *peer)
{
	if (--peer->refs)
		return;

	for (unsigned i = 0; i < rw_port_count() * peer->port_count; i++)
		free(peer->pairs[i]);
	rw_peer_drop_link(peer);
	rw_list_remove(&peer->node);
	free(peer->pairs);
	free(peer->ports);
	free(peer);
}

void rw_peer_announce(struct rw_peer *peer, const struct rw_port *port)
{
	struct rw_message message = { .type = RW_MSG_PORT };
	struct rw_remote_port *about = &message.port.about;

	if (!peer->subscribed || !peer->link)
		return;
	message.port.index = (uint8_t)port->index;
	message.port.last_index = (uint8_t)(rw_port_count() - 1);
	memcpy(about->name, port->name, sizeof(about->name));
	about->status = *rw_local_status(port->index);
	about->dead = port->nic->dead;
	about->bond_members = (uint8_t)port->bond_members;
	for (unsigned i = 0; i < rw_port_count(); i++)
		about->distances[i] = (uint8_t)rw_port_distance(port, rw_port_at(i));
	rw_message_send(peer->link, &message);
}

void rw_peer_subscribe(struct rw_peer *peer)
{
	peer->subscribed = true;
	for (unsigned i = 0; i < rw_port_count(); i++)
		rw_peer_announce(peer, rw_port_at(i));
}

static bool make_port_table(struct rw_peer *peer, unsigned count)
{
	peer->ports = calloc(count, sizeof(*peer->ports));
	peer->pairs = calloc((size_t)count * rw_port_count(), sizeof(struct rw_port_pair *));
	if (peer->ports && peer->pairs) {
		peer->port_count = count;
		return true;
	}
	free(peer->ports);
	free(peer->pairs);
	peer->ports = NULL;
	peer->pairs = NULL;
	peer->asked_for_ports = false;
	return false;
}

void rw_peer_on_port(struct rw_peer *peer, const struct rw_message *message)
{
	unsigned index = message->port.index, count = message->port.last_index + 1U;
	struct rw_port_status old;

	/* The table starts with the first port of a whole list, never with a later change. */
	if (!peer->ports && (index || !make_port_table(peer, count)))
		return;
	if (count != peer->port_count)
		return;

	old = peer->ports[index].status;
	peer->ports[index] = message->port.about;
	rw_remote_port_changed(peer, index, &old);
}

void rw_peer_wake(struct rw_peer *peer)
{
	rw_list_for_each(node, &peer->conns) {
		struct rw_conn *conn = rw_conn_of_peer_node(node);

		if (!conn->is_sender)
			continue;
		rw_conn_lock(conn);
		if (conn->busy && conn->unsettled)
			rw_conn_wake(conn);
		rw_conn_unlock(conn);
	}
}
