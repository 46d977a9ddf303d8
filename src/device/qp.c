#include "device/qp.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/settings.h"
#include "device/internal.h"
#include "device/limits.h"
#include "device/retry.h"
#include "dl/verbs.h"

#define PSN_MASK 0xffffff
#define FLOW_LABEL_MASK 0xfffff
#define HOP_LIMIT 255
#define RNR_TIMER_640_US 12
#define RNR_RETRY_FOR_EVER 7
#define MOST_RETRIES 7
#define VENDOR_ERDMA 0x1ded
#define LOOPBACK_READS 16

/* Roughly what a driver pins for each entry. */
#define CQ_ENTRY_BYTES 64
#define QP_ENTRY_BYTES 256

/* No verb tells the limit. 92 bytes fill two 64-byte blocks of a ConnectX work request. */
static const uint32_t inline_sizes[] = { 92, 64, 48, 32, 16, 0 };

static struct ibv_cq_ex *create_extended_cq(const struct rw_domain *domain, unsigned entries)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = entries,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM,
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
		.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
	};
	struct rw_retry retry = { .nic = domain->nic, .verb = "ibv_create_cq_ex" };
	struct ibv_cq_ex *created;

	do {
		errno = 0;
		created = ibv_create_cq_ex(domain->nic->context, &attr);
	} while (rw_try_again(&retry, created ? 0 : rw_verbs_errno()));
	return created;
}

int rw_cq_create(const struct rw_domain *domain, unsigned entries, struct ibv_cq **cq,
		 struct ibv_cq_ex **extended, struct rw_why *why)
{
	struct rw_nic *nic = domain->nic;
	struct rw_retry retry = { .nic = nic, .verb = "ibv_create_cq" };
	struct ibv_cq *created;
	int err;

	*extended = domain->extended ? create_extended_cq(domain, entries) : NULL;
	do {
		errno = 0;
		created = *extended ? ibv_cq_ex_to_cq(*extended)
				    : rw_verbs.create_cq(nic->context, (int)entries, NULL, NULL, 0);
		err = created ? 0 : rw_verbs_errno();
	} while (rw_try_again(&retry, err));
	if (created) {
		nic->live_cqs++;
		*cq = created;
		return 0;
	}
	rw_explain(why, err, "Cannot create a completion queue of %u entries (at most %d): %s.",
		   entries, nic->max_cqe, rw_errno_text(err));
	if (!rw_explain_refusal(&retry, err, why))
		rw_explain_queue_limit(nic, err, (size_t)entries * CQ_ENTRY_BYTES,
				       nic->live_cqs >= (unsigned)nic->limits.max_cq, why);
	return err;
}

void rw_cq_destroy(struct ibv_cq *cq)
{
	struct rw_nic *nic;

	if (!cq)
		return;
	for (unsigned i = 0; (nic = rw_nic_at(i)); i++)
		nic->live_cqs -= nic->context == cq->context;
	if (rw_verbs.destroy_cq(cq))
		rw_verbs.destroy_cq(cq);
}

/* ibv_create_qp makes every send entry large enough to bind a memory window. */
static int create_extended_qp(const struct rw_qp_spec *spec, struct ibv_pd *pd,
			      struct ibv_qp_cap cap, struct rw_qp *qp)
{
	struct ibv_context *context = pd->context;
	/* The header's ibv_create_qp_ex would link ibv_create_qp. */
	struct verbs_context *calls = verbs_get_ctx_op(context, create_qp_ex);
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = spec->cq,
		.recv_cq = spec->cq,
		.qp_type = IBV_QPT_RC,
		.cap = cap,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
				  IBV_QP_EX_WITH_RDMA_READ,
	};

	if (!calls)
		return -EOPNOTSUPP;
	errno = 0;
	qp->qp = calls->create_qp_ex(context, &attr);
	if (!qp->qp)
		return rw_verbs_errno();
	qp->extended = rw_verbs.qp_to_qp_ex(qp->qp);
	qp->max_inline = attr.cap.max_inline_data;
	return 0;
}

static int create_plain_qp(const struct rw_qp_spec *spec, struct ibv_pd *pd, struct ibv_qp_cap cap,
			   struct rw_qp *qp)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = spec->cq,
		.recv_cq = spec->cq,
		.qp_type = IBV_QPT_RC,
		.cap = cap,
	};

	attr.cap.max_recv_wr = RW_MAX(cap.max_recv_wr, 1); /* some drivers refuse 0 */
	errno = 0;
	qp->qp = rw_verbs.create_qp(pd, &attr);
	qp->max_inline = attr.cap.max_inline_data;
	return qp->qp ? 0 : rw_verbs_errno();
}

