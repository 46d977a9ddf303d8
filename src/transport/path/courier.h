/*
 * A receiver's courier: a loopback QP of its own, on whichever port can reach the GPU. It copies
 * staged chunks there, and reads for a flush whose own port is lost. It needs no path, and no peer.
 *
 *	IDLE -> OPENING -> READY -> STOPPING -> SETTLING -> IDLE
 *
 * Its tickets run on from one QP to the next. It takes no new work until all that an earlier QP may
 * have written has landed.
 */
#ifndef RW_TRANSPORT_PATH_COURIER_H
#define RW_TRANSPORT_PATH_COURIER_H

#include "transport/path/loan.h"
#include "transport/queue/loopback.h"

/*
 * Posts a copy of that many bytes from the buffer's shadow, if any, and behind it a read of the
 * GPU. Returns the read's ticket; 0: ask again later.
 */
RW_POOL_LOCKED uint64_t rw_courier_post(struct rw_conn *conn, struct rw_mr *mr, uint64_t address,
					uint32_t length);
RW_POOL_LOCKED void rw_courier_poll(struct rw_conn *conn);
RW_POOL_LOCKED enum rw_read_fate rw_courier_fate(const struct rw_conn *conn, uint64_t ticket);

/* Whether it has a QP, and nothing that it was given is still to be done. */
RW_POOL_LOCKED bool rw_courier_is_at_rest(const struct rw_conn *conn);

/* Opens, moves or closes it. suspects has a bit for each port that is best avoided. */
RW_LOOP_LOCKED void rw_courier_review(struct rw_conn *conn, bool wanted, uint64_t suspects);

/* Why it last left a port. NULL if it has left none. */
RW_LOOP_LOCKED const struct rw_why *rw_courier_trouble(const struct rw_conn *conn);

/* Slow, with no lock, once the connection is abandoned. It writes nothing afterwards. */
void rw_courier_end(struct rw_conn *conn);

#endif
