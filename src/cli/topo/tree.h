/*
 * The part of the PCI tree that leads to the devices put in it, as JSON. Each node has a "kind",
 * a "name" and, unless it is a device, "children".
 */
#ifndef RW_CLI_TOPO_TREE_H
#define RW_CLI_TOPO_TREE_H

#include "cli/json.h"
#include "device/topology.h"

json_t *rw_tree_create(const char *host);

/* Takes the leaf. It goes under the root if topology is NULL or lacks that address. */
void rw_tree_add(json_t *tree, struct hwloc_topology *topology, rw_pci_id pci, json_t *leaf);

/* One line for each node: its name, and a device's "details". */
void rw_tree_print(const json_t *tree);

/* The NVIDIA GPUs on the PCI bus, for a host with no NVML. Returns how many it stored. */
unsigned rw_tree_find_gpus(struct hwloc_topology *topology, rw_pci_id *found, unsigned most);

#endif
