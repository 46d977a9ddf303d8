/* GIDs, partitions, routers and MTUs. */
#include <string.h>

#include "field/field.h"

/* A host whose table has a link-local address at one index and an address at another, as v1, v2. */
static const char *host(const char *name, const char *nic, int link_local_at, int address_at,
			const char *address)
{
	return field_text("host %s\nnic %s\ngid %d fe80::%s v1\ngid %d fe80::%s v2\n"
			  "gid %d %s v1\ngid %d %s v2\n",
			  name, nic, link_local_at, name, link_local_at + 1, name, address_at,
			  address, address_at + 1, address);
}

static const char *pair(const char *a, const char *b)
{
	return field_text("fabric 1\n%s%s", a, b);
}

static void expect_gids(int at_a, int at_b)
{
	assert_int_equal(field_sender("a:")->attr.ah_attr.grh.sgid_index, at_a);
	assert_int_equal(field_sender("b:")->attr.ah_attr.grh.sgid_index, at_b);
}

/* F1: a pod sees only a few entries of the table; the types of the others cannot be read. */
static void f1_a_table_with_holes_works_without_a_warning(void **state)
{
	static const int layouts[][2] = { { 4, 6 }, { 9, 0 }, { 100, 254 } };

	for (size_t i = 0; i < RW_ARRAY_SIZE(layouts); i++) {
		const int *at = layouts[i];

		field_works(&(struct field_case){
			.fabric = field_text("%s%s",
					     pair(host("a", "mlx5_0", at[0], at[1], "192.0.2.12"),
						  host("b", "rocep3s0", 2, 10, "192.0.2.13")),
					     i == 1 ? "without query_gid_ex query_gid_table\n"
						    : "") });
		expect_gids(at[1] + 1, 11);
		expect_warnings(ANY_END, "", 0);
	}
}

/* F2: one NCCL_IB_GID_INDEX for all hosts, but on b that entry is empty. */
static void f2_an_empty_gid_index_is_replaced_with_one_warning(void **state)
{
	static const struct {
		int asked, at_b, taken;
	} cases[] = { { 5, 6, 7 }, { 4, 8, 8 }, { 41, 2, 3 } };

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		int asked = cases[i].asked;

		field_works(&(struct field_case){
			.fabric = pair(host("a", "mlx5_0", 0, asked & ~1, "192.0.2.1"),
				       host("b", "mlx5_0", 0, cases[i].at_b, "192.0.2.2")),
			.env = field_text("NCCL_IB_GID_INDEX=%d", asked) });
		expect_gids(asked, cases[i].taken);
		expect_warnings(1,
				field_text("GID %d of mlx5_0:1 is empty|Using GID %d", asked,
					   cases[i].at_b + 1),
				1);
		expect_warnings(ANY_END, "", 1);
	}
}

static void f2_an_index_that_is_link_local_on_one_host_works(void **state)
{
	field_works(&(struct field_case){ .fabric = pair(host("a", "mlx5_0", 0, 2, "192.0.2.1"),
							 host("b", "mlx5_0", 2, 4, "192.0.2.2")),
					  .env = "NCCL_IB_GID_INDEX=3" });
	expect_gids(3, 5);
}

/* F3: there is no IPv4 address, and the peer is behind a router. */
static void f3_ipv6_alone_works_through_a_router(void **state)
{
	field_works(&(struct field_case){
		.fabric = field_text(
			"%srouter default\n",
			pair(host("a", "bnxt_re0 profile=broadcom", 0, 2, "fd00:1::1"),
			     host("b", "ionic_3 profile=ionic", 6, 1, "2001:db8:2::1"))) });
	expect_gids(3, 2);
	expect_warnings(ANY_END, "", 0);
}

static void f3_a_host_with_both_families_reaches_one_with_ipv6_alone(void **state)
{
	field_works(&(struct field_case){
		.fabric = "fabric 1\nhost a\nnic mlx5_0 ip=192.0.2.1/24,2001:db8::1/64\n"
			  "host b\nnic mlx5_0 ip=2001:db8::2/64\n" });
	expect_gids(5, 3);
}

