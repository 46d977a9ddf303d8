/* The emulated NIC is strict, and fails as the hardware does. Each case has a process of its own.
 */
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

#include "connectx/connectx.h"

#define BYTES 50000
#define DEPTH 16
#define CQ_ENTRIES 16
#define TIMEOUT 10
#define PATIENCE_NS (8 * (4096ULL << TIMEOUT))
#define WRITE_SEGMENTS 2

static const struct connectx *nic;

static struct end {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	uint8_t data[BYTES];
} ends[2], *const a = &ends[0], *const b = &ends[1];

static struct ibv_qp *create_qp(const struct end *end)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.cap = { DEPTH, DEPTH, 1, 1, 0 },
		.qp_type = IBV_QPT_RC,
	};

	return ibv_create_qp(end->pd, &attr);
}

static void open_end(struct end *end, struct ibv_device *device)
{
	assert_non_null(end->context = ibv_open_device(device));
	assert_non_null(end->pd = ibv_alloc_pd(end->context));
	assert_non_null(end->cq = ibv_create_cq(end->context, CQ_ENTRIES - 1, NULL, NULL, 0));
	assert_non_null(end->qp = create_qp(end));
	assert_non_null(end->mr = ibv_reg_mr(end->pd, end->data, BYTES,
					     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
}

static void connect_end(struct end *end, const struct end *peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = IBV_MTU_4096,
		.dest_qp_num = peer->qp->qp_num,
		.ah_attr = { .is_global = 1, .port_num = 1 },
		.timeout = TIMEOUT,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};

	assert_false(ibv_query_gid(peer->context, 1, 0, &attr.ah_attr.grh.dgid));
	assert_false(ibv_modify_qp(end->qp, &attr,
				   IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					   IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	assert_false(ibv_modify_qp(end->qp, &attr,
				   IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					   IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
					   IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	assert_false(ibv_modify_qp(end->qp, &attr,
				   IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
					   IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
					   IBV_QP_MAX_QP_RD_ATOMIC));
}

static void connect_ends(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	nic->simulate_clock(false);
	assert_non_null(devices);
	for (int i = 0; i < 2; i++) {
		assert_non_null(devices[i]);
		assert_int_equal(ibv_get_device_name(devices[i])[strlen("mlx5_")], '0' + i);
		open_end(&ends[i], devices[i]);
	}
	connect_end(a, b);
	connect_end(b, a);
	memset(a->data, 1, BYTES);
}

static void post_write(uint64_t id, uint32_t lkey, uint32_t rkey, unsigned flags)
{
	struct ibv_sge sge = { (uintptr_t)a->data, BYTES, lkey };
	struct ibv_send_wr *bad, wr = {
		.wr_id = id,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = flags,
		.wr.rdma = { (uintptr_t)b->data, rkey },
	};

	assert_false(ibv_post_send(a->qp, &wr, &bad));
}

static void post_good_write(uint64_t id, unsigned flags)
{
	post_write(id, a->mr->lkey, b->mr->rkey, flags);
}

static void expect_completion(const struct end *end, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	assert_int_equal(ibv_poll_cq(end->cq, 1, &wc), 1);
	assert_int_equal(wc.wr_id, id);
	assert_int_equal(wc.status, status);
}

static void expect_no_completion(const struct end *end)
{
	assert_int_equal(ibv_poll_cq(end->cq, 1, &(struct ibv_wc){ 0 }), 0);
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void writes_take_their_time_on_the_wire(void)
{
	const uint64_t start = now();

	for (int i = 0; i < 3; i++)
		post_good_write(i, i == 2 ? IBV_SEND_SIGNALED : 0);
	assert_true(nic->step());
	assert_int_equal(now() - start, 3 * BYTES / CONNECTX_BYTES_PER_NS + CONNECTX_LATENCY_NS);
	expect_completion(a, 2, IBV_WC_SUCCESS);
	assert_memory_equal(a->data, b->data, BYTES);
}

static void trapped_doorbells_are_all_counted(void)
{
	nic->trap_doorbells();
	for (int i = 0; i < 5; i++)
		post_good_write(i, 0);
	assert_int_equal(nic->counters(0).doorbells, 5);
	assert_int_equal(nic->counters(0).blueflames, 5);
}

static void a_bad_local_key_flushes_even_unsignalled_requests(void)
{
	post_write(1, b->mr->lkey, b->mr->rkey, 0);
	post_good_write(2, 0);
	nic->step();
	expect_completion(a, 1, IBV_WC_LOC_PROT_ERR);
	expect_completion(a, 2, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(b->data[0], 0);
}

static void a_stale_remote_key_breaks_both_ends(void)
{
	const uint32_t stale = b->mr->rkey;
	struct ibv_recv_wr *bad;

	assert_false(ibv_post_recv(b->qp, &(struct ibv_recv_wr){ .wr_id = 7 }, &bad));
	assert_false(ibv_dereg_mr(b->mr));
	assert_non_null(ibv_reg_mr(b->pd, b->data, BYTES,
				   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
	post_write(1, a->mr->lkey, stale, 0);
	nic->step();
	expect_completion(a, 1, IBV_WC_REM_ACCESS_ERR);
	expect_completion(b, 7, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(b->data[0], 0);
}

static void a_short_cut_only_delays(void)
{
	nic->cut(1, CONNECTX_CUT);
	post_good_write(1, IBV_SEND_SIGNALED);
	nic->advance(PATIENCE_NS / 2);
	expect_no_completion(a);
	assert_int_equal(b->data[0], 0);
	assert_int_equal(nic->counters(0).lost, 1);
	nic->cut(1, CONNECTX_WHOLE);
	nic->step();
	expect_completion(a, 1, IBV_WC_SUCCESS);
}

static void a_request_whose_answers_are_lost_lands_and_fails(void)
{
	nic->cut(0, CONNECTX_DEAF);
	post_good_write(1, 0);
	nic->step();
	assert_memory_equal(a->data, b->data, BYTES);
	nic->advance(PATIENCE_NS / 2);
	expect_no_completion(a);
	nic->advance(PATIENCE_NS);
	nic->step();
	expect_completion(a, 1, IBV_WC_RETRY_EXC_ERR);
}

static void a_port_that_goes_down_says_so(void)
{
	struct ibv_async_event event;
	struct ibv_port_attr port;

	nic->set_port(0, false);
	nic->step();
	assert_false(ibv_get_async_event(a->context, &event));
	assert_int_equal(event.event_type, IBV_EVENT_PORT_ERR);
	assert_false(ibv_query_port(a->context, 1, &port));
	assert_int_equal(port.state, IBV_PORT_DOWN);
}

static void a_queue_pairs_number_is_reused_at_once(void)
{
	const uint32_t number = a->qp->qp_num;

	assert_false(ibv_destroy_qp(a->qp));
	assert_int_equal(create_qp(a)->qp_num, number);
	assert_int_equal(nic->counters(0).qp_numbers_reused, 1);
}

static void a_thread_domain_needs_a_page(void)
{
	const unsigned taken = (unsigned)nic->counters(0).uar_pages;

	nic->limit_uars(0, taken);
	assert_null(ibv_alloc_td(a->context, &(struct ibv_td_init_attr){ 0 }));
	assert_int_equal(errno, ENOMEM);
	nic->limit_uars(0, taken + 1);
	assert_non_null(ibv_alloc_td(a->context, &(struct ibv_td_init_attr){ 0 }));
}

static void fork_needs_no_care(void)
{
	assert_int_equal(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
}

/* Two queue pairs flush one receive more than their CQ holds. */
static void cq_overrun(void)
{
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };
	struct ibv_recv_wr *bad;

	for (int receives = CQ_ENTRIES; receives > 0; receives -= CQ_ENTRIES - 1) {
		b->qp = create_qp(b);
		connect_end(b, a);
		for (int i = 0; i < receives; i++)
			assert_false(ibv_post_recv(b->qp, &(struct ibv_recv_wr){ 0 }, &bad));
		assert_false(ibv_modify_qp(b->qp, &error, IBV_QP_STATE));
		nic->step();
	}
}

/* How an empty write is posted by hand. All zero is the right way. */
struct slip {
	uint16_t index;
	uint32_t qp_number, record;
	uint8_t copy;
};

static void post_by_hand(struct slip slip)
{
	struct mlx5dv_qp qp = { 0 };
	struct mlx5dv_obj objects = { .qp = { a->qp, &qp } };
	uint8_t copy[MLX5_SEND_WQE_BB];

	assert_false(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP));
	mlx5dv_set_ctrl_seg(qp.sq.buf, slip.index, MLX5_OPCODE_RDMA_WRITE, 0,
			    a->qp->qp_num + slip.qp_number, MLX5_WQE_CTRL_CQ_UPDATE, WRITE_SEGMENTS,
			    0, 0);
	qp.dbrec[MLX5_SND_DBR] = htobe32(1 + slip.record);
	memcpy(copy, qp.sq.buf, sizeof(copy));
	copy[sizeof(struct mlx5_wqe_ctrl_seg)] ^= slip.copy;
	memcpy(qp.bf.reg, copy, sizeof(copy));
	nic->step();
}

static void a_request_may_be_posted_by_hand(void)
{
	post_by_hand((struct slip){ 0 });
	assert_int_equal(nic->counters(0).cqes, 1);
	assert_int_equal(nic->counters(0).error_cqes, 0);
	assert_int_equal(nic->counters(0).blueflames, 1);
}

static void wrong_index(void)
{
	post_by_hand((struct slip){ .index = 1 });
}

static void wrong_qp_number(void)
{
	post_by_hand((struct slip){ .qp_number = 1 });
}

static void send_queue_overrun(void)
{
	post_by_hand((struct slip){ .record = 100 * DEPTH });
}

static void stale_record(void)
{
	post_by_hand((struct slip){ .record = -1U });
}

static void wrong_copy(void)
{
	post_by_hand((struct slip){ .copy = 1 });
}

struct nic_case {
	void (*body)(void);
	const char *fatal; /* what the NIC must say as it aborts; NULL if it must not */
};

static void run_case(void **state)
{
	const struct nic_case *test = *state;
	char said[4096] = "";
	int pipe_ends[2], status;
	size_t length = 0;
	ssize_t got;
	pid_t child;

	assert_false(pipe(pipe_ends));
	child = fork();
	if (!child) {
		dup2(pipe_ends[1], STDERR_FILENO);
		setenv("CMOCKA_TEST_ABORT", "1", 1);
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
		signal(SIGSEGV, SIG_DFL);
		connect_ends();
		test->body();
		_exit(0);
	}
	close(pipe_ends[1]);
	while ((got = read(pipe_ends[0], said + length, sizeof(said) - 1 - length)) > 0)
		length += (size_t)got;
	close(pipe_ends[0]);
	assert_int_equal(waitpid(child, &status, 0), child);
	if (test->fatal ? !status || !strstr(said, test->fatal) : status)
		fail_msg("it ended with status %#x, and said: %s", status, said);
}

#define CASE(body)                                              \
	{                                                       \
#body, run_case, NULL, NULL, &(struct nic_case) \
		{                                               \
			body, NULL                              \
		}                                               \
	}
#define FATAL(body, text)                                                   \
	{                                                                   \
#body "_is_fatal", run_case, NULL, NULL, &(struct nic_case) \
		{                                                           \
			body, text                                          \
		}                                                           \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(writes_take_their_time_on_the_wire),
		CASE(trapped_doorbells_are_all_counted),
		CASE(a_bad_local_key_flushes_even_unsignalled_requests),
		CASE(a_stale_remote_key_breaks_both_ends),
		CASE(a_short_cut_only_delays),
		CASE(a_request_whose_answers_are_lost_lands_and_fails),
		CASE(a_port_that_goes_down_says_so),
		CASE(a_queue_pairs_number_is_reused_at_once),
		CASE(a_thread_domain_needs_a_page),
		CASE(fork_needs_no_care),
		CASE(a_request_may_be_posted_by_hand),
		FATAL(cq_overrun, "overrun, with 16 entries written"),
		FATAL(wrong_index, "says that it is at 1"),
		FATAL(wrong_qp_number, "names queue pair 0x101"),
		FATAL(send_queue_overrun, "send queue overrun"),
		FATAL(stale_record, "came before its record"),
		FATAL(wrong_copy, "BlueFlame copy"),
	};

	nic = connectx_find();
	if (!nic) {
		print_error("Start this test with tests/connectx/run.\n");
		return 2;
	}
	return !!cmocka_run_group_tests(tests, NULL, NULL);
}
