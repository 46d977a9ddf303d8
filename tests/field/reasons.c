/* What the kernel has and the plugin does not use is named with its real reason. */
#include <errno.h>

#include "field/field.h"

#define ONE_HOST "fabric 1\nhost a\n"
#define IONIC(options) "nic ionic_{n} count=8 profile=ionic " options "\n"
#define FRONT_END "nic mlx5_0 rate=100G\n"

/* F41: the image's provider does not fit the host's driver. */
static void f41_nics_that_libibverbs_hides_get_one_warning(void **state)
{
	field_works(&(struct field_case){ .fabric = TWO_HOSTS FRONT_END IONIC("provider=no") });
	assert_string_equal(field_names(), "mlx5_0");
	expect_warnings(0, "ionic_0|ionic_3|ionic_7|driver ionic|libibverbs does not list|provider",
			1);
	expect_warnings(0, "", 1);

	field_list_fails(&(struct field_case){ .fabric = ONE_HOST IONIC("provider=no") });
	expect_warnings(0, "ionic_0|ionic_7|driver ionic|provider", 1);
	expect_warnings(0, "no RDMA device", 0);

	field_list_fails(&(struct field_case){ .fabric = ONE_HOST FRONT_END IONIC("provider=no"),
					       .env = "NCCL_IB_HCA=ionic" });
	expect_warnings(0, "ionic_0|provider", 1);
	expect_warnings(0, "", 1);
}

static void f41_hidden_nics_that_are_not_this_jobs_get_none(void **state)
{
	static const char *const cases[][3] = {
		{ "provider=no", "NCCL_IB_HCA=mlx5", "is not selected" },
		{ "provider=no", "NCCL_IB_HCA=^ionic", "is not selected" },
		{ "node=no", NULL, "no node in /dev/infiniband|container" },
		{ "node=no", "NCCL_IB_HCA=mlx5_0,ionic_1", "no node in /dev/infiniband" },
		{ "provider=no gids=none", NULL, "no GID in this network namespace" },
		{ "provider=no state=down", NULL, "no active port" },
		{ "provider=no transport=iwarp", NULL, "iWARP" },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		field_list(&(struct field_case){
			.fabric = field_text(ONE_HOST FRONT_END IONIC("%s"), cases[i][0]),
			.env = cases[i][1] });
		expect_logged(0, field_text("ionic_1|%s", cases[i][2]));
		expect_warnings(0, "", 0);
	}
}

#define OTHER_FUNCTIONS 300

static void init_among_many_functions(struct end *end)
{
	for (int i = 0; i < OTHER_FUNCTIONS; i++) {
		const char *nic = field_text("sys/class/infiniband/vf%d", i);

		field_host_file(end, field_text("%s/ports/1/state", nic), "4: ACTIVE\n");
		field_host_file(end,
				field_text("%s/device/infiniband_verbs/uverbs%d/dev", nic, 100 + i),
				"");
		field_host_file(end,
				field_text("sys/class/infiniband_verbs/uverbs%d/ibdev", 100 + i),
				field_text("vf%d\n", i));
	}
	check_ok(rw_net_init(&end->net));
	check_ok(rw_net_finalize(&end->net));
}

static void f41_hundreds_of_other_pods_functions_hide_no_fault(void **state)
{
	scene_run(&(struct scene){ .fabric = ONE_HOST FRONT_END IONIC("provider=no"),
				   .ends = 1,
				   .no_init = true,
				   .body = init_among_many_functions });
	expect_warnings(
		0, "ionic_0|ionic_1|ionic_2|ionic_3|ionic_4|ionic_5|ionic_6|ionic_7|provider", 1);
	expect_warnings(0, "", 1);
	expect_logged(0, "More ports are not used");
}

static void init_beside_a_management_device(struct end *end)
{
	field_host_file(end, "sys/class/infiniband/smi0/ports/1/state", "4: ACTIVE\n");
	field_host_file(end, "sys/class/infiniband/smi0/ports/1/link_layer", "InfiniBand\n");
	check_ok(rw_net_init(&end->net));
	check_ok(rw_net_finalize(&end->net));
}

/* A ConnectX-8 has one, to which the kernel gives no node. */
static void f41_a_device_for_subnet_management_needs_no_provider(void **state)
{
	scene_run(&(struct scene){ .fabric = ONE_HOST FRONT_END
				   "nic ib profile=connectx-ib provider=no\n",
				   .ends = 1,
				   .no_init = true,
				   .body = init_beside_a_management_device });
	expect_logged(0, "smi0 offers no verbs");
	expect_warnings(0, "smi0", 0);
	expect_warnings(0, "ib is active|provider", 1);
}

static void a_container_without_nodes_is_not_told_to_install_a_provider(void **state)
{
	field_list_fails(&(struct field_case){ .fabric = ONE_HOST IONIC("node=no") });
	expect_warnings(0, "ionic_0|no node in /dev/infiniband|--device", 1);
	expect_warnings(0, "provider", 0);
}

