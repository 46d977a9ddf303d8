/* Ports, events, topology and control memory, on the simulated fabric. */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/candidate.h"
#include "device/device.h"
#include "dl/hwloc.h"
#include "memory/slab.h"
#include "support/fabric.h"
#include "unit/unit.h"

#define HOST "fabric 1\nhost a\n"

static struct fabric *fabric;
static struct rw_why why;

static void open_ports(const char *text)
{
	fabric = fabric_start(text);
	assert_non_null(fabric);
	if (rw_ports_open(&why))
		fail_msg("%s", why.text);
}

static int set_up(void **state)
{
	configure(NULL);
	return 0;
}

static int tear_down(void **state)
{
	struct rw_sim_counters left = { 0 };

	rw_topology_unload();
	rw_library_restore(&rw_hwloc_library);
	rw_ports_close();
	fabric_sim()->counters(NULL, &left);
	return fabric_stop(fabric) || left.live_contexts || left.live_pds || left.live_mrs ? -1 : 0;
}

static void fault(const char *text)
{
	assert_int_equal(fabric_sim()->fault(text), 0);
}

static struct rw_port_status status_of(unsigned port)
{
	struct rw_port_status status;

	rw_port_query(rw_port_at(port), &status);
	return status;
}

static struct rw_event next_event(struct rw_nic *nic)
{
	struct rw_event event;

	assert_int_equal(poll(&(struct pollfd){ nic->context->async_fd, POLLIN, 0 }, 1, 60000), 1);
	assert_int_equal(rw_nic_next_event(nic, &event), 0);
	return event;
}

static void expect_address_is_followed(void)
{
	open_ports(HOST "nic mlx5_0 ip=192.0.2.1/24\n");
	assert_int_equal(status_of(0).gids[0].index, 3);

	fault("unaddress a:mlx5_0");
	assert_false(status_of(0).up);
	fault("address a:mlx5_0 gid_shift=1");
	assert_true(status_of(0).up);
	assert_int_equal(status_of(0).gids[0].index, 4);
	assert_int_equal(status_of(0).gids[0].roce_version, 2);
}

static void an_address_that_goes_is_not_replaced_by_a_link_local_one(void **state)
{
	expect_address_is_followed();
	assert_int_equal(warnings(""), 0);
}

static void an_address_is_followed_from_the_index_that_was_asked_for(void **state)
{
	configure("NCCL_IB_GID_INDEX=3");
	expect_address_is_followed();
	assert_int_equal(warnings("GID 3 of mlx5_0:1 has changed|Using GID 4"), 1);
}

static void other_addresses_are_one_for_each_further_subnet(void **state)
{
	char text[RW_GID_TEXT_BYTES];
	struct rw_port_status status;

	open_ports(HOST "nic mlx5_0 ip=2001:db8::1/64,192.0.2.1/24,192.0.2.2/24,198.51.100.1/24\n");
	status = status_of(0);
	assert_int_equal(status.gid_count, 3);
	assert_string_equal(rw_gid_text(&status.gids[0], text), "192.0.2.1/v2");
	assert_string_equal(rw_gid_text(&status.gids[1], text), "198.51.100.1/v2");
	assert_string_equal(rw_gid_text(&status.gids[2], text), "2001:db8::1/v2");
	assert_false(rw_gids_compatible(&status.gids[0], &status.gids[2]));

	assert_false(rw_gids_share_subnet(&status.gids[0], &status.gids[1]));
	configure("NCCL_IB_SUBNET_PREFIX_LEN=5");
	assert_true(rw_gids_share_subnet(&status.gids[0], &status.gids[1]));
	configure("NCCL_IB_ADDR_RANGE=192.0.2.0/24");
	assert_int_equal(status_of(0).gid_count, 1);
}

