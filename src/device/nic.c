/* Opens a verbs device and finds out how it can reach GPU memory. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "device/domain.h"
#include "device/internal.h"
#include "device/retry.h"
#include "dl/mlx5.h"
#include "dl/verbs.h"

int rw_nic_open(struct ibv_device *device, struct rw_nic **nic)
{
	struct rw_nic *opened = calloc(1, sizeof(*opened));
	struct rw_retry retry = { .nic = opened, .verb = "ibv_open_device" };
	int err;

	if (!opened)
		return -ENOMEM;
	pthread_mutex_init(&opened->domains_lock, NULL);
	snprintf(opened->name, sizeof(opened->name), "%s", rw_verbs.get_device_name(device));
	opened->transport = device->transport_type;

	do {
		errno = 0;
		opened->context = rw_verbs.open_device(device);
		err = opened->context ? 0 : rw_verbs_errno();
	} while (rw_try_again(&retry, err));
	if (err)
		goto free_nic;
	err = -abs(rw_verbs.query_device(opened->context, &opened->limits));
	if (err)
		goto close_device;

	opened->max_cqe = opened->limits.max_cqe;
	*nic = opened;
	return 0;

close_device:
	rw_verbs.close_device(opened->context);
free_nic:
	free(opened);
	return err;
}

void rw_nic_close(struct rw_nic *nic)
{
	rw_nic_close_common_domains(nic);
	if (nic->pd && rw_verbs.dealloc_pd(nic->pd))
		rw_verbs.dealloc_pd(nic->pd);
	if (nic->context)
		rw_verbs.close_device(nic->context);
	free(nic->pci_folder);
	free(nic->data_direct_folder);
	free(nic);
}

/* Workers stop and destroy queue pairs while NCCL's thread polls the queue that they share. */
const char *rw_variable_that_removes_locks(const struct rw_nic *nic)
{
	static const struct {
		uint32_t vendor;
		const char *name;
	} variables[] = { { RW_VENDOR_MELLANOX, "MLX5_SINGLE_THREADED" },
			  { 0x1dd8, "IONIC_LOCKFREE" } };

	for (size_t i = 0; i < RW_ARRAY_SIZE(variables); i++) {
		const char *value = getenv(variables[i].name);

		if (variables[i].vendor == nic->limits.vendor_id && value && *value &&
		    strcmp(value, "0") != 0 && strcmp(value, "none") != 0)
			return variables[i].name;
	}
	return NULL;
}

const char *rw_peer_memory_module(void)
{
	if (!access("/sys/module/nvidia_peermem/version", F_OK) ||
	    !access("/sys/kernel/mm/memory_peers/nv_mem_nc/version", F_OK))
		return "nvidia_peermem";
	return access("/sys/kernel/mm/memory_peers/nv_mem/version", F_OK) ? NULL : "nv_peer_mem";
}

/* Judges a registration of descriptor -1: a driver that knows dma-buf objects only to that. */
static bool probe_found_dmabuf(struct ibv_mr *mr)
{
	if (mr) {
		rw_verbs.dereg_mr(mr);
		return true;
	}
	return errno != EOPNOTSUPP && errno != EPROTONOSUPPORT && errno != ENOSYS;
}

/* Leaves folder NULL if the path holds no PCI address. */
static int keep_pci_folder(char *path, char **folder)
{
	rw_pci_trim_folder(path);
	if (!path[0])
		return 0;
	*folder = strdup(path);
	return *folder ? 0 : -ENOMEM;
}

static int find_pci_folder(struct rw_nic *nic)
{
	char link[sizeof(RW_SYSFS_NICS) + sizeof(nic->name) + sizeof("/device")];
	char path[PATH_MAX];

	snprintf(link, sizeof(link), RW_SYSFS_NICS "/%s/device", nic->name);
	return realpath(link, path) ? keep_pci_folder(path, &nic->pci_folder) : 0;
}

static int find_data_direct(struct rw_nic *nic)
{
	char path[PATH_MAX] = "/sys";
	size_t root = strlen(path);

	if (!rw_library_bound(&rw_mlx5_library) || !rw_mlx5.is_supported(nic->context->device) ||
	    !probe_found_dmabuf(rw_mlx5.reg_dmabuf_mr(nic->pd, 0, 0, 0, -1, 0, 0)) ||
	    rw_mlx5.get_data_direct_sysfs_path(nic->context, path + root, sizeof(path) - root))
		return 0;
	return keep_pci_folder(path, &nic->data_direct_folder);
}

int rw_nic_prepare(struct rw_nic *nic)
{
	struct rw_retry retry = { .nic = nic, .verb = "ibv_alloc_pd" };
	int events = nic->context->async_fd;
	int err = find_pci_folder(nic);

	if (err)
		return err;
	if (fcntl(events, F_SETFL, fcntl(events, F_GETFL) | O_NONBLOCK))
		return -errno;
	do {
		errno = 0;
		nic->pd = rw_verbs.alloc_pd(nic->context);
		err = nic->pd ? 0 : rw_verbs_errno();
	} while (rw_try_again(&retry, err));
	if (err)
		return err;

	/* A device made in software copies with the CPU, so no module can help it. */
	nic->peer_memory = nic->pci_folder && rw_peer_memory_module();
	nic->dmabuf = rw_verbs.reg_dmabuf_mr &&
		      probe_found_dmabuf(rw_verbs.reg_dmabuf_mr(nic->pd, 0, 0, 0, -1, 0));
	return nic->dmabuf && rw_settings.data_direct ? find_data_direct(nic) : 0;
}
