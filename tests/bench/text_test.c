/* Text from users and peers: numbers, launchers' variables, and what reaches a report. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/compiler.h"
#include "cli/bench/launch.h"
#include "cli/bench/pattern.h"
#include "cli/json.h"
#include "cli/text.h"

static void sizes_take_units_and_refuse_the_rest(void **state)
{
	static const char *const bad[] = { "",     "-1",           " 1",
					   "1.5M", "1T",           "1KB",
					   "K",    "17179869184G", "99999999999999999999" };
	size_t size;

	assert_int_equal(rw_parse_size("0", &size), 0);
	assert_int_equal(size, 0);
	assert_int_equal(rw_parse_size("512k", &size), 0);
	assert_int_equal(size, 512 * RW_KIB);
	assert_int_equal(rw_parse_size("3G", &size), 0);
	assert_int_equal(size, 3 * RW_GIB);
	for (size_t i = 0; i < RW_ARRAY_SIZE(bad); i++)
		assert_int_equal(rw_parse_size(bad[i], &size), -EINVAL);
}

static void durations_take_units_and_refuse_the_rest(void **state)
{
	static const char *const bad[] = { "", "-1", "nan", "inf", "1e30", "s", "5 s", "5d" };
	uint64_t time;

	assert_int_equal(rw_parse_duration("1.5", &time), 0);
	assert_int_equal(time, 1500 * RW_MSEC);
	assert_int_equal(rw_parse_duration("250ms", &time), 0);
	assert_int_equal(time, 250 * RW_MSEC);
	assert_int_equal(rw_parse_duration("2m", &time), 0);
	assert_int_equal(time, 120 * RW_SEC);
	for (size_t i = 0; i < RW_ARRAY_SIZE(bad); i++)
		assert_int_equal(rw_parse_duration(bad[i], &time), -EINVAL);
}

static void escapes_and_broken_utf8_do_not_reach_a_terminal(void **state)
{
	char text[] = "gr\xc3\xbcn \033[2J\n\xc2\x9b \xff \xed\xa0\x80 \xe2\x82";

	assert_string_equal(rw_text_make_printable(text), "gr\xc3\xbcn ?[2J??? ? ??? ??");
}

static void any_bytes_survive_as_a_json_string(void **state)
{
	static const char alphabet[] =
		"a\"\\\n\x80\x8f\x90\xa0\xbf\xc0\xc2\xe0\xed\xef\xf0\xf4\xf5\xff";

	for (uint64_t seed = 0; seed < 20000; seed++) {
		char text[8] = "";
		json_t *string, *as_it_is;

		for (size_t i = 0; i < seed % sizeof(text); i++)
			text[i] = alphabet[rw_pattern_mix(seed * 8 + i) % (sizeof(alphabet) - 1)];
		string = rw_json_text(text);
		as_it_is = json_string(text);
		if (!string || (as_it_is && !json_equal(string, as_it_is)))
			fail_msg("seed %lu", seed);
		json_decref(string);
		json_decref(as_it_is);
	}
}

static void every_spoiled_byte_of_a_pattern_is_found(void **state)
{
	char data[43];

	rw_pattern_write(data + 1, sizeof(data) - 1, 7);
	assert_int_equal(rw_pattern_count_wrong(data + 1, sizeof(data) - 1, 7), 0);
	assert_int_equal(rw_pattern_count_wrong(data + 1, sizeof(data) - 1, 8), 6);
	for (size_t i = 1; i < sizeof(data); i++) {
		data[i] ^= 1;
		assert_int_equal(rw_pattern_count_wrong(data + 1, sizeof(data) - 1, 7), 1);
		data[i] ^= 1;
	}
}

static void first_host_is_read_from_slurm_lists(void **state)
{
	static const char *const good[][2] = {
		{ "gpu1", "gpu1" },
		{ "a,b", "a" },
		{ "gpu[007-012,020],big1", "gpu007" },
		{ "gpu[3,5]", "gpu3" },
		{ "r[1-2]n[04-05]-ib", "r1n04-ib" },
	};
	static const char *const bad[] = { "", ",a", "gpu[1-2", "gpu[]", "longer-than-the-buffer" };
	char host[16];

	for (size_t i = 0; i < RW_ARRAY_SIZE(good); i++) {
		assert_int_equal(rw_launch_first_host(good[i][0], host, sizeof(host)), 0);
		assert_string_equal(host, good[i][1]);
	}
	for (size_t i = 0; i < RW_ARRAY_SIZE(bad); i++)
		assert_int_equal(rw_launch_first_host(bad[i], host, sizeof(host)), -EINVAL);
}

static void assert_root(const struct rw_launch *launch, const char *host, int port)
{
	assert_string_equal(launch->root_host, host);
	assert_int_equal(launch->root_port, port);
}

static void root_takes_names_and_both_address_families(void **state)
{
	static const char *const bad[] = { "", ":1", "a:", "a:0", "a:65536", "[::1", "[::1]x" };
	struct rw_launch launch = { .root_port = 1 };

	assert_int_equal(rw_launch_set_root(&launch, "2001:db8::1"), 0);
	assert_root(&launch, "2001:db8::1", 1);
	assert_int_equal(rw_launch_set_root(&launch, "[2001:db8::2]:99"), 0);
	assert_root(&launch, "2001:db8::2", 99);
	assert_int_equal(rw_launch_set_root(&launch, "node:7"), 0);
	assert_root(&launch, "node", 7);
	for (size_t i = 0; i < RW_ARRAY_SIZE(bad); i++)
		assert_int_equal(rw_launch_set_root(&launch, bad[i]), -EINVAL);
}

/* From NAME=VALUE words and nothing else. */
static int launch_with(const char *variables, struct rw_launch *launch)
{
	char *copy = strdup(variables), *rest = copy;

	clearenv();
	for (char *word; (word = strsep(&rest, " "));) {
		const char *name = strsep(&word, "=");

		setenv(name, word, 1);
	}
	free(copy);
	return rw_launch_from_environment(launch);
}

