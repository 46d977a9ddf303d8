/* Says which limit a failed verb ran into. Any thread; never on the data path. */
#ifndef RW_DEVICE_LIMITS_H
#define RW_DEVICE_LIMITS_H

#include "device/port.h"

/* Keeps the totals of host memory that this process has registered. */
void rw_count_locked_bytes(struct rw_nic *nic, int64_t change);

/*
 * These add sentences to why, for a verb that failed with err while it needed to lock about this
 * much memory. at_maximum: as many of the object are live as the NIC allows.
 */
void rw_explain_queue_limit(const struct rw_nic *nic, int err, size_t bytes, bool at_maximum,
			    struct rw_why *why);
void rw_explain_registration_limit(const struct rw_nic *nic, int err, size_t bytes,
				   struct rw_why *why);

/* The same, for opening a NIC or making its protection domain. */
void rw_explain_setup_failure(int err, struct rw_why *why);

#define RW_SIZE_TEXT_BYTES 48

/* "67108864 bytes (64 MiB)" */
const char *rw_size_text(uint64_t bytes, char text[RW_SIZE_TEXT_BYTES]);

#endif
