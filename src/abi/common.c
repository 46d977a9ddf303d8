#include "abi/common.h"

#include <errno.h>
#include <pthread.h>

#include "collnet/collnet.h"

static struct rw_context *_Atomic only_context;

nccl_result_t rw_abi_init_once(const struct rw_host *host)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	nccl_result_t result = NCCL_SUCCESS;
	struct rw_context *context;

	pthread_mutex_lock(&lock);
	context = only_context;
	if (context)
		rw_log_set(host->logger);
	else
		result = rw_context_open(host, NCCL_UNDEFINED, &context);
	only_context = context;
	pthread_mutex_unlock(&lock);
	return result;
}

nccl_result_t rw_abi_listen_v6(int dev, void *handle, void **listen_comm)
{
	return rw_abi_listen_v11(only_context, dev, handle, listen_comm);
}

nccl_result_t rw_abi_connect_v6(int dev, void *handle, void **send_comm)
{
	return rw_abi_connect_v10(dev, NULL, handle, send_comm, NULL);
}

nccl_result_t rw_abi_connect_v7(int dev, void *handle, void **send_comm,
				struct nccl_device_handle **device)
{
	return rw_abi_connect_v10(dev, NULL, handle, send_comm, device);
}

static int traffic_class(const struct nccl_comm_config *config)
{
	return config ? config->traffic_class : NCCL_UNDEFINED;
}

nccl_result_t rw_abi_connect_v10(int dev, struct nccl_comm_config *config, void *handle,
				 void **send_comm, struct nccl_device_handle **device)
{
	(void)device;
	return rw_connect(only_context, dev, traffic_class(config), handle, send_comm);
}

nccl_result_t rw_abi_init_v11(int abi_version, void **ctx, const struct nccl_comm_config *config,
			      nccl_logger_t logger, nccl_profiler_t profiler)
{
	struct rw_host host = { abi_version, logger, profiler };
	struct rw_context *context = NULL;
	nccl_result_t result = rw_context_open(&host, traffic_class(config), &context);

	*ctx = context;
	return result;
}

nccl_result_t rw_abi_listen_v11(void *ctx, int dev, void *handle, void **listen_comm)
{
	rw_collnet_notice_late_wish();
	return rw_listen(ctx, dev, handle, listen_comm);
}

nccl_result_t rw_abi_connect_v11(void *ctx, int dev, void *handle, void **send_comm,
				 struct nccl_device_handle **device)
{
	(void)device;
	return rw_connect(ctx, dev, rw_context_traffic_class(ctx), handle, send_comm);
}

nccl_result_t rw_abi_devices(int *count)
{
	*count = rw_device_count();
	return NCCL_SUCCESS;
}

nccl_result_t rw_abi_accept_v7(void *listen_comm, void **recv_comm,
			       struct nccl_device_handle **device)
{
	(void)device;
	return rw_accept(listen_comm, recv_comm);
}

nccl_result_t rw_abi_negative_size(int size, void **result)
{
	rw_warn("a size of %d bytes is not valid.", size);
	*result = NULL;
	return NCCL_INVALID_ARGUMENT;
}

nccl_result_t rw_abi_reg_mr_v6(void *comm, void *data, int size, int type, void **mr)
{
	if (size < 0)
		return rw_abi_negative_size(size, mr);
	return rw_abi_reg_mr_v8(comm, data, (size_t)size, type, mr);
}

nccl_result_t rw_abi_reg_mr_v8(void *comm, void *data, size_t size, int type, void **mr)
{
	return rw_abi_reg_dmabuf(comm, data, size, type, 0, -1, mr);
}

nccl_result_t rw_abi_reg_dmabuf(void *comm, void *data, size_t size, int type, uint64_t offset,
				int fd, void **mr)
{
	return rw_reg_mr(comm, &(struct rw_buffer){ data, size, type, fd, offset, 0 }, mr);
}

nccl_result_t rw_abi_isend_v6(void *comm, void *data, int size, int tag, void *mr, void **request)
{
	if (rw_unlikely(size < 0))
		return rw_abi_negative_size(size, request);
	return rw_isend(comm, data, (size_t)size, tag, mr, NULL, request);
}

nccl_result_t rw_abi_irecv_v6(void *comm, int n, void **data, int *sizes, int *tags, void **mrs,
			      void **request)
{
	size_t wide[RW_MAX_RECVS];

	for (int i = 0; i < RW_MIN(n, RW_MAX_RECVS); i++) {
		if (rw_unlikely(sizes[i] < 0))
			return rw_abi_negative_size(sizes[i], request);
		wide[i] = (size_t)sizes[i];
	}
	*request = NULL; /* these versions put no hint there */
	return rw_irecv(comm, n, data, wide, tags, mrs, NULL, request);
}

int rw_abi_members(const struct rw_device *device, int *members, int max)
{
	int count = RW_MIN(device->member_count, max);

	for (int i = 0; i < count; i++)
		members[i] = device->members[i];
	return count;
}

nccl_result_t rw_abi_properties_v9(int dev, struct nccl_props_v9 *props)
{
	const struct rw_device *device = rw_find_device(dev);

	if (!device)
		return NCCL_INVALID_ARGUMENT;
	*props = (struct nccl_props_v9){ RW_PROPS_V9(device) };
	RW_SET_MEMBERS(props, device);
	return NCCL_SUCCESS;
}

nccl_result_t rw_abi_fuse(rw_abi_fuser fuse, int *dev, const int *members, int count, int max)
{
	int err;

	if (count > max) {
		rw_warn("cannot fuse %d devices; this NCCL's limit is %d.", count, max);
		return NCCL_INVALID_ARGUMENT;
	}
	err = fuse(members, count, dev);
	if (err == -EPERM)
		return NCCL_INVALID_USAGE;
	if (err == -EINVAL)
		return NCCL_INVALID_ARGUMENT;
	return err ? NCCL_SYSTEM_ERROR : NCCL_SUCCESS;
}

nccl_result_t rw_abi_make_vdevice_v9(int *dev, struct nccl_vdevice_v9 *members)
{
	return rw_abi_fuse(rw_device_fuse, dev, members->devs, members->ndevs, NCCL_MAX_MEMBERS_V9);
}
