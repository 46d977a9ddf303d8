/*
 * One side of a connection, and the memory registered on it. A function that returns no result
 * fails the test if the plugin gives an error.
 *
 * Ownership: a side and a buffer are plain values. Free a side's buffers before closing it.
 * Threading: as the plugin ABI.
 */
#ifndef RW_TEST_SIDE_H
#define RW_TEST_SIDE_H

#include "support/buffer.h"
#include "support/scene.h"

struct rw_side {
	struct rw_end *end;
	const struct rw_net *net;
	void *comm;
	int peer; /* its rank */
	bool sends;
};

/* The index of the device with this name, or -1. */
int rw_device_find(struct rw_end *end, const char *name);

/* Fuses the devices from first on, and returns the new device. Needs ABI v9. */
int rw_device_fuse(struct rw_end *end, int first, int count);

/* The two ends call one each; the handle travels as a note. Failure leaves comm NULL. */
nccl_result_t rw_side_try_connect(struct rw_end *end, int peer, int dev, struct rw_side *side);
nccl_result_t rw_side_try_accept(struct rw_end *end, int peer, int dev, struct rw_side *side);

struct rw_side rw_side_between(struct rw_end *end, int sender, int receiver, int dev);

/* From end 0 to end 1. Each end names its own device. */
struct rw_side rw_side_open(struct rw_end *end, int dev);

/* Both sides of a connection on the calling thread: sides[0] sends. */
nccl_result_t rw_side_try_loop(struct rw_end *end, int send_dev, int recv_dev,
			       struct rw_side sides[2]);

void rw_side_close(struct rw_side *side);

/* Host memory is unmapped when freed, so that any later use faults. */
struct buffer rw_buffer_alloc(struct rw_end *end, enum rw_memory memory, int gpu, size_t size);
nccl_result_t rw_buffer_register(struct rw_side *side, struct buffer *buffer);

/* Both of those, on the first GPU. */
struct buffer rw_buffer_new(struct rw_side *side, enum rw_memory memory, size_t size);

/* Deregisters it, if it is registered, and frees it at once, as NCCL does. */
void rw_buffer_free(struct rw_side *side, struct buffer *buffer);

/* These repeat the call until it gives a request. */
void *rw_post_send(struct rw_side *side, const struct buffer *buffer, size_t offset, size_t size,
		   int tag);
void *rw_post_recv(struct rw_side *side, const struct buffer *buffer, size_t offset, size_t size,
		   int tag);

/* Tests a request once, until it is done, or until it is done or fails. sizes may be NULL. */
bool rw_is_done(struct rw_side *side, void *request, int *sizes);
void rw_finish(struct rw_side *side, void *request, int *sizes);
nccl_result_t rw_try_finish(struct rw_side *side, void *request, int *sizes);

/* Makes received GPU data visible, and waits for that. Does nothing for host memory. */
void rw_flush(struct rw_side *side, const struct buffer *buffer, size_t offset, int size);

/* Each side calls it: one message from start to finish, checked on arrival. */
void rw_move(struct rw_side *side, const struct buffer *buffer, size_t offset, size_t size,
	     uint64_t key);

#endif
