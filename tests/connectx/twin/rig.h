/*
 * The plugin's queues on the emulated NICs, made as the plugin makes them, and a view of the memory
 * that each shares with its NIC. The view comes from libmlx5, whichever way the queue is driven.
 *
 * Errors: any failure is printed, and ends the process.
 */
#ifndef TWIN_RIG_H
#define TWIN_RIG_H

#include <infiniband/mlx5dv.h>

#include "connectx/connectx.h"
#include "transport/queue/cq.h"

#define RIG_PORTS 2
#define RIG_PAGE_BYTES 4096U
#define RIG_BUFFER_BYTES 8192U

/* Memory that the NIC reads, with a copy of what the transcript last said of it. */
struct area {
	char name[48];
	const uint8_t *memory;
	uint8_t *told;
	size_t length;
};

struct cq_view {
	struct rw_cq *cq;
	const struct mlx5_cqe64 *ring;
	uint32_t entries;
	struct area record;
	struct cq_view *next;
};

struct queue_view {
	struct area sends, receives, record;
	uint32_t blocks;
	uint8_t *doorbell_page;
	struct cq_view *cq;
};

extern struct rig {
	const struct connectx *nics; /* paused, on the simulated clock */
	struct rw_pool *pool;
	enum rw_way way;
	struct cq_view *cqs;

	struct rw_keys keys[RIG_PORTS]; /* of rig_buffers */
} rig;

/* At one address in every process forked from this one. Whole pages, as a child may lose them. */
extern struct rig_buffers {
	_Alignas(RIG_PAGE_BYTES) uint8_t source[RIG_BUFFER_BYTES];
	uint8_t target[RIG_BUFFER_BYTES];
	uint8_t read_back[RIG_BUFFER_BYTES];
} rig_buffers;

void rig_open(enum rw_way way);

void rig_create(unsigned port, unsigned send_depth, unsigned recv_depth, struct rw_queue *queue,
		struct queue_view *view);

/* Makes a bare QP on that queue's NIC, for rw_qp_destroy(). */
void rig_take_number(const struct rw_queue *beside, struct rw_qp *qp);

/* The two may be one. */
void rig_connect(struct rw_queue *first, struct rw_queue *second);

void rig_destroy(struct rw_queue *queue, struct queue_view *view);

/* The counter in word MLX5_RCV_DBR or MLX5_SND_DBR of a QP's record, or in word 0 of a CQ's. */
uint32_t rig_counter(const struct area *record, unsigned word);

/* How many CQEs of that QP have been written and not consumed. */
unsigned rig_waiting_cqes(const struct cq_view *cq, uint32_t qp_number);

#endif
