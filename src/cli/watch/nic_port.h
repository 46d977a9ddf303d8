/* One port's counters of trouble: those in sysfs, and those that only ethtool has, such as PFC's.
 */
#ifndef RW_CLI_WATCH_NIC_PORT_H
#define RW_CLI_WATCH_NIC_PORT_H

#include <stdbool.h>

#include "base/drain_files.h"
#include "base/nic_counters.h"

#define RW_MOST_NIC_VALUES 128
#define RW_NIC_KINDS (RW_NIC_CONGESTION + 1)

extern const struct rw_nic_kind {
	const char *name, *help;
} rw_nic_kinds[RW_NIC_KINDS];

struct rw_nic_value {
	char name[40];
	enum rw_nic_counter_kind kind;
	uint64_t value;
	uint64_t rise; /* since the first reading */
};

struct rw_nic_port {
	char name[RW_DRAIN_PORT_BYTES];
	bool answered;
	unsigned count;
	struct rw_nic_value values[RW_MOST_NIC_VALUES];
};

/* Fills in a port that has only its name. May block on firmware for ever. */
void rw_nic_port_read(struct rw_nic_port *port);

/* Works out the rises from the reading before. */
void rw_nic_port_follow(struct rw_nic_port *port, const struct rw_nic_port *before);

#endif
