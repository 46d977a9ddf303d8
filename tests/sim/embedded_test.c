/* A fabric inside the test, on the test's own clock. */
#include <poll.h>

#include "rig.h"

#define STORMY "fabric 1\nrandom jitter=50us reorder=words\n" TWO_HOSTS "fault drop a:n percent=3\n"

static uint64_t clock_ns;
static int ready_fd;

static uint64_t read_clock(void *arg)
{
	return clock_ns;
}

static void charge(void *arg, uint64_t ns)
{
	clock_ns += ns;
}

static void note_ready(void *arg, int fd)
{
	ready_fd = fd;
	sim->next_event(); /* would hang if the lock were held */
}

static void embed_pair(const char *text, uint64_t seed)
{
	static const struct rw_sim_hooks hooks = { NULL, read_clock, charge, note_ready };

	sim = fabric_sim();
	clock_ns = 5 * SECOND;
	assert_int_equal(sim->embed(text, seed, &hooks), 0);
	open_end(&a, "a", "n");
	assert_int_equal(sim->become("b", 7), 0);
	open_end(&b, NULL, "n");
	connect_ends(&a, &b);
}

static struct ibv_wc run_to_completion(struct rig_end *end)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(end->cq, 1, &wc)) {
		assert_int_not_equal(sim->next_event(), RW_SIM_NEVER);
		clock_ns = sim->next_event();
		sim->run();
	}
	return wc;
}

static uint64_t history(uint64_t seed)
{
	uint64_t hash = 0;

	embed_pair(STORMY, seed);
	for (int i = 0; i < 20; i++) {
		post(&a, IBV_WR_RDMA_WRITE, 100 * KIB);
		hash = hash * 31 + run_to_completion(&a).byte_len + clock_ns + a.own.qpn;
	}
	return hash;
}

static void a_seed_fixes_everything(void **state)
{
	uint64_t first = history(1);

	assert_int_not_equal(history(2), first);
	assert_int_equal(history(1), first);
}

static void commands_and_events_go_through_the_hooks(void **state)
{
	struct pollfd ready = { .events = POLLIN };
	uint64_t start;

	embed_pair("fabric 1\ncost command=1ms\n" TWO_HOSTS, 1);
	start = clock_ns;
	assert_non_null(ibv_alloc_pd(a.context));
	assert_int_equal(clock_ns - start, MS);
	assert_int_equal(sim->next_event(), RW_SIM_NEVER);
	assert_int_equal(sim->fault("down b:n at=2s"), 0);
	assert_int_equal(sim->next_event(), clock_ns + 2 * SECOND);
	clock_ns += 2 * SECOND;
	sim->run();
	ready.fd = ready_fd;
	assert_true(ready_fd == b.context->async_fd && poll(&ready, 1, 0) == 1);
}

static void a_logical_process_can_be_killed(void **state)
{
	embed_pair("fabric 1\n" TWO_HOSTS, 1);
	assert_int_equal(COUNT(NULL, live_qps), 1);
	assert_int_equal(sim->kill_process(7), 0);
	assert_int_equal(COUNT(NULL, live_qps), 0);
	assert_int_equal(try_post(&b, IBV_WR_RDMA_WRITE, 8, 0), EIO);
	assert_int_equal(ibv_destroy_qp(b.qp), EIO);
	post(&a, IBV_WR_RDMA_WRITE, 8);
	assert_int_equal(run_to_completion(&a).status, IBV_WC_RETRY_EXC_ERR);
}

static void twenty_thousand_queue_pairs_and_a_hundred_thousand_regions_work(void **state)
{
	const struct ibv_qp_cap cap = { 1, 1, 1, 1, 0 };

	embed_pair("fabric 1\n" TWO_HOSTS, 1);
	for (int i = 0; i < 10000; i++) {
		a.qp = b.qp = NULL;
		replace_qp(&a, cap, false);
		replace_qp(&b, cap, false);
		for (int k = 0; k < 10; k++)
			use_memory(&b, b.buffer, ibv_reg_mr(b.pd, b.buffer, 4096, RIGHTS));
		connect_ends(&a, &b);
		post(&a, IBV_WR_RDMA_WRITE, 8);
		assert_int_equal(run_to_completion(&a).status, IBV_WC_SUCCESS);
	}
	assert_true(COUNT("*", live_qps) > 20000 && COUNT("*", live_mrs) > 100000);
}

