/* The state of one port. */
#include <errno.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "device/internal.h"
#include "dl/verbs.h"

/* struct ibv_port_attr as newer libraries fill it, whichever header we were built with. */
union port_attributes {
	struct ibv_port_attr known;
	struct {
		uint8_t before[52];
		uint32_t active_speed_ex;
	} newer;
};

static int query(const struct rw_port *port, union port_attributes *attributes)
{
	struct ibv_context *context = port->nic->context;
	struct verbs_context *extended = verbs_get_ctx_op(context, query_port);
	int err;

	memset(attributes, 0, sizeof(*attributes));
	if (extended)
		err = extended->query_port(context, port->number, &attributes->known,
					   sizeof(*attributes));
	else
		err = rw_verbs.query_port(context, port->number, (void *)attributes);
	return -abs(err);
}

/* The entry for the lowest bit that is set; the last entry if that is past the end. */
static uint32_t decode(uint32_t code, const uint32_t *values, size_t count)
{
	size_t bit = code ? (size_t)__builtin_ctz(code) : count;

	return values[RW_MIN(bit, count - 1)];
}

static uint32_t read_speed(const struct rw_port *port, const union port_attributes *attributes)
{
	static const uint32_t lane_mbit[] = { 2500,  5000,  10000,  10000, 14000,
					      25000, 50000, 100000, 200000 };
	static const uint32_t lanes[] = { 1, 4, 8, 12, 2 };
	uint32_t code = attributes->newer.active_speed_ex;
	uint64_t hundreds = 0;

	if (rw_settings.query_port_speed && rw_verbs.query_port_speed &&
	    !rw_verbs.query_port_speed(port->nic->context, port->number, &hundreds) && hundreds)
		return (uint32_t)(hundreds * 100);
	return decode(code ? code : attributes->known.active_speed, lane_mbit,
		      RW_ARRAY_SIZE(lane_mbit)) *
	       decode(attributes->known.active_width, lanes, RW_ARRAY_SIZE(lanes));
}

int rw_port_read(struct rw_port *port, struct rw_port_status *status, struct rw_port_facts *facts)
{
	union port_attributes attributes;
	const struct ibv_port_attr *known = &attributes.known;
	int err = port->nic->dead ? -EIO : query(port, &attributes);

	*status = (struct rw_port_status){ .link_layer = port->initial.link_layer };
	if (err)
		return err;
	status->link_layer = known->link_layer;
	status->mtu = (uint8_t)known->active_mtu;
	status->speed = read_speed(port, &attributes);
	/* Some Ethernet NICs report a LID too. */
	if (known->link_layer == IBV_LINK_LAYER_INFINIBAND) {
		status->lid = known->lid;
		status->grh_required = known->flags & IBV_QPF_GRH_REQUIRED;
	}
	facts->state = known->state;
	facts->gid_slots = known->gid_tbl_len;
	facts->pkey_slots = known->pkey_tbl_len;
	return 0;
}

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

bool rw_nic_responds(struct rw_nic *nic)
{
	const struct rw_port first = { .nic = nic, .number = 1 };
	union port_attributes attributes;

	return !nic->dead && !query(&first, &attributes);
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
