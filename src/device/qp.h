/*
 * Completion queues and RC queue pairs.
 *
 * Every function here is a slow verb: call it from a worker or the application's thread, with no
 * lock held. Only a provider's passing refusals are retried (retry.h), and no failure is logged.
 * Posting and polling use the verbs objects directly.
 */
#ifndef RW_DEVICE_QP_H
#define RW_DEVICE_QP_H

#include "device/domain.h"

/*
 * *extended is the same CQ, or NULL if it has no extended calls. Those take no lock, so they must
 * not run while one of its QPs is made, reset or destroyed, which may edit it. ibv_poll_cq may.
 */
int rw_cq_create(const struct rw_domain *domain, unsigned entries, struct ibv_cq **cq,
		 struct ibv_cq_ex **extended, struct rw_why *why);
void rw_cq_destroy(struct ibv_cq *cq);

/* All that the other end needs to connect. */
struct rw_qp_address {
	uint32_t qpn;
	uint32_t psn; /* fresh and random */
	struct rw_gid gid;
	uint16_t lid;
	uint8_t link_layer;
	uint8_t mtu;
	uint16_t pkey;     /* the responder's may change as it connects; 0: not told */
	bool grh_required; /* packets without a GRH do not reach it */
	bool has_ece;
	uint32_t ece_vendor;
	uint32_t ece_options;
	uint32_t ece_mask;
};

struct rw_qp {
	struct ibv_qp *qp;
	struct ibv_qp_ex *extended; /* the same QP; NULL: it has no extended calls */
	/* In place of ibv_post_send, as it may have to take a doorbell register's lock. */
	int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
	struct rw_port *port;
	struct rw_nic *nic;    /* the port's, when it was made */
	uint32_t max_inline;   /* as granted; may be 0 */
	bool in_thread_domain; /* in its domain's own */
	bool receiving;        /* it has reached RTR */
	bool grh_required;
	uint16_t pkey_index;
	struct rw_qp_address address;
};

struct rw_qp_spec {
	const struct rw_domain *domain;
	struct ibv_cq *cq;     /* of that domain */
	bool in_common_domain; /* even if the domain has its own */
	unsigned send_depth;
	unsigned recv_depth; /* may be 0 */
	const struct rw_port_status *status;
	const struct rw_gid *gid; /* one of status->gids */
	bool remote_read;         /* else only remote writes are allowed */
};

/* Leaves it in INIT, with one SGE and only the marked work requests signalled. */
int rw_qp_create(struct rw_port *port, const struct rw_qp_spec *spec, struct rw_qp *qp,
		 struct rw_why *why);

struct rw_qp_route {
	uint8_t service_level;
	uint8_t traffic_class;
	uint32_t flow_label; /* 0: the NIC's choice */
	bool responder;      /* connects first; afterwards its address holds the agreed ECE */
	uint8_t timeout;     /* if not 0, in place of NCCL_IB_TIMEOUT, and with every retry */
};

/* To RTS, at the smaller MTU. On RoCE this can block for seconds and give -ETIMEDOUT. It may be
 * tried again. */
int rw_qp_connect(struct rw_qp *qp, const struct rw_qp_address *remote,
		  const struct rw_qp_route *route, struct rw_why *why);

/* To the error state, even if already in it. Two threads may do this at once. */
int rw_qp_stop(struct rw_qp *qp);

/* To RESET, after which the NIC does nothing more for it. Unpolled completions may be lost. */
int rw_qp_reset(struct rw_qp *qp);

/* Does nothing if qp->qp is NULL, and leaves it so. */
void rw_qp_destroy(struct rw_qp *qp);

/* "transport retry counter exceeded"; static. Not slow. */
const char *rw_wc_status_text(enum ibv_wc_status status);

#endif
