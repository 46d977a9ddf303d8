#include "transport/path/keys.h"

#include <errno.h>
#include <stdlib.h>

#include "transport/path/peer.h"
#include "transport/path/scheduler.h"

static uint32_t key_for(const struct rw_conn *conn, struct rw_keys keys)
{
	return rw_conn_sends(conn) ? keys.local : keys.remote;
}

/* Without cudart the home port stands for the GPU, since NCCL chose it for being near. */
static enum rw_distance distance_of(const struct rw_conn *conn, const struct rw_mr *mr,
				    const struct rw_port *port)
{
	rw_pci_id gpu = mr->on_gpu ? rw_region_gpu(mr->region) : RW_PCI_UNKNOWN;
	enum rw_distance distance = RW_DISTANCE_UNKNOWN;

	if (!mr->on_gpu && rw_settings.borrow != RW_BORROW_SWITCH)
		return distance; /* it does not matter */
	rw_topology_load();
	if (gpu != RW_PCI_UNKNOWN)
		distance = rw_gpu_distance(port, gpu);
	return distance != RW_DISTANCE_UNKNOWN ? distance
					       : rw_port_distance(port, conn->device->ports[0]);
}

static int check_distance(const struct rw_mr *mr, enum rw_distance distance, struct rw_why *why)
{
	if (rw_settings.borrow == RW_BORROW_NONE)
		return rw_explain(why, -EPERM, "NCCL_RAILWEAVE_BORROW is none.");
	if (rw_settings.borrow == RW_BORROW_ANY ||
	    (rw_settings.borrow == RW_BORROW_NUMA && !mr->on_gpu))
		return 0;
	if (distance == RW_DISTANCE_UNKNOWN)
		return rw_explain(why, -EPERM,
				  "its PCI distance is unknown. Install hwloc, or set "
				  "NCCL_RAILWEAVE_BORROW=any.");
	if (rw_settings.borrow == RW_BORROW_SWITCH && distance > RW_DISTANCE_SWITCH)
		return rw_explain(why, -EPERM,
				  "it is across a PCIe host bridge. NCCL_RAILWEAVE_BORROW=numa "
				  "would allow that.");
	if (distance > RW_DISTANCE_NUMA)
		return rw_explain(why, -EPERM,
				  "it is not on the GPU's NUMA node. NCCL_RAILWEAVE_BORROW=any "
				  "would allow that.");
	return 0;
}

/* NCCL chose its protocols for the home port's PCIe route, so elsewhere order must be strict. */
static int fit(struct rw_conn *conn, struct rw_mr *mr, unsigned borrowed, struct rw_port *port,
	       struct rw_why *why)
{
	enum rw_distance distance = distance_of(conn, mr, port);
	struct rw_keys keys = { 0 };
	int err = check_distance(mr, distance, why);

	if (!err)
		err = rw_region_keys(mr->region, port, mr->on_gpu, &keys, why);

	rw_pool_lock(conn->pool);
	if (!err)
		mr->keys[conn->members + borrowed] = key_for(conn, keys);
	mr->denied[borrowed] = err;
	mr->far[borrowed] = mr->on_gpu && distance > RW_DISTANCE_SWITCH;
	rw_pool_unlock(conn->pool);
	return err;
}

static int get_member_keys(const struct rw_conn *conn, struct rw_mr *mr, struct rw_why *why)
{
	for (unsigned slot = 0; slot < conn->members; slot++) {
		struct rw_port *port = conn->device->ports[slot];
		struct rw_keys keys = { 0 };
		int err = port->nic->dead ? 0 : rw_region_keys(mr->region, port, false, &keys, why);

		if (err && rw_nic_responds(port->nic)) /* it may die before its event is read */
			return err;
		mr->keys[slot] = key_for(conn, keys);
	}
	return 0;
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
	*out = mr;
	return 0;

put_region:
	rw_region_put(mr->region);
free_mr:
	free(mr);
	return err;
}

/* If it does not fit a borrowed port, the paths there are replaced when it is first used. */
int rw_keys_register(struct rw_conn *conn, const struct rw_buffer *buffer, struct rw_mr **mr,
		     struct rw_why *why)
{
	struct rw_conn_keys *keys = &conn->keys;
	int err = make_mr(conn, buffer, mr, why);
	bool first_on_gpu;

