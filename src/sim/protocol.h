/*
 * What passes between the driver (the stand-in libibverbs) and the NIC (the engine): commands
 * with replies, and queues in memory that both see. They share no lock, so a driver that is
 * stopped or killed at any instruction holds nothing up.
 *
 * Queue positions count up for ever; a position's slot is its remainder by the depth.
 */
#ifndef SIM_PROTOCOL_H
#define SIM_PROTOCOL_H

#include <stdatomic.h>

#include "sim/sim_api.h"
#include "sim/spec/spec.h"
#include "sim/unmap_log.h"

#define SIM_TEXT_MAX 400
#define SIM_ARENA_SIZE \
	(4ULL << 30) /* of address space, for a process's unmap log, then its queues */
#define SIM_MAX_MESSAGE (1ULL << 30)

/* In the folder of a running fabric. */
#define SIM_FILE_SPEC "fabric"
#define SIM_FILE_SOCKET "socket"
#define SIM_FILE_CLOCK "clock"
#define SIM_FILE_VIOLATIONS "violations"

/* A work request. Its scatter list, or its inline bytes, follow it. */
struct sim_wqe {
	uint64_t wr_id;
	uint64_t remote_addr;
	uint64_t addend;
	uint64_t ready_at; /* the engine's own note */
	uint32_t rkey, imm, length;
	uint8_t opcode, flags, num_sge;
	struct ibv_sge sge[];
};