/* For a QP in a common thread domain. */
static int post_in_turn(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	int err;

	rw_spin_lock(qp->qp_context);
	err = ibv_post_send(qp, wr, bad);
	rw_spin_unlock(qp->qp_context);
	return err;
}

/* Asks for less inline data at each EINVAL, and waits out a passing refusal. */
static int create_in(const struct rw_qp_spec *spec, struct ibv_pd *pd, bool extended,
		     struct rw_retry *retry, struct rw_qp *qp)
{
	struct rw_nic *nic = spec->domain->nic;
	unsigned step = nic->inline_refusals;
	struct ibv_qp_cap cap = {
		.max_send_wr = spec->send_depth,
		.max_recv_wr = spec->recv_depth,
		.max_send_sge = 1,
		.max_recv_sge = 1,
	};
	int err;

	*retry = (struct rw_retry){ .nic = nic,
				    .verb = extended ? "ibv_create_qp_ex" : "ibv_create_qp" };
	for (;;) {
		cap.max_inline_data = inline_sizes[step];
		err = extended ? create_extended_qp(spec, pd, cap, qp)
			       : create_plain_qp(spec, pd, cap, qp);
		if (err == -EINVAL && inline_sizes[step])
			step++;
		else if (!rw_try_again(retry, err))
			break;
	}
	if (!err)
		nic->inline_refusals = step;
	return err;
}

/* Falls back a step at each lasting refusal. Only the last one counts as a failure. */
static int create_best(const struct rw_qp_spec *spec, struct rw_retry *retry, struct rw_qp *qp)
{
	const struct rw_domain *domain = spec->domain;
	struct rw_thread_domain *own = spec->in_common_domain ? NULL : domain->own;
	struct rw_thread_domain *thread = own ? own : domain->common;
	int err = -EOPNOTSUPP;

	if (domain->extended)
		err = create_in(spec, thread ? thread->pd : domain->nic->pd, true, retry, qp);
	if (err && thread)
		err = create_in(spec, thread->pd, false, retry, qp);
	if (err) {
		thread = NULL;
		err = create_in(spec, domain->nic->pd, false, retry, qp);
	}
	if (err)
		return err;

	qp->post_send = qp->qp->context->ops.post_send;
	qp->in_thread_domain = thread && own;
	if (thread && !own) {
		qp->qp->qp_context = &thread->lock;
		qp->post_send = post_in_turn;
		qp->extended = NULL;
	}
	return 0;
}

static int create(struct rw_nic *nic, const struct rw_qp_spec *spec, struct rw_qp *qp,
		  struct rw_why *why)
{
	struct rw_retry retry;
	int err;

	if (spec->domain->nic != nic)
		return rw_explain(why, -EIO, "%s has been reset meanwhile.", nic->name);
	err = create_best(spec, &retry, qp);
	if (!err) {
		nic->live_qps++;
		return 0;
	}
	rw_explain(why, err,
		   "Cannot create a queue pair for %u sends and %u receives (at most %d each): %s.",
		   spec->send_depth, spec->recv_depth, nic->limits.max_qp_wr, rw_errno_text(err));
	if (!rw_explain_refusal(&retry, err, why))
		rw_explain_queue_limit(nic, err, (size_t)spec->send_depth * QP_ENTRY_BYTES,
				       nic->live_qps >= (unsigned)nic->limits.max_qp, why);
	return err;
}

static int modify(struct rw_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	return -abs(rw_verbs.modify_qp(qp->qp, attr, mask | IBV_QP_STATE));
}

static const char *likely_cause(int err)
{
	switch (err) {
	case -ETIMEDOUT:
	case -ENETUNREACH:
	case -EHOSTUNREACH:
		return "That address cannot be reached from this port: check subnets and routes.";
	case -ENODEV:
	case -ENODATA:
	case -EADDRNOTAVAIL:
		return "The local GID is gone, or belongs to another network namespace.";
	default:
		return "Check dmesg for errors from the NIC's driver.";
	}
}

/* A step that fails leaves the queue pair as it was. On failure, advice says what to do. */
static int advance(struct rw_qp *qp, struct ibv_qp_attr *attr, int mask, struct rw_why *advice)
{
	struct rw_retry retry = { .nic = qp->nic, .verb = "ibv_modify_qp" };
	int err;

	do
		err = modify(qp, attr, mask);
	while (rw_try_again(&retry, err));
	advice->text[0] = '\0';
	if (err && !rw_explain_refusal(&retry, err, advice))
		rw_explain_more(advice, " %s", likely_cause(err));
	return err;
}

static void read_ece(struct rw_qp *qp)
{
	struct ibv_ece ece = { 0 };

	qp->address.has_ece = rw_settings.ece && rw_verbs.query_ece && rw_verbs.set_ece &&
			      !rw_verbs.query_ece(qp->qp, &ece);
	qp->address.ece_vendor = ece.vendor_id;
	qp->address.ece_options = ece.options;
	qp->address.ece_mask = ece.comp_mask;
}

