#include "transport/queue/loopback.h"

#include <stdlib.h>

#include "base/clock.h"
#include "transport/path/ports.h"

#define REOPEN_PAUSE (50 * RW_MSEC)

uint64_t rw_loopback_read(struct rw_loopback *loopback, uint64_t address, uint32_t key)
{
	struct ibv_sge sge = { (uintptr_t)loopback->pool->scratch.data, 1,
			       loopback->scratch_keys.local };
	struct ibv_send_wr *bad, wr = {
		.wr_id = rw_wr_id(loopback->berth.owner, 0, RW_WR_FLUSH),
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_READ,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { address, key },
	};

	if (loopback->posted - loopback->answered == RW_FLUSH_DEPTH)
		return 0;
	if (!ibv_post_send(loopback->qp.qp, &wr, &bad))
		return ++loopback->posted;
	loopback->ready = false;
	loopback->last_failure = IBV_WC_GENERAL_ERR;
	return 0;
}

void rw_loopback_completed(struct rw_loopback *loopback, const struct ibv_wc *wc)
{
	if (!loopback->ready)
		return;
	if (wc->status != IBV_WC_SUCCESS) {
		loopback->ready = false;
		loopback->last_failure = wc->status;
		return;
	}
	if (++loopback->answered != loopback->good_until + 1)
		loopback->good_from = loopback->answered;
	loopback->good_until = loopback->answered;
}

static void dismantle(struct rw_loopback *loopback)
{
	rw_qp_destroy(&loopback->qp);
	rw_berth_leave(loopback->pool, &loopback->berth);
}

static int make_qp(struct rw_loopback *loopback)
{
	struct rw_qp_spec spec = {
		.send_depth = RW_FLUSH_DEPTH,
		.status = &loopback->status,
		.gid = &loopback->status.gids[0],
		.remote_read = true,
	};
	struct rw_qp_address self;
	int err;

	err = rw_block_keys(&loopback->pool->scratch, loopback->port, &loopback->scratch_keys,
			    &loopback->why);
	if (!err)
		err = rw_berth_take(loopback->pool, loopback->port, RW_FLUSH_DEPTH, loopback,
				    &loopback->berth, &loopback->why);
	if (err)
		return err;

	spec.cq = loopback->berth.cq->cq;
	err = rw_qp_create(loopback->port, &spec, &loopback->qp, &loopback->why);
	if (err)
		return err;
	self = loopback->qp.address;
	return rw_qp_connect(&loopback->qp, &self, &(struct rw_qp_route){ .responder = true },
			     &loopback->why);
}

static void open_on_worker(struct rw_work *work)
{
	struct rw_loopback *loopback = rw_container_of(work, struct rw_loopback, work);

	dismantle(loopback);
	loopback->err = make_qp(loopback);
}

static void opened(struct rw_work *work)
{
	struct rw_loopback *loopback = rw_container_of(work, struct rw_loopback, work);

	loopback->opening = false;
	rw_spin_lock(&loopback->pool->lock);
	loopback->ready = !loopback->err && !loopback->outdated;
	loopback->answered = loopback->posted;
	loopback->live_from = loopback->posted + 1;
	rw_spin_unlock(&loopback->pool->lock);
	rw_pool_release(loopback->pool);
}

static struct rw_loopback *create(struct rw_pool *pool, struct rw_port *port)
{
	struct rw_loopback *loopback = calloc(1, sizeof(*loopback));

	if (!loopback)
		return NULL;
	loopback->pool = pool;
	loopback->port = port;
	loopback->work = (struct rw_work){ .run = open_on_worker, .done = opened };

	rw_spin_lock(&pool->lock);
	pool->ports[port->index].loopback = loopback;
	rw_spin_unlock(&pool->lock);
	return loopback;
}

struct rw_loopback *rw_loopback_provide(struct rw_pool *pool, struct rw_port *port)
{
	struct rw_loopback *loopback = pool->ports[port->index].loopback;
	uint64_t now = rw_now();
	bool ready;

	if (!loopback)
		loopback = create(pool, port);
	if (!loopback)
		return NULL;

	rw_spin_lock(&pool->lock);
	if (loopback->ready && loopback->berth.cq->broken)
		loopback->ready = false;
	ready = loopback->ready;
	rw_spin_unlock(&pool->lock);

	if (!ready && !loopback->opening &&
	    (!loopback->opened_at || now - loopback->opened_at >= REOPEN_PAUSE)) {
		loopback->opening = true;
		loopback->outdated = false;
		loopback->opened_at = now;
		loopback->status = *rw_local_status(port->index);
		pool->refs++;
		rw_work_submit(&loopback->work);
	}
	return loopback;
}

void rw_loopbacks_restart(const struct rw_port *port)
{
	if (!rw_local_status(port->index)->up)
		return; /* it may yet work inside the NIC, and a new one would do no better */

	rw_list_for_each(node, &rw_pools) {
		struct rw_pool *pool = rw_container_of(node, struct rw_pool, node);
		struct rw_loopback *loopback = pool->ports[port->index].loopback;

		if (!loopback)
			continue;
		loopback->opened_at = 0;
		loopback->outdated = true;
		rw_spin_lock(&pool->lock);
		loopback->ready = false;
		loopback->last_failure = IBV_WC_WR_FLUSH_ERR;
		rw_spin_unlock(&pool->lock);
	}
}

void rw_loopback_destroy(struct rw_loopback *loopback)
{
	if (!loopback)
		return;
	loopback->ready = false;
	dismantle(loopback);
	free(loopback);
}
