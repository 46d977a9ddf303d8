#include "cli/watch/nic_port.h"

#include <fnmatch.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/compiler.h"
#include "base/sysfs.h"
#include "cli/text.h"

/* Older kernels write as many as there are by then, whatever room they were given. */
#define MOST_STATISTICS 65536

const struct rw_nic_kind rw_nic_kinds[RW_NIC_KINDS] = {
	[RW_NIC_LINK_ERROR] = { "link_errors", "The NIC's counts of damage to what it received" },
	[RW_NIC_LINK_DOWN] = { "link_downs", "The NIC's counts of its link going down" },
	[RW_NIC_RETRANSMISSION] = { "retransmissions",
				    "The NIC's counts of packets lost anywhere on the way" },
	[RW_NIC_DISCARD] = { "discards", "The NIC's counts of packets that it dropped" },
	[RW_NIC_PAUSE] = { "pauses", "The NIC's counts of flow control, each in its own unit" },
	[RW_NIC_CONGESTION] = { "congestion", "The NIC's counts of ECN marks and notices of them" },
};

/* Each driver has its own names. The first three fit any, and the rest are mlx5's. */
static const struct wanted {
	const char *pattern;
	enum rw_nic_counter_kind kind;
} wanted[] = {
	{ "*pause*", RW_NIC_PAUSE },
	{ "*pfc*", RW_NIC_PAUSE },
	{ "*xoff*", RW_NIC_PAUSE },
	{ "rx_symbol_err_phy", RW_NIC_LINK_ERROR },
	{ "[rt]x_discards_phy", RW_NIC_DISCARD },
	{ "rx_prio?_*discard*", RW_NIC_DISCARD },
};

/* A bond's members add up. */
static void add(struct rw_nic_port *port, const char *name, enum rw_nic_counter_kind kind,
		uint64_t value)
{
	unsigned i = 0;

	while (i < port->count && strcmp(port->values[i].name, name) != 0)
		i++;
	if (i == RW_MOST_NIC_VALUES)
		return;
	port->count += i == port->count;
	snprintf(port->values[i].name, sizeof(port->values[i].name), "%s", name);
	port->values[i].kind = kind;
	port->values[i].value += value;
}

static bool ask(int fd, const char *interface, void *command)
{
	struct ifreq request = { .ifr_data = command };

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", interface);
	return !ioctl(fd, SIOCETHTOOL, &request);
}

static void add_if_wanted(struct rw_nic_port *port, const uint8_t *field, uint64_t value)
{
	char name[ETH_GSTRING_LEN + 1];

	snprintf(name, sizeof(name), "%.*s", ETH_GSTRING_LEN, (const char *)field);
	name[strcspn(rw_text_make_printable(name), " ")] = '\0';
	for (size_t i = 0; i < RW_ARRAY_SIZE(wanted); i++) {
		if (!fnmatch(wanted[i].pattern, name, 0)) {
			add(port, name, wanted[i].kind, value);
			return;
		}
	}
}

/* The driver's count of statistics, as ETHTOOL_GDRVINFO gives it, changes with its queues. */
static bool read_statistics(int fd, const char *interface, struct ethtool_gstrings *names,
			    struct ethtool_stats *values)
{
	struct ethtool_drvinfo driver = { .cmd = ETHTOOL_GDRVINFO };

	if (!ask(fd, interface, &driver) || driver.n_stats > MOST_STATISTICS)
		return false;
	*names = (struct ethtool_gstrings){ ETHTOOL_GSTRINGS, ETH_SS_STATS, driver.n_stats };
	*values = (struct ethtool_stats){ ETHTOOL_GSTATS, driver.n_stats };
	return ask(fd, interface, names) && ask(fd, interface, values) &&
	       names->len == values->n_stats;
}

static void add_statistics(const char *interface, struct rw_nic_port *port)
{
	struct ethtool_gstrings *names =
		calloc(1, sizeof(*names) + (size_t)MOST_STATISTICS * ETH_GSTRING_LEN);
	struct ethtool_stats *values =
		calloc(1, sizeof(*values) + MOST_STATISTICS * sizeof(*values->data));
	const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (names && values && fd >= 0 && read_statistics(fd, interface, names, values)) {
		for (size_t i = 0; i < names->len; i++)
			add_if_wanted(port, names->data + i * ETH_GSTRING_LEN, values->data[i]);
	}
	if (fd >= 0)
		close(fd);
	free(values);
	free(names);
}

static void add_interfaces(struct rw_nic_port *port, const char *nic, unsigned number)
{
	char interface[IF_NAMESIZE + 1], members[256], *rest = members;

	if (rw_sysfs_read(interface, sizeof(interface),
			  RW_SYSFS_NICS "/%s/ports/%u/gid_attrs/ndevs/0", nic, number))
		return;
	if (rw_sysfs_read(members, sizeof(members), "/sys/class/net/%s/bonding/slaves", interface))
		rest = interface;
	for (const char *member; (member = strsep(&rest, " "));)
		add_statistics(member, port);
}

void rw_nic_port_read(struct rw_nic_port *port)
{
	const char *colon = strrchr(port->name, ':');
	const unsigned number = (unsigned)strtoul(colon + 1, NULL, 10);
	struct rw_nic_reading reading;
	char nic[sizeof(port->name)];

	snprintf(nic, sizeof(nic), "%.*s", (int)(colon - port->name), port->name);
	rw_nic_counters_read(nic, number, &reading);
	for (unsigned i = 0; i < RW_NIC_COUNTERS; i++) {
		if (reading.present >> i & 1)
			add(port, rw_nic_counters[i].name, rw_nic_counters[i].kind,
			    reading.values[i]);
	}
	add_interfaces(port, nic, number);
}

void rw_nic_port_follow(struct rw_nic_port *port, const struct rw_nic_port *before)
{
	for (struct rw_nic_value *now = port->values; now < port->values + port->count; now++) {
		for (unsigned i = 0; i < before->count; i++) {
			const struct rw_nic_value *then = &before->values[i];

			if (!strcmp(now->name, then->name) && now->value >= then->value)
				now->rise = then->rise + now->value - then->value;
		}
	}
}
