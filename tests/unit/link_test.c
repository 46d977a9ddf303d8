/* Control links over loopback. Those that need a network to fail are in link_routes_test.c. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/settings.h"
#include "control/frame.h"
#include "control/link_state.h"
#include "unit/link_rig.h"

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

static struct rig_peer *connected_peer(void)
{
	struct rig_peer *peer = rig_spawn(NULL);

	rig_start();
	rig_open(peer);
	rig_converse(peer);
	return peer;
}

static void stop_process(const struct rig_peer *peer)
{
	kill(peer->pid, SIGSTOP);
	assert_int_equal(waitpid(peer->pid, NULL, WUNTRACED), peer->pid);
}

static void messages_sent_before_the_connection_arrive_in_order(void **state)
{
	struct rig_peer *peer = rig_spawn(NULL);

	rig_start();
	rig_open(peer);
	rig_send(peer, RIG_ECHO, 20000);
	rig_converse(peer);
	assert_int_equal(rig_silent_since(peer), 0);
}

static void link_to_this_process_needs_no_socket(void **state)
{
	struct rig_peer *self;

	rig_start();
	self = rig_open_self();
	rig_send(self, RIG_ECHO, 1000);
	rig_converse(self);
	assert_int_equal(rig_connections(), 0);
	assert_int_equal(rig_silent_since(self), 0);
}

static void both_ends_dialling_at_once_leave_one_connection(void **state)
{
	for (int i = 0; i < 20; i++) {
		struct rig_peer *peer = rig_spawn(NULL);

		rig_start();
		rig_ask_to_dial(peer);
		rig_open(peer);
		rig_converse(peer);
		rig_wait_for(rig_connections() == 1);
		rig_converse(peer);
		rig_tear_down(state);
		rig_set_up(state);
	}
}

static void messages_survive_breaks_at_either_end(void **state)
{
	struct rig_peer *peer = connected_peer();
	unsigned breaks = 0;

	for (int i = 0; i < 30; i++) {
		rig_send(peer, RIG_ECHO, 300);
		if (i % 2)
			rig_send(peer, RIG_BREAK, 1);
		else
			breaks += rig_break_connections();
		rig_send(peer, RIG_ECHO, 300);
		rig_converse(peer);
	}
	assert_true(breaks >= 15);
	assert_true(rig_lines_with("is back") > 0);
	rig_wait_for(rig_connections() == 1);
}

static void released_link_still_delivers(void **state)
{
	struct rig_peer *peer = rig_spawn(NULL);

	rig_start();
	stop_process(peer);
	rig_open(peer);
	rig_send(peer, RIG_ECHO, 10);
	rw_loop_lock();
	rw_link_release(peer->link);
	rw_loop_unlock();
	kill(peer->pid, SIGCONT);
	rig_wait_for(peer->echoed == 10);
}

/* It dies with our messages unread, so its kernel resets the connection. */
static void killed_peer_refuses_after_its_last_message(void **state)
{
	struct rig_peer *peer = connected_peer();
	char pid[32];

	stop_process(peer);
	rig_send(peer, RIG_ECHO, 3);
	rig_send(peer, RIG_DIE, 1);
	rig_send(peer, RIG_ECHO, 100);
	rw_loop_lock();
	kill(peer->pid, SIGCONT);
	waitid(P_PID, (id_t)peer->pid, &(siginfo_t){ 0 }, WEXITED | WNOWAIT);
	rw_link_send(peer->link, "", 1);
	rw_loop_unlock();

	rig_wait_for(rig_refused_since(peer));
	assert_int_equal(peer->echoed, 5);
	snprintf(pid, sizeof(pid), "127.0.0.1, pid %d", peer->pid);
	rig_assert_mentions(peer->why.text, pid);
	rig_assert_mentions(peer->why.text, "exited or was killed");
}

static void peer_that_exits_refuses_after_its_last_message(void **state)
{
	struct rig_peer *peer = connected_peer();

	rig_send(peer, RIG_EXIT, 1);
	rig_wait_for(rig_refused_since(peer));
	assert_int_equal(peer->echoed, peer->sent);
}

static struct rig_peer *refusing_peer(void)
{
	struct rig_peer *peer = connected_peer();

	assert_int_equal(rig_refused_since(peer), 0);
	kill(peer->pid, SIGKILL);
	rig_wait_for(rig_refused_since(peer));
	return peer;
}

