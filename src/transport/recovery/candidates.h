/* Alternates: the port pairs that could take over from a connection's home pairs. */
#ifndef RW_TRANSPORT_RECOVERY_CANDIDATES_H
#define RW_TRANSPORT_RECOVERY_CANDIDATES_H

#include "transport/recovery/port_pair.h"

#define RW_MAX_CANDIDATES (RW_MAX_PORTS * RW_MAX_PORTS)

enum rw_rank {
	RW_RANK_HOME,
	RW_RANK_MEMBERS, /* another pairing of the two devices' own ports */
	RW_RANK_BORROWED,
};

enum rw_rank rw_port_pair_rank(const struct rw_conn *conn, unsigned local, unsigned remote);

/*
 * Less is better: its rank, and then whether it is slower than home, or borrows at both ends. A
 * spare that keeps stalling takes over only from a slower one.
 */
RW_LOOP_LOCKED unsigned rw_path_standing(const struct rw_path *path);

/* A candidate is its place in the order, above its two port indexes. */
static inline unsigned rw_candidate_local(uint64_t candidate)
{
	return (uint8_t)(candidate >> 8);
}

static inline unsigned rw_candidate_remote(uint64_t candidate)
{
	return (uint8_t)candidate;
}

/*
 * Those whose ports are up and may be used, best first: of the home ports' speed, borrowed at one
 * end only, in one subnet, and then as spares.h rates them. Ports that lose packets or are drained,
 * and rails that fail, come last. The list lasts until the next call.
 */
RW_LOOP_LOCKED unsigned rw_candidates(const struct rw_conn *conn, enum rw_rank worst,
				      const uint64_t **list);

/*
 * Only a few unproven pairs are tried at a time, and a dead one holds its place for seconds. So
 * each has one turn in a round. All the best pairs keep one home port, and in an outage they may
 * all be dead, so the first pass tries few of them. A pair whose proof is merely old needs no turn.
 */
enum rw_pass {
	RW_PASS_SPREAD,
	RW_PASS_REST_OF_ROUND,
	RW_PASS_NEW_ROUND,
};

RW_LOOP_LOCKED bool rw_has_turn(const struct rw_conn *conn, const struct rw_port_pair *pair,
				enum rw_pass pass);
RW_LOOP_LOCKED bool rw_may_try_more(const struct rw_conn *conn);

#endif
