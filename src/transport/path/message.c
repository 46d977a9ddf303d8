#include "transport/path/message.h"

static void code_gid(struct rw_wire *wire, struct rw_gid *gid)
{
	rw_wire_bytes(wire, gid->raw, sizeof(gid->raw));
	rw_wire_u16(wire, &gid->index);
	rw_wire_upto(wire, &gid->roce_version, 2);
}

static void code_status(struct rw_wire *wire, struct rw_port_status *status)
{
	rw_wire_bool(wire, &status->up);
	rw_wire_bool(wire, &status->grh_required);
	rw_wire_upto(wire, &status->link_layer, IBV_LINK_LAYER_ETHERNET);
	rw_wire_upto(wire, &status->mtu, IBV_MTU_4096);
	rw_wire_u16(wire, &status->lid);
	rw_wire_u16(wire, &status->pkey);
	rw_wire_u16(wire, &status->pkey_index);
	rw_wire_u32(wire, &status->speed);
	rw_wire_upto(wire, &status->gid_count, RW_MAX_GIDS);
	for (unsigned i = 0; i < status->gid_count; i++)
		code_gid(wire, &status->gids[i]);
}

static void code_port(struct rw_wire *wire, struct rw_message *message)
{
	struct rw_remote_port *about = &message->port.about;

	rw_wire_upto(wire, &message->port.last_index, RW_MAX_PORTS - 1);
	rw_wire_upto(wire, &message->port.index, message->port.last_index);
	rw_wire_text(wire, about->name, sizeof(about->name));
	code_status(wire, &about->status);
	rw_wire_bool(wire, &about->dead);
	rw_wire_bool(wire, &about->drained);
	rw_wire_u8(wire, &about->nic);
	rw_wire_u8(wire, &about->bond_members);
	rw_wire_u16(wire, (uint16_t *)&about->plane);
	for (unsigned i = 0; i <= message->port.last_index; i++)
		rw_wire_upto(wire, &about->distances[i], RW_DISTANCE_UNKNOWN);
}

static void code_connect(struct rw_wire *wire, struct rw_message *message)
{
	rw_wire_u64(wire, &message->connect.conn);
	rw_wire_u64(wire, &message->connect.seed);
	rw_wire_upto(wire, &message->connect.service_level, RW_MAX_SERVICE_LEVEL);
	rw_wire_u8(wire, &message->connect.traffic_class);
	rw_wire_bool(wire, &message->connect.recovery);
	rw_wire_bool(wire, &message->connect.wants_ports);
}

static void code_accept(struct rw_wire *wire, struct rw_message *message)
{
	rw_wire_u64(wire, &message->accept.conn);
	rw_wire_bool(wire, &message->accept.recovery);
	rw_wire_bool(wire, &message->accept.lends);
	rw_wire_upto(wire, &message->accept.members, RW_MAX_MEMBERS);
	wire->bad |= !message->accept.members || !message->accept.conn;
	for (unsigned i = 0; i < message->accept.members; i++) {
		rw_wire_upto(wire, &message->accept.ports[i], RW_MAX_PORTS - 1);
		rw_wire_u8(wire, &message->accept.nics[i]);
	}
}

static void code_qp(struct rw_wire *wire, struct rw_qp_address *qp)
{
	rw_wire_u32(wire, &qp->qpn);
	rw_wire_u32(wire, &qp->psn);
	code_gid(wire, &qp->gid);
	rw_wire_u16(wire, &qp->lid);
	rw_wire_upto(wire, &qp->link_layer, IBV_LINK_LAYER_ETHERNET);
	rw_wire_upto(wire, &qp->mtu, IBV_MTU_4096);
	rw_wire_u16(wire, &qp->pkey);
	rw_wire_bool(wire, &qp->grh_required);
	rw_wire_bool(wire, &qp->has_ece);
	rw_wire_u32(wire, &qp->ece_vendor);
	rw_wire_u32(wire, &qp->ece_options);
	rw_wire_u32(wire, &qp->ece_mask);
}

static void code_line(struct rw_wire *wire, struct rw_message *message)
{
	rw_wire_u64(wire, &message->line.id);
	code_qp(wire, &message->line.qp);
	rw_wire_u64(wire, &message->line.address);
	rw_wire_u32(wire, &message->line.key);
	rw_wire_upto(wire, &message->line.port, RW_MAX_PORTS - 1);
	code_gid(wire, &message->line.gid);
}

static void code_path_end(struct rw_wire *wire, struct rw_message *message)
{
	code_qp(wire, &message->open.qp);
	rw_wire_u64(wire, &message->open.address);
	rw_wire_u32(wire, &message->open.key);
	rw_wire_u32(wire, &message->open.probe_bytes);
}

static void code_opened(struct rw_wire *wire, struct rw_message *message)
{
	code_path_end(wire, message);
	rw_wire_u64(wire, &message->open.lists);
	rw_wire_u32(wire, &message->open.lists_key);
	rw_wire_u64(wire, &message->open.extents);
	rw_wire_u32(wire, &message->open.extents_key);
}

