/*
 * The queue layer on the real libmlx5, under tests/connectx/run: each extended call refused in
 * turn, who shares a doorbell register, polls beside a verb that edits the CQ, and what the direct
 * backend does with a CQE that it does not know, or whose queue is gone.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/settings.h"
#include "connectx/connectx.h"
#include "dl/mlx5.h"
#include "dl/verbs.h"
#include "transport/queue/cq.h"

#define DEPTH 16
#define BYTES 64

/* A queue that is connected to itself. */
struct end {
	struct rw_queue queue;
	unsigned completions;
	uint64_t last_wr_id;
};

static const struct connectx *nics;
static struct rw_pool *pool;
static struct rw_port *port;
static struct rw_verbs real_verbs;
static struct rw_why why;
static unsigned warnings, refusals;
static char last_warning[1024];
static int refusal; /* the errno of a refused call */

static void count_warnings(int level, unsigned long subsystems, const char *file, int line,
			   const char *format, ...)
{
	va_list args;

	if (level != NCCL_LOG_WARN)
		return;
	warnings++;
	va_start(args, format);
	vsnprintf(last_warning, sizeof(last_warning), format, args);
	va_end(args);
}

static void open_pool(const char *queues)
{
	setenv("NCCL_RAILWEAVE_QUEUES", queues, 1);
	rw_settings_load();
	assert_int_equal(rw_ports_open(&why), 0);
	port = rw_port_at(0);
	rw_loop_lock();
	assert_int_equal(rw_pool_of_thread(port, &pool, &why), 0);
	rw_loop_unlock();
	real_verbs = rw_verbs;
	warnings = refusals = 0;
	refusal = EOPNOTSUPP;
}

static void close_pool(void)
{
	struct connectx_counters left;

	rw_verbs = real_verbs;
	rw_pool_release_now(pool);
	assert_int_equal(port->nic->own_domains, 0);
	rw_ports_close();
	left = nics->counters(CONNECTX_EVERY_NIC);
	assert_int_equal(left.qps + left.cqs + left.pds, 0);
}

static void completed(struct rw_queue *queue, const struct rw_completion *completion)
{
	struct end *end = rw_container_of(queue, struct end, queue);

	assert_int_equal(rw_completion_status(completion), IBV_WC_SUCCESS);
	end->completions++;
	end->last_wr_id = rw_completion_wr_id(completion);
}

static void open_end(struct end *end)
{
	struct rw_qp_spec spec = { .send_depth = DEPTH,
				   .status = &port->initial,
				   .gid = &port->initial.gids[0] };
	struct rw_qp_address self;

	*end = (struct end){ .queue.completed = completed };
	assert_int_equal(rw_queue_create(pool, port, &spec, &end->queue, &why), 0);
	self = end->queue.qp.address;
	assert_int_equal(rw_qp_connect(&end->queue.qp, &self, &(struct rw_qp_route){ 0 }, &why), 0);
}

/* Its completion is in the CQ afterwards. Returns its wr_id. */
static uint64_t write_once(struct end *end, uint8_t fill)
{
	uint8_t *from = pool->scratch.data, *to = from + BYTES;
	uint64_t wr_id = rw_wr_id(&end->queue, fill, RW_WR_MAIL);
	struct rw_chain chain;
	struct rw_keys keys;

	assert_int_equal(rw_block_keys(&pool->scratch, port, &keys, &why), 0);
	memset(from, fill, BYTES);
	memset(to, ~fill, BYTES);
	rw_pool_lock(pool);
	rw_chain_begin(&chain, &end->queue);
	rw_chain_write(
		&chain, wr_id,
		(struct rw_span){ (uintptr_t)from, (uintptr_t)to, keys.local, keys.remote, BYTES },
		RW_SIGNALLED);
	assert_int_equal(rw_chain_commit(&chain), 0);
	rw_pool_unlock(pool);
	nics->step();
	assert_memory_equal(from, to, BYTES);
	return wr_id;
}

