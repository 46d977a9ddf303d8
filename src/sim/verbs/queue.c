/* Completion queues and queue pairs. Each gets exactly the size that was asked for. */
#include "sim/verbs/driver.h"

#define ECE_VENDOR 0x15b3
#define ECE_OPTIONS 0x30000002

SIM_EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *ibv, int depth, void *cq_context,
					struct ibv_comp_channel *channel, int vector)
{
	struct sim_verbs_context *context = sim_context_of(ibv);
	struct sim_request request = { .op = SIM_OP_CREATE_CQ,
				       .handle = context->handle,
				       .number = (uint32_t)depth };
	int err = sim_verb_fails(context, SIM_VERB_CREATE_CQ);
	struct sim_verbs_cq *cq;
	struct sim_reply reply;
	SIM_UNSEEN;

	if (!err &&
	    (depth < 1 || request.number > context->nic->profile.max_cqe || channel || vector))
		err = EINVAL;
	if (err)
		return sim_fail_with(err);
	cq = sim_zalloc(1, sizeof(*cq));
	err = sim_resource_create(&cq->resource, ibv, cq, sim_completion_queue_size(request.number),
				  &request, &reply);
	if (err)
		return sim_fail_with(err);
	cq->ibv.context = ibv;
	cq->ibv.cq_context = cq_context;
	cq->ibv.handle = reply.handle;
	cq->ibv.cqe = depth;
	cq->random = sim_session.spec->seed + reply.handle;
	for (size_t i = 0; i < SIM_COUNT(cq->to_flush); i++)
		TAILQ_INIT(&cq->to_flush[i]);
	return &cq->ibv;
}

SIM_EXPORT int ibv_destroy_cq(struct ibv_cq *ibv)
{
	struct sim_resource *resource = &((struct sim_verbs_cq *)ibv)->resource;
	int err;
	SIM_UNSEEN;

	if (sim_resource_destroy(resource, SIM_OP_DESTROY_CQ, SIM_VERB_DESTROY_CQ, &err))
		sim_resource_free(resource);
	return err;
}

static int check_qp(const struct sim_profile *limits, const struct ibv_qp_init_attr *attr)
{
	const struct ibv_qp_cap *cap = &attr->cap;

	if (attr->qp_type != IBV_QPT_RC || attr->srq)
		return EOPNOTSUPP;
	if (!attr->send_cq || !attr->recv_cq || cap->max_inline_data > limits->max_inline ||
	    sim_max(cap->max_send_wr, cap->max_recv_wr) > limits->max_qp_wr ||
	    sim_max(cap->max_send_sge, cap->max_recv_sge) > limits->max_sge)
		return EINVAL;
	return 0;
}

struct ibv_qp *rw_sim_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr, bool ooo_recv,
				bool no_scatter)
{
	struct sim_verbs_context *context = sim_context_of(pd->context);
	struct sim_request request = { .op = SIM_OP_CREATE_QP,
				       .handle = ((struct sim_verbs_pd *)pd)->resource.handle };
	int err = sim_verb_fails(context, SIM_VERB_CREATE_QP);
	struct sim_verbs_qp *qp;
	struct sim_reply reply;
	uint32_t slots;
	SIM_UNSEEN;

	if (!err)
		err = check_qp(&context->nic->profile, attr);
	if (err)
		return sim_fail_with(err);
	request.qp = (struct sim_qp_request){
		.send_cq = ((struct sim_verbs_cq *)attr->send_cq)->resource.handle,
		.recv_cq = ((struct sim_verbs_cq *)attr->recv_cq)->resource.handle,
		.cap = attr->cap,
		.signal_all = attr->sq_sig_all,
		.ooo_recv = ooo_recv,
		.no_scatter = no_scatter,
	};
	slots = context->nic->profile.ionic ? sim_ionic_slots(&attr->cap) : 0;
	qp = sim_zalloc(1, sizeof(*qp) + slots * sizeof(struct sim_ionic_entry));
	err = sim_resource_create(&qp->resource, pd->context, qp, sim_work_queues_size(&attr->cap),
				  &request, &reply);
	if (err)
		return sim_fail_with(err);
	qp->ibv = (struct ibv_qp){ .context = pd->context,
				   .qp_context = attr->qp_context,
				   .pd = pd,
				   .send_cq = attr->send_cq,
				   .recv_cq = attr->recv_cq,
				   .handle = reply.handle,
				   .qp_num = reply.number,
				   .state = IBV_QPS_RESET,
				   .qp_type = IBV_QPT_RC };
	qp->cap = attr->cap;
	qp->signal_all = attr->sq_sig_all;
	if (slots)
		sim_ionic_reset(qp);
	return &qp->ibv;
}

