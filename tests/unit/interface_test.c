/* The choice of interface, from a made-up list. Nothing is dialled. */
#include <arpa/inet.h>
#include <net/if.h>
#include <string.h>

#include "base/settings.h"
#include "control/endpoint.h"
#include "control/interface.h"
#include "unit/link_rig.h"

static struct entry {
	struct ifaddrs interface;
	union rw_sockaddr address, mask;
} entries[16];
static size_t count;
static struct rw_why why;

static void parse(const char *text, union rw_sockaddr *address)
{
	address->any.sa_family = strchr(text, ':') ? AF_INET6 : AF_INET;
	inet_pton(address->any.sa_family, text,
		  strchr(text, ':') ? (void *)&address->v6.sin6_addr : &address->v4.sin_addr);
}

static struct ifaddrs *add(char *name, const char *address)
{
	struct entry *entry = &entries[count];

	parse(address, &entry->address);
	parse(strchr(address, ':') ? "ffff:ffff:ffff:ffff::" : "255.255.255.0", &entry->mask);
	entry->interface = (struct ifaddrs){ .ifa_name = name,
					     .ifa_flags = IFF_RUNNING,
					     .ifa_addr = &entry->address.any,
					     .ifa_netmask = &entry->mask.any };
	if (count++)
		entry[-1].interface.ifa_next = &entry->interface;
	return &entry->interface;
}

static const char *choice(void)
{
	const struct ifaddrs *chosen = rw_interface_choose(&entries[0].interface, &why);

	return chosen ? chosen->ifa_name : "none";
}

static int reset(void **state)
{
	rw_settings = (struct rw_settings){ .socket_family = AF_UNSPEC };
	count = 0;
	return 0;
}

static void automatic_choice_follows_nccls_order(void **state)
{
	add("virbr0", "203.0.113.1");
	assert_string_equal(choice(), "virbr0");
	add("lo", "127.0.0.1");
	assert_string_equal(choice(), "lo");
	add("docker0", "203.0.113.2");
	assert_string_equal(choice(), "docker0");
	add("eth0", "192.0.2.1");
	add("eth1", "198.51.100.1");
	add("eth2", "2001:db8::1");
	assert_string_equal(choice(), "eth0");
	rw_settings.comm_id = "198.51.100.9:1234";
	assert_string_equal(choice(), "eth1");
	rw_settings.comm_id = "[2001:db8::9%eth2]:1234";
	assert_string_equal(choice(), "eth2");
	add("ib0", "203.0.113.3");
	assert_string_equal(choice(), "ib0");
}

static void interfaces_that_cannot_work_are_passed_over(void **state)
{
	add("eth0", "192.0.2.1")->ifa_flags = 0;
	add("eth1", "192.0.2.2")->ifa_addr = NULL;
	add("eth2", "::1");
	add("eth3", "2001:db8::1");
	add("eth4", "192.0.2.3");
	assert_string_equal(choice(), "eth3");
	rw_settings.socket_family = AF_INET;
	assert_string_equal(choice(), "eth4");
}

static void named_interface_has_no_fallback(void **state)
{
	add("eth10", "192.0.2.1");
	add("eth1", "192.0.2.2");
	rw_settings.socket_ifname = "eth1";
	assert_string_equal(choice(), "eth10");
	rw_settings.socket_ifname = "=eth1";
	assert_string_equal(choice(), "eth1");
	rw_settings.socket_ifname = "x";
	assert_string_equal(choice(), "eth10");
	rw_settings.socket_ifname = "^eth";
	assert_string_equal(choice(), "none");
	rig_assert_mentions(why.text, "NCCL_SOCKET_IFNAME=^eth");
	rig_assert_mentions(why.text, "eth10 eth1");
}

static void named_interface_of_no_use_is_given_its_reason(void **state)
{
	add("eth0", "192.0.2.1")->ifa_flags = 0;
	add("eth1", "2001:db8::1");
	rw_settings.socket_ifname = "eth0";
	assert_string_equal(choice(), "none");
	rig_assert_mentions(why.text, "eth0 is down");
	assert_null(strstr(why.text, "NCCL_SOCKET_FAMILY"));
	rw_settings.socket_ifname = "bond0";
	assert_string_equal(choice(), "none");
	rig_assert_mentions(why.text, "no such interface");
	rw_settings.socket_ifname = "eth1";
	rw_settings.socket_family = AF_INET;
	assert_string_equal(choice(), "none");
	rig_assert_mentions(why.text, "eth1 has no such address. NCCL_SOCKET_FAMILY");
}

static void list_that_chooses_loopback_by_accident_is_doubted(void **state)
{
	add("lo", "127.0.0.1")->ifa_flags |= IFF_LOOPBACK;
	add("docker0", "203.0.113.2");
	rw_settings.socket_ifname = "^docker";
	assert_string_equal(choice(), "lo");
	add("eth0", "192.0.2.1");
	rw_settings.socket_ifname = "lo,eth";
	assert_string_equal(choice(), "lo");
	assert_null(rw_settings_note_at(0));

	rw_settings.socket_ifname = "^docker";
	assert_string_equal(choice(), "lo");
	assert_non_null(rw_settings_note_at(0));
	rig_assert_mentions(rw_settings_note_at(0)->text,
			    "Add lo to the list, and it chooses eth0");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(automatic_choice_follows_nccls_order, reset),
		cmocka_unit_test_setup(interfaces_that_cannot_work_are_passed_over, reset),
		cmocka_unit_test_setup(named_interface_has_no_fallback, reset),
		cmocka_unit_test_setup(named_interface_of_no_use_is_given_its_reason, reset),
		cmocka_unit_test_setup(list_that_chooses_loopback_by_accident_is_doubted, reset),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
