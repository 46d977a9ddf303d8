#include "transport/path/loan.h"

#include <errno.h>
#include <stdlib.h>

#include "transport/path/ports.h"
#include "transport/path/window.h"
#include "transport/queue/loopback.h"

/* After a recall, so that the room is still there when it is tried for again. */
#define RECALL_TIME RW_SEC

static _Atomic uint64_t recalled_until;
static atomic_uint returned;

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

/* A port that passes a probe in host memory may yet be unable to reach the GPU. */
static int try_gpu(const struct rw_borrowed_slot *slot, const struct rw_mr *mr, uint32_t rkey,
		   struct rw_why *why)
{
	struct rw_gpu_target target = { rw_region_gpu(mr->region), (uintptr_t)mr->data, rkey };
	int err = rw_loopback_try(slot->conn->pool, slot->port, &slot->status, target, why);

	if (err)
		rw_region_drop_keys(mr->region, slot->port, true);
	return err;
}

/* NCCL chose its protocols for the home port's PCIe route, so elsewhere order must be strict. */
static void lend(struct rw_borrowed_slot *slot, struct rw_mr *mr, unsigned borrowed)
{
	struct rw_conn *conn = slot->conn;
	enum rw_distance distance = distance_of(conn, mr, slot->port);
	struct rw_loan *loan = &mr->loans[borrowed];
	struct rw_why why, *denial = NULL;
	struct rw_keys keys = { 0 };
	int err = check_distance(mr, distance, &why);

	if (!err && rw_now() < recalled_until)
		err = rw_explain(
			&why, -ENOMEM,
			"the job needs the room for its own registrations. Raise ulimit -l.");
	if (!err)
		err = rw_region_keys(mr->region, slot->port, mr->on_gpu, &keys, &why);
	if (!err && mr->on_gpu && mr->data)
		err = try_gpu(slot, mr, keys.remote, &why);
	if (err && (denial = malloc(sizeof(*denial))))
		*denial = why;

	rw_pool_lock(conn->pool);
	mr->keys[conn->members + borrowed] = rw_key_for(conn, keys);
	loan->state = err ? RW_LOAN_DENIED : RW_LOAN_READY;
	loan->far = mr->on_gpu && distance > RW_DISTANCE_SWITCH;
	rw_list_append(&slot->settled, &loan->node);
	if (!slot->denial) {
		slot->denial = denial;
		denial = NULL;
	}
	rw_pool_unlock(conn->pool);
	free(denial);
}

static void give_back(struct rw_borrowed_slot *slot, struct rw_mr *mr, unsigned borrowed)
{
	if (mr->loans[borrowed].state == RW_LOAN_READY)
		rw_region_drop_keys(mr->region, slot->port, mr->on_gpu);
	rw_pool_lock(slot->conn->pool);
	mr->loans[borrowed].state = RW_LOAN_NONE;
	rw_pool_unlock(slot->conn->pool);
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
	unsigned borrowed = (unsigned)(slot - slot->conn->keys.borrowed);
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
		slot->returning = false;
		returned++;
	}
	rw_conn_wake(conn);
	rw_pool_unlock(conn->pool);
	rw_conn_release(conn);
}

/* A slot keeps its port while data that came through it is still to be flushed. */
static RW_LOOP_LOCKED RW_POOL_LOCKED bool is_unused(struct rw_conn *conn, unsigned borrowed)
{
	return !conn->keys.borrowed[borrowed].users &&
	       !(conn->ops->workload(conn).key_slots >> (conn->members + borrowed) & 1);
}

void rw_loans_review(struct rw_conn *conn)
{
	for (unsigned i = 0; i < RW_BORROWED_SLOTS; i++) {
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

		if (loan->state == RW_LOAN_DENIED) {
			loan->state = RW_LOAN_NONE;
			rw_list_remove(node);
		}
	}
	free(slot->denial);
	slot->denial = NULL;
}

int rw_loan_take_slot(struct rw_conn *conn, struct rw_port *port)
{
	struct rw_borrowed_slot *slots = conn->keys.borrowed;
	int found = -1;

	for (int i = RW_BORROWED_SLOTS; i--;)
		if (!slots[i].port)
			found = i;
	for (int i = 0; i < RW_BORROWED_SLOTS; i++)
		if (slots[i].port == port && !slots[i].returning)
			found = i;
	if (found < 0)
		return found;
	if (!slots[found].port)
		slots[found].port = port;
	slots[found].users++;
	forget_denials(&slots[found]);
	return found;
}

enum rw_loan_state rw_loan_want(struct rw_conn *conn, struct rw_mr *mr, unsigned borrowed)
{
	struct rw_loan *loan = &mr->loans[borrowed];

	if (loan->state == RW_LOAN_NONE) {
		loan->state = RW_LOAN_WANTED;
		rw_list_append(&conn->keys.borrowed[borrowed].wanted, &loan->node);
		rw_conn_wake(conn);
	}
	return loan->state;
}

void rw_loans_end(struct rw_conn *conn, struct rw_mr *mr)
{
	for (unsigned i = 0; i < RW_BORROWED_SLOTS; i++) {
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
	for (unsigned i = 0; i < RW_BORROWED_SLOTS; i++)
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
