#include "transport/recovery/publish.h"

#include <stdio.h>

#include "base/counters.h"
#include "transport/path/ports.h"
#include "transport/recovery/record.h"

/* A new connection gets this long to open a path on each of its ports. */
#define PATHLESS_VISITS 10

void rw_publish_ports(void)
{
	for (unsigned i = 0; i < rw_port_count(); i++) {
		const struct rw_port_status *status = rw_local_status(i);

		rw_counters_set_port(i, rw_port_at(i)->name, status->speed, status->up);
		rw_counters_set_drained(i, rw_local_drained(i));
	}
}

void rw_publish_start(void)
{
	static const mode_t modes[] = {
		[RW_COUNTERS_OWNER] = 0600,
		[RW_COUNTERS_GROUP] = 0640,
		[RW_COUNTERS_ALL] = 0644,
	};
	int err;

	if (rw_settings.counters == RW_COUNTERS_OFF)
		return;
	rw_loop_lock();
	err = rw_counters_open(modes[rw_settings.counters], rw_host_name());
	rw_publish_ports();
	rw_loop_unlock();
	if (err)
		rw_info("railweave top will not show this process: it got no System V shared "
			"memory "
			"(%s). Check ipcs -l.",
			rw_errno_text(err));
}

void rw_publish_stop(void)
{
	rw_counters_close();
}

/* NULL if there is nothing to publish. */
static RW_LOOP_LOCKED struct rw_ledger *ledger_of(struct rw_conn *conn)
{
	struct rw_ledger *ledger = &conn->notes->ledger;

	if (!rw_counters_published())
		return NULL;
	if (ledger->has_peer)
		return ledger;
	if (!ledger->first_seen)
		ledger->first_seen = rw_now();
	if (rw_conn_in(conn, RW_CONNS_NEW) && rw_now() - ledger->first_seen < RW_QUIET_SET_UP)
		return NULL;
	ledger->peer = rw_counters_peer(rw_link_name(conn->peer->link));
	ledger->has_peer = rw_conn_in(conn, RW_CONN_ESTABLISHED);
	return ledger;
}

/* A peer that leaves, or our own close, fails only what it cuts short. */
static bool has_failed(const struct rw_conn *conn, const struct rw_workload *load)
{
	return rw_conn_in(conn, RW_CONN_FAILED) || (rw_conn_in(conn, RW_CONN_LEFT) && load->open);
}

/* Trouble counts for the peer, but not for a port that is known to be the sound end. */
static RW_LOOP_LOCKED unsigned port_to_charge(const struct rw_path *path)
{
	return rw_path_blame(path) == RW_BLAME_PEER ? RW_COUNTERS_NO_PORT : path->spec.port->index;
}

/* Returns whether any bytes moved. */
static RW_LOOP_LOCKED RW_POOL_LOCKED bool count_path(const struct rw_ledger *ledger,
						     struct rw_path *path)
{
	const uint64_t moved = path->window.bytes - path->notes->published_bytes;

	path->notes->published_bytes = path->window.bytes;
	rw_counters_add(ledger->peer, path->spec.port->index,
			rw_conn_sends(path->conn) ? RW_TOTAL_SENT_BYTES : RW_TOTAL_RECEIVED_BYTES,
			moved);
	return moved;
}

/* Likewise. An error counts for the port of a path that failed, if there is one. */
static RW_LOOP_LOCKED RW_POOL_LOCKED bool
count_conn(struct rw_ledger *ledger, const struct rw_conn *conn, const struct rw_workload *load)
{
	unsigned failed_port = RW_COUNTERS_NO_PORT;
	bool moved = false;

	rw_for_each_path(path, conn) {
		if (!rw_path_in(path, RW_PATHS_OPENING))
			moved |= count_path(ledger, path);
		if (path->notes->health.failed)
			failed_port = port_to_charge(path);
	}
	rw_counters_add_staged(load->staged_bytes - ledger->staged_bytes);
	ledger->staged_bytes = load->staged_bytes;
	if (!ledger->failed && has_failed(conn, load)) {
		ledger->failed = true;
		rw_counters_add(ledger->peer, failed_port, RW_TOTAL_ERRORS, 1);
	}
	return moved;
}

static RW_LOOP_LOCKED RW_POOL_LOCKED void describe_path(const struct rw_path *path,
							struct rw_counters_path *record)
{
	const bool measured =
		rw_conn_sends(path->conn) && path->conn->schedule.measuring && path->window.bytes;

