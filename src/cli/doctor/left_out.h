/* What the kernel has and the plugin would not use, and whether that is a fault. */
#ifndef RW_CLI_DOCTOR_LEFT_OUT_H
#define RW_CLI_DOCTOR_LEFT_OUT_H

#include "cli/doctor/check.h"
#include "device/port.h"

/* After rw_ports_open(), even if that failed. */
void rw_report_left_out(struct rw_check *check);

/* Its NIC has no GID in this network namespace, like one of another container. */
bool rw_left_out_is_elsewhere(const struct rw_left_out *port);

#endif
