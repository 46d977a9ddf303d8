/* The port pairs that could stand in for a connection's home pairs. With the loop's lock. */
#ifndef RW_TRANSPORT_CANDIDATES_H
#define RW_TRANSPORT_CANDIDATES_H

#include "transport/pair.h"

#define RW_MAX_CANDIDATES (RW_MAX_PORTS * RW_MAX_PORTS)

enum rw_rank {
	RW_RANK_HOME,
	RW_RANK_MEMBERS, /* another pairing of the two devices' own ports */
	RW_RANK_BORROWED,
};

/* Whether the port belongs to the device that NCCL chose at that end. */
bool rw_is_local_member(const struct rw_conn *conn, unsigned port);
bool rw_is_remote_member(const struct rw_conn *conn, unsigned port);

enum rw_rank rw_pair_rank(const struct rw_conn *conn, unsigned local, unsigned remote);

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
 * Those whose ports are up and may be used, best first: pairs that share a subnet, then the nearest
 * by PCI distance. The list lasts until the next call.
 */
unsigned rw_candidates(const struct rw_conn *conn, enum rw_rank worst, const uint64_t **list);

#endif
