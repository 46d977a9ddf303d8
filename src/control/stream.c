#include "control/stream.h"

#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/settings.h"
#include "memory/dmabuf.h"

#define KEEPALIVE_PROBES 3
#define MAX_DISCARDS 64

static size_t socket_count RW_LOOP_GUARDED;

/* Shared, so that an idle stream holds no buffer. */
static uint8_t input[4 * RW_MAX_FRAME] RW_LOOP_GUARDED;

/* The stream whose callbacks are being called; NULL once one of them has closed it. */
static struct rw_stream *serving RW_LOOP_GUARDED;

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

int rw_socket_open(int family)
{
	int fd;

	do
		fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	while (fd < 0 && rw_dmabufs_make_room(errno));
	if (fd < 0)
		return -errno;
	if (rw_settings.socket_rcvbuf > 0)
		set_option(fd, SOL_SOCKET, SO_RCVBUF, rw_settings.socket_rcvbuf);
	if (rw_settings.socket_sndbuf > 0)
		set_option(fd, SOL_SOCKET, SO_SNDBUF, rw_settings.socket_sndbuf);
	socket_count++;
	return fd;
}

int rw_socket_accept(int listener, struct rw_endpoint *remote)
{
	union rw_sockaddr address = { 0 };
	socklen_t length = sizeof(address);
	int fd;

	do
		fd = accept4(listener, &address.any, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
	while (fd < 0 && rw_dmabufs_make_room(errno));
	if (fd < 0)
		return -errno;
	*remote = rw_endpoint_from(&address.any);
	socket_count++;
	return fd;
}

void rw_socket_close(int fd)
{
	close(fd);
	socket_count--;
}

size_t rw_socket_count(void)
{
	return socket_count;
}

/* Silence is noticed well within the grace period: after 16 s by default. */
static void watch_liveness(int fd)
{
	int idle = RW_MIN(RW_MAX(rw_settings.grace_seconds / 8, 1), 10);
	int interval = RW_MAX(idle / 4, 1);

	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, idle);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval);
	set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
	set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, (idle + KEEPALIVE_PROBES * interval) * 1000);
}

static RW_LOOP_LOCKED void set_blocked(struct rw_stream *stream, bool blocked)
{
	if (stream->blocked != blocked)
		rw_watch_change(&stream->watch, blocked ? EPOLLIN | EPOLLOUT : EPOLLIN);
	stream->blocked = blocked;
}

static RW_LOOP_LOCKED int keep_partial(struct rw_stream *stream, const uint8_t *data, size_t size)
{
	free(stream->partial);
	stream->partial = size ? malloc(size) : NULL;
	stream->partial_size = stream->partial ? size : 0;
	if (stream->partial)
		memcpy(stream->partial, data, size);
	return stream->partial_size == size ? 0 : -ENOMEM;
}

static RW_LOOP_LOCKED int deliver_frames(struct rw_stream *stream, size_t size)
{
	size_t used = 0;

	while (serving) {
		struct rw_frame frame;
		int length = rw_frame_read(input + used, size - used, stream->handler->max_frame,
					   &frame);

		if (length < 0)
			return length;
		if (!length)
			return keep_partial(stream, input + used, size - used);
		used += (size_t)length;
		stream->handler->frame(stream, &frame);
	}
	return 0;
}

/* A failed write ends the stream only once all that arrived before it has been read. */
static RW_LOOP_LOCKED int receive(struct rw_stream *stream)
{
	size_t kept = stream->partial_size;
	ssize_t size = recv(stream->watch.fd, input + kept, sizeof(input) - kept, 0);

	if (size > 0) {
		if (kept)
			memcpy(input, stream->partial, kept);
		return deliver_frames(stream, kept + (size_t)size);
	}
	if (stream->error)
		return stream->error;
	if (!size)
		return -EPIPE;
	return errno == EAGAIN || errno == EINTR ? 0 : -errno;
}

static RW_LOOP_LOCKED void stream_ready(struct rw_watch *watch, uint32_t events)
{
	struct rw_stream *stream = rw_container_of(watch, struct rw_stream, watch);
	int err = 0;

	serving = stream;
	if (events != EPOLLOUT || stream->error)
		err = receive(stream);
	if (serving && err) {
		stream->handler->ended(stream, err);
	} else if (serving && (events & EPOLLOUT) && !stream->error) {
		set_blocked(stream, false);
		stream->handler->writable(stream);
	}
	serving = NULL;
}

