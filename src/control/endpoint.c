#include "control/endpoint.h"

#include <arpa/inet.h>
#include <string.h>

static const uint8_t mapped[12] = { [10] = 0xff, [11] = 0xff };

static bool is_v4(const struct rw_endpoint *endpoint)
{
	return !memcmp(endpoint->ip, mapped, sizeof(mapped));
}

bool rw_endpoint_is_link_local(const struct rw_endpoint *endpoint)
{
	return endpoint->ip[0] == 0xfe && (endpoint->ip[1] & 0xc0) == 0x80;
}

struct rw_endpoint rw_endpoint_from(const struct sockaddr *address)
{
	struct rw_endpoint endpoint;
	union rw_sockaddr copy;

	if (address->sa_family == AF_INET) {
		memcpy(&copy.v4, address, sizeof(copy.v4));
		memcpy(endpoint.ip, mapped, sizeof(mapped));
		memcpy(endpoint.ip + sizeof(mapped), &copy.v4.sin_addr, sizeof(copy.v4.sin_addr));
		endpoint.port = ntohs(copy.v4.sin_port);
	} else {
		memcpy(&copy.v6, address, sizeof(copy.v6));
		memcpy(endpoint.ip, &copy.v6.sin6_addr, sizeof(endpoint.ip));
		endpoint.port = ntohs(copy.v6.sin6_port);
	}
	return endpoint;
}

socklen_t rw_endpoint_to(const struct rw_endpoint *endpoint, unsigned scope,
			 union rw_sockaddr *address)
{
	memset(address, 0, sizeof(*address));
	if (is_v4(endpoint)) {
		address->v4.sin_family = AF_INET;
		address->v4.sin_port = htons(endpoint->port);
		memcpy(&address->v4.sin_addr, endpoint->ip + sizeof(mapped),
		       sizeof(address->v4.sin_addr));
		return sizeof(address->v4);
	}
	address->v6.sin6_family = AF_INET6;
	address->v6.sin6_port = htons(endpoint->port);
	address->v6.sin6_scope_id = rw_endpoint_is_link_local(endpoint) ? scope : 0;
	memcpy(&address->v6.sin6_addr, endpoint->ip, sizeof(endpoint->ip));
	return sizeof(address->v6);
}

struct rw_ip_text rw_endpoint_ip(const struct rw_endpoint *endpoint)
{
	struct rw_ip_text ip;

	if (is_v4(endpoint))
		inet_ntop(AF_INET, endpoint->ip + sizeof(mapped), ip.text, sizeof(ip.text));
	else
		inet_ntop(AF_INET6, endpoint->ip, ip.text, sizeof(ip.text));
	return ip;
}
