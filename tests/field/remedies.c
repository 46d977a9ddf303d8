/* A remedy is given only where it applies. */
#include <errno.h>
#include <sys/resource.h>

#include "field/field.h"

struct registering {
	size_t held, wanted;
	rlim_t soft; /* RLIMIT_MEMLOCK; 0: as it is */
};

static void register_too_much(struct end *end)
{
	const struct registering *how = end->arg;
	struct buffer held, wanted = buffer_alloc(end, HOST_MEMORY, 0, how->wanted);
	struct side sides[2];
	struct rlimit limit;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	limit.rlim_cur = how->soft;
	if (how->soft)
		assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
	check_ok(side_try_loop(end, 0, 0, sides));
	held = buffer_new(&sides[0], HOST_MEMORY, how->held);
	check_gives(buffer_register(&sides[0], &wanted), NCCL_SYSTEM_ERROR);
	*(uint64_t *)end->shared = sim_count(end, NULL).registered_bytes;
	buffer_free(&sides[0], &held);
	buffer_free(&sides[0], &wanted);
	side_close(&sides[0]);
	side_close(&sides[1]);
}

static void run_registering(const char *host, const struct registering *how)
{
	struct rlimit allowed;

	getrlimit(RLIMIT_MEMLOCK, &allowed);
	if (allowed.rlim_max <= how->soft)
		skip();
	scene_run(&(struct scene){ .fabric = field_text("fabric 1\n%s\n", host),
				   .ends = 1,
				   .body = register_too_much,
				   .arg = how });
}

/* F51: the NIC is out of page entries. Its gigabytes are scaled to megabytes. */
static void f51_a_nic_out_of_page_entries_gives_the_figures_and_huge_pages(void **state)
{
	static const struct {
		const char *limit;
		int err;
	} cases[] = { { "max_registered=2M", EINVAL }, { "max_region=1M", ENOMEM } };
	const struct registering how = { .held = 512 * RW_KIB, .wanted = 1536 * RW_KIB };

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		run_registering(field_text("host a\nnic ionic_0 profile=ionic %s", cases[i].limit),
				&how);
		expect_warnings(
			0,
			field_text("register 1572864 bytes|has %ju bytes|registered on ionic_0|"
				   "errno %d|huge pages",
				   (uintmax_t) * (uint64_t *)scene_shared(), cases[i].err),
			1);
		expect_warnings(0, "ulimit", 0);
		expect_warnings(0, "dmesg", 0);
	}
}

static void a_soft_memlock_limit_is_not_sent_to_the_administrator(void **state)
{
	struct rlimit allowed;

	run_registering(
		"host a memlock=rlimit\nnic mlx5_0",
		&(struct registering){ .held = RW_MIB, .wanted = 4 * RW_MIB, .soft = 4 * RW_MIB });
	getrlimit(RLIMIT_MEMLOCK, &allowed);
	expect_warnings(0,
			allowed.rlim_max == RLIM_INFINITY
				? "the hard limit allows it"
				: field_text("ulimit -l %ju\" raises it",
					     (uintmax_t)allowed.rlim_max / 1024),
			1);
	expect_warnings(0, "huge pages", 0);
}

static void fewer_queue_pairs_are_advised_only_if_more_were_asked_for(void **state)
{
	for (int asked = 1; asked <= 2; asked++) {
		field_fails(&(struct field_case){
			.fabric = TWO_HOSTS "nic mlx5_0 max_qp=0\n",
			.env = field_text("NCCL_IB_QPS_PER_CONNECTION=%d", asked) });
		expect_warnings(0, "maxima|rdma resource", 1);
		expect_warnings(0, "NCCL_IB_QPS_PER_CONNECTION", asked - 1);
		expect_warnings(0, "cgroup", 0);
	}
}

static void a_higher_mtu_is_advised_only_as_far_as_the_port_can_go(void **state)
{
	static const char *const cases[][3] = {
		{ "", "mtu=1024", "MTU of at least 4192" },
		{ "", "mtu=1024 max_mtu=2048", "MTU of at least 2144" },
		{ "", "max_mtu=1024", "the most that mlx5_0:1 can do" },
		{ "profile=connectx-ib", "mtu=2048", "subnet manager|4096" },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		field_works(&(struct field_case){
			.fabric = field_text(
				"fabric 1\nhost a\nnic mlx5_0 %s %s\nhost b\nnic mlx5_0 %s\n",
				cases[i][0], cases[i][1], cases[i][0]) });
		expect_warnings(0, cases[i][2], 1);
		expect_warnings(1, "raise it there|max_mtu", 1);
	}
}

static void unlike_addresses_cite_only_the_settings_that_are_set(void **state)
{
	struct field_case field = { .fabric = "fabric 1\nhost a\nnic n ip=192.0.2.1/24\n"
					      "host b\nnic n ip=2001:db8::2/64\n" };

	field_fails(&field);
	expect_warnings(0, "differ in address family|No setting chooses", 1);
	field.end_env[0] = "NCCL_IB_ADDR_FAMILY=AF_INET";
	field_fails(&field);
	expect_warnings(0, "differ in address family|chosen by NCCL_IB_ADDR_FAMILY=AF_INET.", 1);
	expect_warnings(0, "NCCL_IB_GID_INDEX", 0);
}

int field_remedy_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(f51_a_nic_out_of_page_entries_gives_the_figures_and_huge_pages),
		cmocka_unit_test(a_soft_memlock_limit_is_not_sent_to_the_administrator),
		cmocka_unit_test(fewer_queue_pairs_are_advised_only_if_more_were_asked_for),
		cmocka_unit_test(a_higher_mtu_is_advised_only_as_far_as_the_port_can_go),
		cmocka_unit_test(unlike_addresses_cite_only_the_settings_that_are_set),
	};

	return cmocka_run_group_tests_name("remedies", tests, NULL, NULL);
}
