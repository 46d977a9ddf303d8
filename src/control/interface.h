/* Which of the host's interfaces the control links use: the one that NCCL would choose. */
#ifndef RW_CONTROL_INTERFACE_H
#define RW_CONTROL_INTERFACE_H

#include <ifaddrs.h>
#include <stdbool.h>

#include "base/log.h"

/* Whether this is an IP address of the family that the settings ask for. */
bool rw_interface_has_address(const struct ifaddrs *interface);

/* By its link type, whatever it is called. */
bool rw_interface_is_ipoib(const struct ifaddrs *interface, int any_socket);

/* NULL, with the reason, if there is none. May resolve the name in NCCL_COMM_ID. */
const struct ifaddrs *rw_interface_choose(const struct ifaddrs *all, struct rw_why *why);

#endif
