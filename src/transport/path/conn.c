#include "transport/path/conn.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "control/recorder.h"
#include "transport/path/observer.h"
#include "transport/path/peer.h"
#include "transport/path/running_time.h"
#include "transport/queue/cq.h"

/* Word that the peer has left can overtake its last completions. */
#define LINGER_TIME (100 * RW_MSEC)
#define LONGEST_LINGER_TIME (3 * RW_SEC)

#define LINE_BYTES 1400

enum event {
	ACCEPTED,
	ESTABLISH,
	PEER_LEFT,
	LAST_CHUNKS_IN,
	FAIL,
	ABANDON,
	UNLIST,
};

/* Each event leads to one state, from any of a set. */
static const struct transition {
	unsigned from;
	enum rw_conn_state next;
} transitions[] = {
	[ACCEPTED] = { RW_CONN_CONNECTING, RW_CONN_OPENING },
	[ESTABLISH] = { RW_CONN_OPENING, RW_CONN_ESTABLISHED },
	[PEER_LEFT] = { RW_CONNS_RUNNING, RW_CONN_LINGERING },
	[LAST_CHUNKS_IN] = { RW_CONN_LINGERING, RW_CONN_LEFT },
	[FAIL] = { RW_CONNS_RUNNING | RW_CONNS_PEERLESS, RW_CONN_FAILED },
	[ABANDON] = { RW_CONNS_RUNNING | RW_CONNS_PEERLESS | RW_CONN_FAILED, RW_CONN_STOPPED },
	[UNLIST] = { RW_CONN_STOPPED, RW_CONN_CLOSED },
};

/* Stands for a violation whose own text there was no memory to keep. */
static struct rw_failure no_memory = { { .kind = RW_CAUSE_NO_MEMORY }, { RW_NO_MEMORY } };

struct rw_table rw_conns;

static bool expects(const struct rw_conn *conn, enum event event)
{
	return rw_conn_in(conn, transitions[event].from);
}

/* The first error stays. */
static RW_LOOP_LOCKED void step(struct rw_conn *conn, enum event event, nccl_result_t error)
{
	if (!expects(conn, event))
		return;
	rw_timer_cancel(&conn->timer);
	conn->entered_at = rw_now();

	rw_pool_lock(conn->pool);
	conn->state = transitions[event].next;
	if (!conn->error)
		conn->error = error;
	conn->ops->paths_changed(conn);
	rw_conn_set_slow_path(conn, true);
	rw_pool_unlock(conn->pool);

	rw_observer->conn_changed(conn);
	conn->ops->conn_changed(conn);
}

int rw_conn_init(struct rw_conn *conn, const struct rw_conn_ops *ops, struct rw_pool *pool,
		 struct rw_peer *peer, const struct rw_device *device)
{
	conn->notes = calloc(1, rw_observer->conn_notes_bytes);
	if (!conn->notes || rw_table_add(&rw_conns, conn, &conn->id)) {
		free(conn->notes);
		return -ENOMEM;
	}

	conn->ops = ops;
	conn->pool = pool;
	conn->peer = peer;
	conn->device = device;
	conn->members = (uint8_t)device->port_count;
	conn->state = RW_CONN_CONNECTING;
	conn->slow_path = true;
	conn->refs = 1;
	rw_pool_hold(pool);
	rw_peer_add_conn(peer, conn);

	rw_pool_lock(pool);
	for (struct rw_borrowed_slot *slot = conn->keys.borrowed;
	     slot < conn->keys.borrowed + RW_LOAN_SLOTS; slot++) {
		slot->conn = conn;
		rw_list_init(&slot->wanted);
		rw_list_init(&slot->settled);
		pthread_mutex_init(&slot->lock, NULL);
	}
	for (unsigned i = 0; i < conn->members; i++)
		conn->keys.nics[i] = device->ports[i]->nic;
	rw_list_init(&conn->keys.mrs);
	conn->keys.offered_slots = conn->members;
	rw_list_init(&conn->use.busy_node);
	rw_list_init(&conn->use.woken_node);
	rw_conn_touch(conn);
	rw_pool_unlock(pool);
	rw_observer->conn_changed(conn);
	return 0;
}

void rw_conn_hold(struct rw_conn *conn)
{
	conn->refs++;
}

static RW_LOOP_LOCKED RW_UNCHECKED_LOCKING void destroy(struct rw_conn *conn)
{
	rw_assert(rw_conn_in(conn, RW_CONN_CLOSED));
	rw_block_free(&conn->ring.block);
	rw_peer_release(conn->peer);
	rw_pool_release(conn->pool);
	for (unsigned i = 0; i < RW_LOAN_SLOTS; i++) {
		pthread_mutex_destroy(&conn->keys.borrowed[i].lock);
		free(conn->keys.borrowed[i].denial);
	}
	if (conn->violation != &no_memory)
		free(conn->violation);
	free(conn->courier);
	free(conn->unlogged);
	free(conn->resend.chunks);
	free(conn->notes);
	conn->ops->free(conn);
}

void rw_conn_release(struct rw_conn *conn)
{
	if (!--conn->refs)
		destroy(conn);
}

