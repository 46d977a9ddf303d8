/* The state of one port: the addresses chosen for it, its bond, and what to check. */
#include <net/if.h>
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

static int read_interface(const struct rw_port *port, unsigned gid_index, char name[IF_NAMESIZE])
{
	return rw_sysfs_read(name, IF_NAMESIZE, RW_SYSFS_NICS "/%s/ports/%u/gid_attrs/ndevs/%u",
			     port->nic->name, port->number, gid_index);
}

/* The first GID is that of the port's own interface. */
bool rw_port_has_no_carrier(const struct rw_port *port)
{
	char interface[IF_NAMESIZE], state[16];

	return !read_interface(port, 0, interface) &&
	       !rw_sysfs_read(state, sizeof(state), "/sys/class/net/%s/operstate", interface) &&
	       !strcmp(state, "down");
}

/* 0 if the GID's interface is no bond. */
static unsigned count_members_behind(const struct rw_port *port, unsigned gid_index)
{
	char interface[IF_NAMESIZE];
	char text[256];
	unsigned count = 1;

	if (read_interface(port, gid_index, interface))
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

static void advise_on_infiniband(struct rw_port *port, const struct rw_port_status *status,
				 struct rw_why *why)
{
	rw_why_write(why, "%s has LID %u and uses P_Key 0x%04x at index %u; its table is ",
		     port->name, status->lid, status->pkey, status->pkey_index);
	rw_port_list_pkeys(port, why);
	rw_explain_more(why, ". Both ends need the same partition, one as a full member (bit "
			     "0x8000): set NCCL_IB_PKEY to its index, and try ibping.");
}

static void advise_on_roce(struct rw_port *port, const struct rw_port_status *status,
			   struct rw_why *why)
{
	const struct rw_gid *gid = &status->gids[0];
	char interface[IF_NAMESIZE];
	char text[RW_GID_TEXT_BYTES];

	if (read_interface(port, gid->index, interface))
		strcpy(interface, "INTERFACE");
	rw_why_write(why,
		     "%s uses GID %u (%s). Check the route and the MTU with \"ping -I %s -M do -s "
		     "%u PEER\"; NCCL_IB_ADDR_RANGE or NCCL_IB_GID_INDEX chooses another address.",
		     port->name, gid->index, rw_gid_text(gid, text), interface,
		     128U << status->mtu);
}

void rw_port_advice(struct rw_port *port, struct rw_why *why)
{
	struct rw_port_status status;

	rw_port_query(port, &status);
	if (!status.up)
		rw_why_write(why,
			     "%s is down or has lost its address. Check ibv_devinfo and dmesg.",
			     port->name);
	else if (status.link_layer == IBV_LINK_LAYER_INFINIBAND)
		advise_on_infiniband(port, &status, why);
	else
		advise_on_roce(port, &status, why);
}
