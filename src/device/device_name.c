/*
 * NCCL's GIN and RMA go on using its own IB code beside us. In some releases its topology keeps one
 * device index for each name, ours, so under a shared name they would take whichever NIC has that
 * index in their list. There a port keeps its plain name when the two lists agree on its index, and
 * otherwise gets a suffix, which a prefix such as NCCL_OOB_NET_IFNAME=mlx5_4 still matches.
 */
#include "device/device_name.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/name_list.h"
#include "base/settings.h"
#include "dl/nccl_release.h"

#define SUFFIX "_rw"
#define DEFAULT_TOPOLOGY_FILE "/var/run/nvidia-topologyd/virtualTopology.xml"

/* The releases between these two have the clash: 2.29.7 to 2.31.2, of those that were shipped. */
#define LAST_WITHOUT_GIN_BESIDE_PLUGIN 22903
#define FIRST_WITH_NODES_FOR_GIN 23203

bool rw_names_clash_in(int release)
{
	return release == RW_UNKNOWN_RELEASE ||
	       (release > LAST_WITHOUT_GIN_BESIDE_PLUGIN && release < FIRST_WITH_NODES_FOR_GIN);
}

static bool is_numbered_as_nccls(const struct rw_port *port)
{
	return port->nccl_index == (int)port->index;
}

bool rw_ports_are_numbered_as_nccls(void)
{
	for (unsigned i = 0; i < rw_port_count(); i++) {
		if (!is_numbered_as_nccls(rw_port_at(i)))
			return false;
	}
	return true;
}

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

void rw_port_device_name(const struct rw_port *port, bool names_clash,
			 char name[RW_DEVICE_NAME_BYTES])
{
	const char *setting;

	snprintf(name, RW_DEVICE_NAME_BYTES, "%s%s", port->nic->name,
		 port->data_direct ? "_dma" : "");
	if (!names_clash || is_numbered_as_nccls(port))
		return;
	setting = setting_that_needs(name);
	if (!setting)
		rw_append(name, RW_DEVICE_NAME_BYTES, SUFFIX);
	else
		rw_settings_note(
			RW_NOTE_DOUBTFUL, setting,
			"%s keeps its name because %s uses it, but NCCL's own list of ports "
			"differs from ours, so the GIN and RMA of NCCL 2.29.7 to 2.31 may take the "
			"wrong NIC. Set NCCL_IB_HCA to just the ports in use, and the lists will "
			"agree.",
			name, setting);
}
