/* The counters of trouble that a port shows in sysfs. Those of packets lag by a moment. */
#include "sim/engine/model.h"

#define LAG (20 * SIM_MS)

static void publish(struct sim_timer *timer)
{
	struct sim_port *port = SIM_CONTAINER(timer, struct sim_port, recount);
	const struct sim_engine *engine = port->engine;

	if (sim_sysfs_update_counters(engine->host.folder, engine->spec, port->spec,
				      port->nic_counters))
		fprintf(stderr, "railweave sim: cannot update the sysfs in %s\n",
			engine->host.folder);
}

void sim_nic_count(struct sim_port *port, enum sim_nic_counter counter)
{
	struct sim_engine *engine = port->engine;

	port->nic_counters[counter]++;
	if (!engine->host.folder || !sim_shows_counters(engine->spec))
		return;
	port->recount.fire = publish;
	if (counter == SIM_LINK_DOWNED)
		publish(&port->recount);
	else if (!port->recount.slot)
		sim_schedule(engine, &port->recount, engine->now + LAG);
}
