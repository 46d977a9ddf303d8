#include "cli/bench/gpu_route.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/bench/gpu.h"

bool rw_shares_switch(const char *folder, rw_pci_id gpu)
{
	char link[64], gpu_folder[PATH_MAX];

	snprintf(link, sizeof(link), "/sys/bus/pci/devices/%04x:%02x:%02x.%x",
		 (unsigned)(gpu >> 16), (unsigned)(gpu >> 8 & 0xff), (unsigned)(gpu >> 3 & 0x1f),
		 (unsigned)(gpu & 7));
	return folder && gpu != RW_PCI_UNKNOWN && realpath(link, gpu_folder) &&
	       rw_pci_bridges_in_common(folder, gpu_folder);
}

static enum rw_flush_reason flush_reason(const struct nccl_props_v12 *props,
					 const struct rw_gpu_traits *gpu, bool pcie_mapping)
{
	const char *forced = getenv("NCCL_NET_FORCE_FLUSH");

	if (props->force_flush == 1)
		return RW_FLUSH_FOR_NIC;
	if (forced && strtoll(forced, NULL, 0))
		return RW_FLUSH_FOR_SETTING;
	if (gpu->major < RW_FLUSH_FREE_MAJOR)
		return RW_FLUSH_FOR_OLD_GPU;
	return pcie_mapping ? RW_FLUSH_FOR_C2C : RW_FLUSH_NEEDLESS;
}

struct rw_gpu_route rw_gpu_route_of(const struct nccl_props_v12 *props)
{
	const struct rw_gpu_traits *gpu = rw_gpu_traits();
	const bool beside = rw_shares_switch(props->pci_path, gpu->pci);

	return (struct rw_gpu_route){ .flush = flush_reason(props, gpu, gpu->c2c && beside),
				      .pcie_mapping = gpu->c2c && beside,
				      .too_far = !gpu->c2c && !beside };
}

const char *rw_flush_reason_text(enum rw_flush_reason reason)
{
	static const char *const texts[RW_FLUSH_REASONS] = {
		[RW_FLUSH_FOR_NIC] = "the device asks for it",
		[RW_FLUSH_FOR_SETTING] = "NCCL_NET_FORCE_FLUSH is set",
		[RW_FLUSH_FOR_OLD_GPU] = "the GPU's compute capability is below 9.0",
		[RW_FLUSH_FOR_C2C] = "the GPU reaches its CPU by C2C and the NIC by PCIe",
	};

	return texts[reason];
}
