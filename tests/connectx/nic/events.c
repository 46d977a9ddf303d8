#include "connectx/nic/events.h"

#include <errno.h>
#include <rdma/ib_user_verbs.h>
#include <sys/socket.h>
#include <unistd.h>

int events_open(struct context *context)
{
	int fds[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds))
		return -errno;
	context->events = fds[1];
	context->has_events = true;
	context->port_changes = context->object.nic->counters.port_changes;
	return fds[0];
}

void events_close(struct context *context)
{
	if (context->has_events)
		close(context->events);
}

void events_report(void)
{
	struct context *context;

	for (uint32_t cursor = 0; (context = own_next(KIND_CONTEXT, &cursor));) {
		while (context->has_events &&
		       context->port_changes != context->object.nic->counters.port_changes) {
			const struct ib_uverbs_async_event_desc event = {
				.element = 1,
				.event_type = ++context->port_changes % 2 ? IBV_EVENT_PORT_ERR
									  : IBV_EVENT_PORT_ACTIVE,
			};

			send(context->events, &event, sizeof(event), MSG_DONTWAIT | MSG_NOSIGNAL);
		}
	}
}