static void ports_with_no_address_use_their_link_local_gids(void **state)
{
	field_works(&(struct field_case){
		.fabric = "fabric 1\nhost a\nnic mlx5_0 ip=none\nhost b\nnic mlx5_0 ip=none\n" });
	expect_gids(0, 0);
}

static void family_range_and_version_choose_the_gid(void **state)
{
	static const struct {
		const char *env;
		int index, warnings;
	} cases[] = {
		{ "NCCL_IB_ADDR_FAMILY=AF_INET6", 3, 0 },
		{ "NCCL_IB_ROCE_VERSION_NUM=1", 4, 0 },
		{ "NCCL_IB_ADDR_RANGE=198.51.100.128/25", 9, 0 },
		{ "NCCL_IB_ADDR_RANGE=203.0.113.0/24", 5, 2 },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		field_works(&(struct field_case){
			.fabric = TWO_HOSTS "nic mlx5_0 ip=2001:db8::{h+1}/64,192.0.2.{h+1}/24,"
					    "198.51.100.{h+1}/25,198.51.100.{h+129}/25\n",
			.env = cases[i].env });
		assert_int_equal(field_sender("h0:")->attr.ah_attr.grh.sgid_index, cases[i].index);
		expect_warnings(ANY_END, "no GID that fits NCCL_IB_ADDR_RANGE", cases[i].warnings);
	}
}

static const char *partitions(const char *at_a, const char *at_b)
{
	return field_text("fabric 1\nclock real scale=10\ndefaults profile=connectx-ib\n"
			  "host a\nnic mlx5_0 pkeys=%s\nhost b\nnic mlx5_0 pkeys=%s\n",
			  at_a, at_b);
}

/* F10: index 0 is a limited membership, which passes no traffic. */
static void f10_a_partition_is_found_by_index_by_value_or_unaided(void **state)
{
	static const struct {
		const char *a, *b, *env;
		int pkey;
	} cases[] = {
		{ "0x7fff,0x8012", "0x7fff,0x8012", "NCCL_IB_PKEY=1", 0x8012 },
		{ "0xffff,0x8003,0x8012", "0xffff,0x8012", "NCCL_IB_PKEY_VALUE=0x12", 0x8012 },
		{ "0x7fff,0x8020,0x8012", "0x7fff,0x0005,0x0006,0x8012", NULL, 0x8012 },
		{ "0x7fff,0x8012", "0xffff", NULL, 0xffff },
		{ "0x7fff,0x8012", "0x7fff,0x8012", NULL, 0x8012 },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		field_works(&(struct field_case){ .fabric = partitions(cases[i].a, cases[i].b),
						  .env = cases[i].env });
		assert_int_equal(field_sender("b:")->pkey, cases[i].pkey);
		expect_warnings(ANY_END, "", 0);
	}
	expect_lines(0, NCCL_LOG_INFO, "P_Key 0x8012 at index 1|0:0x7fff|NCCL_IB_PKEY", 1, 1);
}

static void f10_a_value_given_as_an_index_is_explained(void **state)
{
	field_works(&(struct field_case){ .fabric = partitions("0x7fff,0x8012", "0x7fff,0x8012"),
					  .env = "NCCL_IB_PKEY=0x8012" });
	expect_warnings(0, "NCCL_IB_PKEY names no P_Key|1:0x8012|NCCL_IB_PKEY_VALUE", 1);
}

static void f10_a_partition_that_passes_nothing_is_an_error_with_the_keys(void **state)
{
	field_fails(&(struct field_case){
		.fabric = partitions("0x7fff,0x8012", "0x7fff,0x8012"),
		.env = "NCCL_IB_PKEY=0 NCCL_IB_TIMEOUT=12 NCCL_RAILWEAVE_GRACE_SECONDS=20" });
	expect_warnings(0, "mlx5_0:1|P_Key 0x7fff at index 0|1:0x8012|NCCL_IB_PKEY", 1);
}

