#include "transport/recovery/recovery.h"

#include "control/nic_watch.h"
#include "transport/path/observer.h"
#include "transport/recovery/drain.h"
#include "transport/recovery/entries.h"
#include "transport/recovery/grace.h"
#include "transport/recovery/health.h"
#include "transport/recovery/loss.h"
#include "transport/recovery/lossy.h"
#include "transport/recovery/planner.h"
#include "transport/recovery/publish.h"
#include "transport/recovery/rail.h"
#include "transport/recovery/record.h"
#include "transport/recovery/report.h"
#include "transport/recovery/summary.h"
#include "transport/recovery/watchdog.h"

static RW_LOOP_LOCKED void conn_changed(struct rw_conn *conn)
{
	rw_for_each_path(path, conn)
		rw_publish_carrying(path);
	if (rw_conn_in(conn, RW_CONN_CONNECTING))
		rw_watchdog_add(conn);
	if (rw_conn_in(conn, RW_CONN_LINGERING | RW_CONN_FAILED) ||
	    (rw_conn_in(conn, RW_CONN_OPENING) && rw_conn_sends(conn)))
		rw_conn_review_soon(conn);
	if (rw_conn_in(conn, RW_CONN_LEFT | RW_CONN_FAILED | RW_CONN_CLOSED))
		rw_publish_conn(conn);
	if (rw_conn_in(conn, RW_CONN_CLOSED)) {
		rw_watchdog_remove(conn);
		rw_loss_forget(conn);
		rw_plan_forget_denial(conn);
	}
}

static RW_LOOP_LOCKED void wake_all_senders(void)
{
	rw_list_for_each(node, &rw_peers)
		rw_wake_senders(rw_container_of(node, struct rw_peer, node));
}

static RW_LOOP_LOCKED void attempt_ended(struct rw_path *path, enum rw_path_state from,
					 enum rw_path_event event)
{
	bool denied_there = event == RW_EV_REFUSED_HARD && from == RW_PATH_SHARING_KEYS;
	bool denied = denied_there || event == RW_EV_DENIED;
	bool failed = !denied && event != RW_EV_DROP && rw_conn_in(path->conn, RW_CONNS_RUNNING);

	if (denied)
		rw_plan_denied(path, !denied_there, &path->why);
	if (rw_rail_path_dropped(path, failed))
		wake_all_senders();
	rw_port_pair_path_dropped(path, failed ? &path->why : NULL);
	rw_conn_review_soon(path->conn);
}

static RW_LOOP_LOCKED void sending_path_changed(struct rw_path *path, enum rw_path_state from,
						enum rw_path_event event)
{
	struct rw_conn *conn = path->conn;

	if (from & RW_PATHS_OPENING && !rw_path_in(path, RW_PATH_CLOSED) &&
	    rw_rail_path_advanced(path, from == RW_PATH_PROBING))
		wake_all_senders();
	if (rw_path_in(path, RW_PATHS_FENCED) && from & RW_PATHS_LIVE)
		rw_loss_hear(path);
	if (rw_path_in(path, RW_PATH_READY)) {
		if (from == RW_PATH_PROBING)
			rw_port_pair_proved(path);
		else
			rw_report_mtu(path);
		rw_conn_review_soon(conn);
	} else if (rw_path_in(path, RW_PATH_PROBING) && path->notes->pair->prober == path) {
		rw_wake_senders(conn->peer); /* its lead over the next pair now runs out sooner */
	} else if (rw_path_in(path, RW_PATH_RESENDING)) {
		rw_grace_note_deliveries(conn); /* the watchdog will not see this path again */
		if (path->notes->health.stalled_since)
			rw_loss_watch(path);
	} else if (rw_path_in(path, RW_PATH_CLOSED) && from & RW_PATHS_OPENING) {
		attempt_ended(path, from, event);
	}
}

/* An idle connection is put in order at its next use. */
static RW_LOOP_LOCKED void unsettle(struct rw_conn *conn)
{
	rw_pool_lock(conn->pool);
	rw_conn_set_unsettled(conn, true);
	if (conn->use.busy)
		rw_conn_wake(conn);
	rw_pool_unlock(conn->pool);
}

static RW_LOOP_LOCKED void path_changed(struct rw_path *path, enum rw_path_state from,
					enum rw_path_event event)
{
	rw_publish_carrying(path);
	if (rw_path_in(path, RW_PATH_ACTIVE))
		rw_record_port_used(path->spec.port);
	if (rw_path_in(path, RW_PATH_ACTIVE) && rw_path_borrows(path))
		rw_peers_want_distances();
	if (rw_conn_sends(path->conn))
		sending_path_changed(path, from, event);

	if (rw_path_in(path, RW_PATH_ACTIVE) && from == RW_PATH_SHARING_KEYS)
		rw_conn_review_soon(path->conn);
	else if (rw_path_in(path, RW_PATH_SUSPECT) && rw_conn_sends(path->conn))
		unsettle(path->conn);
	else if (rw_path_in(path, RW_PATHS_FENCED) && from & RW_PATHS_LIVE)
		rw_health_fenced(path, from);
	else if (rw_path_in(path, RW_PATH_CLOSED) && from & RW_PATHS_FENCED)
		rw_publish_path_closed(path);
}

/* The path may have failed, or come back to life, since the question. */
static RW_LOOP_LOCKED void path_answered(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;

	rw_pool_lock(conn->pool);
	rw_conn_drain_cqs(conn);
	rw_pool_unlock(conn->pool);
	rw_health_check(conn);
	rw_plan_answered(path);
}

void rw_recovery_start(void)
{
	static const struct rw_observer observer = {
		.conn_notes_bytes = sizeof(struct rw_conn_notes),
		.path_notes_bytes = sizeof(struct rw_path_notes),
		.conn_changed = conn_changed,
		.path_changed = path_changed,
		.conn_failed = rw_record_failure,
		.path_suspected = rw_health_complaint,
		.path_answered = path_answered,
		.offered = rw_grace_offered,
		.news = rw_enter_news,
		.lifeline_laid = rw_wake_senders,
		.port_read = rw_health_port_read,
		.remote_port_read = rw_health_remote_port_read,
		.remote_drain_changed = rw_drain_changed,
		.revived = rw_health_revived,
		.died = rw_health_died,
		.wake = rw_watchdog_wake,
	};

	rw_observer = &observer;
	rw_report_start();
	rw_record_start();
	rw_lossy_start();
	rw_rails_start();
	rw_drain_start();
}

void rw_recovery_stop(void)
{
	rw_drain_stop();
	rw_watchdog_stop();
	rw_summary_stop();
	rw_entries_stop();
	rw_nic_watch_stop();
}
