/* NCCL's settings, followed to the queue pairs and registrations that they are about. */
#include "field/field.h"

#define MESSAGES 50
#define PLAIN TWO_HOSTS "nic mlx5_0\n"

static void lose_the_path(struct end *end)
{
	struct side side = side_open(end, 0);
	struct stream *stream = stream_new(&side, &(struct traffic){ .least = 1 });

	check_ok(stream_run(stream, 4));
	barrier(end);
	if (end->rank == 0)
		give_fault(end, "drop h1:mlx5_0");
	barrier(end);
	assert_int_not_equal(stream_run(stream, 4), NCCL_SUCCESS);
	assert_true(sim_count(end, "*").packets_dropped > 0);
	stream_free(stream);
	side_close(&side);
}

/* F25: a timeout that the NIC cannot hold, which NCCL passes on unchecked. */
static void f25_a_timeout_out_of_range_is_replaced_with_a_warning(void **state)
{
	static const char *const values[] = { "60", "32", "-3", "99999999999999999999" };

	for (size_t i = 0; i < RW_ARRAY_SIZE(values); i++) {
		field_works(&(struct field_case){
			.fabric = PLAIN, .env = field_text("NCCL_IB_TIMEOUT=%s", values[i]) });
		assert_int_equal(field_sender("h0:")->attr.timeout, 20);
		expect_warnings(
			0, field_text("NCCL_IB_TIMEOUT=%s|0 to 31|20|4.3 seconds", values[i]), 1);
	}
}

/* With 0 the NIC itself never gives up. */
static void f25_a_dead_path_is_reported_whatever_the_timeout(void **state)
{
	static const char *const settings[] = { "NCCL_IB_TIMEOUT=60", "NCCL_IB_TIMEOUT=0" };

	for (size_t i = 0; i < RW_ARRAY_SIZE(settings); i++) {
		scene_run(&(struct scene){
			.fabric = "fabric 1\nclock real scale=10\nhost h count=2\nnic mlx5_0\n",
			.env = field_text("%s NCCL_RAILWEAVE_GRACE_SECONDS=20", settings[i]),
			.body = lose_the_path });
		expect_lines(0, NCCL_LOG_WARN, "mlx5_0:1", 1, 3);
	}
}

/* F36: settings that a job already has. */
static void f36_nccl_ib_disable_offers_no_device(void **state)
{
	static const int versions[] = { 6, 10, 12 };

	for (size_t i = 0; i < RW_ARRAY_SIZE(versions); i++) {
		field_list_fails(&(struct field_case){ .fabric = PLAIN,
						       .abi = versions[i],
						       .env = i ? "NCCL_IB_DISABLE=1"
								: "NCCL_IB_DISABLE=0x2" });
		expect_logged(0, "NCCL_IB_DISABLE");
		expect_warnings(0, "", 0);
	}
}

static void expect_class(const struct rw_sim_qp_info *qp, int traffic_class, int service_level)
{
	assert_int_equal(qp->attr.ah_attr.grh.traffic_class, traffic_class);
	assert_int_equal(qp->attr.ah_attr.sl, service_level);
}

static void f36_the_senders_class_and_level_reach_both_ends(void **state)
{
	field_works(&(struct field_case){
		.fabric = PLAIN, .end_env = { "NCCL_IB_TC=128 NCCL_IB_SL=1", "NCCL_IB_TC=0x6a" } });
	expect_class(field_sender("h0:"), 128, 1);
	expect_class(field_receiver("h1:"), 128, 1);
	expect_class(field_sender("h1:"), 106, 0);
	expect_class(field_receiver("h0:"), 106, 0);

	field_works(&(struct field_case){ .fabric = TWO_HOSTS "nic mlx5_0 profile=connectx-ib\n",
					  .env = "NCCL_IB_SL=15" });
	expect_class(field_sender("h0:"), 0, 15);
	expect_class(field_receiver("h1:"), 0, 15);
}

static void f36_offers_may_have_a_class_of_their_own(void **state)
{
	field_works(&(struct field_case){ .fabric = PLAIN,
					  .env = "NCCL_IB_TC=96 NCCL_IB_FIFO_TC=192" });
	expect_class(field_sender("h0:"), 96, 0);
	expect_class(field_receiver("h1:"), 192, 0);
}

