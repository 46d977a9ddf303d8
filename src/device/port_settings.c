/* Holds the settings, other than NCCL_IB_HCA, against the ports that are used. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/name_list.h"
#include "base/settings.h"
#include "device/device_name.h"
#include "device/internal.h"

#define COPIED "GPU data is copied through host memory"

static void check_gpudirect(void)
{
	bool peer_memory = false, dmabuf = false;
	const struct rw_nic *nic;

	for (unsigned i = 0; (nic = rw_nic_at(i)); i++) {
		peer_memory |= nic->peer_memory;
		dmabuf |= nic->dmabuf;
	}
	if (peer_memory || rw_settings.gdr_level == RW_GDR_OFF)
		return;
	if (dmabuf && !rw_settings.dmabuf)
		rw_settings_note(RW_NOTE_DOUBTFUL, "NCCL_DMABUF_ENABLE",
				 "NCCL_DMABUF_ENABLE=0 turns GPUDirect off here, as no peer-memory "
				 "module is loaded, so " COPIED
				 ". Unset it, or load nvidia_peermem.");
	else if (!dmabuf && rw_settings.gdr_level != RW_GDR_AUTOMATIC)
		rw_settings_note(
			RW_NOTE_DOUBTFUL, "NCCL_NET_GDR_LEVEL",
			"NCCL_NET_GDR_LEVEL has no effect, as no NIC here has dma-buf or a "
			"peer-memory module, so " COPIED ".");
}

static bool is_offered(const struct rw_name_entry *entry)
{
	const struct rw_port *port;

	for (unsigned i = 0; (port = rw_port_at(i)); i++) {
		char name[RW_DEVICE_NAME_BYTES];

		rw_port_device_name(port, false, name);
		if (!strcmp(name, entry->name) &&
		    (entry->port == RW_ANY_PORT || entry->port == port->nccl_number))
			return true;
	}
	return false;
}

/* Its groups are lists of exact names, with semicolons between them. */
static void check_forced_merge(void)
{
	char text[RW_SETTING_TEXT_BYTES];
	struct rw_name_list list;
	char absent[400] = "";

	if (!rw_settings.force_merge)
		return;
	snprintf(text, sizeof(text), "%s", rw_settings.force_merge);
	for (char *at = text; (at = strchr(at, ';'));)
		*at = ',';
	rw_name_list_parse(text, &list);
	for (const struct rw_name_entry *entry = list.entries; entry < list.entries + list.count;
	     entry++) {
		if (is_offered(entry))
			continue;
		rw_append(absent, sizeof(absent), "%s%s", absent[0] ? ", " : "", entry->name);
		if (entry->port != RW_ANY_PORT)
			rw_append(absent, sizeof(absent), ":%d", entry->port);
	}
	if (absent[0])
		rw_settings_note(
			RW_NOTE_DOUBTFUL, "NCCL_NET_FORCE_MERGE",
			"NCCL_NET_FORCE_MERGE names %s, which is not offered, so NCCL will "
			"fail to start (from 2.24). Name only ports that are in use.",
			absent);
}

/* One script often serves both kinds of cluster, so these are no warnings. */
static void check_link_layers(void)
{
	const struct {
		const char *name;
		bool set;
		uint8_t link_layer;
	} settings[] = {
		{ "NCCL_IB_GID_INDEX", rw_settings.gid_index >= 0, IBV_LINK_LAYER_ETHERNET },
		{ "NCCL_IB_ADDR_FAMILY", rw_settings.address_family, IBV_LINK_LAYER_ETHERNET },
		{ "NCCL_IB_ADDR_RANGE", rw_settings.address_range.family, IBV_LINK_LAYER_ETHERNET },
		{ "NCCL_IB_ROCE_VERSION_NUM", rw_settings.roce_version, IBV_LINK_LAYER_ETHERNET },
		{ "NCCL_IB_TC", rw_settings.traffic_class >= 0, IBV_LINK_LAYER_ETHERNET },
		{ "NCCL_IB_FIFO_TC", rw_settings.fifo_traffic_class >= 0, IBV_LINK_LAYER_ETHERNET },
		{ "NCCL_IB_PKEY", rw_settings.pkey_index >= 0, IBV_LINK_LAYER_INFINIBAND },
		{ "NCCL_IB_PKEY_VALUE", rw_settings.pkey_value > 0, IBV_LINK_LAYER_INFINIBAND },
	};
	const struct rw_port *port;
	unsigned present = 0;

	for (unsigned i = 0; (port = rw_port_at(i)); i++)
		present |= 1U << port->initial.link_layer;
	for (size_t i = 0; i < RW_ARRAY_SIZE(settings); i++)
		if (settings[i].set && !(present >> settings[i].link_layer & 1))
			rw_settings_note(RW_NOTE_NOT_NEEDED, settings[i].name,
					 "%s is not needed and is ignored: no port in use is %s.",
					 settings[i].name,
					 rw_link_layer_name(settings[i].link_layer));
}

void rw_check_settings_against_ports(void)
{
	check_gpudirect();
	check_forced_merge();
	check_link_layers();
}
