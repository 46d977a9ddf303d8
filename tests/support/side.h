/*
 * One side of a connection, and the memory registered on it. A function that returns no result
 * fails the test if the plugin gives an error.
 *
 * Ownership: a side and a buffer are plain values. Free a side's buffers before closing it.
 * Threading: as the plugin ABI.
 */
#ifndef TEST_SIDE_H
#define TEST_SIDE_H

#include "support/buffer.h"
#include "support/scene.h"

struct side {
	struct end *end;
	const struct rw_net *net;
	void *comm;
	int peer; /* its rank */
	bool sends;
};

/* The index of the device with this name, or -1. */
int device_find(struct end *end, const char *name);

/* Fuses the devices from first on, and returns the new device. Needs ABI v9. */
int device_fuse(struct end *end, int first, int count);

/* The two ends call one each; the handle travels as a note. Failure leaves comm NULL. */
nccl_result_t side_try_connect(struct end *end, int peer, int dev, struct side *side);
nccl_result_t side_try_accept(struct end *end, int peer, int dev, struct side *side);

struct side side_between(struct end *end, int sender, int receiver, int dev);

/* From end 0 to end 1. Each end names its own device. */
struct side side_open(struct end *end, int dev);

/* Both sides of a connection on the calling thread: sides[0] sends. */
nccl_result_t side_try_loop(struct end *end, int send_dev, int recv_dev, struct side sides[2]);

void side_close(struct side *side);

/* Host memory is unmapped when freed, so that any later use faults. */
struct buffer buffer_alloc(struct end *end, enum memory memory, int gpu, size_t size);
nccl_result_t buffer_register(struct side *side, struct buffer *buffer);

/* Both of those, on the first GPU. */
struct buffer buffer_new(struct side *side, enum memory memory, size_t size);

/* Deregisters it, if it is registered, and frees it at once, as NCCL does. */
void buffer_free(struct side *side, struct buffer *buffer);

/* These repeat the call until it gives a request. */
void *side_send(struct side *side, const struct buffer *buffer, size_t offset, size_t size,
		int tag);
void *side_recv(struct side *side, const struct buffer *buffer, size_t offset, size_t size,
		int tag);

/* Tests a request once, until it is done, or until it is done or fails. sizes may be NULL. */
bool side_is_done(struct side *side, void *request, int *sizes);
void side_finish(struct side *side, void *request, int *sizes);
nccl_result_t side_try_finish(struct side *side, void *request, int *sizes);

/* Makes received GPU data visible, and waits for that. Does nothing for host memory. */
void side_flush(struct side *side, const struct buffer *buffer, size_t offset, int size);

/* Each side calls it: one message from start to finish, checked on arrival. */
void side_move(struct side *side, const struct buffer *buffer, size_t offset, size_t size,
	       uint64_t key);

#endif
