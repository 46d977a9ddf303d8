#include "determinism/tcp.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "determinism/files.h"
#include "determinism/image.h"
#include "determinism/observer.h"

#define MANAGEMENT_NET UINT32_C(0xcb007100)
#define MANAGEMENT_HOSTS 254
#define OVERFLOW_NET UINT32_C(0xc6130000)
#define RDMA_HOSTS 15
#define RDMA_NET UINT32_C(0xc0000200)
#define FIRST_RETRANSMISSION (200 * RW_MSEC)

struct segment {
	struct rw_list node;
	enum segment_kind {
		SYN,
		SYN_ACK,
		DATA,
		FIN,
		RST
	} kind;
	uint64_t due;
	size_t size;
	size_t taken;
	uint8_t bytes[];
};

struct sock {
	struct file file;
	struct sock *next;          /* of all */
	struct sock *next_listener; /* of its host */
	enum {
		FRESH,
		LISTENING,
		CONNECTING,
		CONNECTED,
		DEAD
	} state;
	bool closed;
	bool at_end; /* nothing more will arrive */
	int error;
	int host, far_host, interface;
	uint16_t port, far_port;
	struct sock *peer;
	struct rw_list backlog; /* a listener's queue, or a place in one */
	struct rw_list input, output;
	size_t unacknowledged;
	uint64_t last_heard, stalled_since;
	uint64_t keep_idle, keep_interval, user_timeout;
	struct rw_timer transmit, keepalive;
	struct tap tap;
};

struct network network;

static struct sock *socks;
static struct sock *listeners[MAX_PROCESSES];
static uint16_t last_port;

static int fail_with(int err)
{
	errno = err;
	return -1;
}

static struct sockaddr_in address_of(int host, int interface, uint16_t port)
{
	uint32_t net = interface == MANAGEMENT ? MANAGEMENT_NET : RDMA_NET + 16 * interface;
	uint32_t ip = host < MANAGEMENT_HOSTS ? net + host + 1 : OVERFLOW_NET + host;

	if (interface != MANAGEMENT && host >= RDMA_HOSTS)
		world_fail("h%d can have no address on a NIC", host);
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(ip) } };
}

static void locate(const struct sockaddr_in *address, int *host, int *interface)
{
	uint32_t ip = ntohl(address->sin_addr.s_addr);

	*interface = MANAGEMENT;
	if (ip - OVERFLOW_NET < MAX_PROCESSES) {
		*host = (int)(ip - OVERFLOW_NET);
	} else if (ip - MANAGEMENT_NET <= MANAGEMENT_HOSTS) {
		*host = (int)(ip - MANAGEMENT_NET) - 1;
	} else {
		*host = (int)(ip % 16) - 1;
		*interface = (int)(ip / 16 % 16);
	}
	if (*interface == MANAGEMENT ? !network.has_management
				     : *interface >= (int)network.nics_with_ip)
		world_fail("an address that no host holds was used");
}

static bool route_is_up(const struct sock *sock)
{
	return !network.down[sock->host][sock->interface] &&
	       !network.down[sock->far_host][sock->interface];
}

static bool is_rejected(const struct sock *sock)
{
	return network.rejects[sock->host] || network.rejects[sock->far_host];
}

static struct segment *first_segment(const struct rw_list *list)
{
	return rw_list_empty(list) ? NULL : rw_container_of(list->next, struct segment, node);
}

static void queue(struct sock *sock, enum segment_kind kind, const void *bytes, size_t size)
{
	struct segment *segment = world_alloc(sizeof(*segment) + size);

	segment->kind = kind;
	segment->due = world.now + draw_scale(network.least_delay, network.most_delay);
	segment->size = size;
	if (size)
		memcpy(segment->bytes, bytes, size);
	rw_list_append(&sock->output, &segment->node);
	sock->unacknowledged += size;
	if (!sock->transmit.when)
		event_set(&sock->transmit, segment->due);
}

/* What has arrived can still be read. */
static void die(struct sock *sock, int error)
{
	if (sock->state == DEAD)
		return;
	sock->state = DEAD;
	sock->error = error;
	sock->at_end = true;
	rw_list_init(&sock->output);
	event_cancel(&sock->transmit);
	event_cancel(&sock->keepalive);
	file_changed(&sock->file);
}

