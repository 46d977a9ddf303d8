/* Reads a port's attributes from the driver. */
#include <errno.h>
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

/* IBV_PORT_NOP if sysfs does not say. The file reads "1: DOWN". */
static enum ibv_port_state state_in_sysfs(const struct rw_port *port)
{
	char text[32];

	rw_sysfs_read(text, sizeof(text), RW_SYSFS_NICS "/%s/ports/%u/state", port->nic->name,
		      port->number);
	return (enum ibv_port_state)strtol(text, NULL, 10);
}

int rw_port_read(struct rw_port *port, struct rw_port_status *status, struct rw_port_facts *facts)
{
	union port_attributes attributes;
	const struct ibv_port_attr *known = &attributes.known;
	int err;

	*status = (struct rw_port_status){ .link_layer = port->initial.link_layer };
	if (port->nic->dead)
		return -EIO;
	/* Older kernels log every query of a port that is down. */
	*facts = (struct rw_port_facts){ .state = state_in_sysfs(port) };
	if (facts->state == IBV_PORT_DOWN)
		return 0;
	err = query(port, &attributes);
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
	facts->max_mtu = (uint8_t)known->max_mtu;
	facts->gid_slots = known->gid_tbl_len;
	facts->pkey_slots = known->pkey_tbl_len;
	return 0;
}

bool rw_nic_responds(struct rw_nic *nic)
{
	const struct rw_port first = { .nic = nic, .number = 1 };
	union port_attributes attributes;

	return !nic->dead && !query(&first, &attributes);
}
