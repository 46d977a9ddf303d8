/* What the stand-in libibverbs exports for the other stand-in libraries alone. */
#ifndef SIM_PRIVATE_H
#define SIM_PRIVATE_H

#include "sim/sim_api.h"
#include "sim/spec/spec.h"

/* As cudaMemoryType. */
enum sim_memory {
	SIM_MEMORY_PLAIN,
	SIM_MEMORY_PINNED,
	SIM_MEMORY_DEVICE,
	SIM_MEMORY_MANAGED
};

struct sim_allocation;

struct sim_pointer {
	enum sim_memory kind;
	int gpu;
	uint64_t id; /* never reused */
	void *start;
	size_t size;
};

extern SIM_EXPORT const struct rw_sim_api rw_sim_api;

/* NULL past this host's last. */
SIM_EXPORT const struct sim_gpu_spec *rw_sim_gpu(int index);
SIM_EXPORT void *rw_sim_alloc(enum sim_memory kind, int gpu, size_t size);
SIM_EXPORT struct sim_pointer rw_sim_classify(const void *ptr);

/* Adds one to the counter at this offset. */
SIM_EXPORT void rw_sim_count(size_t counter);
SIM_EXPORT void rw_sim_report(const char *text);

SIM_EXPORT const struct sim_nic_spec *rw_sim_nic(struct ibv_device *device);
SIM_EXPORT struct ibv_mr *rw_sim_reg_dmabuf(struct ibv_pd *pd, uint64_t offset, size_t length,
					    uint64_t iova, int fd, int access, bool data_direct);
SIM_EXPORT struct ibv_qp *rw_sim_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr,
					   bool ooo_recv, bool no_scatter);

#endif
