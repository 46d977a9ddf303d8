/* Which devices are offered, in what order, under what names and with what properties. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "field/field.h"

/* Before this version NCCL has no GIN, so names are always plain. */
#define PLAIN_NAMES 10

static void expect_devices(const char *fabric, const char *env, int abi, const char *names)
{
	field_list(&(struct field_case){ .fabric = fabric, .env = env, .abi = abi });
	assert_string_equal(field_names(), names);
}

#define IB_AND_ROCE \
	TWO_HOSTS "nic mlx5_{n} count=4 profile=connectx-ib rate=100G\nnic mlx5_4 rate=25G\n"

/* F11: a storage or management port of the other link layer sits beside the fast ones. */
static void f11_the_lesser_link_layer_is_left_out_with_the_reason(void **state)
{
	field_works(&(struct field_case){ .fabric = IB_AND_ROCE, .device = 3 });
	assert_string_equal(field_names(), "mlx5_0 mlx5_1 mlx5_2 mlx5_3");
	expect_logged(0, "Not used: mlx5_4:1 is RoCE|InfiniBand|NCCL_IB_HCA");

	expect_devices(TWO_HOSTS
		       "nic ib{n} count=3 profile=connectx-ib rate=100G\nnic roce rate=400G\n",
		       NULL, PLAIN_NAMES, "roce");
	expect_logged(0, "ib0:1, ib1:1, ib2:1|is InfiniBand");
	expect_devices(IB_AND_ROCE, "NCCL_IB_HCA=mlx5_0,mlx5_4", 0, "mlx5_0 mlx5_4");
	expect_devices(IB_AND_ROCE, "NCCL_IB_HCA=mlx5", 0, "mlx5_0 mlx5_1 mlx5_2 mlx5_3");
}

static void f11_ends_forced_onto_different_link_layers_fail_naming_both(void **state)
{
	for (int ib = 0; ib < 2; ib++) {
		struct field_case field = { .fabric = IB_AND_ROCE };

		field.end_env[ib] = "NCCL_IB_HCA==mlx5_1";
		field.end_env[!ib] = "NCCL_IB_HCA==mlx5_4";
		field_fails(&field);
		expect_warnings(0, "InfiniBand|RoCE|mlx5_1:1|mlx5_4:1|NCCL_IB_HCA", 1);
	}
}

/* F12: a name in NCCL_IB_HCA is a prefix. */
static void f12_a_prefix_selects_what_it_does_in_nccl_with_a_warning(void **state)
{
	static const char *const cases[][3] = {
		{ "mlx5_1:1", "mlx5_1 mlx5_10 mlx5_11",
		  "selects mlx5_10, mlx5_11|NCCL_IB_HCA==mlx5_1:1" },
		{ "mlx5_11,mlx5_1", "mlx5_1 mlx5_10 mlx5_11", "selects mlx5_10." },
		{ "^mlx5_1,mlx5_2,mlx5_3,mlx5_4,mlx5_5,mlx5_6,mlx5_7,mlx5_8,mlx5_9,dual", "mlx5_0",
		  "excludes mlx5_10, mlx5_11|NCCL_IB_HCA=^=mlx5_1," },
		{ "=mlx5_1:1,mlx5_0", "mlx5_0 mlx5_1", NULL },
		{ "dual:2", "dual", NULL },
		{ "^mlx5,dual:1", "dual", NULL },
		{ "mlx5_2,MLX5_3", "mlx5_2", "MLX5_3|letter case" },
		{ "=mlx5_2,mlx5_12", "mlx5_2", "mlx5_12, which this host lacks" },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		expect_devices("fabric 1\nhost a\nnic mlx5_{n} count=12\nnic dual ports=2\n",
			       field_text("NCCL_IB_HCA=%s", cases[i][0]), 0, cases[i][1]);
		expect_warnings(0, "", cases[i][2] != NULL);
		if (cases[i][2])
			expect_warnings(0, cases[i][2], 1);
		if (!strcmp(cases[i][1], "dual"))
			assert_int_equal(field_device(0)->props.port, 2);
	}
}

#define OTHER_PODS                                                                          \
	TWO_HOSTS "nic mlx5_{n} count=4 gids=none\nnic mlx5_{n+4} count=2\nnic mlx5_{n+6} " \
		  "count=2 gids=none\n"

