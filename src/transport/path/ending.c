#include "transport/path/ending.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "transport/net/connect.h"
#include "transport/net/mr.h"
#include "transport/net/progress.h"
#include "transport/net/sender.h"
#include "transport/queue/completion.h"
#include "transport/recovery/publish.h"
#include "transport/recovery/watchdog.h"

/* Word that the peer has left can overtake its last completions. */
#define SETTLING_TIME (100 * RW_MSEC)
#define LONGEST_SETTLING_TIME (3 * RW_SEC)

/* Connections with one peer fail one after another, as they are used, and the first says why. */
#define SAME_FAILURE_TIME (600 * RW_SEC)

#define STOP_TRIES 2
#define LINE_BYTES 900

static void describe(const struct rw_conn *conn, const char *text, char *line, size_t size)
{
	snprintf(line, size, "%s on %s %s %s: %s", conn->is_sender ? "sending" : "receiving",
		 conn->device->name, conn->is_sender ? "to" : "from",
		 rw_link_name(conn->peer->link), text);
}

/* Paths that may carry data stay, so that stopping finds them. A sender does not wait for USE to
 * arrive. */
static void end(struct rw_conn *conn)
{
	conn->ending = true;
	rw_timer_cancel(&conn->timer);
	rw_for_each_path(path, conn)
		if (path->state < RW_PATH_LIVE && (conn->is_sender || path->state != RW_PATH_OPEN))
			rw_path_retire(path);
}

static void set_error(struct rw_conn *conn, nccl_result_t error)
{
	rw_conn_lock(conn);
	if (!conn->error)
		conn->error = error;
	rw_conn_disturb(conn);
	rw_conn_unlock(conn);
	rw_publish_conn(conn);
	if (!conn->is_sender && !conn->established)
		rw_listener_deliver(conn);
}

static void log_when_it_matters(struct rw_conn *conn, const char *kind, const char *detail)
{
	struct rw_why text, line, *kept;

	if (conn->ending)
		return;
	rw_why_write(&text, "%s%s", kind, detail);
	describe(conn, text.text, line.text, sizeof(line.text));
	kept = malloc(sizeof(*kept));
	if (kept)
		*kept = line;
	else
		rw_warn("%s", line.text);
	conn->unlogged_kind = kind;
	conn->unlogged = kept;
}

static void tell_once(struct rw_conn *conn, struct rw_message *message)
{
	if (!conn->told && conn->remote_id)
		rw_conn_tell(conn, NULL, message);
	conn->told = true;
}

void rw_conn_log_failure(const struct rw_conn *conn, const void *kind, const char *line)
{
	uint64_t now = rw_now(), last = atomic_exchange(&conn->peer->failed_at, now);

	if (atomic_exchange(&conn->peer->failure_kind, kind) == kind && last &&
	    now < last + SAME_FAILURE_TIME)
		rw_info("%s", line);
	else
		rw_warn("%s", line);
}

void rw_conn_fail(struct rw_conn *conn, nccl_result_t error, const char *format, ...)
{
	struct rw_message message = { .type = RW_MSG_FAIL };
	char text[LINE_BYTES], line[2 * LINE_BYTES];
	va_list args;

	if (conn->reported)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	describe(conn, text, line, sizeof(line));
	rw_conn_log_failure(conn, format, line);
	conn->reported = true;

	rw_why_write(&message.trouble.why, "%.470s", text);
	tell_once(conn, &message);
	free(atomic_exchange(&conn->unlogged, NULL));
	conn->left_by_peer = false;
	end(conn);
	set_error(conn, error);
}

void rw_conn_report_violation(struct rw_conn *conn)
{
	if (conn->violated)
		rw_conn_fail(conn, NCCL_SYSTEM_ERROR, "%s",
			     conn->violation ? conn->violation->text : RW_NO_MEMORY);
}

/* With the pool's lock. */
static bool awaits_last_chunks(const struct rw_conn *conn)
{
	rw_for_each_path(path, conn)
		if (!conn->is_sender && path->sent && rw_before(path->arrived, path->sent))
			return true;
	return false;
}

static void settle(struct rw_timer *timer)
{
	struct rw_conn *conn = rw_container_of(timer, struct rw_conn, timer);
	uint64_t now = rw_now();
	bool waits;

	rw_conn_lock(conn);
	rw_poll_conn_all(conn);
	waits = awaits_last_chunks(conn);
	rw_conn_unlock(conn);
	if (waits && now - conn->left_at < LONGEST_SETTLING_TIME)
		rw_timer_set(timer, now + SETTLING_TIME);
	else
		set_error(conn, NCCL_REMOTE_ERROR);
}

