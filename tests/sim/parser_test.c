/* Fabric files as people type them give the clean result, or the line and the cause. */
#include "rig.h"
#include "sim/spec/spec.h"

static struct sim_spec *parse(const char *text)
{
	struct sim_error error;
	struct sim_spec *spec = sim_spec_parse(text, strlen(text), &error);

	if (!spec)
		fail_msg("line %u: %s", error.line, error.text);
	return spec;
}

static void other_spellings_give_the_same_fabric(void **state)
{
	static const char *const spellings[] = {
		"\xef\xbb\xbf"
		"fabric 1\r\nhost a\r\nnic n link=ib rate=100G pkeys=0x7fff,0x8012\r\n",
		"fabric 1\rhost a\rnic n link=ib rate=100G pkeys=0x7fff,0x8012",
		"\n# caf\xc3\xa9 {x}\nFABRIC 1\n\tHost a \n NIC n Link = IB\xc2\xa0RATE=100g "
		"pkeys=0X7FFF, 32786\n",
		"fabric 1\ndefaults link=ib rate=100000M\nhost a\nnic n\nport 1 "
		"pkeys=0x7fff,0x8012 # two\n",
	};

	for (size_t i = 0; i < SIM_COUNT(spellings); i++) {
		struct sim_spec *spec = parse(spellings[i]);
		const struct sim_port_spec *port = spec->ports;

		assert_true(spec->port_count == 1 && port->link == SIM_LINK_IB);
		assert_int_equal(port->rate, 100000000000);
		assert_true(port->pkey_count == 2 && port->pkeys[0] == 0x7fff &&
			    port->pkeys[1] == 0x8012);
		sim_spec_free(spec);
	}
}

static void repeats_number_hosts_nics_and_addresses(void **state)
{
	struct sim_spec *spec =
		parse("fabric 1\nhost node count=3\n"
		      "nic mlx5_{n+4} count=9 ports=2\nport 2\ngid 7 192.0.{n}.{h+10}\n");
	struct sim_error error;
	const struct sim_port_spec *port =
		&spec->ports[sim_find_port(spec, "node2:mlx5_9:2", &error)];

	assert_int_equal(spec->port_count, 54);
	assert_true(port->gid_count == 1 && port->gids[0].index == 7);
	assert_memory_equal(port->gids[0].raw + 12, ((uint8_t[]){ 192, 0, 5, 12 }), 4);
	assert_int_equal(port[-1].gid_count, 4);
	sim_spec_free(spec);
}

#define HOST "fabric 1\nhost a\n"
#define RAILS "fabric 2\nswitch r count=2\n"
#define TWO_SUBNETS "host a\nnic n switch=r0 ip=192.0.2.1\nnic m switch=r1 ip=198.51.100.1\n"

static void a_router_that_can_carry_anything_is_accepted(void **state)
{
	static const char *const fabrics[] = {
		RAILS "router r0 r1\n" TWO_SUBNETS,
		RAILS "router r0 default\nrouter default r1\n" TWO_SUBNETS,
		HOST "nic n ip=192.0.2.1/24\nnic m ip=192.0.2.9/30\nrouter default",
		HOST "nic n{n} count=2 ip=192.0.2.{n+1},2001:db8:{n}::1\nrouter default",
		HOST "nic n link=ib\nnic m link=ib subnet=fec0::\nrouter default",
	};

	for (size_t i = 0; i < SIM_COUNT(fabrics); i++) {
		struct sim_spec *spec = parse(fabrics[i]);

		assert_int_equal(spec->idle_router, 0);
		sim_spec_free(spec);
	}
}

static void version_1_keeps_a_router_that_has_no_effect(void **state)
{
	struct sim_spec *spec = parse("fabric 1\nhost a\nnic n\nrouter default");

	assert_int_equal(spec->idle_router, 4);
	assert_int_equal(spec->nic_count, 1);
	sim_spec_free(spec);
}