#define SRUN "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=8 SLURM_STEP_NODELIST=n[2-3] SLURM_JOB_ID=910042"

static void each_launcher_gives_rank_and_meeting_place(void **state)
{
	struct rw_launch launch;

	assert_int_equal(launch_with(SRUN, &launch), 0);
	assert_true(launch.rank == 5 && launch.ranks == 8);
	assert_root(&launch, "n2", 20042);

	assert_int_equal(launch_with(SRUN
				     " RANK=9 WORLD_SIZE=16 MASTER_ADDR=head MASTER_PORT=29500",
				     &launch),
			 0);
	assert_true(launch.rank == 9 && launch.ranks == 16);
	assert_root(&launch, "head", 29501);

	assert_int_equal(launch_with("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 "
				     "OMPI_COMM_WORLD_LOCAL_SIZE=2",
				     &launch),
			 0);
	assert_true(launch.rank == 1 && launch.ranks == 2);
	assert_root(&launch, "127.0.0.1", RW_DEFAULT_PORT);

	assert_int_equal(launch_with("PMI_RANK=2 PMI_SIZE=4 MPI_LOCALNRANKS=1", &launch), 0);
	assert_true(launch.rank == 2 && launch.ranks == 4);
	assert_root(&launch, "", RW_DEFAULT_PORT);
}

static void batch_script_and_lone_task_are_not_launches(void **state)
{
	struct rw_launch launch;

	assert_int_equal(launch_with("SLURM_PROCID=0 SLURM_NTASKS=8", &launch), 0);
	assert_null(launch.launcher);
	assert_int_equal(launch_with("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", &launch), 0);
	assert_null(launch.launcher);
}

static void impossible_ranks_are_refused(void **state)
{
	struct rw_launch launch;

	assert_int_equal(launch_with("RANK=4 WORLD_SIZE=4", &launch), -EINVAL);
	assert_int_equal(launch_with("RANK=0 WORLD_SIZE=many", &launch), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sizes_take_units_and_refuse_the_rest),
		cmocka_unit_test(durations_take_units_and_refuse_the_rest),
		cmocka_unit_test(escapes_and_broken_utf8_do_not_reach_a_terminal),
		cmocka_unit_test(any_bytes_survive_as_a_json_string),
		cmocka_unit_test(every_spoiled_byte_of_a_pattern_is_found),
		cmocka_unit_test(first_host_is_read_from_slurm_lists),
		cmocka_unit_test(root_takes_names_and_both_address_families),
		cmocka_unit_test(each_launcher_gives_rank_and_meeting_place),
		cmocka_unit_test(batch_script_and_lone_task_are_not_launches),
		cmocka_unit_test(impossible_ranks_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
