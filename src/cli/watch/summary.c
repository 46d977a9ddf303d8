#include "cli/watch/summary.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/compiler.h"

/* A busy process publishes more often than this. */
#define FRESH (300 * RW_MSEC)

#define PORTS (1u << RW_SCOPE_PORT)
#define PROCESSES (1u << RW_SCOPE_PROCESS)
#define NOT_PORTS (PROCESSES | 1u << RW_SCOPE_PEER)
#define ALL (PORTS | NOT_PORTS)

const struct rw_field_info rw_fields[RW_FIELDS] = {
	[RW_TOTAL_SENT_BYTES] = { "sent_bytes", "Payload sent and acknowledged", ALL },
	[RW_TOTAL_RECEIVED_BYTES] = { "received_bytes", "Payload received", ALL },
	[RW_TOTAL_STALLS] = { "stalls", "Times that a path became suspect", ALL },
	[RW_TOTAL_FAILOVERS] = { "failovers", "Paths given up after a fault", ALL },
	[RW_TOTAL_ERRORS] = { "errors", "Connections that failed", ALL },
	[RW_FIELD_PATHS] = { "paths", "Open paths", ALL },
	[RW_FIELD_SUSPECT_PATHS] = { "suspect_paths", "Paths that are suspect now", ALL },
	[RW_FIELD_BORROWED_PATHS] = { "borrowed_paths", "Paths on a borrowed port", ALL },
	[RW_FIELD_SLOW_PATHS] = { "slow_paths", "Paths that are lastingly slow", ALL },
	[RW_FIELD_MISSING_PATHS] = { "missing_paths",
				     "Ports that a busy connection should use, and has no path on",
				     ALL },
	[RW_FIELD_CONNECTIONS] = { "connections", "Open connections that have been used",
				   NOT_PORTS },
	[RW_FIELD_BROKEN_CONNECTIONS] = { "broken_connections",
					  "Connections that have failed or have no path",
					  NOT_PORTS },
	[RW_FIELD_CARRYING] = { "carrying", "Paths on the port that may still carry data", PORTS },
	[RW_FIELD_STAGED_BYTES] = { "staged_bytes", "LL128 payload delivered through host memory",
				    PROCESSES },
	[RW_FIELD_SHADOW_BYTES] = { "shadow_bytes", "Host memory pinned now for staged delivery",
				    PROCESSES },
	[RW_FIELD_WAITING + RW_WAIT_OFFER] = { "waiting_for_offer",
					       "Sends for which the peer has posted no receive",
					       NOT_PORTS },
	[RW_FIELD_WAITING +
		RW_WAIT_ACK] = { "waiting_for_ack", "Sends not yet acknowledged", NOT_PORTS },
	[RW_FIELD_WAITING +
		RW_WAIT_DATA] = { "waiting_for_data", "Receives that lack data", NOT_PORTS },
	[RW_FIELD_WAITING +
		RW_WAIT_FLUSH] = { "waiting_for_flush", "Flushes not yet finished", NOT_PORTS },
	[RW_FIELD_STILL_SECONDS] = { "still_seconds",
				     "Longest that a connection with open requests has not moved",
				     NOT_PORTS },
	[RW_FIELD_UP] = { "up", "Whether the port is active and has an address", PORTS },
	[RW_FIELD_SLOW] = { "slow",
			    "Whether the port is slow to several far ends, and fast to none",
			    PORTS },
	[RW_FIELD_DRAINED] = { "drained", "Whether the process has seen that the port is drained",
			       PORTS },
	[RW_FIELD_LINK_RATE] = { "link_bytes_per_second", "Rate that the port reports", PORTS },
	[RW_FIELD_MEASURED_RATE] = { "measured_bytes_per_second",
				     "Best rate measured on a path of the port, or 0", PORTS },
	[RW_FIELD_SEND_RATE] = { "send_bytes_per_second", "Payload sent in the interval", ALL },
	[RW_FIELD_RECEIVE_RATE] = { "receive_bytes_per_second", "Payload received in the interval",
				    ALL },
};

bool rw_summary_has_field(const struct rw_summary *summary, enum rw_scope scope, unsigned field)
{
	return rw_fields[field].scopes & 1u << scope &&
	       (summary->has_rates || field < RW_FIELD_SEND_RATE);
}

long long rw_watched_process_pid(const struct rw_watched_process *process)
{
	return process->pid ? process->pid : process->header.pid;
}

uint64_t rw_conn_still_seconds(const struct rw_watched_process *process,
			       const struct rw_counters_conn *conn)
{
	if (!conn->still_since || conn->still_since > process->copied)
		return 0;
	return (process->copied - conn->still_since) / RW_SEC;
}

