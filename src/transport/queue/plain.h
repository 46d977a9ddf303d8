/* Posting and polling through ibv_post_send, ibv_post_recv and ibv_poll_cq, for verbs.h. */
#ifndef RW_TRANSPORT_QUEUE_PLAIN_H
#define RW_TRANSPORT_QUEUE_PLAIN_H

#include <endian.h>
#include <stdlib.h>

#include "transport/queue/pool.h"

static RW_INLINE RW_POOL_LOCKED int rw_plain_post(struct rw_queue *queue, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;
	int err = queue->qp.post_send(queue->qp.qp, wr, &bad);

	return rw_likely(!err) ? 0 : -abs(err);
}

/* An empty write has no SGE, as some NICs take a length of 0 for 2 GiB. */
static RW_INLINE void rw_plain_fill(struct ibv_send_wr *to, struct ibv_sge *sge, struct rw_wr wr)
{
	*sge = (struct ibv_sge){ wr.span.local, wr.span.length, wr.span.lkey };
	to->num_sge = wr.span.length != 0;
	to->send_flags = wr.flags;
	to->wr.rdma.remote_addr = wr.span.remote;
	to->wr.rdma.rkey = wr.span.rkey;
	if (wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		to->imm_data = htobe32(wr.imm);
}

static RW_INLINE RW_POOL_LOCKED void rw_plain_add(struct rw_chain *chain, struct rw_wr wr)
{
	struct rw_plain_cq *room = &chain->queue->cq->plain;
	struct ibv_send_wr *to = &room->wr[chain->count];
	struct ibv_sge *sge = &room->sge[chain->count++];

	to->wr_id = wr.id;
	to->next = to + 1;
	to->sg_list = sge;
	to->opcode = wr.opcode;
	rw_plain_fill(to, sge, wr);
}

static RW_INLINE RW_POOL_LOCKED int rw_plain_commit(struct rw_chain *chain)
{
	struct ibv_send_wr *first = chain->queue->cq->plain.wr;

	first[chain->count - 1].next = NULL;
	return rw_plain_post(chain->queue, first);
}

/* Links the CQ's list of receives, whose last ones serve for any count. */
static inline void rw_plain_open_cq(struct rw_cq *cq)
{
	struct ibv_recv_wr *wr = cq->plain.recvs;

	for (unsigned i = 0; i + 1 < RW_MAX_RECV_CHAIN; i++)
		wr[i].next = &wr[i + 1];
}

static inline RW_POOL_LOCKED int rw_plain_post_recvs(struct rw_queue *queue, unsigned *count)
{
	struct ibv_recv_wr *end = queue->cq->plain.recvs + RW_MAX_RECV_CHAIN;
	struct ibv_recv_wr *wr = end - *count, *bad = wr;
	uint64_t wr_id = rw_wr_id(queue, 0, RW_WR_RECV);
	int err;

	for (struct ibv_recv_wr *each = wr; each != end; each++)
		each->wr_id = wr_id;
	err = ibv_post_recv(queue->qp.qp, wr, &bad);
	if (err)
		*count = (unsigned)(bad - wr);
	return -abs(err);
}

static RW_INLINE RW_POOL_LOCKED int rw_plain_poll(const struct rw_cq *cq,
						  struct rw_completion *batch)
{
	return ibv_poll_cq(cq->cq, RW_POLL_BATCH, &batch->wc);
}

#endif
