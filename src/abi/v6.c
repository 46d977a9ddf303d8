/* The interface of NCCL 2.13 to 2.18. */
#include "abi/common.h"

static nccl_result_t init(nccl_logger_t logger)
{
	return rw_abi_init_once(&(struct rw_host){ .abi_version = 6, .logger = logger });
}

static nccl_result_t get_properties(int dev, struct nccl_props_v6 *props)
{
	const struct rw_device *device = rw_find_device(dev);

	if (!device)
		return NCCL_INVALID_ARGUMENT;
	*props = (struct nccl_props_v6){ RW_PROPS_V6(device) };
	return NCCL_SUCCESS;
}

RW_EXPORT struct nccl_net_v6 ncclNetPlugin_v6 = {
	RW_COMMON_SLOTS,
	.init = init,
	.get_properties = get_properties,
	.listen = rw_abi_listen_v6,
	.connect = rw_abi_connect_v6,
	.accept = rw_accept,
	.reg_mr = rw_abi_reg_mr_v6,
	.isend = rw_abi_isend_v6,
	.irecv = rw_abi_irecv_v6,
};
