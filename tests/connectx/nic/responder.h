/* The receiving half of a queue pair. The requester's process runs it. */
#ifndef CONNECTX_RESPONDER_H
#define CONNECTX_RESPONDER_H

#include "connectx/nic/wqe.h"

/* What a response may be besides 0, for done, and a syndrome. */
enum {
	NO_RECEIVE = -1,
	SILENCE = -2
};

/* The queue pair that takes this one's packets, whether or not a cut is in their way; or NULL. */
struct qp *responder_of(const struct qp *requester);

int responder_execute(struct qp *qp, struct qp *requester, const struct wqe *wqe,
		      const struct payload *payload);

/* For one in the error state. Returns whether there was a receive to flush. */
bool responder_flush(struct qp *qp);

#endif
