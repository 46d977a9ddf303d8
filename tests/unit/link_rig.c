#include "unit/link_rig.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/settings.h"

#define MAX_PEERS 4
#define MAX_FD 1024
#define MAX_PARCEL (2 * RW_LINK_MAX_MESSAGE)

static struct {
	struct rig_peer peers[MAX_PEERS];
	size_t peer_count;
	unsigned descriptors;
	bool started;
	atomic_bool wrong;
	uint32_t asked;        /* messages to echo that have come so far */
	int pipe;              /* in a peer */
	struct rw_link *asker; /* the link that they came on */
	char log[1 << 16];
} rig;

struct parcel {
	size_t room, size;
	uint8_t bytes[MAX_PARCEL];
};

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

static void logger(int level, unsigned long flags, const char *file, int line, const char *format,
		   ...)
{
	char text[2048];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	pthread_mutex_lock(&log_lock);
	rw_append(rig.log, sizeof(rig.log), "%s\n", text);
	pthread_mutex_unlock(&log_lock);
}

unsigned rig_lines_with(const char *text)
{
	unsigned count = 0;

	pthread_mutex_lock(&log_lock);
	for (const char *at = rig.log; (at = strstr(at, text)); at++)
		count++;
	pthread_mutex_unlock(&log_lock);
	return count;
}

void rig_assert_mentions(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" is missing from: %s", part, text);
}

void rig_pause(uint64_t since, const char *condition)
{
	if (rw_now() - since > RIG_PATIENCE)
		fail_msg("never true: %s\n%s", condition, rig.log);
	usleep(1000);
}

static bool is_connection(int fd)
{
	struct sockaddr_storage address = { 0 };
	socklen_t length = sizeof(address);

	return fd > STDERR_FILENO && !getpeername(fd, (struct sockaddr *)&address, &length) &&
	       address.ss_family != AF_UNIX;
}

static unsigned visit_connections(bool cut)
{
	unsigned count = 0;

	for (int fd = 0; fd < MAX_FD; fd++)
		count += is_connection(fd) && (!cut || !shutdown(fd, SHUT_RDWR));
	return count;
}

static unsigned visit_locked(bool cut)
{
	unsigned count;

	rw_loop_lock();
	count = visit_connections(cut);
	rw_loop_unlock();
	return count;
}

unsigned rig_break_connections(void)
{
	return visit_locked(true);
}

unsigned rig_connections(void)
{
	return visit_locked(false);
}

