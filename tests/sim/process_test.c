/* Several processes on one fabric in real time, some of them stopped or killed. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "rig.h"

#define REAL "fabric 1\n"
#define ROUNDS 20

static int channel[2];

static void meet(struct rig_end *end, int fd)
{
	struct address peer;
	char ready = 0;

	open_end(end, NULL, "n");
	assert_int_equal(write(fd, &end->own, sizeof(peer)), sizeof(peer));
	assert_int_equal(read(fd, &peer, sizeof(peer)), sizeof(peer));
	connect_to(end, &peer);
	assert_int_equal(write(fd, &ready, 1), 1);
	assert_int_equal(read(fd, &ready, 1), 1);
}

static pid_t start_peer(const char *text, int (*role)(void *arg))
{
	pid_t peer;

	start_fabric(text);
	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel), 0);
	peer = fabric_fork("b", role, NULL);
	close(channel[1]);
	meet(&a, channel[0]);
	close(channel[0]);
	return peer;
}

static int echo(void *arg)
{
	meet(&b, channel[1]);
	for (int round = 1; round <= ROUNDS; round++) {
		post_receive(&b, 0);
		expect_status(&b, IBV_WC_SUCCESS);
		assert_int_equal(words_filled(b.buffer, MIB, round), MIB / 8);
		fill(b.buffer, MIB, round + 100);
		post(&b, IBV_WR_RDMA_WRITE_WITH_IMM, MIB);
		expect_status(&b, IBV_WC_SUCCESS);
	}
	return 0;
}

static void two_processes_exchange_checked_data_across_a_flap(void **state)
{
	pid_t peer = start_peer(REAL TWO_HOSTS "fault down b:n after=5M for=2ms\n", echo);

	for (int round = 1; round <= ROUNDS; round++) {
		fill(a.buffer, MIB, round);
		post_receive(&a, 0);
		post(&a, IBV_WR_RDMA_WRITE_WITH_IMM, MIB);
		expect_status(&a, IBV_WC_SUCCESS);
		expect_status(&a, IBV_WC_SUCCESS);
		assert_int_equal(words_filled(a.buffer, MIB, round + 100), MIB / 8);
	}
	assert_int_equal(fabric_wait(peer, 60), 0);
	assert_int_equal(COUNT("b", faults_fired), 1);
	assert_int_equal(COUNT(NULL, doorbells), ROUNDS);
	assert_int_equal(COUNT("*", doorbells), 2 * ROUNDS);
}

/* So that a signal finds it inside the library. */
static int keep_busy(void *arg)
{
	meet(&b, channel[1]);
	for (;;) {
		post(&b, IBV_WR_RDMA_WRITE, 0);
		ibv_dealloc_pd(ibv_alloc_pd(b.context));
		next_completion(&b);
	}
	return 0;
}

static void a_stopped_process_still_acknowledges_and_a_killed_one_is_silent(void **state)
{
	pid_t peer = start_peer(REAL TWO_HOSTS, keep_busy);

	for (int round = 1; round <= ROUNDS; round++) {
		assert_int_equal(kill(peer, SIGSTOP), 0);
		assert_int_equal(waitpid(peer, NULL, WUNTRACED), peer);
		fill(a.buffer, KIB, round);
		post(&a, IBV_WR_RDMA_WRITE, KIB);
		expect_status(&a, IBV_WC_SUCCESS);
		memset(a.buffer, 0, KIB);
		post(&a, IBV_WR_RDMA_READ, KIB);
		expect_status(&a, IBV_WC_SUCCESS);
		assert_int_equal(words_filled(a.buffer, KIB, round), KIB / 8);
		assert_int_equal(kill(peer, SIGCONT), 0);
		usleep(200);
	}
	assert_int_equal(kill(peer, SIGKILL), 0);
	assert_int_equal(fabric_wait(peer, 60), 128 + SIGKILL);
	post(&a, IBV_WR_RDMA_WRITE, KIB);
	expect_status(&a, IBV_WC_RETRY_EXC_ERR);
	assert_int_equal(COUNT("b", live_qps) + COUNT("b", live_contexts), 0);
}

static int use_inherited_and_own(void *arg)
{
	assert_true(!ibv_alloc_pd(a.context) && errno == EIO);
	assert_int_equal(ibv_close_device(a.context), -1);
	open_end(&b, NULL, "n");
	return (int)COUNT(NULL, live_qps);
}