static void drain(struct end *end)
{
	rw_pool_lock(pool);
	rw_cq_drain(pool, end->queue.cq);
	rw_pool_unlock(pool);
}

/* More than the send queue holds, so completions must make room. */
static void expect_traffic(struct end *end)
{
	end->completions = 0;
	for (uint8_t i = 1; i <= 3 * DEPTH; i++) {
		uint64_t wr_id = write_once(end, i);

		drain(end);
		assert_int_equal(end->completions, i);
		assert_int_equal(end->last_wr_id, wr_id);
	}
}

enum lack {
	NO_QP_EX_SYMBOL = 1 << 0,
	NO_CQ_EX = 1 << 1,
	NO_QP_EX = 1 << 2,
	NO_THREAD_DOMAIN = 1 << 3,
	NO_PARENT_DOMAIN = 1 << 4,
	NO_PLAIN_QP_IN_DOMAIN = 1 << 5,
};

static void *refuse(void)
{
	refusals++;
	errno = refusal;
	return NULL;
}

static struct ibv_cq_ex *refuse_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	return refuse();
}

static struct ibv_qp *refuse_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	return refuse();
}

static struct ibv_td *refuse_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	return refuse();
}

static struct ibv_pd *refuse_pd(struct ibv_context *context,
				struct ibv_parent_domain_init_attr *attr)
{
	return refuse();
}

static struct ibv_qp *create_only_in_plain_pd(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	return pd == port->nic->pd ? real_verbs.create_qp(pd, attr) : refuse();
}

static void take_away(unsigned lacks)
{
	struct verbs_context *calls = verbs_get_ctx(port->nic->context);

	if (lacks & NO_QP_EX_SYMBOL)
		rw_verbs.qp_to_qp_ex = refuse();
	if (lacks & NO_CQ_EX)
		calls->create_cq_ex = refuse_cq;
	if (lacks & NO_QP_EX)
		calls->create_qp_ex = refuse_qp;
	if (lacks & NO_THREAD_DOMAIN)
		calls->alloc_td = refuse_td;
	if (lacks & NO_PARENT_DOMAIN)
		calls->alloc_parent_domain = refuse_pd;
	if (lacks & NO_PLAIN_QP_IN_DOMAIN)
		rw_verbs.create_qp = create_only_in_plain_pd;
}

static void each_refused_call_leaves_a_way_that_works(void **state)
{
	static const struct {
		unsigned lacks;
		enum rw_way verbs, mlx5;
	} cases[] = {
		{ 0, RW_WAY_EXTENDED, RW_WAY_DIRECT },
		{ NO_QP_EX_SYMBOL, RW_WAY_PLAIN, RW_WAY_DIRECT },
		{ NO_CQ_EX, RW_WAY_PLAIN, RW_WAY_DIRECT },
		{ NO_QP_EX, RW_WAY_PLAIN, RW_WAY_DIRECT },
		{ NO_THREAD_DOMAIN, RW_WAY_EXTENDED, RW_WAY_EXTENDED },
		{ NO_PARENT_DOMAIN, RW_WAY_EXTENDED, RW_WAY_EXTENDED },
		{ NO_QP_EX | NO_PLAIN_QP_IN_DOMAIN, RW_WAY_PLAIN, RW_WAY_PLAIN },
	};

	for (size_t i = 0; i < 2 * RW_ARRAY_SIZE(cases); i++) {
		bool direct = i % 2;
		enum rw_way way = direct ? cases[i / 2].mlx5 : cases[i / 2].verbs;
		struct end ends[2];

		open_pool(direct ? "mlx5" : "verbs");
		take_away(cases[i / 2].lacks);
		for (size_t j = 0; j < RW_ARRAY_SIZE(ends); j++) {
			open_end(&ends[j]);
			assert_int_equal(ends[j].queue.way, way);
			expect_traffic(&ends[j]);
		}
		assert_int_equal(refusals != 0, cases[i / 2].lacks != 0);
		assert_int_equal(warnings, direct && way != RW_WAY_DIRECT);
		for (size_t j = 0; j < RW_ARRAY_SIZE(ends); j++)
			rw_queue_destroy(pool, &ends[j].queue);
		close_pool();
	}
}

