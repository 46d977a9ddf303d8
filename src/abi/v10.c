/* The interface of NCCL 2.26 and 2.27. */
#include "abi/common.h"

static nccl_result_t init(nccl_logger_t logger, nccl_profiler_t profiler)
{
	return rw_abi_init_once(&(struct rw_host){ 10, logger, profiler });
}

RW_EXPORT struct nccl_net_v10 ncclNetPlugin_v10 = {
	RW_COMMON_SLOTS,
	.init = init,
	.get_properties = rw_abi_properties_v9,
	.listen = rw_abi_listen_v6,
	.connect = rw_abi_connect_v10,
	.accept = rw_abi_accept_v7,
	.reg_mr = rw_abi_reg_mr_v8,
	.isend = rw_isend,
	.irecv = rw_irecv,
	.make_vdevice = rw_abi_make_vdevice_v9,
};
