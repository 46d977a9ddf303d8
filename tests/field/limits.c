/* Registration, GPU support, and what NICs and the system run out of. */
#include <errno.h>
#include <sys/resource.h>

#include "field/field.h"

static void run_alone(const char *fabric, void (*body)(struct end *end), const void *arg)
{
	scene_run(&(struct scene){ .fabric = fabric, .ends = 1, .body = body, .arg = arg });
}

static void close_loop(struct side sides[2])
{
	side_close(&sides[0]);
	side_close(&sides[1]);
}

static void expect_loop_works(struct side sides[2])
{
	struct stream *streams[2];

	for (int i = 0; i < 2; i++) {
		streams[i] = stream_new(&sides[i], &(struct traffic){ .slot = 4096 });
		stream_allow(streams[i], 20);
	}
	check_ok(streams_drain(streams, 2));
	stream_free(streams[0]);
	stream_free(streams[1]);
}

struct locking {
	size_t limit, held, wanted;
};

static void register_past_the_limit(struct end *end)
{
	const struct locking *locking = end->arg;
	struct buffer held, wanted = buffer_alloc(end, HOST_MEMORY, 0, locking->wanted);
	struct side sides[2];

	assert_int_equal(
		setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ locking->limit, locking->limit }), 0);
	check_ok(side_try_loop(end, 0, 0, sides));
	held = buffer_new(&sides[0], HOST_MEMORY, locking->held);
	check_gives(buffer_register(&sides[0], &wanted), NCCL_SYSTEM_ERROR);
	*(uint64_t *)end->shared = sim_count(end, NULL).registered_bytes;

	expect_loop_works(sides);
	buffer_free(&sides[0], &held);
	buffer_free(&sides[0], &wanted);
	close_loop(sides);
}

/* F16: RLIMIT_MEMLOCK is too low for a buffer, alone or with those before it. */
static void f16_the_locked_memory_limit_is_named_with_the_figures(void **state)
{
	static const struct locking cases[] = { { 8 * RW_MIB, RW_MIB, 64 * RW_MIB },
						{ 5 * RW_MIB, 3 * RW_MIB, 2 * RW_MIB } };
	struct rlimit allowed;

	getrlimit(RLIMIT_MEMLOCK, &allowed);
	if (allowed.rlim_max < cases[0].limit)
		skip();
	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		run_alone("fabric 1\nhost a memlock=rlimit\nnic mlx5_0\n", register_past_the_limit,
			  &cases[i]);
		expect_warnings(0,
				field_text("mlx5_0:1|register %zu bytes|registered %ju "
					   "bytes|lock %zu bytes|ulimit -l",
					   cases[i].wanted,
					   (uintmax_t) * (uint64_t *)scene_shared(),
					   cases[i].limit),
				1);
		expect_warnings(0, "", 1);
	}
}

static void connect_under_a_tiny_limit(struct end *end)
{
	struct side sides[2];

	assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 64 * RW_KIB, 64 * RW_KIB }),
			 0);
	check_gives(side_try_loop(end, 0, 0, sides), NCCL_SYSTEM_ERROR);
	close_loop(sides);
}

static void f16_a_limit_too_low_even_for_the_queues_is_named_too(void **state)
{
	run_alone("fabric 1\nhost a memlock=rlimit\nnic mlx5_0\n", connect_under_a_tiny_limit,
		  NULL);
	expect_lines(0, NCCL_LOG_WARN, "mlx5_0|lock 65536 bytes|ulimit -l", 1, 2);
}

/* F17: the dma-buf verb exists but the kernel or driver lacks it, or the library lacks the verb. */
static void f17_only_the_gpu_paths_that_work_are_advertised(void **state)
{
	static const struct {
		const char *library, *peermem, *nic;
		int support;
		enum memory memory;
		const char *line;
	} cases[] = {
		{ "", "no", "dmabuf=no", 0, HOST_MEMORY, "no GPUDirect" },
		{ "", "yes", "dmabuf=no", NCCL_PTR_CUDA, GPU_PEERMEM,
		  "by peer memory (no dma-buf)" },
		{ "without reg_dmabuf_mr reg_mr_iova2", "yes", "", NCCL_PTR_CUDA, GPU_PEERMEM,
		  "by peer memory" },
		{ "", "no", "", NCCL_PTR_DMABUF, GPU_DMABUF, "by dma-buf." },
		{ "", "yes", "", NCCL_PTR_CUDA | NCCL_PTR_DMABUF, GPU_DMABUF,
		  "dma-buf or peer memory" },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		field_works(&(struct field_case){
			.fabric = field_text(
				"fabric 1\n%s\nhost h count=2 peermem=%s\nnic mlx5_0 %s\ngpu\n",
				cases[i].library, cases[i].peermem, cases[i].nic),
			.memory = cases[i].memory });
		assert_int_equal(field_device(0)->props.ptr_support,
				 NCCL_PTR_HOST | cases[i].support);
		expect_lines(0, NCCL_LOG_INFO, field_text("Device 0|%s", cases[i].line), 1, 1);
	}
}

