/* One port that the plugin would use: its link, its address, its PCIe slot, its way to the GPUs. */
#ifndef RW_CLI_DOCTOR_PORT_FACTS_H
#define RW_CLI_DOCTOR_PORT_FACTS_H

#include "cli/doctor/check.h"
#include "device/port.h"

/* Adds the port's lines and findings to the check, and returns its facts. */
json_t *rw_examine_port(struct rw_check *check, struct rw_port *port, bool gpus_exist);

#endif
