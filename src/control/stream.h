/*
 * One non-blocking TCP connection, read as frames.
 *
 * The kernel judges whether the peer's host is alive, by keepalives and unacknowledged data, so a
 * stopped process is no error and an idle connection wakes nobody.
 *
 * Threading: the loop's lock is held. Callbacks come from the service thread, never from inside a
 *            call, and may close the stream or change its handler.
 * Ownership: whoever has a stream closes it, also after ended().
 */
#ifndef RW_CONTROL_STREAM_H
#define RW_CONTROL_STREAM_H

#include "control/frame.h"

struct rw_stream;

struct rw_stream_handler {
	size_t max_frame;
	void (*frame)(struct rw_stream *stream, const struct rw_frame *frame);

	/* A dial has connected, or a short write can go on. */
	void (*writable)(struct rw_stream *stream);

	/* After the last frame that arrived. Must close the stream. -EPIPE: closed by the peer. */
	void (*ended)(struct rw_stream *stream, int err);
};

struct rw_stream {
	const struct rw_stream_handler *handler;
	void *owner;
	struct rw_endpoint remote;
	uint64_t written; /* bytes, ever */

	/* private */
	struct rw_watch watch;
	bool blocked;
	int error;
	uint8_t *partial;
	size_t partial_size;
};

/* A socket with NCCL's buffer sizes, or -errno. Close it with rw_socket_close(). */
RW_LOOP_LOCKED int rw_socket_open(int family);
RW_LOOP_LOCKED int rw_socket_accept(int listener, struct rw_endpoint *remote);
RW_LOOP_LOCKED void rw_socket_close(int fd);
RW_LOOP_LOCKED size_t rw_socket_count(void);

/* Fails only if this host lacks a resource; the network's verdict comes through the handler. */
RW_LOOP_LOCKED int rw_stream_dial(const struct rw_endpoint *remote, unsigned scope,
				  const struct rw_stream_handler *handler, void *owner,
				  struct rw_stream **stream);

/* Takes over an accepted socket, unless it fails. */
RW_LOOP_LOCKED int rw_stream_adopt(int fd, const struct rw_endpoint *remote,
				   const struct rw_stream_handler *handler, void *owner,
				   struct rw_stream **stream);

/* Sets *stream to NULL, which is also allowed. */
RW_LOOP_LOCKED void rw_stream_close(struct rw_stream **stream);

/* Discards what has arrived, which would make a close reset the connection and drop its output. */
RW_LOOP_LOCKED void rw_stream_discard_input(struct rw_stream *stream);

/* How much the kernel took. If not all, writable() or ended() follows. */
RW_LOOP_LOCKED size_t rw_stream_write(struct rw_stream *stream, const uint8_t *data, size_t size);

/* The first frame on a connection, which always fits. */
RW_LOOP_LOCKED void rw_stream_greet(struct rw_stream *stream, const struct rw_frame *frame);
RW_LOOP_LOCKED void rw_socket_refuse(int fd, enum rw_refusal refusal);

/* How many of the bytes written the peer's kernel has acknowledged. */
RW_LOOP_LOCKED uint64_t rw_stream_acknowledged(const struct rw_stream *stream);

/* When the peer's kernel was last heard. */
RW_LOOP_LOCKED uint64_t rw_stream_last_heard(const struct rw_stream *stream);

#endif
