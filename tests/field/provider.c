/* Providers that lack a verb, or (F44) refuse one now and then. */
#include <errno.h>

#include "field/field.h"

#define BROADCOM TWO_HOSTS "nic bnxt_re{n} count=2 profile=broadcom\n"

static void f44_a_passing_refusal_is_ridden_out_with_one_warning(void **state)
{
	static const struct {
		const char *verb;
		int nth, times, err;
	} cases[] = {
		{ "create_qp", 1, 3, EFAULT },  { "create_qp", 2, 12, EBUSY },
		{ "create_qp", 1, 2, EAGAIN },  { "create_cq", 1, 3, EFAULT },
		{ "modify_qp", 1, 3, EFAULT },  { "modify_qp", 2, 3, EINTR },
		{ "modify_qp", 3, 3, EFAULT },  { "alloc_pd", 1, 3, EFAULT },
		{ "open_device", 1, 3, EBUSY },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		field_works(&(struct field_case){
			.fabric = field_text(BROADCOM "fail %s nth=%d times=%d errno=%d\n",
					     cases[i].verb, cases[i].nth, cases[i].times,
					     cases[i].err) });
		assert_int_equal(field_counters()->verbs_failed, 2 * cases[i].times);
		assert_string_equal(field_names(), "bnxt_re0 bnxt_re1");
		for (int rank = 0; rank < 2; rank++) {
			expect_warnings(rank,
					field_text("ibv_%s|bnxt_re0|errno %d|rdma-core",
						   cases[i].verb, cases[i].err),
					1);
			expect_warnings(rank, "", 1);
		}
	}
}

static void connect_through_refusals(struct end *end)
{
	for (int round = 1; round <= 3; round++) {
		struct side side;

		assert_int_equal(end->sim->fail_verb("create_qp", 1, EFAULT, 2), 0);
		side = side_open(end, round % 2);
		exchange(&side, &(struct traffic){ .slot = RW_KIB }, 4);
		side_close(&side);
		assert_int_equal(sim_count(end, NULL).verbs_failed, 2 * round);
	}
}

static void f44_later_refusals_get_no_more_warnings(void **state)
{
	scene_run(&(struct scene){ .fabric = BROADCOM, .body = connect_through_refusals });
	expect_warnings(0, "", 1);
	expect_warnings(1, "", 1);
}

static void f44_a_lasting_refusal_is_an_error_that_says_what_to_update(void **state)
{
	static const char *const cases[][2] = { { "create_qp", "h0" },
						{ "create_qp", "h1" },
						{ "create_cq", "h0" } };

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		field_fails(&(struct field_case){
			.fabric = field_text(BROADCOM "fail %s times=100000 errno=14 host=%s\n",
					     cases[i][0], cases[i][1]) });
		expect_warnings(0,
				field_text("ibv_%s|bnxt_re0|Bad address|errno 14|64 tries|provider|"
					   "rdma-core",
					   cases[i][0]),
				1);
		expect_warnings(0, "", 1);
		expect_warnings(0, "dmesg", 0);
	}
}

static void count_tries(struct end *end)
{
	static const struct {
		int err, tries;
	} cases[] = { { ENOMEM, 1 }, { ENOSPC, 1 }, { EAGAIN, 4 }, { EFAULT, 64 }, { EFAULT, 4 } };

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		const uint64_t before = sim_count(end, NULL).verbs_failed;
		struct side sides[2];

		assert_int_equal(end->sim->fail_verb("create_qp", 1, cases[i].err, 100000), 0);
		assert_int_not_equal(side_try_loop(end, 0, 0, sides), NCCL_SUCCESS);
		assert_int_equal(sim_count(end, NULL).verbs_failed - before, cases[i].tries);
	}
}

static void f44_exhaustion_and_a_known_refusal_are_not_waited_for(void **state)
{
	scene_run(&(struct scene){ .fabric = BROADCOM, .ends = 1, .body = count_tries });
}

static void direct_queues_on_another_nic_give_way_to_verbs_with_one_warning(void **state)
{
	field_works(&(struct field_case){
		.fabric = BROADCOM,
		.env = "NCCL_RAILWEAVE_QUEUES=mlx5 NCCL_IB_QPS_PER_CONNECTION=4" });
	for (int rank = 0; rank < 2; rank++) {
		expect_warnings(rank,
				"NCCL_RAILWEAVE_QUEUES=mlx5 cannot be used on bnxt_re0|"
				"verbs are used instead|not a ConnectX",
				1);
		expect_warnings(rank, "", 1);
		expect_lines(rank, NCCL_LOG_INFO, "bnxt_re0 posts and polls with plain verbs", 1,
			     1);
		expect_lines(rank, ANY_LEVEL, "posts and polls", 1, 1);
	}
}

static void a_provider_without_extended_verbs_gets_plain_ones_and_no_warning(void **state)
{
	field_works(&(struct field_case){ .fabric = TWO_HOSTS "nic mlx5_0\n" });
	expect_lines(0, NCCL_LOG_INFO, "mlx5_0 posts and polls with plain verbs", 1, 1);
	expect_warnings(ANY_END, "", 0);
}

int field_provider_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(f44_a_passing_refusal_is_ridden_out_with_one_warning),
		cmocka_unit_test(f44_later_refusals_get_no_more_warnings),
		cmocka_unit_test(f44_a_lasting_refusal_is_an_error_that_says_what_to_update),
		cmocka_unit_test(f44_exhaustion_and_a_known_refusal_are_not_waited_for),
		cmocka_unit_test(direct_queues_on_another_nic_give_way_to_verbs_with_one_warning),
		cmocka_unit_test(a_provider_without_extended_verbs_gets_plain_ones_and_no_warning),
	};

	return cmocka_run_group_tests_name("provider", tests, NULL, NULL);
}
