/* The host's addresses and routes, as far as RoCE and control links depend on them. */
#include "cli/doctor/network.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <linux/if_addr.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/sysfs.h"
#include "cli/doctor/route.h"

/* "192.0.2.1/v2" is 192.0.2.1. The address is that of the family, or else nothing matches. */
static bool text_is(const char *text, int family, const void *address)
{
	char plain[INET6_ADDRSTRLEN];
	struct in6_addr parsed;

	snprintf(plain, sizeof(plain), "%.*s", (int)strcspn(text ?: "", "/"), text ?: "");
	return inet_pton(family, plain, &parsed) == 1 &&
	       !memcmp(&parsed, address,
		       family == AF_INET ? sizeof(struct in_addr) : sizeof(parsed));
}

static bool fact_is(const json_t *fact, const char *text)
{
	return !strcmp(json_string_value(fact) ?: "", text);
}

static const char *port_with(const struct rw_check *check, const char *interface, int family,
			     const void *address)
{
	const json_t *port;
	size_t index;

	json_array_foreach(rw_check_recall(check, "ports", "used"), index, port)
	{
		if (fact_is(json_object_get(port, "interface"), interface) &&
		    text_is(json_string_value(json_object_get(port, "gid")), family, address))
			return json_string_value(json_object_get(port, "name"));
	}
	return NULL;
}

static bool is_control(const struct rw_check *check, const char *interface, int family,
		       const void *address)
{
	return fact_is(rw_check_recall(check, "settings", "interface"), interface) &&
	       text_is(json_string_value(rw_check_recall(check, "settings", "address")), family,
		       address);
}

static struct in_addr ipv4_of(const struct sockaddr *address)
{
	struct sockaddr_in ipv4;

	memcpy(&ipv4, address, sizeof(ipv4));
	return ipv4.sin_addr;
}

static void add_address(const struct rw_check *check, const struct ifaddrs *entry,
			struct rw_addresses *addresses)
{
	struct rw_address *address = &addresses->all[addresses->count++];

	/* An alias is called eth0:1. */
	snprintf(address->interface, sizeof(address->interface), "%.*s",
		 (int)strcspn(entry->ifa_name, ":"), entry->ifa_name);
	address->index = if_nametoindex(address->interface);
	address->ip = ipv4_of(entry->ifa_addr);
	address->mask = ipv4_of(entry->ifa_netmask);
	address->port = port_with(check, address->interface, AF_INET, &address->ip);
	address->control = is_control(check, entry->ifa_name, AF_INET, &address->ip);
}

static int read_addresses(const struct rw_check *check, struct rw_addresses *addresses)
{
	struct ifaddrs *all;
	size_t room = 1;

	if (getifaddrs(&all))
		return -1;
	for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next)
		room++;
	*addresses = (struct rw_addresses){ .all = calloc(room, sizeof(*addresses->all)) };
	for (const struct ifaddrs *entry = all; entry && addresses->all; entry = entry->ifa_next) {
		if (entry->ifa_addr && entry->ifa_addr->sa_family == AF_INET &&
		    entry->ifa_netmask &&
		    (entry->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK | IFF_NOARP)) == IFF_RUNNING)
			add_address(check, entry, addresses);
	}
	freeifaddrs(all);
	return addresses->all ? 0 : -1;
}

static bool is_ours(const struct rw_addresses *addresses, struct in_addr ip)
{
	for (size_t i = 0; i < addresses->count; i++) {
		if (addresses->all[i].ip.s_addr == ip.s_addr)
			return true;
	}
	return false;
}

bool rw_address_neighbour(const struct rw_addresses *addresses, const struct rw_address *address,
			  struct in_addr *neighbour)
{
	const uint32_t last = ~ntohl(address->mask.s_addr);
	const uint32_t reserved = last > 1; /* at each end, except in a /31 */

	for (uint32_t host = reserved; host <= last - reserved; host++) {
		neighbour->s_addr = (address->ip.s_addr & address->mask.s_addr) | htonl(host);
		if (!is_ours(addresses, *neighbour))
			return true;
	}
	return false;
}

/* Routed hosts may put one /32 on every port. */
static void check_duplicates(struct rw_check *check, const struct rw_addresses *addresses)
{
	const struct rw_address *end = addresses->all + addresses->count;
	char text[INET_ADDRSTRLEN];

	for (const struct rw_address *a = addresses->all; a < end; a++) {
		for (const struct rw_address *b = a + 1; b < end; b++) {
			if (a->ip.s_addr != b->ip.s_addr || a->index == b->index ||
			    !~a->mask.s_addr || !~b->mask.s_addr ||
			    !(a->port || b->port || a->control || b->control))
				continue;
			rw_check_find(check, RW_SEVERITY_WARNING, "address-duplicate",
				      "Give each interface an address of its own.",
				      "%s and %s both have %s, so peers cannot tell them apart.",
				      a->interface, b->interface,
				      inet_ntop(AF_INET, &a->ip, text, sizeof(text)));
		}
	}
}