static void events_name_their_ports_and_a_new_lid_is_seen(void **state)
{
	struct rw_event event;
	struct rw_nic *nic;

	open_ports(HOST "nic first profile=connectx-ib\nnic dual profile=connectx-ib ports=2\n");
	nic = rw_port_at(1)->nic;
	assert_int_equal(rw_nic_count(), 2);
	assert_int_equal(rw_nic_next_event(nic, &event), -EAGAIN);

	fault("lid a:dual:2 77");
	event = next_event(nic);
	assert_int_equal(event.kind, RW_EVENT_PORT_CHANGED);
	assert_int_equal(event.ports, 4);
	assert_int_equal(status_of(2).lid, 77);

	fault("event a:dual 99");
	assert_int_equal(next_event(nic).kind, RW_EVENT_OTHER);
	fault("down a:dual:1");
	assert_int_equal(next_event(nic).kind, RW_EVENT_PORT_DOWN);
	assert_false(status_of(1).up);
	assert_true(rw_nic_responds(nic));

	fault("fatal a:dual");
	event = next_event(nic);
	assert_string_equal(event.name, "IBV_EVENT_DEVICE_FATAL");
	assert_int_equal(event.ports, 6);
	assert_true(nic->dead);
	assert_false(status_of(2).up);
}

static uint64_t queries_to_read(unsigned port, bool up)
{
	struct rw_sim_counters before, after;

	fabric_sim()->counters(NULL, &before);
	assert_int_equal(status_of(port).up, up);
	fabric_sim()->counters(NULL, &after);
	return after.queries - before.queries;
}

static void a_port_that_sysfs_shows_as_down_is_not_queried(void **state)
{
	char path[PATH_MAX];

	open_ports(HOST "nic mlx5_0\n");
	fault("down a:mlx5_0");
	assert_int_equal(queries_to_read(0, false), 0);
	assert_true(rw_port_has_no_carrier(rw_port_at(0)));
	fault("up a:mlx5_0");
	assert_false(rw_port_has_no_carrier(rw_port_at(0)));
	assert_true(queries_to_read(0, true));

	fault("down a:mlx5_0");
	snprintf(path, sizeof(path), "%s/hosts/0/sys/class/infiniband/mlx5_0/ports/1/state",
		 getenv("RAILWEAVE_SIM_DIR"));
	assert_int_equal(unlink(path), 0);
	assert_true(queries_to_read(0, false));
	fault("up a:mlx5_0");
	assert_int_equal(unlink(path), 0);
	assert_true(queries_to_read(0, true));
}

static void speeds_and_bonds_are_read(void **state)
{
	configure("NCCL_IB_QUERY_PORT_SPEED=0", "NCCL_IB_HCA=xdr,fdr,lag");
	open_ports(HOST "nic xdr profile=connectx-ib rate=800G\nnic fdr profile=connectx-ib "
			"rate=56G\nnic lag rate=100G bond=4\n");
	assert_int_equal(rw_port_at(0)->initial.speed, 800000);
	assert_int_equal(rw_port_at(1)->initial.speed, 56000);
	assert_int_equal(rw_port_at(1)->bond_members, 1);
	assert_int_equal(rw_port_at(2)->bond_members, 4);
	assert_true(rw_port_at(0)->adaptive_routing && !rw_port_at(2)->adaptive_routing);
}

static void opening_again_follows_the_new_settings(void **state)
{
	open_ports(HOST "nic mlx5_{n} count=3\n");
	rw_ports_close();
	configure("NCCL_IB_HCA=mlx5_2::0:16384", "NCCL_IB_ADAPTIVE_ROUTING=1");
	assert_int_equal(rw_ports_open(&why), 0);
	assert_int_equal(rw_port_count(), 1);
	assert_true(rw_port_at(0)->adaptive_routing);
	assert_int_equal(rw_left_out_count(), 2);
	assert_int_equal(rw_left_out_at(1)->kind, RW_LEFT_OUT_SETTING);
	assert_int_equal(rw_devices_open_for(12, NULL, &why), -EINVAL);
	assert_holds(why.text, "plane 16384|below 16384");
}

