/*
 * Whether this process has SHARP. NCCL takes CollNet only from the plugin that carries its other
 * traffic, so ours stands in for the vendor's, and passes every call on.
 *
 * A host decides in init, and never later: NCCL then turns SHARP off on all of them, whereas a
 * refusal in listen or connect leaves the other hosts waiting.
 *
 * Threading: any thread, while the devices are open.
 */
#ifndef RW_COLLNET_COLLNET_H
#define RW_COLLNET_COLLNET_H

#include "collnet/vendor.h"

enum rw_sharp_wish {
	RW_SHARP_NOT_ASKED,
	RW_SHARP_ASKED,
	RW_SHARP_FORBIDDEN,
};

/* NCCL_COLLNET_ENABLE is read afresh each time, as programs set it for one communicator. */
enum rw_sharp_wish rw_sharp_wish(void);

/* What the first init does once SHARP is asked for, less the logging. Once in a process. */
int rw_collnet_start(int abi_version, void **ctx, uint64_t comm_id, nccl_logger_t logger,
		     struct rw_vendor_library *library, struct rw_why *why);

/* NCCL's calls. Before v11, ctx is NULL. After a successful init, rw_vendor serves the rest. */
nccl_result_t rw_collnet_init(int abi_version, void **ctx, uint64_t comm_id, nccl_logger_t logger);
nccl_result_t rw_collnet_listen(void *ctx, int dev, void *handle, void **listen_comm);
nccl_result_t rw_collnet_listen_without_context(int dev, void *handle, void **listen_comm);
nccl_result_t rw_collnet_finalize(void *ctx);

/* NCCL does not ask again after an init that declined. Warns once if the program now does. */
void rw_collnet_notice_late_wish(void);

#endif