int rw_qp_create(struct rw_port *port, const struct rw_qp_spec *spec, struct rw_qp *qp,
		 struct rw_why *why)
{
	const struct rw_port_status *status = spec->status;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.pkey_index = status->pkey_index,
		.port_num = port->number,
		.qp_access_flags =
			IBV_ACCESS_REMOTE_WRITE | (spec->remote_read ? IBV_ACCESS_REMOTE_READ : 0),
	};
	struct rw_qp made = {
		.port = port,
		.nic = port->nic,
		.grh_required = status->grh_required,
		.pkey_index = status->pkey_index,
		.address = {
			.psn = rw_random() & PSN_MASK,
			.gid = *spec->gid,
			.lid = status->lid,
			.link_layer = status->link_layer,
			.mtu = status->mtu,
			.pkey = status->pkey,
			.grh_required = status->grh_required,
		},
	};
	struct rw_why advice;
	int err = create(made.nic, spec, &made, why);

	if (err)
		return err;
	err = advance(&made, &attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, &advice);
	if (err) {
		rw_qp_destroy(&made);
		return rw_explain(why, err,
				  "Cannot initialise a queue pair with P_Key index %u: %s.%s",
				  attr.pkey_index, rw_errno_text(err), advice.text);
	}
	made.address.qpn = made.qp->qp_num;
	read_ece(&made);
	*qp = made;
	return 0;
}

static struct ibv_ah_attr route_to(const struct rw_qp *qp, const struct rw_qp_address *remote,
				   const struct rw_qp_route *route)
{
	struct ibv_ah_attr path = { .sl = route->service_level, .port_num = qp->port->number };

	if (qp->address.link_layer == IBV_LINK_LAYER_INFINIBAND) {
		bool routed = !rw_gids_share_ib_subnet(&qp->address.gid, &remote->gid);
		uint16_t floating = routed ? rw_gid_floating_lid(&remote->gid) : 0;

		path.dlid = floating ? floating : remote->lid;
		if (!routed && !qp->grh_required && !remote->grh_required)
			return path;
	} else {
		path.grh.traffic_class = route->traffic_class;
		path.grh.flow_label = route->flow_label & FLOW_LABEL_MASK;
	}
	path.is_global = 1;
	path.grh.sgid_index = (uint8_t)qp->address.gid.index;
	path.grh.hop_limit = HOP_LIMIT;
	memcpy(path.grh.dgid.raw, remote->gid.raw, sizeof(remote->gid.raw));
	return path;
}

static bool is_loopback(const struct rw_qp *qp, const struct rw_qp_address *remote)
{
	return remote->qpn == qp->address.qpn && remote->psn == qp->address.psn &&
	       !memcmp(remote->gid.raw, qp->address.gid.raw, sizeof(remote->gid.raw));
}

/* A peer's limit is not known, but every NIC allows one. */
static uint8_t reads_in_flight(const struct rw_qp *qp, const struct rw_qp_address *remote)
{
	const struct ibv_device_attr *limits = &qp->nic->limits;
	int most = RW_MIN(limits->max_qp_rd_atom, limits->max_qp_init_rd_atom);
	int wanted = is_loopback(qp, remote) ? LOOPBACK_READS : 1;

	return (uint8_t)RW_MIN(most, wanted);
}

/* The responder may still decline. The initiator must take what the responder settled on. */
static int adopt_ece(struct rw_qp *qp, const struct rw_qp_address *remote, bool responder)
{
	struct ibv_ece ece = { remote->ece_vendor, remote->ece_options, remote->ece_mask };
	int err;

	if (!remote->has_ece || remote->ece_vendor != qp->address.ece_vendor ||
	    is_loopback(qp, remote))
		qp->address.has_ece = false;
	if (!qp->address.has_ece)
		return 0;
	err = -abs(rw_verbs.set_ece(qp->qp, &ece));
	if (err)
		qp->address.has_ece = false;
	return responder || err == -EOPNOTSUPP ? 0 : err;
}

static int make_ready_to_receive(struct rw_qp *qp, const struct rw_qp_address *remote,
				 const struct rw_qp_route *route, struct rw_why *advice)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.ah_attr = route_to(qp, remote, route),
		.path_mtu = (enum ibv_mtu)RW_MIN(qp->address.mtu, remote->mtu),
		.dest_qp_num = remote->qpn,
		.rq_psn = remote->psn,
		.max_dest_rd_atomic = reads_in_flight(qp, remote),
		.min_rnr_timer = RNR_TIMER_640_US,
		.pkey_index = qp->pkey_index,
	};

	if (qp->address.link_layer == IBV_LINK_LAYER_INFINIBAND)
		rw_port_match_pkey(qp->port, remote->pkey, &qp->address.pkey, &attr.pkey_index);
	return advance(qp, &attr,
		       IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER |
			       (attr.pkey_index != qp->pkey_index ? IBV_QP_PKEY_INDEX : 0),
		       advice);
}

