/*
 * A connection's buffers, and their keys on each port. The members of its device always have keys.
 * A borrowed port gets a key slot when a path needs it; see loan.h.
 */
#ifndef RW_TRANSPORT_PATH_KEYS_H
#define RW_TRANSPORT_PATH_KEYS_H

#include "transport/path/loan.h"

/* These are slow, and run with no lock. No NIC may still be using what is deregistered. */
int rw_keys_register(struct rw_conn *conn, const struct rw_buffer *buffer, struct rw_mr **mr,
		     struct rw_why *why);
void rw_keys_deregister(struct rw_conn *conn, struct rw_mr *mr);
void rw_keys_deregister_all(struct rw_conn *conn);

/* Gives a new path the key slots of those of its ports that are members, and current. */
void rw_keys_add_path(struct rw_path *path);

/* For a path on a borrowed port. False, with path->why: both slots are taken for now. */
RW_LOOP_LOCKED bool rw_keys_reserve(struct rw_path *path);

/*
 * The worst rw_loan_state of the buffers that are in use. If that is DENIED, path->why starts with
 * the port's name. If it is READY at the receiver, offers carry rkeys for the port from now on.
 */
RW_LOOP_LOCKED enum rw_loan_state rw_keys_check(struct rw_path *path);

/* At the sender: makes room for what KEYS brings, and takes it. False: out of memory. */
RW_LOOP_LOCKED bool rw_keys_expect_early(struct rw_path *path);
RW_LOOP_LOCKED void rw_keys_take_early(struct rw_path *path, const struct rw_message *keys);
RW_POOL_LOCKED void rw_keys_forget_early(struct rw_path *path);

/* The next chunk may use none of the usable paths, so they are to be replaced. */
RW_COLD RW_POOL_LOCKED void rw_keys_deny_usable(struct rw_conn *conn);

/* At the receiver, on FENCE. */
RW_LOOP_LOCKED void rw_keys_withdraw(struct rw_path *path);

/* As the path goes. */
RW_LOOP_LOCKED void rw_keys_remove_path(struct rw_path *path);

/* With either lock. */
static inline struct rw_port *rw_key_slot_port(const struct rw_conn *conn, unsigned slot)
{
	return slot < conn->members ? conn->device->ports[slot]
				    : conn->keys.borrowed[slot - conn->members].port;
}

/* False once its NIC has been opened anew: its keys were the old context's. With either lock. */
static inline bool rw_key_slot_is_current(const struct rw_conn *conn, unsigned slot)
{
	return conn->keys.nics[slot] == rw_key_slot_port(conn, slot)->nic;
}

#endif
