/*
 * Control links when the network fails, on the real kernel. Each test makes two private network
 * namespaces, joined by a management cable and by one that stands for the RDMA network.
 */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/settings.h"
#include "control/frame.h"
#include "unit/link_rig.h"

#define SKIP 77
#define TAP_DRIVER "/dev/net/tun"

RW_PRINTF(1, 2) static void ip(const char *format, ...)
{
	FILE *batch = popen("PATH=$PATH:/usr/sbin:/sbin ip -batch -", "w");
	va_list arguments;

	if (!batch)
		_exit(1);
	va_start(arguments, format);
	vfprintf(batch, format, arguments);
	va_end(arguments);
	if (pclose(batch))
		_exit(1);
}

static void give_addresses(int host)
{
	ip("address add 192.0.2.%1$d/24 dev mgmt\n"
	   "address add 2001:db8::%1$d/64 dev mgmt nodad\n"
	   "address add 198.51.100.%1$d/24 dev rail\n"
	   "link set lo up\nlink set mgmt up\nlink set rail up\n",
	   host);
}

/* An interface is RUNNING a moment after both ends are up. */
static void await_carrier(void)
{
	rig_wait_for(!system("PATH=$PATH:/usr/sbin:/sbin ip link show mgmt | grep -q 'state UP'"));
}

static void move_to_other_host(void)
{
	char path[64];
	FILE *first, *second;

	snprintf(path, sizeof(path), "/proc/%d/ns/net", getpid());
	first = fopen(path, "re");
	if (!first || unshare(CLONE_NEWNET))
		_exit(1);
	second = fopen(path, "re");
	ip("link add mgmt type veth peer name mgmt netns %1$d\n"
	   "link add rail type veth peer name rail netns %1$d\n",
	   getppid());
	give_addresses(2);
	if (!second || setns(fileno(first), CLONE_NEWNET))
		_exit(1);
	give_addresses(1);
	await_carrier();
	if (setns(fileno(second), CLONE_NEWNET))
		_exit(1);
	await_carrier();
	fclose(first);
	fclose(second);
}

static struct rig_peer *two_hosts_by(void (*move)(void), int family, int grace_seconds)
{
	struct rig_peer *peer;

	assert_int_equal(unshare(CLONE_NEWNET), 0);
	rw_settings.socket_ifname = "mgmt";
	rw_settings.socket_family = family;
	rw_settings.grace_seconds = grace_seconds;
	peer = rig_spawn(move);
	rig_start();
	return peer;
}

static struct rig_peer *two_hosts(int family, int grace_seconds)
{
	return two_hosts_by(move_to_other_host, family, grace_seconds);
}

static void link_works_over_ipv6(void **state)
{
	struct rig_peer *peer = two_hosts(AF_INET6, 120);

	rig_open(peer);
	rig_converse(peer);
	rig_assert_mentions(rw_link_name(peer->link), "2001:db8::2");
}

static void link_moves_to_an_rdma_port_when_its_interface_fails(void **state)
{
	struct rig_peer *peer = two_hosts(AF_INET, 120);

	rig_open(peer);
	rig_converse(peer);
	ip("link set mgmt down\n");
	rig_send(peer, RIG_ECHO, 100);
	rig_converse(peer);
	assert_int_equal(rig_lines_with("through 198.51.100.2"), 1);
	assert_int_equal(rig_connections(), 1);

	rig_send(peer, RIG_DIE, 1);
	rig_wait_for(rig_refused_since(peer));
	rig_assert_mentions(peer->why.text, "exited or was killed");
}

/* A tap device can be given any link type. It stays for as long as the process. */
static void add_interface(const char *name, int type, const char *address)
{
	struct ifreq request = { .ifr_flags = IFF_TAP };
	int fd = open(TAP_DRIVER, O_RDWR | O_CLOEXEC);

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	if (ioctl(fd, TUNSETIFF, &request) || ioctl(fd, TUNSETLINK, type))
		_exit(1);
	ip("address add %2$s dev %1$s label %1$s:0\nlink set %1$s up\n", name, address);
}

static void move_to_host_with_ipoib(void)
{
	move_to_other_host();
	add_interface("port10", ARPHRD_ETHER, "203.0.113.1");
	add_interface("port1", ARPHRD_INFINIBAND, "203.0.113.2");
}

/* Neither address is a GID. The second cable carries their packets, and no others. */
static void link_moves_to_an_ipoib_interface(void **state)
{
	struct rig_peer *peer;

	if (access(TAP_DRIVER, R_OK | W_OK) && !getenv("CI"))
		skip();
	peer = two_hosts_by(move_to_host_with_ipoib, AF_INET, 120);
	rig_open(peer);
	rig_converse(peer);
	ip("route add 203.0.113.0/24 dev rail\nroute add unreachable 198.51.100.2\n"
	   "link set mgmt down\n");
	rig_converse(peer);
	assert_int_equal(rig_lines_with("through 203.0.113.2"), 1);
}

static void idle_link_moves_when_doubted(void **state)
{
	struct rig_peer *peer = two_hosts(AF_INET, 120);

	rig_open(peer);
	rig_converse(peer);
	ip("link set mgmt down\n");
	rig_doubt(peer);
	rig_wait_for(rig_lines_with("through 198.51.100.2"));
	assert_int_equal(rig_silent_since(peer), 0);
}