static int make_ready_to_send(struct rw_qp *qp, const struct rw_qp_address *remote,
			      const struct rw_qp_route *route, struct rw_why *advice)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTS,
		.sq_psn = qp->address.psn,
		.timeout = route->timeout ? route->timeout : (uint8_t)rw_settings.timeout,
		.retry_cnt = route->timeout ? MOST_RETRIES : (uint8_t)rw_settings.retry_count,
		.rnr_retry = RNR_RETRY_FOR_EVER,
		.max_rd_atomic = reads_in_flight(qp, remote),
	};

	return advance(qp, &attr,
		       IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			       IBV_QP_MAX_QP_RD_ATOMIC,
		       advice);
}

int rw_qp_connect(struct rw_qp *qp, const struct rw_qp_address *remote,
		  const struct rw_qp_route *route, struct rw_why *why)
{
	char from[RW_GID_TEXT_BYTES];
	char to[RW_GID_TEXT_BYTES];
	struct rw_why advice;
	int err = adopt_ece(qp, remote, route->responder);

	if (err)
		return rw_explain(why, err,
				  "The NIC refused the options agreed with the peer's: %s. Set "
				  "NCCL_IB_ECE_ENABLE=0.",
				  rw_errno_text(err));
	if (!qp->receiving)
		err = make_ready_to_receive(qp, remote, route, &advice);
	qp->receiving = !err;
	if (err == -ETIMEDOUT || err == -ENETUNREACH || err == -EHOSTUNREACH)
		rw_note_better_gid(qp->port, &remote->gid, &advice);
	if (!err)
		err = make_ready_to_send(qp, remote, route, &advice);
	if (err)
		return rw_explain(why, err,
				  "Cannot connect a queue pair from GID %u (%s) to %s: %s.%s",
				  qp->address.gid.index, rw_gid_text(&qp->address.gid, from),
				  rw_gid_text(&remote->gid, to), rw_errno_text(err), advice.text);
	if (route->responder && qp->address.has_ece)
		read_ece(qp);
	return 0;
}

int rw_qp_stop(struct rw_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	return modify(qp, &attr, 0);
}

int rw_qp_reset(struct rw_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RESET };

	return modify(qp, &attr, 0);
}

void rw_qp_destroy(struct rw_qp *qp)
{
	if (!qp->qp)
		return;
	/* One that stayed could still write to memory. erdma cannot be asked twice: it forgets
	 * first. */
	if (rw_verbs.destroy_qp(qp->qp) &&
	    (qp->nic->limits.vendor_id == VENDOR_ERDMA || rw_verbs.destroy_qp(qp->qp)))
		rw_qp_stop(qp);
	qp->nic->live_qps--;
	qp->qp = NULL;
	qp->extended = NULL;
}

const char *rw_wc_status_text(enum ibv_wc_status status)
{
	static const char *const texts[] = {
		[IBV_WC_SUCCESS] = "success",
		[IBV_WC_LOC_LEN_ERR] = "local length error",
		[IBV_WC_LOC_QP_OP_ERR] = "local queue pair operation error",
		[IBV_WC_LOC_PROT_ERR] = "local protection error",
		[IBV_WC_WR_FLUSH_ERR] = "work request flushed",
		[IBV_WC_MW_BIND_ERR] = "memory window bind error",
		[IBV_WC_BAD_RESP_ERR] = "bad response",
		[IBV_WC_LOC_ACCESS_ERR] = "local access error",
		[IBV_WC_REM_INV_REQ_ERR] = "remote invalid request",
		[IBV_WC_REM_ACCESS_ERR] = "remote access error",
		[IBV_WC_REM_OP_ERR] = "remote operation error",
		[IBV_WC_RETRY_EXC_ERR] = "transport retry counter exceeded",
		[IBV_WC_RNR_RETRY_EXC_ERR] = "receiver-not-ready retry counter exceeded",
		[IBV_WC_REM_ABORT_ERR] = "aborted by the remote end",
		[IBV_WC_FATAL_ERR] = "fatal error",
		[IBV_WC_RESP_TIMEOUT_ERR] = "response timeout",
		[IBV_WC_GENERAL_ERR] = "general error",
	};

	return (size_t)status < RW_ARRAY_SIZE(texts) && texts[status] ? texts[status]
								      : "unknown status";
}