struct rw_conn *rw_conn_find(const struct rw_peer *peer, uint64_t id)
{
	struct rw_conn *conn = rw_table_find(&rw_conns, id);

	return conn && conn->peer == peer ? conn : NULL;
}

void rw_conn_tell(struct rw_conn *conn, const struct rw_path *path, struct rw_message *message)
{
	message->conn = conn->terms.remote_id;
	if (path) {
		message->path = path->id;
		message->slot = path->slot;
	}
	rw_message_send(conn->peer->link, message);
}

void rw_path_tell(const struct rw_path *path, unsigned type)
{
	rw_conn_tell(path->conn, path, &(struct rw_message){ .type = (uint8_t)type });
}

void rw_conn_drain_cqs(struct rw_conn *conn)
{
	rw_for_each_cq(cq, conn)
		rw_cq_drain(conn->pool, *cq);
}

void rw_conn_touch(struct rw_conn *conn)
{
	conn->use.touched = true;
	if (conn->use.busy)
		return;

	conn->use.busy = true;
	rw_list_append(&conn->pool->busy, &conn->use.busy_node);
	if (conn->use.unsettled)
		rw_conn_wake(conn);
}

void rw_conn_visited(struct rw_conn *conn, bool in_use)
{
	conn->use.touched = false;
	conn->use.busy = in_use;
	if (in_use)
		rw_list_append(&conn->pool->busy, &conn->use.busy_node);
	rw_conn_set_slow_path(conn, true); /* so that the next call touches it */
}

void rw_conn_wake(struct rw_conn *conn)
{
	if (rw_conn_in(conn, RW_CONN_CLOSED) || !rw_list_empty(&conn->use.woken_node))
		return;
	rw_list_append(&conn->pool->woken, &conn->use.woken_node);
	rw_observer->wake();
}

void rw_conn_review_soon(struct rw_conn *conn)
{
	rw_pool_lock(conn->pool);
	rw_conn_wake(conn);
	rw_pool_unlock(conn->pool);
}

void rw_conn_set_unsettled(struct rw_conn *conn, bool unsettled)
{
	conn->use.unsettled = unsettled;
}

void rw_conn_accepted(struct rw_conn *conn)
{
	step(conn, ACCEPTED, NCCL_SUCCESS);
}

void rw_conn_establish(struct rw_conn *conn)
{
	step(conn, ESTABLISH, NCCL_SUCCESS);
}

void rw_conn_warn(const struct rw_conn *conn, struct rw_cause cause, const char *text)
{
	bool sends = rw_conn_sends(conn);

	rw_log(rw_peer_failure_is_news(conn->peer, cause) ? NCCL_LOG_WARN : NCCL_LOG_INFO, __FILE__,
	       __LINE__, "%s on %s %s %s: %s", sends ? "sending" : "receiving", conn->device->name,
	       sends ? "to" : "from", rw_link_name(conn->peer->link), text);
}

static RW_LOOP_LOCKED void log_failure(const struct rw_conn *conn, struct rw_cause cause,
				       const char *text)
{
	rw_conn_warn(conn, cause, text);
	rw_observer->conn_failed(conn, cause, text);
}

static RW_LOOP_LOCKED void log_when_it_matters(struct rw_conn *conn, struct rw_cause cause,
					       const struct rw_why *why)
{
	rw_assert(!conn->unlogged);
	conn->unlogged = malloc(sizeof(*conn->unlogged));
	if (conn->unlogged)
		*conn->unlogged = (struct rw_failure){ cause, *why };
	else
		log_failure(conn, cause, why->text);
}

static RW_LOOP_LOCKED void forget_unlogged(struct rw_conn *conn)
{
	free(conn->unlogged);
	conn->unlogged = NULL;
}

static bool peer_awaits_word(const struct rw_conn *conn)
{
	return rw_conn_in(conn, RW_CONNS_RUNNING) && conn->terms.remote_id;
}

static RW_LOOP_LOCKED void tell_of_failure(struct rw_conn *conn, struct rw_cause cause,
					   const char *text)
{
	struct rw_message message = { .type = RW_MSG_FAIL, .trouble.cause = cause };

	rw_why_write(&message.trouble.why, "%.467s%s", text, strlen(text) > 467 ? "..." : "");
	if (peer_awaits_word(conn))
		rw_conn_tell(conn, NULL, &message);
}

void rw_conn_fail(struct rw_conn *conn, nccl_result_t error, struct rw_cause cause,
		  const char *format, ...)
{
	char text[LINE_BYTES];
	va_list args;

	if (!expects(conn, FAIL))
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	log_failure(conn, cause, text);
	forget_unlogged(conn);
	tell_of_failure(conn, cause, text);
	step(conn, FAIL, error);
}

