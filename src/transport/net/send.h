/* The send comm: matches each send with an offer, cuts it into chunks, and posts them. */
#ifndef RW_TRANSPORT_NET_SEND_H
#define RW_TRANSPORT_NET_SEND_H

#include "transport/net/request.h"

extern const struct rw_comm_ops rw_send_ops;

/* test, for a request that is SENDING. */
nccl_result_t rw_send_test(struct rw_request *request, int *done, int *sizes);

#endif
