/* Makes queue pairs, and takes them through their states. */
#include "connectx/nic/command.h"

#define PSN_MASK 0xffffff

/* The extended command and its answer begin as the plain ones do, bar where the answer goes. */
static struct ib_uverbs_ex_create_qp take_creation(const struct call *call)
{
	union {
		struct ib_uverbs_ex_create_qp extended;
		struct ib_uverbs_create_qp plain;
	} command;
	uint32_t number;

	TAKE(call, WRITE_CMD, number);
	TAKE(call, CORE_IN, command);
	if (number == IB_USER_VERBS_CMD_CREATE_QP)
		memmove(&command, &command.plain.user_handle,
			sizeof(command.plain) - sizeof(command.plain.response));
	return command.extended;
}

static void answer_creation(const struct call *call, const struct qp *qp,
			    const struct ib_uverbs_ex_create_qp *command)
{
	const struct ib_uverbs_ex_create_qp_resp response = {
		.base = {
			.qp_handle = qp->object.handle,
			.qpn = qp_number(qp),
			.max_send_wr = command->max_send_wr,
			.max_recv_wr = command->max_recv_wr,
			.max_send_sge = command->max_send_sge,
			.max_recv_sge = command->max_recv_sge,
			.max_inline_data = command->max_inline_data,
		},
		.response_length = sizeof(response),
	};

	GIVE(call, CORE_OUT, response);
}

int create_qp(const struct call *call)
{
	const struct ib_uverbs_ex_create_qp command = take_creation(call);
	struct mlx5_ib_create_qp driver;
	struct qp wanted, *qp;

	TAKE(call, UHW_IN, driver);
	if (command.qp_type != IBV_QPT_RC || command.is_srq ||
	    (driver.flags & MLX5_QP_FLAG_SIGNATURE))
		return EOPNOTSUPP;
	wanted = (struct qp){
		.pd = call_find(call, KIND_PD, command.pd_handle),
		.send_cq = call_find(call, KIND_CQ, command.send_cq_handle),
		.recv_cq = call_find(call, KIND_CQ, command.recv_cq_handle),
		.uar = call_find(call, KIND_UAR, driver.bfreg_index),
		.record = (const __be32 *)driver.db_addr,
		.user_index = driver.uidx,
		.scatters_reads =
			(driver.flags & MLX5_QP_FLAG_SCATTER_CQE) &&
			(command.sq_sig_all || (driver.flags & MLX5_QP_FLAG_ALLOW_SCATTER_CQE)),
		.rq = (const uint8_t *)driver.buf_addr,
		.sq = (const uint8_t *)driver.buf_addr +
		      (driver.rq_wqe_count << driver.rq_wqe_shift),
		.rq_entries = driver.rq_wqe_count,
		.sq_blocks = driver.sq_wqe_count,
	};
	if (!wanted.pd || !wanted.send_cq || !wanted.recv_cq || !wanted.uar ||
	    !(driver.flags & MLX5_QP_FLAG_UAR_PAGE_INDEX))
		return EINVAL;
	qp = call_create(call, KIND_QP);
	if (!qp)
		return ENOMEM;
	wanted.object = qp->object;
	*qp = wanted;
	qp->pd->users++;
	qp->uar->object.users++;
	qp->send_cq->object.users++;
	qp->recv_cq->object.users++;
	qp->object.nic->counters.qps_created++;

	answer_creation(call, qp, &command);
	GIVE(call, UHW_OUT, (struct mlx5_ib_create_qp_resp){ .ece_options = driver.ece_options });
	return 0;
}

/* Those of an RC queue pair, as the InfiniBand specification has them, without SQD. */
static bool is_transition(enum ibv_qp_state from, enum ibv_qp_state to, uint32_t mask)
{
	const uint32_t init = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	const uint32_t live = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER;
	uint32_t required = 0, optional = 0;

	if (from == IBV_QPS_RESET && to == IBV_QPS_INIT) {
		required = init;
	} else if (from == IBV_QPS_INIT && to == IBV_QPS_INIT) {
		optional = init;
	} else if (from == IBV_QPS_INIT && to == IBV_QPS_RTR) {
		required = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		optional = IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX;
	} else if (from == IBV_QPS_RTR && to == IBV_QPS_RTS) {
		required = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
			   IBV_QP_MAX_QP_RD_ATOMIC;
		optional = live;
	} else if (from == IBV_QPS_RTS && to == IBV_QPS_RTS) {
		optional = live;
	} else if (to != IBV_QPS_RESET && (to != IBV_QPS_ERR || from == IBV_QPS_RESET)) {
		return false;
	}
	return (mask & ~(optional | IBV_QP_STATE)) == required;
}

