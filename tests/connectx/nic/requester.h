/* The sending half of a queue pair of this process. */
#ifndef CONNECTX_REQUESTER_H
#define CONNECTX_REQUESTER_H

#include "connectx/nic/fabric.h"

/*
 * Carries out and completes what it can by now, and returns whether there was any. A request that
 * is still on the wire leaves its time of arrival in at.due.
 */
bool requester_run(struct qp *qp, uint64_t now);

#endif
