/* Devices, contexts and asynchronous events. */
#include <endian.h>
#include <sys/eventfd.h>

#include "sim/verbs/driver.h"

static atomic_bool fork_initialised;

static const struct {
	enum ibv_node_type node;
	enum ibv_transport_type transport;
} kinds[] = {
	[SIM_TRANSPORT_IB] = { IBV_NODE_CA, IBV_TRANSPORT_IB },
	[SIM_TRANSPORT_IWARP] = { IBV_NODE_RNIC, IBV_TRANSPORT_IWARP },
	[SIM_TRANSPORT_USNIC] = { IBV_NODE_USNIC_UDP, IBV_TRANSPORT_USNIC_UDP },
	[SIM_TRANSPORT_EFA] = { IBV_NODE_UNSPECIFIED, IBV_TRANSPORT_UNSPECIFIED },
};

static struct ibv_device *describe_device(uint32_t index, uint32_t on_host, uint16_t deaths)
{
	struct sim_device *device = &sim_session.devices[index];
	struct ibv_device *ibv = &device->ibv;

	device->deaths = deaths;
	if (device->spec)
		return ibv;
	device->spec = &sim_session.spec->nics[index];
	ibv->node_type = kinds[device->spec->transport].node;
	ibv->transport_type = kinds[device->spec->transport].transport;
	SIM_COPY_TEXT(ibv->name, device->spec->name);
	snprintf(ibv->dev_name, sizeof(ibv->dev_name), "uverbs%u", on_host);
	snprintf(ibv->dev_path, sizeof(ibv->dev_path), "/sys/class/infiniband_verbs/uverbs%u",
		 on_host);
	snprintf(ibv->ibdev_path, sizeof(ibv->ibdev_path), "/sys/class/infiniband/%s",
		 device->spec->name);
	return ibv;
}

/* The kernel removes a device that has died, and adds a new one when it has reset the NIC. */
SIM_EXPORT struct ibv_device **ibv_get_device_list(int *count)
{
	struct sim_request request = { .op = SIM_OP_LIST_NICS };
	const struct sim_host_spec *host;
	struct ibv_device **list;
	struct sim_reply reply;
	int err = sim_join(), listed = 0;
	SIM_UNSEEN;

	if (count)
		*count = 0;
	request.number = sim_session.host;
	if (!err)
		err = sim_verb_fails(NULL, SIM_VERB_GET_DEVICE_LIST);
	if (!err)
		err = sim_call(NULL, &request, &reply);
	if (err)
		return sim_fail_with(err);
	host = &sim_session.spec->hosts[request.number];
	list = calloc(host->nic_count + 1, sizeof(void *));
	if (!list)
		return NULL;
	sim_lock(&sim_session.lock);
	for (uint32_t i = 0; i < host->nic_count; i++) {
		const struct sim_nic_spec *nic = &sim_session.spec->nics[host->first_nic + i];

		if (reply.nics[i].alive && nic->has_provider && nic->has_node)
			list[listed++] =
				describe_device(host->first_nic + i, i, reply.nics[i].deaths);
	}
	sim_unlock(&sim_session.lock);
	if (count)
		*count = listed;
	return list;
}

SIM_EXPORT void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

const struct sim_nic_spec *rw_sim_nic(struct ibv_device *device)
{
	return SIM_CONTAINER(device, struct sim_device, ibv)->spec;
}

SIM_EXPORT const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

SIM_EXPORT __be64 ibv_get_device_guid(struct ibv_device *device)
{
	return htobe64(rw_sim_nic(device)->guid);
}

static int refuse_notification(struct ibv_cq *cq, int solicited_only)
{
	return EOPNOTSUPP;
}

static void install_verbs(struct verbs_context *verbs, struct ibv_device *device, int async_fd)
{
	verbs->sz = sizeof(*verbs);
	verbs->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
	verbs->context.device = device;
	verbs->context.cmd_fd = -1;
	verbs->context.async_fd = async_fd;
	verbs->context.num_comp_vectors = 1;
	verbs->context.ops.post_send = sim_post_send;
	verbs->context.ops.post_recv = sim_post_recv;
	verbs->context.ops.poll_cq = sim_poll_cq;
	verbs->context.ops.req_notify_cq = refuse_notification;
	sim_install_queries(verbs);
}

