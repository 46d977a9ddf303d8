/* The interface of NCCL 2.30 and later. */
#include "abi/common.h"

static nccl_result_t init(void **ctx, uint64_t comm_id, struct nccl_comm_config *config,
			  nccl_logger_t logger, nccl_profiler_t profiler)
{
	(void)comm_id;
	return rw_abi_init_v11(12, ctx, config, logger, profiler);
}

static nccl_result_t get_properties(int dev, struct nccl_props_v12 *props)
{
	const struct rw_device *device = rw_find_device(dev);

	if (!device)
		return NCCL_INVALID_ARGUMENT;
	*props = (struct nccl_props_v12){ RW_PROPS_V12(device) };
	RW_SET_MEMBERS(props, device);
	return NCCL_SUCCESS;
}

static nccl_result_t make_vdevice(int *dev, struct nccl_vdevice_v12 *members)
{
	return rw_abi_fuse(rw_device_fuse, dev, members->devs, members->ndevs,
			   NCCL_MAX_MEMBERS_V12);
}

RW_EXPORT struct nccl_net_v12 ncclNetPlugin_v12 = {
	RW_COMMON_SLOTS,
	.init = init,
	.get_properties = get_properties,
	.listen = rw_abi_listen_v11,
	.connect = rw_abi_connect_v11,
	.accept = rw_abi_accept_v7,
	.reg_mr = rw_abi_reg_mr_v8,
	.isend = rw_isend,
	.irecv = rw_irecv,
	.make_vdevice = make_vdevice,
	.finalize = rw_context_close,
};
