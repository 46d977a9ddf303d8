/* The receiver's part in opening a path. */
#include <errno.h>

#include "base/settings.h"
#include "transport/net/receiver.h"
#include "transport/path/keys.h"
#include "transport/path/opening.h"
#include "transport/path/ports.h"

static void refuse(struct rw_path *path, bool hard)
{
	struct rw_message message = { .type = RW_MSG_REFUSED, .trouble = { hard, path->why } };

	rw_local_port_refresh(path->port->index);
	rw_conn_tell(path->conn, path, &message);
	rw_path_retire(path);
}

static int connect_job(struct rw_path *path)
{
	int offer_class = rw_settings.fifo_traffic_class;
	struct rw_qp_route route = {
		.service_level = path->conn->service_level,
		.traffic_class = offer_class < 0 ? path->conn->traffic_class : (uint8_t)offer_class,
		.responder = true,
	};

	return rw_qp_connect(&path->qp, &path->remote, &route, &path->why);
}

static void connected(struct rw_path *path, int err)
{
	struct rw_message message = { .type = RW_MSG_OPENED };
	struct rw_conn *conn = path->conn;

	if (err) {
		refuse(path, false);
		return;
	}

	rw_path_set_state(path, RW_PATH_OPEN);
	rw_conn_lock(conn);
	rw_receiver_replenish(path);
	err = path->fault.err;
	rw_conn_unlock(conn);
	if (err) {
		rw_why_write(&path->why, "%s refuses receives (%s). Check dmesg for NIC errors.",
			     path->port->name, rw_errno_text(err));
		refuse(path, true);
		return;
	}

	message.open.qp = path->qp.address;
	message.open.address = (uintptr_t)conn->pool->scratch.data;
	message.open.key = path->scratch_keys.remote;
	rw_conn_tell(conn, path, &message);
}

static void created(struct rw_path *path, int err)
{
	if (err)
		refuse(path, !path->port->nic->dead);
	else
		rw_path_run_at_risk(path, path->risk, connect_job, connected);
}

/* The sender names an address, as its index may have moved since it heard of it. */
static bool find_gid(struct rw_path *path, const struct rw_message *message)
{
	for (path->gid = 0; path->status.up && path->gid < path->status.gid_count; path->gid++) {
		const struct rw_gid *gid = &path->status.gids[path->gid];

		if (!memcmp(gid->raw, message->open.gid, sizeof(gid->raw)) &&
		    rw_gids_compatible(gid, &message->open.qp.gid))
			return true;
	}
	return false;
}

void rw_on_open(struct rw_conn *conn, const struct rw_message *message)
{
	struct rw_message refusal = { .type = RW_MSG_REFUSED,
				      .path = message->path,
				      .slot = message->slot,
				      .trouble = { true, { RW_NO_MEMORY } } };
	struct rw_path *path;

	if (conn->paths[message->slot] || message->open.port >= rw_port_count())
		return;
	path = rw_path_create(conn, rw_port_at(message->open.port), message->slot, message->path);
	if (!path) {
		rw_conn_tell(conn, NULL, &refusal);
		return;
	}

	path->remote = message->open.qp;
	path->risk = message->open.risk;
	memcpy(path->remote_name, message->open.port_name, sizeof(path->remote_name));
	path->probe_address = message->open.address;
	path->ring_distance = message->open.address - (uintptr_t)conn->ring.data;
	path->wr.wr.rdma.rkey = path->probe_key = message->open.key;
	if (find_gid(path, message)) {
		rw_path_run(path, rw_path_make_qp, created);
	} else {
		rw_why_write(&path->why, "%s is down, or has lost its address", path->port->name);
		refuse(path, false);
	}
}

void rw_on_drop(struct rw_path *path, const struct rw_message *message)
{
	(void)message;
	if (path->state >= RW_PATH_LIVE)
		return;
	rw_local_port_refresh(path->port->index);
	rw_path_retire(path);
}

static void go_live(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;

	rw_path_set_state(path, RW_PATH_LIVE);
	rw_conn_lock(conn);
	if (!conn->receiver.offer_path)
		rw_receiver_set_offer_path(conn, path);
	if (path->fault.happened)
		rw_conn_wake(conn);
	rw_conn_unlock(conn);
}

/* With the pool's lock. False: some open receive may not use the lane. */
static bool collect_keys(const struct rw_path *path, struct rw_early_keys *early)
{
	const struct rw_conn *conn = path->conn;

	early->until = conn->seq;
	for (unsigned slot = 0; slot < RW_RING_SLOTS; slot++) {
		const struct rw_recv *recv = conn->receiver.open[slot];

		if (!recv)
			continue;
		if (!rw_receiver_grants(recv, path->lane - conn->members))
			return false;
		early->granted |= 1U << slot;
		for (unsigned i = 0; i < recv->request.count; i++)
			early->keys[slot][i] = recv->buffers[i].mr->keys[path->lane];
	}
	return true;
}

static void lane_filled(struct rw_path *path, int err)
{
	struct rw_message message;
	struct rw_conn *conn = path->conn;
	bool granted = false;

	memset(&message, 0, sizeof(message));
	message.type = RW_MSG_KEYS;
	message.keys.lane = (uint8_t)(path->lane - conn->members);

	rw_conn_lock(conn);
	if (!err && !conn->abandoned)
		granted = collect_keys(path, &message.keys.early);
	if (granted)
		rw_lane_offer(path);
	rw_conn_unlock(conn);

	if (granted) {
		rw_conn_tell(conn, path, &message);
		go_live(path);
		return;
	}
	if (!err)
		rw_why_write(&path->why,
			     "%s for a receive that may use LL128, as a PCIe host bridge may lie "
			     "between it and the GPU. Set NCCL_PROTO=^LL128, or "
			     "NCCL_RAILWEAVE_BORROW_LL128=1 if this host keeps 128-byte writes in "
			     "order.",
			     path->port->name);
	refuse(path, true);
}

void rw_on_use(struct rw_path *path, const struct rw_message *message)
{
	(void)message;
	if (path->state != RW_PATH_OPEN)
		return;
	if (!rw_lane_borrowed(path)) {
		go_live(path);
		return;
	}

	rw_path_set_state(path, RW_PATH_JOINING);
	if (rw_lane_reserve(path))
		rw_path_run(path, rw_lane_fill, lane_filled);
	else
		refuse(path, false);
}