/* F49: a device cgroup refuses the node, which libibverbs reports as ENOENT. */
static void f49_a_device_that_cannot_be_opened_gets_one_warning(void **state)
{
	field_works(&(struct field_case){
		.fabric = "fabric 1\nhost a\nnic mlx5_{n} count=2\nhost b\nnic mlx5_{n} count=2\n"
			  "fail open_device nth=2 errno=2 host=b\n" });
	expect_warnings(
		1, "mlx5_1 cannot be opened|/dev/infiniband/uverbs1|container's permissions", 1);
	expect_warnings(ANY_END, "", 1);
}

static void f49_each_error_of_opening_has_its_own_remedy(void **state)
{
	static const struct {
		int err;
		const char *remedy;
	} cases[] = {
		{ EPERM, "device cgroup" }, { EACCES, "uverbs0|mode and owner" },
		{ EMFILE, "ulimit -n" },    { EINVAL, "provider|mlx5_core" },
		{ EAGAIN, "rdma.max" },     { EIO, "dmesg" },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		field_list_fails(&(struct field_case){
			.fabric = field_text(ONE_HOST
					     "nic mlx5_0\nfail open_device times=99 errno=%d\n",
					     cases[i].err) });
		for (size_t k = 0; k < RW_ARRAY_SIZE(cases); k++)
			expect_warnings(0, cases[k].remedy, k == i);
		expect_warnings(0, "ulimit -l", 0);
	}
}

/* F50: an iWARP NIC, whose one GID holds a MAC address; and other kinds of device. */
static void f50_the_kind_of_device_is_the_reason(void **state)
{
	static const char *const cases[][2] = { { "transport=iwarp", "iWARP" },
						{ "transport=iwarp state=down", "iWARP" },
						{ "transport=efa", "EFA|aws-ofi-nccl" },
						{ "transport=usnic", "usNIC" } };

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		struct field_case field = { .fabric = field_text(ONE_HOST FRONT_END
								 "nic other profile=e810 %s\n",
								 cases[i][0]) };
		const char *reason = field_text("other:1 is|%s", cases[i][1]);

		field_list(&field);
		assert_string_equal(field_names(), "mlx5_0");
		expect_logged(0, reason);
		expect_lines(0, ANY_LEVEL, "no GID", 0, 0);
		expect_warnings(0, "", 0);

		field.env = "NCCL_IB_HCA=other";
		field_list_fails(&field);
		expect_warnings(0, reason, 1);
		expect_warnings(0, "", 1);
	}
}

struct host_file {
	const char *nic, *path, *text, *said, *unsaid;
};

static void init_with_file(struct end *end)
{
	const struct host_file *file = end->arg;

	if (file->path)
		field_host_file(end, file->path, file->text);
	assert_int_not_equal(rw_net_init(&end->net), NCCL_SUCCESS);
}

static void the_remedy_for_an_unusable_port_fits_its_state(void **state)
{
	static const struct host_file cases[] = {
		{ "nic n profile=connectx-ib state=init", NULL, NULL, "INIT|no subnet manager",
		  "cable" },
		{ "nic n state=init", NULL, NULL, "not active yet", "subnet manager" },
		{ "nic n state=down", NULL, NULL, "cable|ip link", "ibstat" },
		{ "nic n state=down netdev=rail0", "sys/class/net/rail0/flags", "0x1002\n",
		  "as its network interface is", "cable" },
		{ "nic n profile=connectx-ib state=down",
		  "sys/class/infiniband/n/ports/1/phys_state", "3: Disabled\n",
		  "disabled|ibportstate", "cable" },
		{ "nic n profile=connectx-ib gids=none", NULL, NULL, "no GUID", "namespace" },
		{ "", "sys/module/ib_core/parameters/netns_mode", "N\n",
		  "no RDMA device|network namespace", "driver" },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		scene_run(&(struct scene){ .fabric = field_text(ONE_HOST "%s\n", cases[i].nic),
					   .ends = 1,
					   .no_init = true,
					   .body = init_with_file,
					   .arg = &cases[i] });
		expect_warnings(0, cases[i].said, 1);
		expect_warnings(0, cases[i].unsaid, 0);
	}
}

int field_reason_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(f41_nics_that_libibverbs_hides_get_one_warning),
		cmocka_unit_test(f41_hidden_nics_that_are_not_this_jobs_get_none),
		cmocka_unit_test(f41_hundreds_of_other_pods_functions_hide_no_fault),
		cmocka_unit_test(f41_a_device_for_subnet_management_needs_no_provider),
		cmocka_unit_test(a_container_without_nodes_is_not_told_to_install_a_provider),
		cmocka_unit_test(f49_a_device_that_cannot_be_opened_gets_one_warning),
		cmocka_unit_test(f49_each_error_of_opening_has_its_own_remedy),
		cmocka_unit_test(f50_the_kind_of_device_is_the_reason),
		cmocka_unit_test(the_remedy_for_an_unusable_port_fits_its_state),
	};

	return cmocka_run_group_tests_name("reasons", tests, NULL, NULL);
}