SIM_EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	return rw_sim_create_qp(pd, attr, false, false);
}

static int command(struct ibv_qp *ibv, enum sim_verb verb, struct sim_request *request,
		   struct sim_reply *reply)
{
	struct sim_resource *resource = &((struct sim_verbs_qp *)ibv)->resource;
	int err = sim_verb_fails(resource->context, verb);

	request->handle = resource->handle;
	return err ? err : sim_call(resource->context, request, reply);
}

SIM_EXPORT int ibv_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	struct sim_request request = { .op = SIM_OP_MODIFY_QP, .modify = { *attr, mask } };
	struct sim_verbs_qp *qp = (struct sim_verbs_qp *)ibv;
	struct sim_reply reply;
	int err = command(ibv, SIM_VERB_MODIFY_QP, &request, &reply);
	SIM_UNSEEN;

	if (err) {
		errno = err;
		return err;
	}
	if (mask & IBV_QP_STATE)
		ibv->state = attr->qp_state;
	if (ibv->state == IBV_QPS_RESET)
		sim_purge_completions(qp);
	else if (ibv->state == IBV_QPS_ERR && (mask & IBV_QP_STATE) && sim_is_ionic(&qp->resource))
		sim_ionic_stopped(qp);
	return 0;
}

SIM_EXPORT int ibv_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
			    struct ibv_qp_init_attr *init)
{
	struct sim_request request = { .op = SIM_OP_QUERY_QP };
	struct sim_reply reply;
	int err = command(ibv, SIM_VERB_QUERY_QP, &request, &reply);

	if (err)
		return err;
	*attr = reply.qp.attr;
	*init = (struct ibv_qp_init_attr){ .qp_context = ibv->qp_context,
					   .send_cq = ibv->send_cq,
					   .recv_cq = ibv->recv_cq,
					   .cap = attr->cap,
					   .qp_type = IBV_QPT_RC,
					   .sq_sig_all = ((struct sim_verbs_qp *)ibv)->signal_all };
	return 0;
}

SIM_EXPORT int ibv_destroy_qp(struct ibv_qp *ibv)
{
	struct sim_verbs_qp *qp = (struct sim_verbs_qp *)ibv;
	int err;
	SIM_UNSEEN;

	if (sim_resource_destroy(&qp->resource, SIM_OP_DESTROY_QP, SIM_VERB_DESTROY_QP, &err)) {
		sim_purge_completions(qp);
		sim_resource_free(&qp->resource);
	}
	return err;
}

int sim_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	struct sim_verbs_context *context = sim_context_of(qp->context);
	int err = sim_verb_fails(context, SIM_VERB_QUERY_ECE);

	if (err || !context->nic->profile.ece)
		return err ? err : EOPNOTSUPP;
	*ece = (struct ibv_ece){ .vendor_id = ECE_VENDOR, .options = ECE_OPTIONS };
	return 0;
}

int sim_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	struct sim_request request = { .op = SIM_OP_SET_ECE };
	struct sim_reply reply;

	if (!sim_context_of(qp->context)->nic->profile.ece)
		return EOPNOTSUPP;
	if (ece->comp_mask || ece->vendor_id != ECE_VENDOR)
		return EINVAL;
	return command(qp, SIM_VERB_SET_ECE, &request, &reply);
}

/* No order is promised inside a message. */
int sim_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags)
{
	return 0;
}
