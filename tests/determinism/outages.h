/* A run on two GPU hosts, in which a seed chooses the traffic and how ports are lost. */
#ifndef DETERMINISM_OUTAGES_H
#define DETERMINISM_OUTAGES_H

#include "determinism/gpu_hosts.h"

/* Returns the run's digest. Does not return if it fails. */
uint64_t outages_run(const struct gpu_host *host, uint64_t seed);

#endif
