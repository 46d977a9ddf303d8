/* Counts the situations that the comparison is for, so that a run which misses one fails. */
#ifndef TWIN_COVERAGE_H
#define TWIN_COVERAGE_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#include "transport/queue/queue.h"

#define MAX_INLINE 92

enum situation {
	/* These count only in a traced call. */
	USUAL_WRITE,
	USUAL_WRITE_WITH_IMM,
	EIGHT_BYTE_DOORBELL,
	LONE_WQE_WITHOUT_BLUEFLAME,
	BLUEFLAME_OF_ONE_BLOCK,
	BLUEFLAME_OF_TWO_BLOCKS,
	BLUEFLAME_ACROSS_THE_END,
	FIRST_HALF,
	SECOND_HALF,
	REGISTER_LAST_RUNG_BY_ANOTHER_QP,
	SEND_COUNTER_WRAPS,
	RECEIVE_RING_WRAPS,
	RECEIVE_COUNTER_WRAPS,
	EMPTY_POLL,
	FULL_BATCH,
	OWNER_BIT_FLIPS,
	POLL_OF_AN_ERROR,

	POST_REFUSED,
	CHAIN_REFUSED_PARTWAY,
	RECEIVES_REFUSED_PARTWAY,
	POST_IN_THE_ERROR_STATE,
	SEND_FLUSHED,
	RECEIVE_FLUSHED,
	RESET_WITH_CQES_WAITING,
	DESTROYED_WITH_CQES_WAITING,
	NUMBER_REUSED_WITH_CQES_WAITING,
	NUMBERS_IN_ONE_BUCKET,
	SITUATIONS
};

enum request {
	WRITE,
	WRITE_WITH_IMM,
	READ,
	REQUESTS
};
enum payload {
	EMPTY,
	POINTER,
	INLINE,
	PAYLOADS
};

/* All of it is counts. */
struct coverage {
	unsigned long situations[SITUATIONS];
	unsigned long requests[REQUESTS][PAYLOADS][2]; /* unsignalled and signalled */
	unsigned long chains[RW_MAX_CHAIN + 1];        /* traced, by length */
	unsigned long inlined[2][MAX_INLINE + 1];      /* elsewhere and in the ring's last block */
	unsigned long statuses[2][IBV_WC_GENERAL_ERR + 1]; /* of sends and of receives */
	unsigned long calls, traced_calls, completions;
};

/* Every syndrome of an error CQE that libmlx5 knows, and one that it does not. */
extern const struct syndrome {
	uint8_t code;
	enum ibv_wc_status status;
} syndromes[14];

void coverage_add(struct coverage *sum, const struct coverage *part);

/* Prints each thing that was never reached, and returns how many there are. */
unsigned coverage_gaps(const struct coverage *coverage);

#endif
