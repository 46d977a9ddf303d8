/* The rules of reliable connections, and the limits of each maker's NIC. */
#include <sys/mman.h>

#include "rig.h"

static void each_operation_moves_its_bytes_on_every_profile(void **state)
{
	static const char *const profiles[] = { "connectx-roce", "connectx-ib", "broadcom",
						"e810",          "ionic",       "minimal" };

	for (size_t i = 0; i < sizeof(profiles) / sizeof(profiles[0]); i++) {
		char text[200];
		struct ibv_wc wc;

		snprintf(text, sizeof(text), VIRTUAL "defaults profile=%s\n" TWO_HOSTS,
			 profiles[i]);
		start_pair(text);
		expect_transfer(&a, &b, MIB);
		expect_transfer(&b, &a, 0);

		fill(a.buffer, 100000, 1);
		post_receive(&b, MIB);
		post(&a, IBV_WR_SEND_WITH_IMM, 100000);
		assert_int_equal(expect_status(&a, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
		wc = expect_status(&b, IBV_WC_SUCCESS);
		assert_true(wc.opcode == IBV_WC_RECV && wc.byte_len == 100000 &&
			    wc.imm_data == 100001);
		assert_int_equal(words_filled(b.buffer, 100000, 1), 12500);

		fill(b.buffer, MIB, 2);
		post(&a, IBV_WR_RDMA_READ, MIB);
		assert_int_equal(expect_status(&a, IBV_WC_SUCCESS).byte_len, MIB);
		assert_int_equal(words_filled(a.buffer, MIB, 2), MIB / 8);
	}
}

static void scatter_lists_may_be_cut_anywhere(void **state)
{
	struct ibv_sge from[3], to[2];
	struct ibv_send_wr *bad_send,
		send = { .sg_list = from, .num_sge = 3, .opcode = IBV_WR_SEND };
	struct ibv_recv_wr *bad_recv, recv = { .sg_list = to, .num_sge = 2 };

	open_pair(VIRTUAL TWO_HOSTS);
	replace_qp(&a, (struct ibv_qp_cap){ 1, 1, 3, 1, 0 }, false);
	replace_qp(&b, (struct ibv_qp_cap){ 1, 1, 1, 2, 0 }, false);
	connect_ends(&a, &b);
	fill(a.buffer, MIB, 1);
	from[0] = (struct ibv_sge){ a.own.buffer, 3, a.mr->lkey };
	from[1] = (struct ibv_sge){ a.own.buffer + 3, 70001, a.mr->lkey };
	from[2] = (struct ibv_sge){ a.own.buffer + 70004, 129996, a.mr->lkey };
	to[0] = (struct ibv_sge){ b.own.buffer + 500000, 120000, b.mr->lkey };
	to[1] = (struct ibv_sge){ b.own.buffer, 90000, b.mr->lkey };
	assert_int_equal(ibv_post_recv(b.qp, &recv, &bad_recv), 0);
	assert_int_equal(ibv_post_send(a.qp, &send, &bad_send), 0);
	assert_int_equal(expect_status(&b, IBV_WC_SUCCESS).byte_len, 200000);
	assert_memory_equal(b.buffer + 500000, a.buffer, 120000);
	assert_memory_equal(b.buffer, a.buffer + 120000, 80000);
}

static void inline_data_is_copied_at_once_and_other_data_later(void **state)
{
	open_pair(VIRTUAL TWO_HOSTS);
	replace_qp(&a, (struct ibv_qp_cap){ DEPTH, 0, 1, 0, 64 }, true);
	connect_ends(&a, &b);
	for (unsigned flags = 0; flags <= IBV_SEND_INLINE; flags += IBV_SEND_INLINE) {
		fill(a.buffer, 64, 1);
		assert_int_equal(try_post(&a, IBV_WR_RDMA_WRITE, 64, flags), 0);
		fill(a.buffer, 64, 2);
		expect_status(&a, IBV_WC_SUCCESS);
		assert_int_equal(words_filled(b.buffer, 64, flags ? 1 : 2), 8);
	}
	assert_int_equal(COUNT("a", payload_fetches), 1);
	assert_int_equal(COUNT("a", inline_wrs), 1);
	assert_int_equal(try_post(&a, IBV_WR_RDMA_WRITE, 65, IBV_SEND_INLINE), EINVAL);
	expect_violations(1);
}

static void send_slots_are_freed_only_by_polling(void **state)
{
	start_pair(VIRTUAL TWO_HOSTS);
	for (int i = 1; i <= DEPTH; i++)
		assert_int_equal(
			try_post(&a, IBV_WR_RDMA_WRITE, 8, i == DEPTH ? IBV_SEND_SIGNALED : 0), 0);
	sim->wait_idle();
	assert_int_equal(try_post(&a, IBV_WR_RDMA_WRITE, 8, 0), ENOMEM);
	expect_status(&a, IBV_WC_SUCCESS);
	for (int i = 0; i < DEPTH; i++)
		assert_int_equal(try_post(&a, IBV_WR_RDMA_WRITE, 8, 0), 0);
	assert_int_equal(COUNT(NULL, queue_full), 1);
}

static void a_list_is_posted_up_to_its_bad_request_with_one_doorbell(void **state)
{
	struct ibv_send_wr list[3] = { { 0 } }, *bad = NULL;
	struct ibv_sge empty = { 0 };

	start_pair(VIRTUAL "defaults profile=broadcom\n" TWO_HOSTS);
	for (int i = 0; i < 3; i++) {
		list[i].next = i < 2 ? &list[i + 1] : NULL;
		list[i].send_flags = IBV_SEND_SIGNALED;
	}
	list[2].sg_list = &empty;
	list[2].num_sge = 1;
	assert_int_equal(ibv_post_send(a.qp, list, &bad), -EINVAL);
	assert_ptr_equal(bad, &list[2]);
	expect_status(&a, IBV_WC_SUCCESS);
	expect_status(&a, IBV_WC_SUCCESS);
	expect_no_completion(&a);
	assert_true(COUNT("a:n", doorbells) == 1 && COUNT("a:n:1", send_wrs) == 2);
	assert_int_equal(COUNT("b", doorbells), 0);
	expect_violations(1);
}

static void modify_qp_checks_states_masks_and_widths(void **state)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS };

	open_pair(VIRTUAL TWO_HOSTS);
	assert_int_equal(try_post(&a, IBV_WR_RDMA_WRITE, 8, 0), EINVAL);
	assert_int_equal(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE), EINVAL);
	attr.qp_state = IBV_QPS_RTR;
	assert_int_equal(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE), EINVAL);
	attr.qp_state = IBV_QPS_ERR;
	assert_int_equal(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE | IBV_QP_TIMEOUT), EINVAL);
	b.own.psn = 1 << 24;
	assert_int_equal(to_rtr(&a, &b.own), EINVAL);
	b.own.psn = 0;
	a.attr.ah_attr.is_global = 0;
	assert_int_equal(to_rtr(&a, &b.own), EINVAL);
	assert_int_equal(ibv_destroy_cq(a.cq), EBUSY);
	assert_int_equal(ibv_dealloc_pd(a.pd), EBUSY);
	expect_violations(8);
}

