/* What the plan and the judge of the all-pairs mode make of a cluster. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/log.h"
#include "cluster.h"

#define SEEDS 300
#define MOST_ROUNDS 117 /* with two speeds, and one more for each port of a host */
#define DEAD (-1)
#define STORAGE 100 /* a network that is no rail's */

/* One that gets every pair, and one that does not. */
static const int sizes[] = { 6, 100 };
#define for_each_size(hosts) \
	for (int size = 0, (hosts) = sizes[0]; size < 2; (hosts) = sizes[++size % 2])

static void limit(struct cluster_port *port, float most)
{
	port->sends = port->takes = most;
}

static void set_rail(int rail, int network, int gbps)
{
	for (int host = 0; host < cluster.hosts; host++) {
		cluster_port(host, rail)->network = network;
		cluster_set_speed(cluster_port(host, rail), gbps);
	}
}

static void isolate_rails(void)
{
	for (int rail = 0; rail < cluster.width; rail++)
		set_rail(rail, rail, 400);
}

static void build_hgx(int hosts)
{
	cluster_build(hosts, 10);
	set_rail(8, STORAGE, 100);
	set_rail(9, STORAGE, 100);
}

static void limit_all(float most)
{
	for (int place = 0; place < cluster.hosts * cluster.width; place++)
		limit(&cluster.ports[place], most);
}

static const char *problems(void)
{
	static char text[1 << 16];

	*text = '\0';
	for (const char *at = cluster_run(); *at; at = strchr(at, ';') + 1) {
		if (strncmp(at, "note ", strlen("note ")) != 0)
			rw_append(text, sizeof(text), "%.*s;", (int)strcspn(at, ";"), at);
	}
	return text;
}

static void expect_text(const char *part)
{
	if (!strstr(cluster.text, part))
		fail_msg("'%s' is not in: %s", part, cluster.text);
}

static void dead_and_slow_port_take_as_many_rounds_among_16384_as_among_128(void **state)
{
	int rounds = 0;

	for (int hosts = 16; hosts <= 2048; hosts *= 2) {
		cluster_build(hosts, 8);
		cluster_port(3, 5)->network = DEAD;
		limit(cluster_port(11, 2), 200);
		assert_string_equal(cluster_run(), "dead-port h3:p5;slow-port h11:p2;");
		rounds = rounds ? rounds : cluster.rounds;
		assert_in_range(cluster.rounds, 1, rounds);
		assert_in_range(cluster.trials, 1, 7 * hosts * 8);
	}
	assert_in_range(rounds, 1, 11);
}

static uint64_t seeds(void)
{
	const char *given = getenv("RW_FLEET_SEEDS");

	return given ? strtoull(given, NULL, 10) : SEEDS;
}

static void build_at_random(void)
{
	const int hosts = 3 + cluster_pick(cluster_pick(3) ? 40 : 300);
	const int rails = 1 << cluster_pick(4), storage = cluster_pick(3);
	const int networks = RW_MIN(rails, 1 << cluster_pick(4));
	const int storage_speed = cluster_pick(2) ? 100 : 400;

	cluster_build(hosts, rails + storage);
	for (int rail = 0; rail < rails; rail++)
		set_rail(rail, rail % networks, 400);
	for (int rail = rails; rail < cluster.width; rail++)
		set_rail(rail, STORAGE, storage_speed);
	if (cluster_pick(2)) {
		cluster.uplinks = 8 << cluster_pick(3);
		cluster.uplink_rate = 400;
	}
	cluster.same_rail = !cluster_pick(8);
}

static void name_place(char *text, size_t size, const char *kind, int place)
{
	rw_append(text, size, "%s h%d:p%d;", kind, place / cluster.width, place % cluster.width);
}

