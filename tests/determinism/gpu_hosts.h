/* The kinds of GPU host that must outlive a lost port with no setting. */
#ifndef DETERMINISM_GPU_HOSTS_H
#define DETERMINISM_GPU_HOSTS_H

#include "determinism/channel.h"
#include "determinism/machine.h"

/* Its NICs are n0 and up, and NIC i is the home of GPU i. */
struct gpu_host {
	const char *name;
	const char *network;
	const char *nics;
	const char *gpus[2]; /* a line each */
	int nic_count;
	int homes; /* the first GPUs, of which a run takes one */
	bool lacks_hwloc;
	bool needs_flush;
	bool data_direct;
	bool has_near_spare; /* through which LL128 need not be staged */
	int blind_nic;       /* it cannot reach the GPU; 0: none */
};

/* What varies from run to run. */
struct gpu_setup {
	const char *fabric_lines;
	const char *nic_options; /* the defaults */
	uint64_t hold;           /* of hidden writes */
	bool refuses;            /* the blind NIC does, when it is asked to register */
	enum memory memory;
	int gpu;
	const char *host_options; /* may be NULL */
};

/* Does not return if there is none. */
const struct gpu_host *gpu_host_named(const char *name);

/* In place of job_begin: two such hosts, h0 and h1. */
void gpu_hosts_begin(const struct gpu_host *host, const struct gpu_setup *setup);

/* From that process to the other, between their home ports. */
struct channel *gpu_hosts_connect(int from, const struct channel_plan *plan);

#endif