static void attributes_can_be_read_back_as_set(void **state)
{
	struct rw_sim_qp_info qp;
	struct rw_sim_mr_info mr;
	uint32_t cursor = 0;

	open_pair(VIRTUAL "defaults pkeys=0x8012\n" TWO_HOSTS);
	a.attr.ah_attr.sl = 3;
	a.attr.ah_attr.grh.traffic_class = 128;
	connect_ends(&a, &b);
	assert_int_equal(sim->next_qp(&cursor, &qp), 0);
	assert_string_equal(qp.port, "a:n:1");
	assert_string_equal(qp.peer, "b:n:1");
	assert_true(qp.attr.ah_attr.sl == 3 && qp.attr.ah_attr.grh.traffic_class == 128 &&
		    qp.attr.ah_attr.grh.sgid_index == 3 && qp.pkey == 0x8012);
	assert_int_equal(sim->next_qp(&cursor, &qp), 0);
	assert_int_equal(sim->next_qp(&cursor, &qp), -ENOENT);
	cursor = 0;
	assert_int_equal(sim->next_mr(&cursor, &mr), 0);
	assert_true(mr.iova == a.own.buffer && mr.access == RIGHTS && mr.gpu == -1);
}

static void a_bad_key_range_or_right_breaks_both_ends(void **state)
{
	for (int wrong = 0; wrong < 5; wrong++) {
		start_pair(VIRTUAL TWO_HOSTS);
		if (wrong == 0)
			a.peer.rkey = b.mr->lkey;
		if (wrong == 1)
			a.peer.buffer += MIB - 7;
		if (wrong == 2)
			a.peer.rkey = ibv_reg_mr(b.pd, b.buffer, MIB, IBV_ACCESS_REMOTE_READ)->rkey;
		if (wrong == 3)
			a.peer.rkey =
				ibv_reg_mr(ibv_alloc_pd(b.context), b.buffer, MIB, RIGHTS)->rkey;
		if (wrong == 4)
			assert_int_equal(ibv_dereg_mr(b.mr), 0);
		post(&a, IBV_WR_RDMA_WRITE, 0);
		post(&a, IBV_WR_RDMA_WRITE, 8);
		assert_int_equal(try_post(&a, IBV_WR_RDMA_WRITE, 8, 0), 0);
		expect_status(&a, IBV_WC_SUCCESS);
		expect_status(&a, IBV_WC_REM_ACCESS_ERR);
		assert_int_equal(expect_status(&a, IBV_WC_WR_FLUSH_ERR).vendor_err, 249);
		assert_int_equal(next_event(&b), IBV_EVENT_QP_ACCESS_ERR);
		assert_int_equal(COUNT("b", access_errors), 1);
	}
}

