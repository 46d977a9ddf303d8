/* The flush of the ionic profile, which is its driver's work. */
#include "rig.h"

#define IONIC VIRTUAL "defaults profile=ionic\n" TWO_HOSTS
#define RING_SLOTS 64
#define BATCH (2 * DEPTH)

static struct ibv_wc wc[BATCH];

static int poll_b(int count)
{
	sim->wait_idle();
	return ibv_poll_cq(b.cq, count, wc);
}

static void send_one(struct rig_end *from)
{
	post(from, IBV_WR_RDMA_WRITE_WITH_IMM, 8);
	expect_status(from, IBV_WC_SUCCESS);
}

/* Keeps this many receives posted on b, replacing each one that is used. */
static void start_receiving(const char *text, int posted, int used)
{
	start_pair(text);
	for (int i = 0; i < posted; i++)
		post_receive(&b, 0);
	for (int i = 0; i < used; i++) {
		send_one(&a);
		expect_status(&b, IBV_WC_SUCCESS);
		post_receive(&b, 0);
	}
}

static void expect_flushed(int count)
{
	assert_int_equal(poll_b(BATCH), count);
	for (int i = 0; i < count; i++)
		assert_int_equal(wc[i].status, IBV_WC_WR_FLUSH_ERR);
}

static void the_flush_is_whole_only_at_the_start_of_the_ring(void **state)
{
	static const struct {
		const char *text;
		int used, flushed;
	} cases[] = {
		{ IONIC, 0, 8 },
		{ IONIC, 3, 5 },
		{ IONIC, RING_SLOTS, 8 },
		{ VIRTUAL TWO_HOSTS, 3, 8 },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		start_receiving(cases[i].text, 8, cases[i].used);
		set_state(&b, IBV_QPS_ERR);
		expect_flushed(cases[i].flushed);
		assert_int_equal(poll_b(BATCH), 0);
	}
}

static void a_flush_that_cannot_start_gives_eio_once_for_each_try(void **state)
{
	start_receiving(IONIC, 8, 20);
	for (int i = 0; i < 3; i++) {
		if (i < 2)
			set_state(&b, IBV_QPS_ERR);
		else
			post_receive(&b, 0);
		assert_int_equal(poll_b(BATCH), -EIO);
		assert_int_equal(poll_b(BATCH), 0);
	}
}

static void other_queue_pairs_go_on_after_eio(void **state)
{
	struct ibv_qp *failed;

	start_receiving(IONIC, 8, 20);
	set_state(&b, IBV_QPS_ERR);
	assert_int_equal(poll_b(BATCH), -EIO);
	failed = b.qp;
	b.qp = NULL;
	replace_qp(&a, (struct ibv_qp_cap){ DEPTH, DEPTH, 1, 1, 0 }, false);
	replace_qp(&b, (struct ibv_qp_cap){ DEPTH, DEPTH, 1, 1, 0 }, false);
	connect_ends(&a, &b);
	expect_transfer(&a, &b, KIB);
	assert_int_equal(ibv_destroy_qp(failed), 0);
	expect_transfer(&a, &b, KIB);
}

static void unpolled_successes_come_back_as_flushed(void **state)
{
	start_receiving(IONIC, 4, 0);
	send_one(&a);
	post(&b, IBV_WR_RDMA_WRITE, 8);
	sim->wait_idle();
	set_state(&b, IBV_QPS_ERR);
	expect_flushed(5);
	assert_int_equal(COUNT("b", arrivals), 1);
}

static void a_failure_that_the_nic_finds_keeps_earlier_successes(void **state)
{
	start_receiving(IONIC, 4, 0);
	send_one(&a);
	assert_int_equal(sim->fault("error b:n 12"), 0);
	post(&b, IBV_WR_RDMA_WRITE, 8);
	assert_int_equal(poll_b(BATCH), 5);
	assert_int_equal(wc[0].status, IBV_WC_SUCCESS);
	assert_int_equal(wc[1].status, IBV_WC_RETRY_EXC_ERR);
	assert_int_equal(wc[4].status, IBV_WC_WR_FLUSH_ERR);
}

static void a_poll_that_real_completions_fill_forgets_the_flush(void **state)
{
	struct rig_end other;

	start_receiving(IONIC, 4, 0);
	other = b;
	other.qp = NULL;
	replace_qp(&other, (struct ibv_qp_cap){ DEPTH, DEPTH, 1, 1, 0 }, false);
	connect_to(&other, &other.own);
	set_state(&b, IBV_QPS_ERR);
	post(&other, IBV_WR_RDMA_WRITE, 8);
	assert_int_equal(poll_b(1), 1);
	assert_int_equal(wc[0].status, IBV_WC_SUCCESS);
	assert_int_equal(poll_b(BATCH), 0);
	set_state(&b, IBV_QPS_ERR);
	expect_flushed(4);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(the_flush_is_whole_only_at_the_start_of_the_ring),
		TEST(a_flush_that_cannot_start_gives_eio_once_for_each_try),
		TEST(other_queue_pairs_go_on_after_eio),
		TEST(unpolled_successes_come_back_as_flushed),
		TEST(a_failure_that_the_nic_finds_keeps_earlier_successes),
		TEST(a_poll_that_real_completions_fill_forgets_the_flush),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
