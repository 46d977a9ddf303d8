/*
 * Posts, tests and checks the traffic of one side of a connection, as NCCL's proxy does. No call
 * waits, so real threads (stream.h) and simulated ones (determinism/flow.h) can both use it.
 *
 * A step is one receive and the sends that fill it. Both sides are given the same traffic, which
 * fixes every size, tag and byte. Memory on which the plugin has no claim holds a filler, a
 * different one at each side. That shows a write past a message or after done, and a source that is
 * read too late. With LL or LL128, the buffer must also be fit to read at every look. Any such
 * fault fails the test.
 *
 * Ownership: the caller allocates, registers and frees the buffer.
 * Threading: one thread at a time.
 * Errors:    a call that returns false has left the plugin's error, if there was one, in result.
 */
#ifndef RW_TEST_DRIVER_H
#define RW_TEST_DRIVER_H

#include "support/buffer.h"
#include "support/check.h"

#define RW_MAX_GROUP 8

enum rw_protocol {
	RW_SIMPLE, /* GPU memory is flushed */
	RW_LL,
	RW_LL128,
};

struct rw_traffic {
	size_t slot;    /* the most that a receive buffer holds; 0: 64 KiB */
	size_t least;   /* messages have from this many bytes up to the slot */
	int magnitudes; /* how many powers of two the sizes in between spread over; 0: all */
	int depth;      /* open receives; 0: eight */
	int group;      /* each receive has from one to this many buffers; 0: one */
	enum rw_protocol protocol;
	enum rw_memory memory;
	int gpu;
	bool equal_parts;         /* in a group, as in an all-to-all */
	bool unaligned;           /* slots start at odd addresses */
	bool no_flush;            /* as on a GPU for which NCCL asks for none */
	bool optional_completion; /* NCCL's hint to irecv, which LL and LL128 always give */
	uint64_t seed;
};

/* How far a side has come with posting, or with finishing. */
struct rw_position {
	uint64_t steps;
	uint64_t sends;
	int sends_of_step;
};

struct rw_driver {
	/* Set before rw_driver_init. */
	const char *name; /* for a failure's message */
	const struct rw_net *net;
	void *comm;
	bool sends;
	struct rw_traffic traffic;
	uint64_t rows;              /* of slots, one for each step in turn; 0: enough */
	void (*before_flush)(void); /* may be NULL */

	uint64_t allowed; /* steps; the caller may change it at any time */
	struct buffer buffer;
	struct rw_position posted, done;
	uint64_t arrived;
	size_t last_sent; /* bytes */
	nccl_result_t result;
	const char *call; /* that gave the result */

	size_t stride; /* from slot to slot; the gap is a guard */
	bool prepared; /* the memory of the next post is filled, or checked */
	/* Sends; or receives, and then their flushes. */
	void *requests[NCCL_MAX_REQUESTS * RW_MAX_GROUP];
	size_t whole[NCCL_MAX_REQUESTS][RW_MAX_GROUP]; /* bytes that the LL reader has seen */
};

/* Fills in the traffic's defaults. Returns the size of the buffer that the driver needs. */
size_t rw_driver_init(struct rw_driver *driver);

/* Lays the filler over the whole buffer, or checks that it is there. */
void rw_driver_clear(struct rw_driver *driver);
void rw_driver_check_clear(const struct rw_driver *driver, const char *when);

/* Posts one send or receive, if the window has room and the plugin takes it. */
bool rw_driver_post(struct rw_driver *driver);

/* Tests the oldest open receive, and starts its flush if it has arrived and needs one. */
bool rw_driver_arrive(struct rw_driver *driver);

/* With LL or LL128: looks at every open receive. True if more of a message is whole. */
bool rw_driver_watch(struct rw_driver *driver);

/* Finishes the oldest send, or the oldest receive that has arrived. */
bool rw_driver_finish(struct rw_driver *driver);

#endif
