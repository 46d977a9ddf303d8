#include "transport/path/path.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/settings.h"
#include "transport/net/receiver.h"
#include "transport/path/conn.h"
#include "transport/path/keys.h"
#include "transport/path/ports.h"
#include "transport/recovery/port_pair.h"
#include "transport/recovery/publish.h"

#define SHORTEST_POLL (100 * RW_USEC)
#define LONGEST_POLL (50 * RW_MSEC)

struct rw_path *rw_path_create(struct rw_conn *conn, struct rw_port *port, unsigned slot,
			       uint32_t id)
{
	size_t chunks = conn->is_sender ? RW_SEND_DEPTH : 0;
	size_t size = RW_ROUND_UP(sizeof(struct rw_path) + chunks * sizeof(struct rw_chunk),
				  RW_CACHE_LINE);
	struct rw_path *path = aligned_alloc(RW_CACHE_LINE, size);

	if (!path)
		return NULL;
	memset(path, 0, size);
	path->conn = conn;
	path->port = port;
	path->status = *rw_local_status(port->index);
	path->slot = (uint8_t)slot;
	path->id = id;
	path->refs = 1;
	path->credit = RW_RECV_DEPTH;
	path->max_chunks = RW_MAX_CHUNKS;
	path->split_above =
		port->adaptive_routing ? (uint32_t)rw_settings.ar_threshold : UINT32_MAX;
	path->opened_at = rw_now();
	path->plain_head = rw_plain_head(id);
	rw_lane_take_member(path);

	conn->refs++;
	rw_conn_lock(conn);
	conn->paths[slot] = path;
	rw_conn_unlock(conn);
	return path;
}

static void prepare_requests(struct rw_path *path)
{
	uint64_t owner = path->berth.owner;

	path->cq = path->berth.cq->cq;
	path->wr.sg_list = &path->sge;
	if (path->conn->is_sender) {
		path->wr.wr_id = path->usual_wr_id = rw_wr_id(owner, 0, RW_WR_CHUNK);
		path->wr.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
		return;
	}
	path->usual_wr_id = rw_wr_id(owner, 0, RW_WR_RECV);
	path->sge = (struct ibv_sge){ 0, sizeof(struct rw_plain_offer), path->ring_keys.local };
	path->wr.wr_id = rw_wr_id(owner, 0, RW_WR_OFFER);
	path->wr.num_sge = 1;
	path->wr.opcode = IBV_WR_RDMA_WRITE;
	path->wr.send_flags = path->sge.length <= path->qp.max_inline ? IBV_SEND_INLINE : 0;
}

int rw_path_make_qp(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	bool in_two = conn->is_sender && path->port->adaptive_routing;
	struct rw_qp_spec spec = {
		.send_depth = in_two ? 2 * RW_SEND_DEPTH : RW_SEND_DEPTH,
		.recv_depth = conn->is_sender ? 0 : RW_RECV_DEPTH,
		.status = &path->status,
		.gid = &path->status.gids[path->gid],
		.remote_read = !conn->is_sender,
	};
	int err;

	err = rw_block_keys(&conn->ring, path->port, &path->ring_keys, &path->why);
	if (!err)
		err = rw_block_keys(&conn->pool->scratch, path->port, &path->scratch_keys,
				    &path->why);
	if (!err)
		err = rw_berth_take(conn->pool, path->port, spec.send_depth + spec.recv_depth, path,
				    &path->berth, &path->why);
	if (err)
		return err;
	spec.cq = path->berth.cq->cq;
	err = rw_qp_create(path->port, &spec, &path->qp, &path->why);
	if (!err)
		prepare_requests(path);
	return err;
}

void rw_path_set_state(struct rw_path *path, enum rw_path_state state)
{
	rw_timer_cancel(&path->timer);
	path->waiting_since = rw_now();
	rw_conn_lock(path->conn);
	path->state = state;
	rw_conn_paths_changed(path->conn);
	rw_conn_unlock(path->conn);
}

/* Nothing wakes the service thread for a completion, so it looks: often at first, then less. */
void rw_path_set_timer(struct rw_path *path, void (*expired)(struct rw_timer *timer), uint64_t now)
{
	uint64_t pause = RW_MAX((now - path->waiting_since) / 4, SHORTEST_POLL);

	path->timer.expired = expired;
	rw_timer_set(&path->timer, now + RW_MIN(pause, LONGEST_POLL));
}

void rw_path_retire(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;

	if (conn->id && path->state >= RW_PATH_LIVE)
		rw_publish_path_retired(path);
	rw_timer_cancel(&path->timer);
	if (path->pair && path->pair->prover == path)
		rw_port_pair_proof_abandoned(path->pair);

	rw_conn_lock(conn);
	path->retired = true;
	conn->paths[path->slot] = NULL;
	if (!conn->is_sender && conn->receiver.offer_path == path)
		rw_receiver_set_offer_path(conn, NULL);
	rw_conn_paths_changed(conn);
	rw_conn_unlock(conn);
	rw_path_release(path);
}

void rw_path_dismantle(struct rw_path *path)
{
	rw_qp_destroy(&path->qp);
	rw_berth_leave(path->conn->pool, &path->berth);
}

static void dismantle_on_worker(struct rw_work *work)
{
	rw_path_dismantle(rw_container_of(work, struct rw_path, work));
}

static void free_path(struct rw_work *work)
{
	struct rw_path *path = rw_container_of(work, struct rw_path, work);

	rw_conn_release(path->conn);
	free(path->early_keys);
	free(path);
}

void rw_path_release(struct rw_path *path)
{
	if (--path->refs)
		return;

	rw_lane_leave(path);
	if (!path->berth.cq) {
		free_path(&path->work);
		return;
	}
	path->work.run = dismantle_on_worker;
	path->work.done = free_path;
	rw_work_submit(&path->work);
}

void rw_path_refused(struct rw_path *path, int err)
{
	if (path->fault.happened)
		return;
	path->fault = (struct rw_fault){ .happened = true, .err = abs(err) };
	rw_conn_paths_changed(path->conn);
	rw_conn_wake(path->conn);
}

void rw_path_probe(struct rw_path *path, uint32_t bytes)
{
	struct ibv_sge sge = { (uintptr_t)path->conn->pool->scratch.data, bytes,
			       path->scratch_keys.local };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = bytes != 0,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { path->probe_address, path->probe_key },
	};
	struct ibv_sge back = { sge.addr, path->conn->stride, sge.lkey };
	struct ibv_send_wr read = wr;
	int err;

	if (path->probing || path->fault.happened)
		return;
	if (!path->conn->is_sender)
		path->signalled = ++path->posted;
	path->probing = true;
	wr.wr_id = rw_wr_id(path->berth.owner, path->posted, RW_WR_PROBE);
	if (path->conn->is_sender) {
		read.wr_id = wr.wr_id;
		read.sg_list = &back;
		read.num_sge = 1;
		read.opcode = IBV_WR_RDMA_READ;
		wr.wr_id = rw_wr_id(path->berth.owner, 0, RW_WR_BODY);
		wr.send_flags = 0;
		wr.next = &read;
	}
	err = ibv_post_send(path->qp.qp, &wr, &bad);
	if (err)
		rw_path_refused(path, err);
}