static bool are_in_range(const struct ib_uverbs_modify_qp *command)
{
	const struct ib_uverbs_qp_dest *to = &command->dest;
	const uint32_t mask = command->attr_mask;

	if ((mask & IBV_QP_AV) &&
	    (to->is_global ? to->sgid_index >= gid_count() : !this_host()->infiniband))
		return false;
	return !((mask & IBV_QP_PORT) && command->port_num != 1) &&
	       !((mask & IBV_QP_PKEY_INDEX) && command->pkey_index) &&
	       !((mask & IBV_QP_MAX_QP_RD_ATOMIC) && command->max_rd_atomic > MAX_READS) &&
	       !((mask & IBV_QP_MAX_DEST_RD_ATOMIC) && command->max_dest_rd_atomic > MAX_READS);
}

static struct nic *addressee(const struct ib_uverbs_qp_dest *to)
{
	const unsigned nic = (this_host()->infiniband ? to->dlid : to->dgid[GID_BYTES - 1]) - 1U;
	uint8_t gid[GID_BYTES];

	if (nic >= FABRIC_NICS)
		return NULL;
	nic_gid(nic, to->sgid_index, gid);
	return to->is_global && memcmp(gid, to->dgid, GID_BYTES) != 0 ? NULL : fabric_nic(nic);
}

static void apply(struct qp *qp, const struct ib_uverbs_modify_qp *command)
{
	if (command->attr_mask & IBV_QP_ACCESS_FLAGS)
		qp->access = command->qp_access_flags;
	if (command->attr_mask & IBV_QP_AV) {
		qp->peer_nic = addressee(&command->dest);
		qp->peer_number = command->dest_qp_num;
		qp->rq_psn = command->rq_psn & PSN_MASK;
		qp->mtu = command->path_mtu;
		qp->traffic_class = command->dest.traffic_class;
		qp->service_level = command->dest.sl;
	}
	if (command->attr_mask & IBV_QP_SQ_PSN) {
		qp->sq_psn = command->sq_psn & PSN_MASK;
		qp->timeout = command->timeout & 31;
		qp->retry_count = command->retry_cnt & 7;
		qp->rnr_retry = command->rnr_retry & 7;
	}
	if (qp->state == IBV_QPS_RESET)
		qp->at = (struct progress){ 0 };
}

int modify_qp(const struct call *call)
{
	const struct ib_uverbs_ex_modify_qp_resp response = { .response_length = sizeof(response) };
	struct mlx5_ib_modify_qp_resp answer = { .response_length = sizeof(answer) };
	struct ib_uverbs_modify_qp command;
	struct mlx5_ib_modify_qp driver;
	enum ibv_qp_state state;
	struct qp *qp;

	TAKE(call, CORE_IN, command);
	TAKE(call, UHW_IN, driver);
	qp = call_find(call, KIND_QP, command.qp_handle);
	if (!qp)
		return EINVAL;
	state = command.attr_mask & IBV_QP_STATE ? command.qp_state : qp->state;
	if (!is_transition(qp->state, state, command.attr_mask) || !are_in_range(&command))
		return EINVAL;
	qp->state = state;
	apply(qp, &command);
	qp->object.nic->counters.commands++;

	answer.ece_options = driver.ece_options;
	GIVE(call, CORE_OUT, response);
	GIVE(call, UHW_OUT, answer);
	return 0;
}

int query_qp(const struct call *call)
{
	struct ib_uverbs_query_qp_resp response;
	struct ib_uverbs_query_qp command;
	const struct qp *qp;

	TAKE(call, CORE_IN, command);
	qp = call_find(call, KIND_QP, command.qp_handle);
	if (!qp)
		return EINVAL;
	response = (struct ib_uverbs_query_qp_resp){
		.qp_state = (uint8_t)qp->state,
		.cur_qp_state = (uint8_t)qp->state,
		.qp_access_flags = qp->access,
		.dest_qp_num = qp->peer_number,
		.path_mtu = qp->mtu,
		.port_num = 1,
		.timeout = qp->timeout,
		.retry_cnt = qp->retry_count,
		.rnr_retry = qp->rnr_retry,
	};
	GIVE(call, CORE_OUT, response);
	return 0;
}
