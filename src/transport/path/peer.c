#include "transport/path/peer.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/settings.h"
#include "transport/path/observer.h"
#include "transport/path/ports.h"

/* Connections with one peer fail one after another, as they are used, and the first says why. */
#define SAME_FAILURE_TIME (600 * RW_SEC)

static struct rw_work distances;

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
		rw_list_init(&peer->lifelines);
		rw_list_append(&rw_peers, &peer->node);
		rw_link_hold(link);
		rw_link_set_user(link, peer);
	}
	peer->refs++;
	return peer;
}

void rw_peer_add_conn(struct rw_peer *peer, struct rw_conn *conn)
{
	peer->refs++;
	peer->failed_at = peer->recorded_causes = 0; /* a new connection's failure is news */
	rw_list_append(&peer->conns, &conn->peer_node);
}

static RW_LOOP_LOCKED void drop_link(struct rw_peer *peer)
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
	drop_link(peer);
	rw_list_remove(&peer->node);
	free(peer->pairs);
	free(peer->ports);
	free(peer);
}

void rw_peers_start(void)
{
	distances.run = NULL;
}

void rw_peers_drop_links(void)
{
	rw_list_for_each(node, &rw_peers)
		drop_link(rw_container_of(node, struct rw_peer, node));
}

bool rw_peer_must_ask_for_ports(struct rw_peer *peer)
{
	bool first = !peer->asked_for_ports;

	peer->asked_for_ports = true;
	return first;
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
	about->drained = rw_local_drained(port->index);
	about->nic = (uint8_t)port->nic->index;
	about->bond_members = (uint8_t)port->bond_members;
	about->plane = port->plane;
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
	struct rw_remote_port old;

	/* The table starts with the first port of a whole list, never with a later change. */
	if (!peer->ports && (index || !make_port_table(peer, count)))
		return;
	if (count != peer->port_count)
		return;

	old = peer->ports[index];
	peer->ports[index] = message->port.about;
	rw_observer->remote_port_read(peer, index, &old.status);
	if (old.drained != message->port.about.drained)
		rw_observer->remote_drain_changed(peer);
}

static void load_distances(struct rw_work *work)
{
	(void)work;
	rw_topology_load();
}

static RW_LOOP_LOCKED void distances_loaded(struct rw_work *work)
{
	(void)work;
	rw_list_for_each(node, &rw_peers) {
		struct rw_peer *peer = rw_container_of(node, struct rw_peer, node);

		if (peer->subscribed)
			rw_peer_subscribe(peer);
	}
}

void rw_peers_want_distances(void)
{
	if (distances.run || rw_port_count() == 1 || !rw_settings.recovery)
		return;
	distances = (struct rw_work){ .run = load_distances, .done = distances_loaded };
	rw_work_submit(&distances);
}

bool rw_peer_failure_is_news(struct rw_peer *peer, struct rw_cause cause)
{
	const struct rw_cause *last = &peer->last_cause;
	uint64_t now = rw_now();
	bool repeated = peer->failed_at && now < peer->failed_at + SAME_FAILURE_TIME &&
			last->kind == cause.kind && last->detail == cause.detail &&
			last->at_peer == cause.at_peer;

	peer->failed_at = now;
	peer->last_cause = cause;
	return !repeated;
}