/* F13: every pod's functions are visible and active, but only ours have a GID. */
static void f13_functions_of_other_pods_are_left_out(void **state)
{
	for (int device = 0; device < 2; device++) {
		field_works(&(struct field_case){ .fabric = OTHER_PODS, .device = device });
		field_sender(field_text("h0:mlx5_%d", 4 + device));
		expect_logged(0, "mlx5_0:1, mlx5_1:1|mlx5_7:1|no GID");
		expect_warnings(ANY_END, "", 0);
	}
	expect_devices(TWO_HOSTS "nic a\nnic b gids=none\nnic c ports=2\nport 1 gids=none\n", NULL,
		       PLAIN_NAMES, "a c");
}

static void a_name_is_shared_with_gin_only_where_the_index_is_the_same(void **state)
{
	expect_devices(OTHER_PODS, NULL, 0, "mlx5_4_rw mlx5_5_rw");
	expect_devices(OTHER_PODS, NULL, PLAIN_NAMES, "mlx5_4 mlx5_5");
	expect_devices(OTHER_PODS, "NCCL_IB_HCA=mlx5_4,mlx5_5", 0, "mlx5_4 mlx5_5");
	expect_devices(TWO_HOSTS "nic a state=down\nnic b\nnic c gids=none\nnic d\n", NULL, 0,
		       "b d_rw");
}

static void a_name_that_a_setting_uses_is_kept_with_a_warning(void **state)
{
	char path[] = "/tmp/railweave-topology-XXXXXX";
	int fd = mkstemp(path);

	dprintf(fd, "<system><nic><net name=\"mlx5_5\" speed=\"100000\"/></nic></system>\n");
	close(fd);
	expect_devices(OTHER_PODS, field_text("NCCL_TOPO_FILE=%s", path), 0, "mlx5_4_rw mlx5_5");
	unlink(path);
	expect_warnings(0, "mlx5_5 keeps its name|NCCL_TOPO_FILE|GIN|NCCL_IB_HCA", 1);

	expect_devices(OTHER_PODS, "NCCL_NET_FORCE_MERGE=x;mlx5_4:1,mlx5_5", 0, "mlx5_4 mlx5_5");
	expect_devices(OTHER_PODS, "NCCL_OOB_NET_IFNAME==mlx5_4", 0, "mlx5_4 mlx5_5_rw");
}

#ifndef MOCK_NCCL
#define MOCK_NCCL "tests/field/.libs/mock-nccl.so"
#endif

#define SUFFIXED "mlx5_4_rw mlx5_5_rw"
#define PLAIN "mlx5_4 mlx5_5"

/* The NCCLs that start the plugin, one after the other. */
struct starters {
	int releases[3];
	int count;
	bool logger_elsewhere; /* the mock is then only a bystander, which anyone can see */
};

static void start_from_mocks(struct end *end)
{
	const struct starters *starters = end->arg;
	void *mock = dlopen(MOCK_NCCL, RTLD_NOW | (starters->logger_elsewhere ? RTLD_GLOBAL : 0));
	struct rw_net nets[RW_ARRAY_SIZE(starters->releases)];

	check(mock, "%s", dlerror());
	*(nccl_logger_t *)dlsym(mock, "mock_listener") = end->net.logger;
	for (int i = 0; i < starters->count; i++) {
		*(int *)dlsym(mock, "mock_release") = starters->releases[i];
		nets[i] = end->net;
		if (!starters->logger_elsewhere)
			nets[i].logger = (nccl_logger_t)dlsym(mock, "mock_log");
		check_ok(rw_net_init(&nets[i]));
	}
	field_note_devices(end);
	for (int i = 0; i < starters->count; i++)
		check_ok(rw_net_finalize(&nets[i]));
}

static void expect_names(struct starters starters, const char *env, const char *names)
{
	scene_run(&(struct scene){ .fabric = OTHER_PODS,
				   .env = env,
				   .ends = 1,
				   .no_init = true,
				   .body = start_from_mocks,
				   .arg = &starters });
	assert_string_equal(field_names(), names);
}

static void only_releases_with_the_clash_get_the_suffix_or_the_warning(void **state)
{
	static const struct {
		int release;
		bool clashes;
	} cases[] = { { 22809, false }, { 22903, false }, { 22907, true }, { 23102, true },
		      { 23203, false }, { 30000, false }, { 0, true } };

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		const struct starters one = { .releases = { cases[i].release }, .count = 1 };

		expect_names(one, NULL, cases[i].clashes ? SUFFIXED : PLAIN);
		expect_warnings(0, "", 0);
		expect_names(one, "NCCL_OOB_NET_IFNAME==mlx5_4,mlx5_5", PLAIN);
		expect_warnings(0, "keeps its name", cases[i].clashes ? 2 : 0);
	}
}

