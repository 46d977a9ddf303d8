#include "transport/net/staging.h"

#include <string.h>

#include "transport/path/courier.h"
#include "transport/path/window.h"

static struct rw_mr *mr_of(const struct rw_staged_chunk *chunk)
{
	return ((const struct rw_recv *)chunk->owner)->buffers[0].mr;
}

static RW_POOL_LOCKED bool fits(const struct rw_shadow *shadow,
				const struct rw_offer_buffer *buffer, struct rw_extent extent)
{
	uint64_t end = (uint64_t)extent.offset + extent.length;

	return shadow && extent.length && extent.offset % RW_LINE_BYTES == 0 &&
	       end <= buffer->size && buffer->address >= shadow->start &&
	       buffer->address + end <= shadow->start + shadow->size;
}

void rw_staging_add(struct rw_recv *recv, unsigned slot, const struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	struct rw_staging *staging = &rw_receiver_of(conn)->staging;
	const struct rw_offer_buffer *buffer = rw_comm_offer(recv->request.comm, slot)->buffers;
	struct rw_extent extent = rw_window_extent(path);
	struct rw_shadow *shadow = recv->buffers[0].mr->shadow;
	struct rw_staged_chunk *chunk;

	if (!fits(shadow, buffer, extent) || rw_list_empty(&shadow->free_chunks)) {
		rw_conn_violated(conn, RW_CAUSE(STRAY_CHUNK),
				 "a chunk of %u bytes at offset %u cannot be staged. Open receives "
				 "must not overlap. If none did: " RW_REPORT_BUG,
				 extent.length, extent.offset);
		recv->staged++; /* so that it is never done */
		return;
	}
	chunk = rw_container_of(rw_list_pop(&shadow->free_chunks), struct rw_staged_chunk, node);
	*chunk =
		(struct rw_staged_chunk){ .owner = recv,
					  .address = buffer->address + extent.offset,
					  .length = extent.length,
					  .borrowed = (uint8_t)(path->keys.local - conn->members) };
	if (!staging->count++)
		rw_list_init(&staging->chunks);
	rw_list_append(&staging->chunks, &chunk->node);
	staging->through[chunk->borrowed]++;
	recv->staged++;
}

uint16_t rw_staging_slots(const struct rw_recv_comm *receiver)
{
	unsigned slots = 0;

	for (unsigned i = 0; i < RW_BORROWED_SLOTS; i++)
		slots |= (unsigned)(receiver->staging.through[i] != 0) << i;
	return (uint16_t)(slots << receiver->comm.conn.members);
}

static RW_POOL_LOCKED void finish(struct rw_staging *staging, struct rw_staged_chunk *chunk)
{
	((struct rw_recv *)chunk->owner)->staged--;
	staging->count--;
	staging->through[chunk->borrowed]--;
	staging->bytes += chunk->length;
	rw_list_remove(&chunk->node);
	rw_list_append(&mr_of(chunk)->shadow->free_chunks, &chunk->node);
}

/* Returns whether its flags are to be inverted, one way or the other, before it can go on. */
static RW_POOL_LOCKED bool advance(struct rw_recv_comm *receiver, struct rw_staged_chunk *chunk)
{
	struct rw_conn *conn = &receiver->comm.conn;

	if (chunk->ticket) {
		enum rw_read_fate fate = rw_courier_fate(conn, chunk->ticket);

		if (fate == RW_READ_PENDING)
			return false;
		if (fate == RW_READ_DONE && chunk->bodies_landed) {
			finish(&receiver->staging, chunk);
			return false;
		}
		chunk->bodies_landed = fate == RW_READ_DONE;
		chunk->ticket = 0;
	}
	if (chunk->inverted == chunk->bodies_landed)
		return true;
	chunk->ticket = rw_courier_post(conn, mr_of(chunk), chunk->address, chunk->length);
	return false;
}

/* Returns the oldest chunk that is to be inverted; NULL if there is none. */
static RW_POOL_LOCKED struct rw_staged_chunk *advance_all(struct rw_recv_comm *receiver)
{
	struct rw_conn *conn = &receiver->comm.conn;
	struct rw_staged_chunk *oldest = NULL;

	if (!rw_staging_has_chunks(receiver) || rw_conn_in(conn, RW_CONNS_ABANDONED))
		return NULL;
	rw_for_each_cq(cq, conn)
		rw_cq_poll(conn->pool, *cq);
	rw_courier_poll(conn);
	rw_list_for_each_safe(node, &receiver->staging.chunks) {
		struct rw_staged_chunk *chunk = rw_container_of(node, struct rw_staged_chunk, node);

		if (advance(receiver, chunk) && !oldest)
			oldest = chunk;
	}
	return oldest;
}

static void invert_flags(struct rw_shadow *shadow, struct rw_staged_chunk *chunk)
{
	char *data = shadow->memory + (chunk->address - shadow->start);
	uint64_t flag;

	for (size_t end = RW_LINE_BYTES; end <= chunk->length; end += RW_LINE_BYTES) {
		memcpy(&flag, data + end - sizeof(flag), sizeof(flag));
		flag = ~flag;
		memcpy(data + end - sizeof(flag), &flag, sizeof(flag));
	}
	chunk->inverted = !chunk->inverted;
}

/* One call inverts one chunk at most, and then posts it. */
void rw_staging_advance(struct rw_recv_comm *receiver)
{
	struct rw_pool *pool = receiver->comm.conn.pool;
	struct rw_shadow *shadow = NULL;
	struct rw_staged_chunk *chunk;

	if (!rw_pool_try_lock(pool))
		return;
	chunk = advance_all(receiver);
	if (chunk) {
		shadow = mr_of(chunk)->shadow;
		shadow->held = true;
	}
	rw_pool_unlock(pool);
	if (!chunk)
		return;

	invert_flags(shadow, chunk);
	shadow->held = false;
	if (rw_pool_try_lock(pool)) {
		advance_all(receiver);
		rw_pool_unlock(pool);
	}
}