static void dead_and_slow_ports_are_named_and_nothing_else(void **state)
{
	for (uint64_t seed = 0; seed < seeds(); seed++) {
		char expected[200] = "";
		const char *found;
		int ports, dead, slow;

		cluster_seed(seed);
		build_at_random();
		found = problems();
		if (*found)
			fail_msg("seed %lu, healthy: %s", seed, found);

		/* A rail keeps two sound ports, or nothing could tell which end is at fault. */
		ports = cluster.hosts * cluster.width;
		if (cluster.hosts < 5)
			continue;
		dead = cluster_pick(ports);
		slow = (dead + 1 + cluster_pick(ports - 1)) % ports;
		cluster.ports[dead].network = DEAD;
		limit(&cluster.ports[slow],
		      cluster.ports[slow].sends * (float)(1 + cluster_pick(50)) / 100);
		name_place(expected, sizeof(expected), dead < slow ? "dead-port" : "slow-port",
			   RW_MIN(dead, slow));
		name_place(expected, sizeof(expected), dead < slow ? "slow-port" : "dead-port",
			   RW_MAX(dead, slow));
		found = problems();
		if (strcmp(found, expected) != 0)
			fail_msg("seed %lu: %s, not %s", seed, found, expected);
		if (cluster.hosts > 8 &&
		    cluster.rounds > (cluster.uplinks ? MOST_ROUNDS : 16) + cluster.width)
			fail_msg("seed %lu: %d rounds", seed, cluster.rounds);
	}
}

static void ports_in_the_wrong_place_are_never_excused(void **state)
{
	for (uint64_t seed = 0; seed < seeds(); seed++) {
		char expected[200] = "";
		const char *found;
		int place, other, leaf;

		cluster_seed(seed);
		do
			build_at_random();
		while (cluster.hosts < 5);
		cluster.same_rail = false;
		leaf = 2 + cluster_pick((cluster.hosts - 1) / 2 - 1);
		place = cluster_pick((cluster.hosts - leaf + 1) * cluster.width);
		other = cluster.ports[cluster_pick(cluster.width)].network;
		if (other != cluster.ports[place].network) {
			cluster.ports[place].network = other;
			name_place(expected, sizeof(expected), "wrong-network", place);
		} else {
			for (int i = 0; i < leaf; i++)
				cluster.ports[place + i * cluster.width].network = STORAGE + 1;
			name_place(expected, sizeof(expected), "cut-off", place);
		}
		found = problems();
		if (strcmp(found, expected) != 0)
			fail_msg("seed %lu: %s, not %s", seed, found, expected);
	}
}

static void hundreds_of_faults_are_all_named_in_bounded_rounds(void **state)
{
	static char expected[1 << 16];

	cluster_build(2048, 8);
	cluster.uplinks = 16;
	cluster.uplink_rate = 400;
	for (int place = 0; place < 2048 * 8; place += 1 + cluster_pick(80)) {
		if (cluster_pick(2))
			cluster.ports[place].network = DEAD;
		else
			limit(&cluster.ports[place], 100);
		name_place(expected, sizeof(expected),
			   cluster.ports[place].network ? "dead-port" : "slow-port", place);
	}
	assert_string_equal(problems(), expected);
	assert_in_range(cluster.rounds, 1, MOST_ROUNDS + cluster.width);
}

static void small_cluster_gets_every_pair_and_a_large_one_on_request(void **state)
{
	cluster_build(8, 4);
	assert_string_equal(cluster_run(), "");
	assert_int_equal(cluster.trials, 32 * 28);
	cluster_build(20, 4);
	cluster.every_pair = true;
	assert_string_equal(cluster_run(), "");
	assert_int_equal(cluster.trials, 80 * 76);
	cluster.same_rail = true;
	assert_string_equal(cluster_run(), "");
	assert_int_equal(cluster.trials, 80 * 19);
}

static void slow_port_shows_between_two_hosts(void **state)
{
	cluster_build(2, 2);
	limit(cluster_port(1, 1), 100);
	assert_string_equal(cluster_run(), "slow-port h1:p1;");
	expect_text("its cable");

	isolate_rails();
	limit(cluster_port(1, 1), 100);
	assert_string_equal(problems(), "slow-port h0:p1;slow-port h1:p1;");
}

static void port_that_is_bad_in_one_direction_is_named(void **state)
{
	for_each_size(hosts) {
		cluster_build(hosts, 2);
		cluster_port(1, 0)->takes = 50;
		cluster_port(4, 1)->takes = 0;
		assert_string_equal(cluster_run(), "slow-port h1:p0;dead-port h4:p1;");
		expect_text("no port reaches it");
	}
}

static void set_pair(int from, int to, float rate)
{
	cluster.ports[from].odd_peer = to;
	cluster.ports[from].odd_rate = rate;
}

