/* A stand-in libmlx5: Data Direct, and queue pairs that consume receives out of order. */
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "sim/verbs/private.h"

#define QUERY_OOO_RECV (1ULL << 16)
#define ATTR_HAS_CREATE_FLAGS 1
#define CREATE_NO_SCATTER_TO_CQE (1 << 3)
#define CREATE_OOO_RECV (1 << 7)
#define DMABUF_DATA_DIRECT 1

/* The fields that are served, where rdma-core has them. Older headers lack the last. */
struct device_query {
	uint8_t version;
	uint64_t flags, comp_mask;
	char others[152];
	uint32_t max_ooo_recv_rc;
};

struct qp_options {
	uint64_t comp_mask;
	uint32_t create_flags;
};

SIM_EXPORT bool mlx5dv_is_supported(struct ibv_device *device);
SIM_EXPORT int mlx5dv_query_device(struct ibv_context *context, struct device_query *query);
SIM_EXPORT struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context,
					   struct ibv_qp_init_attr_ex *attr,
					   const struct qp_options *options);
SIM_EXPORT int mlx5dv_get_data_direct_sysfs_path(struct ibv_context *context, char *out,
						 size_t size);
SIM_EXPORT struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
					       uint64_t iova, int fd, int access, int flags);

bool mlx5dv_is_supported(struct ibv_device *device)
{
	return rw_sim_nic(device)->profile.mlx5;
}

int mlx5dv_query_device(struct ibv_context *context, struct device_query *query)
{
	const struct sim_nic_spec *nic = rw_sim_nic(context->device);

	if (!nic->profile.mlx5)
		return EOPNOTSUPP;
	query->version = 0;
	query->flags = 0;
	query->comp_mask &= nic->ooo_recv ? QUERY_OOO_RECV : 0;
	if (query->comp_mask)
		query->max_ooo_recv_rc = nic->ooo_recv;
	return 0;
}

struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr,
				const struct qp_options *options)
{
	const struct sim_nic_spec *nic = rw_sim_nic(context->device);
	uint32_t flags =
		options && (options->comp_mask & ATTR_HAS_CREATE_FLAGS) ? options->create_flags : 0;
	bool ooo_recv = flags & CREATE_OOO_RECV;

	if (!nic->profile.mlx5 || attr->comp_mask != IBV_QP_INIT_ATTR_PD ||
	    (ooo_recv && !nic->ooo_recv)) {
		errno = EOPNOTSUPP;
		return NULL;
	}
	if (ooo_recv && attr->cap.max_recv_wr > nic->ooo_recv) {
		errno = EINVAL;
		return NULL;
	}
	return rw_sim_create_qp(attr->pd, (struct ibv_qp_init_attr *)attr, ooo_recv,
				flags & CREATE_NO_SCATTER_TO_CQE);
}

int mlx5dv_get_data_direct_sysfs_path(struct ibv_context *context, char *out, size_t size)
{
	const struct sim_nic_spec *nic = rw_sim_nic(context->device);
	char link[PATH_MAX], path[PATH_MAX], address[SIM_PCI_TEXT];
	const char *below_sys = path + strlen("/sys");

	if (nic->direct.address == SIM_NONE)
		return nic->profile.mlx5 ? ENODEV : EOPNOTSUPP;
	snprintf(link, sizeof(link), "/sys/bus/pci/devices/%s",
		 sim_pci_text(nic->direct.address, address));
	if (!realpath(link, path))
		return ENODEV;
	if (strlen(below_sys) >= size)
		return ENOSPC;
	sim_copy_text(out, size, below_sys);
	return 0;
}

struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length,
				    uint64_t iova, int fd, int access, int flags)
{
	const struct sim_nic_spec *nic = rw_sim_nic(pd->context->device);

	if (!nic->profile.mlx5 || (flags & ~DMABUF_DATA_DIRECT) ||
	    (flags && nic->direct.address == SIM_NONE)) {
		errno = EOPNOTSUPP;
		return NULL;
	}
	return rw_sim_reg_dmabuf(pd, offset, length, iova, fd, access, flags);
}
