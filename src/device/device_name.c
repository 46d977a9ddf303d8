/*
 * NCCL's GIN and RMA go on using its own IB code beside us. Its topology keeps one device index
 * for each name, ours, so under a shared name they would take whichever NIC has that index in
 * their list. A port therefore keeps its plain name when the two lists agree on its index, and
 * otherwise gets a suffix, which a prefix such as NCCL_OOB_NET_IFNAME=mlx5_4 still matches.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/name_list.h"
#include "base/settings.h"
#include "device/internal.h"

#define SUFFIX "_rw"
#define DEFAULT_TOPOLOGY_FILE "/var/run/nvidia-topologyd/virtualTopology.xml"

static bool list_holds(const char *text, const char *name)
{
	while (text && *text) {
		size_t length = strcspn(text, "^=,;:");

		if (length == strlen(name) && !strncmp(text, name, length))
			return true;
		text += length + (text[length] != '\0');
	}
	return false;
}

static bool topology_file_holds(const char *name)
{
	const char *path = rw_settings.topology_file;
	FILE *file = fopen(path ? path : DEFAULT_TOPOLOGY_FILE, "re");
	char attribute[RW_DEVICE_NAME_BYTES + sizeof("name=\"\"")];
	char word[sizeof(attribute) + 64];
	bool found = false;

	if (!file)
		return false;
	snprintf(attribute, sizeof(attribute), "name=\"%s\"", name);
	while (!found && fscanf(file, "%127s", word) == 1)
		found = strstr(word, attribute);
	fclose(file);
	return found;
}

/* The setting that would stop matching if the name changed; NULL if none would. */
static const char *setting_that_needs(const char *name)
{
	const char *oob = rw_settings.oob_ifname;

	if (list_holds(rw_settings.force_merge, name))
		return "NCCL_NET_FORCE_MERGE";
	if (oob && strchr(oob, '=') && list_holds(oob, name))
		return "NCCL_OOB_NET_IFNAME";
	return topology_file_holds(name) ? "NCCL_TOPO_FILE" : NULL;
}

void rw_port_device_name(const struct rw_port *port, bool beside_gin,
			 char name[RW_DEVICE_NAME_BYTES])
{
	const char *setting;

	snprintf(name, RW_DEVICE_NAME_BYTES, "%s%s", port->nic->name,
		 port->data_direct ? "_dma" : "");
	if (!beside_gin || port->nccl_index == (int)port->index)
		return;
	setting = setting_that_needs(name);
	if (!setting)
		rw_append(name, RW_DEVICE_NAME_BYTES, SUFFIX);
	else
		rw_settings_note(
			RW_NOTE_DOUBTFUL, setting,
			"%s keeps its name because %s uses it, but NCCL's own list of ports "
			"differs from ours, so GIN and RMA may take the wrong NIC. Set "
			"NCCL_IB_HCA to just the ports in use, and the lists will agree.",
			name, setting);
}
