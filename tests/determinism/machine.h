/*
 * What a GPU host shows the plugin beside the verbs: its PCI tree, hwloc, the CUDA driver, libmlx5
 * and shared memory for the counters. The tree and the CUDA driver are the simulator's own. Unless
 * a run calls machine_equip(), its hosts have none of these.
 */
#ifndef DETERMINISM_MACHINE_H
#define DETERMINISM_MACHINE_H

#include "base/counters_format.h"
#include "determinism/process.h"

/* May be set between job_begin and job_start. */
struct machine {
	bool lacks_hwloc;
	bool lacks_peermem;
	int gpu; /* whose context NCCL's threads have */

	/* For the plugin's exports of dma-bufs, at any time. */
	bool refuses_exports;
	bool cuda_is_locked; /* by the application, so its own threads must wait */
	unsigned exports_blocked;
};

extern struct machine machine;

/* For process.c. The other stand-in libraries lie where they do in a build folder. */
void machine_load(const char *libibverbs);
void machine_reset(void);

/* After job_begin. Every host gets the first one's tree, which is read again only for a new kind.
 */
void machine_equip(const char *kind, const char *fabric);

/* What the plugin gets when it asks a library for this function. */
void *machine_wrap(const char *name, void *function);

/* What the process publishes, or last did. The port is given by its NIC's name. */
const struct rw_counters_header *published(const struct process *process);
const struct rw_counters_port *published_port(const struct process *process, const char *nic);

#endif
