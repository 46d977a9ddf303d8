/*
 * The ways in which a connection ends: it fails, its peer leaves, it is stopped, it is closed.
 *
 * Threading: the loop's lock, unless it says otherwise.
 */
#ifndef RW_TRANSPORT_PATH_ENDING_H
#define RW_TRANSPORT_PATH_ENDING_H

#include "transport/path/peer.h"

/* Logs the error once, and tells the peer. Requests that have not finished never will. */
RW_COLD RW_PRINTF(3, 4) void rw_conn_fail(struct rw_conn *conn, nccl_result_t error,
					  const char *format, ...);

/* Does the same for what rw_conn_violated() recorded, if anything. */
void rw_conn_report_violation(struct rw_conn *conn);

/*
 * It is an error only for a request that is open, or comes later, and is logged only then.
 * The reason is kind, a literal that tells one cause from another, followed by detail.
 */
void rw_conn_left(struct rw_conn *conn, const char *kind, const char *detail);

void rw_on_close(struct rw_conn *conn, const struct rw_message *message);
void rw_on_fail(struct rw_conn *conn, const struct rw_message *message);

/* With no lock. Closes one that failed before it was established, and returns its error. */
nccl_result_t rw_conn_give_up(struct rw_conn *conn);

/* With no lock; slow. Afterwards no NIC reads or writes its buffers. */
void rw_conn_stop(struct rw_conn *conn);

/* Any thread. A warning, unless another connection with that peer has just failed in the same way.
 */
void rw_conn_log_failure(const struct rw_conn *conn, const void *kind, const char *line);

#endif
