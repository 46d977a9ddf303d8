/* libibverbs. Posting and polling need no symbol: the header's inline functions do them. */
#ifndef RW_DL_VERBS_H
#define RW_DL_VERBS_H

#include <errno.h>

#include "dl/loader.h"
#include "verbs_abi.h"

struct rw_verbs {
	__typeof__(ibv_fork_init) *fork_init;
	__typeof__(ibv_get_device_list) *get_device_list;
	__typeof__(ibv_free_device_list) *free_device_list;
	__typeof__(ibv_get_device_name) *get_device_name;
	__typeof__(ibv_get_device_guid) *get_device_guid;
	__typeof__(ibv_open_device) *open_device;
	__typeof__(ibv_close_device) *close_device;
	__typeof__(ibv_query_device) *query_device;
	__typeof__(ibv_query_port) *query_port;
	__typeof__(ibv_query_gid) *query_gid;
	__typeof__(ibv_query_pkey) *query_pkey;
	__typeof__(ibv_get_async_event) *get_async_event;
	__typeof__(ibv_ack_async_event) *ack_async_event;
	__typeof__(ibv_alloc_pd) *alloc_pd;
	__typeof__(ibv_dealloc_pd) *dealloc_pd;
	__typeof__(ibv_reg_mr) *reg_mr;
	__typeof__(ibv_dereg_mr) *dereg_mr;
	__typeof__(ibv_create_cq) *create_cq;
	__typeof__(ibv_destroy_cq) *destroy_cq;
	__typeof__(ibv_create_qp) *create_qp;
	__typeof__(ibv_modify_qp) *modify_qp;
	__typeof__(ibv_destroy_qp) *destroy_qp;

	/* These may be NULL. */
	__typeof__(ibv_qp_to_qp_ex) *qp_to_qp_ex;
	__typeof__(ibv_reg_mr_iova2) *reg_mr_iova2;
	__typeof__(ibv_query_ece) *query_ece;
	__typeof__(ibv_set_ece) *set_ece;
	__typeof__(_ibv_query_gid_ex) *query_gid_ex;
	__typeof__(ibv_reg_dmabuf_mr) *reg_dmabuf_mr;
	__typeof__(ibv_is_fork_initialized) *is_fork_initialized;
	__typeof__(ibv_query_port_speed) *query_port_speed;
};

extern struct rw_verbs rw_verbs;
extern struct rw_library rw_verbs_library;

/* For a verb that has just failed. Clear errno first, as some providers leave it alone. */
static inline int rw_verbs_errno(void)
{
	int err = errno;

	return err > 0 ? -err : -EIO;
}

#endif
