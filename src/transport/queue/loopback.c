#include "transport/queue/loopback.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

#define DEPTH 64
#define REOPEN_PAUSE (50 * RW_MSEC)

/* A trial waits this long for its read, and one that failed stands for as long. */
#define TRIAL_TIME RW_SEC
#define FIRST_TRIAL_PAUSE_US 20U

static RW_POOL_LOCKED void fail(struct rw_loopback *loopback, enum ibv_wc_status status)
{
	loopback->reads.ready = false;
	loopback->reads.last_failure = status;
}

static RW_INLINE RW_POOL_LOCKED uint64_t commit_with_read(struct rw_loopback *loopback,
							  struct rw_chain *chain, uint64_t address,
							  uint32_t rkey)
{
	struct rw_span span = { (uintptr_t)loopback->pool->scratch.data, address,
				loopback->scratch_keys.local, rkey, 1 };

	rw_assert(loopback->reads.ready);
	rw_chain_read(chain, rw_wr_id(&loopback->queue, 0, RW_WR_FLUSH), span, RW_SIGNALLED);
	if (!rw_chain_commit(chain))
		return ++loopback->reads.posted;
	fail(loopback, IBV_WC_GENERAL_ERR);
	return 0;
}

uint64_t rw_loopback_read(struct rw_loopback *loopback, uint64_t address, uint32_t rkey)
{
	struct rw_chain chain;

	if (loopback->reads.posted - loopback->reads.answered == DEPTH)
		return 0;
	rw_chain_begin(&chain, &loopback->queue);
	return commit_with_read(loopback, &chain, address, rkey);
}

uint64_t rw_loopback_copy(struct rw_loopback *loopback, struct rw_span span)
{
	struct rw_chain chain;

	if (loopback->reads.posted - loopback->reads.answered >= DEPTH / 2)
		return 0;
	rw_chain_begin(&chain, &loopback->queue);
	if (span.length)
		rw_chain_write(&chain, rw_wr_id(&loopback->queue, 0, RW_WR_BODY), span, 0);
	return commit_with_read(loopback, &chain, span.remote + RW_MAX(span.length, 1U) - 1,
				span.rkey);
}

static RW_POOL_LOCKED void completed(struct rw_queue *queue, const struct rw_completion *completion)
{
	struct rw_loopback *loopback = rw_container_of(queue, struct rw_loopback, queue);

	if (!loopback->reads.ready)
		return;
	if (rw_completion_status(completion) != IBV_WC_SUCCESS) {
		fail(loopback, rw_completion_status(completion));
		return;
	}
	if (++loopback->reads.answered != loopback->reads.good_until + 1)
		loopback->reads.good_from = loopback->reads.answered;
	loopback->reads.good_until = loopback->reads.answered;
}

void rw_loopback_poll(struct rw_loopback *loopback)
{
	if (loopback->reads.ready && loopback->reads.answered != loopback->reads.posted)
		rw_cq_poll(loopback->pool, loopback->queue.cq);
}

enum rw_read_fate rw_loopback_fate(const struct rw_loopback *loopback, uint64_t ticket)
{
	if (ticket >= loopback->reads.good_from && ticket <= loopback->reads.good_until)
		return RW_READ_DONE;
	return loopback->reads.ready && ticket >= loopback->reads.live_from ? RW_READ_PENDING
									    : RW_READ_LOST;
}

int rw_loopback_open(struct rw_loopback *loopback)
{
	struct rw_qp_spec spec = {
		.send_depth = DEPTH,
		.status = &loopback->status,
		.gid = &loopback->status.gids[0],
		.remote_read = true,
	};
	struct rw_qp_address self;
	int err;

	loopback->queue.completed = completed;
	err = rw_block_keys(&loopback->pool->scratch, loopback->port, &loopback->scratch_keys,
			    &loopback->why);
	if (!err)
		err = rw_queue_create(loopback->pool, loopback->port, &spec, &loopback->queue,
				      &loopback->why);
	if (err)
		return err;
	self = loopback->queue.qp.address;
	return rw_qp_connect(&loopback->queue.qp, &self, &(struct rw_qp_route){ .responder = true },
			     &loopback->why);
}

static void open_on_worker(struct rw_work *work)
{
	struct rw_loopback *loopback = rw_container_of(work, struct rw_loopback, work);

	rw_queue_destroy(loopback->pool, &loopback->queue);
	loopback->err = rw_loopback_open(loopback);
}

void rw_loopback_start(struct rw_loopback *loopback, bool ready)
{
	loopback->reads.ready = ready;
	loopback->reads.answered = loopback->reads.posted;
	loopback->reads.live_from = loopback->reads.posted + 1;
}

static RW_LOOP_LOCKED void finish_opening(struct rw_work *work)
{
	struct rw_loopback *loopback = rw_container_of(work, struct rw_loopback, work);

	loopback->opening = false;
	rw_pool_lock(loopback->pool);
	rw_loopback_start(loopback, !loopback->err && !loopback->outdated);
	rw_pool_unlock(loopback->pool);
	loopback->opened(loopback->pool);
}

