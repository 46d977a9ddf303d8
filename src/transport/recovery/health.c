#include "transport/recovery/health.h"

#include <errno.h>

#include "base/clock.h"
#include "transport/net/deliver.h"
#include "transport/path/ending.h"
#include "transport/path/fence.h"
#include "transport/path/opening.h"
#include "transport/path/ports.h"
#include "transport/queue/completion.h"
#include "transport/recovery/grace.h"
#include "transport/recovery/planner.h"
#include "transport/recovery/publish.h"
#include "transport/recovery/report.h"

static bool same_gid(const struct rw_gid *a, const struct rw_gid *b)
{
	return a->index == b->index && !memcmp(a->raw, b->raw, sizeof(a->raw));
}

static bool holds_gid(const struct rw_port_status *status, const struct rw_gid *gid)
{
	for (unsigned i = 0; i < status->gid_count; i++)
		if (same_gid(&status->gids[i], gid))
			return true;
	return false;
}

/* What happened to one port, local or else remote. */
struct change {
	const struct rw_port *port;
	unsigned remote;
	const struct rw_port_status *old;
	const struct rw_port_status *new;
	struct rw_why loss;
};

/* Whether a queue pair made with the old state and that address has lost its footing. */
static bool invalidates_qp(const struct rw_port_status *old, const struct rw_port_status *new,
			   const struct rw_gid *gid)
{
	return old->up && (!new->up || old->lid != new->lid || old->pkey != new->pkey ||
			   old->pkey_index != new->pkey_index || old->mtu > new->mtu ||
			   (holds_gid(old, gid) && !holds_gid(new, gid)));
}

bool rw_status_differs(const struct rw_port_status *a, const struct rw_port_status *b)
{
	for (unsigned i = 0; i < RW_MAX_GIDS; i++)
		if (invalidates_qp(a, b, &a->gids[i]) || invalidates_qp(b, a, &b->gids[i]))
			return true;
	return a->speed != b->speed;
}

static void suspect(struct rw_path *path, bool stalled)
{
	struct rw_conn *conn = path->conn;

	rw_conn_lock(conn);
	rw_poll_conn_all(conn);
	path->suspect = true;
	path->stalled = stalled;

	path->stall_timeout_when_suspected = conn->stall_timeout;
	path->progress_when_suspected = rw_path_progress(path);
	conn->unsettled = true;
	rw_conn_paths_changed(conn);
	if (conn->busy)
		rw_conn_wake(conn);
	rw_conn_unlock(conn);
}

static bool concerns(const struct change *change, const struct rw_port_pair *pair)
{
	return change->port ? pair->port == change->port : pair->remote == change->remote;
}

static bool is_loss(const struct change *change, const struct rw_gid *local,
		    const struct rw_gid *remote)
{
	return invalidates_qp(change->old, change->new, change->port ? local : remote);
}

/* An attempt that began before the change is worthless. */
static void unsettle_paths(struct rw_conn *conn, const struct change *change)
{
	rw_for_each_path(path, conn) {
		bool lost = is_loss(change, &path->status.gids[path->gid], &path->remote.gid);

		if (!concerns(change, path->pair) || path->state > RW_PATH_LIVE)
			continue;
		if (path->state < RW_PATH_JOINING && (lost || !path->pair->proven))
			rw_trial_drop(path);
		else if (path->state >= RW_PATH_JOINING && (lost || path->suspect))
			suspect(path, false);
	}
}

static void port_changed(struct rw_peer *peer, const struct change *change)
{
	for (unsigned i = 0; i < rw_port_count() * peer->port_count; i++) {
		struct rw_port_pair *pair = peer->pairs[i];

		if (!pair || !concerns(change, pair))
			continue;
		if (is_loss(change, &pair->local_gid, &pair->remote_gid))
			rw_port_pair_failed(pair, rw_now(), RW_CAUSE_EVENT, &change->loss);
		if (rw_port_pair_ports_up(pair))
			rw_port_pair_revive(pair);
	}

	rw_list_for_each(node, &peer->conns) {
		struct rw_conn *conn = rw_conn_of_peer_node(node);

		if (conn->is_sender && conn->recovery && !conn->ending)
			unsettle_paths(conn, change);
	}
	rw_peer_wake(peer);
}

void rw_local_port_changed(struct rw_port *port, const struct rw_port_status *old)
{
	struct change change = { .port = port, .old = old, .new = rw_local_status(port->index) };

	rw_describe_port_loss(&change.loss, "local", port->name, change.new->up, port->nic->dead);
	rw_loopbacks_restart(port);
	rw_list_for_each(node, &rw_peers) {
		struct rw_peer *peer = rw_container_of(node, struct rw_peer, node);

		if (rw_list_empty(&peer->conns))
			continue;
		rw_link_doubt(peer->link);
		rw_peer_announce(peer, port);
		port_changed(peer, &change);
	}
}

void rw_remote_port_changed(struct rw_peer *peer, unsigned index, const struct rw_port_status *old)
{
	const struct rw_remote_port *port = &peer->ports[index];
	struct change change = { .remote = index, .old = old, .new = &port->status };

	if (!old->gid_count || !rw_status_differs(old, &port->status))
		return;
	rw_describe_port_loss(&change.loss, "remote", port->name, port->status.up, port->dead);
	port_changed(peer, &change);
}

/* Gives a fault to each open path on that port, or that completion queue. */
static void break_paths(const struct rw_port *port, const struct ibv_cq *cq)
{
	unsigned cursor = 0;

	for (struct rw_conn *conn; (conn = rw_table_next(&rw_conns, &cursor));) {
		rw_conn_lock(conn);
		rw_for_each_path(path, conn) {
			if (path->state == RW_PATH_OPENING ||
			    (path->port != port && path->berth.cq->cq != cq))
				continue;
			if (cq)
				path->berth.cq->broken = true;
			rw_path_refused(path, EIO);
		}
		rw_conn_unlock(conn);
	}
}