static void code_open(struct rw_wire *wire, struct rw_message *message)
{
	code_path_end(wire, message);
	rw_wire_upto(wire, &message->open.port, RW_MAX_PORTS - 1);
	rw_wire_upto(wire, &message->open.connecting, RW_WORK_LIKELY_TO_BLOCK);
	rw_wire_bytes(wire, message->open.gid, sizeof(message->open.gid));
	rw_wire_bool(wire, &message->open.borrows);
	rw_wire_bool(wire, &message->open.optional);
	rw_wire_upto(wire, &message->open.from_port, RW_MAX_PORTS - 1);
	rw_wire_text(wire, message->open.port_name, sizeof(message->open.port_name));
}

static void code_keys(struct rw_wire *wire, struct rw_message *message)
{
	struct rw_early_keys *early = &message->keys.early;

	rw_wire_upto(wire, &message->keys.borrowed_slot, RW_BORROWED_SLOTS - 1);
	rw_wire_u32(wire, &early->until);
	rw_wire_u32(wire, &early->granted);
	for (unsigned slot = 0; slot < RW_RING_SLOTS; slot++)
		for (unsigned i = 0; early->granted >> slot & 1 && i < RW_SLOT_BUFFERS; i++)
			rw_wire_u32(wire, &early->keys[slot][i]);
}

static void code_chunks(struct rw_wire *wire, struct rw_message *message)
{
	rw_wire_u32(wire, &message->chunks);
	rw_wire_u32(wire, &message->completed);
	rw_wire_upto(wire, &message->blame, RW_BLAME_KINDS - 1);
}

static void code_close(struct rw_wire *wire, struct rw_message *message)
{
	for (unsigned slot = 0; slot < RW_MAX_PATHS; slot++) {
		rw_wire_u32(wire, &message->close.paths[slot]);
		if (message->close.paths[slot])
			rw_wire_u32(wire, &message->close.chunks[slot]);
	}
}

static void code_trouble(struct rw_wire *wire, struct rw_message *message)
{
	rw_wire_bool(wire, &message->trouble.hard);
	rw_wire_upto(wire, &message->trouble.cause.kind, RW_CAUSE_KINDS - 1);
	rw_wire_u8(wire, &message->trouble.cause.detail);
	rw_wire_text(wire, message->trouble.why.text, sizeof(message->trouble.why.text));
}

static void code_news(struct rw_wire *wire, struct rw_message *message)
{
	struct rw_port_finding *finding = &message->news.finding;

	rw_wire_upto(wire, &message->news.port, RW_MAX_PORTS - 1);
	rw_wire_text(wire, message->news.from_port, sizeof(message->news.from_port));
	rw_wire_upto(wire, &finding->kind, RW_ENTRY_KINDS - 1);
	rw_wire_upto(wire, &finding->trouble, RW_TROUBLES - 1);
	rw_wire_upto(wire, &finding->blame, RW_BLAME_KINDS - 1);
	rw_wire_u64(wire, &finding->duration);
	rw_wire_u64(wire, &finding->age);
	rw_wire_text(wire, finding->text, sizeof(finding->text));
}

static void (*const bodies[RW_MSG_TYPES])(struct rw_wire *wire, struct rw_message *message) = {
	[RW_MSG_PORT] = code_port,        [RW_MSG_CONNECT] = code_connect,
	[RW_MSG_ACCEPT] = code_accept,    [RW_MSG_OPEN] = code_open,
	[RW_MSG_OPENED] = code_opened,    [RW_MSG_REFUSED] = code_trouble,
	[RW_MSG_KEYS] = code_keys,        [RW_MSG_SUSPECT] = code_trouble,
	[RW_MSG_FENCE] = code_chunks,     [RW_MSG_COUNT] = code_chunks,
	[RW_MSG_CLOSE] = code_close,      [RW_MSG_FAIL] = code_trouble,
	[RW_MSG_OFFERED] = code_chunks,   [RW_MSG_LINE_OPEN] = code_line,
	[RW_MSG_LINE_OPENED] = code_line, [RW_MSG_LINE_DROP] = code_line,
	[RW_MSG_NEWS] = code_news,
};

bool rw_message_code(struct rw_wire *wire, struct rw_message *message)
{
	rw_wire_upto(wire, &message->type, RW_MSG_TYPES - 1);
	rw_wire_u64(wire, &message->conn);
	rw_wire_u32(wire, &message->path);
	rw_wire_upto(wire, &message->slot, RW_MAX_PATHS - 1);
	if (bodies[message->type])
		bodies[message->type](wire, message);
	return !wire->bad && (wire->out || wire->used == wire->size);
}

void rw_message_send(struct rw_link *link, struct rw_message *message)
{
	uint8_t bytes[RW_LINK_MAX_MESSAGE];
	struct rw_wire wire = rw_wire_writer(bytes, sizeof(bytes));

	rw_message_code(&wire, message);
	rw_link_send(link, bytes, wire.used);
}

void rw_message_offer(struct rw_link *link, struct rw_message *message)
{
	uint8_t bytes[RW_LINK_MAX_MESSAGE];
	struct rw_wire wire = rw_wire_writer(bytes, sizeof(bytes));

	rw_message_code(&wire, message);
	if (rw_link_has_room(link, wire.used))
		rw_link_send(link, bytes, wire.used);
}
