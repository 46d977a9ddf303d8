/* The kernel's part: what an open /dev/infiniband/uverbsN does. These take the fabric's lock. */
#ifndef CONNECTX_UVERBS_H
#define CONNECTX_UVERBS_H

#include <rdma/rdma_user_ioctl_cmds.h>

#include "connectx/nic/fabric.h"

/* Returns the context. Closing it destroys all that it still holds. */
struct object *uverbs_open(unsigned nic);
void uverbs_close(struct object *context);

/* Closes the contexts of processes that are gone. This alone needs the lock. */
void uverbs_reap(struct nic *nic);

/* 0 or an errno. */
int uverbs_ioctl(struct object *context, struct ib_uverbs_ioctl_hdr *header);

#endif
