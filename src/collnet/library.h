/*
 * Finds the vendor's plugin, and the CollNet table of it that we shall call.
 *
 * Ownership: no library is ever closed, as its threads and handlers may live on.
 */
#ifndef RW_COLLNET_LIBRARY_H
#define RW_COLLNET_LIBRARY_H

#include "base/log.h"

#define RW_COLLNET_SETTING "NCCL_RAILWEAVE_COLLNET_PLUGIN"
#define RW_DEFAULT_VENDOR_FILE "libnccl-net.so"

struct rw_vendor_library {
	const char *path;
	const void *table; /* a struct nccl_collnet_vN */
	int version;
};

/*
 * Takes names as NCCL_NET_PLUGIN does, and passes over copies of Railweave and plugins without
 * CollNet. The table is the one that an NCCL with that ABI would take, or else a newer one.
 */
int rw_vendor_library_open(const char *names, int abi_version, struct rw_vendor_library *library,
			   struct rw_why *why);

#endif