unsigned rig_descriptors(void)
{
	unsigned count = 0;

	rw_loop_lock();
	for (int fd = 0; fd < MAX_FD; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	rw_loop_unlock();
	return count;
}

static size_t compose(uint8_t *message, enum rig_order order, uint32_t number)
{
	size_t size = number % 16 == 15 ? RW_LINK_MAX_MESSAGE : 1 + number * 37 % 300;

	message[0] = (uint8_t)order;
	for (size_t i = 1; i < size; i++)
		message[i] = (uint8_t)((number >> i % 4 * 8) + i);
	return size;
}

static void send_numbered(struct rw_link *link, enum rig_order order, uint32_t number)
{
	uint8_t message[RW_LINK_MAX_MESSAGE];

	rw_link_send(link, message, compose(message, order, number));
}

static void linger_in_a_child(void)
{
	char byte;

	if (!fork())
		_exit((int)read(rig.pipe, &byte, 1));
}

static void message_arrived(struct rw_link *link, const uint8_t *data, size_t size)
{
	struct rig_peer *peer = rw_link_user(link);
	uint32_t number = data[0] == RIG_SILENT ? peer->echoed : rig.asked++;
	uint8_t expected[RW_LINK_MAX_MESSAGE];

	if (size != compose(expected, data[0], number) || memcmp(data, expected, size) != 0) {
		rig.wrong = true;
		return;
	}
	if (data[0] == RIG_SILENT) {
		peer->echoed++;
		return;
	}
	rig.asker = link;
	send_numbered(link, RIG_SILENT, number);
	if (data[0] == RIG_BREAK)
		visit_connections(true);
	else if (data[0] == RIG_DIE)
		kill(getpid(), SIGKILL);
	else if (data[0] != RIG_ECHO)
		kill(getpid(), data[0] == RIG_FORK ? SIGUSR1 : SIGTERM);
}

static void link_lost(struct rw_link *link, const struct rw_why *why)
{
	struct rig_peer *peer = rw_link_user(link);

	if (!peer)
		return;
	rig.wrong |= peer->lost;
	peer->why = *why;
	peer->echoed_when_lost = peer->echoed;
	peer->lost = true;
}

/* 198.51.100.0/24 stands for the RDMA network. */
static bool on_rdma_port(const uint8_t *address)
{
	return address[12] == 198;
}

static int start_links(void)
{
	static const struct rw_link_handler handler = { message_arrived, link_lost, on_rdma_port };
	struct rw_why why;
	int err = rw_loop_start(&why);

	if (!err)
		err = rw_links_start(&handler, &why);
	if (err)
		fprintf(stderr, "%s\n", why.text);
	return err;
}

static void dial_parent(void)
{
	struct rw_link_address address;
	struct rw_link *link;
	struct rw_why why;

	if (read(rig.pipe, &address, sizeof(address)) != sizeof(address))
		_exit(1);
	rw_loop_lock();
	if (rw_link_open(&address, &link, &why))
		_exit(1);
	rw_loop_unlock();
}

static RW_LOOP_LOCKED void import_twice(struct rw_link *link, const struct parcel *parcel)
{
	rw_link_import(link, parcel->bytes, parcel->size);
	rw_link_import(link, parcel->bytes, parcel->size);
}

static void answer_parcel(void)
{
	struct parcel parcel;

	if (recv(rig.pipe, &parcel, sizeof(parcel), MSG_WAITALL) != sizeof(parcel))
		_exit(1);
	rw_loop_lock();
	import_twice(rig.asker, &parcel);
	parcel.size = rw_link_export(rig.asker, parcel.bytes, parcel.room);
	rw_loop_unlock();
	if (write(rig.pipe, &parcel, sizeof(parcel)) != sizeof(parcel))
		_exit(1);
}

static _Noreturn void peer_main(void (*prepare)(void))
{
	struct rw_link_address address;
	sigset_t orders;
	int order;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	sigemptyset(&orders);
	sigaddset(&orders, SIGTERM);
	sigaddset(&orders, SIGUSR1);
	sigaddset(&orders, SIGUSR2);
	sigaddset(&orders, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &orders, NULL);
	if (prepare)
		prepare();
	if (start_links())
		_exit(1);
	rw_link_own_address(&address);
	if (write(rig.pipe, &address, sizeof(address)) != sizeof(address))
		_exit(1);
	while (!sigwait(&orders, &order) && order != SIGTERM) {
		if (order == SIGUSR1) {
			linger_in_a_child();
			if (write(rig.pipe, "", 1) != 1)
				_exit(1);
		} else if (order == SIGHUP) {
			answer_parcel();
		} else {
			dial_parent();
		}
	}
	rw_links_stop();
	rw_loop_stop();
	_exit(0);
}

struct rig_peer *rig_spawn(void (*prepare)(void))
{
	struct rig_peer *peer = &rig.peers[rig.peer_count++];
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
	peer->pid = fork();
	assert_true(peer->pid >= 0);
	close(ends[!!peer->pid]);
	if (!peer->pid) {
		rig.pipe = ends[1];
		peer_main(prepare);
	}
	peer->pipe = ends[0];
	assert_int_equal(read(peer->pipe, &peer->address, sizeof(peer->address)),
			 sizeof(peer->address));
	return peer;
}

void rig_start(void)
{
	rig.started = true;
	assert_int_equal(start_links(), 0);
}

void rig_open(struct rig_peer *peer)
{
	int err;

	rw_loop_lock();
	err = rw_link_open(&peer->address, &peer->link, &peer->why);
	if (!err)
		rw_link_set_user(peer->link, peer);
	rw_loop_unlock();
	assert_int_equal(err, 0);
}

struct rig_peer *rig_open_self(void)
{
	struct rig_peer *peer = &rig.peers[rig.peer_count++];

	rw_link_own_address(&peer->address);
	rig_open(peer);
	return peer;
}

void rig_ask_to_dial(struct rig_peer *peer)
{
	struct rw_link_address address;

	rw_link_own_address(&address);
	assert_int_equal(write(peer->pipe, &address, sizeof(address)), sizeof(address));
	kill(peer->pid, SIGUSR2);
}

void rig_send(struct rig_peer *peer, enum rig_order order, unsigned count)
{
	rw_loop_lock();
	while (count--)
		send_numbered(peer->link, order, peer->sent++);
	rw_loop_unlock();
}

void rig_converse(struct rig_peer *peer)
{
	rig_send(peer, RIG_ECHO, 1);
	rig_wait_for(peer->echoed == peer->sent || peer->lost);
	if (peer->lost)
		fail_msg("lost: %s", peer->why.text);
}

uint64_t rig_silent_since(const struct rig_peer *peer)
{
	uint64_t since;

	rw_loop_lock();
	since = rw_link_silent_since(peer->link);
	rw_loop_unlock();
	return since;
}

void rig_doubt(struct rig_peer *peer)
{
	rw_loop_lock();
	rw_link_doubt(peer->link);
	rw_loop_unlock();
}

uint64_t rig_refused_since(struct rig_peer *peer)
{
	uint64_t since;

	rw_loop_lock();
	since = rw_link_refused_since(peer->link, &peer->why);
	rw_loop_unlock();
	return since;
}

void rig_relay(struct rig_peer *peer, size_t room)
{
	struct parcel parcel = { .room = room };

	assert_in_range(room, 0, sizeof(parcel.bytes));
	rw_loop_lock();
	parcel.size = rw_link_export(peer->link, parcel.bytes, room);
	rw_loop_unlock();
	assert_in_range(parcel.size, 1, room);
	assert_int_equal(write(peer->pipe, &parcel, sizeof(parcel)), sizeof(parcel));
	kill(peer->pid, SIGHUP);
	assert_int_equal(recv(peer->pipe, &parcel, sizeof(parcel), MSG_WAITALL), sizeof(parcel));
	rw_loop_lock();
	import_twice(peer->link, &parcel);
	rw_loop_unlock();
}

int rig_set_up(void **state)
{
	memset(&rig, 0, sizeof(rig));
	setenv("NCCL_SOCKET_IFNAME", "lo", 1);
	rw_log_set(logger);
	rw_settings_load();
	rig.descriptors = rig_descriptors();
	return 0;
}

int rig_tear_down(void **state)
{
	if (rig.started) {
		rw_links_stop();
		rw_loop_stop();
	}
	for (struct rig_peer *peer = rig.peers; peer < rig.peers + rig.peer_count; peer++) {
		if (peer->pid) {
			close(peer->pipe);
			kill(peer->pid, SIGKILL);
			waitpid(peer->pid, NULL, 0);
		}
	}
	assert_false(rig.wrong);
	assert_int_equal(rig_descriptors(), rig.descriptors);
	return 0;
}
