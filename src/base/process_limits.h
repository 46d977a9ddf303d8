/* The limits that are in force on this process, and the remedy that fits each. Any thread. */
#ifndef RW_BASE_PROCESS_LIMITS_H
#define RW_BASE_PROCESS_LIMITS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/log.h"

#define RW_UNLIMITED UINT64_MAX

struct rw_memlock {
	uint64_t soft; /* bytes */
	uint64_t hard;
	bool has_capability; /* CAP_IPC_LOCK */
	bool exempt;         /* by that, which counts only in the host's own user namespace */
};

struct rw_memlock rw_memlock_read(void);

static inline bool rw_memlock_binds(const struct rw_memlock *memlock)
{
	return memlock->soft != RW_UNLIMITED && !memlock->exempt;
}

/* Each adds sentences to why, with a space before them. */
void rw_explain_memlock_remedy(const struct rw_memlock *memlock, struct rw_why *why);
void rw_explain_descriptor_remedy(struct rw_why *why);
void rw_explain_thread_remedy(struct rw_why *why);

#endif
