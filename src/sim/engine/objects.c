/* What all verbs objects share: handles, locked memory, asynchronous events and destruction. */
#include <errno.h>

#include "sim/engine/model.h"

static const size_t live_counters[] = {
	[SIM_CONTEXT] = SIM_COUNTER(live_contexts), [SIM_PD] = SIM_COUNTER(live_pds),
	[SIM_MR] = SIM_COUNTER(live_mrs),           [SIM_CQ] = SIM_COUNTER(live_cqs),
	[SIM_QP] = SIM_COUNTER(live_qps),
};

struct sim_object *sim_object_find(struct sim_process *process, uint32_t handle, enum sim_kind kind)
{
	struct sim_object *object = sim_table_get(&process->engine->objects, handle);

	return object && object->kind == kind && object->context->process == process ? object
										     : NULL;
}

void *sim_queue_at(struct sim_process *process, uint64_t offset, size_t size)
{
	if (!process->arena)
		return (void *)(uintptr_t)offset;
	return offset < SIM_ARENA_SIZE && size <= SIM_ARENA_SIZE - offset ? process->arena + offset
									  : NULL;
}

static void enrol(struct sim_object *object, struct sim_context *context, enum sim_kind kind,
		  const struct sim_request *request, struct sim_reply *reply)
{
	object->kind = kind;
	object->context = context;
	object->cookie = request->cookie;
	object->handle = sim_table_add(&context->engine->objects, object);
	reply->handle = object->handle;
	sim_tally(context, context->nic->ports, live_counters[kind], 1);
}

void *sim_object_new(struct sim_context *context, enum sim_kind kind, size_t size,
		     const struct sim_request *request, struct sim_reply *reply)
{
	struct sim_object *object = sim_zalloc(1, size);

	enrol(object, context, kind, request, reply);
	LIST_INSERT_HEAD(&context->objects, object, link);
	return object;
}

int sim_object_may_lock(struct sim_context *context, const struct sim_request *request,
			uint64_t bytes)
{
	uint64_t limit = context->engine->spec->hosts[context->nic->spec->host].memlock;

	if (limit == SIM_MEMLOCK_RLIMIT)
		limit = request->memlock;
	return context->process->locked + bytes > limit ? ENOMEM : 0;
}

void sim_object_lock(struct sim_object *object, uint64_t bytes)
{
	object->locked = bytes;
	object->context->process->locked += bytes;
	if (object->kind != SIM_MR) {
		object->queue_bytes = bytes;
		SIM_TALLY(object->context, queue_bytes, bytes);
	}
}

int sim_open(struct sim_process *process, struct sim_object *object,
	     const struct sim_request *request, struct sim_reply *reply)
{
	struct sim_nic *nic = &process->engine->nics[request->number];
	struct sim_context *context;

	if (!nic->spec->can_open)
		return EACCES;
	if (process->gone)
		return EIO;
	if (nic->fatal || request->index != nic->deaths)
		return ENODEV;
	context = sim_zalloc(1, sizeof(*context));
	context->engine = process->engine;
	context->process = process;
	context->nic = nic;
	context->async_fd = request->fd;
	TAILQ_INIT(&context->events);
	LIST_INSERT_HEAD(&process->contexts, context, of_process);
	LIST_INSERT_HEAD(&nic->contexts, context, of_nic);
	enrol(&context->object, context, SIM_CONTEXT, request, reply);
	return 0;
}

int sim_alloc_pd(struct sim_process *process, struct sim_object *object,
		 const struct sim_request *request, struct sim_reply *reply)
{
	struct sim_nic *nic = object->context->nic;

	if (nic->pds >= nic->spec->max_pd)
		return ENOMEM;
	nic->pds++;
	sim_object_new(object->context, SIM_PD, sizeof(*object), request, reply);
	return 0;
}