static void another_nccl_in_the_process_is_not_taken_for_the_caller(void **state)
{
	expect_names((struct starters){ { 23203 }, 1, .logger_elsewhere = true }, NULL, SUFFIXED);
}

static void a_later_nccl_that_the_names_may_mislead_gets_one_warning(void **state)
{
	expect_names((struct starters){ { 23203, 23007, 23007 }, .count = 3 }, NULL, PLAIN);
	expect_warnings(0, "named for another NCCL|GIN|NCCL_IB_HCA", 1);
	expect_names((struct starters){ { 23007, 23203, 23007 }, .count = 3 }, NULL, SUFFIXED);
	expect_warnings(0, "", 0);
	expect_names((struct starters){ { 23203, 23007 }, .count = 2 }, "NCCL_IB_HCA=mlx5_4,mlx5_5",
		     PLAIN);
	expect_warnings(0, "", 0);
}

/* F14: more ports than NCCL's own table of 32 holds. */
static void f14_many_ports_are_all_usable(void **state)
{
	field_works(&(struct field_case){
		.fabric = TWO_HOSTS
		"nic quad{n} count=10 ports=4\nnic dual{n} count=2 ports=2\nnic one{n} count=10\n",
		.device = 53 });
	field_sender("h0:one9");
	expect_warnings(ANY_END, "", 0);
}

static void f14_ports_past_the_limit_are_named(void **state)
{
	field_works(&(struct field_case){ .fabric = TWO_HOSTS "nic n{n} count=22 ports=3\n",
					  .device = 63 });
	field_sender("h0:n21:1");
	expect_warnings(0, "n21:2, n21:3|limit of 64|NCCL_IB_HCA", 1);
}

/* F33: devices are listed, but none can be used. */
static void f33_with_nothing_usable_init_gives_each_reason(void **state)
{
	field_list_fails(&(struct field_case){
		.fabric = "fabric 1\nhost a\nnic mlx5_bond_0 open=no\nnic mlx5_2 state=down\n"
			  "nic mlx5_3 profile=connectx-ib state=init\nnic mlx5_4 gids=none\nnic "
			  "mlx5_5\n",
		.env = "NCCL_IB_HCA=^mlx5_5" });
	expect_warnings(0,
			"mlx5_bond_0 cannot be opened (Permission denied|mlx5_2:1 is down|"
			"mlx5_3:1 has a link|subnet manager|mlx5_4:1 has no GID|"
			"mlx5_5 is not selected|sockets|NCCL_NET",
			1);
	expect_warnings(0, "", 1);

	field_list_fails(&(struct field_case){ .fabric = "fabric 1\nhost a\n" });
	expect_warnings(0, "no RDMA device|ibv_devices|sockets|NCCL_NET", 1);
}

static void f33_one_device_that_cannot_be_opened_spoils_no_other(void **state)
{
	expect_devices("fabric 1\nhost a\nnic mlx5_0 open=no\nnic mlx5_1\n", NULL, 0, "mlx5_1");
	expect_logged(0, "mlx5_0 cannot be opened");
}

static void a_driver_without_its_locks_is_left_out(void **state)
{
	static const char fabric[] = "fabric 1\nhost a\nnic mlx5_0\nnic ionic_0 profile=ionic\n";

	expect_devices(fabric, "MLX5_SINGLE_THREADED=1", 0, "ionic_0");
	expect_logged(0, "mlx5_0|unset MLX5_SINGLE_THREADED");
	expect_devices(fabric, "IONIC_LOCKFREE=all MLX5_SINGLE_THREADED=0", 0, "mlx5_0");
	expect_logged(0, "ionic_0|unset IONIC_LOCKFREE");
}

static void init_in_a_bare_image(struct end *end)
{
	field_hide_libraries(end->arg);
	assert_int_not_equal(rw_net_init(&end->net), NCCL_SUCCESS);
}

static void f33_without_libibverbs_the_plugin_loads_and_init_says_why(void **state)
{
	scene_run(&(struct scene){ .fabric = TWO_HOSTS "nic mlx5_0\n",
				   .ends = 1,
				   .no_init = true,
				   .body = init_in_a_bare_image,
				   .arg = "" });
	expect_warnings(0, "libibverbs.so.1|Install|sockets|NCCL_NET", 1);
}

