/*
 * isend, irecv and test for the usual case: one healthy path, one buffer, one chunk. Whatever else
 * turns up is left, untouched, to the general code in matching.c, receiver.c and progress.c.
 */
#include "transport/net/progress.h"
#include "transport/net/receiver.h"
#include "transport/net/sender.h"
#include "transport/queue/completion.h"

static RW_INLINE struct rw_plain_offer *next_offer(const struct rw_conn *conn)
{
	return (struct rw_plain_offer *)rw_conn_offer(conn, conn->seq);
}

/* With the pool's lock. */
static RW_INLINE bool send_straight(struct rw_conn *conn, const struct rw_plain_offer *offer,
				    void *data, size_t size, int tag, struct rw_mr *mr,
				    void **request)
{
	struct rw_send *send = (struct rw_send *)conn->free_requests;
	struct rw_path *path = conn->single;
	uint64_t head = rw_word_read(&offer->head), address, size_and_tag, credit_and_key;

	if (rw_unlikely(!path || !send || head != (path->plain_head | conn->seq)))
		return false;
	address = rw_word_read(&offer->address);
	size_and_tag = rw_word_read(&offer->size_and_tag);
	credit_and_key = rw_word_read(&offer->credit_and_key);
	if (rw_unlikely(rw_word_read(&offer->check) !=
			rw_plain_check(conn->seed, head, address, size_and_tag, credit_and_key)))
		return false;
	if (rw_unlikely((int)(size_and_tag >> 32) != tag || size > (uint32_t)size_and_tag ||
			!rw_before(path->posted, (uint32_t)credit_and_key) ||
			path->posted - path->completed >= path->max_chunks))
		return false;

	*request = rw_conn_take_request(conn);
	send->request.sizes[0] = (int)size;
	send->mr = mr;
	send->data = data;
	send->seq = conn->seq++;
	rw_request_set(&send->request, RW_REQUEST_SENDING);

	path->credit = (uint32_t)credit_and_key;
	path->sge.addr = (uintptr_t)data;
	path->sge.lkey = mr->keys[0];
	path->wr.wr.rdma.remote_addr = address;
	path->wr.wr.rdma.rkey = (uint32_t)(credit_and_key >> 32);
	path->wr.imm_data = htobe32(rw_imm((uint32_t)head, 0, RW_CHUNK_WHOLE, (uint32_t)size));
	rw_sender_post(path, (struct rw_chunk){ send, 0, (uint32_t)size }, mr);
	return true;
}

static RW_NOINLINE nccl_result_t send_offered(struct rw_conn *conn, void *data, size_t size,
					      int tag, struct rw_mr *mr, void **request)
{
	rw_conn_lock(conn);
	if (rw_unlikely(!send_straight(conn, next_offer(conn), data, size, tag, mr, request))) {
		rw_conn_unlock(conn);
		return rw_send_any(conn, data, size, tag, mr, NULL, request);
	}
	rw_conn_unlock(conn);
	return NCCL_SUCCESS;
}

nccl_result_t rw_isend(void *comm, void *data, size_t size, int tag, void *mhandle, void *phandle,
		       void **request)
{
	struct rw_conn *conn = comm;

	if (rw_unlikely(!rw_conn_calm(conn) || !mhandle || size > RW_CHUNK_BYTES))
		return rw_send_any(conn, data, size, tag, mhandle, phandle, request);
	if ((uint32_t)rw_word_read(&next_offer(conn)->head) == conn->seq)
		return send_offered(conn, data, size, tag, mhandle, request);
	*request = NULL;
	return NCCL_SUCCESS;
}

/* With the pool's lock. */
static RW_INLINE bool receive_straight(struct rw_conn *conn, void *data, size_t size, int tag,
				       struct rw_mr *mr, void **request)
{
	struct rw_recv **slot = &conn->receiver.open[conn->seq % RW_RING_SLOTS];
	struct rw_recv *recv = (struct rw_recv *)conn->free_requests;
	struct rw_path *path = conn->single;
	uint64_t head, size_and_tag, credit_and_key;
	struct rw_plain_offer *offer;
	struct ibv_send_wr *bad;
	int err;

