/* The addresses that a job depends on, as the kernel has them in this network namespace. */
#ifndef RW_CLI_DOCTOR_NETWORK_H
#define RW_CLI_DOCTOR_NETWORK_H

#include <net/if.h>
#include <netinet/in.h>

#include "cli/doctor/check.h"

/* An IPv4 address on a running interface that uses ARP. */
struct rw_address {
	char interface[IF_NAMESIZE];
	unsigned index;
	struct in_addr ip, mask;
	const char *port; /* the RoCE port that has it as its GID; or NULL */
	bool control;     /* control links use it */
};

struct rw_addresses {
	struct rw_address *all;
	size_t count;
};

static inline bool rw_address_reaches(const struct rw_address *address, struct in_addr other)
{
	return !((address->ip.s_addr ^ other.s_addr) & address->mask.s_addr);
}

/* An address that a neighbour could have. False if the subnet has no room for one. */
bool rw_address_neighbour(const struct rw_addresses *addresses, const struct rw_address *address,
			  struct in_addr *neighbour);

/* Whether a neighbour that asks for each address gets the right MAC, and keeps it. */
void rw_check_arp(struct rw_check *check, const struct rw_addresses *addresses);

#endif
