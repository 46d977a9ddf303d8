#include "transport/path/loan.h"

#include <errno.h>
#include <stdlib.h>

#include "transport/path/lend.h"
#include "transport/path/ports.h"
#include "transport/path/running_time.h"
#include "transport/path/window.h"

/* After a recall, so that the room is still there when it is tried for again. */
#define RECALL_TIME RW_SEC

/* For one buffer. An export from CUDA may wait for a kernel that waits for us. */
#define LONGEST_LOAN (30 * RW_SEC)

static _Atomic uint64_t recalled_until;
static atomic_uint returned;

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
	unsigned borrowed = rw_slot_index(slot);
	struct rw_mr *mr;

	do {
		pthread_mutex_lock(&slot->lock);
		mr = next_buffer(slot, borrowed);
		slot->lending_since = mr && !slot->returning ? rw_now() : 0;
		if (mr && slot->returning)
			rw_give_back(slot, mr);
		else if (mr)
			rw_lend(slot, mr, rw_now() < recalled_until);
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

bool rw_loan_is_overdue(const struct rw_borrowed_slot *slot)
{
	uint64_t since = slot->lending_since;

	return since && rw_now() > since + RW_MIN(rw_grace() / 4, LONGEST_LOAN);
}

/* Requests wait for its keys unseen, so its paths are fenced like any that fail. */
static RW_LOOP_LOCKED void give_up_slot(struct rw_conn *conn, unsigned borrowed)
{
	rw_pool_lock(conn->pool);
	rw_for_each_path(path, conn)
		if (path->keys.reserved && path->keys.local == conn->members + borrowed)
			rw_window_refused(path, -ETIME);
	rw_pool_unlock(conn->pool);
}

void rw_loans_review(struct rw_conn *conn)
{
	for (unsigned i = 0; i < RW_LOAN_SLOTS; i++) {
		struct rw_borrowed_slot *slot = &conn->keys.borrowed[i];

		if (rw_loan_is_overdue(slot))
			give_up_slot(conn, i);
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
	const struct rw_nic *nic = port->nic;
	int found = -1;

	for (int i = RW_BORROWED_SLOTS; i--;)
		if (!slots[i].port)
			found = i;
	for (int i = 0; i < RW_BORROWED_SLOTS; i++)
		if (slots[i].port == port && !slots[i].returning &&
		    conn->keys.nics[conn->members + i] == nic)
			found = i;
	if (found >= 0)
		rw_loan_use_slot(conn, (unsigned)found, port);
	return found;
}

enum rw_loan_state rw_loan_want(struct rw_conn *conn, struct rw_mr *mr, unsigned borrowed)
{
	struct rw_loan *loan = &mr->loans[borrowed];

	if (loan->state == RW_LOAN_NONE ||
	    (loan->state == RW_LOAN_READY && rw_loan_lacks_shadow(mr, borrowed))) {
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