/* A read or a fetch-and-add: its list takes the response, and it counts against max_rd_atomic. */
static inline bool sim_fetches(unsigned opcode)
{
	return opcode == IBV_WR_RDMA_READ || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

/* What the driver counts; the engine collects it. */
struct sim_posted {
	uint64_t doorbells, send_wrs, inline_wrs, read_wrs, imm_wrs, recv_posts, recv_wrs,
		queue_full;
};

/* The send slots follow, then the receive slots. */
struct sim_work_queues {
	_Atomic uint64_t sq_tail, rq_tail;
	atomic_bool rung; /* a doorbell is on its way */
	atomic_bool dead; /* its device is */
	atomic_int state; /* written by the engine */
	struct sim_posted posted;
};

struct sim_cqe {
	struct ibv_wc wc;
	uint64_t qp;       /* the driver's cookie */
	uint64_t position; /* polling this frees its queue's slots up to here */
	bool receive;
};

struct sim_completion_queue {
	_Atomic uint64_t head, tail;
	atomic_int error; /* what poll_cq gives from now on */
	uint64_t polls;
	struct sim_cqe entries[];
};

static inline size_t sim_send_stride(const struct ibv_qp_cap *cap)
{
	return sizeof(struct sim_wqe) + sim_max(cap->max_send_sge * sizeof(struct ibv_sge),
						sim_round_up(cap->max_inline_data, 8));
}

static inline size_t sim_recv_stride(const struct ibv_qp_cap *cap)
{
	return sizeof(struct sim_wqe) + cap->max_recv_sge * sizeof(struct ibv_sge);
}

static inline size_t sim_work_queues_size(const struct ibv_qp_cap *cap)
{
	return sizeof(struct sim_work_queues) + cap->max_send_wr * sim_send_stride(cap) +
	       cap->max_recv_wr * sim_recv_stride(cap);
}

static inline size_t sim_completion_queue_size(uint32_t depth)
{
	return sizeof(struct sim_completion_queue) + depth * sizeof(struct sim_cqe);
}

static inline struct sim_wqe *sim_send_slot(struct sim_work_queues *queues,
					    const struct ibv_qp_cap *cap, uint64_t position)
{
	return (void *)((char *)(queues + 1) + position % cap->max_send_wr * sim_send_stride(cap));
}

static inline struct sim_wqe *sim_recv_slot(struct sim_work_queues *queues,
					    const struct ibv_qp_cap *cap, uint64_t position)
{
	return (void *)((char *)(queues + 1) + cap->max_send_wr * sim_send_stride(cap) +
			position % cap->max_recv_wr * sim_recv_stride(cap));
}

enum sim_op {
	SIM_OP_DOORBELL, /* the only one with no reply */
	SIM_OP_HELLO,    /* carries the arena's descriptor */
	SIM_OP_OPEN,     /* carries async_fd */
	SIM_OP_CLOSE,
	SIM_OP_ALLOC_PD,
	SIM_OP_DEALLOC_PD,
	SIM_OP_REG_MR,
	SIM_OP_DEREG_MR,
	SIM_OP_CREATE_CQ,
	SIM_OP_DESTROY_CQ,
	SIM_OP_CREATE_QP,
	SIM_OP_MODIFY_QP,
	SIM_OP_DESTROY_QP,
	SIM_OP_QUERY_DEVICE,
	SIM_OP_QUERY_PORT,
	SIM_OP_QUERY_GID,
	SIM_OP_QUERY_PKEY,
	SIM_OP_QUERY_QP,
	SIM_OP_SET_ECE,
	SIM_OP_GET_EVENT,
	SIM_OP_FAULT,
	SIM_OP_VIOLATION,
	SIM_OP_COUNT,
	SIM_OP_COUNTERS,
	SIM_OP_NEXT_QP,
	SIM_OP_NEXT_MR,
	SIM_OP_GPU_LAND,
	SIM_OP_GPU_FREED,
	SIM_OP_LIST_NICS,
	SIM_OP_BUSY,
	SIM_OP_PORT_STATE,
	SIM_OP_LIMIT,
};

struct sim_region {
	uint64_t iova, length;
	uint64_t backing; /* where the bytes are in the process */
	bool cpu_safe;    /* the CPU finds the same bytes at the iova */
	bool dmabuf, data_direct, pcie_mapping;
	uint32_t access;
	uint32_t gpu; /* in the spec, or SIM_NONE */
};

struct sim_qp_request {
	uint32_t send_cq, recv_cq;
	struct ibv_qp_cap cap;
	bool signal_all, ooo_recv, no_scatter;
};

/*
 * A command's place in its NIC's queue. While the reply is EINPROGRESS, the caller sleeps for the
 * cost and asks again with the reply's turn. So the engine keeps nothing of a caller that waits.
 */
struct sim_turn {
	bool wanted;       /* otherwise the command runs at once */
	bool granted;      /* it runs at wake */
	uint64_t wake;     /* in the engine's time */
	uint64_t deadline; /* 0 unless a hang has blocked it */
};

struct sim_request {
	uint32_t op;
	uint32_t handle;  /* the object acted on, or the parent of a new one */
	uint64_t cookie;  /* the driver's name for a new object */
	uint64_t queue;   /* a new queue's offset in the arena */
	uint64_t memlock; /* RLIMIT_MEMLOCK */
	uint32_t number;  /* a host, NIC, port, depth, cursor, count or counter */
	uint32_t index;   /* of a GID; for a NIC, its deaths when it was listed */
	int fd;
	struct sim_turn turn;
	union {
		struct sim_region region;
		struct sim_qp_request qp;
		struct {
			struct ibv_qp_attr attr;
			int mask;
		} modify;
		char text[SIM_TEXT_MAX];
	};
};

#define SIM_DOORBELL_SIZE offsetof(struct sim_request, cookie)

struct sim_listed_nic {
	bool alive;
	uint16_t deaths;
};

struct sim_reply {
	int err;       /* a positive errno */
	uint64_t cost; /* how long the caller is held */
	uint32_t handle;
	uint32_t number; /* a queue pair number, lkey, cursor or count */
	uint32_t rkey;
	struct sim_turn turn;
	union {
		struct {
			uint32_t state, lid;
		} port;
		struct sim_gid gid;
		struct {
			uint32_t type, port;
			uint64_t cookie;
		} event;
		struct rw_sim_counters counters;
		struct rw_sim_qp_info qp;
		struct rw_sim_mr_info mr;
		struct sim_listed_nic nics[SIM_MAX_DEVICES_PER_HOST];
		char text[SIM_TEXT_MAX];
	};
};

#endif
