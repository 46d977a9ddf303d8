/*
 * Keys on borrowed ports. A buffer is registered there when a request first needs it, and only for
 * as long as a path uses that port, since it counts against the same limits as NCCL's own.
 */
#ifndef RW_TRANSPORT_PATH_LOAN_H
#define RW_TRANSPORT_PATH_LOAN_H

#include "transport/path/conn.h"
#include "transport/path/shadow.h"

enum rw_loan_state {
	RW_LOAN_READY,
	RW_LOAN_NONE,
	RW_LOAN_WANTED,
	RW_LOAN_DENIED, /* of these, the worst comes last */
};

static inline enum rw_loan_state rw_worse_loan(enum rw_loan_state a, enum rw_loan_state b)
{
	return RW_MAX(a, b);
}

/* One buffer's, in one borrowed slot. It changes under the pool's lock. */
struct rw_loan {
	uint8_t state;
	bool keyed; /* for the buffer itself; it stays so if only its shadow is denied */
	bool far;   /* at the receiver: LL128 data must not go straight to the GPU */
	bool shadowed;
	uint32_t shadow_key; /* the courier's is an lkey */
	struct rw_list node;
};

/* NCCL registers a buffer for each protocol, and only its size tells which. */
enum rw_use {
	RW_USE_OTHER,
	RW_USE_LL,
	RW_USE_LL128,
};

/* What regMr returns. */
struct rw_mr {
	uint32_t keys[RW_KEY_SLOTS +
		      RW_COURIER_SLOTS]; /* lkeys at the sender, rkeys at the receiver */
	bool on_gpu;
	uint8_t use;
	bool wants_shadow RW_POOL_GUARDED; /* on a far port */
	struct rw_loan loans[RW_LOAN_SLOTS];
	struct rw_shadow *shadow; /* NULL: no loan holds one. Set with the pool's lock */
	void *data;
	size_t size;
	struct rw_region *region;
	struct rw_list node;
};

static inline uint32_t rw_key_for(const struct rw_conn *conn, struct rw_keys keys)
{
	return rw_conn_sends(conn) ? keys.local : keys.remote;
}

static inline unsigned rw_slot_index(const struct rw_borrowed_slot *slot)
{
	return (unsigned)(slot - slot->conn->keys.borrowed);
}

/* Adds a user to a slot that is free, or has that port. */
RW_LOOP_LOCKED RW_POOL_LOCKED void rw_loan_use_slot(struct rw_conn *conn, unsigned borrowed,
						    struct rw_port *port);

/* Takes a borrowed slot for that port, and returns its index; -1 if both are taken for now. */
RW_LOOP_LOCKED RW_POOL_LOCKED int rw_loan_take_slot(struct rw_conn *conn, struct rw_port *port);

/* Has the buffer registered in a slot that is taken, unless it has been. Returns its state. */
RW_POOL_LOCKED enum rw_loan_state rw_loan_want(struct rw_conn *conn, struct rw_mr *mr,
					       unsigned borrowed);

/* After the connection was woken: starts to register what is wanted, or to give back. */
RW_LOOP_LOCKED void rw_loans_review(struct rw_conn *conn);

/* Whether a registration has taken so long that the port is of no use. */
bool rw_loan_is_overdue(const struct rw_borrowed_slot *slot);

/* Whether chunks may come into a shadow. */
RW_LOOP_LOCKED RW_POOL_LOCKED bool rw_loans_have_shadows(const struct rw_conn *conn);

/* Slow, with no lock, as the buffer goes. */
void rw_loans_end(struct rw_conn *conn, struct rw_mr *mr);

/*
 * With no lock, when there was no room for something that the job needs. Has every borrowed port
 * given back. False: nothing is to be gained by waiting. mark is rw_loans_returned() from before.
 */
RW_LOOP_UNLOCKED bool rw_loans_recall(unsigned mark);
unsigned rw_loans_returned(void);

#endif