static void note_slow_path(struct rw_row *row, const char *peer, const char *remote_port)
{
	if (!row->slow_peer) {
		row->slow_peer = peer;
		row->slow_remote_port = remote_port;
	} else if (strcmp(row->slow_remote_port, remote_port) != 0 ||
		   strncmp(row->slow_peer, peer, strcspn(peer, " ") + 1) != 0) {
		row->slow_elsewhere = true; /* a peer's name starts with its host's */
	}
}

/* With one far end there is no telling which of the two ports is slow. */
static void judge_port(struct rw_row *row)
{
	row->values[RW_FIELD_SLOW] = row->slow_elsewhere && !row->fast_paths;
}

static void merge(struct rw_row *sum, const struct rw_row *row)
{
	for (unsigned field = 0; field < RW_FIELDS; field++) {
		uint64_t *value = &sum->values[field];

		if (field == RW_FIELD_UP)
			*value = RW_MIN(*value, row->values[field]);
		else if (field >= RW_FIELD_STILL_SECONDS && field <= RW_FIELD_MEASURED_RATE)
			*value = RW_MAX(*value, row->values[field]);
		else
			*value += row->values[field];
	}
	sum->fast_paths += row->fast_paths;
	sum->slow_elsewhere |= row->slow_elsewhere;
	if (row->slow_peer)
		note_slow_path(sum, row->slow_peer, row->slow_remote_port);
	judge_port(sum);
}

static void add_conn(const struct rw_counters_conn *conn, struct rw_row *ports, struct rw_row *peer)
{
	struct rw_row row = { 0 };

	row.values[RW_FIELD_CONNECTIONS] = 1;
	row.values[RW_FIELD_BROKEN_CONNECTIONS] = conn->condition != RW_CONDITION_WORKING;
	row.values[RW_FIELD_STILL_SECONDS] = rw_conn_still_seconds(peer->process, conn);
	for (unsigned wait = 0; wait < RW_WAIT_KINDS; wait++)
		row.values[RW_FIELD_WAITING + wait] = conn->waiting[wait];
	for (size_t port = 0; port < peer->process->port_count; port++) {
		row.values[RW_FIELD_MISSING_PATHS] += conn->pathless_ports >> port & 1;
		ports[port].values[RW_FIELD_MISSING_PATHS] += conn->pathless_ports >> port & 1;
	}
	merge(peer, &row);

	for (unsigned i = 0; i < conn->path_count; i++) {
		const struct rw_counters_path *path = &conn->paths[i];

		row = (struct rw_row){ .fast_paths =
					       path->rate && !(path->flags & RW_PATH_FLAG_SLOW) };
		row.values[RW_FIELD_UP] = row.values[RW_FIELD_PATHS] = 1;
		row.values[RW_FIELD_SUSPECT_PATHS] = !!(path->flags & RW_PATH_FLAG_SUSPECT);
		row.values[RW_FIELD_BORROWED_PATHS] = !!(path->flags & RW_PATH_FLAG_BORROWED);
		row.values[RW_FIELD_SLOW_PATHS] = !!(path->flags & RW_PATH_FLAG_SLOW);
		row.values[RW_FIELD_MEASURED_RATE] = path->rate / 8;
		if (path->flags & RW_PATH_FLAG_SLOW)
			note_slow_path(&row, peer->name, path->remote_port);
		merge(&ports[path->port], &row);
		merge(peer, &row);
	}
}

/* Totals move in steps, so while a process is busy its own times give the steadier rate. */
static double seconds_between(const struct rw_watched_process *before,
			      const struct rw_watched_process *now)
{
	if (before->header.updated + FRESH > before->copied &&
	    now->header.updated + FRESH > now->copied &&
	    now->header.updated > before->header.updated + FRESH)
		return rw_seconds(now->header.updated - before->header.updated);
	return now->copied > before->copied ? rw_seconds(now->copied - before->copied) : 0;
}

static uint64_t rate_of(const uint64_t *totals, const uint64_t *before, enum rw_total total,
			double seconds)
{
	uint64_t start = before ? before[total] : 0;

	if (seconds <= 0 || totals[total] < start)
		return 0;
	return (uint64_t)RW_MIN((double)(totals[total] - start) / seconds, 1e18);
}

static struct rw_row *add_row(struct rw_rows *rows, const struct rw_watched_process *process,
			      const char *name)
{
	struct rw_row *row = &rows->rows[rows->count++];

	row->process = process;
	row->name = name;
	return row;
}

static void set_totals(struct rw_row *row, const uint64_t *totals, const uint64_t *before,
		       double seconds)
{
	memcpy(row->values, totals, RW_TOTAL_KINDS * sizeof(*totals));
	row->values[RW_FIELD_SEND_RATE] = rate_of(totals, before, RW_TOTAL_SENT_BYTES, seconds);
	row->values[RW_FIELD_RECEIVE_RATE] =
		rate_of(totals, before, RW_TOTAL_RECEIVED_BYTES, seconds);
}

