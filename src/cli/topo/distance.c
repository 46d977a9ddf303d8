#include "cli/topo/distance.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/sysfs.h"
#include "cli/inventory.h"
#include "cli/topo/nccl_file.h"

static const char *folder_of(const struct rw_port *port)
{
	return port->data_direct ? port->nic->data_direct_folder : port->nic->pci_folder;
}

/* NULL if sysfs does not have it. */
static const char *gpu_folder(rw_pci_id gpu, char folder[PATH_MAX])
{
	char link[64], text[RW_PCI_TEXT_BYTES];

	snprintf(link, sizeof(link), "/sys/bus/pci/devices/%s", rw_pci_text(gpu, text));
	return realpath(link, folder);
}

static int numa_node_of(const char *folder)
{
	char text[16];

	return rw_sysfs_read(text, sizeof(text), "%s/numa_node", folder)
		       ? -1
		       : (int)strtol(text, NULL, 10);
}

enum rw_distance rw_shown_distance(const struct rw_port *port, rw_pci_id gpu)
{
	const enum rw_distance distance = rw_gpu_distance(port, gpu);
	char folder[PATH_MAX];

	if (distance != RW_DISTANCE_UNKNOWN || !folder_of(port) || !gpu_folder(gpu, folder))
		return distance;
	if (rw_pci_bridges_in_common(folder_of(port), folder))
		return RW_DISTANCE_SWITCH;
	return numa_node_of(folder) == port->numa_node ? RW_DISTANCE_NUMA : RW_DISTANCE_SYSTEM;
}

/* NCCL climbs sysfs from a device until it meets something that the file holds. */
static bool find_place(rw_pci_id pci, const char *folder, struct rw_nccl_place *place)
{
	char above[PATH_MAX], *slash;

	if (rw_nccl_file_place_of(pci, place))
		return true;
	snprintf(above, sizeof(above), "%s", folder ?: "");
	while ((slash = strrchr(above, '/'))) {
		*slash = '\0';
		if (rw_nccl_file_place_of(rw_pci_parse(above), place))
			return true;
	}
	*place = (struct rw_nccl_place){ folder ? numa_node_of(folder) : -1, RW_NO_TOP };
	return false;
}

/* The plugin gives NCCL the address of the card, and not of the function. */
static bool find_port(const struct rw_port *port, struct rw_nccl_place *place)
{
	char name[RW_PORT_NAME_BYTES];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(port->name, ":"), port->name);
	return rw_nccl_file_place_of_net(name, place) ||
	       find_place(rw_pci_card(port->pci), folder_of(port), place);
}

bool rw_nccl_file_places_port(const struct rw_port *port)
{
	struct rw_nccl_place place;

	return find_port(port, &place);
}

enum rw_distance rw_nccl_distance(const struct rw_port *port, rw_pci_id gpu)
{
	struct rw_nccl_place of_port, of_gpu;
	char folder[PATH_MAX];
	bool placed;

	if (rw_nccl_file()->state != RW_NCCL_FILE_READ)
		return rw_shown_distance(port, gpu);
	placed = find_port(port, &of_port);
	placed |= find_place(gpu, gpu_folder(gpu, folder), &of_gpu);
	if (!placed)
		return rw_shown_distance(port, gpu);
	if (of_port.top != RW_NO_TOP && of_port.top == of_gpu.top)
		return RW_DISTANCE_SWITCH;
	return of_port.numa_node == of_gpu.numa_node ? RW_DISTANCE_NUMA : RW_DISTANCE_SYSTEM;
}

const char *rw_distance_phrase(enum rw_distance distance)
{
	static const char *const phrases[] = {
		[RW_DISTANCE_CARD] = "on the same card",
		[RW_DISTANCE_SWITCH] = "through a PCIe switch",
		[RW_DISTANCE_NUMA] = "across a host bridge",
		[RW_DISTANCE_SYSTEM] = "on another NUMA node",
		[RW_DISTANCE_UNKNOWN] = NULL,
	};

	return phrases[distance];
}
