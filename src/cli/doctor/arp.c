/*
 * A RoCE packet must arrive at the very port that has its queue pair, but Linux takes an address
 * to be the whole host's. These checks follow arp_process() and arp_solicit(), and leave the
 * routing decisions in them to the kernel itself.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/sysfs.h"
#include "cli/doctor/network.h"
#include "cli/doctor/route.h"

#define STRICT_RP_FILTER 1
#define ANNOUNCE_BEST 2
#define IGNORE_OTHER_INTERFACES 1
#define IGNORE_OTHER_SUBNETS 2
#define IGNORE_ALL 8

#define OWN_TABLES                                                                               \
	"give each port a routing table of its own (ip rule add from ADDRESS table N; ip route " \
	"add SUBNET dev INTERFACE table N)"

enum answer {
	ANSWERS,
	STOPPED_BY_RP_FILTER,
	STOPPED_BY_ARP_IGNORE,
	STOPPED_BY_ARP_FILTER,
	UNKNOWN,
};

/* A neighbour's request for one of our addresses. */
struct request {
	const struct rw_address *wanted;
	struct in_addr asker;
};

/* The greater of the interface's value and that of "all" is in force. */
static long in_force(const struct rw_address *on, const char *name)
{
	char own[16], all[16];

	rw_sysfs_read(own, sizeof(own), "/proc/sys/net/ipv4/conf/%s/%s", on->interface, name);
	rw_sysfs_read(all, sizeof(all), "/proc/sys/net/ipv4/conf/all/%s", name);
	return RW_MAX(strtol(own, NULL, 10), strtol(all, NULL, 10));
}

/* The interface by which a reply would leave, within the VRF of `on`. 0: unknown. */
static unsigned way_back(const struct rw_address *on, const struct request *request)
{
	struct rw_route_question question = { .from = request->wanted->ip, .to = request->asker };
	struct rw_route route;
	char vrf[16];

	rw_sysfs_read(vrf, sizeof(vrf), "/sys/class/net/%s/master/ifindex", on->interface);
	question.bound_to = (unsigned)strtoul(vrf, NULL, 10);
	return rw_route_get(&question, &route) ? 0 : route.leaves_by;
}

static bool ignores(const struct rw_address *on, const struct request *request)
{
	const long mode = in_force(on, "arp_ignore");

	if (mode == IGNORE_OTHER_INTERFACES || mode == IGNORE_OTHER_SUBNETS)
		return on->index != request->wanted->index;
	return mode == IGNORE_ALL;
}

static enum answer answer_of(const struct rw_address *on, const struct request *request)
{
	const struct rw_route_question question = { .from = request->asker,
						    .to = request->wanted->ip,
						    .arriving_on = on->index };
	struct rw_route route;
	int err = rw_route_get(&question, &route);

	if (err && err != -ENOSYS && in_force(on, "rp_filter") == STRICT_RP_FILTER)
		return STOPPED_BY_RP_FILTER;
	if (err || !route.local)
		return UNKNOWN;
	if (ignores(on, request))
		return STOPPED_BY_ARP_IGNORE;
	if (in_force(on, "arp_filter") && way_back(on, request) != on->index)
		return STOPPED_BY_ARP_FILTER;
	return ANSWERS;
}

/* A bridge for containers may cover the address by chance, and is on no wire. */
static bool hears(const struct rw_address *other, const struct rw_address *wanted)
{
	return other->index != wanted->index && rw_address_reaches(other, wanted->ip) &&
	       (other->port || other->control || other->mask.s_addr == wanted->mask.s_addr);
}

static const struct rw_address *other_that_answers(const struct rw_addresses *addresses,
						   const struct request *request)
{
	for (const struct rw_address *other = addresses->all;
	     other < addresses->all + addresses->count; other++) {
		if (hears(other, request->wanted) && answer_of(other, request) == ANSWERS)
			return other;
	}
	return NULL;
}

/*
 * A control link on a port's address sends by the route, not by that port. If it must ask for the
 * peer's MAC there, the request carries the port's address, and the peer learns from it.
 */
static bool is_announced_elsewhere(const struct rw_addresses *addresses,
				   const struct request *request)
{
	const unsigned way = way_back(request->wanted, request);

	for (const struct rw_address *other = addresses->all;
	     other < addresses->all + addresses->count; other++) {
		if (other->index == way && hears(other, request->wanted))
			return in_force(other, "arp_announce") < ANNOUNCE_BEST;
	}
	return false;
}

static void report_silence(struct rw_check *check, const char *subject, enum answer answer)
{
	static const struct {
		const char *cause, *fix;
	} stops[] = {
		[STOPPED_BY_RP_FILTER] = { "rp_filter is 1, and the route to its subnet leaves by "
					   "another interface",
					   "Run sysctl -w net.ipv4.conf.all.rp_filter=2, "
					   "or " OWN_TABLES "." },
		[STOPPED_BY_ARP_IGNORE] = { "arp_ignore is 8",
					    "Set arp_ignore to 1, for the interface and for all." },
		[STOPPED_BY_ARP_FILTER] = { "arp_filter is on, and the route to its subnet leaves "
					    "by another interface",
					    "Turn arp_filter off, for the interface and for all, "
					    "and set arp_ignore to 1; or " OWN_TABLES "." },
	};

	rw_check_find_for(check, subject, RW_SEVERITY_WARNING, "arp-unanswered", stops[answer].fix,
			  "ARP requests for its address get no answer from its interface, as %s. "
			  "Peers cannot connect to it.",
			  stops[answer].cause);
}

static void check_address(struct rw_check *check, const struct rw_addresses *addresses,
			  const struct request *request)
{
	const struct rw_address *wanted = request->wanted;
	const struct rw_address *other = other_that_answers(addresses, request);
	const enum answer answer = answer_of(wanted, request);
	char subject[256];

	snprintf(subject, sizeof(subject), "%s (%s)", wanted->port ?: "The control link",
		 wanted->interface);
	/* TCP is content with any interface. */
	if (answer != ANSWERS && answer != UNKNOWN && (wanted->port || !other))
		report_silence(check, subject, answer);
	if (wanted->port && other)
		rw_check_find_for(
			check, subject, RW_SEVERITY_WARNING, "arp-flux",
			"Run sysctl -w net.ipv4.conf.all.arp_ignore=1, or give each port a subnet "
			"of its own.",
			"another interface in its subnet answers ARP requests for its address. "
			"Unless their networks are apart, peers may send its RoCE packets to the "
			"wrong port, which drops them.");
	if (wanted->port && is_announced_elsewhere(addresses, request))
		rw_check_find_for(
			check, subject, RW_SEVERITY_WARNING, "arp-announce",
			"Run sysctl -w net.ipv4.conf.all.arp_announce=2, or " OWN_TABLES ".",
			"TCP from its address leaves by another interface in its subnet, whose ARP "
			"requests then give peers the wrong MAC for it.");
}

void rw_check_arp(struct rw_check *check, const struct rw_addresses *addresses)
{
	for (size_t i = 0; i < addresses->count; i++) {
		struct request request = { .wanted = &addresses->all[i] };

		if ((request.wanted->port || request.wanted->control) &&
		    rw_address_neighbour(addresses, request.wanted, &request.asker))
			check_address(check, addresses, &request);
	}
}
