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
#ifndef TEST_DRIVER_H
#define TEST_DRIVER_H

#include "support/buffer.h"
#include "support/check.h"

#define MAX_GROUP 8

enum protocol {
	PROTO_SIMPLE, /* GPU memory is flushed */
	PROTO_LL,
	PROTO_LL128,
};

struct traffic {
	size_t slot;    /* the most that a receive buffer holds; 0: 64 KiB */
	size_t least;   /* messages have from this many bytes up to the slot */
	int magnitudes; /* how many powers of two the sizes in between spread over; 0: all */
	int depth;      /* open receives; 0: eight */
	int group;      /* each receive has from one to this many buffers; 0: one */
	enum protocol protocol;
	enum memory memory;
	int gpu;
	bool equal_parts; /* in a group, as in an all-to-all */
	bool unaligned;   /* slots start at odd addresses */
	bool no_flush;    /* as on a GPU for which NCCL asks for none */
	bool staged;      /* the last word of a 128-byte line may show inverted for a while */
	bool optional_completion; /* NCCL's hint to irecv, which LL and LL128 always give */
	uint64_t seed;
};

/* How far a side has come with posting, or with finishing. */
struct position {
	uint64_t steps;
	uint64_t sends;
	int sends_of_step;
};

struct driver {
	/* Set before driver_init. */
	const char *name; /* for a failure's message */
	const struct rw_net *net;
	void *comm;
	bool sends;
	struct traffic traffic;
	uint64_t rows;              /* of slots, one for each step in turn; 0: enough */
	void (*before_flush)(void); /* may be NULL */

	uint64_t allowed; /* steps; the caller may change it at any time */
	struct buffer buffer;
	void *member_mr; /* if set, another handle of it, for a group's later sends */
	struct position posted, done;
	uint64_t arrived;
	size_t last_sent; /* bytes */
	nccl_result_t result;
	const char *call; /* that gave the result */

	size_t stride; /* from slot to slot; the gap is a guard */
	bool prepared; /* the memory of the next post is filled, or checked */
	/* Sends; or receives, and then their flushes. */
	void *requests[NCCL_MAX_REQUESTS * MAX_GROUP];
	size_t whole[NCCL_MAX_REQUESTS][MAX_GROUP]; /* bytes that the LL reader has seen */
};

/* Fills in the traffic's defaults. Returns the size of the buffer that the driver needs. */
size_t driver_init(struct driver *driver);

/* Lays the filler over the whole buffer, or checks that it is there. */
void driver_clear(struct driver *driver);
void driver_check_clear(const struct driver *driver, const char *when);

/* Posts one send or receive, if the window has room and the plugin takes it. */
bool driver_post(struct driver *driver);

/* Tests the oldest open receive, and starts its flush if it has arrived and needs one. */
bool driver_arrive(struct driver *driver);

/* With LL or LL128: looks at every open receive. True if more of a message is whole. */
bool driver_watch(struct driver *driver);

/* Finishes the oldest send, or the oldest receive that has arrived. */
bool driver_finish(struct driver *driver);

#endif