static void add_host_port(struct rw_rows *host_ports, const struct rw_row *port)
{
	for (size_t i = 0; i < host_ports->count; i++) {
		struct rw_row *sum = &host_ports->rows[i];

		/* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): every port has a name */
		if (!strcmp(sum->name, port->name) &&
		    !strcmp(sum->process->header.host, port->process->header.host)) {
			merge(sum, port);
			return;
		}
	}
	host_ports->rows[host_ports->count++] = *port;
}

static void add_process(struct rw_summary *summary, const struct rw_watched_process *process,
			const struct rw_watched_process *before)
{
	struct rw_rows *ports = &summary->scopes[RW_SCOPE_PORT];
	struct rw_rows *peers = &summary->scopes[RW_SCOPE_PEER];
	struct rw_row *own_ports = &ports->rows[ports->count];
	struct rw_row *own_peers = &peers->rows[peers->count];
	struct rw_row *whole = add_row(&summary->scopes[RW_SCOPE_PROCESS], process, NULL);
	double seconds = before ? seconds_between(before, process) : 0;

	whole->values[RW_FIELD_STAGED_BYTES] = process->header.staged_bytes;
	whole->values[RW_FIELD_SHADOW_BYTES] = process->header.shadow_bytes;
	for (size_t i = 0; i < process->port_count; i++) {
		const struct rw_counters_port *port = &process->ports[i];
		struct rw_row *row = add_row(ports, process, port->name);

		set_totals(row, port->totals,
			   before && i < before->port_count ? before->ports[i].totals : NULL,
			   seconds);
		row->values[RW_FIELD_UP] = !!port->up;
		row->values[RW_FIELD_DRAINED] = !!port->drained;
		row->values[RW_FIELD_CARRYING] = port->carrying;
		row->values[RW_FIELD_LINK_RATE] = port->speed * UINT64_C(1000000) / 8;
	}
	for (size_t i = 0; i < process->peer_count; i++) {
		const struct rw_counters_peer *peer = &process->peers[i];

		set_totals(add_row(peers, process, peer->name), peer->totals,
			   before && i < before->peer_count ? before->peers[i].totals : NULL,
			   seconds);
	}
	for (size_t i = 0; i < process->conn_count; i++)
		add_conn(&process->conns[i], own_ports, &own_peers[process->conns[i].peer]);
	for (size_t i = 0; i < process->peer_count; i++)
		merge(whole, &own_peers[i]);
	for (size_t i = 0; i < process->port_count; i++)
		add_host_port(&summary->host_ports, &own_ports[i]);
}

static bool reserve(struct rw_rows *rows, size_t count)
{
	rows->rows = calloc(count + 1, sizeof(*rows->rows));
	return rows->rows;
}

int rw_summarise(const struct rw_snapshot *snapshot, const struct rw_snapshot *earlier,
		 struct rw_summary *summary)
{
	size_t ports = 0, peers = 0;

	for (size_t i = 0; i < snapshot->count; i++) {
		ports += snapshot->processes[i].port_count;
		peers += snapshot->processes[i].peer_count;
	}
	*summary = (struct rw_summary){ .snapshot = snapshot, .has_rates = earlier };
	if (!reserve(&summary->scopes[RW_SCOPE_PROCESS], snapshot->count) ||
	    !reserve(&summary->scopes[RW_SCOPE_PORT], ports) ||
	    !reserve(&summary->scopes[RW_SCOPE_PEER], peers) ||
	    !reserve(&summary->host_ports, ports)) {
		rw_summary_free(summary);
		return -ENOMEM;
	}
	for (size_t i = 0; i < snapshot->count; i++) {
		const struct rw_watched_process *process = &snapshot->processes[i];

		add_process(summary, process, earlier ? rw_snapshot_find(earlier, process) : NULL);
	}
	return 0;
}

void rw_summary_free(struct rw_summary *summary)
{
	for (unsigned scope = 0; scope < RW_SCOPES; scope++)
		free(summary->scopes[scope].rows);
	free(summary->host_ports.rows);
	memset(summary, 0, sizeof(*summary));
}

bool rw_row_has_problem(const struct rw_row *row, enum rw_scope scope)
{
	return row->values[RW_FIELD_BROKEN_CONNECTIONS] || row->values[RW_FIELD_SUSPECT_PATHS] ||
	       row->values[RW_FIELD_BORROWED_PATHS] || row->values[RW_FIELD_SLOW_PATHS] ||
	       row->values[RW_FIELD_MISSING_PATHS] || row->values[RW_FIELD_DRAINED] ||
	       (scope == RW_SCOPE_PORT && !row->values[RW_FIELD_UP]);
}

bool rw_summary_has_problem(const struct rw_summary *summary)
{
	for (unsigned scope = 0; scope < RW_SCOPES; scope++) {
		for (size_t i = 0; i < summary->scopes[scope].count; i++) {
			if (rw_row_has_problem(&summary->scopes[scope].rows[i], scope))
				return true;
		}
	}
	return false;
}
