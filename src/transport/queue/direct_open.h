/*
 * Takes the rings of a new CQ or QP over from libmlx5, for direct.h, and keeps each CQ's table of
 * QP numbers. Whatever is not as direct.h expects ends the domain's use of direct queues.
 */
#ifndef RW_TRANSPORT_QUEUE_DIRECT_OPEN_H
#define RW_TRANSPORT_QUEUE_DIRECT_OPEN_H

#include "transport/queue/pool.h"

/* False: it is unfit for direct.h, and by now for verbs too. */
bool rw_direct_open_cq(struct rw_cq *cq);

/* With no lock. The queue is direct once it has been entered. */
int rw_direct_open_queue(struct rw_queue *queue, unsigned depth, struct rw_why *why);

/* It hides any older queue with its number. */
RW_POOL_LOCKED void rw_direct_enter(struct rw_queue *queue);
RW_POOL_LOCKED void rw_direct_leave(struct rw_queue *queue);

/* Once it has left. Harmless for any other queue. */
void rw_direct_close_queue(struct rw_queue *queue);

#endif
