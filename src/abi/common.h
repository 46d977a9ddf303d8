/* What the adapters share: entries that several ABI versions have in one form. */
#ifndef RW_ABI_COMMON_H
#define RW_ABI_COMMON_H

#include "transport/net/transport.h"

#define RW_ABI_NAME "Railweave"

/* Before v11 there is one context, opened by the first init and never closed. */
nccl_result_t rw_abi_init_once(const struct rw_host *host);
nccl_result_t rw_abi_listen_v6(int dev, void *handle, void **listen_comm);
nccl_result_t rw_abi_connect_v6(int dev, void *handle, void **send_comm);
nccl_result_t rw_abi_connect_v7(int dev, void *handle, void **send_comm,
				struct nccl_device_handle **device);
nccl_result_t rw_abi_connect_v10(int dev, struct nccl_comm_config *config, void *handle,
				 void **send_comm, struct nccl_device_handle **device);

nccl_result_t rw_abi_init_v11(int abi_version, void **ctx, const struct nccl_comm_config *config,
			      nccl_logger_t logger, nccl_profiler_t profiler);
nccl_result_t rw_abi_listen_v11(void *ctx, int dev, void *handle, void **listen_comm);
nccl_result_t rw_abi_connect_v11(void *ctx, int dev, void *handle, void **send_comm,
				 struct nccl_device_handle **device);

nccl_result_t rw_abi_devices(int *count);
nccl_result_t rw_abi_accept_v7(void *listen_comm, void **recv_comm,
			       struct nccl_device_handle **device);

/* Warns, and clears the result. */
RW_COLD nccl_result_t rw_abi_negative_size(int size, void **result);

nccl_result_t rw_abi_reg_mr_v6(void *comm, void *data, int size, int type, void **mr);
nccl_result_t rw_abi_reg_mr_v8(void *comm, void *data, size_t size, int type, void **mr);
nccl_result_t rw_abi_reg_dmabuf(void *comm, void *data, size_t size, int type, uint64_t offset,
				int fd, void **mr);

nccl_result_t rw_abi_isend_v6(void *comm, void *data, int size, int tag, void *mr, void **request);
nccl_result_t rw_abi_irecv_v6(void *comm, int n, void **data, int *sizes, int *tags, void **mrs,
			      void **request);

nccl_result_t rw_abi_properties_v9(int dev, struct nccl_props_v9 *props);

typedef int (*rw_abi_fuser)(const int *members, int count, int *index);
nccl_result_t rw_abi_fuse(rw_abi_fuser fuse, int *dev, const int *members, int count, int max);
nccl_result_t rw_abi_make_vdevice_v9(int *dev, struct nccl_vdevice_v9 *members);

/* Initialisers for the properties: each set adds to the one before. */
#define RW_PROPS_V6(device)                                                             \
	.name = (device)->name, .pci_path = (device)->pci_path, .guid = (device)->guid, \
	.ptr_support = (device)->ptr_support, .speed = (device)->speed,                 \
	.port = (device)->port_number, .max_comms = (device)->max_comms, .max_recvs = RW_MAX_RECVS

#define RW_PROPS_V7(device) RW_PROPS_V6(device), .net_device_type = NCCL_NET_DEVICE_HOST

#define RW_PROPS_V8(device) RW_PROPS_V7(device), .reg_is_global = 1

#define RW_PROPS_V9(device)                                        \
	RW_PROPS_V8(device), .force_flush = (device)->force_flush, \
			     .max_p2p_bytes = RW_MAX_MESSAGE, .max_coll_bytes = 1

#define RW_PROPS_V11(device) RW_PROPS_V9(device), .max_multi_request_size = 1

#define RW_PROPS_V12(device) \
	RW_PROPS_V11(device), .rail_id = (device)->rail, .plane_id = (device)->plane

#define RW_SET_MEMBERS(props, device)                                         \
	((props)->vprops.ndevs = rw_abi_members(device, (props)->vprops.devs, \
						(int)RW_ARRAY_SIZE((props)->vprops.devs)))

int rw_abi_members(const struct rw_device *device, int *members, int max);

/* The slots that never changed. */
#define RW_COMMON_SLOTS                                                                        \
	.name = RW_ABI_NAME, .devices = rw_abi_devices, .reg_mr_dmabuf = rw_abi_reg_dmabuf,    \
	.dereg_mr = rw_dereg_mr, .iflush = rw_iflush, .test = rw_test, .close_send = rw_close, \
	.close_recv = rw_close, .close_listen = rw_close_listen

#endif
