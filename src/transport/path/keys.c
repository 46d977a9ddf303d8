#include "transport/path/keys.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/settings.h"
#include "transport/path/peer.h"
#include "transport/path/running_time.h"
#include "transport/path/scheduler.h"

#define RECALL_PAUSE_US 20000U
#define LONGEST_RECALL (RW_USUAL_GRACE_SECONDS * RW_SEC)

static int get_member_keys(const struct rw_conn *conn, struct rw_mr *mr, struct rw_why *why)
{
	for (unsigned slot = 0; slot < conn->members; slot++) {
		struct rw_port *port = conn->device->ports[slot];
		struct rw_keys keys = { 0 };
		int err = port->nic->dead ? 0 : rw_region_keys(mr->region, port, false, &keys, why);

		if (err && rw_nic_responds(port->nic)) /* it may die before its event is read */
			return err;
		mr->keys[slot] = rw_key_for(conn, keys);
	}
	return 0;
}

/* NCCL may read a setting otherwise than we do, so LL128's usual size always counts. */
static enum rw_use use_of(size_t size)
{
	if (size == RW_USUAL_LL128_BYTES || size == (size_t)rw_settings.ll128_bytes)
		return RW_USE_LL128;
	return size == (size_t)(rw_settings.ll_bytes < 0 ? RW_USUAL_LL_BYTES : rw_settings.ll_bytes)
		       ? RW_USE_LL
		       : RW_USE_OTHER;
}

static int make_mr(const struct rw_conn *conn, const struct rw_buffer *buffer, struct rw_mr **out,
		   struct rw_why *why)
{
	struct rw_mr *mr = calloc(1, sizeof(*mr));
	int err;

	if (!mr)
		return rw_explain(why, -ENOMEM, RW_NO_MEMORY);
	err = rw_region_get(buffer, conn->device->ports, conn->members, &mr->region, why);
	if (err)
		goto free_mr;
	err = get_member_keys(conn, mr, why);
	if (err)
		goto put_region;

	mr->on_gpu = rw_region_on_gpu(mr->region);
	mr->data = buffer->size ? buffer->data : NULL;
	mr->size = buffer->size;
	mr->use = (uint8_t)use_of(buffer->size);
	for (unsigned i = 0; i < RW_LOAN_SLOTS; i++) {
		mr->loans[i].state = RW_LOAN_NONE;
		rw_list_init(&mr->loans[i].node);
	}
	*out = mr;
	return 0;

put_region:
	rw_region_put(mr->region);
free_mr:
	free(mr);
	return err;
}

/* Keys on borrowed ports must not take the room that NCCL's own transport would have had. */
static int make_mr_in_room(const struct rw_conn *conn, const struct rw_buffer *buffer,
			   struct rw_mr **mr, struct rw_why *why)
{
	for (uint64_t until = rw_now() + LONGEST_RECALL;; usleep(RECALL_PAUSE_US)) {
		unsigned mark = rw_loans_returned();
		int err = make_mr(conn, buffer, mr, why);

		if (err != -ENOMEM || rw_now() > until || !rw_loans_recall(mark))
			return err;
	}
}

int rw_keys_register(struct rw_conn *conn, const struct rw_buffer *buffer, struct rw_mr **mr,
		     struct rw_why *why)
{
	int err = make_mr_in_room(conn, buffer, mr, why);

	if (err)
		return err;
	rw_pool_lock(conn->pool);
	rw_list_append(&conn->keys.mrs, &(*mr)->node);
	rw_pool_unlock(conn->pool);

	/* Borrowing will need distances, and an outage is no time to load them. */
	if ((*mr)->on_gpu && !atomic_exchange(&conn->keys.has_gpu_memory, true)) {
		rw_loop_lock();
		rw_peers_want_distances();
		rw_loop_unlock();
	}
	return 0;
}

void rw_keys_deregister(struct rw_conn *conn, struct rw_mr *mr)
{
	rw_pool_lock(conn->pool);
	rw_list_remove(&mr->node);
	rw_pool_unlock(conn->pool);
	rw_loans_end(conn, mr);
	rw_region_put(mr->region);
	free(mr);
}

void rw_keys_deregister_all(struct rw_conn *conn)
{
	for (;;) {
		struct rw_list *node;

		rw_pool_lock(conn->pool);
		node = rw_list_pop(&conn->keys.mrs);
		rw_pool_unlock(conn->pool);
		if (!node)
			return;
		rw_keys_deregister(conn, rw_container_of(node, struct rw_mr, node));
	}
}

static void set_local_slot(struct rw_path *path, unsigned slot)
{
	path->keys.local = (uint8_t)slot;
	path->keys.local_bit = (uint16_t)(1U << slot);
}

void rw_keys_add_path(struct rw_path *path)
{
	const struct rw_conn *conn = path->conn;

	set_local_slot(path, RW_KEY_SLOTS);
	for (unsigned i = conn->members; i--;)
		if (conn->device->ports[i] == path->spec.port && rw_key_slot_is_current(conn, i))
			set_local_slot(path, i);

	path->keys.remote = RW_KEY_SLOTS;
	for (uint8_t i = conn->terms.remote_members; i--;)
		if (conn->terms.remote_ports[i] == path->spec.remote_port &&
		    conn->terms.remote_nics[i] == conn->peer->ports[path->spec.remote_port].nic)
			path->keys.remote = i;
	if (rw_conn_sends(conn))
		path->spec.borrows = rw_path_borrows(path) || rw_path_peer_borrows(path);
}

