/* Properties, and the fused devices that each NCCL release asks for in its own way. */
#include <stdio.h>
#include <string.h>

#include "contract/contract.h"

#define NICS(n)                                                           \
	.hosts = "host h count=2\nnic mlx5_{n} count=" #n " rate=400G\n", \
	.connectx = "CONNECTX_NICS=" #n
#define TWO_CARDS                                                       \
	.hosts = "host h count=2\n"                                     \
		 "nic left{n} count=2 rate=400G pci=0000:10:00.{n}\n"   \
		 "nic right{n} count=2 rate=400G pci=0000:20:00.{n}\n", \
	.connectx = "CONNECTX_NICS=4 CONNECTX_FUNCTIONS=2"
#define NIC_SPEED 400000

static int device_count(struct end *end)
{
	int count = -1;

	check_ok(rw_net_devices(&end->net, &count));
	return count;
}

static struct nccl_props_v12 properties(struct end *end, int dev)
{
	struct nccl_props_v12 props;

	check_ok(rw_net_properties(&end->net, dev, &props));
	return props;
}

/* The structure arrives full of junk, so a field that is not written is out of range. */
static void check_ranges(const struct nccl_props_v12 *props)
{
	assert_in_range(strlen(props->name), 1, 255);
	assert_true(!props->pci_path || !strncmp(props->pci_path, "/", 1));
	assert_in_range(props->ptr_support, 1, NCCL_PTR_HOST | NCCL_PTR_CUDA | NCCL_PTR_DMABUF);
	assert_true(props->ptr_support & NCCL_PTR_HOST);
	assert_in_range(props->reg_is_global, 0, 1);
	assert_in_range(props->force_flush, 0, 1);
	assert_in_range(props->speed, 1, 100000000);
	assert_in_range(props->port, 0, 255);
	assert_true(props->latency >= 0 && props->latency < 1000);
	assert_in_range(props->max_comms, 1, INT32_MAX);
	assert_int_equal(props->max_recvs, MAX_GROUP);
	assert_int_equal(props->net_device_type, NCCL_NET_DEVICE_HOST);
	assert_int_equal(props->net_device_version, 0);
	assert_in_range(props->max_p2p_bytes, RW_GIB, NCCL_MAX_P2P_BYTES);
	assert_true(props->rail_id >= NCCL_UNDEFINED && props->plane_id >= NCCL_UNDEFINED);
}

static void check_all_devices(struct end *end)
{
	assert_in_range(device_count(end), 1, 128);
	for (int dev = 0; dev < device_count(end); dev++) {
		const struct nccl_props_v12 props = properties(end, dev);

		check_ranges(&props);
		for (int other = 0; other < dev; other++)
			assert_string_not_equal(props.name, properties(end, other).name);
	}
}

static void every_property_is_filled_in(struct end *end)
{
	check_all_devices(end);
	for (int dev = 0; dev < device_count(end); dev++) {
		assert_int_equal(properties(end, dev).vprops.ndevs, 1);
		assert_int_equal(properties(end, dev).vprops.devs[0], dev);
	}
	assert_true(end->net.abi < 7 || !end->net.table.v7->irecv_consumed);
}

static void memory_that_works_is_advertised(struct end *end)
{
	static const int needed[] = {
		[HOST_MEMORY] = NCCL_PTR_HOST,
		[GPU_PEERMEM] = NCCL_PTR_CUDA,
		[GPU_DMABUF] = NCCL_PTR_DMABUF,
	};
	const int dev = bed_device(end), support = properties(end, dev).ptr_support;

	assert_true(support & needed[bed_memory(end)]);
	if (end->sim && bed_memory(end) != GPU_PEERMEM)
		assert_false(support & NCCL_PTR_CUDA);
	prove_device(end, dev);
}

static void property_strings_stay_valid(struct end *end)
{
	const struct nccl_props_v12 first = properties(end, 0);
	char name[256], path[4096];

	snprintf(name, sizeof(name), "%s", first.name);
	snprintf(path, sizeof(path), "%s", first.pci_path);
	for (int i = 0; i < 20 && rw_net_can_fuse(&end->net); i++)
		device_fuse(end, i % 3, 2);
	properties(end, device_count(end) - 1);
	assert_string_equal(first.name, name);
	assert_string_equal(first.pci_path, path);
}

static void unknown_devices_are_refused(struct end *end)
{
	const int unknown[] = { -1, device_count(end), INT32_MAX };

	for (size_t i = 0; i < RW_ARRAY_SIZE(unknown); i++) {
		char handle[NCCL_HANDLE_BYTES];
		struct nccl_props_v12 props;
		void *listener, *comm = NULL;

		assert_true(rw_net_properties(&end->net, unknown[i], &props));
		assert_true(rw_net_listen(&end->net, unknown[i], handle, &listener));
		check_ok(rw_net_listen(&end->net, 0, handle, &listener));
		assert_true(rw_net_connect(&end->net, unknown[i], handle, &comm));
		assert_null(comm);
		check_ok(rw_net_close_listen(&end->net, listener));
	}
}

