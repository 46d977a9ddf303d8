/* Stopping and closing a connection together with its paths, at this end or the other. */
#ifndef RW_TRANSPORT_PATH_CLOSE_H
#define RW_TRANSPORT_PATH_CLOSE_H

#include "transport/path/message.h"

/* Slow, with no lock. Afterwards no NIC reads or writes its buffers. */
void rw_conn_stop(struct rw_conn *conn);

/* Slow, with no lock. Stops it if need be, and drops its user's reference. */
void rw_conn_close(struct rw_conn *conn);

RW_LOOP_LOCKED void rw_conn_on_close(struct rw_conn *conn, const struct rw_message *close);
RW_LOOP_LOCKED void rw_conn_on_fail(struct rw_conn *conn, const struct rw_message *fail);

#endif
