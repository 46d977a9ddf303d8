#include "transport/path/conn.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/settings.h"
#include "transport/net/context.h"
#include "transport/net/receiver.h"
#include "transport/net/sender.h"
#include "transport/path/message.h"
#include "transport/path/peer.h"
#include "transport/recovery/publish.h"
#include "transport/recovery/watchdog.h"

struct rw_table rw_conns;

struct rw_conn *rw_conn_find(const struct rw_peer *peer, uint64_t id)
{
	struct rw_conn *conn = rw_table_find(&rw_conns, id);

	return conn && conn->peer == peer ? conn : NULL;
}

static struct rw_conn *allocate(bool is_sender)
{
	size_t size = RW_ROUND_UP(sizeof(struct rw_conn), RW_CACHE_LINE);
	struct rw_conn *conn = aligned_alloc(RW_CACHE_LINE, size);

	if (!conn)
		return NULL;
	memset(conn, 0, size);
	conn->is_sender = is_sender;

	/* Not cleared: most are never used, and so take no memory. */
	conn->requests = malloc(is_sender ? sizeof(struct rw_send[RW_MAX_SENDS])
					  : sizeof(struct rw_recv[RW_MAX_RECEIVES]));
	if (!conn->requests || rw_table_add(&rw_conns, conn, &conn->id)) {
		free(conn->requests);
		free(conn);
		return NULL;
	}
	return conn;
}

int rw_conn_create(struct rw_pool *pool, struct rw_peer *peer, const struct rw_device *device,
		   bool is_sender, struct rw_conn **out, struct rw_why *why)
{
	struct rw_conn *conn = allocate(is_sender);

	if (!conn)
		return rw_explain(why, -ENOMEM, RW_NO_MEMORY);

	conn->pool = pool;
	conn->peer = peer;
	conn->device = device;
	conn->members = (uint8_t)device->port_count;
	conn->refs = 1;
	conn->profiled = rw_process.profiler != NULL;
	conn->recovery = rw_settings.recovery;
	conn->stall_timeout = (uint64_t)rw_settings.stall_ms * RW_MSEC;
	pthread_mutex_init(&conn->mr_lock, NULL);
	rw_list_init(&conn->mrs);
	rw_list_init(&conn->busy_node);
	rw_list_init(&conn->attention_node);
	if (!is_sender) {
		conn->receiver.key_lanes = conn->members;
		rw_list_init(&conn->receiver.listener_node);
	}

	pool->refs++;
	peer->refs++;
	peer->failed_at = 0; /* a new connection's failure is news */
	rw_list_append(&peer->conns, &conn->peer_node);
	rw_conn_lock(conn);
	rw_conn_touch(conn);
	rw_conn_unlock(conn);
	rw_watchdog_start();
	*out = conn;
	return 0;
}

int rw_conn_make_ring(struct rw_conn *conn, unsigned receiver_members, struct rw_why *why)
{
	conn->stride = rw_ring_stride(receiver_members);
	if (rw_block_alloc(conn->pool->slab, (size_t)conn->stride * RW_RING_SLOTS, &conn->ring))
		return rw_explain(why, -ENOMEM, RW_NO_MEMORY);
	return 0;
}

/* Sequence numbers start just below 2^31 or 2^32, so that no fault in wrapping can lie hidden. */
void rw_conn_set_seed(struct rw_conn *conn, uint64_t seed)
{
	conn->seed = seed;
	conn->seq = (uint32_t)(seed << 31) - 2 * RW_RING_SLOTS - (uint8_t)(seed >> 1);
}

void rw_conn_unlist(struct rw_conn *conn)
{
	rw_publish_close(conn);
	rw_table_remove(&rw_conns, conn->id);
	rw_list_remove(&conn->peer_node);
	rw_timer_cancel(&conn->timer);

	rw_conn_lock(conn);
	conn->id = 0;
	rw_list_remove(&conn->busy_node);
	rw_list_remove(&conn->attention_node);
	rw_conn_unlock(conn);
}

void rw_conn_release(struct rw_conn *conn)
{
	if (--conn->refs)
		return;

	if (conn->is_sender) {
		free(conn->sender.owed);
		free(conn->sender.denial);
	}
	rw_block_free(&conn->ring);
	rw_peer_release(conn->peer);
	rw_pool_release(conn->pool);
	pthread_mutex_destroy(&conn->mr_lock);
	free(conn->violation);
	free(conn->unlogged);
	free(conn->requests);
	free(conn);
}

void rw_conn_tell(struct rw_conn *conn, const struct rw_path *path, struct rw_message *message)
{
	message->conn = conn->remote_id;
	if (path) {
		message->path = path->id;
		message->slot = path->slot;
	}
	rw_message_send(conn->peer->link, message);
}

bool rw_conn_make_request(struct rw_conn *conn)
{
	struct rw_request *request;

	if (conn->requests_made == (conn->is_sender ? RW_MAX_SENDS : RW_MAX_RECEIVES))
		return false;
	request = rw_conn_request(conn, conn->requests_made++);
	memset(request, 0, conn->is_sender ? sizeof(struct rw_send) : sizeof(struct rw_recv));
	request->conn = conn;
	request->count = 1;
	if (!conn->is_sender)
		((struct rw_recv *)request)->waiting = 1;
	request->next = conn->free_requests;
	conn->free_requests = request;
	return true;
}

void rw_conn_touch(struct rw_conn *conn)
{
	conn->touched = true;
	if (conn->busy)
		return;

	conn->busy = true;
	rw_list_append(&conn->pool->busy, &conn->busy_node);
	if (conn->unsettled)
		rw_conn_wake(conn);
}

void rw_conn_wake(struct rw_conn *conn)
{
	if (!conn->id || !rw_list_empty(&conn->attention_node))
		return;
	rw_list_append(&conn->pool->attention, &conn->attention_node);
	rw_watchdog_call();
}

void rw_conn_review_soon(struct rw_conn *conn)
{
	rw_conn_lock(conn);
	rw_conn_wake(conn);
	rw_conn_unlock(conn);
}

void rw_conn_violated(struct rw_conn *conn, const char *format, ...)
{
	struct rw_why *why;
	va_list args;

	if (conn->violated || conn->abandoned)
		return;

	why = malloc(sizeof(*why));
	if (why) {
		va_start(args, format);
		vsnprintf(why->text, sizeof(why->text), format, args);
		va_end(args);
	}
	conn->violation = why;
	conn->violated = true;
	conn->left_by_peer = false;
	conn->error = NCCL_SYSTEM_ERROR;
	rw_conn_disturb(conn);
	rw_conn_wake(conn);
}

static void add_cq(struct rw_conn *conn, struct rw_cq *cq)
{
	for (unsigned i = 0; i < conn->cq_count; i++)
		if (conn->cqs[i] == cq)
			return;
	conn->cqs[conn->cq_count++] = cq;
}

void rw_conn_paths_changed(struct rw_conn *conn)
{
	conn->cq_count = 0;
	rw_for_each_path(path, conn)
		if (path->state != RW_PATH_OPENING)
			add_cq(conn, path->berth.cq);
	if (conn->is_sender)
		rw_sender_paths_changed(conn);
	else
		rw_receiver_choose_single(conn);
}

bool rw_conn_has_work(const struct rw_conn *conn)
{
	if (!conn->is_sender) {
		for (unsigned slot = 0; slot < RW_RING_SLOTS; slot++)
			if (conn->receiver.open[slot])
				return true;
		return conn->receiver.flushing;
	}

	rw_for_each_path(path, conn)
		if (path->posted != path->completed)
			return true;
	return rw_sender_behind(&conn->sender);
}
