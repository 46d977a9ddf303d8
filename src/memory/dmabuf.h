/*
 * Copies of callers' dma-buf descriptors, kept to register a buffer on a borrowed port later.
 *
 * A job can do without them, so they take at most a quarter of RLIMIT_NOFILE, none is taken from a
 * process that is running short, and a forked child has none.
 *
 * Ownership: the caller owns the structure, and matches rw_dmabuf_keep() with rw_dmabuf_drop().
 * Threading: any thread, with any lock.
 */
#ifndef RW_MEMORY_DMABUF_H
#define RW_MEMORY_DMABUF_H

#include <stdbool.h>

#include "base/list.h"

/* Private. Zeroed, it has no descriptor. */
struct rw_dmabuf {
	struct rw_list node;
	bool kept;
	int fd;
	unsigned pins;
};

/* False if no descriptor can be spared. */
bool rw_dmabuf_keep(struct rw_dmabuf *dmabuf, int fd);
void rw_dmabuf_drop(struct rw_dmabuf *dmabuf);

/* The descriptor, open until rw_dmabuf_unpin(). -1: there is none, and nothing to unpin. */
int rw_dmabuf_pin(struct rw_dmabuf *dmabuf);
void rw_dmabuf_unpin(struct rw_dmabuf *dmabuf);

/*
 * For a call that needed a descriptor and failed with this errno. True if one has been given up
 * for it, so that it is worth repeating. Leaves errno alone.
 */
bool rw_dmabufs_make_room(int error);

#endif
