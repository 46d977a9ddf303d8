/* The ports in use, and their NICs. */
#include "base/fork.h"
#include "base/settings.h"
#include "device/internal.h"

static struct rw_port ports[RW_MAX_PORTS] RW_SURVIVES_FORK;
static struct rw_nic *nics[RW_MAX_PORTS]; /* the open ones, then those that are absent */
static unsigned port_count;
static unsigned nic_count;
static unsigned absent_count;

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
	return nic->index < nic_count + absent_count && nics[nic->index] == nic;
}

static void adopt_nic(struct rw_nic *nic)
{
	unsigned end = nic_count + absent_count;

	nics[end] = nic;
	if (nic->context) {
		nics[end] = nics[nic_count];
		nics[nic_count++] = nic;
		nic->index = nic_count - 1;
	} else {
		absent_count++;
	}
	nics[end]->index = end;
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
		adopt_nic(port->nic);
}

const struct rw_port *rw_port_as_it_was(unsigned index)
{
	return &ports[index];
}

void rw_ports_close(void)
{
	for (unsigned i = nic_count + absent_count; i--;)
		rw_nic_close(nics[i]);
	nic_count = 0;
	absent_count = 0;
	port_count = 0;
}
