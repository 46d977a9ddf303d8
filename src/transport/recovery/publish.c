#include "transport/recovery/publish.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/counters.h"
#include "base/settings.h"
#include "transport/path/peer.h"
#include "transport/path/ports.h"
#include "transport/path/scheduler.h"

/*
 * Each visit with evidence moves a path's score by one. A path is marked slow when its score gets
 * this high, and stays so until it is back at zero, so that the mark does not flicker.
 */
#define SLOW_SCORE 5
#define HIGHEST_SCORE 15
#define SAMPLE_CHUNKS 8

/* A new connection gets this long to open a path on each of its ports. */
#define PATHLESS_VISITS 10

/* Until it has connected, a peer's name is incomplete. Only a slow set-up is worth showing so. */
#define QUIET_SET_UP (2 * RW_SEC)

/* A path at the last visit. */
struct tally {
	uint64_t bytes;
	uint32_t chunks;     /* receiver */
	uint16_t slow_ticks; /* sender */
	uint8_t score;
	bool marked;
};

/* How much of a connection is in the counters already. */
struct ledger {
	uint32_t slot;
	uint32_t peer;
	bool has_peer;
	bool failed;
	uint32_t seq;
	uint32_t pathless_visits;
	uint64_t first_seen;
	uint64_t still_since;
	struct tally paths[RW_MAX_PATHS];
};