static void trouble_between_two_good_ports_is_a_pair(void **state)
{
	cluster_build(3, 2);
	set_pair(0, 3, RW_UNREACHABLE);
	set_pair(3, 0, RW_UNREACHABLE);
	set_pair(4, 1, 100);
	assert_string_equal(cluster_run(), "unreachable-pair h0:p0>h1:p1;slow-pair h2:p0>h0:p1;");
}

static void slow_port_that_also_times_out_is_named_once(void **state)
{
	cluster_build(3, 2);
	limit(&cluster.ports[3], 10);
	set_pair(0, 3, RW_UNREACHABLE);
	assert_string_equal(cluster_run(), "slow-port h1:p1;");
}

static void port_with_no_route_to_other_rails_is_named_once(void **state)
{
	for_each_size(hosts) {
		const char *found;

		cluster_build(hosts, 8);
		cluster_port(4, 3)->unrouted = true;
		found = cluster_run();
		assert_memory_equal(found, "unreachable-pair h4:p3>",
				    strlen("unreachable-pair h4:p3>"));
		assert_string_equal(strchr(found, ';'), ";");
	}
}

static void storage_network_is_a_note_and_hides_no_fault(void **state)
{
	for_each_size(hosts) {
		build_hgx(hosts);
		assert_string_equal(cluster_run(), "note separate-networks;");
		expect_text("p6, p7 at 400 Gbit/s; p8, p9 at 100 Gbit/s");
		cluster_port(1, 9)->network = DEAD;
		limit(cluster_port(2, 8), 40);
		cluster_port(3, 0)->network = STORAGE;
		assert_string_equal(problems(),
				    "dead-port h1:p9;slow-port h2:p8;wrong-network h3:p0;");
	}
}

static void isolated_rails_are_a_note_and_hide_no_fault(void **state)
{
	for_each_size(hosts) {
		cluster_build(hosts, 3);
		isolate_rails();
		cluster_port(1, 0)->absent = true;
		cluster_port(2, 2)->network = DEAD;
		assert_string_equal(cluster_run(),
				    "missing-port h1:p0;dead-port h2:p2;note isolated-rails;");
	}
}

static void swapped_cables_are_named(void **state)
{
	for_each_size(hosts) {
		cluster_build(hosts, 8);
		isolate_rails();
		cluster_port(0, 2)->network = 6;
		cluster_port(0, 6)->network = 2;
		assert_string_equal(problems(), "wrong-network h0:p2;wrong-network h0:p6;");
	}
}

static void host_that_names_or_orders_its_ports_otherwise_is_no_outlier(void **state)
{
	for_each_size(hosts) {
		cluster_build(hosts, 2);
		isolate_rails();
		strcpy(cluster_port(0, 1)->offer.name, "q7");
		for (int host = 1; host <= 2; host++) {
			strcpy(cluster_port(host, 0)->offer.name, "p1");
			strcpy(cluster_port(host, 1)->offer.name, "p0");
		}
		cluster_port(2, 0)->network = 1;
		cluster_port(2, 1)->network = 0;
		assert_string_equal(cluster_run(), "note isolated-rails;");
	}
}

static void leaf_that_is_cut_off_is_one_problem(void **state)
{
	for (int stride = 1; stride <= 7; stride += 6) {
		build_hgx(512);
		for (int i = 0; i < LEAF_HOSTS; i++)
			cluster_port(64 + i * stride, 3)->network = 3;
		assert_string_equal(problems(), "cut-off h64:p3;");
	}
	cluster_build(4, 2);
	isolate_rails();
	cluster_port(2, 1)->network = cluster_port(3, 1)->network = 7;
	assert_string_equal(problems(), "cut-off h2:p1;");
}

static void two_halves_that_do_not_meet_are_a_problem(void **state)
{
	for_each_size(hosts) {
		char expected[40];

		cluster_build(hosts, 4);
		for (int place = hosts * 2; place < hosts * 4; place++)
			cluster.ports[place].network = 1;
		snprintf(expected, sizeof(expected), "cut-off h%d:p0;", hosts / 2);
		assert_string_equal(cluster_run(), expected);
	}
}