static void probe(struct rw_timer *timer)
{
	struct sock *sock = rw_container_of(timer, struct sock, keepalive);

	if (world.now < sock->last_heard + sock->keep_idle) {
		event_set(timer, sock->last_heard + sock->keep_idle);
	} else if (!route_is_up(sock) && world.now < sock->last_heard + sock->user_timeout) {
		event_set(timer, world.now + sock->keep_interval);
	} else if (!route_is_up(sock)) {
		die(sock, ETIMEDOUT);
	} else if (is_rejected(sock) || sock->peer->state == DEAD) {
		die(sock, ECONNRESET);
	} else {
		sock->last_heard = sock->peer->last_heard = world.now;
		event_set(timer, world.now + sock->keep_idle);
	}
}

static void establish(struct sock *sock)
{
	sock->state = CONNECTED;
	sock->last_heard = world.now;
	if (sock->keep_idle)
		event_set(&sock->keepalive, world.now + sock->keep_idle);
	file_changed(&sock->file);
}

static struct sock *make_sock(int host);

static void answer_syn(struct sock *caller)
{
	struct sock *listener = listeners[caller->far_host], *sock;

	while (listener && !(listener->state == LISTENING && listener->port == caller->far_port))
		listener = listener->next_listener;
	if (!listener) {
		die(caller, ECONNREFUSED);
		return;
	}
	sock = make_sock(listener->host);
	sock->far_host = caller->host;
	sock->interface = caller->interface;
	sock->peer = caller;
	caller->peer = sock;
	establish(sock);
	queue(sock, SYN_ACK, NULL, 0);
	rw_list_append(&listener->backlog, &sock->backlog);
	file_changed(&listener->file);
	network.connections++;
}

/* It follows what is already on the wire. What would need to be sent again is lost. */
static void reset(struct sock *sock)
{
	if (sock->stalled_since)
		rw_list_init(&sock->output);
	queue(sock, RST, NULL, 0);
}

static void deliver(struct sock *from, struct segment *segment)
{
	struct sock *to = from->peer;

	if (segment->kind == SYN) {
		answer_syn(from);
		return;
	}
	if (segment->kind == RST || to->state == DEAD) {
		die(from, ECONNRESET);
		die(to, ECONNRESET);
		return;
	}
	if (to->closed && segment->kind == DATA) {
		reset(to);
		return;
	}
	from->last_heard = to->last_heard = world.now;
	from->unacknowledged -= segment->size;
	if (segment->kind == SYN_ACK)
		establish(to);
	else if (segment->kind == DATA)
		rw_list_append(&to->input, &segment->node);
	else
		to->at_end = true;
	file_changed(&to->file);
	if (from->unacknowledged + segment->size >= network.send_buffer)
		file_changed(&from->file);
}

static void retransmit_later(struct sock *sock)
{
	uint64_t limit = sock->user_timeout ? sock->user_timeout : MINUTE;
	uint64_t waited, first = sock->state == CONNECTING ? RW_SEC : FIRST_RETRANSMISSION;

	if (!sock->stalled_since)
		sock->stalled_since = world.now;
	waited = world.now - sock->stalled_since;
	if (waited >= limit)
		die(sock, ETIMEDOUT);
	else
		event_set(&sock->transmit, world.now + RW_MIN(waited + first, limit - waited));
}

/* The far end is not told. If it is still calling, its next SYN meets the firewall too. */
static void reject(struct sock *sock)
{
	if (sock->peer && sock->peer->state == CONNECTING)
		die(sock->peer, ECONNREFUSED);
	die(sock, sock->state == CONNECTING ? ECONNREFUSED : ECONNRESET);
}

static void transmit(struct rw_timer *timer)
{
	struct sock *sock = rw_container_of(timer, struct sock, transmit);
	struct segment *segment;

	if (!route_is_up(sock)) {
		retransmit_later(sock);
		return;
	}
	if (is_rejected(sock)) {
		reject(sock);
		return;
	}
	sock->stalled_since = 0;
	while ((segment = first_segment(&sock->output)) && segment->due <= world.now) {
		rw_list_remove(&segment->node);
		deliver(sock, segment);
	}
	if (segment)
		event_set(timer, segment->due);
}

