#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/name_list.h"
#include "base/settings_table.h"
#include "unit/unit.h"

static void defaults_are_nccls_and_log_nothing(void **state)
{
	configure("NCCL_DEBUG=INFO", "NCCL_ALGO=Ring", "NCCL_SOCKET_NTHREADS=4");
	assert_int_equal(rw_settings.timeout, 20);
	assert_int_equal(rw_settings.retry_count, 7);
	assert_int_equal(rw_settings.gid_index, -1);
	assert_int_equal(rw_settings.traffic_class, -1);
	assert_int_equal(rw_settings.ar_threshold, 8192);
	assert_int_equal(rw_settings.grace_seconds, 120);
	assert_int_equal(rw_settings.borrow, RW_BORROW_ANY);
	assert_true(rw_settings.recovery && rw_settings.ece);
	assert_null(rw_settings.hca);
	assert_null(rw_settings_note_at(0));
}

static void a_second_load_forgets_the_first(void **state)
{
	configure("NCCL_IB_HCA=mlx5_0", "NCCL_IB_TC=7", "NCCL_IB_ADDR_RANGE=192.0.2.0/24",
		  "NCCL_IB_X=1");
	configure(NULL);
	assert_null(rw_settings.hca);
	assert_int_equal(rw_settings.traffic_class, -1);
	assert_int_equal(rw_settings.address_range.family, AF_UNSPEC);
	assert_null(rw_settings_note_at(0));
}

static void every_string_keeps_its_own_text(void **state)
{
	const struct rw_setting *setting;

	configure(NULL);
	for (size_t i = 0; (setting = rw_setting_at(i)); i++)
		if (setting->type == RW_SETTING_TEXT || setting->type == RW_SETTING_LIST)
			setenv(setting->name, setting->name, 1);
	rw_settings_load();
	for (size_t i = 0; (setting = rw_setting_at(i)); i++)
		if (setting->type == RW_SETTING_TEXT || setting->type == RW_SETTING_LIST)
			assert_string_equal(*(char **)((char *)&rw_settings + setting->offset),
					    setting->name);
}

static void numbers_are_read_as_nccl_reads_them(void **state)
{
	configure("NCCL_IB_TC=0x68", "NCCL_IB_TIMEOUT=010", "NCCL_IB_MERGE_VFS=false",
		  "NCCL_GDR_FLUSH_DISABLE=2", "NCCL_IB_SL=");
	assert_int_equal(rw_settings.traffic_class, 104);
	assert_int_equal(rw_settings.timeout, 8);
	assert_false(rw_settings.merge_vfs);
	assert_true(rw_settings.flush_disable);
	assert_int_equal(rw_settings.service_level, -1);
	assert_int_equal(warnings(""), 0);

	configure("NCCL_IB_DISABLE=true", "NCCL_IB_TIMEOUT=22s");
	assert_false(rw_settings.disable);
	assert_int_equal(rw_settings.timeout, 22);
	assert_int_equal(warnings("NCCL_IB_DISABLE=true|NCCL reads it as 0"), 1);
	assert_int_equal(warnings("NCCL_IB_TIMEOUT=22s|17 seconds"), 1);
}

static void the_rail_policy_applies_where_it_does_in_nccl(void **state)
{
#ifdef __aarch64__
	const bool applies = true;
#else
	const bool applies = false;
#endif

	configure(NULL);
	assert_int_equal(rw_settings.rail_policy, applies ? RW_RAILS_FLIP : RW_RAILS_NONE);
	assert_null(rw_settings_note_at(0));
	configure("NCCL_IB_RAIL_POLICY=cx9:alt");
	assert_int_equal(rw_settings.rail_policy, applies ? RW_RAILS_ALTERNATE : RW_RAILS_NONE);
	assert_int_equal(unit_lines(NCCL_LOG_INFO, "NCCL_IB_RAIL_POLICY|aarch64"), !applies);
	configure("NCCL_IB_RAIL_POLICY=NONE");
	assert_int_equal(rw_settings.rail_policy, RW_RAILS_NONE);
	assert_null(rw_settings_note_at(0));
	configure("NCCL_IB_RAIL_POLICY=CX8");
	assert_int_equal(warnings("CX8|NONE, CX9, CX9:FLIP, CX9:ALT or CX9:BLOCK"), 1);
}