static void exchange_in_a_bare_image(struct end *end)
{
	const enum memory memories[] = { HOST_MEMORY, GPU_PEERMEM, GPU_DMABUF };
	struct side side;

	field_hide_libraries("libibverbs.so.1");
	check_ok(rw_net_init(&end->net));
	side = side_open(end, 0);
	for (size_t i = 0; i < RW_ARRAY_SIZE(memories); i++)
		exchange(&side, &(struct traffic){ .memory = memories[i] }, 20);
	side_close(&side);
	check_ok(rw_net_finalize(&end->net));
	assert_true(field_libraries_refused() > 0);
}

/* F34: no CUDA runtime, no hwloc, no libmlx5 and no unversioned links. */
static void f34_libibverbs_so_1_alone_is_enough(void **state)
{
	scene_run(&(struct scene){
		.fabric = "fabric 1\nhost h count=2 peermem=yes\nnic mlx5_0\ngpu\n",
		.no_init = true,
		.body = exchange_in_a_bare_image });
	expect_warnings(ANY_END, "", 0);
}

/* F37: verbs lists the devices in another order than their PCI addresses. */
static void f37_devices_are_in_nccls_order(void **state)
{
	const char *fabric =
		"fabric 1\nhost a\nnic mlx5_0 pci=0000:c0:00.0\nnic mlx5_1 pci=0000:10:00.0\n"
		"nic mlx5_2 pci=0000:90:00.0\nnic mlx5_3 pci=0000:40:00.0\n";

	expect_devices(fabric, NULL, 0, "mlx5_1 mlx5_3 mlx5_2 mlx5_0");
	expect_devices(fabric, "NCCL_IB_HCA=mlx5_0,mlx5_2", 0, "mlx5_2 mlx5_0");
	expect_devices(fabric, "NCCL_IB_DEVICE_PCI_ORDER=0", 0, "mlx5_0 mlx5_1 mlx5_2 mlx5_3");
	expect_devices(
		"fabric 1\nhost a\nnic z pci=none\nnic y pci=0001:01:00.0\nnic x pci=0000:f0:00.1\n"
		"nic w pci=none\nnic v pci=0000:f0:00.0\n",
		NULL, 0, "v x y z w");
	assert_string_equal(field_device(3)->pci, "");
}

#define SWITCH_PORTS(options)                                             \
	"fabric 1\nhost h count=2 peermem=yes\n"                          \
	"nic mlx5_{n} count=4 profile=connectx-ib rate=100G switch=none " \
	"pci=0000:05:00.{n} " options "\n"
#define BESIDE_A_GPU(options)                                               \
	"nic mlx5_4 rate=400G pci=0000:c0:00.0 pcie_switch=0 " options "\n" \
	"gpu pci=0000:e0:00.0 pcie_switch=0\n"
#define MANAGING "vpd=SMDL=SW_MNG"

/* F39: an HGX board's own InfiniBand ports lead only to its NVSwitches. */
static void f39_the_port_beside_the_gpu_is_used_without_the_vpd(void **state)
{
	field_works(&(struct field_case){ .fabric = SWITCH_PORTS("") BESIDE_A_GPU(""),
					  .device_name = "mlx5_4",
					  .memory = GPU_PEERMEM });
	field_sender("h0:mlx5_4");
	expect_warnings(ANY_END, "", 0);
}

static void f39_ports_beside_the_gpus_outweigh_storage_ports(void **state)
{
	expect_devices(SWITCH_PORTS("") BESIDE_A_GPU(""), NULL, PLAIN_NAMES, "mlx5_4");
	expect_devices(TWO_HOSTS "nic roce{n} count=4 rate=200G pcie_switch={n}\n"
				 "nic ib{n} count=2 profile=connectx-ib rate=400G\n"
				 "gpu count=4 pcie_switch={n}\n",
		       NULL, PLAIN_NAMES, "roce0 roce1 roce2 roce3");
	expect_logged(0, "ib0:1, ib1:1|is InfiniBand|nearer to the GPUs");
}

static void f39_a_port_nearer_to_a_gpu_than_the_other_kind_is_never_dropped(void **state)
{
	static const char *const cases[][2] = {
		{ "nic near rate=25G pcie_switch=0\nnic far rate=25G\ngpu pcie_switch=0\n",
		  "ib near" },
		{ "nic near rate=25G numa=1\nnic far rate=25G\ngpu numa=1\n", "ib near" },
		{ "nic level rate=25G pcie_switch=ib\ngpu pcie_switch=ib\n", "ib" },
		{ "nic level rate=25G\ngpu\n", "ib" },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++)
		expect_devices(field_text(TWO_HOSTS "nic ib profile=connectx-ib pcie_switch=ib\n%s",
					  cases[i][0]),
			       NULL, PLAIN_NAMES, cases[i][1]);
}

