/* What a lost packet costs a reliable connection. */
#include "rig.h"

#define ACK_TIMEOUT (4096ULL << TIMEOUT_CODE)

/* How long a transfer of the whole buffer takes, with its data checked. */
static uint64_t time_transfer(enum ibv_wr_opcode opcode)
{
	static uint64_t seed;
	bool read = opcode == IBV_WR_RDMA_READ;
	uint64_t start = sim->now();

	fill(read ? b.buffer : a.buffer, MIB, ++seed);
	post(&a, opcode, MIB);
	expect_status(&a, IBV_WC_SUCCESS);
	assert_int_equal(words_filled(read ? a.buffer : b.buffer, MIB, seed), MIB / 8);
	return sim->now() - start;
}

static void each_packet_meets_a_fraction_of_a_percent(void **state)
{
	uint64_t packets, lost, naks;

	start_pair(VIRTUAL TWO_HOSTS "fault drop a:n percent=0.1 what=data\n");
	for (int i = 0; i < 400; i++)
		time_transfer(IBV_WR_RDMA_WRITE);
	packets = COUNT("a", bytes_sent) / 4096;
	lost = COUNT("a", packets_dropped);
	naks = COUNT("b", sequence_naks);
	assert_in_range(lost, packets / 1500, packets / 700);
	assert_in_range(naks, lost * 3 / 4, lost);
	assert_true(COUNT("a", timeouts) <= lost / 10);
}

static void heavy_loss_leaves_writes_and_reads_whole(void **state)
{
	start_pair(VIRTUAL TWO_HOSTS "fault drop a:n percent=2.5\n");
	for (int i = 0; i < 20; i++)
		time_transfer(i % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE);
	assert_true(COUNT("a", packets_dropped) > 50 && COUNT("b", packets_dropped) > 50);
}

static void a_loss_in_mid_stream_goes_back_at_once(void **state)
{
	for (int read = 0; read < 2; read++) {
		start_pair(VIRTUAL TWO_HOSTS);
		assert_int_equal(sim->fault(read ? "drop a:n dir=in after=300K for=1us"
						 : "drop a:n dir=out after=300K for=1us"),
				 0);
		assert_true(time_transfer(read ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE) <
			    ACK_TIMEOUT / 10);
		assert_true(COUNT("*", packets_dropped) > 0);
		assert_true(COUNT("*", bytes_sent) > MIB + 4096 * COUNT("*", packets_dropped));
		assert_int_equal(COUNT("b", sequence_naks), !read);
		assert_int_equal(COUNT("a", timeouts), 0);
	}
}

static void expect_one_timeout(const char *text, uint64_t naks)
{
	start_pair(text);
	assert_in_range(time_transfer(IBV_WR_RDMA_WRITE), ACK_TIMEOUT, ACK_TIMEOUT * 11 / 10);
	assert_true(COUNT("*", packets_dropped) > 0);
	assert_int_equal(COUNT("b", sequence_naks), naks);
	assert_int_equal(COUNT("a", timeouts), 1);
}

static void a_lost_last_packet_costs_a_timeout(void **state)
{
	expect_one_timeout(VIRTUAL TWO_HOSTS "fault drop a:n what=data after=1020K for=100us\n", 0);
	assert_int_equal(COUNT("*", packets_dropped), 1);
}

static void a_lost_last_ack_costs_a_timeout(void **state)
{
	expect_one_timeout(VIRTUAL TWO_HOSTS "fault drop a:n what=acks after=1M for=100us\n", 0);
}

static void a_lost_nak_costs_a_timeout(void **state)
{
	expect_one_timeout(VIRTUAL TWO_HOSTS "fault drop a:n what=data after=300K for=1us\n"
					     "fault drop a:n what=acks after=300K for=100us\n",
			   1);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(each_packet_meets_a_fraction_of_a_percent),
		TEST(heavy_loss_leaves_writes_and_reads_whole),
		TEST(a_loss_in_mid_stream_goes_back_at_once),
		TEST(a_lost_last_packet_costs_a_timeout),
		TEST(a_lost_last_ack_costs_a_timeout),
		TEST(a_lost_nak_costs_a_timeout),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
