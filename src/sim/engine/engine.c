/* The engine's life, its processes, and the dispatch of their requests. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "sim/engine/model.h"

#define MAX_VIOLATIONS_SHOWN 20

static void init_nic(struct sim_engine *engine, uint32_t index)
{
	struct sim_nic *nic = &engine->nics[index];

	nic->spec = &engine->spec->nics[index];
	nic->ports = &engine->ports[nic->spec->first_port];
	nic->first_qpn = 0x100 + sim_below(engine, 0x1000);
	nic->first_key = 0x1000 + index * 0x101 + sim_below(engine, 0x100);
}

struct sim_engine *sim_engine_create(const struct sim_spec *spec,
				     const struct sim_engine_host *host)
{
	struct sim_engine *engine = sim_zalloc(1, sizeof(*engine));

	engine->spec = spec;
	engine->host = *host;
	engine->random = spec->seed;
	TAILQ_INIT(&engine->packets);
	TAILQ_INIT(&engine->faults);
	engine->nics = sim_zalloc(spec->nic_count, sizeof(*engine->nics));
	engine->ports = sim_zalloc(spec->port_count, sizeof(*engine->ports));
	engine->uplinks = sim_zalloc(spec->switch_count, sizeof(void *));
	for (uint32_t i = 0; i < spec->nic_count; i++)
		init_nic(engine, i);
	for (uint32_t i = 0; i < spec->port_count; i++)
		sim_port_init(engine, i);
	for (uint32_t i = 0; i < spec->switch_count; i++)
		engine->uplinks[i] =
			sim_zalloc(spec->switches[i].uplinks, sizeof(struct sim_uplink));
	for (uint32_t i = 0; i < spec->fault_count; i++)
		sim_fault_add(engine, &spec->faults[i]);
	return engine;
}

void sim_engine_destroy(struct sim_engine *engine)
{
	for (struct sim_process *next, *process = LIST_FIRST(&engine->processes); process;
	     process = next) {
		next = LIST_NEXT(process, link);
		sim_process_remove(process);
	}
	sim_faults_free(engine);
	sim_packets_free(&engine->packets);
	for (uint32_t i = 0; i < engine->spec->switch_count; i++)
		free(engine->uplinks[i]);
	for (uint32_t i = 0; i < engine->spec->port_count; i++)
		free(engine->ports[i].lanes);
	for (uint32_t i = 0; i < engine->spec->nic_count; i++) {
		free(engine->nics[i].qps.slots);
		free(engine->nics[i].mrs.slots);
	}
	free(engine->uplinks);
	free(engine->ports);
	free(engine->nics);
	free(engine->objects.slots);
	free(engine->timers.heap);
	free(engine);
}

uint64_t sim_engine_next(const struct sim_engine *engine)
{
	const struct sim_timer *first = sim_timers_first(&engine->timers);

	return first ? first->at : SIM_NEVER;
}

bool sim_engine_step(struct sim_engine *engine, uint64_t until)
{
	struct sim_timer *first = sim_timers_first(&engine->timers);

	if (!first || first->at > until) {
		engine->now = sim_max(engine->now, until);
		return false;
	}
	engine->now = first->at;
	sim_timer_cancel(&engine->timers, first);
	first->fire(first);
	return true;
}

struct sim_process *sim_process_add(struct sim_engine *engine, int id, char *arena,
				    struct sim_unmap_log *unmaps)
{
	struct sim_process *process = sim_zalloc(1, sizeof(*process));

	process->engine = engine;
	process->id = id;
	process->arena = arena;
	process->unmaps = unmaps;
	TAILQ_INIT(&process->pieces);
	TAILQ_INIT(&process->gpu_writes);
	LIST_INSERT_HEAD(&engine->processes, process, link);
	return process;
}

void sim_process_kill(struct sim_process *process)
{
	struct sim_context *context;

	process->gone = true;
	sim_gpu_forget(process, 0, UINT64_MAX);
	while ((context = LIST_FIRST(&process->contexts))) {
		sim_context_die(context);
		sim_object_free(&context->object);
	}
}

void sim_process_remove(struct sim_process *process)
{
	sim_process_kill(process);
	LIST_REMOVE(process, link);
	free(process);
}

/* One byte for each, so that the launcher can count them whichever process found them. */
static void record_violation(const char *folder)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/" SIM_FILE_VIOLATIONS, folder);
	fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
	if (fd < 0 || write(fd, "!", 1) != 1)
		fprintf(stderr, "railweave sim: cannot write %s: %s\n", path, strerror(errno));
	if (fd >= 0)
		close(fd);
}

