#include "transport/recovery/health.h"

#include <errno.h>

#include "control/nic_watch.h"
#include "transport/path/fence.h"
#include "transport/path/window.h"
#include "transport/recovery/grace.h"
#include "transport/recovery/planner.h"
#include "transport/recovery/publish.h"
#include "transport/recovery/record.h"
#include "transport/recovery/report.h"

/* stalled_since is 0 if the sign was an event. */
static RW_LOOP_LOCKED void suspect(struct rw_path *path, uint64_t stalled_since)
{
	struct rw_conn *conn = path->conn;

	path->notes->health.stalled_since = stalled_since;
	path->notes->health.timeout_when_suspected = path->notes->watch.progress_at
							     ? path->notes->watch.timeout
							     : rw_stall_timeout(conn);
	rw_pool_lock(conn->pool);
	rw_conn_drain_cqs(conn);
	path->notes->health.progress_when_suspected = rw_window_progress(path);
	rw_pool_unlock(conn->pool);
	rw_path_raise(path, RW_EV_SUSPECT);
}

/* Port events. */

/* What happened to one port, local or else remote. */
struct change {
	const struct rw_port *port;
	unsigned remote;
	const struct rw_port_status *old;
	const struct rw_port_status *new;
	struct rw_why loss;
};

static bool concerns(const struct change *change, const struct rw_port_pair *pair)
{
	return change->port ? pair->port == change->port : pair->remote == change->remote;
}

static bool is_loss(const struct change *change, const struct rw_gid *local,
		    const struct rw_gid *remote)
{
	return rw_change_invalidates_qp(change->old, change->new, change->port ? local : remote);
}

/* An attempt from before the change is worthless, but the peer may use one that is joining. */
static RW_LOOP_LOCKED void unsettle_path(struct rw_path *path, const struct change *change)
{
	bool lost =
		is_loss(change, &path->ends.status.gids[path->spec.gid], &path->ends.remote.gid);

	if (rw_path_in(path, RW_PATHS_UNCHOSEN) && (lost || path->notes->pair->state != RW_PAIR_UP))
		rw_path_raise(path, RW_EV_DROP);
	else if (rw_path_in(path, RW_PATHS_JOINING))
		path->notes->health.port_lost |= lost;
	else if (rw_path_in(path, lost ? RW_PATHS_CARRYING : RW_PATH_SUSPECT))
		suspect(path, 0);
}

static RW_LOOP_LOCKED void port_changed(struct rw_peer *peer, const struct change *change)
{
	for (unsigned i = 0; i < rw_port_count() * peer->port_count; i++) {
		struct rw_port_pair *pair = peer->pairs[i];
		bool lost;

		if (!pair || !concerns(change, pair))
			continue;
		lost = is_loss(change, &pair->local_gid, &pair->remote_gid);
		if (lost)
			rw_port_pair_failed(pair, rw_now(), RW_SIGN_EVENT, &change->loss);
		if (pair->outage_since)
			rw_record_ports_changed(pair, lost);
		if (rw_port_pair_ports_up(pair))
			rw_port_pair_revive(pair);
	}

	rw_list_for_each(node, &peer->conns) {
		struct rw_conn *conn = rw_conn_of_peer_node(node);

		if (!rw_conn_sends(conn) || !conn->terms.recovery)
			continue;
		rw_for_each_path(path, conn)
			if (concerns(change, path->notes->pair))
				unsettle_path(path, change);
	}
	rw_wake_senders(peer);
}

void rw_health_port_read(struct rw_port *port, const struct rw_port_status *old)
{
	struct change change = { .port = port, .old = old, .new = rw_local_status(port->index) };

	rw_publish_ports();
	rw_record_port_read(port);
	if (!rw_status_differs(old, change.new) && !port->nic->dead)
		return;
	rw_describe_port_loss(&change.loss, "local", port->name, change.new->up, port->nic->dead);

	/* On a port that is down a loopback may yet work, and a new one would do no better. */
	if (change.new->up)
		rw_pools_restart_loopbacks(port);
	rw_list_for_each(node, &rw_peers) {
		struct rw_peer *peer = rw_container_of(node, struct rw_peer, node);

		if (rw_list_empty(&peer->conns))
			continue;
		rw_peer_announce(peer, port);
		port_changed(peer, &change);
		rw_link_route_changed(peer->link);
	}
}

void rw_health_remote_port_read(struct rw_peer *peer, unsigned index,
				const struct rw_port_status *old)
{
	const struct rw_remote_port *port = &peer->ports[index];
	struct change change = { .remote = index, .old = old, .new = &port->status };

	if (!old->gid_count || !rw_status_differs(old, &port->status))
		return;
	rw_describe_port_loss(&change.loss, "remote", port->name, port->status.up, port->dead);
	port_changed(peer, &change);
}

