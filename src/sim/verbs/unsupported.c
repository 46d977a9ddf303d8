/* Verbs that programs link against, for things that these NICs do not have. */
#include "sim/verbs/driver.h"

SIM_EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	return sim_fail_with(EOPNOTSUPP);
}

SIM_EXPORT int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	return EOPNOTSUPP;
}

SIM_EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq,
				void **context)
{
	errno = EOPNOTSUPP;
	return -1;
}

SIM_EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count)
{
}

SIM_EXPORT int ibv_resize_cq(struct ibv_cq *cq, int depth)
{
	return EOPNOTSUPP;
}

SIM_EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	return sim_fail_with(EOPNOTSUPP);
}

SIM_EXPORT int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	return EOPNOTSUPP;
}

SIM_EXPORT int ibv_destroy_srq(struct ibv_srq *srq)
{
	return EOPNOTSUPP;
}

SIM_EXPORT struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
	return NULL;
}
