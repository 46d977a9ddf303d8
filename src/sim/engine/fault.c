/* When faults fire and end, and what those in force do to packets. */
#include "sim/engine/model.h"

struct sim_fault {
	struct sim_fault_spec spec;
	struct sim_engine *engine;
	struct sim_port *port, *peer;
	TAILQ_ENTRY(sim_fault) link, trigger, filter;
	struct sim_timer start, end;
	uint64_t bytes_left;
	bool filtering;
	struct sim_packet_list held;
};

static void add_filter(struct sim_fault *fault)
{
	if (!fault->filtering)
		TAILQ_INSERT_TAIL(&fault->port->filters, fault, filter);
	fault->filtering = true;
}

static void lift_filter(struct sim_fault *fault)
{
	struct sim_engine *engine = fault->engine;
	struct sim_packet *packet;

	if (fault->filtering)
		TAILQ_REMOVE(&fault->port->filters, fault, filter);
	fault->filtering = false;
	while ((packet = TAILQ_FIRST(&fault->held))) {
		TAILQ_REMOVE(&fault->held, packet, link);
		TAILQ_INSERT_TAIL(&engine->packets, packet, link);
		packet->released = true;
		sim_schedule(engine, &packet->arrival, engine->now);
	}
}

static void set_scale(struct sim_engine *engine, uint64_t scale)
{
	if (engine->host.set_scale)
		engine->host.set_scale(engine->host.arg, scale);
}

static void apply(struct sim_fault *fault)
{
	const struct sim_fault_spec *spec = &fault->spec;
	struct sim_port *port = fault->port;

	switch (spec->kind) {
	case SIM_FAULT_DOWN:
		sim_link_down(port, spec);
		break;
	case SIM_FAULT_UP:
		sim_link_up(port, spec);
		break;
	case SIM_FAULT_UNADDRESS:
		if (spec->gid)
			sim_port_lose_address(port, spec->gid, spec->events);
		else
			sim_port_unaddress(port, spec->events);
		break;
	case SIM_FAULT_ADDRESS:
		sim_port_address(port, spec);
		break;
	case SIM_FAULT_RATE:
		port->rate = spec->value;
		break;
	case SIM_FAULT_HEAL:
		port->rate = port->spec->real_rate;
		while (!TAILQ_EMPTY(&port->filters))
			lift_filter(TAILQ_FIRST(&port->filters));
		break;
	case SIM_FAULT_LID:
		sim_port_set_lid(port, (uint32_t)spec->value, true);
		break;
	case SIM_FAULT_FATAL:
		sim_nic_die(port->nic);
		break;
	case SIM_FAULT_REVIVE:
		port->nic->fatal = false;
		break;
	case SIM_FAULT_ERROR:
		port->forced_status = (uint32_t)spec->value;
		break;
	case SIM_FAULT_EVENT:
		sim_port_raise(port, (uint32_t)spec->value);
		break;
	default:
		add_filter(fault);
	}
}

static void wait_for_bytes(struct sim_fault *fault)
{
	if (!fault->bytes_left)
		TAILQ_INSERT_TAIL(&fault->port->triggers, fault, trigger);
	fault->bytes_left = fault->spec.after;
}

static void repeat_by_bytes(struct sim_fault *fault)
{
	if (fault->spec.times && !fault->spec.every)
		wait_for_bytes(fault);
}

static void undo(struct sim_timer *timer)
{
	struct sim_fault *fault = SIM_CONTAINER(timer, struct sim_fault, end);
	struct sim_port *port = fault->port;

	switch (fault->spec.kind) {
	case SIM_FAULT_DOWN:
		sim_link_up(port, &fault->spec);
		break;
	case SIM_FAULT_UNADDRESS:
		sim_port_address(port, &fault->spec);
		break;
	case SIM_FAULT_RATE:
		port->rate = port->spec->real_rate;
		break;
	case SIM_FAULT_FATAL:
		port->nic->fatal = false;
		break;
	case SIM_FAULT_CLOCK:
		set_scale(fault->engine, fault->engine->spec->scale);
		break;
	default:
		lift_filter(fault);
	}
	repeat_by_bytes(fault);
}