static void a_lack_of_thread_domains_is_not_blamed_on_pages(void **state)
{
	struct end end;

	open_pool("mlx5");
	take_away(NO_THREAD_DOMAIN);
	open_end(&end);
	assert_non_null(strstr(last_warning, "libmlx5 has no thread domains here"));
	rw_queue_destroy(pool, &end.queue);
	close_pool();
}

static struct verbs_context real_calls;

/* Each call is refused twice before it works. */
static bool is_refused_for_now(void)
{
	static unsigned calls;

	return ++calls % 3 && !refuse();
}

static struct ibv_td *stall_td(struct ibv_context *context, struct ibv_td_init_attr *attr)
{
	return is_refused_for_now() ? NULL : real_calls.alloc_td(context, attr);
}

static struct ibv_cq_ex *stall_cq(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	return is_refused_for_now() ? NULL : real_calls.create_cq_ex(context, attr);
}

static struct ibv_qp *stall_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	return is_refused_for_now() ? NULL : real_calls.create_qp_ex(context, attr);
}

static struct ibv_qp *stall_plain_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	return is_refused_for_now() ? NULL : real_verbs.create_qp(pd, attr);
}

static void a_passing_refusal_costs_no_way(void **state)
{
	static const int errors[] = { EINTR, EBUSY, EFAULT };

	for (size_t i = 0; i < 2 * RW_ARRAY_SIZE(errors); i++) {
		bool direct = i % 2;
		struct verbs_context *calls;
		struct end end;

		open_pool(direct ? "mlx5" : "verbs");
		refusal = errors[i / 2];
		calls = verbs_get_ctx(port->nic->context);
		real_calls = *calls;
		calls->alloc_td = stall_td;
		calls->create_cq_ex = stall_cq;
		calls->create_qp_ex = stall_qp;
		rw_verbs.create_qp = stall_plain_qp;
		open_end(&end);
		assert_int_equal(end.queue.way, direct ? RW_WAY_DIRECT : RW_WAY_EXTENDED);
		assert_true(end.queue.qp.in_thread_domain);
		assert_int_equal(refusals, 2 * 4); /* two thread domains, a CQ and a QP */
		expect_traffic(&end);
		rw_queue_destroy(pool, &end.queue);
		close_pool();
	}
}

static void *register_of(struct ibv_qp *qp)
{
	struct mlx5dv_qp shown = { 0 };
	struct mlx5dv_obj objects = { .qp = { qp, &shown } };

	assert_int_equal(rw_mlx5_queues.init_obj(&objects, MLX5DV_OBJ_QP), 0);
	return shown.bf.reg;
}

static void verbs_keep_off_the_register_of_direct_queues(void **state)
{
	struct end early, late;

	open_pool("mlx5");
	open_end(&early);
	take_away(NO_QP_EX | NO_PLAIN_QP_IN_DOMAIN);
	open_end(&late);
	assert_int_equal(warnings, 1);
	assert_null(strstr(last_warning, "doorbell page"));
	rw_queue_destroy(pool, &late.queue);

	rw_verbs = real_verbs;
	open_end(&late);
	assert_int_equal(early.queue.way, RW_WAY_DIRECT);
	assert_int_not_equal(late.queue.way, RW_WAY_DIRECT);
	assert_ptr_not_equal(register_of(early.queue.qp.qp), register_of(late.queue.qp.qp));
	expect_traffic(&early);
	expect_traffic(&late);
	rw_queue_destroy(pool, &early.queue);
	rw_queue_destroy(pool, &late.queue);
	close_pool();
}

#define REGISTERS 16 /* that libmlx5 takes by default */
#define DOMAINS (REGISTERS + 2 * RW_COMMON_DOMAINS)

/* What a pool has on one NIC. */
struct tenant {
	struct rw_domain domain;
	struct ibv_cq *cq;
	struct rw_qp qp;
};

