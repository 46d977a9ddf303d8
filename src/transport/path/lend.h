/*
 * The verbs of one loan: whether a buffer may use a borrowed port, and its keys and its shadow's
 * there.
 *
 * Threading: slow, on the slot's worker, with the slot's lock alone.
 */
#ifndef RW_TRANSPORT_PATH_LEND_H
#define RW_TRANSPORT_PATH_LEND_H

#include "transport/path/loan.h"

/* Leaves the loan READY or DENIED, on the slot's list of those. recalled: there is no room for it.
 */
void rw_lend(struct rw_borrowed_slot *slot, struct rw_mr *mr, bool recalled);
void rw_give_back(struct rw_borrowed_slot *slot, struct rw_mr *mr);

static inline RW_POOL_LOCKED bool rw_loan_lacks_shadow(const struct rw_mr *mr, unsigned borrowed)
{
	const struct rw_loan *loan = &mr->loans[borrowed];

	return !loan->shadowed &&
	       (borrowed >= RW_BORROWED_SLOTS ? mr->shadow != NULL : loan->far && mr->wants_shadow);
}

#endif