static void rail_that_is_cut_off_is_not_taken_for_storage(void **state)
{
	for_each_size(hosts) {
		build_hgx(hosts);
		set_rail(3, 3, 400);
		assert_string_equal(cluster_run(), "cut-off :p3;note separate-networks;");
		build_hgx(hosts);
		set_rail(8, STORAGE, 400);
		set_rail(9, STORAGE, 400);
		assert_string_equal(cluster_run(), "note separate-networks;");
	}
}

static void ports_of_another_link_layer_are_named_as_that(void **state)
{
	cluster_build(4, 1);
	for (int host = 0; host < 4; host++)
		strcpy(cluster_port(host, 0)->offer.link_layer, "InfiniBand");
	strcpy(cluster_port(2, 0)->offer.link_layer, "Ethernet");
	cluster_port(2, 0)->network = 1;
	assert_string_equal(cluster_run(), "dead-port h2:p0;");
	expect_text("Ethernet here and InfiniBand there");
}

/* Each host's first port is cabled to the next host's second. */
static void build_ring(int hosts)
{
	cluster_build(hosts, 2);
	for (int host = 0; host < hosts; host++)
		cluster_port(host, 0)->network = cluster_port((host + 1) % hosts, 1)->network =
			host;
}

/* F9 and F48. */
static void hosts_with_no_switch_need_a_cable_between_every_two(void **state)
{
	build_ring(3);
	assert_string_equal(cluster_run(), "note switchless;");
	build_ring(4);
	assert_string_equal(problems(),
			    "unreachable-pair h0:p0>h2:p0;unreachable-pair h1:p0>h3:p0;");
}

static void host_with_a_port_to_spare_is_no_outlier(void **state)
{
	for_each_size(hosts) {
		cluster_build(hosts, 3);
		for (int host = 0; host < hosts; host++)
			cluster_port(host, 0)->absent = host != 2;
		assert_string_equal(cluster_run(), "");
		cluster.same_rail = true;
		assert_string_equal(cluster_run(), "note untested h2:p0;");
	}
}

static void fabric_where_nothing_connects_gets_one_line(void **state)
{
	for_each_size(hosts) {
		cluster_build(hosts, 2);
		limit_all(RW_UNREACHABLE);
		assert_string_equal(cluster_run(), "no-connection;");
	}
}

static void hosts_of_two_speeds_are_no_fault_and_hide_none(void **state)
{
	for_each_size(hosts) {
		cluster_build(hosts, 2);
		for (int place = 0; place < hosts * 2; place++)
			cluster_set_speed(&cluster.ports[place], place / 2 % 2 ? 100 : 400);
		assert_string_equal(cluster_run(), "note mixed-speeds;");
		limit(cluster_port(2, 0), 95);
		limit(cluster_port(3, 1), 40);
		assert_string_equal(problems(), "slow-port h2:p0;slow-port h3:p1;");
	}
}

static void link_that_trained_down_is_named(void **state)
{
	for (int hosts = 2; hosts < 100; hosts *= 4) {
		cluster_build(hosts, 2);
		cluster_set_speed(cluster_port(1, 1), 200);
		assert_string_equal(cluster_run(), "slow-port h1:p1;");
		expect_text("it reports 200 Gbit/s, where most ports of its rail report 400");
	}
}

static void link_that_trained_down_is_named_on_a_host_with_no_other(void **state)
{
	for_each_size(hosts) {
		cluster_build(hosts, 1);
		cluster_set_speed(cluster_port(5, 0), 100);
		assert_string_equal(cluster_run(), "slow-port h5:p0;");
		build_hgx(hosts);
		set_rail(9, STORAGE, 200);
		cluster_set_speed(cluster_port(5, 9), 50);
		assert_string_equal(problems(), "slow-port h5:p9;");
	}
}

static void links_that_trained_down_are_named_beside_faster_ones_however_many(void **state)
{
	for (int isolated = 0; isolated < 2; isolated++) {
		cluster_build(8, 2);
		if (isolated)
			isolate_rails();
		cluster_set_speed(cluster_port(6, 0), 100);
		cluster_set_speed(cluster_port(7, 0), 100);
		assert_string_equal(problems(), "slow-port h6:p0;slow-port h7:p0;");
	}
}

