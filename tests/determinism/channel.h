/*
 * A flow's cargo as one channel of NCCL's ring makes it, with the GPU's kernel at the receiver.
 *
 * Each end registers a buffer for each protocol, of eight slots. Collectives follow each other,
 * each in one protocol, and use the slots in turn. The kernel polls the flags of LL and LL128 after
 * every event of the fabric, and checks a line at the moment that its flag is right. It reads
 * Simple once the receive is done and, where NCCL would, flushed.
 *
 * A slot is free when its receive is done and the kernel has taken it all. Unlike NCCL's, it is
 * then blanked, so that any later write shows.
 */
#ifndef DETERMINISM_CHANNEL_H
#define DETERMINISM_CHANNEL_H

#include "determinism/job.h"

#define PROTOCOLS 3
#define SLOTS 8
#define LL_BUFFER_BYTES 524288
#define LL128_BUFFER_BYTES 4915200

struct channel_plan {
	unsigned shares[PROTOCOLS]; /* of the collectives, by enum protocol */
	unsigned large_percent;     /* of the collectives, whose messages may fill their slots */
	bool full_slots;            /* they all do, in one endless collective */
	bool hints;                 /* that completions are optional, where the ABI can */
	bool flushes;               /* Simple, even if the device does not ask for it */
	uint64_t pause;             /* the most between two collectives, at first */
};

struct message {
	enum protocol protocol;
	uint64_t step;
	size_t offset, size, room;
	size_t taken; /* by the kernel */
	void *request;
};

struct channel_end {
	struct buffer buffers[PROTOCOLS];
	struct message open[SLOTS]; /* by their number */
	bool prepared;              /* the next of them */
	unsigned arrived;
	size_t last_sizes[PROTOCOLS][SLOTS];

	/* The present collective. */
	unsigned collective;
	enum protocol protocol;
	unsigned left, slice;
	size_t most_size;
	uint64_t step;
};

struct channel {
	struct channel_plan plan;
	struct flow *flow;
	struct channel_end ends[2];
	bool flushes;
	uint64_t kernel_from;
	unsigned stirred_at; /* the collective */

	/* At the receiver. */
	uint64_t posted_bytes[PROTOCOLS], done_bytes[PROTOCOLS];
	unsigned done_messages[PROTOCOLS];
};

/* Adds an endless flow between these ends to the job. */
struct channel *channel_add(const struct channel_plan *plan, const struct end_plan ends[2]);

/* Pauses grow, so that long waits cost little. This makes every channel busy again. */
void channels_stir(void);

#endif