int sim_violation(struct sim_process *process, struct sim_context *context, const char *format, ...)
{
	struct sim_engine *engine = process->engine;
	char text[SIM_TEXT_MAX], where[3 * SIM_NAME_MAX] = "";
	va_list args;

	if (context) {
		const struct sim_nic_spec *nic = context->nic->spec;

		context->nic->ports->counters.violations++;
		snprintf(where, sizeof(where), " on %s:%s", engine->spec->hosts[nic->host].name,
			 nic->name);
	}
	process->counters.violations++;
	if (engine->host.folder)
		record_violation(engine->host.folder);
	if (++engine->counters.violations > MAX_VIOLATIONS_SHOWN)
		return EINVAL;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "railweave sim: violation by process %d%s: %s\n", process->id, where, text);
	return EINVAL;
}

static int do_doorbell(struct sim_process *process, struct sim_object *object,
		       const struct sim_request *request, struct sim_reply *reply)
{
	sim_qp_doorbell((struct sim_qp *)object);
	return 0;
}

static int do_nothing(struct sim_process *process, struct sim_object *object,
		      const struct sim_request *request, struct sim_reply *reply)
{
	return 0;
}

static int do_set_ece(struct sim_process *process, struct sim_object *object,
		      const struct sim_request *request, struct sim_reply *reply)
{
	((struct sim_qp *)object)->ece_set = true;
	return 0;
}

static int do_fault(struct sim_process *process, struct sim_object *object,
		    const struct sim_request *request, struct sim_reply *reply)
{
	struct sim_fault_spec fault;
	struct sim_error error;

	if (!sim_fault_parse(process->engine->spec, request->text, &fault, &error)) {
		SIM_COPY_TEXT(reply->text, error.text);
		return EINVAL;
	}
	sim_fault_add(process->engine, &fault);
	return 0;
}

static int do_violation(struct sim_process *process, struct sim_object *object,
			const struct sim_request *request, struct sim_reply *reply)
{
	object = sim_object_find(process, request->handle, SIM_CONTEXT);
	sim_violation(process, (struct sim_context *)object, "%s", request->text);
	return 0;
}

static int do_count(struct sim_process *process, struct sim_object *object,
		    const struct sim_request *request, struct sim_reply *reply)
{
	if (request->number >= sizeof(process->counters) || request->number % sizeof(uint64_t))
		return EINVAL;
	sim_add_to(&process->counters, request->number, 1);
	sim_add_to(&process->engine->counters, request->number, 1);
	return 0;
}

static int do_busy(struct sim_process *process, struct sim_object *object,
		   const struct sim_request *request, struct sim_reply *reply)
{
	reply->number = process->engine->timers.traffic;
	return 0;
}

#define QUERY SIM_COUNTER(queries)