static void f36_the_communicators_class_applies_unless_a_setting_does(void **state)
{
	for (int abi = 10; abi <= 12; abi += 2) {
		field_works(&(struct field_case){ .fabric = PLAIN,
						  .abi = abi,
						  .traffic_class = 3,
						  .end_env[1] = "NCCL_IB_TC=40" });
		expect_class(field_sender("h0:"), 3, 3);
		expect_class(field_sender("h1:"), 40, 3);
	}
}

static void f36_timeout_and_retries_reach_the_queue_pairs(void **state)
{
	field_works(&(struct field_case){ .fabric = PLAIN,
					  .env = "NCCL_IB_TIMEOUT=22 NCCL_IB_RETRY_CNT=5" });
	assert_int_equal(field_sender("h0:")->attr.timeout, 22);
	assert_int_equal(field_receiver("h0:")->attr.retry_cnt, 5);
}

static void f36_a_variable_that_is_ignored_is_logged(void **state)
{
	field_list(&(struct field_case){
		.fabric = PLAIN,
		.env = "NCCL_IB_OOO_RQ=1 NCCL_IB_MQP_RETRY_CNT=3 NCCL_IB_QPS_PER_CONECTION=4" });
	expect_lines(0, NCCL_LOG_INFO, "NCCL_IB_OOO_RQ is not needed|in order", 1, 1);
	expect_lines(0, NCCL_LOG_INFO, "NCCL_IB_MQP_RETRY_CNT is not needed|grace period", 1, 1);
	expect_warnings(0, "NCCL_IB_QPS_PER_CONECTION|NCCL_IB_QPS_PER_CONNECTION", 1);
}

static void ece_is_used_only_if_both_ends_can_and_may(void **state)
{
	static const struct {
		const char *nic_b, *env_b;
		bool used;
	} cases[] = { { "", NULL, true },
		      { "ece=no", NULL, false },
		      { "", "NCCL_IB_ECE_ENABLE=0", false } };

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		field_works(&(struct field_case){
			.fabric =
				field_text("fabric 1\nhost a\nnic mlx5_0\nhost b\nnic mlx5_0 %s\n",
					   cases[i].nic_b),
			.end_env[1] = cases[i].env_b });
		assert_int_equal(field_sender("a:")->ece_set, cases[i].used);
		assert_int_equal(field_receiver("a:")->ece_set, cases[i].used);
	}
}

static void data_is_registered_with_relaxed_ordering_unless_that_is_off(void **state)
{
	for (int mode = 0; mode <= 1; mode++) {
		field_works(&(struct field_case){
			.fabric = PLAIN "gpu\n",
			.memory = GPU_DMABUF,
			.env = field_text("NCCL_IB_PCI_RELAXED_ORDERING=%d", mode) });
		assert_int_equal(!!(field_gpu_registration()->access & IBV_ACCESS_RELAXED_ORDERING),
				 mode);
	}
}

static void count_work_requests(struct end *end)
{
	struct side side = side_open(end, 0);

	exchange(&side, &(struct traffic){ .slot = 64 * RW_KIB, .least = 64 * RW_KIB }, MESSAGES);
	if (end->rank == 0)
		*(uint64_t *)end->shared = sim_count(end, NULL).send_wrs;
	side_close(&side);
}

/* Each large message is then a plain write and an empty one with the immediate data. */
static void adaptive_routing_adds_a_work_request_above_the_threshold(void **state)
{
	static const struct {
		const char *profile, *env;
		bool adaptive;
	} cases[] = {
		{ "connectx-ib", NULL, true },
		{ "connectx-ib", "NCCL_IB_ADAPTIVE_ROUTING=0", false },
		{ "connectx-ib", "NCCL_IB_AR_THRESHOLD=65536", false },
		{ "connectx-roce", NULL, false },
		{ "connectx-roce", "NCCL_IB_ADAPTIVE_ROUTING=1", true },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		scene_run(&(struct scene){
			.fabric = field_text(TWO_HOSTS "nic mlx5_0 profile=%s\n", cases[i].profile),
			.env = cases[i].env,
			.body = count_work_requests });
		assert_int_equal(*(uint64_t *)scene_shared() / MESSAGES, cases[i].adaptive ? 2 : 1);
	}
}

static bool enough_queue_pairs_carried_data(void *arg)
{
	struct end *end = arg;
	struct rw_sim_qp_info qp;
	uint64_t count = 0;

	for (uint32_t cursor = 0; !end->sim->next_qp(&cursor, &qp);)
		count += qp.bytes_sent >= 64 * RW_KIB;
	return count >= *(const uint64_t *)end->arg;
}

