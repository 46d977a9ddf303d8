/*
 * Whether NCCL's own transport would still be carrying each flow. While it would, no error is
 * justified, whatever has happened to other ports, to TCP, or to memory and descriptors.
 *
 * Once connected, it needs nothing but its home QPs. They fail when something that they have sent
 * stays lost for their retry budget, or when a home port's address or NIC goes.
 */
#ifndef DETERMINISM_ORACLE_H
#define DETERMINISM_ORACLE_H

#include "determinism/chaos.h"

/* Once the flows are planned. */
void oracle_begin(const struct cluster *cluster);

/* On rails that do not meet, its ports must pair off. */
bool oracle_can_connect(const struct flow *flow);

/* The port may lose packets from now on; and will have stopped after that lag. */
void oracle_outage(int host, int nic);
void oracle_outage_over(int host, int nic, uint64_t lag);

/* The control link is in trouble. */
void oracle_lose_control(void);

/* Its QPs fail at once. */
void oracle_break(int host, int nic);

/* The host lacks something that a connection needs to be set up. */
void oracle_spoil_set_up(int host);

#endif