static void own_settings_take_words_and_refuse_units(void **state)
{
	configure("NCCL_RAILWEAVE_REDRAW=Yes", "NCCL_RAILWEAVE_RECOVERY=OFF",
		  "NCCL_RAILWEAVE_STALL_MS=010", "NCCL_RAILWEAVE_COUNTERS=0",
		  "NCCL_RAILWEAVE_GRACE_SECONDS=5m", "NCCL_RAILWEAVE_BORROW=near",
		  "NCCL_RAILWEAVE_FLUSH=0");
	assert_true(rw_settings.redraw);
	assert_false(rw_settings.recovery);
	assert_int_equal(rw_settings.stall_ms, 10);
	assert_int_equal(rw_settings.counters, RW_COUNTERS_OFF);
	assert_int_equal(rw_settings.grace_seconds, 120);
	assert_int_equal(warnings("GRACE_SECONDS=5m|1 to 604800"), 1);
	assert_int_equal(warnings("BORROW=near|none, switch, numa or any|default: any"), 1);
	assert_int_equal(warnings("FLUSH=0|read or cuda"), 1);
	assert_int_equal(warnings("STALL_MS has no effect|RECOVERY is 0"), 1);
	assert_int_equal(warnings(""), 4);
}

static void every_number_out_of_range_is_named_with_its_range(void **state)
{
	const struct rw_setting *setting;
	char variable[128], query[192];

	for (size_t i = 0; (setting = rw_setting_at(i)); i++) {
		const int *field = (const int *)((char *)&rw_settings + setting->offset);
		bool capped = setting->type == RW_SETTING_CAPPED;

		if (!setting->max || setting->type == RW_SETTING_SWITCH)
			continue;
		snprintf(variable, sizeof(variable), "%s=%lld", setting->name, setting->max + 1LL);
		snprintf(query, sizeof(query), "%s|Valid: %d |%d.", variable, setting->min,
			 setting->max);
		configure(variable);
		assert_int_equal(warnings(query), 1);
		assert_int_equal(rw_settings_note_at(0)->kind, RW_NOTE_BAD_VALUE);
		if (field != &rw_settings.grace_seconds && field != &rw_settings.peer_exit_seconds)
			assert_int_equal(*field, capped ? setting->max : setting->fallback);
	}
}

static void values_as_people_type_them_give_the_clean_result(void **state)
{
	configure("NCCL_IB_TC=106\r", "NCCL_IB_SL=\xef\xbb\xbf 3 ",
		  "NCCL_IB_HCA=\"mlx5_0, mlx5_1\"\r", "NCCL_SOCKET_FAMILY=af_inet6\r\n",
		  "NCCL_RAILWEAVE_BORROW='Any'", "NCCL_IB_ADDR_RANGE= 2001:DB8::/32\r");
	assert_int_equal(warnings(""), 0);
	assert_int_equal(rw_settings.traffic_class, 106);
	assert_int_equal(rw_settings.service_level, 3);
	assert_string_equal(rw_settings.hca, "mlx5_0, mlx5_1");
	assert_int_equal(rw_settings.socket_family, AF_INET6);
	assert_int_equal(rw_settings.borrow, RW_BORROW_ANY);
	assert_int_equal(rw_settings.address_range.family, AF_INET6);
	assert_int_equal(rw_settings.address_range.bits, 32);
}

