/* The names by which NCCL knows the open ports. */
#ifndef RW_DEVICE_DEVICE_NAME_H
#define RW_DEVICE_DEVICE_NAME_H

#include "device/port.h"

#define RW_DEVICE_NAME_BYTES (IBV_SYSFS_NAME_MAX + 8)

/* Whether every port has the index that NCCL's own transport gives it. Then no name can clash. */
bool rw_ports_are_numbered_as_nccls(void);

/* Whether our names may mislead the GIN and RMA of this release. True if it is unknown. */
bool rw_names_clash_in(int release);

/* If names clash and a setting needs the plain one, it makes a note against that setting. */
void rw_port_device_name(const struct rw_port *port, bool names_clash,
			 char name[RW_DEVICE_NAME_BYTES]);

#endif