static void a_fused_device_is_appended_and_sums_its_members(struct end *end)
{
	const int members[] = { 1, 3 };
	struct nccl_props_v12 props;
	int dev = -1;

	check_ok(rw_net_fuse(&end->net, members, 2, &dev));
	assert_int_equal(dev, 4);
	assert_int_equal(device_count(end), 5);
	props = properties(end, dev);
	assert_int_equal(props.speed, 2 * NIC_SPEED);
	assert_int_equal(props.vprops.ndevs, 2);
	assert_memory_equal(props.vprops.devs, members, sizeof(members));
	check_all_devices(end);
	prove_device(end, dev);
	prove_device(end, members[1]);
}

/* NCCL 2.24 to 2.26 drop every physical device once there is a virtual one. */
static void a_group_of_one_is_appended_too(struct end *end)
{
	device_fuse(end, 0, 2);
	for (int member = 2; member < 4; member++) {
		const int dev = device_fuse(end, member, 1);

		assert_int_equal(dev, 3 + member);
		assert_int_equal(device_count(end), dev + 1);
		assert_int_equal(properties(end, dev).speed, NIC_SPEED);
		assert_int_equal(properties(end, dev).vprops.devs[0], member);
		prove_device(end, dev);
	}
}

static uint64_t bytes_through(struct end *end, int nic)
{
	struct rw_sim_counters counters;
	char port[32];

	snprintf(port, sizeof(port), "h%d:mlx5_%d", end->rank, nic);
	counters = sim_count(end, port);
	return counters.bytes_sent + counters.bytes_received;
}

static bool every_member_carried_data(struct end *end, int members, const uint64_t *before)
{
	for (int nic = 0; nic < members; nic++) {
		if (bytes_through(end, nic) - before[nic] < 32 * RW_KIB)
			return false;
	}
	return true;
}

static void use_every_member(struct end *end, int members)
{
	const struct traffic traffic = { .slot = RW_MIB, .least = RW_MIB, .depth = 4 };
	struct side side = side_open(end, members > 1 ? device_fuse(end, 0, members) : 0);
	uint64_t before[NCCL_MAX_MEMBERS_V12];

	for (int nic = 0; nic < members; nic++)
		before[nic] = bytes_through(end, nic);
	barrier(end);

	/* A path may open after the connection does. */
	for (bool mine = false, theirs = false; !(mine && theirs);) {
		exchange(&side, &traffic, 8);
		mine = every_member_carried_data(end, members, before);
		tell(end, side.peer, &mine, sizeof(mine));
		hear(end, side.peer, &theirs, sizeof(theirs));
	}
	side_close(&side);
}

static void ends_may_fuse_different_numbers_of_ports(struct end *end)
{
	static const int members[][2] = { { 1, 2 }, { 3, 2 }, { 4, 1 }, { 3, 4 } };

	for (size_t i = 0; i < RW_ARRAY_SIZE(members); i++)
		use_every_member(end, members[i][end->rank]);
}

static void the_largest_group_works(struct end *end)
{
	use_every_member(end, end->net.abi == 12 ? NCCL_MAX_MEMBERS_V12 : NCCL_MAX_MEMBERS_V9);
}

/* NCCL 2.28.3 takes earlier virtual devices for physical ones. It goes on after an error. */
static void fusing_a_fused_device_works_or_is_refused(struct end *end)
{
	const int groups[][2] = { { 4, 2 }, { 0, 4 } };

	assert_int_equal(device_fuse(end, 0, 2), 4);
	for (size_t i = 0; i < RW_ARRAY_SIZE(groups); i++) {
		const int count = device_count(end);
		int dev = 4;
		const bool refused = rw_net_fuse(&end->net, groups[i], 2, &dev);

		assert_int_equal(device_count(end), count + !refused);
		prove_device(end, refused ? 4 : dev);
	}
}

static void bad_groups_are_refused(struct end *end)
{
	const int members[] = { 0, 4, -1 };
	int dev;

	assert_true(rw_net_fuse(&end->net, members, 0, &dev));
	assert_true(rw_net_fuse(&end->net, members, 2, &dev));
	assert_true(rw_net_fuse(&end->net, members + 2, 1, &dev));
	assert_int_equal(device_count(end), 4);
}

/* NCCL 2.24 and 2.25 call init again, and remember the virtual devices. */
static void fused_devices_outlive_a_second_init(struct end *end)
{
	const int dev = device_fuse(end, 0, 2);

	check_ok(rw_net_init(&end->net));
	assert_int_equal(device_count(end), 5);
	prove_device(end, dev);
}

/* NCCL 2.28.3, and any that has unloaded the plugin, count and fuse afresh. */
static void fused_devices_are_not_counted_as_physical_ones(struct end *end)
{
	struct rw_net second = end->net;
	const char *name = properties(end, device_fuse(end, 0, 2)).name;

	check_ok(rw_net_init(&second));
	check_ok(rw_net_finalize(&second));
	assert_int_equal(device_count(end), 5);
	check_ok(rw_net_finalize(&end->net));
	check_ok(rw_net_init(&end->net));
	assert_int_equal(device_count(end), 4);
	assert_int_equal(device_fuse(end, 2, 2), 4);
	assert_int_equal(device_count(end), 5);
	assert_string_equal(properties(end, 4).name, "mlx5_2+mlx5_3");
	assert_string_equal(name, "mlx5_0+mlx5_1");
	prove_device(end, 4);
}

