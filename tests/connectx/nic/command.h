/*
 * One command to the kernel, and the functions that carry each out, under the fabric's lock.
 *
 * Errors: 0 or an errno.
 */
#ifndef CONNECTX_COMMAND_H
#define CONNECTX_COMMAND_H

#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5-abi.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "connectx/nic/fabric.h"

#define MAX_QUEUE_ENTRIES 32768
#define MAX_READS 16

struct call {
	struct object *context;
	struct ib_uverbs_ioctl_hdr *header;
};

/* NULL if the caller left it out. */
struct ib_uverbs_attr *call_attribute(const struct call *call, uint16_t id);

/* Either side's structure may be the shorter; the rest of the other is zero. */
void call_take(const struct call *call, uint16_t id, void *to, size_t size);
void call_give(const struct call *call, uint16_t id, const void *from, size_t size);

#define TAKE(call, id, to) call_take(call, UVERBS_ATTR_##id, &(to), sizeof(to))
#define GIVE(call, id, from) call_give(call, UVERBS_ATTR_##id, &(from), sizeof(from))

/* An object of the caller's context, or NULL. */
void *call_create(const struct call *call, enum kind kind);
void *call_find(const struct call *call, enum kind kind, uint64_t handle);

/* device.c */
int get_context(const struct call *call);
int query_device(const struct call *call);
int query_port(const struct call *call);

/* resources.c */
int alloc_uar(const struct call *call);
int alloc_pd(const struct call *call);
int reg_mr(const struct call *call);
int reg_dmabuf_mr(const struct call *call);
int create_cq(const struct call *call, uint32_t entries);
int destroy(const struct call *call, enum kind kind, uint64_t handle);

/* qp.c */
int create_qp(const struct call *call);
int modify_qp(const struct call *call);
int query_qp(const struct call *call);

#endif
