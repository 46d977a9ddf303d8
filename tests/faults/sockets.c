/* The set-up socket: stray clients (F28), and a route that is missing (F29). */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "faults/faults.h"

#define STRAYS 40

static void note_listener(int fd, void *address)
{
	int listening = 0;

	getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){ sizeof(listening) });
	if (listening)
		getsockname(fd, address, &(socklen_t){ sizeof(struct sockaddr_in) });
}

/* Connects over loopback to the socket on which this same process listens. */
static int call_own_listener(void)
{
	struct sockaddr_in address = { 0 };
	const int fd = socket(AF_INET, SOCK_STREAM, 0);

	for_each_socket(note_listener, &address);
	assert_int_equal(address.sin_family, AF_INET);
	assert_int_not_equal(address.sin_port, 0);
	address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	return fd;
}

enum stray {
	RESETS,
	SPEAKS_HTTP,
	SENDS_NOISE,
	SENDS_ONE_BYTE,
	STAYS_MUTE,
	STRAY_KINDS
};

/* Returns the socket if it stays open. */
static int play_stray(enum stray kind, uint64_t seed)
{
	static const char request[] = "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n";
	const int fd = call_own_listener();
	char noise[3000];

	pattern_fill(noise, sizeof(noise), seed);
	if (kind == RESETS)
		setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 },
			   sizeof(struct linger));
	else if (kind == SPEAKS_HTTP)
		send(fd, request, strlen(request), MSG_NOSIGNAL);
	else if (kind != STAYS_MUTE)
		send(fd, noise, kind == SENDS_NOISE ? sizeof(noise) : 1, MSG_NOSIGNAL);
	if (kind == SENDS_ONE_BYTE || kind == STAYS_MUTE)
		return fd;
	close(fd);
	return -1;
}

static void send_strays(struct end *end, int kept[STRAYS])
{
	const uint64_t commands = sim_count(end, NULL).commands;

	for (int i = 0; i < STRAYS; i++)
		kept[i] = play_stray((enum stray)(i % STRAY_KINDS), (uint64_t)i);
	wait_until(logs_find(end->rank, ANY_LEVEL, "dropped a connection"));
	assert_int_equal(sim_count(end, NULL).commands, commands);
}

/* The plugin hangs up on those that stay. */
static void see_strays_off(int kept[STRAYS])
{
	for (int i = 0; i < STRAYS; i++) {
		char byte;

		if (kept[i] < 0)
			continue;
		wait_until(recv(kept[i], &byte, 1, MSG_DONTWAIT) == 0 || errno == ECONNRESET);
		close(kept[i]);
	}
}

static void f28_stray_clients_get_nothing(struct end *end)
{
	char handle[NCCL_HANDLE_BYTES];
	struct feed feed;
	int kept[STRAYS] = { 0 };
	void *listener;
	uint64_t start = test_now();

	check_ok(rw_net_listen(&end->net, 0, handle, &listener));
	if (end->rank == 1)
		send_strays(end, kept);
	feed_open(end, &feed);
	fault_together(end, "clock 200");
	if (end->rank == 1)
		see_strays_off(kept);
	fault_together(end, "clock 10");
	check_ok(stream_run(feed.stream, 8));
	feed_close(&feed);
	check_ok(rw_net_close_listen(&end->net, listener));
	expect_lines(1, ANY_LEVEL, "dropped a connection", 1,
		     2 + (int)((test_now() - start) / (60 * RW_SEC)));
}

static atomic_int route_error, refusals;

static int connect_without_route(int fd, const struct sockaddr *address, socklen_t length)
{
	const int err = route_error;

	check(fcntl(fd, F_GETFL) & O_NONBLOCK, "connect() on a blocking socket");
	if (!err)
		return connect(fd, address, length);
	refusals++;
	errno = err;
	return -1;
}

static void start_without_route(struct end *end)
{
	assert_true(redirect(end, "connect", connect_without_route));
	route_error = case_of(end)->number;
	check_ok(rw_net_init(&end->net));
}

static void *restore_route_later(void *unused)
{
	wait_until(refusals);
	test_sleep(3 * RW_SEC);
	route_error = 0;
	return NULL;
}

static void f29_a_brief_loss_of_route_is_waited_out(struct end *end)
{
	struct feed feed;
	pthread_t thread = 0;

	start_without_route(end);
	if (end->rank == 0)
		thread = test_thread(restore_route_later, NULL);
	feed_open(end, &feed);
	if (end->rank == 0) {
		pthread_join(thread, NULL);
		assert_in_range(refusals, 2, 1000);
	}
	feed_close(&feed);
	check_ok(rw_net_finalize(&end->net));
}

static void f29_a_lasting_loss_of_route_is_explained(struct end *end)
{
	char handle[NCCL_HANDLE_BYTES];
	struct side side;
	void *listener = NULL;
	uint64_t start;

	start_without_route(end);
	fault_together(end, "clock 100");
	start = test_now();
	if (end->rank == 0) {
		assert_true(side_try_connect(end, 1, 0, &side));
		assert_true(test_now() - start >= 8 * RW_SEC);
		expect_warnings(0, "", 1);
		expect_warnings(0, "interface lo|127.0.0.1|after| s.", 1);
		expect_warnings(0, strerror(case_of(end)->number), 1);
	} else {
		check_ok(rw_net_listen(&end->net, 0, handle, &listener));
		tell(end, 0, handle, sizeof(handle));
	}
	barrier(end);
	if (end->rank == 1)
		check_ok(rw_net_close_listen(&end->net, listener));
	check_ok(rw_net_finalize(&end->net));
}

#define NO_ROUTE(function, env, err)                                                    \
	FAULT_CASE(function, #err, ONE_NIC, env, .own_init = true, .not_striped = true, \
		   .number = (err))
#define GRACE "NCCL_RAILWEAVE_GRACE_SECONDS=8"

const struct fault_case socket_cases[] = {
	FAULT_CASE(f28_stray_clients_get_nothing, "five kinds", ONE_NIC,
		   "NCCL_SOCKET_FAMILY=AF_INET", .not_striped = true),
	NO_ROUTE(f29_a_brief_loss_of_route_is_waited_out, "", EHOSTUNREACH),
	NO_ROUTE(f29_a_brief_loss_of_route_is_waited_out, "", ENETUNREACH),
	NO_ROUTE(f29_a_brief_loss_of_route_is_waited_out, "", ETIMEDOUT),
	NO_ROUTE(f29_a_brief_loss_of_route_is_waited_out, "", EADDRNOTAVAIL),
	NO_ROUTE(f29_a_lasting_loss_of_route_is_explained, GRACE, EHOSTUNREACH),
	NO_ROUTE(f29_a_lasting_loss_of_route_is_explained, GRACE, ENETUNREACH),
	{ NULL },
};
