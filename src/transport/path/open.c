#include "transport/path/open.h"

#include <string.h>

#include "base/random.h"
#include "transport/path/keys.h"
#include "transport/path/peer.h"
#include "transport/path/ports.h"
#include "transport/path/window.h"

#define FLOW_LABEL_MASK 0xfffffU
#define DEFAULT_SPEED 10000

_Static_assert(RW_LONG_CHUNK <= RW_LONG_SCRATCH_BYTES,
	       "a probe can be as long as any chunk that is sent again");

/* One that NCCL's own transport would have needed too. */
static bool is_first(const struct rw_path *path)
{
	return rw_conn_in(path->conn, RW_CONNS_NEW) && !path->spec.borrows;
}

/* Slow. The NIC may have died, and its event not have been read yet. */
static enum rw_path_event no_resources(struct rw_path *path, int err, unsigned loans_returned)
{
	path->cause = (struct rw_cause){ RW_CAUSE_NO_RESOURCES, (uint8_t)abs(err), false };
	if (is_first(path) && err == -ENOMEM && rw_loans_recall(loans_returned))
		return RW_EV_FAILED;
	return rw_nic_responds(path->spec.port->nic) ? RW_EV_NO_RESOURCES : RW_EV_FAILED;
}

/* Both ends'. */

static int use_scratch(struct rw_path *path, const struct rw_block *scratch)
{
	struct rw_keys keys;
	int err = rw_block_keys(scratch, path->spec.port, &keys, &path->why);

	if (err)
		return err;
	path->ends.probe.local = (uintptr_t)scratch->data;
	path->ends.probe.lkey = keys.local;
	path->ends.probe.length = (uint32_t)scratch->size;
	path->ends.scratch_rkey = keys.remote;
	return 0;
}

/* A short probe is better than no path, so the long scratch may be missing. */
static int find_scratch(struct rw_path *path)
{
	struct rw_pool *pool = path->conn->pool;
	const struct rw_block *scratch =
		path->spec.probe_bytes > RW_SCRATCH_BYTES ? rw_pool_long_scratch(pool) : NULL;

	return scratch && !use_scratch(path, scratch) ? 0 : use_scratch(path, &pool->scratch);
}

static int make_extents(struct rw_path *path)
{
	struct rw_path_ends *ends = &path->ends;

	if (rw_block_alloc(path->conn->pool->slab, RW_RECV_DEPTH * sizeof(struct rw_extent),
			   &ends->extents))
		return rw_explain(&path->why, -ENOMEM, RW_NO_MEMORY);
	return rw_block_keys(&ends->extents, path->spec.port, &ends->extent_keys, &path->why);
}

enum rw_path_event rw_open_create_qp(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	struct rw_port *port = path->spec.port;
	bool sends = rw_conn_sends(conn);
	struct rw_qp_spec spec = {
		.send_depth = RW_SEND_DEPTH,
		.recv_depth = sends ? 0 : RW_RECV_DEPTH,
		.status = &path->ends.status,
		.gid = &path->ends.status.gids[path->spec.gid],
		.remote_read = !sends,
	};
	unsigned mark = rw_loans_returned();
	int err = rw_block_keys(&conn->ring.block, port, &path->ends.ring_keys, &path->why);

	path->queue.completed = rw_window_completed;
	if (!err)
		err = find_scratch(path);
	if (!err && rw_window_has_extents(path))
		err = make_extents(path);
	if (!err)
		err = rw_queue_create(conn->pool, port, &spec, &path->queue, &path->why);
	return err ? no_resources(path, err, mark) : RW_EV_DONE;
}

static enum rw_path_event open_window(struct rw_path *path)
{
	int err;

	rw_pool_lock(path->conn->pool);
	rw_window_open(path);
	if (rw_conn_sends(path->conn))
		rw_schedule_add(path);
	err = path->window.fault.err;
	rw_pool_unlock(path->conn->pool);
	if (!err)
		return RW_EV_DONE;
	rw_why_write(&path->why, "%s refuses receives (%s). Check dmesg for NIC errors.",
		     path->spec.port->name, rw_errno_text(err));
	return no_resources(path, err, rw_loans_returned());
}

enum rw_path_event rw_open_connect_qp(struct rw_path *path)
{
	const struct rw_conn_terms *terms = &path->conn->terms;
	struct rw_qp_route route = { terms->service_level, terms->traffic_class, 0,
				     .responder = !rw_conn_sends(path->conn) };

	if (route.responder && rw_settings.fifo_traffic_class >= 0)
		route.traffic_class = (uint8_t)rw_settings.fifo_traffic_class;
	if (!route.responder && rw_settings.redraw)
		route.flow_label = (uint32_t)rw_random() & FLOW_LABEL_MASK;
	if (rw_qp_connect(&path->queue.qp, &path->ends.remote, &route, &path->why))
		return RW_EV_FAILED;
	return open_window(path);
}

