/* Each fault does what the manual says. */
#include "rig.h"

static void fault(const char *text)
{
	assert_int_equal(sim->fault(text), 0);
}

static void a_flap_shorter_than_the_retries_loses_nothing(void **state)
{
	start_pair(VIRTUAL TWO_HOSTS);
	fault("down a:n after=300K for=3ms times=3");
	expect_transfer(&a, &b, MIB);
	assert_int_equal(COUNT("*", faults_fired), 3);
	assert_int_equal(COUNT("b", bytes_received), MIB);
	assert_true(COUNT("a", timeouts) >= 9);
	assert_int_equal(next_event(&a), IBV_EVENT_PORT_ERR);
	assert_int_equal(next_event(&a), IBV_EVENT_PORT_ACTIVE);
	assert_int_equal(next_event(&b), -1);
}

static void a_dead_link_fails_the_first_request_after_its_retries(void **state)
{
	struct ibv_port_attr port;
	uint64_t start;

	start_pair(VIRTUAL TWO_HOSTS);
	fault("down b:n events=no");
	start = sim->now();
	post(&a, IBV_WR_RDMA_WRITE, 8);
	post(&a, IBV_WR_RDMA_WRITE, 8);
	assert_int_equal(expect_status(&a, IBV_WC_RETRY_EXC_ERR).vendor_err, 129);
	assert_in_range(sim->now() - start, RETRY_TIME, RETRY_TIME + 2 * US);
	expect_status(&a, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(next_event(&b), -1);
	assert_int_equal(ibv_query_port(b.context, 1, &port), 0);
	assert_int_equal(port.state, IBV_PORT_DOWN);
}

static void with_only_acks_lost_the_failed_requests_arrived_once(void **state)
{
	start_pair(VIRTUAL TWO_HOSTS);
	fault("drop a:n what=acks");
	for (int i = 0; i < 3; i++)
		post_receive(&b, 0);
	post(&a, IBV_WR_RDMA_WRITE_WITH_IMM, 8);
	post(&a, IBV_WR_RDMA_WRITE_WITH_IMM, 16);
	expect_status(&a, IBV_WC_RETRY_EXC_ERR);
	assert_int_equal(expect_status(&b, IBV_WC_SUCCESS).byte_len, 8);
	assert_int_equal(expect_status(&b, IBV_WC_SUCCESS).byte_len, 16);
	expect_no_completion(&b);
}

static void a_black_hole_can_cut_a_message_and_spare_one_direction(void **state)
{
	start_pair(VIRTUAL TWO_HOSTS);
	fault("drop a:n dir=out what=data after=100K");
	fill(a.buffer, MIB, 1);
	post(&a, IBV_WR_RDMA_WRITE, MIB);
	sim->wait_idle();
	assert_in_range(words_filled(b.buffer, MIB, 1) * 8, 100 * KIB, 108 * KIB);
	expect_transfer(&b, &a, KIB);
	expect_status(&a, IBV_WC_RETRY_EXC_ERR);
}

static void a_black_hole_can_spare_short_messages(void **state)
{
	start_pair(VIRTUAL TWO_HOSTS);
	fault("drop a:n above=4K");
	expect_transfer(&a, &b, 4 * KIB);
	post(&a, IBV_WR_RDMA_WRITE, 4 * KIB + 8);
	expect_status(&a, IBV_WC_RETRY_EXC_ERR);
}

static void held_packets_land_after_the_senders_error_unless_the_receiver_is_fenced(void **state)
{
	for (int fenced = 0; fenced < 2; fenced++) {
		start_pair(VIRTUAL TWO_HOSTS);
		fault("hold b:n");
		fill(a.buffer, KIB, 1);
		post(&a, IBV_WR_RDMA_WRITE, KIB);
		expect_status(&a, IBV_WC_RETRY_EXC_ERR);
		assert_int_equal(ibv_destroy_qp(a.qp), 0);
		if (fenced)
			set_state(&b, IBV_QPS_ERR);
		assert_int_equal(words_filled(b.buffer, KIB, 1), 0);
		fault("heal b:n");
		sim->wait_idle();
		assert_int_equal(words_filled(b.buffer, KIB, 1), fenced ? 0 : KIB / 8);
		assert_int_equal(COUNT("b", late_packets), !fenced);
	}
}

static void a_stale_packet_reaches_a_new_queue_pair_with_the_same_number_and_psn(void **state)
{
	start_pair(VIRTUAL "random reuse=yes\n" TWO_HOSTS);
	fault("hold a:n");
	fill(a.buffer, 8, 1);
	post(&a, IBV_WR_RDMA_WRITE, 8);
	sim->wait_idle();
	replace_qp(&a, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }, false);
	replace_qp(&b, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }, false);
	connect_ends(&a, &b);
	fault("heal a:n");
	sim->wait_idle();
	assert_int_equal(words_filled(b.buffer, 8, 1), 1);
}

