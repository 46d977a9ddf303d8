#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/process_limits.h"
#include "base/sysfs.h"
#include "cli/doctor/check.h"

/* NCCL's sockets, and a control link for each peer process. */
#define ENOUGH_DESCRIPTORS 4096

/* NCCL's manual suggests 50000 to 51000 for a firewall. Connections to different peers share them.
 */
#define ENOUGH_TCP_PORTS 1000
#define TCP_PORTS 65536

static json_t *limit_or_null(uint64_t limit)
{
	return limit == RW_UNLIMITED ? json_null() : json_integer((json_int_t)limit);
}

static void check_locked_memory(struct rw_check *check)
{
	const struct rw_memlock memlock = rw_memlock_read();
	struct rw_why fix = { "" };

	rw_check_fact(check, "memlock_bytes", limit_or_null(memlock.soft));
	rw_check_fact(check, "memlock_exempt", json_boolean(memlock.exempt));
	if (memlock.soft == RW_UNLIMITED) {
		rw_check_line(check, "Locked memory: unlimited");
		return;
	}
	rw_check_line(check, "Locked memory: %" PRIu64 " KiB%s", memlock.soft / RW_KIB,
		      memlock.exempt ? ", which CAP_IPC_LOCK lifts" : "");
	rw_explain_memlock_remedy(&memlock, &fix);
	if (rw_memlock_binds(&memlock))
		rw_check_find(check, RW_SEVERITY_WARNING, "memlock", fix.text,
			      "Locked memory is limited to %" PRIu64 " KiB, and every registered "
			      "host buffer and queue counts against it.",
			      memlock.soft / RW_KIB);
}

/* NCCL raises the soft limit to the hard one. */
static void check_descriptors(struct rw_check *check)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	rw_check_fact(check, "descriptors", limit_or_null(limit.rlim_max));
	rw_check_line(check, "Descriptors: %llu", (unsigned long long)limit.rlim_max);
	if (limit.rlim_max < ENOUGH_DESCRIPTORS)
		rw_check_find(check, RW_SEVERITY_WARNING, "descriptors",
			      "Raise the hard limit well above the number of ranks: nofile in "
			      "limits.conf, LimitNOFILE in systemd, or --ulimit nofile in Docker.",
			      "A process may hold only %llu descriptors, and needs one for each "
			      "peer process besides NCCL's own.",
			      (unsigned long long)limit.rlim_max);
}

/* The list reads "8080,9000-9100". */
static long count_reserved(long first, long last)
{
	static char list[TCP_PORTS];
	long count = 0;

	rw_sysfs_read(list, sizeof(list), "/proc/sys/net/ipv4/ip_local_reserved_ports");
	for (char *rest = list, *range; (range = strsep(&rest, ",")) && *range;) {
		const long from = strtol(range, &range, 10);
		const long to = *range == '-' ? strtol(range + 1, NULL, 10) : from;

		count += RW_MAX(RW_MIN(to, last) - RW_MAX(from, first) + 1, 0);
	}
	return count;
}

static void check_tcp_ports(struct rw_check *check)
{
	long first, last, reserved, usable;
	char range[32], *rest;

	if (rw_sysfs_read(range, sizeof(range), "/proc/sys/net/ipv4/ip_local_port_range")) {
		rw_check_fact(check, "tcp_ports", json_null());
		return;
	}
	first = strtol(range, &rest, 10);
	last = strtol(rest, NULL, 10);
	reserved = count_reserved(first, last);
	usable = last - first + 1 - reserved;
	rw_check_fact(check, "tcp_ports", json_integer(usable));
	rw_check_line(check, "TCP ports: %ld", usable);
	if (usable < ENOUGH_TCP_PORTS)
		rw_check_find(check, RW_SEVERITY_WARNING, "tcp-ports",
			      usable + reserved < ENOUGH_TCP_PORTS
				      ? "Widen net.ipv4.ip_local_port_range."
				      : "Reserve fewer in net.ipv4.ip_local_reserved_ports.",
			      "Only %ld local TCP ports, between %ld and %ld, are left for NCCL's "
			      "sockets and the control links of every rank on this host.",
			      usable, first, last);
}

void rw_check_limits(struct rw_check *check)
{
	check_locked_memory(check);
	check_descriptors(check);
	check_tcp_ports(check);
}
