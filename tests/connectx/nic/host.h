/* The hardware that this process sees, as the variables of tests/connectx/run choose it. */
#ifndef CONNECTX_HOST_H
#define CONNECTX_HOST_H

#include <stdbool.h>
#include <stdint.h>

#define GID_BYTES 16

enum gpu_access {
	GPU_NONE,
	GPU_PEERMEM,
	GPU_DMABUF
};

struct host {
	unsigned first_nic; /* the number of its mlx5_0 in the fabric */
	unsigned nics;
	unsigned functions;
	bool infiniband;
	enum gpu_access gpu;
	unsigned uar_pages;
	uint64_t copy_limit;
};

/* Read when first asked for, and again in a forked child. */
const struct host *this_host(void);

/* A NIC's LID, its GUID, and the end of each of its GIDs. */
static inline uint8_t nic_address(unsigned nic)
{
	return (uint8_t)(nic + 1);
}

/* On RoCE, a link-local and an IPv4 address, each for version 1 and then version 2. */
static inline unsigned gid_count(void)
{
	return this_host()->infiniband ? 1 : 4;
}

void nic_gid(unsigned nic, unsigned index, uint8_t gid[GID_BYTES]);

__attribute__((noreturn, format(printf, 1, 2))) void die(const char *format, ...);

#endif
