/*
 * Publishes this process's counters for `railweave top` and `railweave stats`.
 *
 * Only records in use take memory. While nothing is published, as in a forked child, every call
 * is harmless, so a job never depends on its counters.
 *
 * Threading: one caller at a time. Never on the data path.
 */
#ifndef RW_BASE_COUNTERS_H
#define RW_BASE_COUNTERS_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/counters_format.h"

/* The mode says who may read, as for a file. Returns 0 or a negative errno. */
int rw_counters_open(mode_t mode, const char *host);
void rw_counters_close(void);
bool rw_counters_published(void);

void rw_counters_set_port(unsigned port, const char *name, uint32_t speed, bool up);
void rw_counters_set_drained(unsigned port, bool drained);

/* These three are for any thread. */
void rw_counters_add_carrying(unsigned port, int queue_pairs);
void rw_counters_add_staged(uint64_t bytes);
void rw_counters_add_shadow(int64_t bytes);

/* Finds or adds a peer. Its record stays, so that totals never go back. */
uint32_t rw_counters_peer(const char *name);

#define RW_COUNTERS_NO_PORT RW_COUNTERS_MAX_PORTS

/* Counts for the peer, and for the port if there is one. */
void rw_counters_add(uint32_t peer, unsigned port, enum rw_total total, uint64_t amount);

/*
 * Publishes the present state of a connection. *slot is 0 at first and belongs to these two calls.
 * Past RW_COUNTERS_MAX_CONNS a connection shows only in the totals.
 */
void rw_counters_set_conn(uint32_t *slot, const struct rw_counters_conn *record);
void rw_counters_drop_conn(uint32_t *slot);

#endif
