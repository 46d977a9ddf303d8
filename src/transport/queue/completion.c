#include "transport/queue/completion.h"

#include <errno.h>

#include "transport/net/deliver.h"
#include "transport/net/receiver.h"
#include "transport/net/sender.h"

bool rw_status_is_outage(enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_LOC_LEN_ERR:
	case IBV_WC_LOC_QP_OP_ERR:
	case IBV_WC_LOC_PROT_ERR:
	case IBV_WC_LOC_ACCESS_ERR:
	case IBV_WC_REM_INV_REQ_ERR:
	case IBV_WC_REM_ACCESS_ERR:
	case IBV_WC_REM_OP_ERR:
		return false;
	default:
		return true;
	}
}

static bool receives_into_gpu(const struct rw_conn *conn)
{
	for (unsigned slot = 0; slot < RW_RING_SLOTS; slot++) {
		const struct rw_recv *recv = conn->receiver.open[slot];

		if (recv && recv->buffers[0].mr->on_gpu)
			return true;
	}
	return false;
}

static bool involves_gpu(const struct rw_path *path, enum rw_wr_kind kind)
{
	if (path->retired || path->conn->abandoned)
		return false;
	if (kind == RW_WR_RECV)
		return receives_into_gpu(path->conn);
	return (kind == RW_WR_CHUNK || kind == RW_WR_BODY) && path->posted != path->completed &&
	       path->chunks[path->completed % RW_SEND_DEPTH].send->mr->on_gpu;
}

/* Only wr_id, status and vendor_err can be trusted here. */
static RW_COLD RW_NOINLINE void failed(struct rw_path *path, const struct ibv_wc *wc)
{
	enum rw_wr_kind kind = (uint8_t)wc->wr_id;
	struct rw_fault *fault = &path->fault;
	bool flushed = wc->status == IBV_WC_WR_FLUSH_ERR;

	path->recvs_failed += kind == RW_WR_RECV;
	fault->flushes += flushed;
	if (fault->happened && (flushed || fault->status != IBV_WC_WR_FLUSH_ERR))
		return;

	fault->happened = true;
	fault->status = wc->status;
	fault->vendor_error = wc->vendor_err;
	fault->on_gpu = involves_gpu(path, kind);
	rw_conn_paths_changed(path->conn);
	rw_conn_wake(path->conn);
}

static RW_NOINLINE void other_completion(void *owner, const struct ibv_wc *wc)
{
	enum rw_wr_kind kind = (uint8_t)wc->wr_id;
	struct rw_path *path = owner;

	if (kind == RW_WR_FLUSH) {
		rw_loopback_completed(owner, wc);
		return;
	}
	if (wc->status != IBV_WC_SUCCESS) {
		failed(path, wc);
		return;
	}

	if (kind == RW_WR_PROBE) {
		path->probing = false;
		path->probes_answered++;
	}
	if (!path->conn->is_sender)
		rw_receiver_acknowledged(path, kind, (uint8_t)(wc->wr_id >> 8));
}

void rw_dispatch(struct rw_pool *pool, struct rw_cq *cq, const struct ibv_wc *wc, int count)
{
	if (rw_unlikely(count < 0)) {
		cq->broken = true; /* the watchdog fails its paths */
		return;
	}

	for (const struct ibv_wc *end = wc + count; wc < end; wc++) {
		uint64_t id = wc->wr_id >> RW_WR_OWNER_SHIFT;
		const struct rw_owner *owner = &pool->owners[id & RW_WR_INDEX_MASK];
		enum rw_wr_kind kind = (uint8_t)wc->wr_id;

		if (rw_unlikely(owner->id != id))
			continue;
		if (rw_likely(wc->status == IBV_WC_SUCCESS) && kind == RW_WR_CHUNK)
			rw_sender_completed(owner->object);
		else if (rw_likely(wc->status == IBV_WC_SUCCESS && kind == RW_WR_RECV))
			rw_receiver_arrived(((struct rw_path *)owner->object)->conn, owner->object,
					    wc, false);
		else
			other_completion(owner->object, wc);
	}
}

void rw_poll_all(struct rw_pool *pool, struct rw_cq *cq)
{
	int left = cq->cq->cqe;
	int count;

	do {
		count = rw_poll(pool, cq);
		left -= count;
	} while (count > 0 && left >= 0);
}

void rw_poll_conn_all(struct rw_conn *conn)
{
	for (unsigned i = 0; i < conn->cq_count; i++)
		rw_poll_all(conn->pool, conn->cqs[i]);
}
