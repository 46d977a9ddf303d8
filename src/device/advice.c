/* What to check on a port that is in use, as far as it applies to that port and these settings. */
#include <arpa/inet.h>
#include <string.h>

#include "base/settings.h"
#include "device/internal.h"

/* What an Ethernet MTU must hold besides RoCE's payload, as the kernel counts it. */
#define ROCE_HEADER_BYTES 96

static bool is_infiniband(const struct rw_port *port)
{
	return port->initial.link_layer == IBV_LINK_LAYER_INFINIBAND;
}

static bool settings_choose_gids(void)
{
	return rw_settings.gid_index >= 0 || rw_settings.address_range.family ||
	       rw_settings.address_family || rw_settings.roce_version;
}

bool rw_explain_gid_settings(struct rw_why *why)
{
	const struct rw_address_range *range = &rw_settings.address_range;
	char address[INET6_ADDRSTRLEN];

	if (!settings_choose_gids())
		return false;
	rw_explain_more(why, " On %s the GID is chosen by", rw_host_name());
	if (rw_settings.gid_index >= 0)
		rw_explain_more(why, " NCCL_IB_GID_INDEX=%d", rw_settings.gid_index);
	if (range->family)
		rw_explain_more(why, " NCCL_IB_ADDR_RANGE=%s/%d",
				inet_ntop(range->family, range->address, address, sizeof(address)),
				range->bits);
	if (rw_settings.address_family)
		rw_explain_more(why, " NCCL_IB_ADDR_FAMILY=AF_INET%s",
				rw_settings.address_family == AF_INET6 ? "6" : "");
	if (rw_settings.roce_version)
		rw_explain_more(why, " NCCL_IB_ROCE_VERSION_NUM=%d", rw_settings.roce_version);
	rw_explain_more(why, ".");
	return true;
}

bool rw_explain_better_gid(const struct rw_port *port, const struct rw_gid *peer,
			   struct rw_why *why)
{
	char text[RW_GID_TEXT_BYTES];
	const char *setting;
	struct rw_gid gid;

	if (is_infiniband(port) || !settings_choose_gids() || port->nic->dead)
		return false;
	setting = rw_port_find_barred_gid(port, peer, &gid);
	if (setting)
		rw_explain_more(
			why,
			" On %s, GID index %u of %s (%s) is in the peer's subnet, but %s rules "
			"it out: unset that.",
			rw_host_name(), gid.index, port->name, rw_gid_text(&gid, text), setting);
	return setting;
}

/* A receiver's failure is logged only by the sender. */
void rw_note_better_gid(struct rw_port *port, const struct rw_gid *peer, struct rw_why *why)
{
	char text[RW_GID_TEXT_BYTES];
	struct rw_why better = { "" };

	if (!rw_explain_better_gid(port, peer, &better))
		return;
	rw_explain_more(why, "%s", better.text);
	if (rw_port_should_warn(port, RW_WARNED_BETTER_GID))
		rw_warn("%s cannot reach %s.%s", port->name, rw_gid_text(peer, text), better.text);
}

static void advise_on_infiniband(struct rw_port *port, const struct rw_port_status *status,
				 struct rw_why *why)
{
	rw_why_write(why, "%s has LID %u and uses P_Key 0x%04x at index %u; its table is ",
		     port->name, status->lid, status->pkey, status->pkey_index);
	rw_port_list_pkeys(port, why);
	rw_explain_more(why, ". Both ends need the same partition, one as a full member (bit "
			     "0x8000)");
	if (rw_settings.pkey_value > 0)
		rw_explain_more(why, ", and NCCL_IB_PKEY_VALUE=0x%04x chooses here",
				rw_settings.pkey_value);
	else if (rw_settings.pkey_index >= 0)
		rw_explain_more(why, ", and NCCL_IB_PKEY=%d chooses here", rw_settings.pkey_index);
	else if (rw_port_count_pkeys(port) > 1)
		rw_explain_more(why, "; NCCL_IB_PKEY chooses another index");
	if (rw_settings.service_level > 0)
		rw_explain_more(why, ". The switches must also carry NCCL_IB_SL=%d",
				rw_settings.service_level);
	rw_explain_more(why, ". Try ibping.");
}

static void advise_on_roce(struct rw_port *port, const struct rw_port_status *status,
			   struct rw_why *why)
{
	const struct rw_gid *gid = &status->gids[0];
	char interface[IF_NAMESIZE];
	char text[RW_GID_TEXT_BYTES];

	if (rw_port_interface(port, gid->index, interface))
		strcpy(interface, "INTERFACE");
	rw_why_write(why, "%s uses GID %u (%s).", port->name, gid->index, rw_gid_text(gid, text));
	if (rw_gid_is_link_local(gid) || gid->roce_version == 1)
		rw_explain_more(why,
				" No router forwards that: across subnets %s needs an IP "
				"address, and RoCE v2.",
				interface);
	else
		rw_explain_more(
			why, " Check the route and the MTU with \"ping -I %s -M do -s %u PEER\".",
			interface, 128U << status->mtu);
	rw_explain_gid_settings(why);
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

const char *rw_loss_advice(const struct rw_port *port)
{
	if (is_infiniband(port))
		return "Check the cables and transceivers.";
	return rw_settings.traffic_class >= 0
		       ? "Check the cables, and that PFC covers the class that NCCL_IB_TC names."
		       : "Check the cables, and PFC: NCCL_IB_TC is not set, so traffic may be "
			 "outside "
			 "the lossless class.";
}

void rw_explain_mtu_remedy(const struct rw_port *port, uint8_t mtu, uint8_t wanted,
			   struct rw_why *why)
{
	uint8_t best = port->max_mtu ? RW_MIN(wanted, port->max_mtu) : wanted;

	if (best <= mtu)
		rw_explain_more(why, " That is the most that %s can do.", port->name);
	else if (is_infiniband(port))
		rw_explain_more(why,
				" For full speed, have the subnet manager and the switch give "
				"%s %u.",
				port->name, 128U << best);
	else
		rw_explain_more(why,
				" For full speed, give the interface of %s an MTU of at least "
				"%u, if the switches carry that.",
				port->name, (128U << best) + ROCE_HEADER_BYTES);
}
