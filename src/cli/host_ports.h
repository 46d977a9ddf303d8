/* This host's ports as the kernel lists them: also those that are down, or that settings leave out.
 */
#ifndef RW_CLI_HOST_PORTS_H
#define RW_CLI_HOST_PORTS_H

#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/drain_files.h"

/*
 * Whether a name means that port, which is given as "mlx5_0:1". The name may lack the number, and
 * may be that of the Data Direct form, "mlx5_0_dma:1". The port need not exist.
 */
bool rw_name_means_port(const char *name, const char *port);

/* In the order of their names. It asks nothing of the firmware. */
void rw_host_ports_list(void (*visit)(const char *nic, const char *number, void *argument),
			void *argument);

/* Also takes the name of a network interface. -ENOENT: no such port. -EINVAL: several. */
int rw_host_port_find(const char *name, char port[RW_DRAIN_PORT_BYTES], struct rw_why *why);

/* What the NIC has counted in both directions, whoever sent it. False if it does not tell. */
bool rw_host_port_bytes(const char *port, uint64_t *bytes);

/* Whether NCCL, with the caller's settings, would use TCP on this port. If so, on which interface.
 */
bool rw_host_port_has_nccls_interface(const char *port, char interface[IF_NAMESIZE]);

#endif