bool rw_keys_reserve(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	int found;

	rw_pool_lock(conn->pool);
	found = rw_loan_take_slot(conn, path->spec.port);
	if (found >= 0) {
		set_local_slot(path, conn->members + (unsigned)found);
		path->keys.reserved = true;
	}
	rw_pool_unlock(conn->pool);
	if (found < 0)
		rw_why_write(&path->why, "%d other borrowed ports are still in use",
			     RW_BORROWED_SLOTS);
	return found >= 0;
}

static RW_POOL_LOCKED void set_offered(struct rw_path *path, bool offered)
{
	struct rw_conn *conn = path->conn;

	conn->keys.borrowed[path->keys.local - conn->members].offered = offered;
	conn->keys.offered_slots = conn->members;
	for (unsigned i = 0; i < RW_BORROWED_SLOTS; i++)
		if (conn->keys.borrowed[i].offered)
			conn->keys.offered_slots = (uint8_t)(conn->members + i + 1);
	rw_schedule_refresh(conn);
}

/* Those that a port may fail at: the first on the GPU, and each that will need a shadow. */
static RW_POOL_LOCKED enum rw_loan_state want_hard_buffers(struct rw_conn *conn, unsigned borrowed)
{
	enum rw_loan_state worst = RW_LOAN_READY;
	bool first = true;

	rw_list_for_each(node, &conn->keys.mrs) {
		struct rw_mr *mr = rw_container_of(node, struct rw_mr, node);

		mr->wants_shadow |= mr->on_gpu && mr->use == RW_USE_LL128;
		if (mr->on_gpu && (first || mr->wants_shadow))
			worst = rw_worse_loan(worst, rw_loan_want(conn, mr, borrowed));
		first &= !mr->on_gpu;
	}
	return worst;
}

enum rw_loan_state rw_keys_check(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	unsigned borrowed = path->keys.local - conn->members;
	const struct rw_borrowed_slot *slot = &conn->keys.borrowed[borrowed];
	const struct rw_why *denial;
	enum rw_loan_state state;

	rw_pool_lock(conn->pool);
	state = conn->ops->want_keys(conn, borrowed);
	if (path->spec.optional && conn->keys.has_gpu_memory)
		state = rw_worse_loan(state, want_hard_buffers(conn, borrowed));
	/* The request that wanted a loan may be gone, and the next would wait for the same NIC. */
	if (slot->lending_since)
		state = rw_worse_loan(state, RW_LOAN_WANTED);
	denial = slot->denial;
	if (state == RW_LOAN_READY && !rw_conn_sends(conn))
		set_offered(path, true);
	rw_pool_unlock(conn->pool);
	if (state == RW_LOAN_WANTED && rw_loan_is_overdue(slot))
		return (enum rw_loan_state)rw_explain(&path->why, RW_LOAN_DENIED,
						      "%s: a registration there does not return.",
						      path->spec.port->name);
	if (state == RW_LOAN_DENIED)
		rw_why_write(&path->why, "%s: %s", path->spec.port->name,
			     denial ? denial->text : RW_NO_MEMORY);
	return state;
}

bool rw_keys_expect_early(struct rw_path *path)
{
	struct rw_early_keys *early = calloc(1, sizeof(*early));

	rw_pool_lock(path->conn->pool);
	path->keys.early = early;
	rw_pool_unlock(path->conn->pool);
	return early;
}

void rw_keys_take_early(struct rw_path *path, const struct rw_message *keys)
{
	rw_pool_lock(path->conn->pool);
	*path->keys.early = keys->keys.early;
	path->keys.remote = (uint8_t)(path->conn->terms.remote_members + keys->keys.borrowed_slot);
	rw_pool_unlock(path->conn->pool);
}

void rw_keys_forget_early(struct rw_path *path)
{
	free(path->keys.early);
	path->keys.early = NULL;
}

void rw_keys_deny_usable(struct rw_conn *conn)
{
	for (unsigned i = 0; i < conn->schedule.usable_count; i++) {
		struct rw_path *path = conn->schedule.usable[i];

		if (!path->keys.denied)
			rw_conn_wake(conn);
		path->keys.denied = true;
	}
}

/* Its NIC may take long to stop it, and new offers must not wait for keys there meanwhile. */
void rw_keys_withdraw(struct rw_path *path)
{
	bool shared = false;

	rw_pool_lock(path->conn->pool);
	rw_for_each_path(other, path->conn)
		shared |= other != path && other->keys.local == path->keys.local &&
			  rw_path_in(other, RW_PATH_SHARING_KEYS | RW_PATHS_LIVE);
	if (path->keys.reserved && !shared)
		set_offered(path, false);
	rw_pool_unlock(path->conn->pool);
}

void rw_keys_remove_path(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;

	rw_pool_lock(conn->pool);
	rw_keys_forget_early(path);
	if (path->keys.reserved) {
		struct rw_borrowed_slot *slot =
			&conn->keys.borrowed[path->keys.local - conn->members];

		if (!--slot->users) {
			slot->unused_since = rw_running_time();
			set_offered(path, false);
			rw_conn_wake(conn);
		}
	}
	rw_pool_unlock(conn->pool);
}
