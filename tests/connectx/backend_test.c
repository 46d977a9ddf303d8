/* What each backend writes to its doorbell registers, and what it does without one of its own. */
#include <stdio.h>

#include "support/harness.h"

#define DIRECT "NCCL_RAILWEAVE_QUEUES=mlx5 "
#define DEFAULT "NCCL_RAILWEAVE_QUEUES=verbs "
#define FALLBACK "NCCL_RAILWEAVE_QUEUES=mlx5 cannot be used on mlx5_0, so verbs are used instead"
#define STEPS 600 /* enough to go around every queue */
#define MAX_PROXIES 20
#define PAGES_OF_PLAIN_VERBS 9 /* one to open the device, and eight for queue pairs */

static const struct traffic traffic = { .slot = 4 * RW_KIB, .group = MAX_GROUP };

static void run(void (*body)(struct end *end), int ends, const char *env)
{
	scene_run(&(struct scene){ .body = body,
				   .epilogue = census_expect_finalized,
				   .ends = ends,
				   .connectx = "CONNECTX_NICS=2",
				   .env = env });
}

static void exchange_with_self(struct side sides[2], uint64_t steps, void (*between)(void))
{
	struct stream *streams[] = { stream_new(&sides[0], &traffic),
				     stream_new(&sides[1], &traffic) };

	stream_allow(streams[0], steps);
	stream_allow(streams[1], steps);
	for (struct guard guard = { 0 }; !stream_idle(streams[0]) || !stream_idle(streams[1]);) {
		bool progress = false;

		for (int i = 0; i < 2; i++) {
			check_ok(stream_poll(streams[i], &progress));
			between();
		}
		if (!progress)
			guard_pause(&guard, "the exchange");
	}
	stream_free(streams[0]);
	stream_free(streams[1]);
}

static void step(void)
{
	connectx()->step();
}

/* The NIC aborts at a copy that differs. */
static void trap_every_doorbell(struct end *end)
{
	struct connectx_counters before, after;
	struct side sides[2];

	check_ok(side_try_loop(end, 0, 1, sides));
	connectx()->trap_doorbells();
	before = connectx()->counters(CONNECTX_EVERY_NIC);
	exchange_with_self(sides, STEPS, step);
	after = connectx()->counters(CONNECTX_EVERY_NIC);
	assert_true(after.blueflames - before.blueflames >= STEPS / 2);
	assert_in_range(after.doorbells - before.doorbells, 2 * STEPS, after.wqes - before.wqes);
	connectx()->pause(false);
	side_close(&sides[0]);
	side_close(&sides[1]);
}

static void blueflame_copies_equal_their_wqes(void **state)
{
	run(trap_every_doorbell, 1, DEFAULT);
	connectx_expect_queues("extended");
	run(trap_every_doorbell, 1, DIRECT);
	connectx_expect_queues("direct");
}

static void move_data(struct end *end)
{
	for (int i = 0; i < 3; i++) {
		struct side side = side_open(end, 0);

		exchange(&side, &traffic, STEPS / 3);
		side_close(&side);
	}
}

/* The devices are open, so the next page that is asked for is a thread domain's. */
static void move_data_without_a_thread_domain(struct end *end)
{
	connectx()->refuse_uars(connectx_nic(end->rank, 0), 1);
	move_data(end);
	assert_int_equal(connectx()->counters(connectx_nic(end->rank, 0)).uars_refused, 1);
}

static void expect_one_line_at_each_end(const char *reason)
{
	char query[256];

	snprintf(query, sizeof(query), FALLBACK "|%s", reason);
	for (int rank = 0; rank < 2; rank++) {
		expect_warnings(rank, "", 1);
		expect_warnings(rank, query, 1);
		expect_logged(rank, "mlx5_0 posts and polls with| verbs.");
	}
}

static void direct_falls_back_when_no_doorbell_page_is_left(void **state)
{
	run(move_data_without_a_thread_domain, 2, DIRECT);
	expect_one_line_at_each_end("no doorbell page is left");
}

static void direct_falls_back_when_cqes_are_longer(void **state)
{
	run(move_data, 2, DIRECT "MLX5_CQE_SIZE=128");
	expect_one_line_at_each_end("unexpected layout|128 bytes");
	expect_lines(ANY_END, ANY_LEVEL, "direct mlx5 queues", 0, 0);
}

static void the_default_needs_no_thread_domain(void **state)
{
	run(move_data_without_a_thread_domain, 2, DEFAULT);
	expect_warnings(ANY_END, "", 0);
	connectx_expect_queues("extended");
}

static void the_default_takes_longer_cqes(void **state)
{
	run(move_data, 2, DEFAULT "MLX5_CQE_SIZE=128");
	expect_warnings(ANY_END, "", 0);
	connectx_expect_queues("extended");
}

/* As NCCL's proxy threads do, each makes its connections and drives them, while all are alive. */
static pthread_barrier_t all_there;

static void nothing(void)
{
}

static void *act_as_proxy(void *end)
{
	struct side sides[2];

	check_ok(side_try_loop(end, 0, 0, sides));
	pthread_barrier_wait(&all_there);
	exchange_with_self(sides, STEPS / MAX_PROXIES, nothing);
	pthread_barrier_wait(&all_there);
	side_close(&sides[0]);
	side_close(&sides[1]);
	return NULL;
}

static void run_proxies(struct end *end, unsigned count, unsigned pages)
{
	pthread_t threads[MAX_PROXIES];

	connectx()->limit_uars(CONNECTX_EVERY_NIC, pages);
	pthread_barrier_init(&all_there, NULL, count);
	for (unsigned i = 0; i < count; i++)
		threads[i] = test_thread(act_as_proxy, end);
	for (unsigned i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void expect_some_threads_to_share(void (*body)(struct end *end))
{
	run(body, 1, DEFAULT);
	expect_warnings(ANY_END, "", 0);
	run(body, 1, DIRECT);
	expect_warnings(ANY_END, "", 1);
	expect_warnings(ANY_END, FALLBACK "|no doorbell page is left", 1);
	expect_logged(ANY_END, "direct mlx5 queues");
	expect_logged(ANY_END, "posts and polls with| verbs.");
}

static void run_many_proxies(struct end *end)
{
	run_proxies(end, MAX_PROXIES, PAGES_OF_PLAIN_VERBS);
	assert_int_equal(connectx()->counters(CONNECTX_EVERY_NIC).uars_refused, 0);
}

/* NCCL's own transport never asks for more than these, however many threads it has. */
static void many_threads_fit_in_the_pages_of_plain_verbs(void **state)
{
	expect_some_threads_to_share(run_many_proxies);
}

static void run_out_of_pages(struct end *end)
{
	run_proxies(end, 4, 2);
	assert_true(connectx()->counters(CONNECTX_EVERY_NIC).uars_refused);
}

static void threads_share_the_last_page(void **state)
{
	expect_some_threads_to_share(run_out_of_pages);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(blueflame_copies_equal_their_wqes),
		cmocka_unit_test(direct_falls_back_when_no_doorbell_page_is_left),
		cmocka_unit_test(direct_falls_back_when_cqes_are_longer),
		cmocka_unit_test(the_default_needs_no_thread_domain),
		cmocka_unit_test(the_default_takes_longer_cqes),
		cmocka_unit_test(many_threads_fit_in_the_pages_of_plain_verbs),
		cmocka_unit_test(threads_share_the_last_page),
	};

	return !!cmocka_run_group_tests(tests, NULL, NULL);
}