/* cards: a character for each, '9' for a ConnectX-9. The result is "rail:plane" for each port. */
static const char *rails_of(const char *cards, unsigned functions, int policy,
			    void (*adjust)(struct rw_candidate *candidates))
{
	static struct rw_nic new = { .limits = { .fw_ver = "82.48.1000", .vendor_id = 0x02c9 } };
	static struct rw_nic old = { .limits = { .fw_ver = "40.48.1000", .vendor_id = 0x02c9 } };
	static struct rw_candidate candidates[RW_NCCL_MAX_PORTS];
	static char text[256];
	unsigned count = (unsigned)strlen(cards) * functions;

	for (unsigned i = 0; i < count; i++)
		candidates[i] = (struct rw_candidate){
			.port = { .nic = cards[i / functions] == '9' ? &new : &old,
				  .pci = rw_pci_make(0, i / functions, 0, i % functions),
				  .rail = -1,
				  .plane = -1 },
			.found_as = i,
		};
	if (adjust)
		adjust(candidates);
	rw_settings.rail_policy = policy;
	rw_assign_rails(candidates, count);
	text[0] = '\0';
	for (unsigned i = 0; i < count; i++)
		rw_append(text, sizeof(text), "%s%d:%d", i ? " " : "", candidates[i].port.rail,
			  candidates[i].port.plane);
	return text;
}

static void give_a_rail_and_a_plane(struct rw_candidate *candidates)
{
	candidates[0].port.rail = 3;
	candidates[1].port.plane = 7;
}

/* The expected values are what NCCL 2.32.3 for aarch64 reports for such cards. */
static void connectx_9_cards_get_nccls_rails_and_planes(void **state)
{
	static const char eight[] = "99999999", sixteen[] = "9999999999999999";
	static const struct {
		const char *cards;
		unsigned functions;
		int policy;
		const char *rails;
	} cases[] = {
		{ eight, 1, RW_RAILS_FLIP, "0:0 1:0 1:1 0:1 2:0 3:0 3:1 2:1" },
		{ eight, 1, RW_RAILS_ALTERNATE, "0:0 1:0 0:1 1:1 2:0 3:0 2:1 3:1" },
		{ eight, 1, RW_RAILS_BLOCK, "0:0 0:1 1:0 1:1 2:0 2:1 3:0 3:1" },
		{ eight, 1, RW_RAILS_NONE, "-1:-1 -1:-1 -1:-1 -1:-1 -1:-1 -1:-1 -1:-1 -1:-1" },
		{ eight, 2, RW_RAILS_FLIP,
		  "0:0 0:1 1:0 1:1 1:2 1:3 0:2 0:3 2:0 2:1 3:0 3:1 3:2 3:3 2:2 2:3" },
		{ sixteen, 1, RW_RAILS_FLIP,
		  "0:0 0:1 1:0 1:1 1:2 1:3 0:2 0:3 2:0 2:1 3:0 3:1 3:2 3:3 2:2 2:3" },
		{ sixteen, 1, RW_RAILS_ALTERNATE,
		  "0:0 1:0 0:1 1:1 0:2 1:2 0:3 1:3 2:0 3:0 2:1 3:1 2:2 3:2 2:3 3:3" },
		{ sixteen, 1, RW_RAILS_BLOCK,
		  "0:0 0:1 0:2 0:3 1:0 1:1 1:2 1:3 2:0 2:1 2:2 2:3 3:0 3:1 3:2 3:3" },
		{ "8999999998", 1, RW_RAILS_FLIP, "-1:0 0:0 1:0 1:1 0:1 2:0 3:0 3:1 2:1 -1:1" },
		{ "899998", 1, RW_RAILS_FLIP, "-1:0 -1:-1 -1:-1 -1:-1 -1:-1 -1:5" },
		{ "88", 1, RW_RAILS_FLIP, "-1:-1 -1:-1" },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++)
		assert_string_equal(
			rails_of(cases[i].cards, cases[i].functions, cases[i].policy, NULL),
			cases[i].rails);
	assert_string_equal(rails_of(eight, 1, RW_RAILS_FLIP, give_a_rail_and_a_plane),
			    "3:0 1:7 1:1 0:0 2:0 3:1 3:2 2:1");
}

#define MACHINE                                                                            \
	HOST "nic a pci=0000:20:00.0 pcie_switch=x\nnic b pci=0000:20:00.1\nnic c "        \
	     "pci=0000:30:00.0 pcie_switch=x\n"                                            \
	     "nic d pci=0000:40:00.0\nnic e pci=0000:50:00.0 numa=1\nnic f pci=none\ngpu " \
	     "pci=0000:60:00.0 pcie_switch=x\n"

