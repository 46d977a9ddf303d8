/* An IP address and a TCP port, the same in both families. Any thread. */
#ifndef RW_CONTROL_ENDPOINT_H
#define RW_CONTROL_ENDPOINT_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

struct rw_endpoint {
	uint8_t ip[16]; /* IPv4-mapped if need be */
	uint16_t port;
};

union rw_sockaddr {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

struct rw_ip_text {
	char text[INET6_ADDRSTRLEN];
};

/* The family is AF_INET or AF_INET6. */
struct rw_endpoint rw_endpoint_from(const struct sockaddr *address);

/* A link-local address is taken to be on the interface with that index. Returns the length. */
socklen_t rw_endpoint_to(const struct rw_endpoint *endpoint, unsigned scope,
			 union rw_sockaddr *address);

bool rw_endpoint_is_link_local(const struct rw_endpoint *endpoint);
struct rw_ip_text rw_endpoint_ip(const struct rw_endpoint *endpoint);

#endif
