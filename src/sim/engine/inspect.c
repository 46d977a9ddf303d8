/* Requests that only read: the query verbs, counters, and walks over the live objects. */
#include <errno.h>
#include <string.h>

#include "sim/engine/model.h"

static struct sim_port *numbered_port(struct sim_object *context, uint32_t number)
{
	struct sim_nic *nic = context->context->nic;

	return number >= 1 && number <= nic->spec->port_count ? &nic->ports[number - 1] : NULL;
}

int sim_query_port(struct sim_process *process, struct sim_object *object,
		   const struct sim_request *request, struct sim_reply *reply)
{
	struct sim_port *port = numbered_port(object, request->number);

	if (!port)
		return EINVAL;
	if (port->state == SIM_PORT_DOWN)
		sim_tally(object->context, port, SIM_COUNTER(down_port_queries), 1);
	reply->port.state = port->state;
	reply->port.lid = port->lid;
	return 0;
}

int sim_read_port_state(struct sim_process *process, struct sim_object *object,
			const struct sim_request *request, struct sim_reply *reply)
{
	struct sim_error error;
	uint32_t port = sim_find_port(process->engine->spec, request->text, &error);

	if (port == SIM_NONE) {
		SIM_COPY_TEXT(reply->text, error.text);
		return EINVAL;
	}
	reply->port.state = process->engine->ports[port].state;
	return 0;
}

int sim_list_nics(struct sim_process *process, struct sim_object *object,
		  const struct sim_request *request, struct sim_reply *reply)
{
	const struct sim_engine *engine = process->engine;
	const struct sim_host_spec *host;

	if (request->number >= engine->spec->host_count)
		return EINVAL;
	host = &engine->spec->hosts[request->number];
	for (uint32_t i = 0; i < host->nic_count; i++) {
		const struct sim_nic *nic = &engine->nics[host->first_nic + i];

		reply->nics[i] = (struct sim_listed_nic){ !nic->fatal, nic->deaths };
	}
	return 0;
}

/* The table never changes, so the driver reads it from the spec. */
int sim_query_pkey(struct sim_process *process, struct sim_object *object,
		   const struct sim_request *request, struct sim_reply *reply)
{
	return numbered_port(object, request->number) ? 0 : EINVAL;
}

int sim_query_gid(struct sim_process *process, struct sim_object *object,
		  const struct sim_request *request, struct sim_reply *reply)
{
	const struct sim_port *port = numbered_port(object, request->number);
	const struct sim_gid *gid;

	if (!port || request->index >= port->spec->gid_table)
		return EINVAL;
	gid = sim_port_gid(port, request->index);
	if (!gid)
		return ENODATA;
	reply->gid = *gid;
	return 0;
}

static void name_port(const struct sim_port *port, char *out, size_t size)
{
	if (port)
		sim_port_name(port->engine->spec, (uint32_t)(port - port->engine->ports), out,
			      size);
}

int sim_query_qp(struct sim_process *process, struct sim_object *object,
		 const struct sim_request *request, struct sim_reply *reply)
{
	const struct sim_qp *qp = (struct sim_qp *)object;
	struct rw_sim_qp_info *info = &reply->qp;

	name_port(qp->port, info->port, sizeof(info->port));
	if (sim_route_holds(qp))
		name_port(qp->route.peer, info->peer, sizeof(info->peer));
	info->process = object->context->process->id;
	info->qp_num = qp->number;
	info->attr = qp->attr;
	info->attr.cur_qp_state = qp->attr.qp_state;
	info->attr.cap = qp->made.cap;
	info->pkey = qp->port->spec->pkeys[qp->attr.pkey_index];
	info->ece_set = qp->ece_set;
	info->ooo_recv = qp->made.ooo_recv;
	info->bond_member = (int)qp->lane;
	info->uplink = qp->route.peer ? (int)qp->route.uplink : -1;
	info->bytes_sent = qp->bytes_sent;
	info->bytes_received = qp->bytes_received;
	return 0;
}

static struct sim_object *next_of_kind(struct sim_engine *engine, enum sim_kind kind, uint32_t from,
				       uint32_t *after)
{
	for (uint32_t i = from; i < engine->objects.size; i++) {
		struct sim_object *object = sim_table_get(&engine->objects, i);

		if (object && object->kind == kind) {
			*after = i + 1;
			return object;
		}
	}
	return NULL;
}

