/* Fetch-and-add, with which NCCL's own RMA backend signals a put. */
#include "rig.h"

#define ATOMIC_RIGHTS (RIGHTS | IBV_ACCESS_REMOTE_ATOMIC)
#define COUNTER_AT (MIB - 8)
#define RESULTS_AT (MIB - 8UL * DEPTH)

static void allow_adds(void *memory)
{
	struct ibv_qp_attr attr = { .qp_access_flags = ATOMIC_RIGHTS };

	use_memory(&b, memory, ibv_reg_mr(b.pd, memory, MIB, ATOMIC_RIGHTS));
	assert_int_equal(ibv_modify_qp(b.qp, &attr, IBV_QP_ACCESS_FLAGS), 0);
	a.peer = b.own;
}

static void start_adder(const char *text, uint8_t may_send, uint8_t may_take)
{
	open_pair(text);
	a.attr.max_rd_atomic = may_send;
	b.attr.max_dest_rd_atomic = may_take;
	connect_ends(&a, &b);
	allow_adds(b.buffer);
}

static uint64_t *word_at(void *buffer, size_t offset)
{
	return (uint64_t *)buffer + offset / 8;
}

/* What it finds goes to this slot of a's buffer. */
static int try_add(uint64_t addend, size_t slot, uint32_t size, unsigned flags)
{
	struct ibv_sge sge = { a.own.buffer + RESULTS_AT + 8 * slot, size, a.mr->lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
					.send_flags = flags | IBV_SEND_SIGNALED,
					.wr.atomic = { .remote_addr = a.peer.buffer + COUNTER_AT,
						       .compare_add = addend,
						       .rkey = a.peer.rkey } };

	return ibv_post_send(a.qp, &wr, &bad);
}

static void add(uint64_t addend, size_t slot)
{
	assert_int_equal(try_add(addend, slot, 8, 0), 0);
}

static void expect_found(size_t slot, uint64_t value)
{
	struct ibv_wc wc = expect_status(&a, IBV_WC_SUCCESS);

	assert_true(wc.opcode == IBV_WC_FETCH_ADD && wc.byte_len == 8);
	assert_int_equal(word_at(a.buffer, RESULTS_AT)[slot], value);
}

static void an_add_returns_what_it_found_and_wraps(void **state)
{
	start_adder(VIRTUAL TWO_HOSTS, 1, 1);
	*word_at(b.buffer, COUNTER_AT) = 1ULL << 40;
	add(5, 0);
	add(UINT64_MAX, 1);
	expect_found(0, 1ULL << 40);
	expect_found(1, (1ULL << 40) + 5);
	assert_int_equal(*word_at(b.buffer, COUNTER_AT), (1ULL << 40) + 4);
	expect_no_completion(&b);
}

static void an_add_whose_answer_is_lost_is_made_once(void **state)
{
	start_adder(VIRTUAL TWO_HOSTS, 4, 4);
	assert_int_equal(sim->fault("drop a:n dir=in for=100us"), 0);
	for (size_t i = 0; i < 4; i++)
		add(10, i);
	for (size_t i = 0; i < 4; i++)
		expect_found(i, 10 * i);
	assert_int_equal(COUNT("a", timeouts), 1);
	assert_int_equal(COUNT("b", bytes_sent), 2 * 4 * 8);
	assert_int_equal(COUNT("b", adds_served), 4);
	assert_int_equal(*word_at(b.buffer, COUNTER_AT), 40);
}

static void adds_between_writes_stay_exact_under_loss(void **state)
{
	uint64_t total = 0;

	start_adder(VIRTUAL TWO_HOSTS "fault drop a:n percent=5\n", 3, 3);
	for (int round = 0; round < 100; round++) {
		for (size_t i = 0; i < DEPTH / 2; i++) {
			assert_int_equal(try_post(&a, IBV_WR_RDMA_WRITE, 6000, 0), 0);
			add(1, i);
		}
		for (size_t i = 0; i < DEPTH / 2; i++)
			expect_found(i, total++);
	}
	assert_true(COUNT("a", packets_dropped) > 50 && COUNT("b", bytes_sent) > 8 * total);
	assert_int_equal(*word_at(b.buffer, COUNTER_AT), total);
}

