/*
 * The registration cache: memory that NICs may read and write, shared by all connections.
 *
 * Ownership: each rw_region_get() is matched by one rw_region_put() of what it returned. Keys stay
 *            valid until then.
 * Threading: any thread, holding no lock that the data path or the service thread needs.
 */
#ifndef RW_MEMORY_REGION_H
#define RW_MEMORY_REGION_H

#include "device/topology.h"

struct rw_keys {
	uint32_t local;
	uint32_t remote;
};

struct rw_region;

struct rw_buffer {
	void *data;
	size_t size;   /* may be 0 */
	int nccl_type; /* NCCL_PTR_HOST or _CUDA */
	int dmabuf_fd; /* -1: none. The caller's, and open only during rw_region_get() */
	uint64_t dmabuf_offset;
	uintptr_t alias; /* for whole pages of our own: what NICs are to call data. 0: none */
};

/* Classifies the buffer and registers it on the given ports. Dead NICs are left out. */
int rw_region_get(const struct rw_buffer *buffer, struct rw_port *const *ports, unsigned port_count,
		  struct rw_region **region, struct rw_why *why);

/* No other call on this region may be in progress. NULL is allowed. */
void rw_region_put(struct rw_region *region);

/*
 * The keys on one port, registering there first if need be; addresses are virtual addresses.
 * spare: for GPU memory on a port that NCCL did not choose. Order is strict, and the way is through
 * the NIC's ordinary PCI function, as Data Direct reaches only its own GPU.
 */
int rw_region_keys(struct rw_region *region, struct rw_port *port, bool spare, struct rw_keys *keys,
		   struct rw_why *why);

/* Undoes one rw_region_keys() that succeeded, while the port had that NIC. The registration goes
 * with its last user. */
void rw_region_drop_keys(struct rw_region *region, const struct rw_port *port,
			 const struct rw_nic *nic, bool spare);

/* True unless the CPU may touch it. */
bool rw_region_on_gpu(const struct rw_region *region);

/* RW_PCI_UNKNOWN for host memory, and without cudart. */
rw_pci_id rw_region_gpu(const struct rw_region *region);

/* False unless it is known to lie on a GPU that hangs off its CPU by NVLink. */
bool rw_region_on_c2c(const struct rw_region *region);

/* The opt-in CUDA flush. Blocks; for the thread that calls NCCL's data path, with no lock held. */
int rw_region_cuda_flush(const struct rw_region *region, struct rw_why *why);

/* The cache's work since the process began. */
struct rw_region_stats {
	uint64_t lookups;
	uint64_t steps; /* tree nodes that they visited */
};

struct rw_region_stats rw_region_stats(void);

#endif