void sim_raise(struct sim_context *context, uint32_t type, uint32_t port, struct sim_object *about)
{
	struct sim_event *event = sim_zalloc(1, sizeof(*event));
	const struct sim_engine_host *host = &context->engine->host;
	uint64_t one = 1;

	*event = (struct sim_event){ .type = type, .port = port, .about = about };
	TAILQ_INSERT_TAIL(&context->events, event, link);
	sim_tally(context, &context->nic->ports[port ? port - 1 : 0], SIM_COUNTER(async_events), 1);
	syscall(SYS_write, context->async_fd, &one, sizeof(one));
	if (host->async_ready)
		host->async_ready(host->arg, context->async_fd);
}

int sim_get_event(struct sim_process *process, struct sim_object *object,
		  const struct sim_request *request, struct sim_reply *reply)
{
	struct sim_event *event = TAILQ_FIRST(&object->context->events);

	if (!event)
		return EAGAIN;
	reply->event.type = event->type;
	reply->event.port = event->port;
	reply->event.cookie = event->about ? event->about->cookie : 0;
	TAILQ_REMOVE(&object->context->events, event, link);
	free(event);
	return 0;
}

static void forget_events(struct sim_object *object)
{
	struct sim_context *context = object->context;

	for (struct sim_event *next, *event = TAILQ_FIRST(&context->events); event; event = next) {
		next = TAILQ_NEXT(event, link);
		if (event->about == object || object->kind == SIM_CONTEXT) {
			TAILQ_REMOVE(&context->events, event, link);
			free(event);
		}
	}
}

/* Its completion queues are host memory, and keep what they hold. */
void sim_context_die(struct sim_context *context)
{
	context->dead = true;
	for (struct sim_object *object = LIST_FIRST(&context->objects); object;
	     object = LIST_NEXT(object, link)) {
		if (object->kind == SIM_QP) {
			((struct sim_qp *)object)->queues->dead = true;
			sim_qp_halt((struct sim_qp *)object, IBV_QPS_ERR);
		}
	}
}

static void release_context(struct sim_context *context)
{
	for (struct sim_object *next, *object = LIST_FIRST(&context->objects); object;
	     object = next) {
		next = LIST_NEXT(object, link);
		sim_object_free(object);
	}
	LIST_REMOVE(context, of_process);
	LIST_REMOVE(context, of_nic);
	if (context->process->arena)
		close(context->async_fd);
}

void sim_object_free(struct sim_object *object)
{
	struct sim_context *context = object->context;

	sim_collect_counts(object);
	forget_events(object);
	switch (object->kind) {
	case SIM_CONTEXT:
		release_context(context);
		break;
	case SIM_PD:
		context->nic->pds--;
		break;
	case SIM_MR:
		sim_mr_release((struct sim_mr *)object);
		break;
	case SIM_CQ:
		sim_cq_release((struct sim_cq *)object);
		break;
	case SIM_QP:
		sim_qp_release((struct sim_qp *)object);
		break;
	}
	if (object->kind != SIM_CONTEXT)
		LIST_REMOVE(object, link);
	context->process->locked -= object->locked;
	SIM_TALLY(context, queue_bytes, -object->queue_bytes);
	sim_tally(context, context->nic->ports, live_counters[object->kind], UINT64_MAX);
	sim_table_remove(&context->engine->objects, object->handle);
	free(object);
}

/* On a device that has died the object goes all the same, and the caller hears EIO. */
int sim_destroy(struct sim_process *process, struct sim_object *object,
		const struct sim_request *request, struct sim_reply *reply)
{
	bool dead = object->context->dead && object->kind != SIM_CONTEXT;

	if (object->users && dead)
		return EIO;
	if (object->users) {
		sim_violation(process, object->context,
			      "a %s was destroyed while %u objects use it",
			      object->kind == SIM_PD ? "protection domain" : "completion queue",
			      object->users);
		return EBUSY;
	}
	sim_object_free(object);
	reply->handle = SIM_NONE;
	return dead ? EIO : 0;
}
