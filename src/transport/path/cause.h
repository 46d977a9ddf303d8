/* Why a connection ended, apart from the words for it: a repeated cause is logged as such. */
#ifndef RW_TRANSPORT_PATH_CAUSE_H
#define RW_TRANSPORT_PATH_CAUSE_H

#include <stdbool.h>
#include <stdint.h>

enum rw_cause_kind {
	RW_CAUSE_NO_MEMORY,
	RW_CAUSE_NO_RESOURCES, /* for its first path; detail: the errno */
	RW_CAUSE_INCOMPATIBLE_PORTS,
	RW_CAUSE_NOT_LISTENING,
	RW_CAUSE_BAD_MESSAGE,
	RW_CAUSE_NO_PATH,
	RW_CAUSE_QP_ERROR, /* detail: the completion's status */
	RW_CAUSE_QP_UNSTOPPABLE,
	RW_CAUSE_COUNT_WRONG,
	RW_CAUSE_STRAY_CHUNK,
	RW_CAUSE_OVERSIZE, /* a send is larger than its receive */
	RW_CAUSE_TOO_MANY_REQUESTS,
	RW_CAUSE_FLUSH_REFUSED,
	RW_CAUSE_FLUSH_STUCK,
	RW_CAUSE_STAGING_STUCK,
	RW_CAUSE_CUDA_FLUSH,
	RW_CAUSE_PEER_SILENT,
	RW_CAUSE_PEER_GONE,
	RW_CAUSE_PEER_CLOSED,
	RW_CAUSE_DEREGISTERED,
	RW_CAUSE_KINDS,
};

struct rw_cause {
	uint8_t kind;
	uint8_t detail; /* tells apart failures of one kind that have different remedies */
	bool at_peer;
};

#define RW_CAUSE(name) ((struct rw_cause){ .kind = RW_CAUSE_##name })

#endif
