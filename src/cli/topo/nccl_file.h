/*
 * NCCL's topology file: $NCCL_TOPO_FILE, or else the one that nvidia-topologyd leaves in a guest.
 * NCCL believes it over sysfs.
 *
 * Threading: one thread.
 */
#ifndef RW_CLI_TOPO_NCCL_FILE_H
#define RW_CLI_TOPO_NCCL_FILE_H

#include <stdbool.h>

#include "base/log.h"
#include "device/pci.h"

enum rw_nccl_file_state {
	RW_NCCL_FILE_NONE, /* or it cannot be opened */
	RW_NCCL_FILE_READ,
	RW_NCCL_FILE_MALFORMED, /* it is not XML, though NCCL lets some mistakes pass */
	RW_NCCL_FILE_REFUSED,   /* NCCL cannot read it */
};

struct rw_nccl_file {
	enum rw_nccl_file_state state;
	const char *path;
	struct rw_why flaw; /* follows the path: "has a tab in line 3" */
};

#define RW_NO_TOP (-1)

struct rw_nccl_place {
	int numa_node;
	int64_t top; /* stands for the outermost PCI element round it, or its own */
};

/* Reads it the first time. */
const struct rw_nccl_file *rw_nccl_file(void);

/* False if it was not read, or does not hold that. */
bool rw_nccl_file_place_of(rw_pci_id pci, struct rw_nccl_place *place);
bool rw_nccl_file_place_of_net(const char *name, struct rw_nccl_place *place);

#endif