static bool is_known(const struct rig_peer *peer)
{
	struct rw_identity identity;
	bool known;

	assert_int_equal(rw_identity_read(&peer->address, &identity), 0);
	rw_loop_lock();
	known = rw_link_find(identity.id);
	rw_loop_unlock();
	return known;
}

static unsigned attempts_of(const struct rig_peer *peer)
{
	unsigned attempts;

	rw_loop_lock();
	attempts = peer->link->dial.attempts;
	rw_loop_unlock();
	return attempts;
}

/* With no grace, the link has no patience either. */
static void refused_link_keeps_trying_until_it_is_released(void **state)
{
	struct rig_peer *peer = refusing_peer();
	uint64_t since = rig_refused_since(peer);
	unsigned attempts;

	rw_loop_lock();
	rw_settings.grace_seconds = 0;
	rw_loop_unlock();
	attempts = attempts_of(peer);
	rig_wait_for(attempts_of(peer) > attempts + 2);
	assert_false(peer->lost);
	assert_int_equal(rig_refused_since(peer), since);

	rw_loop_lock();
	rw_link_release(peer->link);
	rw_loop_unlock();
	rig_wait_for(!is_known(peer));
	assert_false(peer->lost);
}

static void relay_that_works_hides_a_refusal_for_two_seconds(void **state)
{
	struct rig_peer *peer = refusing_peer();
	uint64_t before, silent, refused, relayed;
	bool needed;

	rw_loop_lock();
	before = rw_now();
	rw_link_relayed(peer->link);
	silent = rw_link_silent_since(peer->link);
	refused = rw_link_refused_since(peer->link, NULL);
	needed = rw_link_needs_relay(peer->link);
	relayed = peer->link->relayed_at -= 2 * RW_SEC;
	peer->link->silent_since = peer->link->refused_since = relayed - RW_SEC;
	rw_loop_unlock();
	assert_true((!silent && !refused) || rw_now() - before >= 2 * RW_SEC);
	assert_true(needed);
	assert_int_equal(rig_silent_since(peer), relayed);
	assert_int_equal(rig_refused_since(peer), relayed);
}

static void relayed_frame_that_skips_a_message_loses_the_link(void **state)
{
	struct rig_peer *peer = refusing_peer();
	struct rw_frame frame = { RW_FRAME_MESSAGE, peer->echoed + 2, 0, (const uint8_t *)"", 1 };
	uint8_t bytes[RW_FRAME_HEADER + 1];

	rw_frame_write(&frame, bytes);
	rw_loop_lock();
	rw_link_import(peer->link, bytes, sizeof(bytes));
	rw_loop_unlock();
	rig_wait_for(peer->lost);
	assert_int_equal(peer->echoed_when_lost, peer->sent);
}

/* F38: a forked child must not keep the sockets of a killed parent alive. */
static void f38_lingering_child_does_not_hide_its_parents_death(void **state)
{
	struct rig_peer *peer = connected_peer();
	struct pollfd child = { .fd = peer->pipe, .events = POLLIN };
	char byte;

	rig_send(peer, RIG_FORK, 1);
	assert_int_equal(read(peer->pipe, &byte, 1), 1);
	rig_converse(peer);
	kill(peer->pid, SIGKILL);
	rig_wait_for(rig_refused_since(peer));
	assert_int_equal(poll(&child, 1, 0), 0); /* it still holds the other end */
}

static void every_descriptor_closes_on_exec(void **state)
{
	bool inherited[64];
	struct rig_peer *peer;

	for (int fd = 0; fd < 64; fd++)
		inherited[fd] = fcntl(fd, F_GETFD) >= 0;
	peer = rig_spawn(NULL);
	rig_start();
	rig_ask_to_dial(peer);
	rig_wait_for(rig_connections() == 1);
	for (int fd = 0; fd < 64; fd++)
		assert_true(inherited[fd] || fcntl(fd, F_GETFD) != 0);
}

static void use_small_buffers(void)
{
	rw_settings.socket_rcvbuf = rw_settings.socket_sndbuf = 4096;
}

static void stopped_peer_is_not_silent_even_past_the_grace_period(void **state)
{
	struct rig_peer *peer = rig_spawn(use_small_buffers);

	rw_settings.grace_seconds = 1;
	rig_start();
	rig_open(peer);
	rig_converse(peer);
	stop_process(peer);
	rig_send(peer, RIG_ECHO, 500);
	rig_doubt(peer);
	usleep(1200 * 1000);
	rig_break_connections();
	usleep(300 * 1000);
	rig_wait_for(!rig_silent_since(peer));
	kill(peer->pid, SIGCONT);
	rig_converse(peer);
}

