/* Addresses: which port a queue pair's address leads to, and whose packets it accepts. */
#include <errno.h>
#include <string.h>

#include "sim/engine/model.h"

#define FULL_MEMBER 0x8000

static bool is_present(const struct sim_port *port, const struct sim_gid *gid)
{
	if (port->lost[gid - port->gids])
		return false;
	return !port->unaddressed || gid->type == SIM_GID_IB || sim_gid_is_link_local(gid->raw);
}

const struct sim_gid *sim_port_gid(const struct sim_port *port, uint32_t index)
{
	for (uint32_t i = 0; i < port->spec->gid_count; i++) {
		if (port->gids[i].index == index)
			return is_present(port, &port->gids[i]) ? &port->gids[i] : NULL;
	}
	return NULL;
}

static bool has_address(const struct sim_port *port, const uint8_t raw[16])
{
	for (uint32_t i = 0; i < port->spec->gid_count; i++) {
		if (!memcmp(port->gids[i].raw, raw, 16) && is_present(port, &port->gids[i]))
			return true;
	}
	return false;
}

bool sim_port_holds(const struct sim_port *port, const struct sim_gid *gid)
{
	const struct sim_gid *now = sim_port_gid(port, gid->index);

	return now && now->type == gid->type && !memcmp(now->raw, gid->raw, 16);
}

static const struct sim_switch_spec *switch_of(const struct sim_port *port)
{
	return port->spec->attached == SIM_NONE
		       ? NULL
		       : &port->engine->spec->switches[port->spec->attached];
}

static bool can_reach(const struct sim_port *from, const struct sim_port *to, bool routed)
{
	const struct sim_switch_spec *near = switch_of(from), *far = switch_of(to);

	if (from == to)
		return true;
	if (!near || !far || from->spec->link != to->spec->link)
		return false;
	return routed ? near->router != SIM_NONE && near->router == far->router
		      : near->network == far->network;
}

/* Within an InfiniBand subnet the LID decides. */
static bool answers_to(const struct sim_port *port, const struct ibv_ah_attr *ah,
		       const struct sim_gid *source)
{
	if (ah->is_global && !has_address(port, ah->grh.dgid.raw))
		return false;
	if (port->spec->link != SIM_LINK_IB)
		return true;
	if (port->spec->gid_count && source->prefix && !sim_in_subnet(source, port->gids[0].raw))
		return ah->is_global;
	return port->lid == ah->dlid;
}

static struct sim_port *find_peer(struct sim_port *from, const struct ibv_ah_attr *ah,
				  const struct sim_gid *source)
{
	struct sim_engine *engine = from->engine;
	bool routed = ah->is_global && !sim_in_subnet(source, ah->grh.dgid.raw) &&
		      !(source->type != SIM_GID_IB && sim_gid_is_link_local(ah->grh.dgid.raw));

	if (answers_to(from, ah, source))
		return from;
	if (routed && (source->type == SIM_GID_V1 || ah->grh.hop_limit < 2 ||
		       (source->type == SIM_GID_V2 && sim_gid_is_link_local(source->raw))))
		return NULL;
	for (uint32_t i = 0; i < engine->spec->port_count; i++) {
		struct sim_port *port = &engine->ports[i];

		if (can_reach(from, port, routed) && answers_to(port, ah, source))
			return port;
	}
	return NULL;
}

/* As Linux derives it. */
static uint32_t udp_source_port(uint32_t flow_label, uint32_t local_qpn, uint32_t remote_qpn)
{
	if (!flow_label) {
		uint64_t product = (uint64_t)local_qpn * remote_qpn;

		product ^= product >> 20;
		product ^= product >> 40;
		flow_label = product & 0xfffff;
	}
	return 0xc000 | ((flow_label & 0x3fff) ^ flow_label >> 14);
}

/* InfiniBand routes by destination alone. */
static uint32_t pick_uplink(const struct sim_qp *qp, const struct ibv_qp_attr *attr,
			    const struct sim_port *peer)
{
	const struct sim_switch_spec *near = switch_of(qp->port), *far = switch_of(peer);
	struct sim_engine *engine = qp->engine;
	uint64_t flow = (uint64_t)(peer - engine->ports);

	if (near == far || !near->uplinks)
		return SIM_NONE;
	if (peer->spec->link != SIM_LINK_IB)
		flow |= (uint64_t)(qp->port - engine->ports) << 16 |
			(uint64_t)udp_source_port(attr->ah_attr.grh.flow_label, qp->number,
						  attr->dest_qp_num)
				<< 32;
	return (uint32_t)(sim_mix(flow ^ sim_mix(engine->spec->seed)) % near->uplinks);
}

int sim_route_find(struct sim_qp *qp, const struct ibv_qp_attr *attr, struct sim_route *out)
{
	const struct ibv_ah_attr *ah = &attr->ah_attr;
	struct sim_context *context = qp->object.context;
	bool ib = qp->port->spec->link == SIM_LINK_IB;
	const struct sim_gid *source =
		sim_port_gid(qp->port, ah->is_global ? ah->grh.sgid_index : 0);
	struct sim_route route = { .uplink = SIM_NONE };

	if (!ah->is_global && (!ib || qp->port->spec->grh))
		return sim_violation(context->process, context,
				     "this port needs a GRH, but ah_attr.is_global is 0");
	if (ah->is_global && !source)
		return ah->grh.sgid_index < qp->port->spec->gid_table ? ENODEV : EINVAL;
	if (source)
		route.source = *source;
	if (!ib && sim_gid_is_ipv4(route.source.raw) != sim_gid_is_ipv4(ah->grh.dgid.raw))
		return EINVAL;
	route.peer = find_peer(qp->port, ah, &route.source);
	if (!ib && route.peer != qp->port &&
	    (!route.peer || !sim_port_is_up(route.peer) || !sim_port_is_up(qp->port)))
		return ETIMEDOUT;
	if (route.peer)
		route.uplink = pick_uplink(qp, attr, route.peer);
	*out = route;
	return 0;
}

/* A queue pair is tied to the slot of its GID, not to the address in it. */
bool sim_route_holds(const struct sim_qp *qp)
{
	const struct ibv_ah_attr *ah = &qp->attr.ah_attr;

	return qp->route.peer && (!ah->is_global || sim_port_holds(qp->port, &qp->route.source)) &&
	       answers_to(qp->route.peer, ah, &qp->route.source);
}

static bool pkeys_match(uint16_t a, uint16_t b)
{
	return ((a | b) & FULL_MEMBER) && (a & ~FULL_MEMBER) && !((a ^ b) & ~FULL_MEMBER);
}

bool sim_route_accepts(const struct sim_qp *qp, const struct sim_packet *packet)
{
	if (qp->port != packet->to || qp->route.peer != packet->from || !sim_route_holds(qp) ||
	    !pkeys_match(packet->pkey, qp->port->spec->pkeys[qp->attr.pkey_index]))
		return false;
	return qp->port->spec->link == SIM_LINK_IB ||
	       (packet->source.type == qp->route.source.type &&
		!memcmp(packet->source.raw, qp->attr.ah_attr.grh.dgid.raw, 16));
}