static void a_bad_local_key_fails_in_its_turn(void **state)
{
	start_pair(VIRTUAL TWO_HOSTS);
	post(&a, IBV_WR_RDMA_WRITE, MIB);
	a.mr = b.mr;
	post(&a, IBV_WR_RDMA_WRITE, 8);
	expect_status(&a, IBV_WC_SUCCESS);
	expect_status(&a, IBV_WC_LOC_PROT_ERR);
}

static void a_send_longer_than_its_receive_fails_at_both_ends(void **state)
{
	start_pair(VIRTUAL TWO_HOSTS);
	post_receive(&b, 100);
	post(&a, IBV_WR_SEND, 101);
	expect_status(&a, IBV_WC_REM_INV_REQ_ERR);
	expect_status(&b, IBV_WC_LOC_LEN_ERR);
}

static void a_missing_receive_stalls_the_sender_or_ends_its_retries(void **state)
{
	open_pair(VIRTUAL TWO_HOSTS);
	b.attr.rnr_retry = 2;
	connect_ends(&a, &b);
	post(&a, IBV_WR_RDMA_WRITE_WITH_IMM, 8);
	sim->advance(64 * MS);
	expect_no_completion(&a);
	assert_in_range(COUNT("b", rnr_events), 98, 101); /* timer 12 is 0.64 ms */
	post_receive(&b, 0);
	expect_status(&a, IBV_WC_SUCCESS);
	expect_status(&b, IBV_WC_SUCCESS);
	post(&b, IBV_WR_SEND, 0);
	expect_status(&b, IBV_WC_RNR_RETRY_EXC_ERR);
	assert_int_equal(COUNT("a", rnr_events), 3);
}

static void the_error_state_flushes_everything_but_not_at_once(void **state)
{
	struct ibv_wc wc;

	start_pair(VIRTUAL "cost command=0\n" TWO_HOSTS);
	post_receive(&a, 0);
	assert_int_equal(try_post(&a, IBV_WR_RDMA_WRITE, MIB, 0), 0);
	set_state(&a, IBV_QPS_ERR);
	assert_int_equal(ibv_poll_cq(a.cq, 1, &wc), 0);
	expect_status(&a, IBV_WC_WR_FLUSH_ERR);
	expect_status(&a, IBV_WC_WR_FLUSH_ERR);
	post_receive(&a, 0);
	expect_status(&a, IBV_WC_WR_FLUSH_ERR);
	post(&b, IBV_WR_RDMA_WRITE, 0);
	expect_status(&b, IBV_WC_RETRY_EXC_ERR);
}

