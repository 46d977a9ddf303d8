#include "transport/path/handshake.h"

#include <string.h>

#include "base/random.h"
#include "base/settings.h"

static uint8_t setting_or_class(int setting, int traffic_class, int mask)
{
	return (uint8_t)((setting >= 0 ? setting : RW_MAX(traffic_class, 0)) & mask);
}

void rw_handshake_connect(struct rw_conn *conn, uint64_t listener, int traffic_class)
{
	struct rw_message message = { .type = RW_MSG_CONNECT, .conn = listener };
	struct rw_conn_terms *terms = &conn->terms;

	conn->ring.seed = rw_random();
	terms->recovery = rw_settings.recovery;
	terms->service_level =
		setting_or_class(rw_settings.service_level, traffic_class, RW_MAX_SERVICE_LEVEL);
	terms->traffic_class =
		setting_or_class(rw_settings.traffic_class, traffic_class, UINT8_MAX);

	message.connect.conn = conn->id;
	message.connect.seed = conn->ring.seed;
	message.connect.service_level = terms->service_level;
	message.connect.traffic_class = terms->traffic_class;
	message.connect.recovery = terms->recovery;
	message.connect.wants_ports = rw_peer_must_ask_for_ports(conn->peer);
	rw_message_send(conn->peer->link, &message);
}

static RW_LOOP_LOCKED bool make_ring(struct rw_conn *conn, unsigned receiver_members)
{
	struct rw_ring *ring = &conn->ring;
	size_t slots;

	ring->stride = conn->ops->ring_stride(receiver_members);
	slots = (size_t)ring->stride * RW_RING_SLOTS;
	if (rw_block_alloc(conn->pool->slab, slots + sizeof(rw_ring_lists), &ring->block)) {
		rw_conn_fail(conn, NCCL_SYSTEM_ERROR, RW_CAUSE(NO_MEMORY), RW_NO_MEMORY);
		return false;
	}
	ring->lists = (void *)((char *)ring->block.data + slots);
	return true;
}

void rw_handshake_accept(struct rw_conn *conn, const struct rw_message *connect)
{
	struct rw_message message = { .type = RW_MSG_ACCEPT };

	conn->ring.seed = connect->connect.seed;
	conn->terms = (struct rw_conn_terms){
		.remote_id = connect->connect.conn,
		.recovery = rw_settings.recovery && connect->connect.recovery,
		.service_level = connect->connect.service_level,
		.traffic_class = connect->connect.traffic_class,
	};
	if (!make_ring(conn, conn->members))
		return;

	message.accept.conn = conn->id;
	message.accept.recovery = conn->terms.recovery;
	message.accept.lends = rw_settings.borrow != RW_BORROW_NONE;
	message.accept.members = conn->members;
	for (unsigned i = 0; i < conn->members; i++) {
		message.accept.ports[i] = (uint8_t)conn->device->ports[i]->index;
		message.accept.nics[i] = (uint8_t)conn->keys.nics[i]->index;
	}
	rw_conn_tell(conn, NULL, &message);
	rw_conn_accepted(conn);
}

void rw_handshake_refuse(struct rw_link *link, const struct rw_message *connect,
			 struct rw_cause cause, const char *text)
{
	struct rw_message message = { .type = RW_MSG_FAIL,
				      .conn = connect->connect.conn,
				      .trouble.cause = cause };

	rw_why_write(&message.trouble.why, "%s", text);
	rw_message_send(link, &message);
}

void rw_handshake_on_accept(struct rw_conn *conn, const struct rw_message *accept)
{
	struct rw_conn_terms *terms = &conn->terms;

	if (!rw_conn_in(conn, RW_CONN_CONNECTING))
		return;
	terms->remote_id = accept->accept.conn;
	terms->recovery &= accept->accept.recovery;
	terms->remote_lends = accept->accept.lends;
	terms->remote_members = accept->accept.members;
	memcpy(terms->remote_ports, accept->accept.ports, sizeof(terms->remote_ports));
	memcpy(terms->remote_nics, accept->accept.nics, sizeof(terms->remote_nics));
	if (terms->recovery != rw_settings.recovery)
		rw_info("%s has NCCL_RAILWEAVE_RECOVERY=0, so this connection does not recover.",
			rw_link_name(conn->peer->link));

	for (unsigned i = 0; i < terms->remote_members; i++) {
		if (terms->remote_ports[i] >= conn->peer->port_count) {
			rw_conn_fail(conn, NCCL_SYSTEM_ERROR, RW_CAUSE(NO_MEMORY),
				     "cannot keep the peer's list of ports: %s", RW_NO_MEMORY);
			return;
		}
	}
	rw_pair_members(conn, &terms->home);
	if (make_ring(conn, terms->remote_members))
		rw_conn_accepted(conn);
}

/*
 * Up to 2.26, NCCL polls several connects and accepts for one shared comm, and keeps the first of
 * each to return. So accept gives only what connect has given, or the ends could keep different
 * ones.
 */
void rw_handshake_taken(struct rw_conn *conn)
{
	rw_conn_tell(conn, NULL, &(struct rw_message){ .type = RW_MSG_TAKEN });
}