static void a_misspelt_name_gets_the_cause_and_the_nearest_name(void **state)
{
	static const char *const cases[][2] = {
		{ "NCCL_IB_TIMOUT=1", "nearest name is NCCL_IB_TIMEOUT." },
		{ "NCCL_IB_GID_IDX=1", "nearest name is NCCL_IB_GID_INDEX." },
		{ "NCCL_RAILWAVE_BORROW=any", "NCCL_RAILWEAVE_BORROW." },
		{ "RAILWEAVE_GRACE_SECONDS=9", "NCCL_RAILWEAVE_GRACE_SECONDS." },
		{ "nccl_ib_hca=mlx5", "capitals|NCCL_IB_HCA." },
		{ "NCCL_IB_HCA = mlx5", "blank|NCCL_IB_HCA." },
		{ "export NCCL_IB_TC=1", "without \"export\"|NCCL_IB_TC." },
		{ "\xef\xbb\xbfNCCL_SOCKET_IFNAME=lo", "byte-order mark|NCCL_SOCKET_IFNAME." },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		configure(cases[i][0]);
		assert_int_equal(warnings(cases[i][1]), 1);
		assert_int_equal(rw_settings_note_at(0)->kind, RW_NOTE_UNKNOWN_NAME);
	}
}

static void a_setting_that_is_not_needed_gets_one_line_with_the_reason(void **state)
{
	configure("NCCL_IB_USE_INLINE=1");
	assert_int_equal(unit_lines(NCCL_LOG_INFO, "NCCL_IB_USE_INLINE|always go inline"), 1);
	assert_int_equal(warnings(""), 0);
	assert_int_equal(rw_settings_note_at(0)->kind, RW_NOTE_NOT_NEEDED);
}

static void a_malformed_range_is_ignored_with_a_warning(void **state)
{
	static const char *const bad[] = { "192.0.2.0", "192.0.2.0/33", "192.0.2/24", "192.0.2.0/",
					   "::/129",    "/8",           "::/-1",      "::/8x" };
	char variable[64];

	for (size_t i = 0; i < RW_ARRAY_SIZE(bad); i++) {
		snprintf(variable, sizeof(variable), "NCCL_IB_ADDR_RANGE=%s", bad[i]);
		configure(variable);
		assert_int_equal(rw_settings.address_range.family, AF_UNSPEC);
		assert_int_equal(warnings(variable), 1);
	}
	configure("NCCL_IB_ADDR_RANGE=192.0.2.0/24", "NCCL_IB_ADDR_FAMILY=AF_INET6");
	assert_int_equal(rw_settings.address_range.family, AF_UNSPEC);
	assert_int_equal(warnings("NCCL_IB_ADDR_RANGE|NCCL_IB_ADDR_FAMILY"), 1);
}

static void the_grace_period_outlasts_the_nics_own_retries(void **state)
{
	configure("NCCL_IB_TIMEOUT=24");
	assert_in_range(rw_settings.grace_seconds, 1099, 1101);
	configure("NCCL_IB_TIMEOUT=24", "NCCL_RAILWEAVE_GRACE_SECONDS=3");
	assert_int_equal(rw_settings.grace_seconds, 3);
	configure("NCCL_IB_TIMEOUT=0");
	assert_int_equal(rw_settings.grace_seconds, RW_FOR_EVER);
	assert_int_equal(rw_settings.peer_exit_seconds, RW_FOR_EVER);
	configure("NCCL_IB_TIMEOUT=20");
	assert_int_equal(rw_settings.peer_exit_seconds, 35);
	configure("NCCL_IB_TIMEOUT=0", "NCCL_RAILWEAVE_GRACE_SECONDS=20");
	assert_int_equal(rw_settings.peer_exit_seconds, 20);
	configure("NCCL_IB_TIMEOUT=0", "NCCL_RAILWEAVE_PEER_EXIT_SECONDS=0");
	assert_int_equal(rw_settings.peer_exit_seconds, 0);
}