/* Only for IPv6 does the kernel look for another host with the address. */
static void check_ipv6_conflicts(struct rw_check *check)
{
	FILE *file = fopen("/proc/net/if_inet6", "re");
	char digits[33], flags[9], interface[IF_NAMESIZE], text[INET6_ADDRSTRLEN];

	while (file && fscanf(file, "%32s %*s %*s %*s %8s %15s", digits, flags, interface) == 3) {
		struct in6_addr address;

		*text = '\0';
		for (size_t i = 0; i < strlen(digits); i += 4)
			rw_append(text, sizeof(text), "%s%.4s", i ? ":" : "", digits + i);
		if (!(strtoul(flags, NULL, 16) & IFA_F_DADFAILED) ||
		    inet_pton(AF_INET6, text, &address) != 1 ||
		    !(port_with(check, interface, AF_INET6, &address) ||
		      is_control(check, interface, AF_INET6, &address)))
			continue;
		rw_check_find(check, RW_SEVERITY_WARNING, "address-duplicate",
			      "Give each interface an address of its own.",
			      "%s cannot use %s: the kernel found it on another interface or host.",
			      interface, inet_ntop(AF_INET6, &address, text, sizeof(text)));
	}
	if (file)
		fclose(file);
}

/* RoCE looks its route up from the port's address, and bound to its interface. */
static bool lacks_route(const struct rw_addresses *addresses, const struct rw_address *from,
			const struct rw_address *rail)
{
	struct rw_route_question question = { .from = from->ip, .bound_to = from->index };
	struct rw_route route;
	int err;

	if (!rw_address_neighbour(addresses, rail, &question.to))
		return false;
	err = rw_route_get(&question, &route);
	return err ? err != -ENOSYS : !route.by_gateway;
}

static void check_routes(struct rw_check *check, const struct rw_addresses *addresses)
{
	const struct rw_address *end = addresses->all + addresses->count;

	for (const struct rw_address *from = addresses->all; from < end; from++) {
		bool other_subnets = false, routed = false;

		for (const struct rw_address *rail = addresses->all; rail < end; rail++) {
			if (!from->port || !rail->port || rw_address_reaches(from, rail->ip))
				continue;
			other_subnets = true;
			routed |= !lacks_route(addresses, from, rail);
		}
		if (other_subnets && !routed)
			rw_check_find_for(
				check, from->port, RW_SEVERITY_NOTE, "port-unrouted",
				"Nothing, if its network is apart by design. Otherwise add a route "
				"through its own interface and gateway; one by another interface "
				"is "
				"of no use to RoCE.",
				"it has no gateway to the other ports' subnets, so it reaches only "
				"the peers in its own.");
	}
}

/* All interfaces share one table, which only the first network namespace shows. */
static void check_neighbour_table(struct rw_check *check, const struct rw_addresses *addresses)
{
	unsigned long long possible = 0, most;
	unsigned ports = 0;
	char text[24];

	for (size_t i = 0; i < addresses->count; i++) {
		if (addresses->all[i].port) {
			possible += ~ntohl(addresses->all[i].mask.s_addr);
			ports++;
		}
	}
	rw_sysfs_read(text, sizeof(text), "/proc/sys/net/ipv4/neigh/default/gc_thresh3");
	most = strtoull(text, NULL, 10);
	if (most && possible > most)
		rw_check_find(check, RW_SEVERITY_NOTE, "neighbour-table",
			      "For larger jobs, raise net.ipv4.neigh.default.gc_thresh3.",
			      "The kernel keeps at most %llu neighbours, and the RoCE subnets hold "
			      "more. Connecting fails once each port has some %llu peers in its "
			      "subnet.",
			      most, most / ports);
}

void rw_check_network(struct rw_check *check)
{
	struct rw_addresses addresses;
	unsigned ports = 0;

	if (read_addresses(check, &addresses)) {
		rw_check_skip(check, "The network interfaces cannot be listed.");
		return;
	}
	for (size_t i = 0; i < addresses.count; i++)
		ports += addresses.all[i].port != NULL;
	rw_check_fact(check, "ipv4_ports", json_integer(ports));
	rw_check_line(check, "RoCE ports with an IPv4 interface in this network namespace: %u",
		      ports);
	check_duplicates(check, &addresses);
	check_ipv6_conflicts(check);
	rw_check_arp(check, &addresses);
	check_routes(check, &addresses);
	check_neighbour_table(check, &addresses);
	free(addresses.all);
}