static void a_stale_read_from_before_the_first_psn_is_dropped(void **state)
{
	start_pair(VIRTUAL "random reuse=yes\n" TWO_HOSTS);
	fault("hold a:n");
	a.peer.rkey++;
	post(&a, IBV_WR_RDMA_READ, 8);
	sim->wait_idle();
	a.peer.rkey--;
	replace_qp(&a, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }, false);
	replace_qp(&b, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }, false);
	a.own.psn += 5;
	connect_ends(&a, &b);
	fault("heal a:n");
	sim->wait_idle();
	expect_transfer(&a, &b, KIB);
}

static void an_address_can_return_late_in_another_slot(void **state)
{
	struct ibv_gid_entry entry;

	start_pair(VIRTUAL TWO_HOSTS);
	fault("down a:n for=1ms gid_delay=2s gid_shift=2");
	sim->advance(2 * SECOND);
	assert_int_equal(ibv_query_gid_ex(a.context, 1, 5, &entry, 0), ENODATA);
	sim->advance(MS);
	assert_int_equal(ibv_query_gid_ex(a.context, 1, 3, &entry, 0), ENODATA);
	assert_int_equal(ibv_query_gid_ex(a.context, 1, 5, &entry, 0), 0);
	assert_memory_equal(&entry.gid, &a.own.gid, sizeof(entry.gid));
	assert_int_equal(next_event(&a), IBV_EVENT_PORT_ERR);
	assert_int_equal(next_event(&a), IBV_EVENT_GID_CHANGE);
	assert_int_equal(next_event(&a), IBV_EVENT_PORT_ACTIVE);
	assert_int_equal(next_event(&a), IBV_EVENT_GID_CHANGE);
	post(&a, IBV_WR_RDMA_WRITE, 8);
	expect_status(&a, IBV_WC_RETRY_EXC_ERR);
	open_end(&a, "a", "n");
	open_end(&b, "b", "n");
	connect_ends(&a, &b);
	expect_transfer(&a, &b, KIB);
}

static void a_new_lid_strands_the_old_queue_pairs(void **state)
{
	start_pair(VIRTUAL "defaults profile=connectx-ib\n" TWO_HOSTS);
	fault("lid b:n 77");
	assert_int_equal(next_event(&b), IBV_EVENT_LID_CHANGE);
	post(&a, IBV_WR_RDMA_WRITE, 8);
	expect_status(&a, IBV_WC_RETRY_EXC_ERR);
	open_end(&b, "b", "n");
	assert_int_equal(b.own.lid, 77);
}

static void a_dead_device_keeps_its_completions_and_fails_every_other_verb(void **state)
{
	struct ibv_port_attr port;

	start_pair(VIRTUAL TWO_HOSTS);
	post(&a, IBV_WR_RDMA_WRITE, 8);
	post(&a, IBV_WR_RDMA_WRITE, 16);
	sim->wait_idle();
	post(&a, IBV_WR_RDMA_WRITE, MIB);
	fault("fatal a:n");
	assert_int_equal(next_event(&a), IBV_EVENT_DEVICE_FATAL);
	assert_int_equal(expect_status(&a, IBV_WC_SUCCESS).wr_id, 8);
	assert_int_equal(try_post(&a, IBV_WR_RDMA_WRITE, 8, 0), EIO);
	assert_int_equal(ibv_query_port(a.context, 1, &port), EIO);
	assert_int_equal(ibv_destroy_qp(a.qp), EIO);
	assert_int_equal(ibv_destroy_qp(a.qp), EIO);
	assert_int_equal(expect_status(&a, IBV_WC_SUCCESS).wr_id, 16);
	expect_no_completion(&a);
	assert_int_equal(ibv_close_device(a.context), 0);
	assert_int_equal(COUNT("a", live_qps) + COUNT("a", live_mrs), 0);
}

static void a_revived_nic_is_a_new_device(void **state)
{
	struct ibv_port_attr port;
	struct ibv_context *old;
	int count;

	open_pair(VIRTUAL TWO_HOSTS);
	old = b.context;
	fault("fatal b:n");
	ibv_free_device_list(ibv_get_device_list(&count));
	assert_int_equal(count, 0);
	assert_true(!ibv_open_device(old->device) && errno == ENODEV);
	fault("revive b:n");
	assert_true(!ibv_open_device(old->device) && errno == ENODEV);
	open_end(&b, "b", "n");
	connect_ends(&a, &b);
	expect_transfer(&a, &b, KIB);
	assert_int_equal(ibv_query_port(old, 1, &port), EIO);
}