SIM_EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct sim_request request = { .op = SIM_OP_OPEN };
	struct sim_verbs_context *context;
	struct sim_reply reply;
	int err = sim_join();
	uintptr_t offset = (uintptr_t)device - (uintptr_t)sim_session.devices;
	SIM_UNSEEN;

	if (!err && offset >= sim_session.spec->nic_count * sizeof(struct sim_device))
		err = ENODEV;
	if (!err)
		err = sim_verb_fails(NULL, SIM_VERB_OPEN_DEVICE);
	if (err)
		return sim_fail_with(err);
	request.number = (uint32_t)(offset / sizeof(struct sim_device));
	request.fd = (int)syscall(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_SEMAPHORE);
	if (request.fd < 0)
		return NULL;
	context = sim_zalloc(1, sizeof(*context));
	context->nic = rw_sim_nic(device);
	context->generation = sim_session.generation;
	install_verbs(&context->verbs, device, request.fd);
	sim_lock(&sim_session.lock);
	request.index = sim_session.devices[request.number].deaths;
	context->process = sim_session.user ? sim_session.user->process : NULL;
	LIST_INSERT_HEAD(&sim_session.contexts, context, link);
	sim_call_in_turn(context, &request, &reply);
	context->handle = reply.handle;
	if (reply.err)
		sim_context_free(context);
	sim_session_unlock();
	sim_pass_time(reply.cost);
	return reply.err ? sim_fail_with(reply.err) : &context->verbs.context;
}

SIM_EXPORT int ibv_close_device(struct ibv_context *ibv)
{
	struct sim_verbs_context *context = sim_context_of(ibv);
	struct sim_request request = { .op = SIM_OP_CLOSE, .handle = context->handle };
	int err = sim_verb_fails(context, SIM_VERB_CLOSE_DEVICE);
	struct sim_reply reply;
	SIM_UNSEEN;

	if (err || context->generation != sim_session.generation) {
		errno = err ? err : EIO;
		return -1;
	}
	sim_call(context, &request, &reply);
	sim_lock(&sim_session.lock);
	sim_context_free(context);
	sim_unlock(&sim_session.lock);
	return 0;
}

static struct sim_resource *subject_of(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		return &((struct sim_verbs_cq *)event->element.cq)->resource;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		return &((struct sim_verbs_qp *)event->element.qp)->resource;
	default:
		return NULL;
	}
}

static int take_event(struct sim_verbs_context *context, struct ibv_async_event *event)
{
	struct sim_request request = { .op = SIM_OP_GET_EVENT, .handle = context->handle };
	struct sim_reply reply;
	SIM_UNSEEN;

	sim_lock(&sim_session.lock);
	sim_call_locked(context, &request, &reply);
	if (!reply.err) {
		*event = (struct ibv_async_event){ .event_type = reply.event.type };
		if (reply.event.cookie) {
			event->element.qp = (void *)(uintptr_t)reply.event.cookie;
			subject_of(event)->unacked++;
		} else {
			event->element.port_num = (int)reply.event.port;
		}
	}
	sim_session_unlock();
	return reply.err;
}

/* The descriptor counts events, but those of a destroyed object are gone. */
SIM_EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	uint64_t one;
	int err;

	do {
		if (read(context->async_fd, &one, sizeof(one)) != sizeof(one))
			return -1;
		err = take_event(sim_context_of(context), event);
	} while (err == EAGAIN);
	if (err)
		errno = err;
	return err ? -1 : 0;
}

SIM_EXPORT void ibv_ack_async_event(struct ibv_async_event *event)
{
	struct sim_resource *subject = subject_of(event);

	if (subject)
		subject->unacked--;
}

SIM_EXPORT int ibv_fork_init(void)
{
	int err = sim_verb_fails(NULL, SIM_VERB_FORK_INIT);

	fork_initialised = !err;
	return err;
}

enum ibv_fork_status sim_is_fork_initialized(void)
{
	return fork_initialised ? IBV_FORK_ENABLED : IBV_FORK_DISABLED;
}