/* Buffers are registered on a borrowed port only now that it is known to be of use. */
enum rw_path_event rw_open_reserve_keys(struct rw_path *path)
{
	if (!rw_path_borrows(path))
		return RW_EV_DONE;
	return rw_keys_reserve(path) ? rw_open_await_keys(path) : RW_EV_FAILED;
}

enum rw_path_event rw_open_await_keys(struct rw_path *path)
{
	enum rw_loan_state state = rw_keys_check(path);

	if (state == RW_LOAN_WANTED)
		return RW_EV_NONE;
	return state == RW_LOAN_READY ? RW_EV_DONE : RW_EV_DENIED;
}

/* The sender's. */

void rw_open_aim(struct rw_path *path)
{
	const struct rw_remote_port *remote = &path->conn->peer->ports[path->spec.remote_port];
	struct rw_path_ends *ends = &path->ends;

	ends->opened_at = rw_now();
	ends->status = *rw_local_status(path->spec.port->index);
	ends->remote.gid = remote->status.gids[path->spec.remote_gid];
	memcpy(ends->remote_name, remote->name, sizeof(ends->remote_name));
	ends->speed = RW_MIN(ends->status.speed, remote->status.speed);
	ends->bonded = path->spec.port->bond_members > 1 || remote->bond_members > 1;
	if (!ends->speed)
		ends->speed = DEFAULT_SPEED;
}

enum rw_path_event rw_open_announce(struct rw_path *path)
{
	struct rw_message message = { .type = RW_MSG_OPEN };

	message.open.qp = path->queue.qp.address;
	message.open.connecting = (uint8_t)path->spec.connecting;
	message.open.address = (uintptr_t)path->conn->ring.block.data;
	message.open.key = path->ends.ring_keys.remote;
	message.open.probe_bytes = RW_MIN(path->spec.probe_bytes, path->ends.probe.length);
	message.open.port = path->spec.remote_port;
	message.open.borrows = path->spec.borrows;
	message.open.optional = path->spec.optional;
	message.open.from_port = (uint8_t)path->spec.port->index;
	memcpy(message.open.gid, path->ends.remote.gid.raw, sizeof(message.open.gid));
	memcpy(message.open.port_name, path->spec.port->name, sizeof(message.open.port_name));
	rw_conn_tell(path->conn, path, &message);
	return RW_EV_NONE;
}

void rw_open_take_opened(struct rw_path *path, const struct rw_message *opened)
{
	struct rw_span *probe = &path->ends.probe;

	path->ends.remote = opened->open.qp;
	path->ends.remote_lists = opened->open.lists;
	path->ends.remote_lists_key = opened->open.lists_key;
	path->ends.remote_extents = opened->open.extents;
	path->ends.remote_extents_key = opened->open.extents_key;
	probe->remote = opened->open.address;
	probe->rkey = opened->open.key;
	probe->length = RW_MIN(probe->length, RW_MAX(opened->open.probe_bytes, RW_SCRATCH_BYTES));
}

static uint32_t probe_bytes(const struct rw_path *path)
{
	uint32_t mtu = 128U << RW_MIN(path->queue.qp.address.mtu, path->ends.remote.mtu);

	return RW_MIN(RW_MAX(path->spec.probe_bytes, mtu), path->ends.probe.length);
}

enum rw_path_event rw_open_probe(struct rw_path *path)
{

	path->ends.probed_at = path->entered_at;
	rw_pool_lock(path->conn->pool);
	rw_window_probe(path, probe_bytes(path));
	rw_pool_unlock(path->conn->pool);
	return RW_EV_NONE;
}

/* A probe that fails gives the path a fault, which recovery sees to. */
enum rw_path_event rw_open_await_probe(struct rw_path *path)
{
	uint64_t waited = rw_now() - path->entered_at;
	bool answered;

	rw_pool_lock(path->conn->pool);
	rw_cq_drain(path->conn->pool, path->queue.cq);
	answered = path->window.probes_answered;
	rw_pool_unlock(path->conn->pool);

	if (answered)
		return RW_EV_DONE;
	if (waited < path->spec.probe_time)
		return RW_EV_NONE;
	rw_why_write(&path->why, "a full-size probe on QP %u got no answer in %.1f s (%u bytes)",
		     path->queue.qp.address.qpn, rw_seconds(waited), probe_bytes(path));
	return RW_EV_FAILED;
}

enum rw_path_event rw_open_send_use(struct rw_path *path)
{
	if (rw_path_peer_borrows(path) && !rw_keys_expect_early(path)) {
		rw_why_write(&path->why, RW_NO_MEMORY);
		return RW_EV_FAILED;
	}
	rw_path_tell(path, RW_MSG_USE);
	return rw_path_peer_borrows(path) ? RW_EV_NONE : RW_EV_DONE;
}