struct rw_loopback *rw_loopback_create(struct rw_pool *pool, struct rw_port *port,
				       void (*opened)(struct rw_pool *pool))
{
	struct rw_loopback *loopback = calloc(1, sizeof(*loopback));

	if (!loopback)
		return NULL;
	loopback->pool = pool;
	loopback->port = port;
	loopback->opened = opened;
	loopback->work = (struct rw_work){ .run = open_on_worker,
					   .done = finish_opening,
					   .lane = rw_nic_lane(port) };
	return loopback;
}

bool rw_loopback_repair(struct rw_loopback *loopback, const struct rw_port_status *status)
{
	uint64_t now = rw_now();
	bool ready;

	rw_pool_lock(loopback->pool);
	if (loopback->reads.ready && loopback->queue.cq->broken)
		loopback->reads.ready = false;
	ready = loopback->reads.ready;
	rw_pool_unlock(loopback->pool);

	if (ready || loopback->opening ||
	    (loopback->opened_at && now - loopback->opened_at < REOPEN_PAUSE))
		return false;
	loopback->opening = true;
	loopback->outdated = false;
	loopback->opened_at = now;
	loopback->status = *status;
	rw_work_submit(&loopback->work);
	return true;
}

void rw_loopback_restart(struct rw_loopback *loopback)
{
	loopback->opened_at = 0;
	loopback->outdated = true;
	rw_pool_lock(loopback->pool);
	fail(loopback, IBV_WC_WR_FLUSH_ERR);
	rw_pool_unlock(loopback->pool);
}

static enum ibv_wc_status read_once(struct rw_loopback *loopback, uint64_t address, uint32_t rkey)
{
	uint64_t until = rw_now() + TRIAL_TIME, ticket;
	enum ibv_wc_status status;
	bool late = false;

	rw_pool_lock(loopback->pool);
	loopback->reads.ready = true;
	loopback->reads.good_from = 1;
	loopback->reads.last_failure = IBV_WC_RESP_TIMEOUT_ERR;
	ticket = rw_loopback_read(loopback, address, rkey);
	for (unsigned pause = FIRST_TRIAL_PAUSE_US;
	     !late && rw_loopback_fate(loopback, ticket) == RW_READ_PENDING; pause += pause / 2) {
		rw_pool_unlock(loopback->pool);
		usleep(pause);
		late = rw_now() > until;
		rw_pool_lock(loopback->pool);
		rw_cq_drain(loopback->pool, loopback->queue.cq);
	}
	status = loopback->reads.good_until ? IBV_WC_SUCCESS : loopback->reads.last_failure;
	rw_pool_unlock(loopback->pool);
	return status;
}

/* The QP is its own responder, and one that fails at the GPU's memory may flush the read. */
static bool is_refusal(enum ibv_wc_status status)
{
	return status == IBV_WC_WR_FLUSH_ERR || !rw_status_is_outage(status);
}

static int explain_trial(enum ibv_wc_status status, struct rw_why *why)
{
	return rw_explain(why, -EACCES, "it cannot read the GPU's memory: %s (status %d).%s",
			  rw_wc_status_text(status), status,
			  is_refusal(status) ? " PCIe ACS or the IOMMU is the likely cause." : "");
}

/* Its QP is its own, so that a failed trial spoils no flush, nor a failed flush the trial. */
int rw_loopback_try(struct rw_pool *pool, struct rw_port *port, const struct rw_port_status *status,
		    struct rw_gpu_target target, struct rw_why *why)
{
	struct rw_loopback loopback = { .pool = pool, .port = port, .status = *status };
	struct rw_gpu_trial *trial = &pool->ports[port->index].trial;
	int err = 0;

	pthread_mutex_lock(&trial->lock);
	if (!trial->ended_at || trial->gpu != target.gpu ||
	    (trial->status && rw_now() > trial->ended_at + TRIAL_TIME)) {
		err = rw_loopback_open(&loopback);
		if (!err) {
			trial->status = read_once(&loopback, target.address, target.rkey);
			trial->gpu = target.gpu;
			trial->ended_at = rw_now();
		}
		rw_queue_destroy(pool, &loopback.queue);
	}
	if (err)
		*why = loopback.why;
	else if (trial->status)
		err = explain_trial(trial->status, why);
	if (err == -EACCES && is_refusal(trial->status) && !trial->warned && !port->nic->dead) {
		trial->warned = true;
		rw_warn("%s is of no use as a spare, since %s", port->name, why->text);
	}
	pthread_mutex_unlock(&trial->lock);
	return err;
}

void rw_loopback_destroy(struct rw_loopback *loopback)
{
	if (!loopback)
		return;
	rw_queue_destroy(loopback->pool, &loopback->queue);
	free(loopback);
}