	if (err)
		return err;
	pthread_mutex_lock(&keys->lock);
	for (unsigned i = 0; i < RW_BORROWED_SLOTS; i++) {
		struct rw_port *port = keys->borrowed[i].registering_on;

		if (port)
			fit(conn, *mr, i, port, why);
	}
	rw_list_append(&keys->mrs, &(*mr)->node);
	first_on_gpu = (*mr)->on_gpu && !keys->has_gpu_memory;
	keys->has_gpu_memory |= (*mr)->on_gpu;
	pthread_mutex_unlock(&keys->lock);

	/* Borrowing will need distances, and an outage is no time to load them. */
	if (first_on_gpu) {
		rw_loop_lock();
		rw_peers_want_distances();
		rw_loop_unlock();
	}
	return 0;
}

static void drop(struct rw_mr *mr)
{
	rw_region_put(mr->region);
	free(mr);
}

void rw_keys_deregister(struct rw_conn *conn, struct rw_mr *mr)
{
	pthread_mutex_lock(&conn->keys.lock);
	rw_list_remove(&mr->node);
	pthread_mutex_unlock(&conn->keys.lock);
	drop(mr);
}

void rw_keys_deregister_all(struct rw_conn *conn)
{
	pthread_mutex_lock(&conn->keys.lock);
	for (struct rw_list *node; (node = rw_list_pop(&conn->keys.mrs));)
		drop(rw_container_of(node, struct rw_mr, node));
	pthread_mutex_unlock(&conn->keys.lock);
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
		if (conn->device->ports[i] == path->spec.port)
			set_local_slot(path, i);

	path->keys.remote = RW_KEY_SLOTS;
	for (uint8_t i = conn->terms.remote_members; i--;)
		if (conn->terms.remote_ports[i] == path->spec.remote_port)
			path->keys.remote = i;
}

/* A slot keeps its port while data that came through it is still to be flushed. */
static RW_LOOP_LOCKED RW_POOL_LOCKED int find_slot(struct rw_conn *conn, const struct rw_port *port)
{
	unsigned unflushed = (unsigned)conn->ops->workload(conn).key_slots >> conn->members;

	for (int i = 0; i < RW_BORROWED_SLOTS; i++)
		if (conn->keys.borrowed[i].port == port)
			return i;
	for (int i = 0; i < RW_BORROWED_SLOTS; i++)
		if (!conn->keys.borrowed[i].users && !(unflushed >> i & 1))
			return i;
	return -1;
}

bool rw_keys_reserve(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	int found;

	rw_pool_lock(conn->pool);
	found = find_slot(conn, path->spec.port);
	if (found >= 0) {
		conn->keys.borrowed[found].port = path->spec.port;
		conn->keys.borrowed[found].users++;
		set_local_slot(path, conn->members + (unsigned)found);
		path->keys.reserved = true;
	}
	rw_pool_unlock(conn->pool);
	if (found < 0)
		rw_why_write(&path->why, "%d other borrowed ports are still in use",
			     RW_BORROWED_SLOTS);
	return found >= 0;
}

int rw_keys_fill(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	struct rw_port *port = path->spec.port;
	unsigned borrowed = path->keys.local - conn->members;
	struct rw_why why;
	int err = 0;

	pthread_mutex_lock(&conn->keys.lock);
	conn->keys.borrowed[borrowed].registering_on = port;
	rw_list_for_each(node, &conn->keys.mrs) {
		err = fit(conn, rw_container_of(node, struct rw_mr, node), borrowed, port, &why);
		if (err)
			break;
	}
	pthread_mutex_unlock(&conn->keys.lock);
	return err ? rw_explain(&path->why, err, "%s: %s", port->name, why.text) : 0;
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

void rw_keys_offer(struct rw_path *path)
{
	set_offered(path, true);
}

bool rw_keys_take_early(struct rw_path *path, const struct rw_message *keys)
{
	struct rw_early_keys *early = malloc(sizeof(*early));

	if (!early)
		return false;
	*early = keys->keys.early;
	rw_pool_lock(path->conn->pool);
	path->keys.early = early;
	path->keys.remote = (uint8_t)(path->conn->terms.remote_members + keys->keys.borrowed_slot);
	rw_pool_unlock(path->conn->pool);
	return true;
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

void rw_keys_remove_path(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;

	rw_pool_lock(conn->pool);
	rw_keys_forget_early(path);
	if (path->keys.reserved) {
		struct rw_borrowed_slot *slot =
			&conn->keys.borrowed[path->keys.local - conn->members];

		if (!--slot->users) {
			slot->registering_on = NULL;
			set_offered(path, false);
		}
	}
	rw_pool_unlock(conn->pool);
}
