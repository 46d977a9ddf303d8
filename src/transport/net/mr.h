/* Memory handles. rw_reg_mr() and rw_dereg_mr() are declared with the rest of the interface. */
#ifndef RW_TRANSPORT_NET_MR_H
#define RW_TRANSPORT_NET_MR_H

#include "transport/path/conn.h"

/* With no lock, once the connection is stopped: drops the handles that were never deregistered. */
void rw_mrs_drop(struct rw_conn *conn);

#endif
