/* The ports in use, and their NICs. */
#include "base/fork.h"
#include "base/mutex.h"
#include "base/settings.h"
#include "device/internal.h"

static struct rw_port ports[RW_MAX_PORTS] RW_SURVIVES_FORK;
static unsigned port_count;

static struct rw_mutex adding = RW_MUTEX_INIT;
static struct rw_nic *nics[RW_MAX_PORTS];
static atomic_uint nic_count;

unsigned rw_port_count(void)
{
	return port_count;
}

struct rw_port *rw_port_at(unsigned index)
{
	return index < port_count ? &ports[index] : NULL;
}

unsigned rw_nic_count(void)
{
	return nic_count;
}

struct rw_nic *rw_nic_at(unsigned index)
{
	return index < nic_count ? nics[index] : NULL;
}

bool rw_nic_is_adopted(const struct rw_nic *nic)
{
	return rw_nic_at(nic->index) == nic;
}

bool rw_nic_adopt(struct rw_nic *nic)
{
	bool fits;

	rw_mutex_lock(&adding);
	fits = nic_count < RW_MAX_PORTS;
	if (fits) {
		nic->index = nic_count;
		nics[nic->index] = nic;
		nic_count++;
	}
	rw_mutex_unlock(&adding);
	return fits;
}

void rw_port_adopt(const struct rw_port *found)
{
	struct rw_port *port = &ports[port_count];

	*port = *found;
	port->index = port_count++;
	if (port->initial.up)
		port->bond_members = rw_port_count_bond_members(port);
	port->adaptive_routing = rw_settings.adaptive_routing == -2
					 ? port->initial.link_layer == IBV_LINK_LAYER_INFINIBAND
					 : rw_settings.adaptive_routing != 0;
	if (!rw_nic_is_adopted(port->nic))
		rw_nic_adopt(port->nic);
}

const struct rw_port *rw_port_as_it_was(unsigned index)
{
	return &ports[index];
}

void rw_ports_close(void)
{
	for (unsigned i = nic_count; i--;)
		rw_nic_close(nics[i]);
	nic_count = 0;
	port_count = 0;
}
