/* How NCCL would treat the way between a NIC and this process's GPU. */
#ifndef RW_BENCH_GPU_ROUTE_H
#define RW_BENCH_GPU_ROUTE_H

#include <stdbool.h>

#include "device/pci.h"
#include "nccl_net_abi.h"

/* Why NCCL flushes after a receive of its Simple protocol. */
enum rw_flush_reason {
	RW_FLUSH_NEEDLESS,
	RW_FLUSH_FOR_NIC,
	RW_FLUSH_FOR_SETTING,
	RW_FLUSH_FOR_OLD_GPU,
	RW_FLUSH_FOR_C2C,
	RW_FLUSH_REASONS,
};

/* All zero for host memory. */
struct rw_gpu_route {
	enum rw_flush_reason flush;
	bool pcie_mapping; /* its dma-buf is mapped for PCIe, and not for C2C */
	bool too_far;      /* by default NCCL would copy through host memory */
};

/* After rw_gpu_select. */
struct rw_gpu_route rw_gpu_route_of(const struct nccl_props_v12 *props);

/* Completes "because ...". */
const char *rw_flush_reason_text(enum rw_flush_reason reason);

/* From sysfs, as NCCL has it, so it needs no hwloc. `folder` is a NIC's, and may be NULL. */
bool rw_shares_switch(const char *folder, rw_pci_id gpu);

#endif
