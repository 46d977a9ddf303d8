/* What the writers of one host's sysfs share. */
#ifndef SIM_SYSFS_TREE_H
#define SIM_SYSFS_TREE_H

#include "sim/sysfs/sysfs.h"

#define SIM_BRIDGE_LEVELS 3
#define SIM_PCI_PATH_MAX 128

/* A PCI function, and the root port and the two switch ports above it. */
struct sim_function {
	const struct sim_pci *pci;
	const struct sim_nic_spec *nic; /* NULL for a GPU or a Data Direct function */
	uint32_t address, vendor, part, class;
	uint32_t bridges[SIM_BRIDGE_LEVELS];
};

void sim_write_hwloc(FILE *out, const struct sim_function *functions, uint32_t count);

#endif
