/*
 * The verbs ABI, from any headers since rdma-core 28. What they lack is declared here under its own
 * name, so that what a binary can use depends on the library at run time, and never on the headers
 * that it was built with. The assertions and prototypes hold either way, so newer headers check
 * them.
 *
 * Fields and enumerators that were added to older types cannot be declared from outside:
 * active_speed_ex is in device/port_read.c, and the speed change event in device/event.c.
 */
#ifndef RW_VERBS_ABI_H
#define RW_VERBS_ABI_H

#include <infiniband/verbs.h>
#include <stddef.h>
#include <sys/types.h>

#include "config.h"

/* rdma-core 31 */
#ifndef HAVE_STRUCT_IBV_ECE
struct ibv_ece {
	uint32_t vendor_id, options, comp_mask;
};
#endif

/* rdma-core 32 */
#ifndef HAVE_STRUCT_IBV_GID_ENTRY
enum ibv_gid_type {
	IBV_GID_TYPE_IB = 0,
	IBV_GID_TYPE_ROCE_V1 = 1,
	IBV_GID_TYPE_ROCE_V2 = 2
};

struct ibv_gid_entry {
	union ibv_gid gid;
	uint32_t gid_index, port_num, gid_type, ndev_ifindex;
};
#endif

/* rdma-core 35 */
#ifndef HAVE_ENUM_IBV_FORK_STATUS
enum ibv_fork_status {
	IBV_FORK_DISABLED = 0, /* a fork would take registered pages from the parent */
	IBV_FORK_ENABLED = 1,  /* libibverbs prevents that */
	IBV_FORK_UNNEEDED = 2  /* the kernel does */
};
#endif

_Static_assert(sizeof(struct ibv_ece) == 12 && offsetof(struct ibv_ece, options) == 4 &&
		       offsetof(struct ibv_ece, comp_mask) == 8,
	       "struct ibv_ece");
_Static_assert(sizeof(struct ibv_gid_entry) == 32 &&
		       offsetof(struct ibv_gid_entry, gid_index) == 16 &&
		       offsetof(struct ibv_gid_entry, port_num) == 20 &&
		       offsetof(struct ibv_gid_entry, gid_type) == 24 &&
		       offsetof(struct ibv_gid_entry, ndev_ifindex) == 28,
	       "struct ibv_gid_entry");
_Static_assert(IBV_GID_TYPE_IB == 0 && IBV_GID_TYPE_ROCE_V1 == 1 && IBV_GID_TYPE_ROCE_V2 == 2,
	       "enum ibv_gid_type");
_Static_assert(IBV_FORK_DISABLED == 0 && IBV_FORK_ENABLED == 1 && IBV_FORK_UNNEEDED == 2,
	       "enum ibv_fork_status");

/* NOLINTBEGIN(readability-redundant-declaration) */
int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece);
int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece);
int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size);
ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			     size_t count, uint32_t flags, size_t entry_size);
struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access);
enum ibv_fork_status ibv_is_fork_initialized(void);
int ibv_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t flags);
int ibv_query_port_speed(struct ibv_context *context, uint32_t port, uint64_t *hundreds_of_mbit);
/* NOLINTEND(readability-redundant-declaration) */

#endif
