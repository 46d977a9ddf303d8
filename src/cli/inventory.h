/*
 * The GPUs and their NVLinks, from NVML.
 *
 * Threading: any thread; calls into NVML are serialised here.
 */
#ifndef RW_CLI_INVENTORY_H
#define RW_CLI_INVENTORY_H

#include <stdbool.h>

#include "base/log.h"
#include "cli/json.h"
#include "device/pci.h"

#define RW_MAX_GPUS 64
#define RW_MAX_NVLINKS 18
#define RW_PCI_TEXT_BYTES 24

struct rw_nvlink {
	unsigned number;
	bool up;
	int p2p;           /* -1: unknown */
	rw_pci_id far_end; /* unknown where it is hidden, as an NVSwitch may be */
	int far_gpu;       /* its index; -1 if the far end is not a GPU of this host */
};

struct rw_gpu_info {
	unsigned index; /* NVML's, which need not be CUDA's */
	rw_pci_id pci;
	char name[96];
	int major, minor;  /* compute capability; 0 if unknown */
	int busy;          /* a process has a context on it; -1: unknown */
	char failure[160]; /* the call that failed for this GPU; empty if none */
	unsigned link_count;
	struct rw_nvlink links[RW_MAX_NVLINKS];
};

struct rw_inventory {
	char driver[80];
	unsigned count;
	struct rw_gpu_info gpus[RW_MAX_GPUS];
};

/* -ENOENT: no NVML, or no driver under it. -ENOSYS: it is too old. -EIO: it failed. */
int rw_inventory_take(struct rw_inventory *inventory, struct rw_why *why);

json_t *rw_gpu_json(const struct rw_gpu_info *gpu);

/* "12 of 12 NVLinks up: 4 to GPU 1, 8 to a switch"; empty if it has none. */
const char *rw_nvlinks_text(const struct rw_gpu_info *gpu, char *text, size_t size);

/* "0000:3b:00.0". */
const char *rw_pci_text(rw_pci_id pci, char text[RW_PCI_TEXT_BYTES]);
json_t *rw_pci_json(rw_pci_id pci);

#endif
