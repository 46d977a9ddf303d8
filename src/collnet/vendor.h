/*
 * The vendor's CollNet table, of whichever version, in the form of the newest.
 *
 * Threading: rw_vendor_start() runs while nothing else here does. The rest is as the vendor's.
 */
#ifndef RW_COLLNET_VENDOR_H
#define RW_COLLNET_VENDOR_H

#include <stdbool.h>

#include "collnet/library.h"
#include "nccl_collnet_abi.h"

#define RW_FIRST_ABI_WITH_CONTEXTS 11
#define RW_MAX_PARTS 16 /* NCCL passes one */

/*
 * Only these may be NULL: reg_mr_dmabuf, iallgather, ireducescatter and make_vdevice. Of the
 * properties, only the name, port, ptr_support and max_coll_bytes are filled in.
 */
extern struct nccl_collnet_v12 rw_vendor;

/* Makes the vendor's first init, and then fills rw_vendor, as that init may clear slots. */
int rw_vendor_start(const struct rw_vendor_library *library, void **ctx, uint64_t comm_id,
		    nccl_logger_t logger, struct rw_why *why);

/* Warns unless there are 0 to RW_MAX_PARTS, which are converted on the stack. */
bool rw_parts_fit(int count);

#endif
