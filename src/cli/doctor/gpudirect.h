/* Each GPU's home port, and whether NCCL will let that port reach the GPU's memory. */
#ifndef RW_CLI_DOCTOR_GPUDIRECT_H
#define RW_CLI_DOCTOR_GPUDIRECT_H

#include "cli/doctor/check.h"
#include "cli/inventory.h"
#include "cli/topo/reach.h"

/* What the driver does not tell is taken to be as on a data-centre GPU of an x86 host. */
struct rw_gpu_ways {
	int cuda_device; /* -1: CUDA does not show it */
	bool gpudirect, dmabuf, c2c;
};

struct rw_gpus {
	unsigned count;
	struct rw_reach reaches[RW_MAX_GPUS];
	struct rw_gpu_ways ways[RW_MAX_GPUS];
};

/* Once the ports are open. */
void rw_gpus_survey(const struct rw_check *check, struct rw_gpus *gpus);

/* The CUDA device whose memory NCCL may give to this port; -1 if there is none. */
int rw_gpus_served_by(const struct rw_gpus *gpus, const struct rw_port *port);

/* Adds the findings, and the facts "homes" and "topology_file". */
void rw_check_gpudirect(struct rw_check *check, const struct rw_gpus *gpus);

#endif