static void move_in(struct tenant *tenant)
{
	struct rw_qp_spec spec = { .domain = &tenant->domain,
				   .send_depth = DEPTH,
				   .status = &port->initial,
				   .gid = &port->initial.gids[0] };
	struct ibv_cq_ex *extended;

	rw_domain_open(port->nic, &tenant->domain);
	assert_int_equal(rw_cq_create(&tenant->domain, DEPTH, &tenant->cq, &extended, &why), 0);
	spec.cq = tenant->cq;
	assert_int_equal(rw_qp_create(port, &spec, &tenant->qp, &why), 0);
}

static void move_out(struct tenant *tenant)
{
	rw_qp_destroy(&tenant->qp);
	rw_cq_destroy(tenant->cq);
	rw_domain_close(&tenant->domain);
}

static unsigned most_on_one_register(const struct tenant *tenants, unsigned count)
{
	unsigned most = 0;

	for (unsigned i = 0; i < count; i++) {
		unsigned same = 0;

		for (unsigned j = 0; j < count; j++)
			same += register_of(tenants[i].qp.qp) == register_of(tenants[j].qp.qp);
		most = RW_MAX(most, same);
	}
	return most;
}

static void late_pools_are_spread_over_the_common_registers(void **state)
{
	struct tenant tenants[DOMAINS];

	open_pool("verbs");
	for (unsigned i = 0; i < DOMAINS; i++)
		move_in(&tenants[i]);
	assert_int_equal(most_on_one_register(tenants, REGISTERS), 1);
	assert_int_equal(most_on_one_register(tenants, DOMAINS), 3);
	for (unsigned i = 0; i < DOMAINS; i++) {
		move_out(&tenants[i]);
		move_in(&tenants[i]);
		assert_int_equal(most_on_one_register(tenants, DOMAINS), 3);
	}
	for (unsigned i = 0; i < DOMAINS; i++)
		move_out(&tenants[i]);
	close_pool();
}

static void the_default_keeps_to_the_users_limit_on_pages(void **state)
{
	static const struct {
		const char *variable, *value;
		unsigned pages; /* with the one that opening the device takes */
	} cases[] = {
		{ "MLX5_SHUT_UP_BF", "1", 1 },
		{ "MLX5_TOTAL_UUARS", "6", 4 },
		{ "MLX5_SHUT_UP_BF", "0", 9 },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		struct tenant tenants[REGISTERS];
		struct end end;

		setenv(cases[i].variable, cases[i].value, 1);
		open_pool("verbs");
		open_end(&end);
		for (unsigned j = 0; j < REGISTERS; j++)
			move_in(&tenants[j]);
		unsetenv(cases[i].variable);
		assert_int_equal(nics->counters(0).uar_pages, cases[i].pages);
		assert_int_equal(end.queue.way, RW_WAY_EXTENDED);
		expect_traffic(&end);
		for (unsigned j = 0; j < REGISTERS; j++)
			move_out(&tenants[j]);
		rw_queue_destroy(pool, &end.queue);
		close_pool();
	}
}

static struct end bystander;
static int (*real_start_poll)(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr);
static unsigned unlocked_polls, edits;

static int count_unlocked_poll(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	unlocked_polls++;
	return real_start_poll(cq, attr);
}

/* What NCCL's thread may do while a worker is in the verb. */
static void poll_meanwhile(void)
{
	unlocked_polls = 0;
	expect_traffic(&bystander);
	assert_int_equal(unlocked_polls, 0);
	edits++;
}

static int modify_beside_polls(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	if (attr->qp_state == IBV_QPS_INIT)
		return EINVAL;
	poll_meanwhile();
	return real_verbs.modify_qp(qp, attr, mask);
}

static int destroy_beside_polls(struct ibv_qp *qp)
{
	poll_meanwhile();
	return real_verbs.destroy_qp(qp);
}