/* The old hosts' ports have the new hosts' storage speed, or only their storage is slower. */
static void older_hosts_are_no_fault_however_few(void **state)
{
	static const struct {
		int storage, old_rails, old_storage;
	} kinds[] = { { 200, 200, 100 }, { 400, 400, 200 } };

	for (int old = 1; old <= 4; old++) {
		for (size_t kind = 0; kind < RW_ARRAY_SIZE(kinds); kind++) {
			build_hgx(8);
			set_rail(8, STORAGE, kinds[kind].storage);
			set_rail(9, STORAGE, kinds[kind].storage);
			for (int place = 0; place < old * 10; place++)
				cluster_set_speed(&cluster.ports[place],
						  place % 10 < 8 ? kinds[kind].old_rails
								 : kinds[kind].old_storage);
			assert_string_equal(cluster_run(),
					    "note separate-networks;note mixed-speeds;");
		}
	}
	cluster_build(2, 1);
	cluster_set_speed(cluster_port(1, 0), 100);
	assert_string_equal(cluster_run(), "note mixed-speeds;");
}

static void limit_rail(int rail, float most)
{
	for (int host = 0; host < cluster.hosts; host++)
		limit(cluster_port(host, rail), most);
}

static void network_that_delivers_less_is_judged_by_itself(void **state)
{
	for (int hosts = 3; hosts < 100; hosts *= 3) {
		cluster_build(hosts, 5);
		set_rail(4, STORAGE, 400);
		limit_rail(4, 210);
		assert_string_equal(cluster_run(), "note separate-networks;note slow-network;");
		expect_text("in the network of p4 reach 2");
		limit(cluster_port(1, 4), 60);
		assert_string_equal(problems(), "slow-port h1:p4;");
		limit_rail(4, 60);
		assert_string_equal(problems(), "slow-fabric;");
		expect_text("in the network of p4 typically");
	}
}

static void isolated_rail_that_delivers_less_is_told_of(void **state)
{
	for_each_size(hosts) {
		cluster_build(hosts, 4);
		isolate_rails();
		limit_rail(2, 210);
		assert_string_equal(cluster_run(), "note isolated-rails;note slow-network;");
		expect_text("in the network of p2 reach");
	}
}

static void slow_cable_shows_among_hosts_with_no_switch(void **state)
{
	build_ring(3);
	limit(cluster_port(0, 0), 210);
	assert_string_equal(problems(), "slow-port h0:p0;slow-port h1:p1;");
}

static void port_on_a_network_that_no_other_host_has_is_not_dead(void **state)
{
	for_each_size(hosts) {
		cluster_build(hosts, 3);
		set_rail(2, STORAGE, 100);
		for (int host = 0; host < hosts; host++)
			cluster_port(host, 2)->absent = host != 3;
		assert_string_equal(cluster_run(), "note untested h3:p2;");
		cluster_port(3, 2)->network = 0;
		cluster_port(3, 2)->takes = 0;
		assert_string_equal(cluster_run(), "dead-port h3:p2;");
	}
}

static void narrow_pcie_link_is_blamed_only_where_it_is_the_limit(void **state)
{
	cluster_build(4, 2);
	limit(cluster_port(1, 1), 110);
	cluster_port(1, 1)->offer.pcie = 126000;
	assert_string_equal(cluster_run(), "slow-port h1:p1;");
	expect_text("PCIe link allows it only 126");
	cluster_port(1, 1)->offer.pcie = 504000;
	assert_string_equal(cluster_run(), "slow-port h1:p1;");
	assert_null(strstr(cluster.text, "PCIe"));

	limit_all(110);
	assert_string_equal(cluster_run(), "slow-fabric;");
	for (int place = 0; place < 8; place++)
		cluster.ports[place].offer.pcie = 126000;
	assert_string_equal(cluster_run(), "");
}

/* F43 */
static void fabric_that_is_slow_all_over_is_a_problem_unless_the_test_was_the_limit(void **state)
{
	for_each_size(hosts) {
		cluster_build(hosts, 2);
		cluster.noise = 0;
		limit_all(13);
		assert_string_equal(cluster_run(), "slow-fabric;");
		expect_text("deliver 13, under a third of the 400");

		cluster.window = 8 * RW_KIB;
		assert_string_equal(cluster_run(), "note cpu-limit;");
		expect_text("too little in flight");

		cluster.window = RW_MIB;
		for (int place = 0; place < hosts * 2; place++)
			cluster.ports[place].starved = true;
		assert_string_equal(cluster_run(), "note cpu-limit;");
		expect_text("own CPU was the limit");
	}
}

