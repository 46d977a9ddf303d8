/*
 * Lanes: the ports on which one end of a connection has keys for its buffers. The members of its
 * device always have them. A borrowed port gets a spare lane, and keys, when a path needs it.
 *
 * Threading: the loop's lock, unless it says otherwise.
 */
#ifndef RW_TRANSPORT_PATH_KEYS_H
#define RW_TRANSPORT_PATH_KEYS_H

#include "transport/path/conn.h"

/* Gives a new path the lane of its port, if that is a member. */
void rw_lane_take_member(struct rw_path *path);

static inline bool rw_lane_borrowed(const struct rw_path *path)
{
	return path->lane >= path->conn->members;
}

/* False, with path->why: both spare lanes are taken for now. */
bool rw_lane_reserve(struct rw_path *path);

/* A job: registers every buffer there. On failure path->why starts with the port's name. */
int rw_lane_fill(struct rw_path *path);

/* With the pool's lock too: offers carry keys for the lane from now on. */
void rw_lane_offer(struct rw_path *path);

void rw_lane_leave(struct rw_path *path);

/* With either lock. */
static inline struct rw_port *rw_lane_port(const struct rw_conn *conn, unsigned lane)
{
	return lane < conn->members ? conn->device->ports[lane]
				    : conn->spare[lane - conn->members].port;
}

/* With conn->mr_lock alone; slow. Fits a new buffer for the ports now borrowed. */
void rw_lanes_add_mr(struct rw_conn *conn, struct rw_mr *mr);

#endif
