/* The ethtool statistics of a port, from a made-up driver: the simulated fabric has no interfaces.
 */
#include <errno.h>
#include <linux/ethtool.h>
#include <net/if.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/compiler.h"
#include "cli/watch/nic_port.h"

#include <cmocka.h>

/* The fourth fills its field, with no end; the fifth had that space in some kernels. */
static const char names[][ETH_GSTRING_LEN] = {
	"rx_packets",
	"rx_prio3_pause",
	"rx_prio3_discards",
	"tx_pause_storm_warning_events_xx",
	"tx_pause_storm_warning_events ",
	"rx_pfc_frames",
};

static const char *members;
static unsigned queues_added;

int __wrap_rw_sysfs_read(char *text, size_t size, const char *path_format, ...)
{
	const char *found = strstr(path_format, "ndevs")     ? members ? "bond0" : "eth1"
			    : strstr(path_format, "bonding") ? members
							     : NULL;

	snprintf(text, size, "%s", found ? found : "");
	return found ? 0 : -ENOENT;
}

/* Statistic i of ethN is 10 i + N. */
int __wrap_ioctl(int fd, unsigned long request, struct ifreq *interface)
{
	const uint32_t command = *(uint32_t *)interface->ifr_data;
	struct ethtool_gstrings *strings = (void *)interface->ifr_data;
	struct ethtool_stats *values = (void *)interface->ifr_data;

	if (strncmp(interface->ifr_name, "eth", 3) != 0)
		return -1;
	if (command == ETHTOOL_GDRVINFO) {
		((struct ethtool_drvinfo *)interface->ifr_data)->n_stats = RW_ARRAY_SIZE(names);
	} else if (command == ETHTOOL_GSTRINGS) {
		assert_int_equal(strings->string_set, ETH_SS_STATS);
		memcpy(strings->data, names, sizeof(names));
	} else {
		assert_int_equal(command, ETHTOOL_GSTATS);
		values->n_stats += queues_added;
		for (unsigned i = 0; i < values->n_stats; i++)
			values->data[i] = 10 * i + interface->ifr_name[3] - '0';
	}
	return 0;
}

static struct rw_nic_port read_port(const char *bonded, unsigned added)
{
	struct rw_nic_port port = { .name = "mlx5_0:1" };

	members = bonded;
	queues_added = added;
	rw_nic_port_read(&port);
	return port;
}

static void pauses_and_discards_are_picked_out(void **state)
{
	const struct rw_nic_port port = read_port(NULL, 0);

	assert_int_equal(port.count, 5);
	assert_string_equal(port.values[0].name, "rx_prio3_pause");
	assert_int_equal(port.values[0].kind, RW_NIC_PAUSE);
	assert_int_equal(port.values[0].value, 11);
	assert_int_equal(port.values[1].kind, RW_NIC_DISCARD);
	assert_string_equal(port.values[2].name, "tx_pause_storm_warning_events_xx");
	assert_string_equal(port.values[3].name, "tx_pause_storm_warning_events");
}

static void the_members_of_a_bond_add_up(void **state)
{
	const struct rw_nic_port port = read_port("eth1 eth2", 0);

	assert_int_equal(port.count, 5);
	assert_int_equal(port.values[0].value, 11 + 12);
}

static void values_that_no_longer_fit_their_names_are_left_out(void **state)
{
	assert_int_equal(read_port(NULL, 1000).count, 0);
}

static void a_rise_adds_up_and_a_reset_is_none(void **state)
{
	struct rw_nic_port first = read_port("eth1", 0), second = read_port("eth3", 0);
	struct rw_nic_port third = read_port("eth7", 0);

	rw_nic_port_follow(&second, &first);
	rw_nic_port_follow(&third, &second);
	assert_int_equal(third.values[0].rise, 6);
	rw_nic_port_follow(&first, &third);
	assert_int_equal(first.values[0].rise, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(pauses_and_discards_are_picked_out),
		cmocka_unit_test(the_members_of_a_bond_add_up),
		cmocka_unit_test(values_that_no_longer_fit_their_names_are_left_out),
		cmocka_unit_test(a_rise_adds_up_and_a_reset_is_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
