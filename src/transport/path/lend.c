#include "transport/path/lend.h"

#include <errno.h>
#include <stdlib.h>

#include "base/process_limits.h"
#include "base/settings.h"
#include "dl/hwloc.h"
#include "transport/queue/loopback.h"

/* Without CUDA the home port stands for the GPU, since NCCL chose it for being near. */
static enum rw_distance distance_of(const struct rw_conn *conn, const struct rw_mr *mr,
				    const struct rw_port *port)
{
	rw_pci_id gpu = mr->on_gpu ? rw_region_gpu(mr->region) : RW_PCI_UNKNOWN;
	enum rw_distance distance = RW_DISTANCE_UNKNOWN;

	if (!mr->on_gpu && rw_settings.borrow != RW_BORROW_SWITCH)
		return distance; /* it does not matter */
	rw_topology_load();
	if (gpu != RW_PCI_UNKNOWN)
		distance = rw_pci_distance(port->nic_pci, gpu);
	return distance != RW_DISTANCE_UNKNOWN
		       ? distance
		       : rw_pci_distance(port->nic_pci, conn->device->ports[0]->pci);
}

/*
 * NCCL chose LL128 for the home port's route. It runs that through a Grace CPU, but on other hosts
 * a home port that seems to lie across a bridge proves nothing: a virtual machine hides switches.
 */
static bool is_far(const struct rw_conn *conn, const struct rw_mr *mr, const struct rw_port *port,
		   enum rw_distance distance)
{
	const struct rw_port *home = conn->device->ports[0];

	if (distance <= RW_DISTANCE_SWITCH ||
	    rw_pci_distance(port->nic_pci, home->pci) <= RW_DISTANCE_SWITCH)
		return false;
	return !rw_region_on_c2c(mr->region) || distance != RW_DISTANCE_NUMA ||
	       rw_gpu_distance(home, rw_region_gpu(mr->region)) != RW_DISTANCE_NUMA;
}

static int explain_recall(struct rw_why *why)
{
	const struct rw_memlock memlock = rw_memlock_read();

	rw_why_write(why, "the job needs the room for its own registrations.");
	if (rw_memlock_binds(&memlock))
		rw_explain_memlock_remedy(&memlock, why);
	return -ENOMEM;
}

static int check_distance(const struct rw_mr *mr, enum rw_distance distance, struct rw_why *why)
{
	if (rw_settings.borrow == RW_BORROW_NONE)
		return rw_explain(why, -EPERM, "NCCL_RAILWEAVE_BORROW is none.");
	if (rw_settings.borrow == RW_BORROW_ANY ||
	    (rw_settings.borrow == RW_BORROW_NUMA && !mr->on_gpu))
		return 0;
	if (distance == RW_DISTANCE_UNKNOWN)
		return rw_explain(
			why, -EPERM, "its PCI distance is unknown. %s NCCL_RAILWEAVE_BORROW=any.",
			rw_library_bound(&rw_hwloc_library) ? "Set" : "Install hwloc, or set");
	if (rw_settings.borrow == RW_BORROW_SWITCH && distance > RW_DISTANCE_SWITCH)
		return rw_explain(why, -EPERM,
				  "it is across a PCIe host bridge. NCCL_RAILWEAVE_BORROW=%s "
				  "would allow that.",
				  mr->on_gpu && distance > RW_DISTANCE_NUMA ? "any" : "numa");
	if (distance > RW_DISTANCE_NUMA)
		return rw_explain(why, -EPERM,
				  "it is not on the GPU's NUMA node. NCCL_RAILWEAVE_BORROW=any "
				  "would allow that.");
	return 0;
}

static bool is_couriers(const struct rw_borrowed_slot *slot)
{
	return rw_slot_index(slot) >= RW_BORROWED_SLOTS;
}

/* The port may have another by now. */
static const struct rw_nic *nic_of(const struct rw_borrowed_slot *slot)
{
	return slot->conn->keys.nics[slot->conn->members + rw_slot_index(slot)];
}

/* A member is borrowed only after its NIC was opened anew, and is then used as NCCL would use it.
 */
static bool is_spare(const struct rw_borrowed_slot *slot, const struct rw_mr *mr)
{
	return mr->on_gpu && (is_couriers(slot) || !rw_conn_has_member(slot->conn, slot->port));
}

/* A port that passes a probe in host memory may yet be unable to reach the GPU. */
static int try_gpu(const struct rw_borrowed_slot *slot, const struct rw_mr *mr, uint32_t rkey,
		   struct rw_why *why)
{
	struct rw_gpu_target target = { rw_region_gpu(mr->region), (uintptr_t)mr->data, rkey };
	int err = rw_loopback_try(slot->conn->pool, slot->port, &slot->status, target, why);

	if (err)
		rw_region_drop_keys(mr->region, slot->port, nic_of(slot), is_spare(slot, mr));
	return err;
}