static void f39_ports_that_manage_switches_are_left_out_as_such(void **state)
{
	static const char *const fabrics[] = {
		SWITCH_PORTS(MANAGING) BESIDE_A_GPU(""),
		SWITCH_PORTS(MANAGING) BESIDE_A_GPU("profile=connectx-ib vpd=SMDL=CX7"),
		SWITCH_PORTS(MANAGING " state=down") BESIDE_A_GPU(""),
		SWITCH_PORTS(MANAGING) "nic mlx5_4 rate=25G\n",
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(fabrics); i++) {
		field_works(&(struct field_case){ .fabric = fabrics[i], .abi = PLAIN_NAMES });
		assert_string_equal(field_names(), "mlx5_4");
		expect_logged(0, "mlx5_0:1, mlx5_1:1, mlx5_2:1, mlx5_3:1|NVSwitches");
		expect_lines(0, ANY_LEVEL, "cable", 0, 0);
		expect_warnings(ANY_END, "", 0);
	}
	field_list_fails(&(struct field_case){ .fabric = SWITCH_PORTS(MANAGING) });
	expect_warnings(0, "No RDMA port is usable|NVSwitches", 1);
}

#define ONE_CARD                                                                                   \
	TWO_HOSTS "nic pf pci=0000:3b:00.0 rate=200G\nnic pf1 pci=0000:3b:00.1 rate=100G\nnic vf " \
		  "pci=0000:3b:02.5 rate=25G\n"

static void a_cards_functions_share_a_path_and_number_their_ports(void **state)
{
	expect_devices(ONE_CARD, NULL, 0, "pf pf1 vf");
	assert_string_equal(field_device(2)->pci, "0000:3b:00.0");
	assert_int_equal(field_device(2)->props.port, 3);
	assert_int_equal(field_device(0)->props.speed, 200000);
	assert_int_equal(field_device(2)->props.speed, 25000);

	expect_devices(ONE_CARD, "NCCL_IB_MERGE_VFS=0 NCCL_IB_QUERY_PORT_SPEED=0", 0, "pf pf1 vf");
	assert_string_equal(field_device(2)->pci, "0000:3b:02.0");
	assert_int_equal(field_device(2)->props.port, 1);
	assert_int_equal(field_device(0)->props.speed, 200000);
}

static void before_abi_9_the_ports_of_a_card_are_fused_here(void **state)
{
	const char *fabric = TWO_HOSTS "nic dual ports=2 rate=100G\nnic single\n";

	field_works(&(struct field_case){ .fabric = fabric, .abi = 8 });
	assert_string_equal(field_names(), "dual+dual single");
	assert_int_equal(field_device(0)->props.speed, 200000);
	expect_devices(fabric, "NCCL_IB_MERGE_NICS=0", 8, "dual dual single");
	expect_devices(fabric, NULL, 9, "dual dual single");
}

static void fuse_as_each_release_does(struct end *end)
{
	static const int pair[] = { 0, 1 }, across[] = { 1, 2 }, with_fused[] = { 0, 1, 4 };
	static const int mixed[] = { 0, 3 }, absent[] = { 0, 99 };
	int device;

	check_ok(rw_net_fuse(&end->net, pair, 2, &device));
	check_ok(rw_net_fuse(&end->net, across, 2, &device));
	check_ok(rw_net_fuse(&end->net, pair, 1, &device));       /* 2.24 to 2.26 */
	check_ok(rw_net_fuse(&end->net, with_fused, 3, &device)); /* 2.28.3 */
	assert_int_equal(device, 7);
	check_gives(rw_net_fuse(&end->net, mixed, 2, &device), NCCL_INVALID_USAGE);
	assert_int_not_equal(rw_net_fuse(&end->net, absent, 2, &device), NCCL_SUCCESS);
	field_note_devices(end);
}