static void infiniband_uses_a_global_route_only_when_it_must(void **state)
{
	static const char *const at_b[] = { "", "grh=yes", "subnet=fe80:0:0:7::\nrouter default" };

	for (size_t i = 0; i < RW_ARRAY_SIZE(at_b); i++) {
		field_works(&(struct field_case){
			.fabric = field_text("fabric 1\ndefaults profile=connectx-ib\n"
					     "host a\nnic mlx5_0\nhost b\nnic mlx5_0 %s\n",
					     at_b[i]) });
		assert_int_equal(field_sender("a:")->attr.ah_attr.is_global, i > 0);
		assert_int_equal(field_sender("b:")->attr.ah_attr.is_global, i > 0);
	}
}

static void across_an_infiniband_router_the_floating_lid_is_used(void **state)
{
	field_works(&(struct field_case){
		.fabric = "fabric 1\nrouter default\ndefaults profile=connectx-ib\n"
			  "host a\nnic mlx5_0\ngid 0 fe80:0:0:1::a\ngid 2 fe80:0:b001:1::a\n"
			  "host b\nnic mlx5_0\ngid 0 fe80:0:0:2::b\ngid 2 fe80:0:b002:2::b\n",
		.env = "NCCL_IB_ROUTABLE_FLID_GID_INDEX=2" });
	expect_gids(2, 2);
	assert_int_equal(field_sender("a:")->attr.ah_attr.dlid, 0xb002);
}

/* F15: the two ends have different MTUs. */
static void f15_unequal_mtus_work_at_the_smaller_with_one_warning(void **state)
{
	static const struct {
		const char *profile;
		int a, b;
		enum ibv_mtu used;
	} cases[] = { { "connectx-roce", 4096, 1024, IBV_MTU_1024 },
		      { "connectx-ib", 512, 2048, IBV_MTU_512 } };

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		field_works(&(struct field_case){
			.fabric = field_text(
				"fabric 1\ndefaults profile=%s\nhost a\nnic mlx5_0 mtu=%d\n"
				"host b\nnic ibp7s0 mtu=%d\n",
				cases[i].profile, cases[i].a, cases[i].b) });
		assert_int_equal(field_sender("a:")->attr.path_mtu, cases[i].used);
		assert_int_equal(field_sender("b:")->attr.path_mtu, cases[i].used);
		expect_warnings(
			0, field_text("MTU|mlx5_0:1|ibp7s0:1|%d|%d", cases[i].a, cases[i].b), 1);
	}
}

/* F20: an Ethernet port reports a LID, as Intel's do. */
static void f20_the_link_layer_decides_and_not_the_lid(void **state)
{
	static const char *const nics[] = { "irdma0 profile=e810 lid=1", "mlx5_0 lid={h+77}" };

	for (size_t i = 0; i < RW_ARRAY_SIZE(nics); i++) {
		field_works(&(struct field_case){
			.fabric = field_text(TWO_HOSTS "nic %s\n", nics[i]) });
		assert_true(field_sender("h0:")->attr.ah_attr.is_global);
		assert_int_equal(field_sender("h0:")->attr.ah_attr.dlid, 0);
	}
}

int field_address_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(f1_a_table_with_holes_works_without_a_warning),
		cmocka_unit_test(f2_an_empty_gid_index_is_replaced_with_one_warning),
		cmocka_unit_test(f2_an_index_that_is_link_local_on_one_host_works),
		cmocka_unit_test(f3_ipv6_alone_works_through_a_router),
		cmocka_unit_test(f3_a_host_with_both_families_reaches_one_with_ipv6_alone),
		cmocka_unit_test(ports_with_no_address_use_their_link_local_gids),
		cmocka_unit_test(family_range_and_version_choose_the_gid),
		cmocka_unit_test(f10_a_partition_is_found_by_index_by_value_or_unaided),
		cmocka_unit_test(f10_a_value_given_as_an_index_is_explained),
		cmocka_unit_test(f10_a_partition_that_passes_nothing_is_an_error_with_the_keys),
		cmocka_unit_test(infiniband_uses_a_global_route_only_when_it_must),
		cmocka_unit_test(across_an_infiniband_router_the_floating_lid_is_used),
		cmocka_unit_test(f15_unequal_mtus_work_at_the_smaller_with_one_warning),
		cmocka_unit_test(f20_the_link_layer_decides_and_not_the_lid),
	};

	return cmocka_run_group_tests_name("addresses", tests, NULL, NULL);
}