static void a_nic_can_die_between_its_ack_and_its_completion(void **state)
{
	static const char *const faults[] = { "fatal b:n when=acked after=1500",
					      "fatal b:n when=acked at=1ms for=1s" };

	for (int i = 0; i < 2; i++) {
		start_pair(VIRTUAL "random jitter=5us\n" TWO_HOSTS);
		fault(faults[i]);
		expect_transfer(&a, &b, KIB);
		sim->advance(MS);
		post(&a, IBV_WR_RDMA_WRITE, KIB);
		expect_status(&a, IBV_WC_SUCCESS);
		assert_int_equal(COUNT("*", faults_fired), 0);
		post_receive(&b, 0);
		post(&a, IBV_WR_RDMA_WRITE_WITH_IMM, KIB);
		expect_status(&a, IBV_WC_SUCCESS);
		expect_no_completion(&b);
		assert_int_equal(next_event(&b), IBV_EVENT_DEVICE_FATAL);
		assert_int_equal(COUNT("b:n", completions_lost), 1);
		assert_int_equal(COUNT("*", faults_fired), 1);
		sim->advance(SECOND);
		assert_int_equal(open_nic("b", "n") != NULL, i);
	}
}

static void forced_rnr_status_and_event_each_show(void **state)
{
	start_pair(VIRTUAL TWO_HOSTS);
	fault("rnr b:n for=5ms");
	expect_transfer(&a, &b, KIB);
	assert_int_equal(COUNT("b", rnr_events), 8);
	fault("event a:n 99");
	assert_int_equal(next_event(&a), 99);
	fault("error a:n 11");
	post(&a, IBV_WR_RDMA_WRITE, 8);
	expect_status(&a, IBV_WC_REM_OP_ERR);
}

static void the_file_schedules_faults_that_repeat(void **state)
{
	start_fabric(VIRTUAL TWO_HOSTS "fault down a:n at=1s for=1s every=1min times=10\n");
	sim->advance(182 * SECOND);
	assert_int_equal(COUNT("a", faults_fired), 4);
	sim->advance(3600 * SECOND);
	assert_int_equal(COUNT("a", faults_fired), 10);
	assert_int_equal(sim->fault("down a:nope"), -EINVAL);
}

/* Writes, sends and reads under loss and every kind of disorder, from many seeds. */
static void a_lossy_link_delivers_everything_once(void **state)
{
	for (unsigned seed = 1; seed <= 12; seed++) {
		char text[256];

		snprintf(text, sizeof(text),
			 VIRTUAL "seed %u\nrandom jitter=30us reorder=words short_polls=yes\n"
				 "defaults mtu=1024\n" TWO_HOSTS "fault drop a:n percent=5\n",
			 seed);
		print_message("seed %u\n", seed);
		start_pair(text);
		for (uint32_t size = 8; size <= MIB / 2; size *= 4) {
			expect_transfer(&a, &b, size);
			fill(b.buffer, size, size);
			post(&a, IBV_WR_RDMA_READ, size);
			post_receive(&b, size);
			assert_int_equal(try_post(&a, IBV_WR_SEND, size, IBV_SEND_FENCE), 0);
			expect_status(&a, IBV_WC_SUCCESS);
			expect_status(&b, IBV_WC_SUCCESS);
			assert_int_equal(words_filled(a.buffer, size, size), size / 8);
			assert_int_equal(words_filled(b.buffer, size, size), size / 8);
		}
		expect_no_completion(&b);
		assert_true(COUNT("*", packets_dropped) > 0);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(a_flap_shorter_than_the_retries_loses_nothing),
		TEST(a_dead_link_fails_the_first_request_after_its_retries),
		TEST(with_only_acks_lost_the_failed_requests_arrived_once),
		TEST(a_black_hole_can_cut_a_message_and_spare_one_direction),
		TEST(a_black_hole_can_spare_short_messages),
		TEST(held_packets_land_after_the_senders_error_unless_the_receiver_is_fenced),
		TEST(a_stale_packet_reaches_a_new_queue_pair_with_the_same_number_and_psn),
		TEST(a_stale_read_from_before_the_first_psn_is_dropped),
		TEST(an_address_can_return_late_in_another_slot),
		TEST(a_new_lid_strands_the_old_queue_pairs),
		TEST(a_dead_device_keeps_its_completions_and_fails_every_other_verb),
		TEST(a_revived_nic_is_a_new_device),
		TEST(a_nic_can_die_between_its_ack_and_its_completion),
		TEST(forced_rnr_status_and_event_each_show),
		TEST(the_file_schedules_faults_that_repeat),
		TEST(a_lossy_link_delivers_everything_once),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
