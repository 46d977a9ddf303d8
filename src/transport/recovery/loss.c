#include "transport/recovery/loss.h"

#include "transport/path/window.h"
#include "transport/recovery/lossy.h"

#define MAX_DOUBLINGS 5U

static RW_LOOP_LOCKED void shun(struct rw_port_pair *pair)
{
	struct rw_pair_loss *loss = &pair->loss;
	uint64_t now = rw_now();

	if (now > loss->shunned_until + RW_FLAP_MEMORY)
		loss->times = 0;
	loss->shunned_until = now + (RW_FIRST_SHUN << RW_MIN(loss->times, MAX_DOUBLINGS));
	loss->times++;
	loss->counted_until = loss->shunned_until;
	loss->debt = RW_LOSS_DEBT - RW_LOSS_PER_STALL / 2; /* one early stall ends the next trial */
	rw_wake_senders(pair->peer);
}

/* The debt grows while more time is lost than not. A stall that was not shown to be loss is
 * neither. */
static RW_LOOP_LOCKED void account(const struct rw_stall *stall, bool lost)
{
	struct rw_pair_loss *loss = &stall->pair->loss;
	uint64_t clean_from = RW_MAX(stall->opened_at, loss->counted_until);
	uint64_t from = RW_MAX(stall->from, clean_from), to = stall->to;

	if (to <= loss->counted_until)
		return;
	loss->debt -= RW_MIN(loss->debt, from - clean_from);
	loss->debt += lost ? RW_MIN(to - from, RW_LOSS_PER_STALL) : 0;
	loss->counted_until = to;
	if (loss->debt >= RW_LOSS_DEBT)
		shun(stall->pair);
}

void rw_loss_hear(const struct rw_path *path)
{
	struct rw_conn *conn = path->conn;

	if (!path->notes->loss.witness)
		return;
	rw_pool_lock(conn->pool);
	conn->notes->loss.witnessed |= path->window.completed != path->notes->loss.completed;
	rw_pool_unlock(conn->pool);
}

static RW_LOOP_LOCKED void judge(struct rw_timer *timer)
{
	struct rw_conn_notes *notes = rw_container_of(timer, struct rw_conn_notes, loss.timer);
	const struct rw_port_pair *pair = notes->loss.pair;
	struct rw_conn *conn = notes->conn;
	bool lost;

	rw_pool_lock(conn->pool);
	rw_conn_drain_cqs(conn);
	rw_pool_unlock(conn->pool);
	rw_for_each_path(path, conn)
		rw_loss_hear(path);
	lost = notes->loss.witnessed && !pair->probe_queued;
	if (lost) { /* waiting longer would only cost more */
		notes->raised_timeout = RW_MIN(notes->raised_timeout, notes->loss.timeout);
		rw_lossy_stall(notes->loss.pair, notes->loss.from, notes->loss.to);
	}
	account(&notes->loss, lost);
}

/* A path that was busy all along may complete a chunk just now by chance, so it is no witness. */
void rw_loss_watch(struct rw_path *stalled)
{
	struct rw_conn *conn = stalled->conn;
	struct rw_conn_notes *notes = conn->notes;
	uint64_t since = stalled->notes->health.stalled_since;

	if (notes->loss.timer.when)
		return;
	rw_pool_lock(conn->pool);
	rw_for_each_path(path, conn) {
		path->notes->loss.witness =
			rw_path_in(path, RW_PATH_ACTIVE) &&
			(rw_window_is_empty(path) || path->ends.opened_at > since);
		path->notes->loss.completed = path->window.completed;
	}
	rw_pool_unlock(conn->pool);

	notes->loss.witnessed = false;
	notes->loss.pair = stalled->notes->pair;
	notes->loss.from = since - RW_TICK / 2; /* it began between two visits */
	notes->loss.opened_at = stalled->ends.opened_at;
	notes->loss.to = rw_now();
	notes->loss.timeout = stalled->notes->health.timeout_when_suspected;
	notes->loss.timer.expired = judge;
	rw_timer_set(&notes->loss.timer, notes->loss.to + notes->loss.timeout / 4);
}

void rw_loss_forget(struct rw_conn *conn)
{
	rw_timer_cancel(&conn->notes->loss.timer);
}