static int lend_buffer(struct rw_borrowed_slot *slot, struct rw_mr *mr, struct rw_why *why)
{
	struct rw_conn *conn = slot->conn;
	enum rw_distance distance = distance_of(conn, mr, slot->port);
	struct rw_loan *loan = &mr->loans[rw_slot_index(slot)];
	int err = rw_conn_has_member(conn, slot->port) ? 0 : check_distance(mr, distance, why);
	struct rw_keys keys;
	bool far;

	if (!err)
		err = rw_region_keys(mr->region, slot->port, is_spare(slot, mr), &keys, why);
	if (!err && mr->on_gpu && mr->data)
		err = try_gpu(slot, mr, keys.remote, why);
	if (err)
		return err;
	far = is_spare(slot, mr) && mr->data && !rw_conn_sends(conn) && !rw_settings.borrow_ll128 &&
	      is_far(conn, mr, slot->port, distance);

	rw_pool_lock(conn->pool);
	mr->keys[conn->members + rw_slot_index(slot)] = rw_key_for(conn, keys);
	loan->keyed = true;
	loan->far = far;
	rw_pool_unlock(conn->pool);
	return 0;
}

/* Holds the buffer's shadow, which becomes fresh if it has none. NULL: so is fresh. */
static struct rw_shadow *hold_shadow(struct rw_pool *pool, struct rw_mr *mr,
				     struct rw_shadow *fresh)
{
	struct rw_shadow *shadow;

	rw_pool_lock(pool);
	if (!mr->shadow)
		mr->shadow = fresh;
	shadow = mr->shadow;
	if (shadow)
		shadow->loans++;
	rw_pool_unlock(pool);
	if (shadow != fresh)
		rw_shadow_destroy(fresh);
	return shadow;
}

static void release_shadow(struct rw_pool *pool, struct rw_mr *mr)
{
	struct rw_shadow *unused;

	rw_pool_lock(pool);
	unused = --mr->shadow->loans ? NULL : mr->shadow;
	if (unused)
		mr->shadow = NULL;
	rw_pool_unlock(pool);
	rw_shadow_destroy(unused);
}

static int lend_shadow(struct rw_borrowed_slot *slot, struct rw_mr *mr, struct rw_why *why)
{
	struct rw_pool *pool = slot->conn->pool;
	struct rw_shadow *shadow = hold_shadow(pool, mr, NULL);
	struct rw_loan *loan = &mr->loans[rw_slot_index(slot)];
	struct rw_keys keys;
	int err;

	if (!shadow) {
		err = rw_shadow_create(mr->data, mr->size, &shadow, why);
		if (err)
			return err;
		shadow = hold_shadow(pool, mr, shadow);
	}
	err = rw_region_keys(shadow->region, slot->port, false, &keys, why);
	if (err) {
		release_shadow(pool, mr);
		return rw_explain(why, err, "LL128 data cannot be staged. %.400s", why->text);
	}
	rw_pool_lock(pool);
	loan->shadow_key = is_couriers(slot) ? keys.local : keys.remote;
	loan->shadowed = slot->has_shadows = true;
	rw_pool_unlock(pool);
	return 0;
}

/* It ends under the lock that shows that no shadow is lacking, as a receive may want one meanwhile.
 */
void rw_lend(struct rw_borrowed_slot *slot, struct rw_mr *mr, bool recalled)
{
	unsigned borrowed = rw_slot_index(slot);
	struct rw_pool *pool = slot->conn->pool;
	struct rw_loan *loan = &mr->loans[borrowed];
	struct rw_why why, *denial = NULL;
	int err = 0;

	if (nic_of(slot) != slot->port->nic)
		err = rw_explain(&why, -EIO, "it has been reset meanwhile.");
	/* Only the courier can empty a shadow, and so free it. */
	if (recalled && !is_couriers(slot))
		err = explain_recall(&why);
	if (!err && !loan->keyed)
		err = lend_buffer(slot, mr, &why);
	rw_pool_lock(pool);
	if (!err && rw_loan_lacks_shadow(mr, borrowed)) {
		rw_pool_unlock(pool);
		err = lend_shadow(slot, mr, &why);
		rw_pool_lock(pool);
	}
	if (err) {
		rw_pool_unlock(pool);
		if ((denial = malloc(sizeof(*denial))))
			*denial = why;
		rw_pool_lock(pool);
	}
	loan->state = err ? RW_LOAN_DENIED : RW_LOAN_READY;
	rw_list_append(&slot->settled, &loan->node);
	if (!slot->denial) {
		slot->denial = denial;
		denial = NULL;
	}
	rw_pool_unlock(pool);
	free(denial);
}

void rw_give_back(struct rw_borrowed_slot *slot, struct rw_mr *mr)
{
	struct rw_pool *pool = slot->conn->pool;
	struct rw_loan *loan = &mr->loans[rw_slot_index(slot)];

	if (loan->keyed)
		rw_region_drop_keys(mr->region, slot->port, nic_of(slot), is_spare(slot, mr));
	if (loan->shadowed) {
		rw_region_drop_keys(mr->shadow->region, slot->port, nic_of(slot), false);
		release_shadow(pool, mr);
	}
	rw_pool_lock(pool);
	loan->state = RW_LOAN_NONE;
	loan->keyed = loan->far = loan->shadowed = false;
	rw_pool_unlock(pool);
}
