/* The interface of NCCL 2.19. */
#include "abi/common.h"

static nccl_result_t init(nccl_logger_t logger)
{
	return rw_abi_init_once(&(struct rw_host){ .abi_version = 7, .logger = logger });
}

static nccl_result_t get_properties(int dev, struct nccl_props_v7 *props)
{
	const struct rw_device *device = rw_find_device(dev);

	if (!device)
		return NCCL_INVALID_ARGUMENT;
	*props = (struct nccl_props_v7){ RW_PROPS_V7(device) };
	return NCCL_SUCCESS;
}

RW_EXPORT struct nccl_net_v7 ncclNetPlugin_v7 = {
	RW_COMMON_SLOTS,
	.init = init,
	.get_properties = get_properties,
	.listen = rw_abi_listen_v6,
	.connect = rw_abi_connect_v7,
	.accept = rw_abi_accept_v7,
	.reg_mr = rw_abi_reg_mr_v6,
	.isend = rw_abi_isend_v6,
	.irecv = rw_abi_irecv_v6,
};