static void fused_devices_have_nccls_names_speeds_rails_and_planes(void **state)
{
	scene_run(&(struct scene){ .fabric = "fabric 1\nhost h\nnic a\nnic b\nnic c "
					     "dmabuf=no\nnic ib profile=connectx-ib\n",
				   .env = "NCCL_IB_HCA==a::5:7,b::5:9,c::6,ib",
				   .ends = 1,
				   .body = fuse_as_each_release_does });
	assert_string_equal(field_names(), "a b c ib a+b c+b a a+b");
	assert_int_equal(field_device(4)->props.speed, 800000);
	assert_int_equal(field_device(4)->props.rail_id, 5);
	assert_int_equal(field_device(4)->props.plane_id, 0x4006);
	assert_int_equal(field_device(5)->props.rail_id, -1);
	assert_int_equal(field_device(5)->props.plane_id, 0x4005);
	assert_int_equal(field_device(5)->props.ptr_support, NCCL_PTR_HOST);
	assert_int_equal(field_device(6)->props.plane_id, 7);
	assert_int_equal(field_device(7)->props.speed, 800000);
	expect_warnings(0, "ib:1 is InfiniBand and a:1 is RoCE", 1);
}

static void data_direct_is_offered_and_used_as_the_setting_says(void **state)
{
	static const struct {
		const char *env, *names;
		int device;
		bool direct;
	} cases[] = {
		{ NULL, "mlx5_0_dma", 0, true },
		{ "NCCL_IB_DATA_DIRECT=0", "mlx5_0", 0, false },
		{ "NCCL_IB_DATA_DIRECT=2", "mlx5_0 mlx5_0_dma", 0, false },
		{ "NCCL_IB_DATA_DIRECT=2", "mlx5_0 mlx5_0_dma", 1, true },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		const struct field_device *device;

		field_works(&(struct field_case){
			.fabric = TWO_HOSTS
			"nic mlx5_0 pci=0000:20:00.0 data_direct=0009:03:00.0\ngpu\n",
			.env = cases[i].env,
			.device = cases[i].device,
			.memory = GPU_DMABUF });
		device = field_device(cases[i].device);
		assert_string_equal(field_names(), cases[i].names);
		assert_string_equal(device->pci, cases[i].direct ? "0009:03:00.0" : "0000:20:00.0");
		assert_int_equal(device->props.force_flush, cases[i].direct);
		assert_int_equal(field_gpu_registration()->data_direct, cases[i].direct);
	}
}

int field_device_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(f11_the_lesser_link_layer_is_left_out_with_the_reason),
		cmocka_unit_test(f11_ends_forced_onto_different_link_layers_fail_naming_both),
		cmocka_unit_test(f12_a_prefix_selects_what_it_does_in_nccl_with_a_warning),
		cmocka_unit_test(f13_functions_of_other_pods_are_left_out),
		cmocka_unit_test(a_name_is_shared_with_gin_only_where_the_index_is_the_same),
		cmocka_unit_test(a_name_that_a_setting_uses_is_kept_with_a_warning),
		cmocka_unit_test(only_releases_with_the_clash_get_the_suffix_or_the_warning),
		cmocka_unit_test(another_nccl_in_the_process_is_not_taken_for_the_caller),
		cmocka_unit_test(a_later_nccl_that_the_names_may_mislead_gets_one_warning),
		cmocka_unit_test(f14_many_ports_are_all_usable),
		cmocka_unit_test(f14_ports_past_the_limit_are_named),
		cmocka_unit_test(f33_with_nothing_usable_init_gives_each_reason),
		cmocka_unit_test(f33_one_device_that_cannot_be_opened_spoils_no_other),
		cmocka_unit_test(f33_without_libibverbs_the_plugin_loads_and_init_says_why),
		cmocka_unit_test(a_driver_without_its_locks_is_left_out),
		cmocka_unit_test(f34_libibverbs_so_1_alone_is_enough),
		cmocka_unit_test(f37_devices_are_in_nccls_order),
		cmocka_unit_test(f39_the_port_beside_the_gpu_is_used_without_the_vpd),
		cmocka_unit_test(f39_ports_beside_the_gpus_outweigh_storage_ports),
		cmocka_unit_test(f39_a_port_nearer_to_a_gpu_than_the_other_kind_is_never_dropped),
		cmocka_unit_test(f39_ports_that_manage_switches_are_left_out_as_such),
		cmocka_unit_test(a_cards_functions_share_a_path_and_number_their_ports),
		cmocka_unit_test(before_abi_9_the_ports_of_a_card_are_fused_here),
		cmocka_unit_test(fused_devices_have_nccls_names_speeds_rails_and_planes),
		cmocka_unit_test(data_direct_is_offered_and_used_as_the_setting_says),
	};

	return cmocka_run_group_tests_name("devices", tests, NULL, NULL);
}