void rw_conn_violated(struct rw_conn *conn, struct rw_cause cause, const char *format, ...)
{
	struct rw_failure *failure;
	va_list args;

	if (conn->violation || rw_conn_in(conn, RW_CONNS_ABANDONED))
		return;

	failure = malloc(sizeof(*failure));
	if (failure) {
		failure->cause = cause;
		va_start(args, format);
		vsnprintf(failure->why.text, sizeof(failure->why.text), format, args);
		va_end(args);
	}
	conn->violation = failure ? failure : &no_memory;
	conn->error = cause.kind == RW_CAUSE_OVERSIZE ? NCCL_INVALID_USAGE : NCCL_SYSTEM_ERROR;
	conn->ops->paths_changed(conn);
	rw_conn_set_slow_path(conn, true);
	rw_conn_wake(conn);
}

void rw_conn_report_violation(struct rw_conn *conn)
{
	const struct rw_failure *failure = conn->violation;

	if (failure)
		rw_conn_fail(conn, NCCL_SYSTEM_ERROR, failure->cause, "%s", failure->why.text);
}

/* The caller may exit on seeing the error, so the log, the record and the peer come first. */
static void settle_error(struct rw_conn *conn)
{
	rw_loop_lock();
	rw_conn_report_violation(conn);
	if (conn->unlogged)
		log_failure(conn, conn->unlogged->cause, conn->unlogged->why.text);
	forget_unlogged(conn);
	if (!conn->error_due)
		conn->error_due = rw_now() + conn->error_delay;
	rw_loop_unlock();
}

/* NCCL will not shrink a communicator that has had an error, and its own NIC would still be
 * retrying. */
nccl_result_t rw_conn_error(struct rw_conn *conn)
{
	if (!conn->error_due || conn->violation)
		settle_error(conn);
	if (rw_conn_in(conn, RW_CONN_LEFT) && rw_now() < conn->error_due)
		return NCCL_SUCCESS;
	rw_recorder_flush();
	return conn->error;
}

static RW_LOOP_LOCKED RW_POOL_LOCKED bool awaits_last_chunks(const struct rw_conn *conn)
{
	rw_for_each_path(path, conn)
		if (!rw_conn_sends(conn) && path->fence.peer_count &&
		    rw_before(path->window.arrived, path->fence.peer_count))
			return true;
	return false;
}

static RW_LOOP_LOCKED void linger(struct rw_timer *timer)
{
	struct rw_conn *conn = rw_container_of(timer, struct rw_conn, timer);
	uint64_t now = rw_now();
	bool waits;

	rw_pool_lock(conn->pool);
	rw_conn_drain_cqs(conn);
	waits = awaits_last_chunks(conn);
	rw_pool_unlock(conn->pool);
	if (waits && now - conn->entered_at < LONGEST_LINGER_TIME)
		rw_timer_set(timer, now + LINGER_TIME);
	else
		step(conn, LAST_CHUNKS_IN, NCCL_REMOTE_ERROR);
}

void rw_conn_peer_left(struct rw_conn *conn, struct rw_cause cause, const struct rw_why *why,
		       uint64_t delay)
{
	uint64_t wait = rw_conn_in(conn, RW_CONN_ESTABLISHED) ? LINGER_TIME : 0;
	struct rw_why line = *why;

	if (!expects(conn, PEER_LEFT))
		return;
	if (cause.kind == RW_CAUSE_PEER_GONE && !cause.at_peer) /* in case it is not */
		tell_of_failure(conn, cause, "it took this process for gone, as nothing answered.");
	conn->error_delay = delay;
	if (delay)
		rw_explain_delay(&line);
	log_when_it_matters(conn, cause, &line);
	step(conn, PEER_LEFT, NCCL_SUCCESS);
	conn->timer.expired = linger;
	rw_timer_set(&conn->timer, conn->entered_at + wait);
}

/* The counts come after the change of state, which ends all posting. */
static RW_LOOP_LOCKED void send_close(struct rw_conn *conn)
{
	struct rw_message message;

	memset(&message, 0, sizeof(message));
	message.type = RW_MSG_CLOSE;
	rw_pool_lock(conn->pool);
	rw_for_each_path(path, conn) {
		message.close.paths[path->slot] = path->id;
		message.close.chunks[path->slot] =
			rw_conn_sends(conn) ? path->window.completed : path->window.arrived;
	}
	rw_pool_unlock(conn->pool);
	rw_conn_tell(conn, NULL, &message);
}

void rw_conn_abandon(struct rw_conn *conn, const struct rw_why *why)
{
	bool tell = peer_awaits_word(conn);

	if (why && rw_conn_in(conn, RW_CONNS_RUNNING))
		log_when_it_matters(conn, RW_CAUSE(DEREGISTERED), why);
	rw_pool_lock(conn->pool);
	rw_conn_drain_cqs(conn);
	rw_pool_unlock(conn->pool);
	step(conn, ABANDON, NCCL_INVALID_USAGE);
	if (tell)
		send_close(conn);
}

void rw_conn_unlist(struct rw_conn *conn)
{
	step(conn, UNLIST, NCCL_SUCCESS);
	rw_table_remove(&rw_conns, conn->id);
	rw_list_remove(&conn->peer_node);

	rw_pool_lock(conn->pool);
	rw_list_remove(&conn->use.busy_node);
	rw_list_remove(&conn->use.woken_node);
	rw_pool_unlock(conn->pool);
}
