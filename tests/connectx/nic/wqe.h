/* Reads work queue entries from a send queue of this process. */
#ifndef CONNECTX_WQE_H
#define CONNECTX_WQE_H

#include "connectx/nic/fabric.h"

#define SEGMENT_BYTES 16
#define MAX_SEGMENTS 64
#define FIRST_DATA_SEGMENT 2

/* A copy, so that one that wraps around the queue's end lies in one piece. */
struct wqe {
	union {
		struct {
			struct mlx5_wqe_ctrl_seg control;
			struct mlx5_wqe_raddr_seg remote;
		};
		uint8_t bytes[MAX_SEGMENTS * SEGMENT_BYTES];
	};
	unsigned segments;
	uint16_t blocks;
	uint8_t opcode;
};

/* A piece of registered memory, or of the copy. */
struct span {
	uint8_t *data;
	uint32_t length;
	bool on_gpu;
};

/* What a request's data segments name. */
struct payload {
	struct span spans[MAX_SEGMENTS];
	unsigned count;
	uint32_t length;
	bool fetched;
};

/* The one that starts at this block, which must have been announced. */
void wqe_fetch(const struct qp *qp, uint16_t index, struct wqe *wqe);

/* 0, or the syndrome of a local error. */
uint8_t wqe_payload(const struct qp *qp, struct wqe *wqe, struct payload *payload);

/* False unless the key gives this queue pair that access to all of it. */
bool span_find(const struct qp *qp, uint32_t key, uint64_t address, uint32_t length,
	       uint32_t access, struct span *span);

#endif