static void distances_follow_cards_switches_and_numa_nodes(void **state)
{
	open_ports(MACHINE);
	assert_int_equal(rw_port_distance(rw_port_at(0), rw_port_at(1)), RW_DISTANCE_UNKNOWN);
	rw_topology_load();
	for (unsigned i = 1; i < 6; i++)
		assert_int_equal(rw_port_distance(rw_port_at(0), rw_port_at(i)),
				 RW_DISTANCE_CARD + i - 1);
	assert_int_equal(rw_gpu_distance(rw_port_at(2), rw_pci_parse("00000000:60:00.0")),
			 RW_DISTANCE_SWITCH);
	assert_int_equal(rw_gpu_distance(rw_port_at(2), RW_PCI_UNKNOWN), RW_DISTANCE_UNKNOWN);
	assert_int_equal(rw_port_at(4)->numa_node, 1);
}

static void without_hwloc_every_distance_is_unknown(void **state)
{
	open_ports(MACHINE);
	rw_library_replace(&rw_hwloc_library, NULL);
	assert_null(rw_topology_handle(&why));
	assert_holds(why.text, "libhwloc");
	assert_int_equal(rw_port_distance(rw_port_at(0), rw_port_at(2)), RW_DISTANCE_UNKNOWN);
}

static void expect_filled_with(const struct rw_block *block, size_t value)
{
	const unsigned char *bytes = block->data;

	assert_int_equal(bytes[0], value & 0xff);
	assert_int_equal(memcmp(bytes, bytes + 1, block->size - 1), 0);
}

static void blocks_are_zeroed_apart_and_share_few_registrations(void **state)
{
	static struct rw_block blocks[250];
	struct rw_slab *slab;
	struct rw_keys keys;

	open_ports(HOST "nic dual ports=2\n");
	unit_seed();
	assert_int_equal(rw_slab_create(rw_port_at(0), &slab), 0);
	assert_int_equal(rw_block_alloc(slab, RW_BLOCK_MAX_BYTES + 1, blocks), -EINVAL);
	for (int step = 0; step < 10000; step++) {
		size_t i = random() % RW_ARRAY_SIZE(blocks);

		if (blocks[i].data)
			expect_filled_with(&blocks[i], i + 1);
		rw_block_free(&blocks[i]);
		assert_int_equal(
			rw_block_alloc(slab, 1 + (random() % (32 * RW_KIB) >> i % 8), &blocks[i]),
			0);
		assert_int_equal((uintptr_t)blocks[i].data % RW_CACHE_LINE, 0);
		expect_filled_with(&blocks[i], 0);
		memset(blocks[i].data, (int)i + 1, blocks[i].size);
		assert_int_equal(rw_block_keys(&blocks[i], rw_port_at(step % 2), &keys, &why), 0);
	}
	assert_in_range(rw_nic_at(0)->live_mrs, 2, 6);
	for (size_t i = 0; i < RW_ARRAY_SIZE(blocks); i++)
		rw_block_free(&blocks[i]);
	rw_slab_destroy(slab);

	assert_int_equal(rw_slab_create(NULL, &slab), 0);
	assert_int_equal(rw_block_alloc(slab, RW_BLOCK_MAX_BYTES, blocks), 0);
	expect_filled_with(blocks, 0);
	rw_slab_destroy(slab);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(an_address_that_goes_is_not_replaced_by_a_link_local_one),
		TEST(an_address_is_followed_from_the_index_that_was_asked_for),
		TEST(other_addresses_are_one_for_each_further_subnet),
		TEST(events_name_their_ports_and_a_new_lid_is_seen),
		TEST(a_port_that_sysfs_shows_as_down_is_not_queried),
		TEST(speeds_and_bonds_are_read),
		TEST(opening_again_follows_the_new_settings),
		cmocka_unit_test_setup(connectx_9_cards_get_nccls_rails_and_planes, set_up),
		TEST(distances_follow_cards_switches_and_numa_nodes),
		TEST(without_hwloc_every_distance_is_unknown),
		TEST(blocks_are_zeroed_apart_and_share_few_registrations),
	};

	fabric_init(argv);
	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
