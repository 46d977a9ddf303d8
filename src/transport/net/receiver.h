/*
 * The receiving end's data path.
 *
 * Threading: with the pool's lock.
 */
#ifndef RW_TRANSPORT_NET_RECEIVER_H
#define RW_TRANSPORT_NET_RECEIVER_H

#include <endian.h>

#include "transport/path/conn.h"

/* Posts receives, and gives credit, as far as either is due. */
void rw_receiver_replenish(struct rw_path *path);
void rw_receiver_chunk(struct rw_path *path, uint32_t imm, uint32_t byte_len);

/* The send queue has completed up to that position. */
void rw_receiver_acknowledged(struct rw_path *path, enum rw_wr_kind kind, uint8_t position);

/*
 * Writes every open offer over the path, which then carries the new ones. The last offer path must
 * have been fenced at the sender. NULL: offers wait.
 */
void rw_receiver_set_offer_path(struct rw_conn *conn, struct rw_path *path);

/* Whether the receive may be written through that spare lane. */
bool rw_receiver_grants(const struct rw_recv *recv, unsigned spare);

void rw_receiver_choose_single(struct rw_conn *conn);

/* irecv, in every case. For the driver, with no lock. */
nccl_result_t rw_receive_any(struct rw_conn *conn, int n, void **data, size_t *sizes, int *tags,
			     void **mhandles, void **phandles, void **request);

/* NCCL never flushes LL or LL128, and a port that carried only that may be down by the next iflush.
 */
static RW_INLINE void rw_receiver_note_lane(struct rw_conn *conn, const struct rw_recv *recv,
					    const struct rw_path *path)
{
	if (recv->hint != NCCL_OPTIONAL_RECV_COMPLETION)
		conn->receiver.unflushed |= path->lane_bit;
}

/* home: the path is known not to be on a borrowed port. */
static RW_INLINE void rw_receiver_arrived(struct rw_conn *conn, struct rw_path *path,
					  const struct ibv_wc *wc, bool home)
{
	uint32_t imm = be32toh(wc->imm_data), size = imm & RW_IMM_VALUE_MASK;
	unsigned slot = rw_imm_slot(imm);
	struct rw_recv *recv = conn->receiver.open[slot];

	if (rw_likely(recv && !(imm & RW_IMM_PIECE_MASK) && recv->request.count == 1 &&
		      (home || path->lane < conn->members))) {
		recv->request.sizes[0] = (int)size;
		path->bytes += size;
		conn->receiver.open[slot] = NULL;
		if (size)
			rw_receiver_note_lane(conn, recv, path);
		rw_request_set(&recv->request, RW_REQUEST_DONE);
	} else {
		rw_receiver_chunk(path, imm, wc->byte_len);
	}
	if (rw_unlikely(++path->arrived == path->replenish_at))
		rw_receiver_replenish(path);
}

#endif