static void f17_support_is_found_for_each_nic(void **state)
{
	field_list(
		&(struct field_case){ .fabric = "fabric 1\nhost a\nnic old dmabuf=no\nnic new\n" });
	assert_int_equal(field_device(0)->props.ptr_support, NCCL_PTR_HOST);
	assert_int_equal(field_device(1)->props.ptr_support, NCCL_PTR_HOST | NCCL_PTR_DMABUF);
}

static void register_refused_gpu_memory(struct end *end)
{
	struct buffer buffer = buffer_alloc(end, *(const enum memory *)end->arg, 0, 2 * RW_MIB);
	struct side sides[2];

	check_ok(side_try_loop(end, 0, 0, sides));
	check_gives(buffer_register(&sides[1], &buffer), NCCL_SYSTEM_ERROR);
	expect_loop_works(sides);
	buffer_free(&sides[1], &buffer);
	close_loop(sides);
}

static void f17_a_refused_gpu_buffer_is_explained(void **state)
{
	static const struct {
		const char *peermem, *nic;
		enum memory memory;
		const char *facts;
	} cases[] = {
		{ "yes", "gpu_access=refused", GPU_PEERMEM, "nvidia_peermem is loaded" },
		{ "no", "dmabuf=no", GPU_PEERMEM, "No peer-memory module|lacks dma-buf" },
		{ "no", "gpu_access=refused", GPU_DMABUF, "by dma-buf|No peer-memory module" },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		run_alone(field_text("fabric 1\nhost a peermem=%s\nnic mlx5_0 %s\ngpu\n",
				     cases[i].peermem, cases[i].nic),
			  register_refused_gpu_memory, &cases[i].memory);
		expect_warnings(
			0,
			field_text("2097152 bytes|GPU memory|mlx5_0:1|NCCL_NET_GDR_LEVEL|%s",
				   cases[i].facts),
			1);
	}
}

static void gpu_memory_passed_as_host_memory_is_never_touched(void **state)
{
	field_works(&(struct field_case){
		.fabric = "fabric 1\nhost h count=2 peermem=yes\nnic mlx5_0\ngpu\n",
		.memory = GPU_AS_HOST });
	field_gpu_registration();
	assert_true(field_counters()->cuda_calls > 0);
	assert_int_equal(field_counters()->cuda_contexts_created, 0);
}

#define MOST_CONNECTIONS 200

static void connect_until_refused(struct end *end)
{
	static struct side sides[MOST_CONNECTIONS][2];
	int count = 0;

	while (side_try_loop(end, 0, 0, sides[count]) == NCCL_SUCCESS)
		assert_in_range(++count, 1, MOST_CONNECTIONS - 1);
	assert_true(count > 0);
	close_loop(sides[count]);
	while (count--) {
		expect_loop_works(sides[count]);
		close_loop(sides[count]);
	}
}

/* F18: the NIC has no more queue pairs or completion queues to give. */
static void f18_at_a_queue_limit_the_counts_are_given_and_open_connections_work(void **state)
{
	static const char *const cases[][2] = {
		{ "max_qp=12", "queue pair|holds 12 queue pairs|maxima|are 12, " },
		{ "max_qp=5 profile=connectx-ib", "queue pair|holds 5 queue pairs|are 5, " },
		{ "max_cq=2 max_cqe=4096", "completion queue|, 2 completion queues|, 2 and " },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		run_alone(field_text("fabric 1\nhost a\nnic mlx5_0 %s\n", cases[i][0]),
			  connect_until_refused, NULL);
		expect_lines(0, NCCL_LOG_WARN, field_text("mlx5_0|memory regions|%s", cases[i][1]),
			     1, 2);
		expect_lines(0, ANY_LEVEL, "ulimit -l", 0, 0);
	}
}

static void register_until_refused(struct end *end)
{
	struct buffer buffers[16];
	struct side sides[2];
	int count = 0;

	check_ok(side_try_loop(end, 0, 0, sides));
	do {
		assert_in_range(count, 0, RW_ARRAY_SIZE(buffers) - 1);
		buffers[count] = buffer_alloc(end, HOST_MEMORY, 0, 4096);
	} while (buffer_register(&sides[0], &buffers[count++]) == NCCL_SUCCESS);
	while (count--)
		buffer_free(&sides[0], &buffers[count]);
	expect_loop_works(sides);
	close_loop(sides);
}