static void silence_is_dated_from_when_the_peer_was_last_heard(void **state)
{
	struct rig_peer *peer = two_hosts(AF_INET, 2);
	uint64_t cut;

	rig_open(peer);
	rig_converse(peer);
	ip("link set mgmt down\nlink set rail down\n");
	cut = rw_now();
	rig_wait_for(rig_silent_since(peer));
	assert_true(rig_silent_since(peer) < cut + RW_SEC); /* it took 4 s to notice */
	assert_false(peer->lost);

	ip("link set mgmt up\n");
	rig_converse(peer);
	assert_int_equal(rig_silent_since(peer), 0);
}

static bool needs_relay(const struct rig_peer *peer)
{
	bool needed;

	rw_loop_lock();
	needed = rw_link_needs_relay(peer->link);
	rw_loop_unlock();
	return needed;
}

/* The kernels still hold some of these messages, and deliver them again once the cable is back. */
static void relay_stands_in_for_tcp_and_each_message_arrives_once(void **state)
{
	struct rig_peer *peer = two_hosts(AF_INET, 120);

	rig_open(peer);
	rig_converse(peer);
	assert_false(needs_relay(peer));
	ip("link set mgmt down\nlink set rail down\n");
	rig_send(peer, RIG_ECHO, 200);
	rig_wait_for(needs_relay(peer));
	assert_int_equal(peer->echoed, 1);

	while (peer->echoed < 100) {
		uint32_t before = peer->echoed;

		rig_relay(peer, RW_LINK_MAX_MESSAGE + 2 * RW_FRAME_HEADER);
		assert_true(peer->echoed > before);
	}
	assert_true(peer->echoed < peer->sent);

	ip("link set mgmt up\n");
	rig_converse(peer);
	rig_wait_for(!needs_relay(peer));
}

/* From here, a stopped peer on an address that was never used is like a stranger that is mute. */
static void mute_listener_on_an_unproven_address_is_no_sign_of_life(void **state)
{
	struct rig_peer *peer = two_hosts(AF_INET, 120);

	rig_open(peer);
	rig_converse(peer);
	assert_int_equal(kill(peer->pid, SIGSTOP), 0);
	ip("link set mgmt down\n");
	rig_send(peer, RIG_ECHO, 1);
	rig_wait_for(
		!system("PATH=$PATH:/usr/sbin:/sbin ss -Hti state established dst 198.51.100.2 "
			"| grep -q bytes_sent"));
	assert_true(rig_silent_since(peer));

	assert_int_equal(kill(peer->pid, SIGCONT), 0);
	rig_converse(peer);
	assert_int_equal(rig_silent_since(peer), 0);
}

/* F29: connect gives EHOSTUNREACH for a while, and then succeeds. */
static void f29_brief_loss_of_route_is_ridden_out(void **state)
{
	struct rig_peer *peer = two_hosts(AF_INET, 120);

	ip("route add unreachable 192.0.2.2\n");
	rig_open(peer);
	usleep(500 * 1000);
	assert_true(rig_silent_since(peer));
	ip("route del unreachable 192.0.2.2\n");
	rig_converse(peer);
}

static void f29_lasting_loss_of_route_is_explained(void **state)
{
	struct rig_peer *peer = two_hosts(AF_INET, 1);

	ip("route add unreachable 192.0.2.2\n");
	rig_open(peer);
	rig_wait_for(peer->lost);
	rig_assert_mentions(peer->why.text, "interface mgmt (192.0.2.1)");
	rig_assert_mentions(peer->why.text, "192.0.2.2");
	rig_assert_mentions(peer->why.text, "No route to host");
	rig_assert_mentions(peer->why.text, " attempts in ");
}

static bool write_file(const char *path, const char *format, unsigned id)
{
	FILE *file = fopen(path, "we");

	return file && fprintf(file, format, id) > 0 && !fclose(file);
}

static bool gain_network_privileges(void)
{
	uid_t user = getuid();

	return !unshare(CLONE_NEWNET) || (!unshare(CLONE_NEWUSER | CLONE_NEWNET) &&
					  write_file("/proc/self/uid_map", "0 %u 1", user));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(link_works_over_ipv6),
		TEST(link_moves_to_an_rdma_port_when_its_interface_fails),
		TEST(link_moves_to_an_ipoib_interface),
		TEST(idle_link_moves_when_doubted),
		TEST(silence_is_dated_from_when_the_peer_was_last_heard),
		TEST(relay_stands_in_for_tcp_and_each_message_arrives_once),
		TEST(mute_listener_on_an_unproven_address_is_no_sign_of_life),
		TEST(f29_brief_loss_of_route_is_ridden_out),
		TEST(f29_lasting_loss_of_route_is_explained),
	};

	if (!gain_network_privileges() ||
	    system("PATH=$PATH:/usr/sbin:/sbin ip link add one type veth peer name two")) {
		puts("needs network namespaces, veth and the ip command (iproute2)");
		return getenv("CI") ? 1 : SKIP;
	}
	return cmocka_run_group_tests(tests, NULL, NULL);
}
