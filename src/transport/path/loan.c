#include "transport/path/loan.h"

#include <errno.h>
#include <stdlib.h>

#include "base/settings.h"
#include "transport/path/ports.h"
#include "transport/path/window.h"
#include "transport/queue/loopback.h"

/* After a recall, so that the room is still there when it is tried for again. */
#define RECALL_TIME RW_SEC

static _Atomic uint64_t recalled_until;
static atomic_uint returned;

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

static unsigned index_of(const struct rw_borrowed_slot *slot)
{
	return (unsigned)(slot - slot->conn->keys.borrowed);
}

/* A member is borrowed only after its NIC was opened anew, and is then used as NCCL would use it.
 */
static bool is_spare(const struct rw_borrowed_slot *slot, const struct rw_mr *mr)
{
	return mr->on_gpu &&
	       (index_of(slot) == RW_COURIER_SLOT || !rw_conn_has_member(slot->conn, slot->port));
}

/* A port that passes a probe in host memory may yet be unable to reach the GPU. */
static int try_gpu(const struct rw_borrowed_slot *slot, const struct rw_mr *mr, uint32_t rkey,
		   struct rw_why *why)
{
	struct rw_gpu_target target = { rw_region_gpu(mr->region), (uintptr_t)mr->data, rkey };
	int err = rw_loopback_try(slot->conn->pool, slot->port, &slot->status, target, why);

	if (err)
		rw_region_drop_keys(mr->region, slot->port, is_spare(slot, mr));
	return err;
}

static int lend_buffer(struct rw_borrowed_slot *slot, struct rw_mr *mr, struct rw_why *why)
{
	struct rw_conn *conn = slot->conn;
	enum rw_distance distance = distance_of(conn, mr, slot->port);
	struct rw_loan *loan = &mr->loans[index_of(slot)];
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
	mr->keys[conn->members + index_of(slot)] = rw_key_for(conn, keys);
	loan->keyed = true;
	loan->far = far;
	rw_pool_unlock(conn->pool);
	return 0;
}

static RW_POOL_LOCKED bool lacks_shadow(const struct rw_mr *mr, unsigned borrowed)
{
	const struct rw_loan *loan = &mr->loans[borrowed];

	return !loan->shadowed &&
	       (borrowed == RW_COURIER_SLOT ? mr->shadow != NULL : loan->far && mr->wants_shadow);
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
	struct rw_loan *loan = &mr->loans[index_of(slot)];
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
	loan->shadow_key = index_of(slot) == RW_COURIER_SLOT ? keys.local : keys.remote;
	loan->shadowed = slot->has_shadows = true;
	rw_pool_unlock(pool);
	return 0;
}

/* It ends under the lock that shows that no shadow is lacking, as a receive may want one meanwhile.
 */