static const struct {
	sim_command *run;
	size_t counter;     /* 0: it is not a verb */
	enum sim_kind kind; /* of its handle; 0 if it has none */
	bool when_dead;     /* it is run on a device that has died, too */
} commands[SIM_OP_LIMIT] = {
	[SIM_OP_DOORBELL] = { do_doorbell, 0, SIM_QP, false },
	[SIM_OP_OPEN] = { sim_open, SIM_COUNTER(open_device), 0, false },
	[SIM_OP_CLOSE] = { sim_destroy, SIM_COUNTER(close_device), SIM_CONTEXT, true },
	[SIM_OP_ALLOC_PD] = { sim_alloc_pd, SIM_COUNTER(alloc_pd), SIM_CONTEXT, false },
	[SIM_OP_DEALLOC_PD] = { sim_destroy, SIM_COUNTER(dealloc_pd), SIM_PD, true },
	[SIM_OP_REG_MR] = { sim_reg_mr, SIM_COUNTER(reg_mr), SIM_PD, false },
	[SIM_OP_DEREG_MR] = { sim_destroy, SIM_COUNTER(dereg_mr), SIM_MR, true },
	[SIM_OP_CREATE_CQ] = { sim_create_cq, SIM_COUNTER(create_cq), SIM_CONTEXT, false },
	[SIM_OP_DESTROY_CQ] = { sim_destroy, SIM_COUNTER(destroy_cq), SIM_CQ, true },
	[SIM_OP_CREATE_QP] = { sim_create_qp, SIM_COUNTER(create_qp), SIM_PD, false },
	[SIM_OP_MODIFY_QP] = { sim_modify_qp, SIM_COUNTER(modify_qp), SIM_QP, false },
	[SIM_OP_DESTROY_QP] = { sim_destroy, SIM_COUNTER(destroy_qp), SIM_QP, true },
	[SIM_OP_QUERY_DEVICE] = { do_nothing, QUERY, SIM_CONTEXT, false },
	[SIM_OP_QUERY_PORT] = { sim_query_port, QUERY, SIM_CONTEXT, false },
	[SIM_OP_QUERY_GID] = { sim_query_gid, QUERY, SIM_CONTEXT, false },
	[SIM_OP_QUERY_PKEY] = { sim_query_pkey, QUERY, SIM_CONTEXT, false },
	[SIM_OP_QUERY_QP] = { sim_query_qp, QUERY, SIM_QP, false },
	[SIM_OP_SET_ECE] = { do_set_ece, 0, SIM_QP, false },
	[SIM_OP_GET_EVENT] = { sim_get_event, 0, SIM_CONTEXT, true },
	[SIM_OP_FAULT] = { do_fault, 0, 0, false },
	[SIM_OP_VIOLATION] = { do_violation, 0, 0, false },
	[SIM_OP_COUNT] = { do_count, 0, 0, false },
	[SIM_OP_COUNTERS] = { sim_read_counters, 0, 0, false },
	[SIM_OP_NEXT_QP] = { sim_next_qp, 0, 0, false },
	[SIM_OP_NEXT_MR] = { sim_next_mr, 0, 0, false },
	[SIM_OP_GPU_LAND] = { sim_gpu_land, 0, 0, false },
	[SIM_OP_GPU_FREED] = { sim_gpu_freed, 0, 0, false },
	[SIM_OP_LIST_NICS] = { sim_list_nics, 0, 0, false },
	[SIM_OP_BUSY] = { do_busy, 0, 0, false },
	[SIM_OP_PORT_STATE] = { sim_read_port_state, 0, 0, false },
};

/* The kernel keeps the GID and P_Key tables, and resolves an address before it asks the NIC. */
static bool needs_firmware(const struct sim_nic *nic, struct sim_object *object,
			   const struct sim_request *request)
{
	if (!request->turn.wanted || (object ? object->context->dead : nic->fatal))
		return false;
	if (request->op == SIM_OP_MODIFY_QP && !request->turn.wake)
		return !sim_qp_cannot_resolve((struct sim_qp *)object, request);
	return request->op != SIM_OP_QUERY_GID && request->op != SIM_OP_QUERY_PKEY;
}

static int admit_verb(struct sim_process *process, struct sim_object *object,
		      const struct sim_request *request, struct sim_reply *reply)
{
	struct sim_engine *engine = process->engine;
	struct sim_nic *nic = object ? object->context->nic : &engine->nics[request->number];
	size_t counter = commands[request->op].counter;
	int err = 0;

	if (needs_firmware(nic, object, request))
		err = sim_take_turn(process, nic, &request->turn, reply);
	else if (counter != QUERY)
		reply->cost = engine->spec->cost.command;
	if (!request->turn.wake) {
		sim_nic_tally(process, nic, counter);
		if (counter != QUERY)
			sim_nic_tally(process, nic, SIM_COUNTER(commands));
	}

	/* The kernel frees a context whatever the NIC says. */
	return err == ETIMEDOUT && request->op == SIM_OP_CLOSE ? 0 : err;
}

static int dispatch(struct sim_process *process, const struct sim_request *request,
		    struct sim_reply *reply)
{
	struct sim_engine *engine = process->engine;
	struct sim_object *object = NULL;
	uint32_t op = request->op;
	int err;

	if (op >= SIM_OP_LIMIT || !commands[op].run ||
	    (op == SIM_OP_OPEN && request->number >= engine->spec->nic_count))
		return EINVAL;
	if (commands[op].kind) {
		object = sim_object_find(process, request->handle, commands[op].kind);
		if (!object)
			return EIO;
	}
	err = commands[op].counter ? admit_verb(process, object, request, reply) : 0;
	if (err)
		return err;
	if (object && object->context->dead && !commands[op].when_dead)
		return EIO;
	return commands[op].run(process, object, request, reply);
}

void sim_process_request(struct sim_process *process, const struct sim_request *request,
			 struct sim_reply *reply)
{
	reply->err = dispatch(process, request, reply);
}