void rw_health_died(const struct rw_port *port, const struct ibv_cq *cq)
{
	unsigned cursor = 0;

	for (struct rw_conn *conn; (conn = rw_table_next(&rw_conns, &cursor));) {
		rw_pool_lock(conn->pool);
		rw_for_each_path(path, conn) {
			if (rw_path_in(path, RW_PATHS_UNCONNECTED) ||
			    (path->spec.port != port && path->queue.cq->cq != cq))
				continue;
			if (cq)
				rw_cq_mark_broken(path->queue.cq);
			rw_window_refused(path, -EIO);
		}
		rw_pool_unlock(conn->pool);
	}
}

void rw_health_revived(struct rw_port *port)
{
	rw_list_for_each(node, &rw_peers) {
		struct rw_peer *peer = rw_container_of(node, struct rw_peer, node);

		rw_lifelines_drop_on(peer, port);
		rw_peer_announce(peer, port);
	}
}

/* Stalls. */

void rw_health_progress(struct rw_conn *conn, uint64_t gap)
{
	if (gap < rw_stall_timeout(conn) / 2 + RW_TICK / 4)
		conn->notes->raised_timeout -= conn->notes->raised_timeout / 16;
}

/* If the stall was only a slow link, the next chunk will stall too, unless it is given longer. */
static RW_LOOP_LOCKED void raise_timeout(const struct rw_path *path)
{
	uint64_t *timeout = &path->conn->notes->raised_timeout;
	uint64_t twice = 2 * path->notes->health.timeout_when_suspected;

	if (path->notes->health.stalled_since && !path->notes->health.failed)
		*timeout = RW_MAX(*timeout, RW_MIN(twice, rw_grace() / 4));
}

void rw_health_fenced(struct rw_path *path, enum rw_path_state from)
{
	const bool troubled = from == RW_PATH_SUSPECT || path->notes->health.failed;

	if (troubled && rw_conn_sends(path->conn))
		path->blame = (uint8_t)rw_path_blame(path);
	if (troubled || path->blame == RW_BLAME_PEER) /* the receiver may have seen nothing */
		rw_publish_count(path, RW_TOTAL_FAILOVERS);
	raise_timeout(path);
}

/* At the sender. False: a chunk was lost after the grace period, and the connection has failed. */
static RW_LOOP_LOCKED bool note_loss(struct rw_path *path)
{
	const struct rw_chunk *chunk;
	uint32_t length;

	rw_pool_lock(path->conn->pool);
	chunk = rw_window_oldest(path);
	length = rw_window_oldest_length(path);
	rw_pool_unlock(path->conn->pool);

	rw_port_pair_lost_chunk(path->notes->pair, length);
	return !chunk || rw_grace_allows_retry(path->conn, path);
}

/* Idle paths may be dead too, and chunks or offers would otherwise try each in turn. */
static RW_LOOP_LOCKED void probe_active_paths(struct rw_conn *conn)
{
	rw_pool_lock(conn->pool);
	rw_for_each_path(path, conn)
		if (rw_path_in(path, RW_PATH_ACTIVE) && rw_window_is_empty(path))
			rw_window_probe(path, 0);
	rw_pool_unlock(conn->pool);
}

void rw_health_stalled(struct rw_path *path, uint64_t now)
{
	uint64_t since = path->notes->watch.progress_at;
	bool sends = rw_conn_sends(path->conn);
	struct rw_why why;

	if (!rw_path_in(path, RW_PATH_SUSPECT))
		rw_publish_count(path, RW_TOTAL_STALLS);
	else if (sends || now < path->notes->health.complain_at)
		return;

	rw_nic_watch_refresh(path->spec.port);
	rw_describe_stall(&why, path, now - since);
	suspect(path, since);
	if (sends) {
		rw_port_pair_failed(path->notes->pair, since, RW_SIGN_STALL, &why);
		probe_active_paths(path->conn);
		note_loss(path);
	} else {
		rw_fence_complain(path, false, &why);
		path->notes->health.complain_at = now + 2 * (now - since);
	}
}

/* Faults. */

/* At the sender, which has had that status itself or has been told of it. */
static RW_LOOP_LOCKED void deny_after_access_error(const struct rw_path *path,
						   enum ibv_wc_status status, bool own)
{
	bool here = own != (status >= IBV_WC_REM_INV_REQ_ERR);
	bool local = rw_path_borrows(path) && (here || !rw_path_peer_borrows(path));
	struct rw_why why;