void rw_publish_ports(void)
{
	for (unsigned i = 0; i < rw_port_count(); i++) {
		const struct rw_port_status *status = rw_local_status(i);

		rw_counters_set_port(i, rw_port_at(i)->name, status->speed, status->up);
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

/* NULL if there is nothing to publish, or no memory to do it with. */
static struct ledger *ledger_of(struct rw_conn *conn)
{
	struct ledger *ledger = conn->published;

	if (!conn->id || !rw_counters_published())
		return NULL;
	if (!ledger) {
		ledger = conn->published = calloc(1, sizeof(*ledger));
		if (!ledger)
			return NULL;
		ledger->first_seen = rw_now();
	}
	if (ledger->has_peer)
		return ledger;
	if (!conn->established && !conn->error && rw_now() - ledger->first_seen < QUIET_SET_UP)
		return NULL;
	ledger->peer = rw_counters_peer(rw_link_name(conn->peer->link));
	ledger->has_peer = conn->established;
	return ledger;
}

/* With the pool's lock. A peer that leaves, or our own close, fails only what it cuts short. */
static bool has_failed(const struct rw_conn *conn)
{
	return conn->error && !conn->abandoned && (!conn->left_by_peer || rw_conn_has_work(conn));
}

/* With the pool's lock. Returns whether any bytes moved. */
static bool count_path(struct ledger *ledger, const struct rw_path *path)
{
	const uint64_t moved = path->bytes - ledger->paths[path->slot].bytes;

	ledger->paths[path->slot].bytes = path->bytes;
	ledger->paths[path->slot].chunks = path->arrived;
	rw_counters_add(ledger->peer, path->port->index,
			path->conn->is_sender ? RW_TOTAL_SENT_BYTES : RW_TOTAL_RECEIVED_BYTES,
			moved);
	return moved;
}

/* Likewise. An error counts for the port of a path that failed, if there is one. */
static bool count_conn(struct ledger *ledger, const struct rw_conn *conn)
{
	unsigned failed_port = RW_COUNTERS_NO_PORT;
	bool moved = false;

	rw_for_each_path(path, conn) {
		if (path->state >= RW_PATH_LIVE)
			moved |= count_path(ledger, path);
		if (path->failed)
			failed_port = path->port->index;
	}
	if (!ledger->failed && has_failed(conn)) {
		ledger->failed = true;
		rw_counters_add(ledger->peer, failed_port, RW_TOTAL_ERRORS, 1);
	}
	return moved;
}

static void score(struct tally *tally, bool slow)
{
	if (slow && tally->score < HIGHEST_SCORE)
		tally->score++;
	else if (!slow && tally->score)
		tally->score--;
	tally->marked = tally->score >= SLOW_SCORE || (tally->marked && tally->score);
}

/*
 * With the pool's lock, ahead of the count. The watchdog has compared each path's rate with its
 * siblings'. A pause in the traffic is no evidence either way.
 */
static void score_by_rate(struct ledger *ledger, const struct rw_conn *conn)
{
	rw_for_each_path(path, conn) {
		struct tally *tally = &ledger->paths[path->slot];
		const bool slow = conn->sender.measuring && path->slow_ticks;

		if (slow ? (uint16_t)path->slow_ticks != tally->slow_ticks
			 : path->bytes != tally->bytes)
			score(tally, slow);
		tally->slow_ticks = (uint16_t)path->slow_ticks;
	}
}

static double share_of(const struct ledger *ledger, const struct rw_path *path)
{
	return (double)(path->bytes - ledger->paths[path->slot].bytes) /
	       RW_MAX(path->status.speed, 1);
}

/*
 * With the pool's lock, ahead of the count. A receiver measures no rates, but the sender splits
 * large messages by them. In a ring that is the second witness, which tells a slow port from its
 * far end.
 */
static void score_by_share(struct ledger *ledger, const struct rw_conn *conn)
{
	const struct rw_path *best = NULL;
	const struct tally *before;

	rw_for_each_path(path, conn) {
		if (path->state == RW_PATH_LIVE &&
		    (!best || share_of(ledger, path) > share_of(ledger, best)))
			best = path;
	}
	if (!best)
		return;
	before = &ledger->paths[best->slot];
	if (best->bytes - before->bytes <
	    RW_MAX(best->arrived - before->chunks, SAMPLE_CHUNKS) * (uint64_t)RW_SMALLEST_PIECE)
		return; /* too little, or messages too small to be split */

	rw_for_each_path(path, conn) {
		struct tally *tally = &ledger->paths[path->slot];

		if (path->state != RW_PATH_LIVE || path->port == best->port ||
		    2 * share_of(ledger, path) >= share_of(ledger, best))
			score(tally, false);
		else if (path->bytes != tally->bytes)
			score(tally, true);
	}
}

static bool is_borrowed(const struct rw_path *path)
{
	return path->lane >= path->conn->members;
}

static void describe_path(const struct ledger *ledger, const struct rw_path *path,
			  struct rw_counters_path *record)
{
	const bool measured = path->conn->is_sender && path->conn->sender.measuring && path->bytes;

	record->port = (uint8_t)path->port->index;
	record->rate = measured ? (uint64_t)RW_MIN(rw_path_rate(path) * 8 * RW_SEC, 1e18) : 0;
	record->flags = (uint8_t)((path->suspect ? RW_PATH_FLAG_SUSPECT : 0) |
				  (is_borrowed(path) ? RW_PATH_FLAG_BORROWED : 0) |
				  (ledger->paths[path->slot].marked ? RW_PATH_FLAG_SLOW : 0));
	snprintf(record->remote_port, sizeof(record->remote_port), "%.*s",
		 (int)sizeof(record->remote_port) - 1, path->remote_name);
}

/* With the pool's lock. Returns how many requests are open. */
static unsigned describe_requests(const struct rw_conn *conn, struct rw_counters_conn *record)
{
	unsigned open = 0;

	for (unsigned i = 0; i < conn->requests_made; i++) {
		const enum rw_request_state state = rw_request_state(rw_conn_request(conn, i));

		if (state == RW_REQUEST_FLUSHING)
			record->waiting[RW_WAIT_FLUSH]++;
		else if (state != RW_REQUEST_DONE)
			record->waiting[conn->is_sender ? RW_WAIT_ACK : RW_WAIT_DATA]++;
		open += state != RW_REQUEST_DONE;
	}
	return open;
}

/* With the pool's lock. Empty messages move no bytes, but they do move the sequence number. */
static void describe_waits(struct ledger *ledger, struct rw_conn *conn, bool moved,
			   struct rw_counters_conn *record)
{
	record->waiting[RW_WAIT_OFFER] = conn->is_sender && !conn->error &&
					 conn->sender.refused_at == rw_send_position(conn);
	if (!describe_requests(conn, record) && !record->waiting[RW_WAIT_OFFER])
		ledger->still_since = 0;
	else if (moved || conn->seq != ledger->seq || !ledger->still_since)
		ledger->still_since = rw_counters_now();
	ledger->seq = conn->seq;
	record->still_since = ledger->still_since;
}

/* A connection that is idle opens no paths, so it misses none. */
static void describe_pathless_ports(struct ledger *ledger, const struct rw_conn *conn,
				    struct rw_counters_conn *record)
{
	uint64_t ports = 0;

	for (unsigned i = 0; i < conn->device->port_count && conn->busy && !conn->ending; i++)
		ports |= UINT64_C(1) << conn->device->ports[i]->index;
	for (unsigned i = 0; i < record->path_count; i++)
		ports &= ~(UINT64_C(1) << record->paths[i].port);
	ledger->pathless_visits = ports ? ledger->pathless_visits + 1 : 0;
	record->pathless_ports = ledger->pathless_visits > PATHLESS_VISITS ? ports : 0;
}

static void describe_conn(struct ledger *ledger, struct rw_conn *conn,
			  struct rw_counters_conn *record)
{
	rw_conn_lock(conn);
	if (conn->is_sender)
		score_by_rate(ledger, conn);
	else
		score_by_share(ledger, conn);
	describe_waits(ledger, conn, count_conn(ledger, conn), record);
	rw_for_each_path(path, conn) {
		if (path->state == RW_PATH_LIVE && !conn->ending &&
		    record->path_count < RW_COUNTERS_MAX_PATHS)
			describe_path(ledger, path, &record->paths[record->path_count++]);
	}
	describe_pathless_ports(ledger, conn, record);
	if (ledger->failed)
		record->condition = RW_CONDITION_FAILED;
	else if (!record->path_count && conn->busy && !conn->ending)
		record->condition = RW_CONDITION_NO_PATH;
	rw_conn_unlock(conn);
}

void rw_publish_conn(struct rw_conn *conn)
{
	struct ledger *ledger = ledger_of(conn);
	struct rw_counters_conn record = {
		.id = (uint32_t)conn->id,
		.condition = RW_CONDITION_WORKING,
		.sending = conn->is_sender,
	};

	if (!ledger)
		return;
	record.peer = ledger->peer;
	describe_conn(ledger, conn, &record);
	rw_counters_set_conn(&ledger->slot, &record);
}

void rw_publish_count(struct rw_path *path, enum rw_total total)
{
	const struct ledger *ledger = ledger_of(path->conn);

	if (ledger)
		rw_counters_add(ledger->peer, path->port->index, total, 1);
}

void rw_publish_path_retired(struct rw_path *path)
{
	struct ledger *ledger = ledger_of(path->conn);

	if (!ledger)
		return;
	rw_conn_lock(path->conn);
	count_path(ledger, path);
	rw_conn_unlock(path->conn);
	ledger->paths[path->slot] = (struct tally){ 0 };
}

void rw_publish_close(struct rw_conn *conn)
{
	struct ledger *ledger = ledger_of(conn);

	if (ledger) {
		rw_conn_lock(conn);
		count_conn(ledger, conn);
		rw_conn_unlock(conn);
		rw_counters_drop_conn(&ledger->slot);
	}
	free(conn->published);
	conn->published = NULL;
}
