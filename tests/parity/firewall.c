/*
 * A firewall that rejects TCP between the ends, while their queue pairs work. Each end resets its
 * own connections, and its calls of connect go to a loopback port that it holds but does not
 * listen on.
 */
#include <arpa/inet.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "parity/parity.h"

#define REJECTION (12 * RW_SEC)

/* With TCP refused, a peer that is kept from running for longer may rightly be reported. */
#define LONGEST_PAUSE RW_SEC

#define ACCUSATION "has exited"

struct firewall {
	atomic_bool up;
	atomic_int resets, refusals;
};

static struct firewall *firewall;
static struct sockaddr_in closed_port = { .sin_family = AF_INET };

static int hold_closed_port(void)
{
	const int fd = socket(AF_INET, SOCK_STREAM, 0);

	closed_port.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	assert_int_equal(bind(fd, (struct sockaddr *)&closed_port, sizeof(closed_port)), 0);
	assert_int_equal(getsockname(fd, (struct sockaddr *)&closed_port,
				     &(socklen_t){ sizeof(closed_port) }),
			 0);
	return fd;
}

static int connect_through_firewall(int fd, const struct sockaddr *address, socklen_t length)
{
	if (!firewall->up || address->sa_family != AF_INET)
		return connect(fd, address, length);
	firewall->refusals++;
	return connect(fd, (struct sockaddr *)&closed_port, sizeof(closed_port));
}

/* Connecting to AF_UNSPEC aborts a connection: both of its ends get ECONNRESET. */
static void reset_if_connected(int fd, void *unused)
{
	struct sockaddr_in peer;

	if (!getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }) &&
	    !connect(fd, &(struct sockaddr){ .sa_family = AF_UNSPEC }, sizeof(struct sockaddr)))
		firewall->resets++;
}

static void reject_for_a_while(struct end *end)
{
	firewall->up = true;
	for_each_socket(reset_if_connected, NULL);
	test_sleep(REJECTION);
	firewall->up = false;
}

static void a_firewall_is_not_taken_for_a_dead_peer(struct end *end)
{
	const int held = hold_closed_port();
	struct feed feed;
	int accusations;

	firewall = end->shared;
	assert_true(redirect(end, "connect", connect_through_firewall));
	check_ok(rw_net_init(&end->net));
	feed_open(end, &feed);
	for (int round = 0;; round++) {
		begin_round(end, round, "steady traffic behind the firewall");
		accusations = logs_count(ANY_END, ANY_LEVEL, ACCUSATION);
		if (feed_during(&feed, reject_for_a_while) < LONGEST_PAUSE)
			break;
	}
	assert_true(firewall->resets);
	expect_lines(ANY_END, ANY_LEVEL, ACCUSATION, accusations, accusations);
	if (!is_nccl(end)) {
		assert_true(firewall->refusals >= 3);
		feed_until_logged(&feed, "the control link|is back", 1);
	}
	if (end->rank == 0)
		print_outcome("goes on; connections reset: %d, refused: %d", firewall->resets,
			      firewall->refusals);
	feed_close(&feed);
	check_ok(rw_net_finalize(&end->net));
	close(held);
}

const struct fault_case firewall_cases[] = {
	FAULT_CASE(a_firewall_is_not_taken_for_a_dead_peer, "12 s", ONE_NIC,
		   "NCCL_SOCKET_FAMILY=AF_INET", .own_init = true),
	{ NULL },
};