void rw_open_send_drop(struct rw_path *path)
{
	rw_path_tell(path, RW_MSG_DROP);
}

/* A first path that lacks a resource will not get it by waiting. A spare's lack is no matter. */
void rw_open_fail_if_first(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;

	if (is_first(path) && !path->spec.port->nic->dead &&
	    !conn->peer->ports[path->spec.remote_port].dead)
		rw_conn_fail(conn, NCCL_SYSTEM_ERROR, path->cause, "cannot connect %s to %s: %s",
			     path->spec.port->name, path->ends.remote_name, path->why.text);
}

void rw_open_take_refusal(struct rw_path *path, const struct rw_message *refused)
{
	rw_why_write(&path->why, "at the receiver, %s", refused->trouble.why.text);
	path->cause = refused->trouble.cause;
	path->cause.at_peer = true;
}

void rw_open_take_denial(struct rw_path *path, const struct rw_message *refused)
{
	path->why = refused->trouble.why;
}

/* The receiver's. */

/* The sender names an address, as its index may have moved since the sender heard of it. */
void rw_open_take_request(struct rw_path *path, const struct rw_message *open)
{
	struct rw_path_ends *ends = &path->ends;
	struct rw_path_spec *spec = &path->spec;

	ends->opened_at = rw_now();
	ends->status = *rw_local_status(spec->port->index);
	ends->remote = open->open.qp;
	ends->probe.remote = open->open.address;
	ends->probe.rkey = open->open.key;
	memcpy(ends->remote_name, open->open.port_name, sizeof(ends->remote_name));
	spec->borrows = open->open.borrows;
	spec->optional = open->open.optional;
	spec->remote_port = open->open.from_port;
	spec->connecting = open->open.connecting;
	spec->probe_bytes = open->open.probe_bytes;

	for (spec->gid = 0; spec->gid < ends->status.gid_count; spec->gid++) {
		const struct rw_gid *gid = &ends->status.gids[spec->gid];

		if (!memcmp(gid->raw, open->open.gid, sizeof(gid->raw)) &&
		    rw_gids_compatible(gid, &open->open.qp.gid))
			break;
	}
}

enum rw_path_event rw_open_check_port(struct rw_path *path)
{
	if (rw_path_borrows(path) && rw_lane_is_stuck(rw_nic_lane(path->spec.port))) {
		rw_why_write(&path->why, "%s does not answer commands", path->spec.port->name);
		return RW_EV_FAILED;
	}
	if (path->ends.status.up && path->spec.gid < path->ends.status.gid_count)
		return RW_EV_NONE;
	rw_why_write(&path->why, "%s is down, or has lost its address", path->spec.port->name);
	return RW_EV_FAILED;
}

enum rw_path_event rw_open_answer(struct rw_path *path)
{
	struct rw_message message = { .type = RW_MSG_OPENED };

	message.open.qp = path->queue.qp.address;
	message.open.address = path->ends.probe.local;
	message.open.key = path->ends.scratch_rkey;
	message.open.probe_bytes = path->ends.probe.length;
	message.open.lists = (uintptr_t)path->conn->ring.lists;
	message.open.lists_key = path->ends.ring_keys.remote;
	message.open.extents = (uintptr_t)path->ends.extents.data;
	message.open.extents_key = path->ends.extent_keys.remote;
	rw_conn_tell(path->conn, path, &message);
	return RW_EV_NONE;
}

enum rw_path_event rw_open_send_keys(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	struct rw_message message;

	if (!rw_path_borrows(path))
		return RW_EV_DONE;
	memset(&message, 0, sizeof(message));
	message.type = RW_MSG_KEYS;
	message.keys.borrowed_slot = (uint8_t)(path->keys.local - conn->members);

	rw_pool_lock(conn->pool);
	conn->ops->grant_keys(path, &message.keys.early);
	rw_pool_unlock(conn->pool);
	rw_conn_tell(conn, path, &message);
	return RW_EV_DONE;
}

/* A port can change with no event. */
void rw_open_doubt_port(struct rw_path *path)
{
	rw_local_port_refresh(path->spec.port->index);
}

static RW_LOOP_LOCKED void refuse(struct rw_path *path, bool hard)
{
	struct rw_message message = { .type = RW_MSG_REFUSED,
				      .trouble = { hard, path->cause, path->why } };

	rw_open_doubt_port(path);
	rw_conn_tell(path->conn, path, &message);
}

void rw_open_refuse(struct rw_path *path)
{
	refuse(path, false);
}

void rw_open_refuse_hard(struct rw_path *path)
{
	refuse(path, true);
}