int rw_stream_adopt(int fd, const struct rw_endpoint *remote,
		    const struct rw_stream_handler *handler, void *owner, struct rw_stream **out)
{
	struct rw_stream *stream = malloc(sizeof(*stream));
	int err;

	if (!stream)
		return -ENOMEM;
	*stream = (struct rw_stream){
		.handler = handler,
		.owner = owner,
		.remote = *remote,
		.watch = { .ready = stream_ready, .fd = fd },
	};
	err = rw_watch_add(&stream->watch, EPOLLIN);
	if (err) {
		free(stream);
		return err;
	}
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	watch_liveness(fd);
	*out = stream;
	return 0;
}

int rw_stream_dial(const struct rw_endpoint *remote, unsigned scope,
		   const struct rw_stream_handler *handler, void *owner, struct rw_stream **stream)
{
	union rw_sockaddr address;
	socklen_t length = rw_endpoint_to(remote, scope, &address);
	int fd = rw_socket_open(address.any.sa_family);
	int verdict, err;

	if (fd < 0)
		return fd;
	verdict = connect(fd, &address.any, length) && errno != EINPROGRESS ? -errno : 0;
	err = rw_stream_adopt(fd, remote, handler, owner, stream);
	if (err) {
		rw_socket_close(fd);
		return err;
	}
	(*stream)->error = verdict; /* an unconnected socket is ready at once */
	set_blocked(*stream, true);
	return 0;
}

void rw_stream_close(struct rw_stream **owner)
{
	struct rw_stream *stream = *owner;

	if (!stream)
		return;
	*owner = NULL;
	if (serving == stream)
		serving = NULL;
	rw_watch_remove(&stream->watch);
	rw_socket_close(stream->watch.fd);
	free(stream->partial);
	free(stream);
}

void rw_stream_discard_input(struct rw_stream *stream)
{
	for (int i = 0; i < MAX_DISCARDS; i++)
		if (recv(stream->watch.fd, input, sizeof(input), 0) <= 0)
			break;
}

size_t rw_stream_write(struct rw_stream *stream, const uint8_t *data, size_t size)
{
	ssize_t taken;

	if (stream->blocked)
		return 0;
	taken = send(stream->watch.fd, data, size, MSG_NOSIGNAL);
	if (taken < 0) {
		if (errno != EAGAIN && errno != EINTR)
			stream->error = -errno;
		taken = 0;
	}
	stream->written += (size_t)taken;
	set_blocked(stream, (size_t)taken < size);
	return (size_t)taken;
}

void rw_stream_greet(struct rw_stream *stream, const struct rw_frame *frame)
{
	size_t size = RW_FRAME_HEADER + frame->size;
	uint8_t buffer[RW_MAX_HELLO];

	rw_frame_write(frame, buffer);
	if (rw_stream_write(stream, buffer, size) < size && !stream->error)
		stream->error = -ENOBUFS;
}

void rw_socket_refuse(int fd, enum rw_refusal refusal)
{
	uint8_t reason = (uint8_t)refusal;
	struct rw_frame frame = { .kind = RW_FRAME_REFUSAL, .payload = &reason, .size = 1 };
	uint8_t buffer[RW_FRAME_HEADER + 1];

	rw_frame_write(&frame, buffer);
	send(fd, buffer, sizeof(buffer), MSG_NOSIGNAL);
}

uint64_t rw_stream_acknowledged(const struct rw_stream *stream)
{
	unsigned queued = 0;

	ioctl(stream->watch.fd, SIOCOUTQ, &queued);
	return stream->written - RW_MIN(queued, stream->written);
}

uint64_t rw_stream_last_heard(const struct rw_stream *stream)
{
	struct tcp_info info = { 0 };
	socklen_t length = sizeof(info);
	uint64_t now = rw_now(), ago;

	getsockopt(stream->watch.fd, IPPROTO_TCP, TCP_INFO, &info, &length);
	ago = RW_MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * RW_MSEC;
	return ago < now ? now - ago : now;
}