static void reset_and_destroy_delete_only_their_own_completions(void **state)
{
	for (int destroy = 0; destroy < 2; destroy++) {
		struct rig_end c, d;

		start_pair(VIRTUAL TWO_HOSTS);
		c = a;
		d = b;
		c.qp = d.qp = NULL;
		replace_qp(&c, (struct ibv_qp_cap){ DEPTH, 1, 1, 1, 0 }, false);
		replace_qp(&d, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }, false);
		connect_ends(&c, &d);
		for (uint32_t size = 1; size <= 6; size++) {
			post(size % 2 ? &a : &c, IBV_WR_RDMA_WRITE, size);
			sim->wait_idle();
		}
		if (destroy)
			assert_int_equal(ibv_destroy_qp(a.qp), 0);
		else
			set_state(&a, IBV_QPS_RESET);
		for (uint32_t size = 2; size <= 6; size += 2)
			assert_int_equal(next_completion(&c).wr_id, size);
		expect_no_completion(&c);
	}
}

static void an_overrun_ruins_the_completion_queue(void **state)
{
	struct ibv_async_event event;
	struct ibv_wc wc;

	open_pair(VIRTUAL TWO_HOSTS);
	a.cq = ibv_create_cq(a.context, 2, NULL, NULL, 0);
	replace_qp(&a, (struct ibv_qp_cap){ DEPTH, 1, 1, 1, 0 }, false);
	connect_ends(&a, &b);
	for (int i = 0; i < 3; i++)
		post(&a, IBV_WR_RDMA_WRITE, 8);
	sim->wait_idle();
	assert_true(ibv_poll_cq(a.cq, 1, &wc) < 0);
	assert_int_equal(ibv_get_async_event(a.context, &event), 0);
	assert_true(event.event_type == IBV_EVENT_CQ_ERR && event.element.cq == a.cq);

	/* The event is left unacknowledged, which is the second violation. */
	assert_int_equal(ibv_destroy_qp(a.qp), 0);
	assert_int_equal(ibv_destroy_cq(a.cq), 0);
	expect_violations(2);
}

static void ends_must_agree_on_psn_mtu_and_gid_type(void **state)
{
	open_pair(VIRTUAL TWO_HOSTS);
	connect_to(&b, &a.own);
	a.own.psn = 5000;
	connect_to(&a, &b.own);
	post(&a, IBV_WR_RDMA_WRITE, 8);
	expect_status(&a, IBV_WC_RETRY_EXC_ERR);

	start_pair(VIRTUAL "host a\nnic n\nhost b\nnic n mtu=1024\n");
	expect_transfer(&a, &b, 1024);
	post(&a, IBV_WR_RDMA_WRITE, 1025);
	expect_status(&a, IBV_WC_REM_INV_REQ_ERR);

	open_pair(VIRTUAL TWO_HOSTS);
	use_gid(&b, 2);
	connect_ends(&a, &b);
	post(&a, IBV_WR_RDMA_WRITE, 8);
	expect_status(&a, IBV_WC_RETRY_EXC_ERR);
}

static void limits_refuse_one_more(void **state)
{
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1, 102 } };
	char *area =
		mmap(NULL, 8UL * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	start_fabric(VIRTUAL
		     "host a memlock=8M\nnic n profile=e810 max_qp=2 max_cq=1\nnic m open=no\n");
	open_end(&a, "a", "n");
	init.send_cq = init.recv_cq = a.cq;
	assert_true(!ibv_create_qp(a.pd, &init) && errno == EINVAL);
	init.cap.max_inline_data = 101;
	assert_non_null(ibv_create_qp(a.pd, &init));
	assert_true(!ibv_create_qp(a.pd, &init) && errno == ENOMEM);
	assert_true(!ibv_create_cq(a.context, 1, NULL, NULL, 0) && errno == ENOMEM);
	assert_true(!ibv_reg_mr(a.pd, area, 7UL * MIB, RIGHTS) && errno == ENOMEM);
	assert_int_equal(ibv_dereg_mr(a.mr), 0);
	assert_int_equal(ibv_dereg_mr(ibv_reg_mr(a.pd, area, 7UL * MIB, RIGHTS)), 0);
	munmap(area, 8UL * MIB);
	assert_true(!ibv_reg_mr(a.pd, area, 4096, RIGHTS) && errno == EFAULT);
	assert_true(!open_nic("a", "m") && errno == EACCES);
	assert_int_equal(ibv_close_device(a.context), 0);
	assert_int_equal(COUNT("*", live_qps) + COUNT("*", live_pds) + COUNT("*", queue_bytes), 0);
}