static uint32_t sock_ready(struct file *file)
{
	struct sock *sock = (struct sock *)file;
	uint32_t events = sock->at_end || !rw_list_empty(&sock->input) ? EPOLLIN : 0;

	if (sock->state == LISTENING)
		return rw_list_empty(&sock->backlog) ? 0 : EPOLLIN;
	if (sock->state == DEAD)
		return EPOLLIN | EPOLLOUT | EPOLLHUP;
	if (sock->state == CONNECTED && sock->unacknowledged < network.send_buffer)
		events |= EPOLLOUT;
	return events;
}

static void hang_up(struct sock *sock, bool input_unread)
{
	sock->closed = true;
	event_cancel(&sock->keepalive);
	if (sock->state != CONNECTED)
		die(sock, 0);
	else if (input_unread)
		reset(sock);
	else
		queue(sock, FIN, NULL, 0);
}

static void sock_close(struct file *file)
{
	struct sock *sock = (struct sock *)file;
	struct rw_list *node;

	while (sock->state == LISTENING && (node = rw_list_pop(&sock->backlog)))
		hang_up(rw_container_of(node, struct sock, backlog), true);
	hang_up(sock, !rw_list_empty(&sock->input));
}

static struct sock *make_sock(int host)
{
	struct sock *sock = world_alloc(sizeof(*sock));

	*sock = (struct sock){
		.file = { .ready = sock_ready, .close = sock_close },
		.next = socks,
		.host = host,
		.backlog = RW_LIST_INIT(sock->backlog),
		.input = RW_LIST_INIT(sock->input),
		.output = RW_LIST_INIT(sock->output),
		.transmit.expired = transmit,
		.keepalive.expired = probe,
	};
	return socks = sock;
}

static struct sock *sock_of(int fd)
{
	return (struct sock *)file_of(fd);
}

static int fake_socket(int family, int type, int protocol)
{
	return descriptor_refused() ? -1 : file_open(&make_sock(task_process()->index)->file);
}

static int fake_bind(int fd, const struct sockaddr_in *address, socklen_t length)
{
	struct sock *sock = sock_of(fd);

	locate(address, &sock->host, &sock->interface);
	sock->port = ++last_port;
	return 0;
}

static int fake_listen(int fd, int backlog)
{
	struct sock *sock = sock_of(fd);

	sock->state = LISTENING;
	sock->next_listener = listeners[sock->host];
	listeners[sock->host] = sock;
	return 0;
}

static int fake_getsockname(int fd, struct sockaddr_in *address, socklen_t *length)
{
	struct sock *sock = sock_of(fd);

	*address = address_of(sock->host, sock->interface, sock->port);
	return 0;
}

static int fake_accept4(int fd, struct sockaddr_in *address, socklen_t *length, int flags)
{
	struct rw_list *node;
	struct sock *sock;

	if (descriptor_refused())
		return -1;
	node = rw_list_pop(&sock_of(fd)->backlog);
	if (!node)
		return fail_with(EAGAIN);
	sock = rw_container_of(node, struct sock, backlog);
	*address = address_of(sock->far_host, sock->interface, 1);
	return file_open(&sock->file);
}

static int fake_connect(int fd, const struct sockaddr_in *address, socklen_t length)
{
	struct sock *sock = sock_of(fd);

	locate(address, &sock->far_host, &sock->interface);
	sock->far_port = ntohs(address->sin_port);
	if (network.down[sock->host][sock->interface] && chance(50)) {
		die(sock, 0);
		return fail_with(EHOSTUNREACH);
	}
	sock->state = CONNECTING;
	queue(sock, SYN, NULL, 0);
	return fail_with(EINPROGRESS);
}

static int take_error(struct sock *sock)
{
	int error = sock->error;

	sock->error = 0;
	return error;
}

static ssize_t fake_send(int fd, const uint8_t *bytes, size_t size, int flags)
{
	struct sock *sock = sock_of(fd);
	size_t first;

	task_maybe_preempt();
	if (sock->state == DEAD)
		return fail_with(sock->error ? take_error(sock) : EPIPE);
	if (!(sock_ready(&sock->file) & EPOLLOUT))
		return fail_with(EAGAIN);
	size = RW_MIN(size, network.send_buffer - sock->unacknowledged);
	first = size > 1 && chance(10) ? draw_between(1, size - 1) : size;
	queue(sock, DATA, bytes, first);
	if (first < size)
		queue(sock, DATA, bytes + first, size - first);
	tap_feed(&sock->tap, sock->far_host, bytes, size);
	return (ssize_t)size;
}