	record->port = (uint8_t)path->spec.port->index;
	record->rate = measured ? (uint64_t)RW_MIN(path->estimate.rate * 8 * RW_SEC, 1e18) : 0;
	record->flags = (uint8_t)((rw_path_in(path, RW_PATH_SUSPECT) ? RW_PATH_FLAG_SUSPECT : 0) |
				  (rw_conn_has_member(path->conn, path->spec.port)
					   ? 0
					   : RW_PATH_FLAG_BORROWED) |
				  (path->notes->pace.slow ? RW_PATH_FLAG_SLOW : 0));
	snprintf(record->remote_port, sizeof(record->remote_port), "%.*s",
		 (int)sizeof(record->remote_port) - 1, path->ends.remote_name);
}

static void describe_waits(struct rw_ledger *ledger, const struct rw_conn *conn,
			   const struct rw_workload *load, bool moved,
			   struct rw_counters_conn *record)
{
	record->waiting[RW_WAIT_OFFER] = load->awaits_offer && !conn->error;
	record->waiting[RW_WAIT_FLUSH] = (uint16_t)load->flushing;
	record->waiting[rw_conn_sends(conn) ? RW_WAIT_ACK : RW_WAIT_DATA] =
		(uint16_t)(load->open - load->flushing);
	if (!load->open && !record->waiting[RW_WAIT_OFFER])
		ledger->still_since = 0;
	else if (moved || load->seq != ledger->seq || !ledger->still_since)
		ledger->still_since = rw_wall_time();
	ledger->seq = load->seq;
	record->still_since = ledger->still_since;
}

static RW_POOL_LOCKED bool wants_paths(const struct rw_conn *conn)
{
	return conn->use.busy && rw_conn_in(conn, RW_CONNS_RUNNING);
}

/* A connection that is idle opens no paths, so it misses none. */
static RW_POOL_LOCKED void describe_pathless_ports(struct rw_ledger *ledger,
						   const struct rw_conn *conn,
						   struct rw_counters_conn *record)
{
	uint64_t ports = 0;

	for (unsigned i = 0; i < conn->device->port_count && wants_paths(conn); i++)
		ports |= UINT64_C(1) << conn->device->ports[i]->index;
	for (unsigned i = 0; i < record->path_count; i++)
		ports &= ~(UINT64_C(1) << record->paths[i].port);
	ledger->pathless_visits = ports ? ledger->pathless_visits + 1 : 0;
	record->pathless_ports = ledger->pathless_visits > PATHLESS_VISITS ? ports : 0;
}

static RW_LOOP_LOCKED void describe_conn(struct rw_ledger *ledger, struct rw_conn *conn,
					 struct rw_counters_conn *record)
{
	struct rw_workload load;

	rw_pool_lock(conn->pool);
	load = conn->ops->workload(conn);
	describe_waits(ledger, conn, &load, count_conn(ledger, conn, &load), record);
	rw_for_each_path(path, conn) {
		if (rw_path_in(path, RW_PATHS_LIVE) && rw_conn_in(conn, RW_CONNS_RUNNING) &&
		    record->path_count < RW_COUNTERS_MAX_PATHS)
			describe_path(path, &record->paths[record->path_count++]);
	}
	describe_pathless_ports(ledger, conn, record);
	if (ledger->failed)
		record->condition = RW_CONDITION_FAILED;
	else if (!record->path_count && wants_paths(conn))
		record->condition = RW_CONDITION_NO_PATH;
	rw_pool_unlock(conn->pool);
}

void rw_publish_conn(struct rw_conn *conn)
{
	struct rw_ledger *ledger = ledger_of(conn);
	struct rw_counters_conn record = {
		.id = (uint32_t)conn->id,
		.condition = RW_CONDITION_WORKING,
		.sending = rw_conn_sends(conn),
	};

	if (!ledger)
		return;
	record.peer = ledger->peer;
	describe_conn(ledger, conn, &record);
	if (rw_conn_in(conn, RW_CONN_CLOSED))
		rw_counters_drop_conn(&ledger->slot);
	else
		rw_counters_set_conn(&ledger->slot, &record);
}

void rw_publish_count(struct rw_path *path, enum rw_total total)
{
	const struct rw_ledger *ledger = ledger_of(path->conn);

	if (ledger)
		rw_counters_add(ledger->peer, port_to_charge(path), total, 1);
}

void rw_publish_carrying(struct rw_path *path)
{
	bool carrying =
		rw_conn_in(path->conn, RW_CONNS_RUNNING) && !rw_path_in(path, RW_PATH_CLOSED);

	rw_counters_add_carrying(path->spec.port->index,
				 carrying - path->notes->published_carrying);
	path->notes->published_carrying = carrying;
}

void rw_publish_path_closed(struct rw_path *path)
{
	const struct rw_ledger *ledger = ledger_of(path->conn);
	bool busy;

	if (!ledger)
		return;
	rw_pool_lock(path->conn->pool);
	count_path(ledger, path);
	busy = path->conn->use.busy;
	rw_pool_unlock(path->conn->pool);
	if (!busy)
		rw_publish_conn(path->conn); /* the watchdog will not */
}
