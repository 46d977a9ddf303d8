#include "transport/queue/extended.h"

#include "transport/queue/plain.h"

/* After a look that finds no second completion. */
#define SHORT_POLLS 15

void rw_extended_open(struct rw_queue *queue, unsigned depth)
{
	if (!queue->qp.extended || queue->cq->way != RW_WAY_EXTENDED || depth > RW_MAX_SEND_DEPTH)
		return;
	queue->extended = (struct rw_extended_queue){ 0, (uint8_t)depth, (uint8_t)depth };
	queue->way = RW_WAY_EXTENDED;
}

/* As with ibv_poll_cq, an error loses the completions before it, and so breaks the CQ. */
int rw_extended_take_rest(struct rw_cq *cq, struct rw_completion *batch)
{
	int count = 1, err = 0;

	while (count < RW_POLL_BATCH && !(err = ibv_next_poll(cq->extended)))
		rw_extended_take(cq, &batch[count++].wc);
	ibv_end_poll(cq->extended);
	cq->short_polls = count > 1 ? 0 : SHORT_POLLS;
	return rw_likely(!err || err == ENOENT) ? count : -EPROTO;
}

int rw_extended_poll_with_lock(const struct rw_cq *cq, struct rw_completion *batch)
{
	int count = rw_plain_poll(cq, batch);

	for (int i = 0; i < count; i++)
		if ((uint8_t)batch[i].wc.wr_id != RW_WR_RECV)
			batch[i].wc.wr_id = rw_extended_retire(cq, batch[i].wc.wr_id);
	return count;
}