void rw_conn_left(struct rw_conn *conn, const char *kind, const char *detail)
{
	if (conn->ending)
		return;
	log_when_it_matters(conn, kind, detail);
	conn->told = true;
	conn->left_by_peer = true;
	conn->left_at = rw_now();
	end(conn);

	conn->timer.expired = settle;
	rw_timer_set(&conn->timer, conn->left_at + (conn->established ? SETTLING_TIME : 0));
}

void rw_on_fail(struct rw_conn *conn, const struct rw_message *message)
{
	rw_conn_left(conn, "the peer gave up: ", message->trouble.why.text);
}

/* A receiver that has all it wanted may close before its last acknowledgement has got through. */
void rw_on_close(struct rw_conn *conn, const struct rw_message *message)
{
	rw_conn_lock(conn);
	rw_poll_conn_all(conn);
	rw_for_each_path(path, conn) {
		uint32_t chunks = message->close.chunks[path->slot];

		if (message->close.paths[path->slot] != path->id)
			continue;
		if (!conn->is_sender) {
			path->sent = chunks;
		} else if (rw_before(path->completed, chunks)) {
			rw_sender_settle(path, chunks);
			conn->sender.settled_early = true;
		}
	}
	rw_conn_unlock(conn);
	rw_conn_left(conn, "the peer closed the connection. It may have aborted; see its log.", "");
}

/* From here on nothing is posted, and nothing is logged unless the connection is used again. */
static void leave(struct rw_conn *conn)
{
	struct rw_message message;

	memset(&message, 0, sizeof(message));
	message.type = RW_MSG_CLOSE;
	rw_conn_lock(conn);
	rw_poll_conn_all(conn);
	conn->abandoned = true;
	if (!conn->error)
		conn->error = NCCL_INVALID_USAGE;
	rw_conn_disturb(conn);
	rw_for_each_path(path, conn) {
		message.close.paths[path->slot] = path->id;
		message.close.chunks[path->slot] =
			conn->is_sender ? path->completed : path->arrived;
	}
	rw_conn_unlock(conn);

	tell_once(conn, &message);
	conn->left_by_peer = false;
	conn->reported = true;
	end(conn);
}

static void release_all(struct rw_path *const *paths, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		rw_path_release(paths[i]);
}

/* A queue pair that will not stop is destroyed, unless a job is using it: that one is stopping. */
static void stop_for_good(struct rw_path *path)
{
	bool alone;

	for (int tries = 0; tries < STOP_TRIES; tries++)
		if (!rw_qp_stop(&path->qp))
			return;
	rw_loop_lock();
	alone = path->refs == 2;
	rw_loop_unlock();
	if (alone)
		rw_qp_destroy(&path->qp);
}

void rw_conn_stop(struct rw_conn *conn)
{
	struct rw_path *paths[RW_MAX_PATHS];
	unsigned count = 0;

	rw_loop_lock();
	log_when_it_matters(
		conn, "it was stopped when a buffer with open requests was deregistered.", "");
	leave(conn);
	rw_for_each_path(path, conn) {
		if (conn->stopped)
			break;
		path->refs++;
		paths[count++] = path;
	}
	rw_loop_unlock();

	for (unsigned i = 0; i < count; i++)
		stop_for_good(paths[i]);

	rw_loop_lock();
	conn->stopped = true;
	release_all(paths, count);
	rw_loop_unlock();
}

nccl_result_t rw_close(void *comm)
{
	struct rw_path *paths[RW_MAX_PATHS];
	struct rw_conn *conn = comm;
	struct rw_pool *pool;
	unsigned count = 0;
	bool has_work;

	if (!conn)
		return NCCL_SUCCESS;
	pool = conn->pool;
	rw_conn_lock(conn);
	has_work = rw_conn_has_work(conn);
	rw_conn_unlock(conn);
	if (has_work)
		rw_conn_stop(conn);

	rw_loop_lock();
	rw_watchdog_last_look(conn);
	leave(conn);
	rw_listener_forget(conn);
	rw_conn_unlist(conn);
	pool->refs++;
	rw_for_each_path(path, conn) {
		if (path->refs == 1) {
			path->refs++;
			paths[count++] = path;
		}
		rw_path_retire(path);
	}
	rw_loop_unlock();

	for (unsigned i = 0; i < count; i++)
		rw_path_dismantle(paths[i]);
	rw_mrs_drop(conn);

	rw_loop_lock();
	release_all(paths, count);
	rw_conn_release(conn);
	rw_loop_unlock();
	rw_pool_release_now(pool);
	return NCCL_SUCCESS;
}

nccl_result_t rw_conn_give_up(struct rw_conn *conn)
{
	nccl_result_t error = rw_conn_error(conn);

	rw_close(conn);
	return error;
}
