#include "transport/flusher.h"

#include <stdlib.h>

#include "base/clock.h"
#include "transport/ports.h"

#define REOPEN_PAUSE (50 * RW_MSEC)

uint64_t rw_flusher_read(struct rw_flusher *flusher, uint64_t address, uint32_t key)
{
	struct ibv_sge sge = { (uintptr_t)flusher->pool->scratch.data, 1,
			       flusher->scratch_keys.local };
	struct ibv_send_wr *bad, wr = {
		.wr_id = rw_wr_id(flusher->berth.owner, 0, RW_WR_FLUSH),
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_READ,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { address, key },
	};

	if (flusher->posted - flusher->answered == RW_FLUSH_DEPTH)
		return 0;
	if (!ibv_post_send(flusher->qp.qp, &wr, &bad))
		return ++flusher->posted;
	flusher->ready = false;
	flusher->last_failure = IBV_WC_GENERAL_ERR;
	return 0;
}

void rw_flusher_completed(struct rw_flusher *flusher, const struct ibv_wc *wc)
{
	if (!flusher->ready)
		return;
	if (wc->status != IBV_WC_SUCCESS) {
		flusher->ready = false;
		flusher->last_failure = wc->status;
		return;
	}
	if (++flusher->answered != flusher->good_until + 1)
		flusher->good_from = flusher->answered;
	flusher->good_until = flusher->answered;
}

static void dismantle(struct rw_flusher *flusher)
{
	rw_qp_destroy(&flusher->qp);
	rw_berth_leave(flusher->pool, &flusher->berth);
}

static int make_qp(struct rw_flusher *flusher)
{
	struct rw_qp_spec spec = {
		.send_depth = RW_FLUSH_DEPTH,
		.status = &flusher->status,
		.gid = &flusher->status.gids[0],
		.remote_read = true,
	};
	struct rw_qp_address self;
	int err;

	err = rw_block_keys(&flusher->pool->scratch, flusher->port, &flusher->scratch_keys,
			    &flusher->why);
	if (!err)
		err = rw_berth_take(flusher->pool, flusher->port, RW_FLUSH_DEPTH, flusher,
				    &flusher->berth, &flusher->why);
	if (err)
		return err;

	spec.cq = flusher->berth.cq->cq;
	err = rw_qp_create(flusher->port, &spec, &flusher->qp, &flusher->why);
	if (err)
		return err;
	self = flusher->qp.address;
	return rw_qp_connect(&flusher->qp, &self, &(struct rw_qp_route){ .responder = true },
			     &flusher->why);
}

static void open_on_worker(struct rw_work *work)
{
	struct rw_flusher *flusher = rw_container_of(work, struct rw_flusher, work);

	dismantle(flusher);
	flusher->err = make_qp(flusher);
}

static void opened(struct rw_work *work)
{
	struct rw_flusher *flusher = rw_container_of(work, struct rw_flusher, work);

	flusher->opening = false;
	rw_spin_lock(&flusher->pool->lock);
	flusher->ready = !flusher->err && !flusher->outdated;
	flusher->answered = flusher->posted;
	flusher->live_from = flusher->posted + 1;
	rw_spin_unlock(&flusher->pool->lock);
	rw_pool_release(flusher->pool);
}

static struct rw_flusher *create(struct rw_pool *pool, struct rw_port *port)
{
	struct rw_flusher *flusher = calloc(1, sizeof(*flusher));

	if (!flusher)
		return NULL;
	flusher->pool = pool;
	flusher->port = port;
	flusher->work = (struct rw_work){ .run = open_on_worker, .done = opened };

	rw_spin_lock(&pool->lock);
	pool->ports[port->index].flusher = flusher;
	rw_spin_unlock(&pool->lock);
	return flusher;
}

struct rw_flusher *rw_flusher_provide(struct rw_pool *pool, struct rw_port *port)
{
	struct rw_flusher *flusher = pool->ports[port->index].flusher;
	uint64_t now = rw_now();
	bool ready;

	if (!flusher)
		flusher = create(pool, port);
	if (!flusher)
		return NULL;

	rw_spin_lock(&pool->lock);
	if (flusher->ready && flusher->berth.cq->broken)
		flusher->ready = false;
	ready = flusher->ready;
	rw_spin_unlock(&pool->lock);

	if (!ready && !flusher->opening &&
	    (!flusher->opened_at || now - flusher->opened_at >= REOPEN_PAUSE)) {
		flusher->opening = true;
		flusher->outdated = false;
		flusher->opened_at = now;
		flusher->status = *rw_local_status(port->index);
		pool->holds++;
		rw_work_submit(&flusher->work);
	}
	return flusher;
}

void rw_flushers_restart(const struct rw_port *port)
{
	if (!rw_local_status(port->index)->up)
		return; /* it may yet work inside the NIC, and a new one would do no better */

	rw_list_for_each(node, &rw_pools) {
		struct rw_pool *pool = rw_container_of(node, struct rw_pool, node);
		struct rw_flusher *flusher = pool->ports[port->index].flusher;

		if (!flusher)
			continue;
		flusher->opened_at = 0;
		flusher->outdated = true;
		rw_spin_lock(&pool->lock);
		flusher->ready = false;
		flusher->last_failure = IBV_WC_WR_FLUSH_ERR;
		rw_spin_unlock(&pool->lock);
	}
}

void rw_flusher_destroy(struct rw_flusher *flusher)
{
	if (!flusher)
		return;
	flusher->ready = false;
	dismantle(flusher);
	free(flusher);
}
