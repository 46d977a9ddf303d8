/* The ports that the plugin would use: link, address, PCIe slot and way to the GPUs. */
#ifndef RW_CLI_DOCTOR_PORT_FACTS_H
#define RW_CLI_DOCTOR_PORT_FACTS_H

#include "cli/doctor/gpudirect.h"
#include "cli/doctor/pcie.h"

/* Adds the port's lines and findings to the check, and returns its facts. */
json_t *rw_examine_port(struct rw_check *check, const struct rw_gpus *gpus, struct rw_port *port);

/* slot.c */
void rw_judge_slot(struct rw_check *check, const struct rw_gpus *gpus, const struct rw_port *port,
		   const struct rw_pcie *pcie);

/* rates.c. There is at least one port. */
void rw_compare_ports(struct rw_check *check, const struct rw_gpus *gpus);

/* It is slower than the rest, and nothing suggests that it should not be. */
bool rw_is_for_storage(const struct rw_gpus *gpus, const struct rw_port *port);

#endif