static void await_paths(struct end *end)
{
	struct side side = side_open(end, 0);
	struct stream *stream =
		stream_new(&side, &(struct traffic){ .slot = RW_MIB, .least = RW_MIB, .depth = 2 });

	check_ok(stream_run_until(stream, enough_queue_pairs_carried_data, end));
	assert_int_equal(sim_count(end, NULL).live_qps, *(const uint64_t *)end->arg);
	barrier(end);
	stream_free(stream);
	side_close(&side);
}

static void the_senders_number_of_queue_pairs_is_used_up_to_sixteen(void **state)
{
	static const uint64_t cases[][2] = { { 3, 3 }, { 64, 16 } };

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++)
		scene_run(&(struct scene){
			.fabric = PLAIN,
			.body = await_paths,
			.arg = &cases[i][1],
			.end_env = { field_text("NCCL_IB_QPS_PER_CONNECTION=%d", (int)cases[i][0]),
				     "NCCL_IB_QPS_PER_CONNECTION=2" } });
	expect_warnings(0, "NCCL_IB_QPS_PER_CONNECTION=64|Using 16", 1);
}

static void count_cuda_calls(struct end *end)
{
	int (*set_device)(int) = dlsym(dlopen("libcudart.so.13", RTLD_NOW), "cudaSetDevice");
	struct side side = side_open(end, 0);
	struct stream *stream;
	uint64_t before;

	assert_int_equal(set_device(0), 0);
	stream = stream_new(&side, &(struct traffic){ .least = 1, .memory = GPU_DMABUF });
	before = sim_count(end, NULL).cuda_calls;
	check_ok(stream_run(stream, MESSAGES));
	if (end->rank == 1)
		*(uint64_t *)end->shared = sim_count(end, NULL).cuda_calls - before;
	assert_int_equal(sim_count(end, NULL).cuda_contexts_created, 0);
	stream_free(stream);
	side_close(&side);
}

static void the_data_path_calls_cuda_only_if_asked_to_flush_with_it(void **state)
{
	struct scene scene = { .fabric = PLAIN "gpu\n", .body = count_cuda_calls };

	scene_run(&scene);
	assert_int_equal(*(uint64_t *)scene_shared(), 0);
	scene.env = "NCCL_RAILWEAVE_FLUSH=cuda";
	scene_run(&scene);
	assert_true(*(uint64_t *)scene_shared() >= MESSAGES);
}

static void a_verbs_library_that_cannot_be_loaded_is_passed_over(void **state)
{
	field_list(&(struct field_case){ .fabric = PLAIN,
					 .env = "NCCL_IBVERBS_LIB=/nonexistent/verbs.so" });
	assert_string_equal(field_names(), "mlx5_0");
	expect_warnings(0, "NCCL_IBVERBS_LIB|/nonexistent/verbs.so", 1);
}

int field_setting_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(f25_a_timeout_out_of_range_is_replaced_with_a_warning),
		cmocka_unit_test(f25_a_dead_path_is_reported_whatever_the_timeout),
		cmocka_unit_test(f36_nccl_ib_disable_offers_no_device),
		cmocka_unit_test(f36_the_senders_class_and_level_reach_both_ends),
		cmocka_unit_test(f36_offers_may_have_a_class_of_their_own),
		cmocka_unit_test(f36_the_communicators_class_applies_unless_a_setting_does),
		cmocka_unit_test(f36_timeout_and_retries_reach_the_queue_pairs),
		cmocka_unit_test(f36_a_variable_that_is_ignored_is_logged),
		cmocka_unit_test(ece_is_used_only_if_both_ends_can_and_may),
		cmocka_unit_test(data_is_registered_with_relaxed_ordering_unless_that_is_off),
		cmocka_unit_test(adaptive_routing_adds_a_work_request_above_the_threshold),
		cmocka_unit_test(the_senders_number_of_queue_pairs_is_used_up_to_sixteen),
		cmocka_unit_test(the_data_path_calls_cuda_only_if_asked_to_flush_with_it),
		cmocka_unit_test(a_verbs_library_that_cannot_be_loaded_is_passed_over),
	};

	return cmocka_run_group_tests_name("settings", tests, NULL, NULL);
}
