#include "control/listener.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/random.h"
#include "control/descriptors.h"
#include "control/interface.h"

#define BACKLOG 16384
#define ACCEPT_BATCH 16
#define MAX_CALLERS 128
#define HELLO_TIMEOUT (10 * RW_SEC)
#define ACCEPT_PAUSE (100 * RW_MSEC)
#define LOG_INTERVAL (60 * RW_SEC)

/* A connection that has not said who it is. */
struct caller {
	struct rw_list node;
	struct rw_stream *stream;
	struct rw_timer timeout;
};

struct log_limit {
	uint64_t quiet_until;
	unsigned long count;
};

struct rw_self rw_self;

static struct {
	rw_admit_fn *admit;
	struct rw_watch sockets[RW_MAX_ENDPOINTS];
	size_t socket_count;
	int spare; /* given up for a moment, to tell a caller that no descriptor is left */
	struct rw_timer pause;
	struct rw_list callers; /* oldest first */
	size_t caller_count;
	struct log_limit strangers, shortages;
} listener RW_LOOP_GUARDED = { .spare = -1, .callers = RW_LIST_INIT(listener.callers) };

static bool may_log(struct log_limit *limit)
{
	uint64_t now = rw_now();

	limit->count++;
	if (now < limit->quiet_until)
		return false;
	limit->quiet_until = now + LOG_INTERVAL;
	return true;
}

static RW_LOOP_LOCKED void forget_caller(struct caller *caller)
{
	rw_stream_close(&caller->stream);
	rw_timer_cancel(&caller->timeout);
	rw_list_remove(&caller->node);
	listener.caller_count--;
	free(caller);
}

static RW_LOOP_LOCKED void turn_away(struct caller *caller, const char *reason)
{
	if (may_log(&listener.strangers))
		rw_info("dropped a connection from %s to the control port: %s. %lu so far; at most "
			"one a minute is logged.",
			rw_endpoint_ip(&caller->stream->remote).text, reason,
			listener.strangers.count);
	forget_caller(caller);
}

bool rw_hello_is_for_us(const struct rw_hello *hello)
{
	const struct rw_identity *self = &rw_self.identity;

	/* Without a branch, so that timing does not tell how much was right. */
	return !((hello->to_id ^ self->id) | (hello->to_secret[0] ^ self->secret[0]) |
		 (hello->to_secret[1] ^ self->secret[1]));
}

static RW_LOOP_LOCKED void caller_spoke(struct rw_stream *stream, const struct rw_frame *frame)
{
	struct caller *caller = stream->owner;
	enum rw_refusal refusal;
	struct rw_hello hello;
	int err = rw_hello_read(frame->payload, frame->size, &hello);

	if (frame->kind != RW_FRAME_HELLO || err == -EPROTO) {
		turn_away(caller, "it is not Railweave");
	} else if (err) {
		rw_socket_refuse(stream->watch.fd, RW_REFUSED_VERSION);
		turn_away(caller, "it is another release of Railweave");
	} else if (!rw_hello_is_for_us(&hello) || hello.from.id == rw_self.identity.id) {
		rw_socket_refuse(stream->watch.fd, RW_REFUSED_STRANGER);
		turn_away(caller, "it was meant for another process");
	} else {
		if (listener.admit(stream, &hello, frame->received, &refusal))
			caller->stream = NULL;
		else
			rw_socket_refuse(stream->watch.fd, refusal);
		forget_caller(caller);
	}
}

static RW_LOOP_LOCKED void caller_left(struct rw_stream *stream, int err)
{
	turn_away(stream->owner, err == -EPROTO ? "it is not Railweave" : "it left without a word");
}

static RW_LOOP_LOCKED void caller_timed_out(struct rw_timer *timer)
{
	turn_away(rw_container_of(timer, struct caller, timeout), "it said nothing");
}

static const struct rw_stream_handler caller_handler = {
	.max_frame = RW_MAX_HELLO,
	.frame = caller_spoke,
	.ended = caller_left,
};

static RW_LOOP_LOCKED void refuse_for_now(int fd)
{
	rw_socket_refuse(fd, RW_REFUSED_FULL);
	rw_socket_close(fd);
}