void sim_fault_fire(struct sim_fault *fault)
{
	struct sim_fault_spec *spec = &fault->spec;
	struct sim_engine *engine = fault->engine;

	if (spec->when == SIM_WHEN_ACKED)
		lift_filter(fault);
	engine->counters.faults_fired++;
	if (fault->port) {
		fault->port->counters.faults_fired++;
		apply(fault);
	} else {
		set_scale(engine, spec->value);
	}
	if (--spec->times && spec->every) {
		spec->after = 0;
		sim_schedule(engine, &fault->start, engine->now + spec->every);
	}
	if (spec->duration)
		sim_schedule(engine, &fault->end, engine->now + spec->duration);
	else
		repeat_by_bytes(fault);
}

static void fall_due(struct sim_fault *fault)
{
	if (fault->spec.when == SIM_WHEN_ACKED)
		add_filter(fault);
	else
		sim_fault_fire(fault);
}

static void start(struct sim_timer *timer)
{
	struct sim_fault *fault = SIM_CONTAINER(timer, struct sim_fault, start);

	if (fault->spec.after)
		wait_for_bytes(fault);
	else
		fall_due(fault);
}

void sim_fault_add(struct sim_engine *engine, const struct sim_fault_spec *spec)
{
	struct sim_fault *fault = sim_zalloc(1, sizeof(*fault));

	fault->spec = *spec;
	fault->engine = engine;
	fault->port = spec->port == SIM_NONE ? NULL : &engine->ports[spec->port];
	fault->peer = spec->peer == SIM_NONE ? NULL : &engine->ports[spec->peer];
	fault->start.fire = start;
	fault->end.fire = undo;
	TAILQ_INIT(&fault->held);
	TAILQ_INSERT_TAIL(&engine->faults, fault, link);
	if (spec->at)
		sim_schedule(engine, &fault->start, engine->now + spec->at);
	else
		start(&fault->start);
}

void sim_faults_free(struct sim_engine *engine)
{
	for (struct sim_fault *next, *fault = TAILQ_FIRST(&engine->faults); fault; fault = next) {
		next = TAILQ_NEXT(fault, link);
		sim_packets_free(&fault->held);
		free(fault);
	}
}

static bool applies(const struct sim_fault *fault, const struct sim_packet *packet)
{
	const struct sim_fault_spec *spec = &fault->spec;
	bool out = packet->from == fault->port, ack = packet->kind >= SIM_ACK;

	if ((spec->kind != SIM_FAULT_DROP && spec->kind != SIM_FAULT_HOLD) ||
	    spec->what == (ack ? SIM_WHAT_DATA : SIM_WHAT_ACKS) ||
	    spec->direction == (out ? SIM_DIR_IN : SIM_DIR_OUT) ||
	    (spec->above && packet->length <= spec->above))
		return false;

	/* What a port sends to itself never reaches the network. */
	return fault->peer ? fault->peer == (out ? packet->to : packet->from)
			   : packet->to != packet->from;
}

static bool strikes(const struct sim_fault *fault)
{
	return fault->spec.chance == SIM_CERTAIN ||
	       sim_below(fault->engine, SIM_CERTAIN) < fault->spec.chance;
}

static bool drops_some(const struct sim_fault *fault)
{
	return fault->spec.kind == SIM_FAULT_DROP && fault->spec.chance < SIM_CERTAIN;
}