static void lists_mean_what_they_mean_in_nccl(void **state)
{
	static const struct {
		const char *list, *name;
		int port;
		bool allowed;
	} cases[] = {
		{ NULL, "mlx5_0", 1, true },
		{ ",,", "mlx5_0", 1, true },
		{ "^", "mlx5_0", 1, false },
		{ "mlx5_1", "mlx5_10", 1, true },
		{ "=mlx5_1", "mlx5_10", 1, false },
		{ "=mlx5_10", "mlx5_1", 1, false },
		{ "=a,mlx5_1", "mlx5_1", 1, true },
		{ "^mlx5_1", "mlx5_10", 1, false },
		{ "^=mlx5_1", "mlx5_10", 1, true },
		{ "mlx4_0:2", "mlx4_0", 1, false },
		{ "x:1,x:2", "x", 2, true },
		{ "^x:2", "x", 1, true },
		{ "x::2", "x", 1, true },
		{ "MLX5", "mlx5_0", 1, false },
		{ "eth0:1", "eth0", RW_ANY_PORT, true },
		{ "=a , b:1 ", "b", 1, true },
	};
	struct rw_name_list list;

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		rw_name_list_parse(cases[i].list, &list);
		assert_null(list.flaw);
		if (rw_name_list_allows(&list, cases[i].name, cases[i].port) != cases[i].allowed)
			fail_msg("%s, for %s:%d", cases[i].list, cases[i].name, cases[i].port);
	}
	rw_name_list_parse("mlx5_0::2,mlx5:1:3:4", &list);
	assert_int_equal(rw_name_list_find(&list, "mlx5_0", 1)->rail, 2);
	assert_int_equal(rw_name_list_find(&list, "mlx5_0", 1)->plane, -1);
	assert_int_equal(rw_name_list_find(&list, "mlx5_1", 1)->plane, 4);
}

static void a_list_that_cannot_mean_what_it_says_is_explained(void **state)
{
	static const char *const cases[][2] = {
		{ "NCCL_IB_HCA=mlx5_0,^mlx5_1", "very start" },
		{ "NCCL_IB_HCA==^mlx5_1", "very start" },
		{ "NCCL_IB_HCA=mlx5_0 mlx5_1", "commas" },
		{ "NCCL_IB_HCA=mlx5_*", "wildcards" },
		{ "NCCL_IB_HCA=mlx5_0:one", "not a number" },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		configure(cases[i][0]);
		assert_int_equal(warnings(cases[i][1]), 1);
	}
}

static void a_value_cannot_forge_a_log_line(void **state)
{
	configure("NCCL_IB_TC=x\nNCCL WARN %s%n\033[2J");
	assert_int_equal(warnings("x?NCCL WARN %s%n?[2J"), 1);
}

static void a_long_line_arrives_whole_in_pieces_that_nccl_will_not_cut(void **state)
{
	configure(NULL);
	rw_warn("first %0800d %0800d last", 1, 2);
	assert_int_equal(warnings(""), 2);
	assert_int_equal(warnings("NET/Railweave: |first|01"), 1);
	assert_int_equal(warnings("NET/Railweave: ...|02 last"), 1);
	assert_int_equal(warnings(rw_host_name()), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(defaults_are_nccls_and_log_nothing),
		cmocka_unit_test(a_second_load_forgets_the_first),
		cmocka_unit_test(every_string_keeps_its_own_text),
		cmocka_unit_test(numbers_are_read_as_nccl_reads_them),
		cmocka_unit_test(the_rail_policy_applies_where_it_does_in_nccl),
		cmocka_unit_test(own_settings_take_words_and_refuse_units),
		cmocka_unit_test(every_number_out_of_range_is_named_with_its_range),
		cmocka_unit_test(values_as_people_type_them_give_the_clean_result),
		cmocka_unit_test(a_misspelt_name_gets_the_cause_and_the_nearest_name),
		cmocka_unit_test(a_setting_that_is_not_needed_gets_one_line_with_the_reason),
		cmocka_unit_test(a_malformed_range_is_ignored_with_a_warning),
		cmocka_unit_test(the_grace_period_outlasts_the_nics_own_retries),
		cmocka_unit_test(lists_mean_what_they_mean_in_nccl),
		cmocka_unit_test(a_list_that_cannot_mean_what_it_says_is_explained),
		cmocka_unit_test(a_value_cannot_forge_a_log_line),
		cmocka_unit_test(a_long_line_arrives_whole_in_pieces_that_nccl_will_not_cut),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
