/*
 * Polling: hands each completion to its owner, whichever connection of the pool that is.
 *
 * Threading: with the pool's lock.
 */
#ifndef RW_TRANSPORT_QUEUE_COMPLETION_H
#define RW_TRANSPORT_QUEUE_COMPLETION_H

#include "transport/path/conn.h"

#define RW_POLL_BATCH 16

void rw_dispatch(struct rw_pool *pool, struct rw_cq *cq, const struct ibv_wc *wc, int count);

/* One batch. Returns its size. */
static RW_INLINE int rw_poll(struct rw_pool *pool, struct rw_cq *cq)
{
	struct ibv_wc wc[RW_POLL_BATCH];
	int count = ibv_poll_cq(cq->cq, RW_POLL_BATCH, wc);

	if (count)
		rw_dispatch(pool, cq, wc, count);
	return count;
}

static RW_INLINE void rw_poll_conn(struct rw_conn *conn)
{
	for (unsigned i = 0; i < conn->cq_count; i++)
		rw_poll(conn->pool, conn->cqs[i]);
}

/* Until it is empty, or has given more than it can hold. */
void rw_poll_all(struct rw_pool *pool, struct rw_cq *cq);
void rw_poll_conn_all(struct rw_conn *conn);

/* Whether the status tells of the fabric, rather than of a bug or a bad set-up. */
bool rw_status_is_outage(enum ibv_wc_status status);

#endif
