/* A pool's shared CQs: gives each queue room on one, and hands each completion to its queue. */
#ifndef RW_TRANSPORT_QUEUE_CQ_H
#define RW_TRANSPORT_QUEUE_CQ_H

#include "transport/queue/verbs.h"

/*
 * Slow, with no lock. Reserves CQ entries for every WR and makes the QP, in INIT; spec->cq and
 * spec->domain are filled in. Destroy the queue even if this fails.
 */
int rw_queue_create(struct rw_pool *pool, struct rw_port *port, struct rw_qp_spec *spec,
		    struct rw_queue *queue, struct rw_why *why);

/* Slow, with no lock. queue->completed is not called afterwards. */
void rw_queue_destroy(struct rw_pool *pool, struct rw_queue *queue);

/* Slow, with no lock. rw_qp_reset() and rw_qp_destroy(), made safe beside polls of the CQ. */
int rw_queue_reset_qp(struct rw_queue *queue);
void rw_queue_destroy_qp(struct rw_queue *queue);

/* Its completions are dropped from now on. */
RW_POOL_LOCKED void rw_queue_mute(struct rw_pool *pool, const struct rw_queue *queue);

/* Slow, as the pool goes. */
void rw_cqs_destroy(struct rw_pool *pool);

/* NULL: it has been destroyed. */
static RW_INLINE RW_POOL_LOCKED struct rw_queue *
rw_completion_queue(const struct rw_pool *pool, const struct rw_completion *completion)
{
	return rw_pool_queue(pool, rw_completion_wr_id(completion));
}

/* Takes what rw_cq_next_completions() gave, its error included. Returns how many it took. */
RW_POOL_LOCKED int rw_cq_dispatch(struct rw_pool *pool, struct rw_cq *cq,
				  const struct rw_completion *batch, int count);

/* One batch. Returns its size. */
RW_POOL_LOCKED int rw_cq_poll(struct rw_pool *pool, struct rw_cq *cq);

/* Until it is empty, or has given more than it can hold. */
RW_POOL_LOCKED void rw_cq_drain(struct rw_pool *pool, struct rw_cq *cq);

static inline void rw_cq_mark_broken(struct rw_cq *cq)
{
	cq->broken = true;
}

#endif
