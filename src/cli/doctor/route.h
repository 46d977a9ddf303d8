/* Asks the kernel what it would do with an IPv4 packet, as "ip route get" does. Nothing is sent. */
#ifndef RW_CLI_DOCTOR_ROUTE_H
#define RW_CLI_DOCTOR_ROUTE_H

#include <netinet/in.h>
#include <stdbool.h>

/* Interfaces are given by index; 0 is none. */
struct rw_route_question {
	struct in_addr from, to;
	unsigned arriving_on, bound_to;
};

struct rw_route {
	bool local; /* it is delivered to this host */
	bool by_gateway;
	unsigned leaves_by;
};

/* 0, or the kernel's reason for dropping it. -ENOSYS: the kernel cannot be asked. */
int rw_route_get(const struct rw_route_question *question, struct rw_route *route);

#endif