static void polls_take_the_cqs_lock_while_a_verb_may_edit_it(void **state)
{
	struct end leaver, unborn = { 0 };
	struct rw_qp_spec spec = { .send_depth = DEPTH };

	open_pool("verbs");
	open_end(&bystander);
	open_end(&leaver);
	assert_ptr_equal(bystander.queue.cq, leaver.queue.cq);
	real_start_poll = bystander.queue.cq->extended->start_poll;
	bystander.queue.cq->extended->start_poll = count_unlocked_poll;
	rw_verbs.modify_qp = modify_beside_polls;
	rw_verbs.destroy_qp = destroy_beside_polls;

	assert_int_equal(rw_queue_reset_qp(&leaver.queue), 0);
	rw_queue_destroy(pool, &leaver.queue);
	spec.status = &port->initial;
	spec.gid = &port->initial.gids[0];
	assert_int_equal(rw_queue_create(pool, port, &spec, &unborn.queue, &why), -EINVAL);
	rw_queue_destroy(pool, &unborn.queue);
	assert_int_equal(edits, 3);

	rw_verbs = real_verbs;
	unlocked_polls = 0;
	expect_traffic(&bystander);
	assert_int_not_equal(unlocked_polls, 0);
	rw_queue_destroy(pool, &bystander.queue);
	close_pool();
}

static void an_unknown_cqe_breaks_a_direct_cq_and_hides_those_behind_it(void **state)
{
	struct mlx5_cqe64 *second;
	struct end end;
	uint64_t first;

	open_pool("mlx5");
	open_end(&end);
	first = write_once(&end, 1);
	write_once(&end, 2);
	write_once(&end, 3);
	second = (struct mlx5_cqe64 *)end.queue.cq->direct.next + 1;
	second->op_own |= MLX5_CQE_RESIZE_CQ << 4;

	drain(&end);
	drain(&end);
	assert_true(end.queue.cq->broken);
	assert_int_equal(end.completions, 1);
	assert_int_equal(end.last_wr_id, first);
	rw_queue_destroy(pool, &end.queue);

	open_end(&end);
	assert_int_equal(end.queue.way, RW_WAY_DIRECT);
	expect_traffic(&end);
	rw_queue_destroy(pool, &end.queue);
	close_pool();
}

/* Its CQEs would take the next queue's room, and its entry would point at freed memory. */
static void a_destroyed_direct_queue_leaves_nothing_in_its_cq(void **state)
{
	struct rw_direct_cq *ring;
	struct end end;

	open_pool("mlx5");
	open_end(&end);
	ring = &end.queue.cq->direct;
	write_once(&end, 1);
	write_once(&end, 2);
	assert_int_equal(ring->consumed, 0);
	rw_queue_destroy(pool, &end.queue);
	assert_int_equal(ring->consumed, 2);
	assert_int_equal(end.completions, 0);
	for (unsigned i = 0; i < RW_DIRECT_BUCKETS; i++)
		assert_null(ring->queues[i]);
	close_pool();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_refused_call_leaves_a_way_that_works),
		cmocka_unit_test(a_lack_of_thread_domains_is_not_blamed_on_pages),
		cmocka_unit_test(a_passing_refusal_costs_no_way),
		cmocka_unit_test(verbs_keep_off_the_register_of_direct_queues),
		cmocka_unit_test(late_pools_are_spread_over_the_common_registers),
		cmocka_unit_test(the_default_keeps_to_the_users_limit_on_pages),
		cmocka_unit_test(polls_take_the_cqs_lock_while_a_verb_may_edit_it),
		cmocka_unit_test(an_unknown_cqe_breaks_a_direct_cq_and_hides_those_behind_it),
		cmocka_unit_test(a_destroyed_direct_queue_leaves_nothing_in_its_cq),
	};

	nics = connectx_find();
	if (!nics) {
		fputs("ways: run it under tests/connectx/run\n", stderr);
		return 1;
	}
	nics->pause(true);
	rw_log_set(count_warnings);
	return cmocka_run_group_tests_name("queue ways", tests, NULL, NULL);
}