static void expect_signal_behind_its_data(void *view)
{
	for (uint64_t seed = 1; seed <= 20; seed++) {
		fill(a.buffer, 64 * KIB, seed);
		assert_int_equal(try_post(&a, IBV_WR_RDMA_WRITE, 64 * KIB, 0), 0);
		add(1, 0);
		while (*word_at(view, COUNTER_AT) < seed)
			assert_int_equal(ibv_poll_cq(b.cq, 1, &(struct ibv_wc){ 0 }), 0);
		assert_int_equal(words_filled(view, 64 * KIB, seed), 8 * KIB);
		expect_found(0, seed - 1);
	}
}

static void an_add_does_not_pass_earlier_writes(void **state)
{
	void *view;

	start_adder(VIRTUAL "random reorder=lines jitter=50us\n" TWO_HOSTS, 1, 1);
	expect_signal_behind_its_data(b.buffer);

	view = start_with_gpu(VIRTUAL GPU_HOSTS("flush=always", ""), "n");
	allow_adds(b.buffer);
	expect_signal_behind_its_data(view);
}

static void expect_refusal(enum ibv_wc_status status, int event)
{
	add(1, 0);
	expect_status(&a, status);
	assert_int_equal(next_event(&b), event);
	assert_int_equal(COUNT("b", adds_served), 0);
}

static void the_responder_wants_both_rights_and_an_aligned_word(void **state)
{
	struct ibv_qp_attr attr = { .qp_access_flags = RIGHTS };

	start_adder(VIRTUAL TWO_HOSTS, 1, 1);
	a.peer.rkey = ibv_reg_mr(b.pd, b.buffer, MIB, RIGHTS)->rkey;
	expect_refusal(IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);

	start_adder(VIRTUAL TWO_HOSTS, 1, 1);
	assert_int_equal(ibv_modify_qp(b.qp, &attr, IBV_QP_ACCESS_FLAGS), 0);
	expect_refusal(IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);

	start_adder(VIRTUAL TWO_HOSTS, 1, 1);
	a.peer.buffer -= 4;
	expect_refusal(IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);

	start_adder(VIRTUAL TWO_HOSTS, 1, 0);
	expect_refusal(IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
}

static void a_malformed_add_is_a_violation(void **state)
{
	start_adder(VIRTUAL TWO_HOSTS, 0, 1);
	expect_violations(3);
	assert_int_equal(try_add(1, 0, 4, 0), EINVAL);
	assert_int_equal(try_add(1, 0, 8, IBV_SEND_INLINE), EINVAL);
	add(1, 0);
	expect_status(&a, IBV_WC_LOC_QP_OP_ERR);
}

static void a_nic_without_atomics_says_so_and_refuses(void **state)
{
	struct ibv_device_attr attr;

	start_adder(VIRTUAL "host a\nnic n profile=e810\nhost b\nnic n\n", 1, 1);
	assert_true(!ibv_query_device(b.context, &attr) && attr.atomic_cap == IBV_ATOMIC_HCA);
	assert_true(!ibv_query_device(a.context, &attr) && attr.atomic_cap == IBV_ATOMIC_NONE);
	assert_int_equal(try_add(1, 0, 8, 0), EOPNOTSUPP);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(an_add_returns_what_it_found_and_wraps),
		TEST(an_add_whose_answer_is_lost_is_made_once),
		TEST(adds_between_writes_stay_exact_under_loss),
		TEST(an_add_does_not_pass_earlier_writes),
		TEST(the_responder_wants_both_rights_and_an_aligned_word),
		TEST(a_malformed_add_is_a_violation),
		TEST(a_nic_without_atomics_says_so_and_refuses),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
