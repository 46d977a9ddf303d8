/*
 * Slots never move, so a slot is called through the oldest table that has its present signature.
 */
#include "cli/net.h"

#include <limits.h>
#include <string.h>

#include "base/compiler.h"

#define JUNK 0xa5

const char *rw_net_result_name(nccl_result_t result)
{
	static const char *const names[] = {
		[NCCL_SUCCESS] = "success",
		[NCCL_UNHANDLED_CUDA_ERROR] = "CUDA error",
		[NCCL_SYSTEM_ERROR] = "system error",
		[NCCL_INTERNAL_ERROR] = "internal error",
		[NCCL_INVALID_ARGUMENT] = "invalid argument",
		[NCCL_INVALID_USAGE] = "invalid usage",
		[NCCL_REMOTE_ERROR] = "remote error",
		[NCCL_IN_PROGRESS] = "in progress",
		[NCCL_TIMEOUT] = "timeout",
	};

	return (size_t)result < RW_ARRAY_SIZE(names) ? names[result] : "unknown error";
}

nccl_result_t rw_net_init(struct rw_net *net)
{
	struct nccl_comm_config config = net->config;

	if (net->abi >= 11)
		return net->table.v11->init(&net->context, net->comm_id, &config, net->logger,
					    net->profiler);
	if (net->abi == 10)
		return net->table.v10->init(net->logger, net->profiler);
	return net->table.v6->init(net->logger);
}

nccl_result_t rw_net_finalize(struct rw_net *net)
{
	void *context = net->context;

	net->context = NULL;
	return net->abi >= 11 ? net->table.v11->finalize(context) : NCCL_SUCCESS;
}

nccl_result_t rw_net_set_attr(const struct rw_net *net, struct nccl_net_attr *attr)
{
	if (net->abi < 11 || !net->table.v11->set_net_attr)
		return NCCL_SUCCESS;
	return net->table.v11->set_net_attr(net->context, attr);
}

nccl_result_t rw_net_devices(const struct rw_net *net, int *count)
{
	return net->table.v6->devices(count);
}

/* Every older layout has these fields, each at its own offset. */
#define COPY_V6_FIELDS(to, from)                         \
	do {                                             \
		(to)->name = (from)->name;               \
		(to)->pci_path = (from)->pci_path;       \
		(to)->guid = (from)->guid;               \
		(to)->ptr_support = (from)->ptr_support; \
		(to)->speed = (from)->speed;             \
		(to)->port = (from)->port;               \
		(to)->latency = (from)->latency;         \
		(to)->max_comms = (from)->max_comms;     \
		(to)->max_recvs = (from)->max_recvs;     \
	} while (0)

union old_props {
	struct nccl_props_v6 v6;
	struct nccl_props_v7 v7;
	struct nccl_props_v8 v8;
	struct nccl_props_v9 v9;
	struct nccl_props_v11 v11;
};

static void upgrade_properties(int abi, const union old_props *old, struct nccl_props_v12 *props)
{
	if (abi == 6) {
		COPY_V6_FIELDS(props, &old->v6);
	} else if (abi == 7) {
		COPY_V6_FIELDS(props, &old->v7);
		props->net_device_type = old->v7.net_device_type;
		props->net_device_version = old->v7.net_device_version;
	} else if (abi == 8) {
		COPY_V6_FIELDS(props, &old->v8);
		props->reg_is_global = old->v8.reg_is_global;
		props->net_device_type = old->v8.net_device_type;
		props->net_device_version = old->v8.net_device_version;
	} else {
		/* From v9 the layouts agree up to the end of the shorter member list. */
		memcpy(props, old, offsetof(struct nccl_props_v9, vprops) + sizeof(old->v9.vprops));
		props->max_p2p_bytes = old->v9.max_p2p_bytes;
		props->max_coll_bytes = old->v9.max_coll_bytes;
		if (abi == 11)
			props->max_multi_request_size = old->v11.max_multi_request_size;
	}
}

static nccl_result_t get_old_properties(const struct rw_net *net, int dev, union old_props *old)
{
	switch (net->abi) {
	case 6:
		return net->table.v6->get_properties(dev, &old->v6);
	case 7:
		return net->table.v7->get_properties(dev, &old->v7);
	case 8:
		return net->table.v8->get_properties(dev, &old->v8);
	case 11:
		return net->table.v11->get_properties(dev, &old->v11);
	default:
		return net->table.v9->get_properties(dev, &old->v9);
	}
}

nccl_result_t rw_net_properties(const struct rw_net *net, int dev, struct nccl_props_v12 *props)
{
	union old_props old;
	nccl_result_t result;

	if (net->abi == 12) {
		memset(props, JUNK, sizeof(*props));
		return net->table.v12->get_properties(dev, props);
	}
	memset(&old, JUNK, sizeof(old));
	result = get_old_properties(net, dev, &old);
	if (result)
		return result;
	*props = (struct nccl_props_v12){
		.vprops = { .ndevs = 1, .devs = { dev } },
		.max_p2p_bytes = INT_MAX,
		.max_coll_bytes = INT_MAX,
		.max_multi_request_size = 1,
		.rail_id = NCCL_UNDEFINED,
		.plane_id = NCCL_UNDEFINED,
	};
	upgrade_properties(net->abi, &old, props);
	return NCCL_SUCCESS;
}

bool rw_net_can_fuse(const struct rw_net *net)
{
	return net->abi >= 9 && net->table.v9->make_vdevice;
}

