/* Writes completions. A field that the hardware leaves undefined holds junk. */
#ifndef CONNECTX_CQE_H
#define CONNECTX_CQE_H

#include "connectx/nic/wqe.h"

#define SCATTER_BYTES 32

/* With the vendor's syndrome that a ConnectX is known to give beside it. */
struct verdict verdict_of(uint8_t syndrome);

/* For the oldest request. scattered is a read's data if that travels in the entry, or NULL. */
void cqe_for_send(struct qp *qp, const struct wqe *wqe, uint32_t length, struct verdict verdict,
		  const uint8_t *scattered);

/* Consumes the oldest receive. False if the queue pair's process is gone. */
bool cqe_for_receive(struct qp *qp, __be32 immediate, uint32_t length, struct verdict verdict);

#endif
