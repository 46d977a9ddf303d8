#include "transport/net/host.h"

struct rw_host rw_host;

int rw_context_traffic_class(const struct rw_context *context)
{
	return context ? context->traffic_class : NCCL_UNDEFINED;
}

const struct rw_device *rw_find_device(int dev)
{
	const struct rw_device *device = rw_device_at(dev);

	if (!device)
		rw_warn("device %d does not exist; there are %d.", dev, rw_device_count());
	return device;
}

const struct rw_device *rw_context_device(struct rw_context *context, int dev)
{
	if (!context) {
		rw_warn("called before a successful init%s.",
			rw_forks ? " in this process, which was forked" : "");
		return NULL;
	}
	if (rw_inherited(context->forks)) {
		rw_warn("the communicator " RW_IS_INHERITED);
		return NULL;
	}
	if (!pthread_equal(context->opener, pthread_self()))
		context->has_proxy = true;
	return rw_find_device(dev);
}
