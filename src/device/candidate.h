/* A port that NCCL's own transport would list, while the ports are being chosen. */
#ifndef RW_DEVICE_CANDIDATE_H
#define RW_DEVICE_CANDIDATE_H

#include "device/port.h"

#define RW_NCCL_MAX_PORTS 32

struct rw_candidate {
	struct rw_port port;
	unsigned found_as; /* its place in the order of verbs */
	bool named;        /* in full, by NCCL_IB_HCA */
	bool usable;
	bool serves_a_gpu; /* it is nearer to one than any port of the other link layer is */
};

static inline bool rw_fits_nccls_list(const struct rw_candidate *candidate)
{
	return candidate->found_as < RW_NCCL_MAX_PORTS;
}

/* link_layer.c */
void rw_drop_lesser_link_layer(struct rw_candidate *candidates, unsigned count);

/* rails.c: follows NCCL_IB_RAIL_POLICY. The candidates are in NCCL's order. */
void rw_assign_rails(struct rw_candidate *candidates, unsigned count);

#endif