static void optional_verbs_can_be_absent_or_refuse(void **state)
{
	void *library = dlopen("libibverbs.so.1", RTLD_NOW);
	struct ibv_ece ece;

	start_fabric(VIRTUAL
		     "without reg_dmabuf_mr query_port_speed\nhost a\nnic n refuse=query_ece\n");
	assert_null(dlvsym(library, "ibv_reg_dmabuf_mr", "IBVERBS_1.12"));
	assert_null(dlvsym(library, "ibv_query_port_speed", "IBVERBS_1.16"));
	assert_non_null(dlvsym(library, "ibv_reg_mr_iova2", "IBVERBS_1.8"));
	assert_null(dlvsym(library, "ibv_reg_mr_iova2", "IBVERBS_1.1"));
	open_end(&a, "a", "n");
	assert_int_equal(ibv_query_ece(a.qp, &ece), EOPNOTSUPP);
	start_fabric(VIRTUAL TWO_HOSTS);
	assert_non_null(dlvsym(library, "ibv_reg_dmabuf_mr", "IBVERBS_1.12"));
}

static void the_plain_query_port_symbol_fills_48_bytes(void **state)
{
	unsigned char attr[64];

	start_fabric(VIRTUAL TWO_HOSTS);
	memset(attr, 0xee, sizeof(attr));
	assert_int_equal((ibv_query_port)(open_nic("a", "n"), 1, (void *)attr), 0);
	assert_true(attr[0] == IBV_PORT_ACTIVE && attr[47] != 0xee && attr[48] == 0xee);
}

static void the_nth_call_of_a_verb_can_be_made_to_fail(void **state)
{
	struct ibv_wc wc;

	start_pair(VIRTUAL TWO_HOSTS "fail alloc_pd nth=3 errno=EIO\n");
	assert_true(!ibv_alloc_pd(a.context) && errno == EIO);
	assert_non_null(ibv_alloc_pd(a.context));
	assert_int_equal(sim->fail_verb("any", 2, EAGAIN, 2), 0);
	post_receive(&b, 0);
	assert_int_equal(ibv_poll_cq(a.cq, 1, &wc), -EAGAIN);
	assert_int_equal(ibv_dereg_mr(a.mr), EAGAIN);
	assert_int_equal(ibv_dereg_mr(a.mr), 0);
	assert_int_equal(COUNT(NULL, verbs_failed), 3);
}

static void numbers_and_keys_return_at_once_only_if_asked(void **state)
{
	for (int reuse = 0; reuse < 2; reuse++) {
		struct address before;

		open_pair(reuse ? VIRTUAL "random reuse=yes\n" TWO_HOSTS : VIRTUAL TWO_HOSTS);
		before = a.own;
		assert_int_not_equal(a.own.rkey, b.own.rkey);
		replace_qp(&a, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }, false);
		assert_int_equal(ibv_dereg_mr(a.mr), 0);
		assert_int_equal(ibv_reg_mr(a.pd, a.buffer, 8, RIGHTS)->rkey == before.rkey, reuse);
		assert_int_equal(a.own.qpn == before.qpn, reuse);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(each_operation_moves_its_bytes_on_every_profile),
		TEST(scatter_lists_may_be_cut_anywhere),
		TEST(inline_data_is_copied_at_once_and_other_data_later),
		TEST(send_slots_are_freed_only_by_polling),
		TEST(a_list_is_posted_up_to_its_bad_request_with_one_doorbell),
		TEST(modify_qp_checks_states_masks_and_widths),
		TEST(attributes_can_be_read_back_as_set),
		TEST(a_bad_key_range_or_right_breaks_both_ends),
		TEST(a_bad_local_key_fails_in_its_turn),
		TEST(a_send_longer_than_its_receive_fails_at_both_ends),
		TEST(a_missing_receive_stalls_the_sender_or_ends_its_retries),
		TEST(the_error_state_flushes_everything_but_not_at_once),
		TEST(reset_and_destroy_delete_only_their_own_completions),
		TEST(an_overrun_ruins_the_completion_queue),
		TEST(ends_must_agree_on_psn_mtu_and_gid_type),
		TEST(limits_refuse_one_more),
		TEST(optional_verbs_can_be_absent_or_refuse),
		TEST(the_plain_query_port_symbol_fills_48_bytes),
		TEST(the_nth_call_of_a_verb_can_be_made_to_fail),
		TEST(numbers_and_keys_return_at_once_only_if_asked),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