static bool find_partial_drop(const struct sim_packet *packet, bool must_strike)
{
	const struct sim_port *ends[] = { packet->from, packet->to };

	for (size_t i = 0; i < SIM_COUNT(ends); i++) {
		for (struct sim_fault *fault = TAILQ_FIRST(&ends[i]->filters); fault;
		     fault = TAILQ_NEXT(fault, filter)) {
			if (!drops_some(fault) || !applies(fault, packet) ||
			    (must_strike && !strikes(fault)))
				continue;
			if (must_strike && fault->spec.damage && fault->port == packet->to) {
				sim_nic_count(packet->to, SIM_SYMBOL_ERROR);
				sim_nic_count(packet->to, SIM_PORT_RCV_ERRORS);
			}
			return true;
		}
	}
	return false;
}

bool sim_faults_thin_out(const struct sim_packet *packet)
{
	return find_partial_drop(packet, false);
}

bool sim_faults_lose_one(const struct sim_packet *packet)
{
	return find_partial_drop(packet, true);
}

enum sim_fate sim_faults_filter(struct sim_packet *packet)
{
	struct sim_port *ends[] = { packet->from, packet->to };

	for (size_t i = 0; i < SIM_COUNT(ends); i++) {
		for (struct sim_fault *fault = TAILQ_FIRST(&ends[i]->filters); fault;
		     fault = TAILQ_NEXT(fault, filter)) {
			if (drops_some(fault) || !applies(fault, packet) || !strikes(fault))
				continue;
			if (fault->spec.kind == SIM_FAULT_DROP)
				return SIM_DROPPED;
			TAILQ_INSERT_TAIL(&fault->held, packet, link);
			return SIM_HELD;
		}
	}
	return SIM_PASSES;
}

bool sim_faults_force_rnr(const struct sim_port *port)
{
	for (struct sim_fault *fault = TAILQ_FIRST(&port->filters); fault;
	     fault = TAILQ_NEXT(fault, filter)) {
		if (fault->spec.kind == SIM_FAULT_RNR)
			return true;
	}
	return false;
}

uint64_t sim_faults_hang_end(const struct sim_nic *nic)
{
	uint64_t end = 0;

	for (uint32_t i = 0; i < nic->spec->port_count; i++) {
		for (struct sim_fault *fault = TAILQ_FIRST(&nic->ports[i].filters); fault;
		     fault = TAILQ_NEXT(fault, filter)) {
			if (fault->spec.kind == SIM_FAULT_HANG)
				end = sim_max(end, fault->end.slot ? fault->end.at : SIM_NEVER);
		}
	}
	return end;
}

struct sim_fault *sim_faults_awaiting_ack(const struct sim_nic *nic)
{
	for (uint32_t i = 0; i < nic->spec->port_count; i++) {
		for (struct sim_fault *fault = TAILQ_FIRST(&nic->ports[i].filters); fault;
		     fault = TAILQ_NEXT(fault, filter)) {
			if (fault->spec.when == SIM_WHEN_ACKED)
				return fault;
		}
	}
	return NULL;
}

uint64_t sim_faults_bytes_left(const struct sim_port *port)
{
	uint64_t least = SIM_NEVER;

	for (struct sim_fault *fault = TAILQ_FIRST(&port->triggers); fault;
	     fault = TAILQ_NEXT(fault, trigger))
		least = sim_min(least, fault->bytes_left);
	return least;
}

/* A fault that repeats goes back to the end of the list, past where this stops. */
static void count_bytes(struct sim_port *port, uint64_t bytes)
{
	struct sim_fault *last = TAILQ_LAST(&port->triggers, sim_fault_list);

	for (struct sim_fault *next, *fault = TAILQ_FIRST(&port->triggers); fault; fault = next) {
		next = fault == last ? NULL : TAILQ_NEXT(fault, trigger);
		fault->bytes_left -= sim_min(bytes, fault->bytes_left);
		if (!fault->bytes_left) {
			TAILQ_REMOVE(&port->triggers, fault, trigger);
			fall_due(fault);
		}
	}
}

void sim_faults_count_bytes(const struct sim_packet *packet, uint64_t bytes)
{
	count_bytes(packet->from, bytes);
	if (packet->to != packet->from)
		count_bytes(packet->to, bytes);
}
