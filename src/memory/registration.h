/* One verbs memory region. These are slow verbs: hold no lock. */
#ifndef RW_MEMORY_REGISTRATION_H
#define RW_MEMORY_REGISTRATION_H

#include "device/port.h"

/* Whole pages. */
struct rw_pages {
	uintptr_t start;
	size_t size;
	uintptr_t alias; /* the address that NICs know them by; 0: their own */
	bool on_gpu;
	bool relaxed;
	bool data_direct;       /* for a dma-buf */
	int dmabuf_fd;          /* -1: none */
	uint64_t dmabuf_offset; /* of start */
};

/* Whether the library and the settings allow relaxed ordering. */
bool rw_relaxed_ordering(void);

int rw_register(struct rw_port *port, const struct rw_pages *pages, struct ibv_mr **mr,
		struct rw_why *why);
void rw_deregister(struct rw_nic *nic, struct ibv_mr *mr, bool on_gpu);

#endif
