/*
 * The state of every NIC, which the kernel's part (the commands) and the hardware's part share.
 * Forked processes may share it too, so an address in it means something only to its owner.
 *
 * Threading: everything here needs the fabric's lock.
 */
#ifndef CONNECTX_FABRIC_H
#define CONNECTX_FABRIC_H

#include <infiniband/mlx5dv.h>
#include <pthread.h>
#include <sys/param.h>

#include "connectx/connectx.h"
#include "connectx/nic/host.h"

#define PAGE_BYTES 4096
#define FABRIC_NICS (CONNECTX_HOSTS * CONNECTX_HOST_NICS)
#define MAX_OBJECTS 8192 /* of each kind, on a NIC */
#define MAX_UARS 256
#define FIRST_QP_NUMBER 0x100
#define FIRST_KEY_INDEX 2 /* so that no key is 0 or MLX5_INVALID_LKEY */
#define NEVER UINT64_MAX

/* Each may use those after it. */
enum kind {
	KIND_QP,
	KIND_CQ,
	KIND_MR,
	KIND_PD,
	KIND_UAR,
	KIND_CONTEXT,
	KINDS
};

struct object {
	struct nic *nic; /* NULL while the slot is free */
	struct object *context;
	pid_t process;
	uint32_t handle; /* its index among those of its kind */
	unsigned users;
};

struct context {
	struct object object;
	bool has_events;
	int events;            /* the end that is written */
	uint64_t port_changes; /* that it has been told of */
};

struct uar {
	struct object object;
	uint8_t *page;      /* the NIC's mapping; NULL until the provider has its own */
	uint8_t *user_page; /* that one */
	bool untidy;        /* it may hold the end of a copy whose beginning was taken */
};

struct mr {
	struct object object;
	struct object *pd;
	uint8_t *start;
	uint64_t iova, length;
	uint32_t access;
	uint32_t key;
	bool on_gpu;
};

struct cq {
	struct object object;
	uint8_t *ring;
	const __be32 *record;
	uint32_t entries, entry_bytes;
	uint32_t produced;
};

/* How a request ends: a syndrome of 0 is success. */
struct verdict {
	uint8_t syndrome, vendor;
};

/* What RESET clears. The three counts of send blocks follow each other in this order. */
struct progress {
	uint16_t announced; /* by doorbells */
	uint16_t placed;    /* carried out by the responder */
	uint16_t retired;
	uint16_t received;

	struct verdict refusal; /* of the request that comes after those placed */
	uint64_t busy_since, due;
	uint64_t unanswered_since;
	bool lost;
	uint32_t rnr_tries;
};

struct qp {
	struct object object;
	struct object *pd;
	struct cq *send_cq, *recv_cq;
	struct uar *uar;
	const __be32 *record;
	uint32_t user_index;
	bool scatters_reads;

	const uint8_t *rq, *sq;
	uint32_t rq_entries, sq_blocks;

	enum ibv_qp_state state;
	uint32_t access;
	struct nic *peer_nic; /* NULL if the address is nobody's */
	uint32_t peer_number;
	uint32_t sq_psn, rq_psn; /* the first of each, which must agree; they are not advanced */
	uint8_t mtu, timeout, retry_count, rnr_retry, traffic_class, service_level;

	struct progress at;
	struct verdict next_send, next_receive;
	uint64_t wqes, reads, bytes_written;
};

union slot {
	struct object object;
	struct context context;
	struct uar uar;
	struct mr mr;
	struct cq cq;
	struct qp qp;
};

struct nic {
	unsigned number;
	enum connectx_cut cut;
	uint64_t sending_until, receiving_until;
	unsigned uars_withheld, uar_refusals;
	struct connectx_counters counters;
	uint32_t ends[KINDS];             /* no handle from here on was ever used */
	union slot (*slots)[MAX_OBJECTS]; /* for each kind */
};

void fabric_lock(void);
void fabric_unlock(void);

/* Without the lock, while the process has no device open. */
void fabric_share(void);

struct nic *fabric_nic(unsigned number);
pid_t this_process(void);

/* Zeroed but for its head, with the lowest free handle; or NULL. A context has no context. */
void *object_create(struct nic *nic, struct object *context, enum kind kind);
void *object_find(const struct nic *nic, enum kind kind, uint32_t handle);

/* The first from *handle on, which moves past it; or NULL. */
void *object_next(const struct nic *nic, enum kind kind, uint32_t *handle);

/* The same among those of this process, on all its NICs. Start with *cursor 0. */
void *own_next(enum kind kind, uint32_t *cursor);

static inline bool is_port_up(const struct nic *nic)
{
	return nic->counters.port_changes % 2 == 0;
}

static inline uint32_t qp_number(const struct qp *qp)
{
	return FIRST_QP_NUMBER + qp->object.handle;
}

static inline struct qp *qp_find(const struct nic *nic, uint32_t number)
{
	return object_find(nic, KIND_QP, number - FIRST_QP_NUMBER);
}

#define QP_DIE(qp, format, ...)                                                         \
	die("NIC %u, queue pair %#x: " format, (qp)->object.nic->number, qp_number(qp), \
	    ##__VA_ARGS__)

#endif
