/* How far a port is from a GPU, in the eyes of NCCL, which needs no hwloc to tell. */
#ifndef RW_CLI_TOPO_DISTANCE_H
#define RW_CLI_TOPO_DISTANCE_H

#include "device/topology.h"

/* As the PCI tree shows it. */
enum rw_distance rw_shown_distance(const struct rw_port *port, rw_pci_id gpu);

/* The same, unless NCCL's topology file places one of the two. */
enum rw_distance rw_nccl_distance(const struct rw_port *port, rw_pci_id gpu);

bool rw_nccl_file_places_port(const struct rw_port *port);

/* "through a PCIe switch"; NULL if it is unknown. */
const char *rw_distance_phrase(enum rw_distance distance);

#endif
