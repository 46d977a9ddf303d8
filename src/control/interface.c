#include "control/interface.h"

#include <errno.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/name_list.h"
#include "base/settings.h"
#include "control/endpoint.h"

bool rw_interface_has_address(const struct ifaddrs *interface)
{
	int family = interface->ifa_addr ? interface->ifa_addr->sa_family : AF_UNSPEC;

	if (family != AF_INET && family != AF_INET6)
		return false;
	return rw_settings.socket_family == AF_UNSPEC || rw_settings.socket_family == family;
}

bool rw_interface_is_ipoib(const struct ifaddrs *interface, int any_socket)
{
	struct ifreq request = { 0 };

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", interface->ifa_name);
	return !ioctl(any_socket, SIOCGIFHWADDR, &request) &&
	       request.ifr_hwaddr.sa_family == ARPHRD_INFINIBAND;
}

static bool is_usable(const struct ifaddrs *interface)
{
	struct rw_endpoint endpoint;

	if (!rw_interface_has_address(interface) || !(interface->ifa_flags & IFF_RUNNING))
		return false;
	endpoint = rw_endpoint_from(interface->ifa_addr);
	return memcmp(endpoint.ip, &in6addr_loopback, sizeof(endpoint.ip)) != 0;
}

static const struct ifaddrs *first_named(const struct ifaddrs *all, const char *names)
{
	struct rw_name_list list;

	rw_name_list_parse(names, &list);
	while (all && !(is_usable(all) && rw_name_list_allows(&list, all->ifa_name, RW_ANY_PORT)))
		all = all->ifa_next;
	return all;
}

static bool shares_subnet(const struct ifaddrs *interface, const struct sockaddr *address)
{
	struct rw_endpoint local, remote, mask;

	if (!interface->ifa_netmask || interface->ifa_addr->sa_family != address->sa_family)
		return false;
	local = rw_endpoint_from(interface->ifa_addr);
	mask = rw_endpoint_from(interface->ifa_netmask);
	remote = rw_endpoint_from(address);
	for (size_t i = 0; i < sizeof(mask.ip); i++)
		if ((local.ip[i] ^ remote.ip[i]) & mask.ip[i])
			return false;
	return true;
}

/* The text is host:port or [address%interface]:port. */
static const struct ifaddrs *first_in_subnet(const struct ifaddrs *all, const char *comm_id)
{
	struct addrinfo hints = { .ai_family = rw_settings.socket_family }, *found;
	bool bracketed = comm_id[0] == '[';
	const char *start = comm_id + bracketed;
	char host[NI_MAXHOST];

	snprintf(host, sizeof(host), "%.*s", (int)strcspn(start, bracketed ? "%]" : ":"), start);
	if (getaddrinfo(host, NULL, &hints, &found))
		return NULL;
	while (all && !(is_usable(all) && shares_subnet(all, found->ai_addr)))
		all = all->ifa_next;
	freeaddrinfo(found);
	return all;
}

static const struct ifaddrs *choose_automatically(const struct ifaddrs *all)
{
	static const char *const last_resorts[] = { "^docker,lo,virbr", "docker", "lo", "virbr" };
	const struct ifaddrs *choice = first_named(all, "ib");

	if (!choice && rw_settings.comm_id)
		choice = first_in_subnet(all, rw_settings.comm_id);
	for (size_t i = 0; !choice && i < RW_ARRAY_SIZE(last_resorts); i++)
		choice = first_named(all, last_resorts[i]);
	return choice;
}

/* An interface that the list names, though it is of no use. */
static void explain_named(const struct ifaddrs *all, const char *names, struct rw_why *why)
{
	struct rw_name_list list;

	rw_name_list_parse(names, &list);
	while (all && !rw_name_list_allows(&list, all->ifa_name, RW_ANY_PORT))
		all = all->ifa_next;
	if (all)
		rw_explain_more(why, " %s %s.", all->ifa_name,
				all->ifa_flags & IFF_RUNNING ? "has no such address" : "is down");
	else
		rw_explain_more(why, " This network namespace has no such interface.");
}

static void explain_none(const struct ifaddrs *all, const char *names, struct rw_why *why)
{
	int family = rw_settings.socket_family;
	bool any = false;

	rw_explain(why, -ENODEV,
		   "no running interface%s%.100s has an %s address for the control links.",
		   names ? " that matches NCCL_SOCKET_IFNAME=" : "", names ? names : "",
		   family == AF_UNSPEC ? "IP"
		   : family == AF_INET ? "IPv4"
				       : "IPv6");
	if (names)
		explain_named(all, names, why);
	if (family != AF_UNSPEC)
		rw_explain_more(why, " NCCL_SOCKET_FAMILY asks for that family.");
	rw_explain_more(why, " See `ip address`. Usable here:");
	for (; all; all = all->ifa_next) {
		if (is_usable(all)) {
			rw_explain_more(why, " %s", all->ifa_name);
			any = true;
		}
	}
	rw_explain_more(why, "%s.", any ? "" : " none");
}

/* The loopback interface comes first, so a list that only excludes others chooses it. */
static void doubt_loopback(const struct ifaddrs *choice, const char *names)
{
	const struct ifaddrs *other = choice;

	if (names[0] != '^' || !(choice->ifa_flags & IFF_LOOPBACK))
		return;
	while (other && other->ifa_flags & IFF_LOOPBACK)
		other = first_named(other->ifa_next, names);
	if (other)
		rw_settings_note(RW_NOTE_DOUBTFUL, "NCCL_SOCKET_IFNAME",
				 "NCCL_SOCKET_IFNAME=%.100s chooses %s, which no other host can "
				 "reach. Add %s to the list, and it chooses %s.",
				 names, choice->ifa_name, choice->ifa_name, other->ifa_name);
}

const struct ifaddrs *rw_interface_choose(const struct ifaddrs *all, struct rw_why *why)
{
	const char *names = rw_settings.socket_ifname;
	const struct ifaddrs *choice;

	if (names && strlen(names) < 2)
		names = NULL; /* as NCCL does */
	choice = names ? first_named(all, names) : choose_automatically(all);
	if (!choice)
		explain_none(all, names, why);
	else if (names)
		doubt_loopback(choice, names);
	return choice;
}