static RW_LOOP_LOCKED void add_caller(int fd, const struct rw_endpoint *remote)
{
	struct caller *caller = calloc(1, sizeof(*caller));

	if (!caller || rw_stream_adopt(fd, remote, &caller_handler, caller, &caller->stream)) {
		refuse_for_now(fd);
		free(caller);
		return;
	}
	caller->timeout.expired = caller_timed_out;
	rw_timer_set(&caller->timeout, rw_now() + HELLO_TIMEOUT);
	rw_list_append(&listener.callers, &caller->node);

	/* A real peer that loses its place dials again. */
	if (++listener.caller_count > MAX_CALLERS)
		turn_away(rw_container_of(rw_list_pop(&listener.callers), struct caller, node),
			  "it said nothing, and others are waiting");
}

static RW_LOOP_LOCKED void set_accepting(uint32_t events)
{
	for (size_t i = 0; i < listener.socket_count; i++)
		rw_watch_change(&listener.sockets[i], events);
}

static RW_LOOP_LOCKED void take_spare(void)
{
	if (listener.spare < 0)
		listener.spare = rw_socket_open(AF_UNIX);
}

static RW_LOOP_LOCKED void drop_spare(void)
{
	if (listener.spare >= 0)
		rw_socket_close(listener.spare);
	listener.spare = -1;
}

static RW_LOOP_LOCKED void resume_accepting(struct rw_timer *timer)
{
	(void)timer;
	take_spare();
	set_accepting(EPOLLIN);
}

/* Left in the backlog, callers would take us for a stopped process and wait for ever. */
static RW_LOOP_LOCKED void shed_callers(int socket, int err)
{
	struct rw_endpoint remote;
	struct rw_why why;
	int shed = 0, fd;

	drop_spare();
	while (shed < BACKLOG && (fd = rw_socket_accept(socket, &remote)) >= 0) {
		refuse_for_now(fd);
		shed++;
	}
	take_spare();
	if (!shed && fd == -EAGAIN)
		return; /* accept() reports the shortage before it looks for a caller */

	if (may_log(&listener.shortages)) {
		rw_explain_descriptor(&why, err, "accept a peer's control link", rw_socket_count());
		rw_warn("%s", why.text);
	}
	set_accepting(0);
	rw_timer_set(&listener.pause, rw_now() + ACCEPT_PAUSE);
}

static RW_LOOP_LOCKED void accept_callers(struct rw_watch *watch, uint32_t events)
{
	(void)events;
	for (int i = 0; i < ACCEPT_BATCH; i++) {
		struct rw_endpoint remote;
		int fd = rw_socket_accept(watch->fd, &remote);

		if (fd == -EAGAIN)
			return;
		if (fd >= 0) {
			add_caller(fd, &remote);
		} else if (fd != -ECONNABORTED && fd != -EINTR) {
			shed_callers(watch->fd, fd);
			return;
		}
	}
}

/* Fills in the port. */
static RW_LOOP_LOCKED int listen_on(struct rw_endpoint *endpoint)
{
	struct rw_watch *watch = &listener.sockets[listener.socket_count];
	union rw_sockaddr address;
	socklen_t length = rw_endpoint_to(endpoint, rw_self.scope, &address);
	int fd = rw_socket_open(address.any.sa_family);
	int err;

	if (fd < 0)
		return fd;
	*watch = (struct rw_watch){ .ready = accept_callers, .fd = fd };
	if (bind(fd, &address.any, length) || listen(fd, BACKLOG) ||
	    getsockname(fd, &address.any, &length))
		err = -errno;
	else
		err = rw_watch_add(watch, EPOLLIN);
	if (err) {
		rw_socket_close(fd);
		return err;
	}
	*endpoint = rw_endpoint_from(&address.any);
	listener.socket_count++;
	return 0;
}

