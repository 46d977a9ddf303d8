/*
 * The link model. A burst occupies each link on its route (the sender's port, an uplink up and
 * down, the receiver's port) for its size at that link's rate, first come first served, and
 * arrives one latency after the last of them has carried it. Nothing is lost to congestion: each
 * queue pair's window bounds the queues. Acknowledgements take the latency and no bandwidth.
 */
#include <string.h>

#include "sim/engine/model.h"

/* For each packet: preamble, gap, Ethernet, IPv4, UDP, BTH and both checksums; or LRH to VCRC. */
#define ROCE_OVERHEAD 82
#define IB_OVERHEAD 26

#define MAX_BURST (256U << 10)
#define BURST_TIME SIM_US
#define REAL_BURST_TIME (250 * SIM_US) /* each burst wakes the server */
#define WINDOW_BURSTS 4

static const struct sim_switch_spec *switch_of(const struct sim_port *port)
{
	return &port->engine->spec->switches[port->spec->attached];
}

static bool crosses_spine(const struct sim_qp *qp)
{
	return qp->route.peer && qp->route.uplink != SIM_NONE;
}

static uint64_t latency_of(const struct sim_qp *qp)
{
	return qp->engine->spec->cost.latency * (crosses_spine(qp) ? 2 : 1);
}

static uint64_t bytes_within(const struct sim_qp *qp, uint64_t time)
{
	uint64_t rate = qp->port->rate;

	if (qp->route.peer)
		rate = sim_min(rate, qp->route.peer->rate);
	if (crosses_spine(qp))
		rate = sim_min(rate, switch_of(qp->port)->uplink_rate);
	return (uint64_t)((double)rate * (double)time / 8e9);
}

static uint64_t full_burst(const struct sim_qp *qp)
{
	bool real = qp->object.context->process->arena;
	uint64_t bytes = bytes_within(qp, real ? REAL_BURST_TIME : BURST_TIME);

	return sim_max(sim_qp_mtu(qp), sim_min(bytes, MAX_BURST));
}

/* Bursts shrink as a fault that waits for bytes comes near, so that it can cut a message. */
uint32_t sim_burst_size(struct sim_qp *qp)
{
	uint64_t bytes = sim_min(full_burst(qp), sim_faults_bytes_left(qp->port) / 16);
	uint64_t packets;

	if (qp->route.peer)
		bytes = sim_min(bytes, sim_faults_bytes_left(qp->route.peer) / 16);
	packets = sim_max(1, bytes / sim_qp_mtu(qp));
	if (qp->engine->spec->reorder)
		packets = 1 + sim_below(qp->engine, packets);
	return (uint32_t)packets * sim_qp_mtu(qp);
}

uint64_t sim_window(const struct sim_qp *qp)
{
	return sim_max(WINDOW_BURSTS * full_burst(qp), bytes_within(qp, 4 * latency_of(qp)));
}

static void deliver(const struct sim_packet *packet)
{
	struct sim_port *port = packet->to;
	struct sim_qp *qp = sim_qp_find(port->nic, packet->dest_qpn);

	if (qp && qp->life > packet->lives) {
		port->counters.packets_strayed++;
		port->engine->counters.packets_strayed++;
	}
	if (!qp || qp->object.context->process->gone ||
	    (qp->attr.qp_state != IBV_QPS_RTR && qp->attr.qp_state != IBV_QPS_RTS) ||
	    !sim_route_accepts(qp, packet)) {
		port->counters.packets_dropped++;
		port->engine->counters.packets_dropped++;
	} else if (packet->kind == SIM_REQUEST) {
		sim_responder_receive(qp, packet);
	} else if (qp->attr.qp_state == IBV_QPS_RTS) {
		sim_requester_receive(qp, packet);
	}
}

static void count_drop(const struct sim_packet *packet)
{
	packet->from->counters.packets_dropped++;
	packet->from->engine->counters.packets_dropped++;
}

static void drop(struct sim_packet *packet)
{
	count_drop(packet);
	free(packet);
}

static bool asks_to_read(const struct sim_packet *packet)
{
	return packet->kind == SIM_REQUEST && sim_fetches(packet->opcode);
}

/* The packets of a burst from first up to end. */
static void deliver_part(const struct sim_packet *burst, uint32_t first, uint32_t end)
{
	uint32_t skip = first * burst->mtu;
	uint32_t size = (uint32_t)sim_min((uint64_t)end * burst->mtu, burst->size) - skip;
	struct sim_packet *part = sim_must(malloc(sizeof(*part) + (burst->has_data ? size : 0)));

	*part = *burst;
	part->psn = (burst->psn + first) & SIM_PSN_MASK;
	part->offset += skip;
	part->size = size;
	if (burst->has_data)
		memcpy(part->data, burst->data + skip, size);
	deliver(part);
	free(part);
}

/* Each packet takes its own chance, so the loss does not depend on the size of a burst. */
static void deliver_survivors(const struct sim_packet *burst)
{
	uint32_t count = asks_to_read(burst) ? 1 : sim_packet_count(burst->size, burst->mtu);
	uint32_t first = 0;

	for (uint32_t i = 0; i < count; i++) {
		if (!sim_faults_lose_one(burst))
			continue;
		count_drop(burst);
		if (first < i)
			deliver_part(burst, first, i);
		first = i + 1;
	}
	if (!first)
		deliver(burst);
	else if (first < count)
		deliver_part(burst, first, count);
}

