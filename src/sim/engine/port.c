/* What can change about a port: its link, its addresses, the life of its device. */
#include <string.h>

#include "sim/engine/model.h"

void sim_port_raise(struct sim_port *port, uint32_t type)
{
	for (struct sim_context *context = LIST_FIRST(&port->nic->contexts); context;
	     context = LIST_NEXT(context, of_nic)) {
		if (!context->dead)
			sim_raise(context, type, port->spec->number, NULL);
	}
}

static void publish(struct sim_port *port)
{
	struct sim_engine *engine = port->engine;
	struct sim_port_spec now = *port->spec;

	if (!engine->host.folder)
		return;
	now.state = port->state;
	now.lid = port->lid;
	now.gid_count = 0;
	for (uint32_t i = 0; i < port->spec->gid_count; i++) {
		if (sim_port_holds(port, &port->gids[i]))
			now.gids[now.gid_count++] = port->gids[i];
	}
	if (sim_sysfs_update_port(engine->host.folder, engine->spec, &now))
		fprintf(stderr, "railweave sim: cannot update the sysfs in %s\n",
			engine->host.folder);
}

static bool slot_is_kept(const struct sim_port *port, uint32_t index)
{
	return sim_port_gid(port, index);
}

/* The addresses move together, by the least amount from the shift on that finds free slots. */
static void shift_gids(struct sim_port *port, uint32_t shift)
{
	uint32_t table = port->spec->gid_table, count = port->spec->gid_count;
	bool moves[SIM_MAX_GIDS], blocked = true;

	for (uint32_t i = 0; i < count; i++)
		moves[i] = !slot_is_kept(port, port->gids[i].index);
	for (shift--; blocked;) {
		shift++;
		blocked = false;
		for (uint32_t i = 0; i < count; i++)
			blocked |= moves[i] &&
				   slot_is_kept(port, (port->gids[i].index + shift) % table);
	}
	for (uint32_t i = 0; i < count; i++) {
		if (moves[i])
			port->gids[i].index = (port->gids[i].index + shift) % table;
	}
}

static void readdress(struct sim_timer *timer)
{
	struct sim_port *port = SIM_CONTAINER(timer, struct sim_port, readdress);

	shift_gids(port, port->gid_shift);
	port->unaddressed = false;
	memset(port->lost, 0, sizeof(port->lost));
	publish(port);
	if (port->gid_events)
		sim_port_raise(port, IBV_EVENT_GID_CHANGE);
}

void sim_port_init(struct sim_engine *engine, uint32_t index)
{
	const struct sim_port_spec *spec = &engine->spec->ports[index];
	struct sim_port *port = &engine->ports[index];

	port->engine = engine;
	port->spec = spec;
	port->nic = &engine->nics[spec->nic];
	port->state = spec->state;
	port->lid = spec->lid;
	port->rate = spec->real_rate;
	port->readdress.fire = readdress;
	memcpy(port->gids, spec->gids, sizeof(port->gids));
	TAILQ_INIT(&port->triggers);
	TAILQ_INIT(&port->filters);
	port->lanes = sim_zalloc(spec->bond, sizeof(*port->lanes));
	for (struct sim_lane *lane = port->lanes; lane < port->lanes + spec->bond; lane++) {
		lane->port = port;
		lane->turn = (struct sim_timer){ .fire = sim_lane_turn, .traffic = true };
		TAILQ_INIT(&lane->ready);
	}
}

void sim_port_unaddress(struct sim_port *port, bool events)
{
	sim_timer_cancel(&port->engine->timers, &port->readdress);
	if (port->unaddressed)
		return;
	port->unaddressed = true;
	publish(port);
	if (events)
		sim_port_raise(port, IBV_EVENT_GID_CHANGE);
}

/* An address has a slot for each RoCE version, and loses them all. */
void sim_port_lose_address(struct sim_port *port, uint32_t index, bool events)
{
	const struct sim_gid *named = sim_port_gid(port, index);

	if (!named)
		return;
	for (uint32_t i = 0; i < port->spec->gid_count; i++)
		port->lost[i] |= !memcmp(port->gids[i].raw, named->raw, sizeof(named->raw));
	publish(port);
	if (events)
		sim_port_raise(port, IBV_EVENT_GID_CHANGE);
}

void sim_port_address(struct sim_port *port, const struct sim_fault_spec *how)
{
	if (!how->gid)
		sim_port_unaddress(port, how->events);
	port->gid_shift = how->gid_shift;
	port->gid_events = how->events;
	if (how->gid_delay)
		sim_schedule(port->engine, &port->readdress, port->engine->now + how->gid_delay);
	else
		readdress(&port->readdress);
}

void sim_port_set_lid(struct sim_port *port, uint32_t lid, bool events)
{
	port->lid = lid;
	publish(port);
	if (events)
		sim_port_raise(port, IBV_EVENT_LID_CHANGE);
}

static void set_link(struct sim_port *named, uint32_t state, bool events)
{
	struct sim_engine *engine = named->engine;
	uint32_t attached = named->spec->attached;
	bool cable = attached != SIM_NONE && engine->spec->switches[attached].cable;

	for (struct sim_port *port = engine->ports; port < engine->ports + engine->spec->port_count;
	     port++) {
		if ((port != named && !(cable && port->spec->attached == attached)) ||
		    port->state == state)
			continue;
		port->state = state;
		if (state == SIM_PORT_DOWN)
			sim_nic_count(port, SIM_LINK_DOWNED);
		publish(port);
		if (events)
			sim_port_raise(port, state == SIM_PORT_ACTIVE ? IBV_EVENT_PORT_ACTIVE
								      : IBV_EVENT_PORT_ERR);
	}
}

void sim_link_down(struct sim_port *port, const struct sim_fault_spec *how)
{
	set_link(port, SIM_PORT_DOWN, how->events);
	if (how->gid_delay || how->gid_shift)
		sim_port_unaddress(port, how->events);
}

void sim_link_up(struct sim_port *port, const struct sim_fault_spec *how)
{
	if (how->lid)
		sim_port_set_lid(port, how->lid, how->events);
	set_link(port, SIM_PORT_ACTIVE, how->events);
	if (how->gid_delay || how->gid_shift || port->unaddressed)
		sim_port_address(port, how);
}

void sim_nic_die(struct sim_nic *nic)
{
	nic->deaths += !nic->fatal;
	nic->fatal = true;
	for (struct sim_context *context = LIST_FIRST(&nic->contexts); context;
	     context = LIST_NEXT(context, of_nic)) {
		if (context->dead)
			continue;
		sim_context_die(context);
		sim_raise(context, IBV_EVENT_DEVICE_FATAL, 0, NULL);
	}
}
