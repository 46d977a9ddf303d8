/* Settings that select nothing, point at nothing, or defeat each other. */
#include "field/field.h"

#define HOST(options, nics) "fabric 1\nhost a " options "\n" nics "gpu\n"
#define TWO_NICS HOST("", "nic mlx5_{n} count=2\n")

/* Fabric, settings, and the one warning that they get. */
static void expect_each_warned(const char *const (*cases)[3], size_t count)
{
	for (size_t i = 0; i < count; i++) {
		field_list(&(struct field_case){ .fabric = cases[i][0], .env = cases[i][1] });
		expect_warnings(0, cases[i][2], 1);
		expect_warnings(0, "", 1);
	}
}

static void nccls_settings_that_cost_speed_in_silence_get_a_warning(void **state)
{
	static const char *const cases[][3] = {
		{ TWO_NICS, "NCCL_TOPO_FILE=/nonexistent/topo.xml",
		  "/nonexistent/topo.xml|No such file" },
		{ TWO_NICS, "NCCL_TOPO_FILE=/", "NCCL_TOPO_FILE|folder" },
		{ TWO_NICS, "NCCL_TOPO_FILE=/dev/null\r", "NCCL_TOPO_FILE|carriage returns" },
		{ TWO_NICS, "NCCL_NET_GDR_LEVEL=LOC", "turns GPUDirect off" },
		{ TWO_NICS, "NCCL_NET_GDR_LEVEL=0 NCCL_DMABUF_ENABLE=0",
		  "LEVEL=0 turns GPUDirect off" },
		{ TWO_NICS, "NCCL_NET_GDR_LEVEL=phb", "NCCL ignores it|capitals" },
		{ TWO_NICS, "NCCL_NET_GDR_LEVL=PHB", "nearest name is NCCL_NET_GDR_LEVEL" },
		{ TWO_NICS, "NCCL_IB_GDR_LEVEL=SYS", "old name|NCCL_NET_GDR_LEVEL" },
		{ TWO_NICS, "NCCL_NET_GDR_READ=0", "off for sending" },
		{ TWO_NICS, "NCCL_DMABUF_ENABLE=0", "GPUDirect off|no peer-memory module" },
		{ HOST("", "nic n dmabuf=no\n"), "NCCL_NET_GDR_LEVEL=SYS", "has no effect|no NIC" },
		{ TWO_NICS, "NCCL_NET_MERGE_LEVEL=pix", "fuses no ports" },
		{ TWO_NICS, "NCCL_NET_MERGE_LEVEL=PIX NCCL_IB_MERGE_NICS=0",
		  "no effect|MERGE_NICS" },
		{ TWO_NICS, "NCCL_NET_FORCE_MERGE=mlx5_0,mlx5_1 NCCL_IB_MERGE_NICS=0",
		  "MERGE_NICS|fail" },
		{ TWO_NICS, "NCCL_NET_FORCE_MERGE=mlx5_0,mlx5_2;mlx5_1:2",
		  "names mlx5_2, mlx5_1:2|fail" },
	};

	expect_each_warned(cases, RW_ARRAY_SIZE(cases));
}

static void an_entry_of_nccl_ib_hca_that_gives_nothing_gets_a_warning(void **state)
{
	static const char *const cases[][3] = {
		{ TWO_NICS, "NCCL_IB_HCA=mlx5_0,mlx5_1:2", "mlx5_1 has no port 2" },
		{ TWO_NICS, "NCCL_IB_HCA=^mlx5_1:0", "mlx5_1 has no port 0" },
		{ TWO_NICS, "NCCL_IB_HCA=^mlx4", "mlx4|excludes nothing" },
		{ HOST("", "nic a\nnic b state=down\n"), "NCCL_IB_HCA=a,b",
		  "b gives no port|is down" },
		{ HOST("", "nic a\nnic b transport=iwarp\n"), "NCCL_IB_HCA=a,b",
		  "b gives no port|iWARP" },
	};

	expect_each_warned(cases, RW_ARRAY_SIZE(cases));
}

static void init_beside_an_interface(struct end *end)
{
	field_host_file(end, "sys/class/net/rail7/device/infiniband/mlx5_1/node_type", "1: CA\n");
	assert_int_not_equal(rw_net_init(&end->net), NCCL_SUCCESS);
}

static void an_interface_in_nccl_ib_hca_is_told_from_its_device(void **state)
{
	scene_run(&(struct scene){ .fabric = TWO_NICS,
				   .env = "NCCL_IB_HCA=rail7",
				   .ends = 1,
				   .no_init = true,
				   .body = init_beside_an_interface });
	expect_warnings(0, "rail7 is a network interface|mlx5_1", 1);
}

