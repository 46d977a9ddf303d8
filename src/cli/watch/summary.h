/*
 * A snapshot added up by process, by port and by peer.
 *
 * Ownership: a summary borrows its snapshot.
 */
#ifndef RW_CLI_WATCH_SUMMARY_H
#define RW_CLI_WATCH_SUMMARY_H

#include "cli/watch/nics.h"
#include "cli/watch/snapshot.h"

/* Continues enum rw_total. */
enum rw_field {
	RW_FIELD_PATHS = RW_TOTAL_KINDS,
	RW_FIELD_SUSPECT_PATHS,
	RW_FIELD_BORROWED_PATHS,
	RW_FIELD_SLOW_PATHS,
	RW_FIELD_MISSING_PATHS,
	RW_FIELD_CONNECTIONS,
	RW_FIELD_BROKEN_CONNECTIONS,
	RW_FIELD_CARRYING,
	RW_FIELD_STAGED_BYTES, /* only grows, like the totals */
	RW_FIELD_SHADOW_BYTES,
	RW_FIELD_WAITING, /* one for each enum rw_wait */
	RW_FIELD_STILL_SECONDS = RW_FIELD_WAITING + RW_WAIT_KINDS,
	RW_FIELD_UP,
	RW_FIELD_SLOW,
	RW_FIELD_DRAINED,
	RW_FIELD_LINK_RATE,
	RW_FIELD_MEASURED_RATE,
	RW_FIELD_SEND_RATE, /* these two only between two snapshots */
	RW_FIELD_RECEIVE_RATE,
	RW_FIELDS,
};

enum rw_scope {
	RW_SCOPE_PROCESS,
	RW_SCOPE_PORT,
	RW_SCOPE_PEER,
	RW_SCOPES,
};

struct rw_field_info {
	const char *name;
	const char *help;
	unsigned scopes; /* a bit for each enum rw_scope */
};

extern const struct rw_field_info rw_fields[RW_FIELDS];

struct rw_row {
	const struct rw_watched_process *process;
	const char *name; /* of the port or peer */
	uint64_t values[RW_FIELDS];

	/* For telling a slow port from a slow far end. */
	unsigned fast_paths;
	const char *slow_peer; /* where its first slow path leads */
	const char *slow_remote_port;
	bool slow_elsewhere; /* another leads somewhere else */
};

struct rw_rows {
	size_t count;
	struct rw_row *rows;
};

struct rw_summary {
	const struct rw_snapshot *snapshot;
	struct rw_nics nics; /* borrowed too; empty unless the caller fills it in */
	bool has_rates;
	struct rw_rows scopes[RW_SCOPES]; /* each in the order of the processes */
	struct rw_rows host_ports;        /* the ports again, with all processes of a host as one */
};

/* Without an earlier snapshot there are no rates. */
int rw_summarise(const struct rw_snapshot *snapshot, const struct rw_snapshot *earlier,
		 struct rw_summary *summary);
void rw_summary_free(struct rw_summary *summary);

bool rw_summary_has_field(const struct rw_summary *summary, enum rw_scope scope, unsigned field);

/* Of the present, not the past: a port is down or drained, or a path or a connection is not well.
 */
bool rw_row_has_problem(const struct rw_row *row, enum rw_scope scope);
bool rw_summary_has_problem(const struct rw_summary *summary);

/* How long the connection has had open requests and finished none. */
uint64_t rw_conn_still_seconds(const struct rw_watched_process *process,
			       const struct rw_counters_conn *conn);

/* The pid that this shell knows, if there is one. */
long long rw_watched_process_pid(const struct rw_watched_process *process);

#endif
