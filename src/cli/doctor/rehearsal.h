/*
 * Takes one GPU's home port away from a loopback connection, by a drain, and sees where the plugin
 * puts the traffic. That is LL128's, in both directions, with every byte checked.
 *
 * It starts the plugin and a CUDA context, and releases neither: give it a process of its own.
 */
#ifndef RW_CLI_DOCTOR_REHEARSAL_H
#define RW_CLI_DOCTOR_REHEARSAL_H

#include "cli/doctor/trial.h"

struct rw_rehearsal_spec {
	int cuda_device;
	bool on_gpu;            /* or else in host memory, as NCCL's would be */
	unsigned home;          /* the index of a port */
	const char *drain_name; /* of that port */
	const char *folder;     /* for the drain; no other process may name it */
	const json_t *drained;  /* the names of the ports that this host's jobs avoid already */
};

enum rw_rehearsal_end {
	RW_REHEARSAL_MOVED,
	RW_REHEARSAL_STAYED,
	RW_REHEARSAL_BROKE, /* wrong data, or an error after the drain */
	RW_REHEARSAL_BUSY,  /* the GPU is another process's */
	RW_REHEARSAL_NOT_TRIED,
};

struct rw_rehearsal {
	enum rw_rehearsal_end end;
	char cause[RW_CAUSE_BYTES]; /* sentences, unless it moved */
	bool staged;
	bool others_drained;
	unsigned receiving_port, sending_port;
};

void rw_rehearse(struct rw_check *check, const struct rw_rehearsal_spec *spec,
		 struct rw_rehearsal *result);

#endif