static void a_hang_is_waited_out_through_the_hook(void **state)
{
	uint64_t start;

	embed_pair("fabric 1\ncost command=1ms\n" TWO_HOSTS, 1);
	start = clock_ns;
	assert_int_equal(sim->fault("hang a:n for=70s"), 0);
	assert_int_equal(sim->fault("down a:n at=1s"), 0);
	assert_true(!ibv_alloc_pd(a.context) && errno == ETIMEDOUT);
	assert_int_equal(clock_ns - start, 60 * SECOND);
	assert_int_equal(sim->port_state("a:n"), IBV_PORT_DOWN);
	assert_non_null(ibv_alloc_pd(a.context));
	assert_int_equal(clock_ns - start, 70 * SECOND + MS);
}

/* Connects a to a buffer on b's GPU, through this one of b's NICs. */
static void embed_with_gpu(const char *nic, bool to_itself)
{
	void *memory;

	embed_pair("fabric 1\nhost a\nnic n\nhost b peermem=yes\ngpu\nnic n\n"
		   "nic bad gpu_access=broken\n",
		   1);
	open_end(&a, to_itself ? "b" : "a", to_itself ? nic : "n");
	open_end(&b, "b", nic);
	memory = sim->gpu_alloc(0, MIB);
	use_memory(&b, memory, ibv_reg_mr(b.pd, memory, MIB, RIGHTS));
	connect_ends(&a, &b);
	post_receive(&b, KIB);
}

static void every_access_to_a_gpu_fails_through_the_broken_nic_alone(void **state)
{
	static const struct {
		struct rig_end *poster;
		enum ibv_wr_opcode opcode;
		enum ibv_wc_status status, receive;
		int event;
	} cases[] = {
		{ &b, IBV_WR_RDMA_WRITE, IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR, -1 },
		{ &b, IBV_WR_RDMA_READ, IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR, -1 },
		{ &a, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR, -1 },
		{ &a, IBV_WR_SEND, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR, -1 },
		{ &a, IBV_WR_RDMA_WRITE, IBV_WC_REM_OP_ERR, IBV_WC_WR_FLUSH_ERR,
		  IBV_EVENT_QP_FATAL },
		{ &a, IBV_WR_RDMA_READ, IBV_WC_REM_OP_ERR, IBV_WC_WR_FLUSH_ERR,
		  IBV_EVENT_QP_FATAL },
	};

	for (size_t i = 0; i < 2 * sizeof(cases) / sizeof(cases[0]); i++) {
		struct rig_end *poster = cases[i / 2].poster;

		embed_with_gpu("n", i % 2);
		post(poster, cases[i / 2].opcode, KIB);
		assert_int_equal(run_to_completion(poster).status, IBV_WC_SUCCESS);
		embed_with_gpu("bad", i % 2);
		post(poster, cases[i / 2].opcode, KIB);
		assert_int_equal(run_to_completion(poster).status, cases[i / 2].status);
		assert_int_equal(run_to_completion(&b).status, cases[i / 2].receive);
		assert_int_equal(next_event(&b), cases[i / 2].event);
	}
}

static void a_queue_pair_that_reads_a_gpu_from_itself_is_flushed(void **state)
{
	embed_with_gpu("bad", true);
	replace_qp(&a, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }, false);
	connect_to(&a, &a.own);
	a.peer.buffer = b.own.buffer;
	a.peer.rkey = ibv_reg_mr(a.pd, b.buffer, MIB, RIGHTS)->rkey;
	post(&a, IBV_WR_RDMA_READ, 1);
	assert_int_equal(run_to_completion(&a).status, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(next_event(&a), IBV_EVENT_QP_FATAL);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(a_seed_fixes_everything),
		TEST(commands_and_events_go_through_the_hooks),
		TEST(a_logical_process_can_be_killed),
		TEST(twenty_thousand_queue_pairs_and_a_hundred_thousand_regions_work),
		TEST(a_hang_is_waited_out_through_the_hook),
		TEST(every_access_to_a_gpu_fails_through_the_broken_nic_alone),
		TEST(a_queue_pair_that_reads_a_gpu_from_itself_is_flushed),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