static ssize_t fake_recv(int fd, uint8_t *bytes, size_t size, int flags)
{
	struct sock *sock = sock_of(fd);
	struct segment *segment;
	size_t got = 0;

	while (got < size && (segment = first_segment(&sock->input))) {
		size_t part = RW_MIN(size - got, segment->size - segment->taken);

		memcpy(bytes + got, segment->bytes + segment->taken, part);
		got += part;
		segment->taken += part;
		if (segment->taken == segment->size)
			rw_list_remove(&segment->node);
	}
	if (got || (sock->at_end && !sock->error))
		return (ssize_t)got;
	return fail_with(sock->error ? take_error(sock) : EAGAIN);
}

static ssize_t fake___recv_chk(int fd, uint8_t *bytes, size_t size, size_t room, int flags)
{
	return fake_recv(fd, bytes, size, flags);
}

static int fake_setsockopt(int fd, int level, int name, const int *value, socklen_t length)
{
	struct sock *sock = sock_of(fd);

	if (level != IPPROTO_TCP)
		return 0;
	if (name == TCP_KEEPIDLE)
		sock->keep_idle = (uint64_t)*value * RW_SEC;
	else if (name == TCP_KEEPINTVL)
		sock->keep_interval = (uint64_t)*value * RW_SEC;
	else if (name == TCP_USER_TIMEOUT)
		sock->user_timeout = (uint64_t)*value * RW_MSEC;
	if (sock->state == CONNECTED && sock->keep_idle)
		event_set(&sock->keepalive, sock->last_heard + sock->keep_idle);
	return 0;
}

/* Only TCP_INFO is asked for. */
static int fake_getsockopt(int fd, int level, int name, struct tcp_info *info, socklen_t *length)
{
	info->tcpi_last_ack_recv = (uint32_t)((world.now - sock_of(fd)->last_heard) / RW_MSEC);
	info->tcpi_last_data_recv = info->tcpi_last_ack_recv;
	return 0;
}

/* Only SIOCOUTQ is asked for. */
static int fake_ioctl(int fd, unsigned long request, int *bytes)
{
	if (request == SIOCGIFHWADDR)
		return -1; /* no interface here is IPoIB */
	*bytes = (int)sock_of(fd)->unacknowledged;
	return 0;
}

static int fake_getifaddrs(struct ifaddrs **list)
{
	static char *const names[] = { "rail0", "rail1", "rail2",
				       "rail3", "rail4", "rail5",
				       "rail6", "rail7", [MANAGEMENT] = "eth0" };

	*list = NULL;
	for (int i = (int)network.nics_with_ip - 1; i >= -network.has_management; i--) {
		struct sockaddr_in *address = world_alloc(sizeof(*address));
		struct ifaddrs *entry = world_alloc(sizeof(*entry));
		int interface = i < 0 ? MANAGEMENT : i;

		*address = address_of(task_process()->index, interface, 0);
		*entry = (struct ifaddrs){ *list, names[interface], IFF_UP | IFF_RUNNING,
					   (struct sockaddr *)address };
		*list = entry;
	}
	return 0;
}

static void fake_freeifaddrs(struct ifaddrs *list)
{
}

const struct fake tcp_fakes[] = {
	FAKE(socket),     FAKE(bind),       FAKE(listen), FAKE(getsockname), FAKE(accept4),
	FAKE(connect),    FAKE(send),       FAKE(recv),   FAKE(__recv_chk),  FAKE(setsockopt),
	FAKE(getsockopt), FAKE(getifaddrs), FAKE(ioctl),  FAKE(freeifaddrs), { NULL },
};

unsigned network_break(const struct process *process, bool tell_peer)
{
	unsigned count = 0;

	for (struct sock *sock = socks; sock; sock = sock->next) {
		if (sock->state != CONNECTED || sock->host != process->index)
			continue;
		count++;
		die(sock, ECONNRESET);
		if (tell_peer)
			die(sock->peer, ECONNRESET);
	}
	return count;
}

void network_begin(void)
{
	socks = NULL;
	memset(listeners, 0, sizeof(listeners));
	last_port = 40000;
	network = (struct network){
		.has_management = true,
		.least_delay = 50 * RW_USEC,
		.most_delay = 100 * RW_USEC,
		.send_buffer = 64 * RW_KIB,
	};
}