static void f18_running_out_of_memory_regions_does_not_blame_memlock(void **state)
{
	run_alone("fabric 1\nhost a\nnic mlx5_0 max_mr=9\n", register_until_refused, NULL);
	expect_warnings(0, "and 9 memory regions|maxima|and 9.", 1);
	expect_lines(0, ANY_LEVEL, "ulimit -l", 0, 0);
}

#define IDLE_CONNECTIONS 50

static void open_idle_connections(struct end *end)
{
	struct side sides[IDLE_CONNECTIONS];

	for (int i = 0; i < IDLE_CONNECTIONS; i++)
		sides[i] = side_open(end, 0);
	barrier(end);
	if (end->rank == 0)
		*(struct rw_sim_counters *)end->shared = sim_count(end, "*");
	barrier(end);
	for (int i = 0; i < IDLE_CONNECTIONS; i++)
		side_close(&sides[i]);
}

/* NCCL's own transport takes a queue pair, a completion queue and two regions at each end. */
static void f18_an_idle_connection_costs_a_queue_pair_and_little_else(void **state)
{
	const struct rw_sim_counters *held;

	scene_run(&(struct scene){ .fabric = TWO_HOSTS "nic mlx5_0\n",
				   .body = open_idle_connections });
	held = scene_shared();
	assert_int_equal(held->live_qps, 2 * IDLE_CONNECTIONS);
	assert_in_range(held->live_cqs, 2, IDLE_CONNECTIONS / 2);
	assert_in_range(held->live_mrs, 2, IDLE_CONNECTIONS / 2);
}

/* F21: a queue pair with too much inline data is refused, and nothing tells the limit. */
static void f21_any_inline_limit_works(void **state)
{
	static const int limits[][2] = { { 101, 101 }, { 0, 0 }, { 63, 988 }, { 988, 1 } };

	for (size_t i = 0; i < RW_ARRAY_SIZE(limits); i++) {
		field_works(&(struct field_case){
			.fabric = field_text("fabric 1\nhost a\nnic irdma0 inline=%d\nhost b\nnic "
					     "irdma0 inline=%d\n",
					     limits[i][0], limits[i][1]),
			.env = i % 2 ? NULL : "NCCL_IB_USE_INLINE=1" });
		assert_int_equal(field_sender("a:")->attr.cap.max_inline_data > 0,
				 limits[i][0] > 0);
		expect_warnings(ANY_END, "", 0);
	}
}

/* The NIC relents after two refusals, so a queue pair that asked afresh would get more. */
static void connect_after_refusals(struct end *end)
{
	struct side first[2], second[2];
	struct rw_sim_qp_info qp;
	int lessened = 0;

	assert_int_equal(end->sim->fail_verb("create_qp", 1, EINVAL, 2), 0);
	check_ok(side_try_loop(end, 0, 0, first));
	check_ok(side_try_loop(end, 0, 0, second));
	assert_int_equal(sim_count(end, NULL).verbs_failed, 2);
	for (uint32_t cursor = 0; !end->sim->next_qp(&cursor, &qp);)
		lessened += qp.attr.cap.max_inline_data < 64;
	assert_int_equal(lessened, 4);
	close_loop(first);
	close_loop(second);
}

static void f21_the_limit_is_learnt_once(void **state)
{
	run_alone("fabric 1\nhost a\nnic mlx5_0\n", connect_after_refusals, NULL);
}

int field_limit_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(f16_the_locked_memory_limit_is_named_with_the_figures),
		cmocka_unit_test(f16_a_limit_too_low_even_for_the_queues_is_named_too),
		cmocka_unit_test(f17_only_the_gpu_paths_that_work_are_advertised),
		cmocka_unit_test(f17_support_is_found_for_each_nic),
		cmocka_unit_test(f17_a_refused_gpu_buffer_is_explained),
		cmocka_unit_test(gpu_memory_passed_as_host_memory_is_never_touched),
		cmocka_unit_test(
			f18_at_a_queue_limit_the_counts_are_given_and_open_connections_work),
		cmocka_unit_test(f18_running_out_of_memory_regions_does_not_blame_memlock),
		cmocka_unit_test(f18_an_idle_connection_costs_a_queue_pair_and_little_else),
		cmocka_unit_test(f21_any_inline_limit_works),
		cmocka_unit_test(f21_the_limit_is_learnt_once),
	};

	return cmocka_run_group_tests_name("limits", tests, NULL, NULL);
}
