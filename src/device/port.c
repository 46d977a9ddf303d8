/* The state of one port: the addresses chosen for it, and its bond. */
#include <string.h>

#include "device/internal.h"

void rw_port_query(struct rw_port *port, struct rw_port_status *status)
{
	struct rw_port_status fresh; /* status may be port->initial, which the choice consults */
	struct rw_port_facts facts;

	if (!rw_port_read(port, &fresh, &facts) && facts.state == IBV_PORT_ACTIVE) {
		rw_port_choose_gids(port, facts.gid_slots, &fresh);
		if (fresh.link_layer == IBV_LINK_LAYER_INFINIBAND)
			rw_port_choose_pkey(port, facts.pkey_slots, &fresh);
		fresh.up = fresh.gid_count > 0;
	}
	*status = fresh;
}

const char *rw_link_layer_name(uint8_t link_layer)
{
	return link_layer == IBV_LINK_LAYER_INFINIBAND ? "InfiniBand" : "RoCE";
}

int rw_port_interface(const struct rw_port *port, unsigned gid_index, char name[IF_NAMESIZE])
{
	return rw_sysfs_read(name, IF_NAMESIZE, RW_SYSFS_NICS "/%s/ports/%u/gid_attrs/ndevs/%u",
			     port->nic->name, port->number, gid_index);
}

/* The first GID is that of the port's own interface. */
bool rw_port_has_no_carrier(const struct rw_port *port)
{
	char interface[IF_NAMESIZE], state[16];

	return !rw_port_interface(port, 0, interface) &&
	       !rw_sysfs_read(state, sizeof(state), "/sys/class/net/%s/operstate", interface) &&
	       !strcmp(state, "down");
}

/* 0 if the GID's interface is no bond. */
static unsigned count_members_behind(const struct rw_port *port, unsigned gid_index)
{
	char interface[IF_NAMESIZE];
	char text[256];
	unsigned count = 1;

	if (rw_port_interface(port, gid_index, interface))
		return 0;
	rw_sysfs_read(text, sizeof(text), "/sys/class/net/%s/bonding/mode", interface);
	if (strstr(text, "active-backup"))
		return 1;
	if (rw_sysfs_read(text, sizeof(text), "/sys/class/net/%s/bonding/slaves", interface))
		return 0;
	for (const char *at = text; (at = strchr(at, ' ')); at++)
		count += at[1] != '\0';
	return count;
}

unsigned rw_port_count_bond_members(struct rw_port *port)
{
	unsigned count;

	if (port->initial.link_layer != IBV_LINK_LAYER_ETHERNET)
		return 1;
	/* The address may be a VLAN's, but GID 0 is the bond's own. A container sees neither. */
	count = count_members_behind(port, port->initial.gids[0].index);
	if (!count)
		count = count_members_behind(port, 0);
	if (!count)
		count = strstr(port->nic->name, "_bond_") ? 2 : 1;
	return count;
}