static void a_mistake_is_named_with_its_line(void **state)
{
	static const struct {
		const char *text;
		unsigned line;
		const char *cause;
	} cases[] = {
		{ "", 0, "empty" },
		{ "host a", 1, "starts with 'fabric 2'" },
		{ "fabric 3", 1, "newer Railweave" },
		{ "fabric 1\r\n\r\nhots a", 3, "unknown keyword 'hots'" },
		{ "fabric 1\nseed 1", 0, "no host" },
		{ "fabric 1\nnic n", 2, "under a 'host' line" },
		{ "fabric 1\nhost ../x", 2, "may hold only" },
		{ HOST "host A", 3, "already a host" },
		{ HOST "nic n rate=400", 3, "a rate such as" },
		{ HOST "nic n rate=400 G", 3, "a rate such as" },
		{ HOST "nic n rate=1G", 3, "real_rate=" },
		{ HOST "nic n real_rate=2,5G", 3, "a rate such as" },
		{ HOST "nic n speed=1", 3, "no option 'speed'" },
		{ HOST "nic n mtu=1500", 3, "256, 512" },
		{ HOST "nic n mtu=1024 MTU=512", 3, "twice" },
		{ HOST "nic n mtu= link=ib", 3, "needs a value" },
		{ HOST "nic n\nfault drop a:n percent=0.0001", 4, "0.001 to 100" },
		{ HOST "nic n\nfault drop a:n percent=100.5", 4, "0.001 to 100" },
		{ HOST "nic n\nfault hang a:n percent=1", 4, "no option 'percent'" },
		{ HOST "nic n switch=s", 3, "no switch s" },
		{ HOST "nic n ip=192.0.2", 3, "not an IPv4" },
		{ HOST "nic n ip=\xe2\x80\x9cx", 3, "not plain ASCII" },
		{ HOST "nic n\nport 2", 4, "from 1 to 1" },
		{ HOST "nic n pci=10:00.0\nnic m pci=10:00.0", 0, "two devices at 0000:10:00.0" },
		{ HOST "nic n\nfault down a:m", 4, "a has no NIC m" },
		{ HOST "nic n\nfault down a:n for=3", 4, "a time such as" },
		{ HOST "nic n\nfault up a:n for=3s", 4, "cannot be undone" },
		{ "fabric 2\nhost a\nnic n\nrouter default", 4, "no effect" },
		{ RAILS "router r0 r1\nhost a\nnic n{n} count=2 switch=r{n}", 3, "with ip=" },
		{ RAILS "router r0 r1\nhost a\nnic n{n} count=2 switch=r{n} link=ib", 3,
		  "subnet=" },
		{ RAILS "router r0\nrouter r1\n" TWO_SUBNETS "nic o switch=r0 ip=203.0.113.1", 4,
		  "no effect" },
		{ HOST "nic n\nfault down a:n when=acked", 4, "no option 'when'" },
		{ HOST "nic n data_direct_switch=s\ngpu pcie_switch=s", 0, "needs data_direct=" },
		{ HOST "nic n data_direct=9:3:0.0 data_direct_switch=s", 0, "no GPU has that" },
		{ HOST "without create_qp", 3, "not an optional verb" },
		{ "fabric 1\nhost h count=1024\nnic n count=100", 3, "at most 8192 NICs" },
	};

	for (size_t i = 0; i < SIM_COUNT(cases); i++) {
		struct sim_error error;

		assert_null(sim_spec_parse(cases[i].text, strlen(cases[i].text), &error));
		if (error.line != cases[i].line || !strstr(error.text, cases[i].cause))
			fail_msg("case %zu gave line %u: %s", i, error.line, error.text);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(other_spellings_give_the_same_fabric),
		TEST(repeats_number_hosts_nics_and_addresses),
		TEST(a_router_that_can_carry_anything_is_accepted),
		TEST(version_1_keeps_a_router_that_has_no_effect),
		TEST(a_mistake_is_named_with_its_line),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