static RW_LOOP_LOCKED int listen_at_home(const struct ifaddrs *home, struct rw_why *why)
{
	struct rw_endpoint *endpoint = &rw_self.identity.endpoint;
	int err;

	*endpoint = rw_endpoint_from(home->ifa_addr);
	snprintf(rw_self.interface, sizeof(rw_self.interface), "%s", home->ifa_name);
	if (rw_endpoint_is_link_local(endpoint))
		rw_self.scope = if_nametoindex(home->ifa_name);

	err = listen_on(endpoint);
	if (err && err != -EADDRNOTAVAIL && err != -EADDRINUSE && err != -EAFNOSUPPORT)
		return rw_explain_descriptor(why, err, "listen for peers", rw_socket_count());
	if (err)
		return rw_explain(why, err,
				  "cannot listen on %s (%s): %s. Choose another interface with "
				  "NCCL_SOCKET_IFNAME.",
				  home->ifa_name, rw_endpoint_ip(endpoint).text,
				  rw_errno_text(err));
	return 0;
}

/*
 * One address per interface. A link-local one is of no use to a peer, which lacks its scope. On
 * RoCE an address is one of its port's GIDs; on InfiniBand only the interface's type tells.
 */
static RW_LOOP_LOCKED void listen_on_rdma_ports(const struct ifaddrs *all,
						bool (*on_rdma_port)(const uint8_t *))
{
	const char *taken[RW_MAX_ENDPOINTS] = { rw_self.interface };
	size_t count = 1;

	for (; all && count < RW_MAX_ENDPOINTS; all = all->ifa_next) {
		struct rw_endpoint endpoint;
		bool usable = true;

		if (!rw_interface_has_address(all) || (all->ifa_flags & IFF_LOOPBACK))
			continue;
		for (size_t i = 0; i < count; i++)
			usable = usable && strcmp(taken[i], all->ifa_name) != 0;
		endpoint = rw_endpoint_from(all->ifa_addr);
		if (usable && !rw_endpoint_is_link_local(&endpoint) &&
		    (on_rdma_port(endpoint.ip) ||
		     rw_interface_is_ipoib(all, listener.sockets[0].fd)) &&
		    !listen_on(&endpoint)) {
			rw_self.others[rw_self.other_count++] = endpoint;
			taken[count++] = all->ifa_name;
		}
	}
}

static RW_LOOP_LOCKED void choose_identity(void)
{
	struct rw_identity *identity = &rw_self.identity;

	rw_self = (struct rw_self){ 0 };
	identity->id = rw_random();
	identity->secret[0] = rw_random();
	identity->secret[1] = rw_random();
	identity->pid = (uint32_t)getpid();
	snprintf(identity->host, sizeof(identity->host), "%.*s", (int)sizeof(identity->host) - 1,
		 rw_host_name());
}

int rw_listener_start(rw_admit_fn *admit, bool (*on_rdma_port)(const uint8_t *address),
		      struct rw_why *why)
{
	const struct ifaddrs *home;
	struct ifaddrs *all;
	int err = -ENODEV;

	if (getifaddrs(&all))
		return rw_explain_descriptor(why, -errno, "list the network interfaces", 0);
	home = rw_interface_choose(all, why);

	rw_loop_lock();
	choose_identity();
	listener.admit = admit;
	listener.pause.expired = resume_accepting;
	listener.strangers = listener.shortages = (struct log_limit){ 0 };
	if (home)
		err = listen_at_home(home, why);
	if (!err) {
		take_spare();
		if (on_rdma_port && !(home->ifa_flags & IFF_LOOPBACK))
			listen_on_rdma_ports(all, on_rdma_port);
		rw_info("control links use %s (%s, port %u), with %u addresses on RDMA ports in "
			"reserve",
			rw_self.interface, rw_endpoint_ip(&rw_self.identity.endpoint).text,
			rw_self.identity.endpoint.port, rw_self.other_count);
	}
	rw_loop_unlock();
	freeifaddrs(all);
	return err;
}

void rw_listener_stop(void)
{
	struct rw_list *node;

	while ((node = rw_list_pop(&listener.callers)))
		forget_caller(rw_container_of(node, struct caller, node));
	while (listener.socket_count) {
		struct rw_watch *watch = &listener.sockets[--listener.socket_count];

		rw_watch_remove(watch);
		rw_socket_close(watch->fd);
	}
	drop_spare();
	rw_timer_cancel(&listener.pause);
}
