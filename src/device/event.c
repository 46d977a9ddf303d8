/* Asynchronous events, reduced to what the transport acts on. */
#include <errno.h>

#include "device/port.h"
#include "dl/verbs.h"

/* Headers before rdma-core 62 lack it. */
#define EVENT_DEVICE_SPEED_CHANGE 20

enum subject {
	NOTHING,
	PORT,
	NIC
};

#define EVENT(type, meaning, about) [type] = { #type, RW_EVENT_##meaning, about }

static const struct meaning {
	const char *name;
	enum rw_event_kind kind;
	enum subject subject;
} meanings[] = {
	EVENT(IBV_EVENT_CQ_ERR, CQ_ERROR, NIC),
	EVENT(IBV_EVENT_QP_FATAL, QP_ERROR, NIC),
	EVENT(IBV_EVENT_QP_REQ_ERR, QP_ERROR, NIC),
	EVENT(IBV_EVENT_QP_ACCESS_ERR, QP_ERROR, NIC),
	EVENT(IBV_EVENT_COMM_EST, OTHER, NOTHING),
	EVENT(IBV_EVENT_SQ_DRAINED, OTHER, NOTHING),
	EVENT(IBV_EVENT_PATH_MIG, OTHER, NOTHING),
	EVENT(IBV_EVENT_PATH_MIG_ERR, OTHER, NOTHING),
	EVENT(IBV_EVENT_DEVICE_FATAL, NIC_DEAD, NIC),
	EVENT(IBV_EVENT_PORT_ACTIVE, PORT_CHANGED, PORT),
	EVENT(IBV_EVENT_PORT_ERR, PORT_DOWN, PORT),
	EVENT(IBV_EVENT_LID_CHANGE, PORT_CHANGED, PORT),
	EVENT(IBV_EVENT_PKEY_CHANGE, PORT_CHANGED, PORT),
	EVENT(IBV_EVENT_SM_CHANGE, PORT_CHANGED, PORT),
	EVENT(IBV_EVENT_SRQ_ERR, OTHER, NOTHING),
	EVENT(IBV_EVENT_SRQ_LIMIT_REACHED, OTHER, NOTHING),
	EVENT(IBV_EVENT_QP_LAST_WQE_REACHED, OTHER, NOTHING),
	EVENT(IBV_EVENT_CLIENT_REREGISTER, PORT_CHANGED, PORT),
	EVENT(IBV_EVENT_GID_CHANGE, PORT_CHANGED, PORT),
	EVENT(IBV_EVENT_WQ_FATAL, OTHER, NOTHING),
	[EVENT_DEVICE_SPEED_CHANGE] = { "IBV_EVENT_DEVICE_SPEED_CHANGE", RW_EVENT_PORT_CHANGED,
					NIC },
};

static uint64_t ports_concerned(const struct rw_nic *nic, enum subject subject,
				const struct ibv_async_event *event)
{
	uint64_t ports = 0;

	for (unsigned i = 0; i < rw_port_count(); i++) {
		const struct rw_port *port = rw_port_at(i);

		if (port->nic == nic &&
		    (subject == NIC ||
		     (subject == PORT && port->number == event->element.port_num)))
			ports |= UINT64_C(1) << i;
	}
	return ports;
}

int rw_nic_next_event(struct rw_nic *nic, struct rw_event *event)
{
	static const struct meaning unknown = { "an unknown event", RW_EVENT_OTHER, NOTHING };
	const struct meaning *meaning = &unknown;
	struct ibv_async_event raw;

	errno = 0;
	if (rw_verbs.get_async_event(nic->context, &raw))
		return errno == EINTR ? -EAGAIN : rw_verbs_errno();
	if ((size_t)raw.event_type < RW_ARRAY_SIZE(meanings))
		meaning = &meanings[raw.event_type];

	*event = (struct rw_event){
		.kind = meaning->kind,
		.name = meaning->name,
		.ports = ports_concerned(nic, meaning->subject, &raw),
		.cq = meaning->kind == RW_EVENT_CQ_ERROR ? raw.element.cq : NULL,
	};
	if (meaning->kind == RW_EVENT_NIC_DEAD)
		nic->dead = true;
	rw_verbs.ack_async_event(&raw);
	return 0;
}