void rw_local_port_died(struct rw_port *port)
{
	break_paths(port, NULL);
}

void rw_cq_died(const struct ibv_cq *cq)
{
	if (cq)
		break_paths(NULL, cq);
}

static uint64_t trouble_began(const struct rw_path *path)
{
	return path->progress_at ? path->progress_at : rw_now();
}

static void tell_sender(struct rw_path *path, bool failed, const struct rw_why *why)
{
	struct rw_message message = { .type = RW_MSG_SUSPECT, .trouble = { failed, *why } };

	rw_local_port_refresh(path->port->index);
	rw_link_doubt(path->conn->peer->link);
	rw_conn_tell(path->conn, path, &message);
}

uint64_t rw_stall_timeout(const struct rw_path *path)
{
	return path->conn->stall_timeout;
}

static bool has_chunks_in_flight(struct rw_path *path)
{
	bool any;

	rw_conn_lock(path->conn);
	any = path->posted != path->completed;
	rw_conn_unlock(path->conn);
	return any;
}

void rw_path_stalled(struct rw_path *path, uint64_t now)
{
	struct rw_why why;

	if (path->suspect && (path->conn->is_sender || now < path->complain_at))
		return;
	if (!path->suspect)
		rw_publish_count(path, RW_TOTAL_STALLS);
	rw_describe_stall(&why, path, now - path->progress_at);
	suspect(path, true);
	if (path->conn->is_sender) {
		rw_port_pair_failed(path->pair, path->progress_at, RW_CAUSE_STALL, &why);
		if (has_chunks_in_flight(path))
			rw_grace_allows_retry(path->conn);
		return;
	}
	tell_sender(path, false, &why);
	path->complain_at = now + 2 * (now - path->progress_at);
}

static void sender_path_failed(struct rw_path *path, const struct rw_why *why)
{
	if (path->state == RW_PATH_OPEN) {
		rw_trial_failed(path, why);
		return;
	}
	rw_port_pair_failed(path->pair, trouble_began(path), RW_CAUSE_FAULT, why);
	if (!has_chunks_in_flight(path) || rw_grace_allows_retry(path->conn))
		rw_fence(path);
}

/* An idle sender would not notice that they are dead too, and the receiver would try each in turn.
 */
static void probe_healthy_paths(struct rw_conn *conn)
{
	rw_conn_lock(conn);
	rw_for_each_path(path, conn)
		if (rw_path_healthy(path) && path->posted == path->completed)
			rw_path_probe(path, 0);
	rw_conn_unlock(conn);
}

void rw_on_suspect(struct rw_path *path, const struct rw_message *message)
{
	struct rw_conn *conn = path->conn;
	struct rw_why why;

	if (path->state != RW_PATH_LIVE)
		return;

	if (!rw_grace_allows_retry(conn) || (path->suspect && !message->trouble.hard))
		return;
	rw_why_write(&why, "the receiver reports: %s", message->trouble.why.text);
	suspect(path, !message->trouble.hard);

	probe_healthy_paths(conn);
	if (!message->trouble.hard) {
		uint64_t age =
			rw_now() - path->waiting_since; /* the stall is no older than the path */

		rw_port_pair_failed(path->pair, rw_now() - RW_MIN(conn->stall_timeout, age),
				    RW_CAUSE_STALL, &why);
		return;
	}

	/* An access error fails both queue pairs, and only the sender's says so. */
	rw_check_paths(conn);
	if (!conn->ending && path->state == RW_PATH_LIVE)
		sender_path_failed(path, &why);
}

static void check_fault(struct rw_path *path, const struct rw_fault *fault)
{
	struct rw_conn *conn = path->conn;
	bool outage = rw_status_is_outage(fault->status);
	struct rw_why why;

	if (outage && (path->failed || path->state > RW_PATH_LIVE))
		return;
	if (path->state == RW_PATH_JOINING || (path->state == RW_PATH_OPEN && !conn->is_sender))
		return; /* the other end is about to use it or drop it */

	rw_describe_fault(&why, path, fault);
	path->failed = true;
	if (path->state >= RW_PATH_LIVE && (!outage || !conn->recovery))
		rw_fail_by_fault(path, fault, &why);
	else if (conn->is_sender)
		sender_path_failed(path, &why);
	else
		tell_sender(path, true, &why);
}

/* With the pool's lock. */
static bool clear_suspicion(struct rw_path *path)
{
	if (!path->suspect || path->state != RW_PATH_LIVE || path->fault.happened ||
	    rw_path_progress(path) == path->progress_when_suspected ||
	    (path->pair && !rw_port_pair_ports_up(path->pair)))
		return false;
	path->suspect = false;
	path->stalled = false;
	rw_conn_paths_changed(path->conn);
	return true;
}

void rw_check_paths(struct rw_conn *conn)
{
	rw_for_each_path(path, conn) {
		struct rw_fault fault;
		bool acquitted;

		if (conn->ending)
			return;
		if (path->state == RW_PATH_OPENING)
			continue;

		rw_conn_lock(conn);
		if (path->berth.cq->broken)
			rw_path_refused(path, EIO);
		fault = path->fault;
		acquitted = clear_suspicion(path);
		rw_conn_unlock(conn);

		if (acquitted && path->pair)
			rw_port_pair_proved(path);
		if (fault.happened)
			check_fault(path, &fault);
	}
}