	if (rw_unlikely(!path || !recv || *slot || !mr || size > RW_MAX_MESSAGE ||
			!rw_before(path->posted, conn->receiver.plain_until)))
		return false;

	recv->hint = *request;
	*request = rw_conn_take_request(conn);
	*slot = recv;
	recv->buffers[0].mr = mr;
	rw_request_set(&recv->request, RW_REQUEST_RECEIVING);

	offer = next_offer(conn);
	head = path->plain_head | conn->seq++;
	size_and_tag = (uint64_t)(uint32_t)tag << 32 | size;
	path->credit = path->recvs_posted;
	credit_and_key = (uint64_t)mr->keys[0] << 32 | path->credit;
	*offer = (struct rw_plain_offer){ rw_plain_check(conn->seed, head, (uintptr_t)data,
							 size_and_tag, credit_and_key),
					  head, (uintptr_t)data, size_and_tag, credit_and_key };

	path->posted++;
	path->sge.addr = (uintptr_t)offer;
	path->wr.wr.rdma.remote_addr = (uintptr_t)offer + path->ring_distance;
	err = ibv_post_send(path->qp.qp, &path->wr, &bad);
	if (rw_unlikely(err))
		rw_path_refused(path, err);
	return true;
}

nccl_result_t rw_irecv(void *comm, int n, void **data, size_t *sizes, int *tags, void **mhandles,
		       void **phandles, void **request)
{
	struct rw_conn *conn = comm;

	if (rw_likely(rw_conn_calm(conn) && n == 1 && mhandles)) {
		rw_conn_lock(conn);
		if (rw_likely(receive_straight(conn, data[0], sizes[0], tags[0], mhandles[0],
					       request))) {
			rw_conn_unlock(conn);
			return NCCL_SUCCESS;
		}
		rw_conn_unlock(conn);
	}
	return rw_receive_any(conn, n, data, sizes, tags, mhandles, phandles, request);
}

/* With the pool's lock. Takes the path's own completions, until one is anything else. */
static RW_INLINE void poll_straight(struct rw_conn *conn, struct rw_path *path, bool is_sender)
{
	struct ibv_wc batch[RW_POLL_BATCH], *wc = batch;
	int count = ibv_poll_cq(path->cq, RW_POLL_BATCH, batch);

	while (count > 0 &&
	       rw_likely(wc->wr_id == path->usual_wr_id && wc->status == IBV_WC_SUCCESS)) {
		if (is_sender)
			rw_sender_chunk_done(path);
		else
			rw_receiver_arrived(conn, path, wc, true);
		wc++;
		count--;
	}
	if (rw_unlikely(count))
		rw_dispatch(conn->pool, path->berth.cq, wc, count);
}

static RW_INLINE nccl_result_t poll_and_test(struct rw_request *request, int *done, int *sizes,
					     bool is_sender)
{
	struct rw_conn *conn = request->conn;

	rw_conn_lock(conn);
	if (rw_likely(conn->single))
		poll_straight(conn, conn->single, is_sender);
	else
		rw_conn_progress(conn);
	rw_conn_unlock(conn);

	if (rw_request_state(request) == RW_REQUEST_DONE)
		return rw_report_done(request, done, sizes);
	if (rw_unlikely(!rw_conn_calm(conn) || rw_request_state(request) == RW_REQUEST_FLUSHING))
		return rw_test_polled(request, done, sizes);
	*done = 0;
	return NCCL_SUCCESS;
}

static RW_NOINLINE nccl_result_t test_send(struct rw_request *request, int *done, int *sizes)
{
	return poll_and_test(request, done, sizes, true);
}

static RW_NOINLINE nccl_result_t test_receive(struct rw_request *request, int *done, int *sizes)
{
	return poll_and_test(request, done, sizes, false);
}

nccl_result_t rw_test(void *request, int *done, int *sizes)
{
	enum rw_request_state state = rw_request_state(request);

	if (state == RW_REQUEST_DONE)
		return rw_report_done(request, done, sizes);
	if (state == RW_REQUEST_SENDING)
		return test_send(request, done, sizes);
	if (state == RW_REQUEST_RECEIVING)
		return test_receive(request, done, sizes);
	return rw_test_polled(request, done, sizes);
}
