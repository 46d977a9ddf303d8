/* The interface of NCCL 2.24 and 2.25. */
#include "abi/common.h"

static nccl_result_t init(nccl_logger_t logger)
{
	return rw_abi_init_once(&(struct rw_host){ .abi_version = 9, .logger = logger });
}

static nccl_result_t isend(void *comm, void *data, size_t size, int tag, void *mr, void **request)
{
	return rw_isend(comm, data, size, tag, mr, NULL, request);
}

static nccl_result_t irecv(void *comm, int n, void **data, size_t *sizes, int *tags, void **mrs,
			   void **request)
{
	return rw_irecv(comm, n, data, sizes, tags, mrs, NULL, request);
}

RW_EXPORT struct nccl_net_v9 ncclNetPlugin_v9 = {
	RW_COMMON_SLOTS,
	.init = init,
	.get_properties = rw_abi_properties_v9,
	.listen = rw_abi_listen_v6,
	.connect = rw_abi_connect_v7,
	.accept = rw_abi_accept_v7,
	.reg_mr = rw_abi_reg_mr_v8,
	.isend = isend,
	.irecv = irecv,
	.make_vdevice = rw_abi_make_vdevice_v9,
};