	if (rw_status_is_outage(status) || !path->spec.borrows)
		return;
	rw_why_write(&why, "%s: %.400s.", local ? path->spec.port->name : path->ends.remote_name,
		     path->why.text);
	rw_plan_denied(path, local, &why);
}

/* At the sender; path->why says how. */
static RW_LOOP_LOCKED void qp_failed(struct rw_path *path)
{
	uint64_t since = path->notes->watch.progress_at;

	rw_port_pair_failed(path->notes->pair, since ? since : rw_now(), RW_SIGN_FAULT, &path->why);
	if (note_loss(path))
		rw_path_raise(path, RW_EV_ERROR);
}

void rw_health_complaint(struct rw_path *path, const struct rw_message *message)
{
	struct rw_conn *conn = path->conn;
	bool hard = message->trouble.hard;
	uint64_t since = RW_MAX(rw_now() - rw_stall_timeout(conn), path->entered_at);
	struct rw_why why;

	if (!rw_grace_allows_retry(conn, NULL) || (rw_path_in(path, RW_PATH_SUSPECT) && !hard))
		return;
	rw_why_write(&why, "the receiver reports: %s", message->trouble.why.text);
	suspect(path, hard ? 0 : since);
	probe_active_paths(conn);
	if (!hard) {
		rw_port_pair_failed(path->notes->pair, since, RW_SIGN_STALL, &why);
		return;
	}

	/* An access error fails both QPs, and only the sender's says so. */
	rw_health_check(conn);
	if (rw_conn_in(conn, RW_CONNS_RUNNING) && rw_path_in(path, RW_PATHS_CARRYING)) {
		path->why = why;
		deny_after_access_error(path, message->trouble.cause.detail, false);
		qp_failed(path);
	}
}

/* A path that is joining, or READY at the receiver, waits: the other end will use it or drop it. */
static RW_LOOP_LOCKED void check_fault(struct rw_path *path, const struct rw_fault *fault)
{
	struct rw_conn *conn = path->conn;
	bool outage = rw_path_may_recover(path, fault->status), sends = rw_conn_sends(conn);
	bool unchosen = rw_path_in(path, RW_PATHS_UNCHOSEN);
	struct rw_why why;

	if (rw_path_in(path, RW_PATHS_JOINING) || (unchosen && !sends) ||
	    (outage && rw_path_in(path, RW_PATH_FAILED | RW_PATHS_FENCED)))
		return;

	rw_describe_fault(&why, path, fault);
	path->notes->health.failed = true;
	if (!unchosen && (!outage || !conn->terms.recovery)) {
		rw_fail_by_fault(path, fault, &why);
		return;
	}
	path->why = why;
	path->cause = (struct rw_cause){ RW_CAUSE_QP_ERROR, (uint8_t)fault->status, false };
	if (unchosen) {
		rw_path_raise(path, RW_EV_FAILED);
	} else if (sends) {
		deny_after_access_error(path, fault->status, true);
		qp_failed(path);
	} else {
		rw_grace_tell_of_offers(conn);
		rw_path_raise(path, RW_EV_ERROR);
	}
}

static RW_LOOP_LOCKED void clear_suspicion(struct rw_path *path)
{
	struct rw_port_pair *pair = path->notes->pair;

	/* With the link silent, what is known of the far port may be old. */
	if (pair && !rw_port_pair_ports_up(pair) &&
	    !(rw_local_status(pair->port->index)->up && rw_link_silent_since(pair->peer->link)))
		return;
	raise_timeout(path);
	path->notes->health.stalled_since = 0;
	rw_path_raise(path, RW_EV_PROGRESS);
	if (pair)
		rw_port_pair_proved(path);
}

static RW_LOOP_LOCKED void check_path(struct rw_path *path)
{
	struct rw_fault fault;
	uint32_t progress;

	rw_pool_lock(path->conn->pool);
	if (path->queue.cq->broken)
		rw_window_refused(path, -EIO);
	fault = path->window.fault;
	progress = rw_window_progress(path);
	rw_pool_unlock(path->conn->pool);

	if (fault.happened) {
		check_fault(path, &fault);
	} else if (path->notes->health.port_lost && rw_path_in(path, RW_PATHS_CARRYING)) {
		path->notes->health.port_lost = false;
		suspect(path, 0);
	} else if (rw_path_in(path, RW_PATH_SUSPECT) &&
		   progress != path->notes->health.progress_when_suspected) {
		clear_suspicion(path);
	}
}

void rw_health_check(struct rw_conn *conn)
{
	rw_for_each_path(path, conn)
		if (rw_conn_in(conn, RW_CONNS_RUNNING) && !rw_path_in(path, RW_PATHS_UNCONNECTED))
			check_path(path);
}
