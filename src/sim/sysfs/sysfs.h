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

enum sim_nic_counter {
	SIM_SYMBOL_ERROR,
	SIM_PORT_RCV_ERRORS,
	SIM_LINK_DOWNED,
	SIM_PACKET_SEQ_ERR,
	SIM_OUT_OF_SEQUENCE,
	SIM_LOCAL_ACK_TIMEOUT_ERR,
	SIM_NIC_COUNTERS,
};

/* A virtual clock is for runs by the thousand, which the files would slow down. */
static inline bool sim_shows_counters(const struct sim_spec *spec)
{
	return spec->clock != SIM_CLOCK_VIRTUAL;
}

int sim_sysfs_write(const char *folder, const struct sim_spec *spec);

/* The port is a copy of one in the spec, with its present state, LID and GIDs. */
int sim_sysfs_update_port(const char *folder, const struct sim_spec *spec,
			  const struct sim_port_spec *port);

int sim_sysfs_update_counters(const char *folder, const struct sim_spec *spec,
			      const struct sim_port_spec *port,
			      const uint64_t values[SIM_NIC_COUNTERS]);

#endif
