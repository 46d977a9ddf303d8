/*
 * What all peers have taught about the way between two port numbers (see rw_rail_index), so that
 * each need not find out for itself that two rails do not meet.
 *
 * Threading: the loop's lock.
 */
#ifndef RW_TRANSPORT_RECOVERY_RAIL_H
#define RW_TRANSPORT_RECOVERY_RAIL_H

#include "transport/path/path.h"

/* As the plugin starts. */
RW_LOOP_LOCKED void rw_rails_start(void);

/* It has never worked, and has failed lately. */
RW_LOOP_LOCKED bool rw_rail_fails(unsigned local, unsigned remote);

/* While nothing is known of it, the one path that is finding out; else NULL. */
RW_LOOP_LOCKED const struct rw_path *rw_rail_scout(unsigned local, unsigned remote);

/* When a path last took a step towards opening there. Attempts behind that one are only queued. */
RW_LOOP_LOCKED uint64_t rw_rail_advanced_at(unsigned local, unsigned remote);

/* Events of a sender's path. The last two return whether connections may be waiting for that. */
RW_LOOP_LOCKED void rw_rail_path_opened(const struct rw_path *path);
RW_LOOP_LOCKED bool rw_rail_path_advanced(const struct rw_path *path, bool proved);
RW_LOOP_LOCKED bool rw_rail_path_dropped(const struct rw_path *path, bool failed);

#endif
