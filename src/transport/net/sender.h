/*
 * The sending end's data path.
 *
 * Threading: with the pool's lock.
 */
#ifndef RW_TRANSPORT_NET_SENDER_H
#define RW_TRANSPORT_NET_SENDER_H

#include "transport/path/conn.h"
#include "transport/path/scheduler.h"

/* Whether anything waits for a path, a credit or room in a queue. */
static RW_INLINE bool rw_sender_behind(const struct rw_sender *sender)
{
	return sender->backlog || sender->owed_first != sender->owed_end;
}

/* Posts as much of that as it can. */
void rw_sender_pump(struct rw_conn *conn);

/* Gives the offer's credit to the path that it is for. */
void rw_sender_take_credit(struct rw_conn *conn, struct rw_offer *offer);

void rw_sender_paths_changed(struct rw_conn *conn);

/* isend, in every case. For the driver, with no lock. */
nccl_result_t rw_send_any(struct rw_conn *conn, void *data, size_t size, int tag, struct rw_mr *mr,
			  void *phandle, void **request);

int rw_sender_post_in_two(struct rw_path *path);

/* A chunk has arrived that is one of several, or holds several. */
void rw_sender_more_than_one(struct rw_path *path, struct rw_send *send, uint32_t length);

static RW_INLINE bool rw_goes_inline(const struct rw_path *path, const struct rw_mr *mr,
				     uint32_t length)
{
	return length - 1 < path->qp.max_inline && !mr->on_gpu;
}

/*
 * Posts path->wr, whose addresses, keys and immediate are set. A chunk that the NIC refuses still
 * counts as posted: the receiver's count will bring it back.
 */
static RW_INLINE void rw_sender_post(struct rw_path *path, struct rw_chunk chunk,
				     const struct rw_mr *mr)
{
	struct ibv_send_wr *bad;
	int err;

	path->sge.length = chunk.length;
	path->wr.num_sge = chunk.length != 0;
	path->wr.send_flags = IBV_SEND_SIGNALED;
	if (rw_goes_inline(path, mr, chunk.length))
		path->wr.send_flags |= IBV_SEND_INLINE;
	path->chunks[path->posted++ % RW_SEND_DEPTH] = chunk;

	if (chunk.length > path->split_above)
		err = rw_sender_post_in_two(path);
	else
		err = ibv_post_send(path->qp.qp, &path->wr, &bad);
	if (rw_unlikely(err))
		rw_path_refused(path, err);
}

/* The path's oldest chunk has arrived. Returns its length. */
static RW_INLINE uint32_t rw_sender_chunk_done(struct rw_path *path)
{
	const struct rw_chunk *chunk = &path->chunks[path->completed++ % RW_SEND_DEPTH];
	struct rw_send *send = chunk->send;

	path->bytes += chunk->length;
	if (rw_unlikely(send->others))
		rw_sender_more_than_one(path, send, chunk->length);
	else
		rw_request_set(&send->request, RW_REQUEST_DONE);
	return chunk->length;
}

static RW_INLINE void rw_sender_completed(struct rw_path *path)
{
	uint32_t length;

	if (rw_unlikely(path->settled))
		return;
	length = rw_sender_chunk_done(path);
	if (path->conn->sender.measuring)
		rw_schedule_delivered(path, length);
}

/* Takes the receiver's word that this many chunks arrived, in place of any more completions. */
void rw_sender_settle(struct rw_path *path, uint32_t arrived);

/* Queues a fenced and settled path's other chunks to be sent again. Not for the data path. */
int rw_sender_take_back(struct rw_path *path);

#endif
