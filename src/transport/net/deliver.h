/*
 * Flushes: a completion can overtake its data on the way to a GPU, and a read of GPU memory by the
 * same NIC forces the data in. Each pool has one self-connected queue pair per port for that, made
 * when it is first needed and made again when it fails.
 *
 * A flush is driven by test(): it holds a ticket for its read on each port, and posts a read again
 * if the queue pair failed under it.
 */
#ifndef RW_TRANSPORT_NET_DELIVER_H
#define RW_TRANSPORT_NET_DELIVER_H

#include "transport/path/conn.h"

/* With the pool's lock. The request is done when those lanes are flushed. */
void rw_flush_begin(struct rw_recv *recv, struct rw_mr *mr, uint64_t address, uint16_t lanes);
void rw_loopback_completed(struct rw_loopback *loopback, const struct ibv_wc *wc);

/* For the driver, with no lock. */
void rw_flush_progress(struct rw_recv *recv);

/* With the loop's lock. Provides the queue pairs that its flushes wait for, or fails it. */
void rw_flush_review(struct rw_conn *conn);

/* With the loop's lock, when a port has changed: reads that it swallowed are not waited for. */
void rw_loopbacks_restart(const struct rw_port *port);

/* Slow; as the pool goes. NULL is allowed. */
void rw_loopback_destroy(struct rw_loopback *loopback);

#endif
