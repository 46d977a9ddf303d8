/* The 128 bytes that NCCL carries from the listener to whoever connects. */
#ifndef RW_TRANSPORT_NET_HANDLE_H
#define RW_TRANSPORT_NET_HANDLE_H

#include "control/link.h"
#include "transport/net/request.h"

#define RW_HANDLE_MAGIC UINT32_C(0x31765752) /* "RWv1" */

/* NCCL's copy may have any alignment. */
struct rw_handle {
	uint32_t magic;
	struct rw_link_address address;
	uint64_t listener;

	/* The connecting side's own, between calls. */
	uint64_t context_nonce;
	struct rw_comm *pending;
};

_Static_assert(sizeof(struct rw_handle) <= NCCL_HANDLE_BYTES, "the handle fits");

#endif