static void lend(struct rw_borrowed_slot *slot, struct rw_mr *mr, unsigned borrowed)
{
	struct rw_pool *pool = slot->conn->pool;
	struct rw_loan *loan = &mr->loans[borrowed];
	struct rw_why why, *denial = NULL;
	int err = 0;

	if (rw_now() < recalled_until)
		err = rw_explain(
			&why, -ENOMEM,
			"the job needs the room for its own registrations. Raise ulimit -l.");
	if (!err && !loan->keyed)
		err = lend_buffer(slot, mr, &why);
	rw_pool_lock(pool);
	if (!err && lacks_shadow(mr, borrowed)) {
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

static void give_back(struct rw_borrowed_slot *slot, struct rw_mr *mr, unsigned borrowed)
{
	struct rw_pool *pool = slot->conn->pool;
	struct rw_loan *loan = &mr->loans[borrowed];

	if (loan->keyed)
		rw_region_drop_keys(mr->region, slot->port, is_spare(slot, mr));
	if (loan->shadowed) {
		rw_region_drop_keys(mr->shadow->region, slot->port, false);
		release_shadow(pool, mr);
	}
	rw_pool_lock(pool);
	loan->state = RW_LOAN_NONE;
	loan->keyed = loan->far = loan->shadowed = false;
	rw_pool_unlock(pool);
}

/* NULL: none is left. */
static struct rw_mr *next_buffer(struct rw_borrowed_slot *slot, unsigned borrowed)
{
	struct rw_list *node;

	rw_pool_lock(slot->conn->pool);
	node = rw_list_pop(&slot->wanted);
	if (!node && slot->returning)
		node = rw_list_pop(&slot->settled);
	rw_pool_unlock(slot->conn->pool);
	if (!node)
		return NULL;
	return rw_container_of(rw_container_of(node, struct rw_loan, node) - borrowed, struct rw_mr,
			       loans[0]);
}

static void run_job(struct rw_work *work)
{
	struct rw_borrowed_slot *slot = rw_container_of(work, struct rw_borrowed_slot, work);
	unsigned borrowed = index_of(slot);
	struct rw_mr *mr;

	do {
		pthread_mutex_lock(&slot->lock);
		mr = next_buffer(slot, borrowed);
		if (mr)
			(slot->returning ? give_back : lend)(slot, mr, borrowed);
		pthread_mutex_unlock(&slot->lock);
	} while (mr);
}

static RW_LOOP_LOCKED void job_done(struct rw_work *work)
{
	struct rw_borrowed_slot *slot = rw_container_of(work, struct rw_borrowed_slot, work);
	struct rw_conn *conn = slot->conn;

	slot->working = false;
	rw_pool_lock(conn->pool);
	if (slot->returning) {
		free(slot->denial);
		slot->denial = NULL;
		slot->port = NULL;
		slot->returning = slot->has_shadows = false;
		returned++;
	}
	rw_conn_wake(conn);
	rw_pool_unlock(conn->pool);
	rw_conn_release(conn);
}

/* A slot keeps its port while data that came through it is not yet in the GPU. */
static RW_LOOP_LOCKED RW_POOL_LOCKED bool is_unused(struct rw_conn *conn, unsigned borrowed)
{
	return !conn->keys.borrowed[borrowed].users &&
	       !(conn->ops->workload(conn).key_slots >> (conn->members + borrowed) & 1);
}

void rw_loans_review(struct rw_conn *conn)
{
	for (unsigned i = 0; i < RW_LOAN_SLOTS; i++) {
		struct rw_borrowed_slot *slot = &conn->keys.borrowed[i];

		if (!slot->port || slot->working)
			continue;
		rw_pool_lock(conn->pool);
		slot->returning = is_unused(conn, i);
		slot->working = slot->returning || !rw_list_empty(&slot->wanted);
		rw_pool_unlock(conn->pool);
		if (!slot->working)
			continue;

		slot->status = *rw_local_status(slot->port->index);
		slot->work = (struct rw_work){ .run = run_job,
					       .done = job_done,
					       .kind = slot->returning ? RW_WORK_CLEANUP
								       : RW_WORK_PROMPT,
					       .lane = rw_nic_lane(slot->port) };
		rw_conn_hold(conn);
		rw_work_submit(&slot->work);
	}
}

/* The cause may have passed, while an older path has kept the slot. */
static RW_POOL_LOCKED void forget_denials(struct rw_borrowed_slot *slot)
{
	rw_list_for_each_safe(node, &slot->settled) {
		struct rw_loan *loan = rw_container_of(node, struct rw_loan, node);

		if (loan->state != RW_LOAN_DENIED)
			continue;
		loan->state = loan->keyed ? RW_LOAN_READY : RW_LOAN_NONE;
		if (!loan->keyed)
			rw_list_remove(node);
	}
	free(slot->denial);
	slot->denial = NULL;
}

void rw_loan_use_slot(struct rw_conn *conn, unsigned borrowed, struct rw_port *port)
{
	struct rw_borrowed_slot *slot = &conn->keys.borrowed[borrowed];

	if (!slot->port) {
		slot->port = port;
		conn->keys.nics[conn->members + borrowed] = port->nic;
	}
	slot->users++;
	forget_denials(slot);
}

int rw_loan_take_slot(struct rw_conn *conn, struct rw_port *port)
{
	struct rw_borrowed_slot *slots = conn->keys.borrowed;
	int found = -1;

	for (int i = RW_BORROWED_SLOTS; i--;)
		if (!slots[i].port)
			found = i;
	for (int i = 0; i < RW_BORROWED_SLOTS; i++)
		if (slots[i].port == port && !slots[i].returning &&
		    conn->keys.nics[conn->members + i] == port->nic)
			found = i;
	if (found >= 0)
		rw_loan_use_slot(conn, (unsigned)found, port);
	return found;
}

enum rw_loan_state rw_loan_want(struct rw_conn *conn, struct rw_mr *mr, unsigned borrowed)
{
	struct rw_loan *loan = &mr->loans[borrowed];

	if (loan->state == RW_LOAN_NONE ||
	    (loan->state == RW_LOAN_READY && lacks_shadow(mr, borrowed))) {
		loan->state = RW_LOAN_WANTED;
		rw_list_remove(&loan->node);
		rw_list_append(&conn->keys.borrowed[borrowed].wanted, &loan->node);
		rw_conn_wake(conn);
	}
	return loan->state;
}

bool rw_loans_have_shadows(const struct rw_conn *conn)
{
	for (unsigned i = 0; i < RW_BORROWED_SLOTS; i++)
		if (conn->keys.borrowed[i].users && conn->keys.borrowed[i].has_shadows)
			return true;
	return false;
}

void rw_loans_end(struct rw_conn *conn, struct rw_mr *mr)
{
	struct rw_shadow *shadow;

	for (unsigned i = 0; i < RW_LOAN_SLOTS; i++) {
		struct rw_borrowed_slot *slot = &conn->keys.borrowed[i];
		bool lent;

		rw_pool_lock(conn->pool);
		lent = mr->loans[i].state != RW_LOAN_NONE;
		rw_pool_unlock(conn->pool);
		if (!lent)
			continue;
		pthread_mutex_lock(&slot->lock);
		rw_pool_lock(conn->pool);
		rw_list_remove(&mr->loans[i].node);
		rw_pool_unlock(conn->pool);
		pthread_mutex_unlock(&slot->lock);
	}
	rw_pool_lock(conn->pool);
	shadow = mr->shadow;
	mr->shadow = NULL;
	rw_pool_unlock(conn->pool);
	rw_shadow_destroy(shadow);
}

unsigned rw_loans_returned(void)
{
	return returned;
}

/* Offers may name the keys, so its paths there are fenced like any that fail. */
static RW_LOOP_LOCKED bool recall(struct rw_conn *conn)
{
	bool borrows = false;

	rw_pool_lock(conn->pool);
	for (unsigned i = 0; i < RW_LOAN_SLOTS; i++)
		borrows |= conn->keys.borrowed[i].port != NULL;
	rw_for_each_path(path, conn)
		if (path->keys.reserved)
			rw_window_refused(path, -ECANCELED);
	rw_pool_unlock(conn->pool);
	return borrows;
}

bool rw_loans_recall(unsigned mark)
{
	unsigned cursor = 0;
	bool any;

	rw_loop_lock();
	any = returned != mark;
	for (struct rw_conn *conn; (conn = rw_table_next(&rw_conns, &cursor));)
		any |= rw_conn_in(conn, RW_CONNS_RUNNING) && recall(conn);
	if (any)
		recalled_until = rw_now() + RECALL_TIME;
	rw_loop_unlock();
	return any;
}
