/* What the host's kernel calls the port behind a plugin's device. */
#ifndef RW_BENCH_PORT_NAME_H
#define RW_BENCH_PORT_NAME_H

#include "cli/net.h"

#define RW_PORT_LABEL_BYTES 80

struct rw_port_name {
	char nic[RW_PORT_LABEL_BYTES]; /* in /sys/class/infiniband; empty if it is not there */
	int number;                    /* on that NIC */

	/* "mlx5_0", or "mlx5_0:2" on a NIC with several ports; failing that, the plugin's name. */
	char label[RW_PORT_LABEL_BYTES];
};

/* For a device that is not fused. All is empty if the plugin does not describe it. */
void rw_port_name_find(const struct rw_net *net, int device, struct rw_port_name *name);

#endif
