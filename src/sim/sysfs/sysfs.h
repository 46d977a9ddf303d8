/*
 * Each host's made-up sysfs, as real files in FOLDER/hosts/INDEX/sys. A link with the host's name
 * in lower case leads there too. The preloaded library sends paths under /sys to it.
 *
 * Errors: 0 or a negative errno.
 */
#ifndef SIM_SYSFS_H
#define SIM_SYSFS_H

#include "sim/spec/spec.h"

#define SIM_HWLOC_FILE "/sys/railweave-sim/hwloc.xml"

int sim_sysfs_write(const char *folder, const struct sim_spec *spec);

/* The port is a copy of one in the spec, with its present state, LID and GIDs. */
int sim_sysfs_update_port(const char *folder, const struct sim_spec *spec,
			  const struct sim_port_spec *port);

#endif