nccl_result_t rw_net_fuse(const struct rw_net *net, const int *members, int count, int *dev)
{
	const int most = net->abi == 12 ? NCCL_MAX_MEMBERS_V12 : NCCL_MAX_MEMBERS_V9;
	union {
		struct nccl_vdevice_v12 v12;
		struct nccl_vdevice_v9 v9;
	} group = { .v12.ndevs = count };

	if (!rw_net_can_fuse(net) || count > most)
		return NCCL_INVALID_USAGE;
	for (int i = 0; i < count; i++)
		group.v12.devs[i] = members[i];
	if (net->abi == 12)
		return net->table.v12->make_vdevice(dev, &group.v12);
	return net->table.v9->make_vdevice(dev, &group.v9);
}

nccl_result_t rw_net_listen(const struct rw_net *net, int dev, void *handle, void **listen_comm)
{
	if (net->abi >= 11)
		return net->table.v11->listen(net->context, dev, handle, listen_comm);
	return net->table.v6->listen(dev, handle, listen_comm);
}

nccl_result_t rw_net_connect(const struct rw_net *net, int dev, void *handle, void **send_comm)
{
	struct nccl_comm_config config = net->config;
	struct nccl_device_handle *device = NULL;

	if (net->abi >= 11)
		return net->table.v11->connect(net->context, dev, handle, send_comm, &device);
	if (net->abi == 10)
		return net->table.v10->connect(dev, &config, handle, send_comm, &device);
	if (net->abi >= 7)
		return net->table.v7->connect(dev, handle, send_comm, &device);
	return net->table.v6->connect(dev, handle, send_comm);
}

nccl_result_t rw_net_accept(const struct rw_net *net, void *listen_comm, void **recv_comm)
{
	struct nccl_device_handle *device = NULL;

	if (net->abi >= 7)
		return net->table.v7->accept(listen_comm, recv_comm, &device);
	return net->table.v6->accept(listen_comm, recv_comm);
}

nccl_result_t rw_net_close_send(const struct rw_net *net, void *send_comm)
{
	return net->table.v6->close_send(send_comm);
}

nccl_result_t rw_net_close_recv(const struct rw_net *net, void *recv_comm)
{
	return net->table.v6->close_recv(recv_comm);
}

nccl_result_t rw_net_close_listen(const struct rw_net *net, void *listen_comm)
{
	return net->table.v6->close_listen(listen_comm);
}

nccl_result_t rw_net_reg_mr(const struct rw_net *net, void *comm, void *data, size_t size, int type,
			    void **mr)
{
	if (net->abi >= 8)
		return net->table.v8->reg_mr(comm, data, size, type, mr);
	if (size > INT_MAX)
		return NCCL_INVALID_ARGUMENT;
	return net->table.v6->reg_mr(comm, data, (int)size, type, mr);
}

nccl_result_t rw_net_reg_dmabuf(const struct rw_net *net, void *comm, void *data, size_t size,
				int type, uint64_t offset, int fd, void **mr)
{
	if (!net->table.v6->reg_mr_dmabuf)
		return NCCL_INVALID_USAGE;
	return net->table.v6->reg_mr_dmabuf(comm, data, size, type, offset, fd, mr);
}

nccl_result_t rw_net_dereg_mr(const struct rw_net *net, void *comm, void *mr)
{
	return net->table.v6->dereg_mr(comm, mr);
}

nccl_result_t rw_net_isend_profiled(const struct rw_net *net, void *comm, void *data, size_t size,
				    int tag, void *mr, void *phandle, void **request)
{
	if (net->abi >= 10)
		return net->table.v10->isend(comm, data, size, tag, mr, phandle, request);
	if (net->abi == 9)
		return net->table.v9->isend(comm, data, size, tag, mr, request);
	if (size > INT_MAX)
		return NCCL_INVALID_ARGUMENT;
	return net->table.v6->isend(comm, data, (int)size, tag, mr, request);
}

nccl_result_t rw_net_isend(const struct rw_net *net, void *comm, void *data, size_t size, int tag,
			   void *mr, void **request)
{
	return rw_net_isend_profiled(net, comm, data, size, tag, mr, NULL, request);
}

static nccl_result_t irecv_v6(const struct rw_net *net, void *comm, int n, void **data,
			      const size_t *sizes, int *tags, void **mrs, void **request)
{
	int narrow[RW_NET_MAX_GROUP];

	for (int i = 0; i < n; i++) {
		if (sizes[i] > INT_MAX)
			return NCCL_INVALID_ARGUMENT;
		narrow[i] = (int)sizes[i];
	}
	return net->table.v6->irecv(comm, n, data, narrow, tags, mrs, request);
}

nccl_result_t rw_net_irecv_profiled(const struct rw_net *net, void *comm, int n, void **data,
				    size_t *sizes, int *tags, void **mrs, void **phandles,
				    void **request)
{
	if (n > RW_NET_MAX_GROUP)
		return NCCL_INVALID_ARGUMENT;
	if (net->abi >= 10)
		return net->table.v10->irecv(comm, n, data, sizes, tags, mrs, phandles, request);
	if (net->abi == 9)
		return net->table.v9->irecv(comm, n, data, sizes, tags, mrs, request);
	return irecv_v6(net, comm, n, data, sizes, tags, mrs, request);
}

nccl_result_t rw_net_irecv(const struct rw_net *net, void *comm, int n, void **data, size_t *sizes,
			   int *tags, void **mrs, void **request)
{
	return rw_net_irecv_profiled(net, comm, n, data, sizes, tags, mrs, NULL, request);
}

nccl_result_t rw_net_iflush(const struct rw_net *net, void *comm, int n, void **data, int *sizes,
			    void **mrs, void **request)
{
	return net->table.v6->iflush(comm, n, data, sizes, mrs, request);
}

nccl_result_t rw_net_test(const struct rw_net *net, void *request, int *done, int *sizes)
{
	return net->table.v6->test(request, done, sizes);
}