static void overfull_link_is_lost_and_can_be_opened_afresh(void **state)
{
	static const uint8_t message[RW_LINK_MAX_MESSAGE];
	struct rig_peer *peer = rig_spawn(NULL);

	rig_start();
	stop_process(peer);
	rig_open(peer);
	rw_loop_lock();
	for (int i = 0; i < 20000; i++)
		rw_link_send(peer->link, message, sizeof(message));
	rw_loop_unlock();
	rig_wait_for(peer->lost);
	rig_assert_mentions(peer->why.text, "cannot queue");

	kill(peer->pid, SIGCONT);
	peer->lost = false;
	rig_open(peer);
	rig_converse(peer);
}

static int open_address(const struct rw_link_address *address, struct rw_why *why)
{
	struct rw_link *link;
	int err;

	rw_loop_lock();
	err = rw_link_open(address, &link, why);
	rw_loop_unlock();
	return err;
}

static void handle_of_another_plugin_or_release_is_refused(void **state)
{
	struct rw_link_address address = { 0 };
	struct rw_why why;

	rig_start();
	assert_int_equal(open_address(&address, &why), -EINVAL);
	rig_assert_mentions(why.text, "NCCL_NET_PLUGIN");
	rw_link_own_address(&address);
	address.bytes[4]++;
	assert_int_equal(open_address(&address, &why), -EINVAL);
	rig_assert_mentions(why.text, "same release");
}

/* Ranks of any two releases must be able to name each other, so this layout never changes. */
static void address_of_the_first_release_is_refused_by_name(void **state)
{
	static const struct rw_link_address first = {
		"RWLK\1"
		"identity"
		"the secret words"
		"\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f\0\0\1\0\1" /* 127.0.0.1, port 1 */
		"\0\0\x10\x92"
		"\0\5node7"
	};
	struct rw_why why;

	rig_start();
	assert_int_equal(open_address(&first, &why), -EINVAL);
	rig_assert_mentions(why.text, "pid 4242 on node7. Install the same release");
}

static void wrong_secret_gets_no_answer(void **state)
{
	struct rig_peer *peer = rig_spawn(NULL);
	struct rw_identity identity;
	uint64_t opened;

	rw_settings.socket_retry_count = 4; /* a first connection gets 1 + 2 + 3 + 4 of these */
	rw_settings.socket_retry_sleep_ms = 20;
	rig_start();
	assert_int_equal(rw_identity_read(&peer->address, &identity), 0);
	identity.secret[1] ^= 1;
	rw_identity_write(&identity, &peer->address);
	opened = rw_now();
	rig_open(peer);
	rig_send(peer, RIG_ECHO, 1);
	rig_wait_for(peer->lost);
	assert_true(rw_now() - opened >= 200 * RW_MSEC);
	assert_int_equal(peer->echoed, 0);
}

/* The peer is stopped, so it cannot object to being dialled under many names. */
static void link_costs_under_two_kibibytes(void **state)
{
	struct rig_peer *peer = rig_spawn(NULL);
	struct rw_identity identity;
	size_t before;

	rig_start();
	stop_process(peer);
	assert_int_equal(rw_identity_read(&peer->address, &identity), 0);
	before = mallinfo2().uordblks;
	for (identity.id = 0; identity.id < 500; identity.id++) {
		rw_identity_write(&identity, &peer->address);
		assert_int_equal(open_address(&peer->address, &peer->why), 0);
	}
	rig_wait_for(rig_connections() == 500);
	assert_in_range(mallinfo2().uordblks - before, 0, 500 * 2048);
}

static int call_own_port(void)
{
	struct rw_link_address own;
	struct rw_identity identity;
	union rw_sockaddr address;
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	rw_link_own_address(&own);
	rw_identity_read(&own, &identity);
	assert_int_equal(connect(fd, &address.any, rw_endpoint_to(&identity.endpoint, 0, &address)),
			 0);
	return fd;
}

