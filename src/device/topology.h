/*
 * PCI and NUMA distances, from hwloc.
 *
 * Threading: any thread. Only rw_topology_load() is slow; until it has finished, and without
 *            hwloc, every distance is unknown. Unloading runs while nothing else does.
 */
#ifndef RW_DEVICE_TOPOLOGY_H
#define RW_DEVICE_TOPOLOGY_H

#include "device/port.h"

/* Nearest first. */
enum rw_distance {
	RW_DISTANCE_CARD,
	RW_DISTANCE_SWITCH, /* through PCIe switches only */
	RW_DISTANCE_NUMA,   /* across a host bridge, on one NUMA node */
	RW_DISTANCE_SYSTEM,
	RW_DISTANCE_UNKNOWN,
};

/* Does its work once; a second caller waits for the first. */
void rw_topology_load(void);
void rw_topology_unload(void);

enum rw_distance rw_port_distance(const struct rw_port *a, const struct rw_port *b);
enum rw_distance rw_gpu_distance(const struct rw_port *port, rw_pci_id gpu);
enum rw_distance rw_pci_distance(rw_pci_id a, rw_pci_id b);

/* Loads it if need be. It holds every bridge and PCI device. NULL, with the reason, if none. */
struct hwloc_topology *rw_topology_handle(struct rw_why *why);

#endif
