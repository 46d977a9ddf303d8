/*
 * Nearly every ioctl method is refused, upon which libibverbs wraps the older write() command of
 * the same meaning in UVERBS_METHOD_INVOKE_WRITE.
 */
#include "connectx/nic/uverbs.h"

#include <rdma/mlx5_user_ioctl_cmds.h>
#include <signal.h>

#include "connectx/nic/command.h"
#include "connectx/nic/engine.h"
#include "connectx/nic/events.h"

#define EXTENDED(command) (IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_##command)
#define METHOD(object, method) ((uint32_t)(object) << 16 | (method))

/* MLX5_IB_METHOD_GET_DATA_DIRECT_SYSFS_PATH, which older headers lack. */
#define GET_DATA_DIRECT_PATH ((1U << UVERBS_ID_NS_SHIFT) + 1)

static int invoke_write(const struct call *call)
{
	union {
		struct ib_uverbs_dealloc_pd dealloc_pd;
		struct ib_uverbs_dereg_mr dereg_mr;
		struct ib_uverbs_create_cq create_cq;
		struct ib_uverbs_ex_create_cq create_cq_ex;
		struct ib_uverbs_destroy_cq destroy_cq;
		struct ib_uverbs_destroy_qp destroy_qp;
	} command;
	uint32_t number;

	TAKE(call, WRITE_CMD, number);
	TAKE(call, CORE_IN, command);
	switch (number) {
	case IB_USER_VERBS_CMD_GET_CONTEXT:
		return get_context(call);
	case IB_USER_VERBS_CMD_QUERY_DEVICE:
	case EXTENDED(QUERY_DEVICE):
		return query_device(call);
	case IB_USER_VERBS_CMD_QUERY_PORT:
		return query_port(call);
	case IB_USER_VERBS_CMD_ALLOC_PD:
		return alloc_pd(call);
	case IB_USER_VERBS_CMD_DEALLOC_PD:
		return destroy(call, KIND_PD, command.dealloc_pd.pd_handle);
	case IB_USER_VERBS_CMD_REG_MR:
		return reg_mr(call);
	case IB_USER_VERBS_CMD_DEREG_MR:
		return destroy(call, KIND_MR, command.dereg_mr.mr_handle);
	case IB_USER_VERBS_CMD_CREATE_CQ:
		return create_cq(call, command.create_cq.cqe);
	case EXTENDED(CREATE_CQ):
		return create_cq(call, command.create_cq_ex.cqe);
	case IB_USER_VERBS_CMD_DESTROY_CQ:
		return destroy(call, KIND_CQ, command.destroy_cq.cq_handle);
	case IB_USER_VERBS_CMD_CREATE_QP:
	case EXTENDED(CREATE_QP):
		return create_qp(call);
	case IB_USER_VERBS_CMD_MODIFY_QP:
	case EXTENDED(MODIFY_QP):
		return modify_qp(call);
	case IB_USER_VERBS_CMD_QUERY_QP:
		return query_qp(call);
	case IB_USER_VERBS_CMD_DESTROY_QP:
		return destroy(call, KIND_QP, command.destroy_qp.qp_handle);
	default:
		return EOPNOTSUPP;
	}
}

static int dispatch(const struct call *call)
{
	switch (METHOD(call->header->object_id, call->header->method_id)) {
	case METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE):
		return invoke_write(call);
	case METHOD(UVERBS_OBJECT_DEVICE, GET_DATA_DIRECT_PATH):
		return ENODEV;
	case METHOD(UVERBS_OBJECT_MR, UVERBS_METHOD_REG_DMABUF_MR):
		return reg_dmabuf_mr(call);
	case METHOD(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC):
		return alloc_uar(call);
	case METHOD(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY):
		return destroy(call, KIND_UAR,
			       call_attribute(call, MLX5_IB_ATTR_UAR_OBJ_DESTROY_HANDLE)->data);
	default:
		return EPROTONOSUPPORT;
	}
}

int uverbs_ioctl(struct object *context, struct ib_uverbs_ioctl_hdr *header)
{
	int err;

	fabric_lock();
	engine_listen(); /* a doorbell reaches the NIC before a later command does */
	err = dispatch(&(struct call){ context, header });
	fabric_unlock();
	return err;
}

struct object *uverbs_open(unsigned nic)
{
	struct object *context;

	fabric_lock();
	context = object_create(fabric_nic(nic), NULL, KIND_CONTEXT);
	fabric_unlock();
	if (!context)
		die("NIC %u has too many contexts", nic);
	engine_hold();
	return context;
}

static void destroy_context(struct object *context)
{
	const struct call call = { context, &(struct ib_uverbs_ioctl_hdr){ 0 } };

	for (enum kind kind = 0; kind < KIND_CONTEXT; kind++) {
		for (uint32_t handle = 0; handle < context->nic->ends[kind]; handle++)
			destroy(&call, kind, handle);
	}
	context->nic = NULL;
}

void uverbs_close(struct object *context)
{
	fabric_lock();
	events_close((struct context *)context);
	destroy_context(context);
	fabric_unlock();
	engine_release();
}

void uverbs_reap(struct nic *nic)
{
	struct object *context;

	for (uint32_t handle = 0; (context = object_next(nic, KIND_CONTEXT, &handle));) {
		if (context->process != this_process() && kill(context->process, 0) &&
		    errno == ESRCH)
			destroy_context(context);
	}
}