static void restart(struct end *end)
{
	check_ok(rw_net_finalize(&end->net));
	check_ok(rw_net_init(&end->net));
}

static void expect_same_properties(struct end *end, int dev, const struct nccl_props_v12 *before)
{
	const struct nccl_props_v12 now = properties(end, dev);

	assert_string_equal(now.name, before->name);
	assert_string_equal(now.pci_path, before->pci_path);
	assert_int_equal(now.guid, before->guid);
	assert_int_equal(now.ptr_support, before->ptr_support);
	assert_int_equal(now.speed, before->speed);
	assert_int_equal(now.port, before->port);
	assert_int_equal(now.vprops.ndevs, before->vprops.ndevs);
	assert_memory_equal(now.vprops.devs, before->vprops.devs, now.vprops.ndevs * sizeof(int));
}

/* From 2.28.7, an NCCL that keeps the plugin loaded neither counts nor fuses again. */
static void fused_devices_outlive_the_last_finalize(struct end *end)
{
	struct nccl_props_v12 before[6];

	device_fuse(end, 0, 2);
	device_fuse(end, 2, 2);
	for (int dev = 0; dev < 6; dev++)
		before[dev] = properties(end, dev);
	for (int round = 0; round < 2; round++) {
		restart(end);
		for (int dev = 0; dev < 6; dev++)
			expect_same_properties(end, dev, &before[dev]);
		assert_int_equal(device_count(end), 6);
		prove_device(end, 4 + round);
	}
}

static void a_port_that_is_down_at_a_later_init_is_still_offered(struct end *end)
{
	const struct traffic traffic = { .slot = RW_MIB, .least = RW_MIB, .depth = 4 };
	struct nccl_props_v12 before[4];
	struct side side;

	for (int dev = 0; dev < 4; dev++)
		before[dev] = properties(end, dev);
	give_fault(end, "down h%d:mlx5_1", end->rank);
	restart(end);
	assert_true(sim_count(end, "*").faults_fired);
	assert_int_equal(device_count(end), 4);
	for (int dev = 0; dev < 4; dev++)
		expect_same_properties(end, dev, &before[dev]);

	give_fault(end, "up h%d:mlx5_1", end->rank);
	barrier(end);
	side = side_open(end, 1);
	for (bool mine = false, theirs = false; !(mine && theirs);) {
		exchange(&side, &traffic, 8);
		mine = bytes_through(end, 1) >= RW_MIB;
		tell(end, side.peer, &mine, sizeof(mine));
		hear(end, side.peer, &theirs, sizeof(theirs));
	}
	side_close(&side);
}

static void the_plugin_fuses_a_card_when_nccl_cannot(struct end *end)
{
	assert_int_equal(device_count(end), 2);
	check_all_devices(end);
	for (int dev = 0; dev < 2; dev++) {
		assert_int_equal(properties(end, dev).speed, 2 * NIC_SPEED);
		prove_device(end, dev);
	}
}

#define FUSING .oldest_abi = 9, NICS(4)
#define RESTARTING .oldest_abi = 11, NICS(4)

const struct contract_case device_cases[] = {
	CONTRACT_CASE(every_property_is_filled_in, .ends = 1),
	CONTRACT_CASE(memory_that_works_is_advertised, MOVES_DATA),
	CONTRACT_CASE(property_strings_stay_valid, .ends = 1, NICS(4)),
	CONTRACT_CASE(unknown_devices_are_refused, MAY_WARN, .ends = 1,
		      .beyond_nccl = "reads outside its table for a negative index"),
	CONTRACT_CASE(a_fused_device_is_appended_and_sums_its_members, FUSING),
	CONTRACT_CASE(a_group_of_one_is_appended_too, FUSING),
	CONTRACT_CASE(ends_may_fuse_different_numbers_of_ports, FUSING),
	CONTRACT_CASE(the_largest_group_works, .oldest_abi = 9, NICS(8)),
	CONTRACT_CASE(fusing_a_fused_device_works_or_is_refused, MAY_WARN, FUSING),
	CONTRACT_CASE(bad_groups_are_refused, MAY_WARN, .ends = 1, FUSING,
		      .beyond_nccl = "accepts a negative member"),
	CONTRACT_CASE(fused_devices_outlive_a_second_init, FUSING, .newest_abi = 10),
	CONTRACT_CASE(fused_devices_are_not_counted_as_physical_ones, RESTARTING,
		      .beyond_nccl = "counts them, but is never unloaded"),
	CONTRACT_CASE(fused_devices_outlive_the_last_finalize, RESTARTING),
	CONTRACT_CASE(a_port_that_is_down_at_a_later_init_is_still_offered, NEEDS_SIM | MAY_WARN,
		      RESTARTING),
	CONTRACT_CASE(the_plugin_fuses_a_card_when_nccl_cannot, .newest_abi = 8, TWO_CARDS),
	{ NULL },
};