int sim_next_qp(struct sim_process *process, struct sim_object *object,
		const struct sim_request *request, struct sim_reply *reply)
{
	object = next_of_kind(process->engine, SIM_QP, request->number, &reply->number);
	return object ? sim_query_qp(process, object, request, reply) : ENOENT;
}

int sim_next_mr(struct sim_process *process, struct sim_object *object,
		const struct sim_request *request, struct sim_reply *reply)
{
	struct rw_sim_mr_info *info = &reply->mr;
	const struct sim_host_spec *host;
	const struct sim_region *region;
	const struct sim_nic_spec *nic;

	object = next_of_kind(process->engine, SIM_MR, request->number, &reply->number);
	if (!object)
		return ENOENT;
	region = &((struct sim_mr *)object)->region;
	nic = object->context->nic->spec;
	host = &process->engine->spec->hosts[nic->host];
	snprintf(info->nic, sizeof(info->nic), "%s:%s", host->name, nic->name);
	info->process = object->context->process->id;
	info->iova = region->iova;
	info->length = region->length;
	info->access = region->access;
	info->gpu = region->gpu == SIM_NONE ? -1 : (int)(region->gpu - host->first_gpu);
	info->dmabuf = region->dmabuf;
	info->data_direct = region->data_direct;
	info->pcie_mapping = region->pcie_mapping;
	return 0;
}

#define COLLECT(field) SIM_QP_TALLY(qp, field, posted.field - qp->counted.field)

/* Drivers count in their own queues, so that their threads share no counter. */
void sim_collect_counts(struct sim_object *object)
{
	if (object->kind == SIM_QP) {
		struct sim_qp *qp = (struct sim_qp *)object;
		struct sim_posted posted = qp->queues->posted;

		COLLECT(doorbells);
		COLLECT(send_wrs);
		COLLECT(inline_wrs);
		COLLECT(read_wrs);
		COLLECT(imm_wrs);
		COLLECT(recv_posts);
		COLLECT(recv_wrs);
		COLLECT(queue_full);
		qp->counted = posted;
	} else if (object->kind == SIM_CQ) {
		struct sim_cq *cq = (struct sim_cq *)object;
		uint64_t polls = cq->queue->polls;

		SIM_TALLY(object->context, polls, polls - cq->polls_counted);
		cq->polls_counted = polls;
	}
}

static bool scope_holds(const struct sim_spec *spec, const char *scope, uint32_t named,
			uint32_t port)
{
	const char *colon = strchr(scope, ':');

	if (!colon)
		return spec->nics[spec->ports[port].nic].host == named;
	if (colon == strrchr(scope, ':'))
		return spec->ports[port].nic == spec->ports[named].nic;
	return port == named;
}

static int sum_ports(struct sim_engine *engine, const char *scope, struct sim_reply *reply)
{
	const struct sim_spec *spec = engine->spec;
	struct sim_error error = { .text = "there is no such host" };
	uint32_t named = strchr(scope, ':') ? sim_find_port(spec, scope, &error)
					    : sim_find_host(spec, scope);

	if (named == SIM_NONE) {
		SIM_COPY_TEXT(reply->text, error.text);
		return EINVAL;
	}
	for (uint32_t port = 0; port < spec->port_count; port++) {
		uint64_t values[sizeof(reply->counters) / sizeof(uint64_t)];

		if (!scope_holds(spec, scope, named, port))
			continue;
		memcpy(values, &engine->ports[port].counters, sizeof(values));
		for (size_t i = 0; i < SIM_COUNT(values); i++)
			sim_add_to(&reply->counters, i * sizeof(uint64_t), values[i]);
	}
	return 0;
}

int sim_read_counters(struct sim_process *process, struct sim_object *object,
		      const struct sim_request *request, struct sim_reply *reply)
{
	struct sim_engine *engine = process->engine;

	for (uint32_t i = 0; i < engine->objects.size; i++) {
		object = sim_table_get(&engine->objects, i);
		if (object)
			sim_collect_counts(object);
	}
	if (!request->text[0])
		reply->counters = process->counters;
	else if (!strcmp(request->text, "*"))
		reply->counters = engine->counters;
	else
		return sum_ports(engine, request->text, reply);
	return 0;
}