static void port_that_waited_for_the_cpu_is_not_blamed(void **state)
{
	cluster_build(4, 2);
	limit(cluster_port(1, 1), 100);
	cluster_port(1, 1)->starved = true;
	assert_string_equal(cluster_run(), "note cpu-limit h1:p1;");
}

static void crowded_uplinks_blame_no_port_and_hide_none(void **state)
{
	cluster_build(512, 4);
	cluster.uplinks = 4;
	cluster.uplink_rate = 400;
	assert_string_equal(cluster_run(), "note shared-limit;");
	expect_text("A pair alone gets 3");
	limit(cluster_port(77, 1), 100);
	assert_string_equal(problems(), "slow-port h77:p1;");
}

static void leaf_with_one_uplink_left_is_a_note(void **state)
{
	cluster_build(512, 4);
	cluster.uplinks = 1;
	cluster.uplink_rate = 400;
	cluster.thin_leaf = 2;
	assert_string_equal(problems(), "");
	assert_non_null(strstr(cluster_run(), "note shared-limit;"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dead_and_slow_port_take_as_many_rounds_among_16384_as_among_128),
		cmocka_unit_test(dead_and_slow_ports_are_named_and_nothing_else),
		cmocka_unit_test(ports_in_the_wrong_place_are_never_excused),
		cmocka_unit_test(hundreds_of_faults_are_all_named_in_bounded_rounds),
		cmocka_unit_test(small_cluster_gets_every_pair_and_a_large_one_on_request),
		cmocka_unit_test(slow_port_shows_between_two_hosts),
		cmocka_unit_test(port_that_is_bad_in_one_direction_is_named),
		cmocka_unit_test(trouble_between_two_good_ports_is_a_pair),
		cmocka_unit_test(slow_port_that_also_times_out_is_named_once),
		cmocka_unit_test(port_with_no_route_to_other_rails_is_named_once),
		cmocka_unit_test(storage_network_is_a_note_and_hides_no_fault),
		cmocka_unit_test(isolated_rails_are_a_note_and_hide_no_fault),
		cmocka_unit_test(swapped_cables_are_named),
		cmocka_unit_test(host_that_names_or_orders_its_ports_otherwise_is_no_outlier),
		cmocka_unit_test(leaf_that_is_cut_off_is_one_problem),
		cmocka_unit_test(two_halves_that_do_not_meet_are_a_problem),
		cmocka_unit_test(rail_that_is_cut_off_is_not_taken_for_storage),
		cmocka_unit_test(ports_of_another_link_layer_are_named_as_that),
		cmocka_unit_test(hosts_with_no_switch_need_a_cable_between_every_two),
		cmocka_unit_test(host_with_a_port_to_spare_is_no_outlier),
		cmocka_unit_test(fabric_where_nothing_connects_gets_one_line),
		cmocka_unit_test(hosts_of_two_speeds_are_no_fault_and_hide_none),
		cmocka_unit_test(link_that_trained_down_is_named),
		cmocka_unit_test(link_that_trained_down_is_named_on_a_host_with_no_other),
		cmocka_unit_test(links_that_trained_down_are_named_beside_faster_ones_however_many),
		cmocka_unit_test(older_hosts_are_no_fault_however_few),
		cmocka_unit_test(network_that_delivers_less_is_judged_by_itself),
		cmocka_unit_test(isolated_rail_that_delivers_less_is_told_of),
		cmocka_unit_test(slow_cable_shows_among_hosts_with_no_switch),
		cmocka_unit_test(port_on_a_network_that_no_other_host_has_is_not_dead),
		cmocka_unit_test(narrow_pcie_link_is_blamed_only_where_it_is_the_limit),
		cmocka_unit_test(
			fabric_that_is_slow_all_over_is_a_problem_unless_the_test_was_the_limit),
		cmocka_unit_test(port_that_waited_for_the_cpu_is_not_blamed),
		cmocka_unit_test(crowded_uplinks_blame_no_port_and_hide_none),
		cmocka_unit_test(leaf_with_one_uplink_left_is_a_note),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