static void a_forked_child_joins_afresh_and_cannot_harm_its_parent(void **state)
{
	start_pair(REAL TWO_HOSTS);
	assert_int_equal(fabric_wait(fabric_fork("b", use_inherited_and_own, NULL), 60), 1);
	expect_transfer(&a, &b, MIB);
}

static void a_link_is_no_faster_than_its_rate(void **state)
{
	uint64_t start;

	start_pair(REAL "defaults real_rate=200M\n" TWO_HOSTS);
	start = sim->now();
	expect_transfer(&a, &b, MIB);
	assert_true(sim->now() - start >= 8ULL * MIB * SECOND / 200000000);
}

static void a_write_to_memory_that_became_unwritable_is_a_violation(void **state)
{
	start_pair(REAL TWO_HOSTS);
	assert_int_equal(mprotect(b.buffer, BUFFER_SIZE, PROT_NONE), 0);
	post(&a, IBV_WR_RDMA_WRITE, 8);
	expect_status(&a, IBV_WC_SUCCESS);
	expect_violations(1);
}

static int unguarded;

static void *write_and_ring(void *arg)
{
	if (arg)
		unguarded++;
	for (int round = 0; round < ROUNDS; round++) {
		ibv_dealloc_pd(ibv_alloc_pd(a.context));
		post(&a, IBV_WR_RDMA_WRITE_WITH_IMM, KIB);
		expect_status(&a, IBV_WC_SUCCESS);
	}
	return NULL;
}

/* Only the fabric orders the two threads. */
static int use_two_threads(void *race)
{
	pthread_t sender;

	open_end(&a, "a", "n");
	open_end(&b, "b", "n");
	connect_ends(&a, &b);
	fill(a.buffer, KIB, 1);
	assert_int_equal(pthread_create(&sender, NULL, write_and_ring, race), 0);
	for (int round = 0; round < ROUNDS; round++) {
		ibv_dealloc_pd(ibv_alloc_pd(b.context));
		post_receive(&b, 0);
		expect_status(&b, IBV_WC_SUCCESS);
		assert_int_equal(words_filled(b.buffer, KIB, 1), KIB / 8);
	}
	unguarded++;
	return pthread_join(sender, NULL);
}

static void the_fabric_neither_causes_nor_hides_a_data_race(void **state)
{
	const char *sanitizer = getenv("RW_SANITIZER");
	const int race_found = 66;

	for (int virtual = 0; virtual < 2; virtual ++) {
		start_fabric(virtual ? VIRTUAL TWO_HOSTS : REAL TWO_HOSTS);
		assert_int_equal(fabric_wait(fabric_fork("a", use_two_threads, NULL), 60), 0);
		if (sanitizer && strstr(sanitizer, "thread")) {
			print_message("the race reported next is deliberate\n");
			assert_int_equal(fabric_wait(fabric_fork("a", use_two_threads, &a), 60),
					 race_found);
		}
	}
}

static void a_registration_misses_what_is_mapped_at_its_address_next(void **state)
{
	for (int virtual = 0; virtual < 2; virtual ++) {
		start_pair(virtual ? VIRTUAL TWO_HOSTS : REAL TWO_HOSTS);
		assert_int_equal(munmap(b.buffer + MIB / 2, MIB / 2), 0);
		assert_ptr_equal(mmap(b.buffer + MIB / 2, MIB / 2, PROT_READ | PROT_WRITE,
				      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
				 b.buffer + MIB / 2);
		expect_transfer(&a, &b, KIB);
		a.peer.buffer += MIB / 2;
		post(&a, IBV_WR_RDMA_WRITE, KIB);
		expect_status(&a, IBV_WC_SUCCESS);
		assert_int_equal(*(uint64_t *)(b.buffer + MIB / 2), 0);
		expect_violations(1);
	}
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(two_processes_exchange_checked_data_across_a_flap),
		TEST(a_stopped_process_still_acknowledges_and_a_killed_one_is_silent),
		TEST(a_forked_child_joins_afresh_and_cannot_harm_its_parent),
		TEST(a_link_is_no_faster_than_its_rate),
		TEST(a_write_to_memory_that_became_unwritable_is_a_violation),
		TEST(the_fabric_neither_causes_nor_hides_a_data_race),
		TEST(a_registration_misses_what_is_mapped_at_its_address_next),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
