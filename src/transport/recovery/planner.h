/*
 * Which paths a sender should have: opens what it lacks, and retires what has been replaced.
 *
 * Home pairs join the members of the two devices, in order. While one is out, a pair of unused
 * members may stand in for it; while nothing else works, a pair with a borrowed port does.
 *
 * Threading: the loop's lock.
 */
#ifndef RW_TRANSPORT_RECOVERY_PLANNER_H
#define RW_TRANSPORT_RECOVERY_PLANNER_H

#include "transport/recovery/port_pair.h"

/* Once the receiver has accepted. */
void rw_planner_start(struct rw_conn *conn);
void rw_planner_review(struct rw_conn *conn);

/* Whether a trial that has come up is still of use. */
bool rw_planner_wants(const struct rw_path *path);
bool rw_planner_wants_rid_of(struct rw_path *path);

static inline bool rw_path_healthy(const struct rw_path *path)
{
	return path->state == RW_PATH_LIVE && !path->suspect && !path->failed && !path->leaving;
}

/* One of the connection's healthy paths, or NULL. */
struct rw_path *rw_active_path(const struct rw_conn *conn);

static inline unsigned rw_home_pair_count(const struct rw_conn *conn)
{
	return RW_MAX(conn->members, conn->sender.remote_members);
}

/* The device with fewer members goes round them again. */
static inline unsigned rw_member_for(unsigned index, unsigned members)
{
	return members > 1 ? index % members : 0;
}

static inline struct rw_port *rw_home_port(const struct rw_conn *conn, unsigned index)
{
	return conn->device->ports[rw_member_for(index, conn->members)];
}

static inline unsigned rw_home_remote(const struct rw_conn *conn, unsigned index)
{
	return conn->sender.remote_ports[rw_member_for(index, conn->sender.remote_members)];
}

/* They exist from rw_planner_start() on. */
static inline struct rw_port_pair *rw_home_pair(const struct rw_conn *conn, unsigned index)
{
	return rw_port_pair_find(conn->peer, rw_home_port(conn, index)->index,
				 rw_home_remote(conn, index));
}

#endif
