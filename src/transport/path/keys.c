#include "transport/path/keys.h"

#include <errno.h>

#include "base/settings.h"

static void set_lane(struct rw_path *path, unsigned lane)
{
	path->lane = (uint8_t)lane;
	path->lane_bit = (uint16_t)(1U << lane);
}

void rw_lane_take_member(struct rw_path *path)
{
	const struct rw_device *device = path->conn->device;

	set_lane(path, RW_MAX_LANES);
	for (unsigned i = device->port_count; i--;)
		if (device->ports[i] == path->port)
			set_lane(path, i);
}

/* With the pool's lock. */
static bool owes_flush(const struct rw_conn *conn, unsigned lane)
{
	for (unsigned i = 0; !conn->is_sender && i < conn->requests_made; i++) {
		struct rw_recv *recv = (struct rw_recv *)rw_conn_request(conn, i);

		if (rw_request_state(&recv->request) != RW_REQUEST_DONE &&
		    recv->lanes_used >> lane & 1)
			return true;
	}
	return false;
}

static int find_spare(const struct rw_conn *conn, const struct rw_port *port)
{
	for (int i = 0; i < RW_SPARE_LANES; i++)
		if (conn->spare[i].port == port)
			return i;
	for (int i = 0; i < RW_SPARE_LANES; i++)
		if (!conn->spare[i].users && !owes_flush(conn, conn->members + (unsigned)i))
			return i;
	return -1;
}

bool rw_lane_reserve(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	int spare;

	rw_conn_lock(conn);
	spare = find_spare(conn, path->port);
	if (spare >= 0) {
		conn->spare[spare].port = path->port;
		conn->spare[spare].users++;
		set_lane(path, conn->members + (unsigned)spare);
		path->has_lane = true;
	}
	rw_conn_unlock(conn);
	if (spare < 0)
		rw_why_write(&path->why, "%d other borrowed ports are still in use",
			     RW_SPARE_LANES);
	return spare >= 0;
}

void rw_lane_offer(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;

	conn->spare[path->lane - conn->members].offered = true;
	conn->receiver.key_lanes = RW_MAX(conn->receiver.key_lanes, (uint8_t)(path->lane + 1));
	rw_conn_paths_changed(conn);
}

void rw_lane_leave(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	struct rw_spare_lane *spare;

	if (!path->has_lane)
		return;
	spare = &conn->spare[path->lane - conn->members];
	if (--spare->users)
		return;

	spare->registering_on = NULL;
	rw_conn_lock(conn);
	spare->offered = false;
	while (!conn->is_sender && conn->receiver.key_lanes > conn->members &&
	       !conn->spare[conn->receiver.key_lanes - conn->members - 1].offered)
		conn->receiver.key_lanes--;
	rw_conn_paths_changed(conn);
	rw_conn_unlock(conn);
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

/* NCCL chose its protocols for the home port's PCIe route; elsewhere GPU memory is kept in order.
 */
static int fit(struct rw_conn *conn, struct rw_mr *mr, unsigned spare, struct rw_port *port,
	       struct rw_why *why)
{
	enum rw_distance distance = distance_of(conn, mr, port);
	struct rw_keys keys = { 0 };
	int err = check_distance(mr, distance, why);

	if (!err)
		err = rw_region_keys(mr->region, port, mr->on_gpu, &keys, why);

	rw_conn_lock(conn);
	if (!err)
		mr->keys[conn->members + spare] = conn->is_sender ? keys.local : keys.remote;
	mr->denied[spare] = err;
	mr->far[spare] = mr->on_gpu && distance > RW_DISTANCE_SWITCH;
	rw_conn_unlock(conn);
	return err;
}

int rw_lane_fill(struct rw_path *path)
{
	struct rw_conn *conn = path->conn;
	unsigned spare = path->lane - conn->members;
	struct rw_why why;
	int err = 0;

	pthread_mutex_lock(&conn->mr_lock);
	conn->spare[spare].registering_on = path->port;
	rw_list_for_each(node, &conn->mrs) {
		err = fit(conn, rw_container_of(node, struct rw_mr, node), spare, path->port, &why);
		if (err)
			break;
	}
	pthread_mutex_unlock(&conn->mr_lock);
	return err ? rw_explain(&path->why, err, "%s: %s", path->port->name, why.text) : 0;
}

/* If it does not fit, the paths there become unfit when it is first used, and are replaced. */
void rw_lanes_add_mr(struct rw_conn *conn, struct rw_mr *mr)
{
	struct rw_why why;

	for (unsigned spare = 0; spare < RW_SPARE_LANES; spare++) {
		struct rw_port *port = conn->spare[spare].registering_on;

		if (port)
			fit(conn, mr, spare, port, &why);
	}
}