/* F28: clients that reset, speak HTTP or say nothing come before the real peer. */
static void f28_strangers_are_bounded_and_do_not_keep_the_peer_out(void **state)
{
	static const char request[] = "GET / HTTP/1.1\r\n\r\n";
	struct rig_peer *peer = rig_spawn(NULL);
	struct linger reset = { .l_onoff = 1 };
	int silent[300], fd;
	unsigned before;
	char byte;

	rig_start();
	before = rig_descriptors();
	fd = call_own_port();
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
	close(fd);
	fd = call_own_port();
	assert_int_equal(write(fd, request, sizeof(request)), sizeof(request));
	assert_true(read(fd, &byte, 1) <= 0);
	close(fd);
	for (int i = 0; i < 300; i++)
		silent[i] = call_own_port();
	assert_int_equal(read(silent[300 - 128 - 1], &byte, 1), 0);
	assert_int_equal(rig_descriptors(), before + 300 + 128);

	rig_ask_to_dial(peer);
	assert_int_equal(read(silent[300 - 128], &byte, 1), 0); /* the peer took its place */
	rig_open(peer);
	rig_converse(peer);
	assert_int_equal(rig_lines_with("dropped a connection from 127.0.0.1"), 1);
	for (int i = 0; i < 300; i++)
		close(silent[i]);
}

static rlim_t use_up_descriptors(pid_t pid)
{
	struct rlimit limit;
	char path[64];
	rlim_t fd = 0;

	do
		snprintf(path, sizeof(path), "/proc/%d/fd/%lu", pid, fd++);
	while (!faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW));
	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = fd - 1;
	assert_int_equal(prlimit(pid, RLIMIT_NOFILE, &limit, NULL), 0);
	return limit.rlim_cur;
}

/* F19: with no descriptor left, the error gives the limit and the number held. */
static void f19_dialling_without_descriptors_is_explained(void **state)
{
	struct rig_peer *peer = rig_spawn(NULL);
	struct rlimit before;
	char expected[64];
	int err;

	rig_start();
	getrlimit(RLIMIT_NOFILE, &before);
	snprintf(expected, sizeof(expected), "all %lu descriptors", use_up_descriptors(getpid()));
	err = open_address(&peer->address, &peer->why);
	setrlimit(RLIMIT_NOFILE, &before);
	assert_int_equal(err, -EMFILE);
	rig_assert_mentions(peer->why.text, expected);
	rig_assert_mentions(peer->why.text, "ulimit -n");
	rig_open(peer);
	rig_converse(peer);
}

static void f19_peer_without_descriptors_is_not_taken_for_a_stopped_one(void **state)
{
	struct rig_peer *peer = rig_spawn(NULL);

	rw_settings.grace_seconds = 1;
	rig_start();
	use_up_descriptors(peer->pid);
	rig_open(peer);
	rig_wait_for(peer->lost);
	rig_assert_mentions(peer->why.text, "no descriptor");
}

static void f19_accepting_resumes_when_descriptors_return(void **state)
{
	struct rig_peer *peer = rig_spawn(NULL);
	struct rlimit before;

	rig_start();
	getrlimit(RLIMIT_NOFILE, &before);
	use_up_descriptors(getpid());
	rig_ask_to_dial(peer);
	rig_wait_for(rig_lines_with("ulimit -n"));
	usleep(300 * 1000);
	setrlimit(RLIMIT_NOFILE, &before);
	rig_wait_for(rig_connections() == 1);
	assert_int_equal(rig_lines_with("ulimit -n"), 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(messages_sent_before_the_connection_arrive_in_order),
		TEST(link_to_this_process_needs_no_socket),
		TEST(both_ends_dialling_at_once_leave_one_connection),
		TEST(messages_survive_breaks_at_either_end),
		TEST(released_link_still_delivers),
		TEST(killed_peer_refuses_after_its_last_message),
		TEST(peer_that_exits_refuses_after_its_last_message),
		TEST(refused_link_keeps_trying_until_it_is_released),
		TEST(relay_that_works_hides_a_refusal_for_two_seconds),
		TEST(relayed_frame_that_skips_a_message_loses_the_link),
		TEST(f38_lingering_child_does_not_hide_its_parents_death),
		TEST(every_descriptor_closes_on_exec),
		TEST(stopped_peer_is_not_silent_even_past_the_grace_period),
		TEST(overfull_link_is_lost_and_can_be_opened_afresh),
		TEST(handle_of_another_plugin_or_release_is_refused),
		TEST(address_of_the_first_release_is_refused_by_name),
		TEST(wrong_secret_gets_no_answer),
		TEST(link_costs_under_two_kibibytes),
		TEST(f28_strangers_are_bounded_and_do_not_keep_the_peer_out),
		TEST(f19_dialling_without_descriptors_is_explained),
		TEST(f19_peer_without_descriptors_is_not_taken_for_a_stopped_one),
		TEST(f19_accepting_resumes_when_descriptors_return),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