static void arrive(struct sim_timer *timer)
{
	struct sim_packet *packet = SIM_CONTAINER(timer, struct sim_packet, arrival);
	enum sim_fate fate = SIM_PASSES;

	TAILQ_REMOVE(&packet->from->engine->packets, packet, link);
	if (!sim_port_is_up(packet->to) ||
	    (!packet->released && !packet->outlives_sender && !sim_port_is_up(packet->from)))
		fate = SIM_DROPPED;
	else if (!packet->released)
		fate = sim_faults_filter(packet);
	if (fate == SIM_DROPPED) {
		drop(packet);
	} else if (fate == SIM_PASSES) {
		if (!packet->released && sim_faults_thin_out(packet))
			deliver_survivors(packet);
		else
			deliver(packet);
		free(packet);
	}
}

/* size is the payload that it carries of a message of this length. */
struct sim_packet *sim_packet_new(struct sim_qp *qp, enum sim_packet_kind kind, uint32_t psn,
				  uint32_t length, uint32_t size)
{
	bool has_data = size && length <= qp->engine->spec->copy_limit;
	struct sim_packet *packet = sim_must(malloc(sizeof(*packet) + (has_data ? size : 0)));

	*packet = (struct sim_packet){ .arrival = { .fire = arrive, .traffic = true },
				       .from = qp->port,
				       .to = qp->route.peer,
				       .source = qp->route.source,
				       .sender = qp->object.handle,
				       .sender_life = qp->life,
				       .lives = qp->engine->lives,
				       .dest_qpn = qp->attr.dest_qp_num,
				       .psn = psn & SIM_PSN_MASK,
				       .mtu = sim_qp_mtu(qp),
				       .pkey = qp->port->spec->pkeys[qp->attr.pkey_index],
				       .kind = (uint8_t)kind,
				       .ooo_recv = qp->made.ooo_recv,
				       .length = length,
				       .size = size,
				       .has_data = has_data };
	return packet;
}

static double later_of(double a, double b)
{
	return a > b ? a : b;
}

static double occupy(double *free_at, double start, double bits, uint64_t rate)
{
	*free_at = later_of(*free_at, start) + bits * 1e9 / (double)rate;
	return *free_at;
}

static double cross_spine(const struct sim_qp *qp, double start, double bits)
{
	struct sim_uplink **uplinks = qp->engine->uplinks;
	const struct sim_port *peer = qp->route.peer;
	const struct sim_switch_spec *far = switch_of(peer);
	double end = occupy(&uplinks[qp->port->spec->attached][qp->route.uplink].up_free, start,
			    bits, switch_of(qp->port)->uplink_rate);

	if (!far->uplinks)
		return end;
	return later_of(
		end,
		occupy(&uplinks[peer->spec->attached][qp->route.uplink % far->uplinks].down_free,
		       start, bits, far->uplink_rate));
}

/* Returns when the last link has carried it. One that is lost still takes the sender's time. */
static uint64_t carry(struct sim_qp *qp, const struct sim_packet *packet, uint32_t payload,
		      bool lost)
{
	uint32_t overhead = qp->port->spec->link == SIM_LINK_IB ? IB_OVERHEAD : ROCE_OVERHEAD;
	double bits = 8.0 * (payload + overhead * sim_packet_count(payload, packet->mtu));
	struct sim_lane *lane = &qp->port->lanes[qp->lane];
	double start = later_of(lane->tx_free, (double)qp->engine->now);
	double end = occupy(&lane->tx_free, start, bits, qp->port->rate);
	const struct sim_qp *receiver;

	/* What a port writes to itself shares its way in with what arrives. A flush costs nothing.
	 */
	if (lost || (packet->to == qp->port && (packet->kind != SIM_REQUEST || !payload)))
		return (uint64_t)end;
	if (crosses_spine(qp))
		end = later_of(end, cross_spine(qp, start, bits));
	receiver = sim_qp_find(packet->to->nic, packet->dest_qpn);
	lane = &packet->to->lanes[receiver && receiver->port == packet->to ? receiver->lane : 0];
	return (uint64_t)later_of(end, occupy(&lane->rx_free, start, bits, packet->to->rate));
}

static bool fits_switches(const struct sim_packet *packet, uint32_t payload)
{
	return packet->to == packet->from ||
	       sim_min(payload, packet->mtu) <=
		       sim_min(switch_of(packet->from)->mtu, switch_of(packet->to)->mtu);
}

void sim_packet_send(struct sim_qp *qp, struct sim_packet *packet)
{
	struct sim_engine *engine = qp->engine;
	uint32_t payload = asks_to_read(packet) ? 0 : packet->size;
	bool lost = !sim_port_is_up(qp->port) || qp->object.context->process->gone ||
		    !sim_route_holds(qp) || !fits_switches(packet, payload);
	uint64_t arrival = packet->kind < SIM_ACK ? carry(qp, packet, payload, lost) : engine->now;

	if (lost) {
		drop(packet);
		return;
	}
	qp->bytes_sent += payload;
	SIM_QP_TALLY(qp, bytes_sent, payload);
	arrival += latency_of(qp) + sim_jitter(engine);

	/* Requests stay in order, and so do answers, but neither waits for the other. */
	if (packet->kind == SIM_REQUEST)
		arrival = qp->last_request = sim_max(arrival, qp->last_request);
	else
		arrival = qp->last_answer = sim_max(arrival, qp->last_answer);
	TAILQ_INSERT_TAIL(&engine->packets, packet, link);
	sim_schedule(engine, &packet->arrival, arrival);
}

void sim_packets_free(struct sim_packet_list *packets)
{
	for (struct sim_packet *next, *packet = TAILQ_FIRST(packets); packet; packet = next) {
		next = TAILQ_NEXT(packet, link);
		free(packet);
	}
}