static void a_setting_that_another_defeats_gets_a_warning(void **state)
{
	static const char *const cases[][3] = {
		{ HOST("", "nic n\n"), "NCCL_IB_GID_INDEX=3 NCCL_IB_ADDR_RANGE=192.0.2.0/24",
		  "NCCL_IB_ADDR_RANGE is ignored|NCCL_IB_GID_INDEX=3" },
		{ HOST("", "nic n\n"), "NCCL_IB_GID_INDEX=2 NCCL_IB_ROCE_VERSION_NUM=2",
		  "NCCL_IB_ROCE_VERSION_NUM is ignored|/v1" },
		{ HOST("", "nic n profile=connectx-ib\n"),
		  "NCCL_IB_PKEY=0 NCCL_IB_PKEY_VALUE=0xffff", "NCCL_IB_PKEY is ignored" },
		{ TWO_NICS, "NCCL_IB_TIMEOUT=22 NCCL_RAILWEAVE_GRACE_SECONDS=60",
		  "=60|137 s|TIMEOUT=22" },
		{ TWO_NICS, "NCCL_RAILWEAVE_STALL_MS=120000", "STALL_MS|grace period of 120 s" },
		{ TWO_NICS, "NCCL_RAILWEAVE_RECOVERY=0 NCCL_RAILWEAVE_BORROW=any",
		  "BORROW has no effect" },
		{ TWO_NICS, "NCCL_RAILWEAVE_BORROW=none NCCL_RAILWEAVE_BORROW_LL128=1",
		  "LL128 has no effect" },
	};

	expect_each_warned(cases, RW_ARRAY_SIZE(cases));
}

static void the_fallback_is_promised_only_where_nccl_net_allows_it(void **state)
{
	field_list_fails(&(struct field_case){ .fabric = TWO_NICS,
					       .env = "NCCL_IB_DISABLE=1 NCCL_NET=railweave" });
	expect_warnings(0, "NCCL_IB_DISABLE|NCCL_NET=Railweave allows no other", 1);
	expect_lines(0, ANY_LEVEL, "may fall back", 0, 0);
}

static void usual_settings_on_a_sound_host_get_no_warning(void **state)
{
	static const char *const fabrics[] = {
		HOST("peermem=yes", "nic mlx5_{n} count=2\nnic mlx5_2 state=down\n"),
		HOST("peermem=yes", "nic mlx5_{n} count=2 profile=connectx-ib\n"),
		HOST("peermem=yes", "nic mlx5_{n} count=2 ports=3\nport 2 state=down\n"),
	};
	static const char *const settings[] = {
		"NCCL_IB_HCA=mlx5 NCCL_IB_GID_INDEX=3 NCCL_IB_TC=106 NCCL_IB_TIMEOUT=22 "
		"NCCL_IB_RETRY_CNT=7 NCCL_NET_GDR_LEVEL=PHB NCCL_NET_GDR_READ=1 NCCL_NET=Railweave",
		"NCCL_IB_HCA==mlx5_0,mlx5_1 NCCL_IB_MERGE_NICS=0 NCCL_NET_MERGE_LEVEL=LOC "
		"NCCL_IB_PKEY=0 "
		"NCCL_DMABUF_ENABLE=0 NCCL_NET_GDR_LEVEL=5 NCCL_NET_GDR_C2C=1 NCCL_IB_DISABLE=0",
		"NCCL_IB_HCA=^mlx5_2,mlx5_1:1,irdma NCCL_TOPO_FILE=/proc/self/exe "
		"NCCL_NET_FORCE_MERGE=mlx5_0 "
		"NCCL_RAILWEAVE_GRACE_SECONDS=20 NCCL_NET_SHARED_COMMS=0 NCCL_TOPO_DUMP_FILE=x",
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(fabrics); i++) {
		for (size_t k = 0; k < RW_ARRAY_SIZE(settings); k++) {
			field_list(
				&(struct field_case){ .fabric = fabrics[i], .env = settings[k] });
			expect_warnings(0, "", 0);
		}
	}
}

int field_doubt_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nccls_settings_that_cost_speed_in_silence_get_a_warning),
		cmocka_unit_test(an_entry_of_nccl_ib_hca_that_gives_nothing_gets_a_warning),
		cmocka_unit_test(an_interface_in_nccl_ib_hca_is_told_from_its_device),
		cmocka_unit_test(a_setting_that_another_defeats_gets_a_warning),
		cmocka_unit_test(the_fallback_is_promised_only_where_nccl_net_allows_it),
		cmocka_unit_test(usual_settings_on_a_sound_host_get_no_warning),
	};

	return cmocka_run_group_tests_name("doubts", tests, NULL, NULL);
}
