/*
 * Writes on their way into a GPU. A hidden one waits for a read of that GPU. A torn one lands in
 * two steps: some words of its first lines, then the rest. They have left the NIC, so they outlive
 * its queue pairs, its regions and the NIC itself.
 */
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "sim/engine/model.h"

#define MAX_PENDING_BYTES (2ULL << 30)
#define LAND_CHOICES 16
#define LINE_WORDS (SIM_LINE / 8)
#define TORN_LINES 16 /* more would show nothing new, and the kernel copies them one by one */
#define TORN_TIME (100 * SIM_US)

/* By then a write has crossed PCIe: any NIC's read finds it, and later writes land after it. */
#define CROSSING_TIME (50 * SIM_MS)

struct sim_gpu_write {
	struct sim_timer timer;
	TAILQ_ENTRY(sim_gpu_write) of_process, of_qp;
	struct sim_process *process;
	struct sim_qp *qp; /* NULL once that has stopped */
	struct sim_gpu_way way;
	uint64_t backing, taken_at, deadline;
	uint32_t size;
	uint16_t words, early; /* of each torn line: all that are left, and those that go first */
	char data[];
};

static const struct sim_pci *function_of(const struct sim_nic_spec *nic,
					 const struct sim_region *region)
{
	return region->data_direct ? &nic->direct : &nic->pci;
}

int sim_gpu_find_way(const struct sim_spec *spec, const struct sim_nic_spec *nic,
		     const struct sim_region *region, struct sim_gpu_way *way)
{
	const struct sim_gpu_spec *gpu = &spec->gpus[region->gpu];
	const struct sim_pci *function = function_of(nic, region);
	bool far = strcmp(gpu->pci.label, function->label) != 0;
	bool hidden = region->data_direct || region->pcie_mapping ||
		      gpu->flush == SIM_FLUSH_ALWAYS || (gpu->flush == SIM_FLUSH_FAR && far);

	if (region->pcie_mapping && far)
		return SIM_ENOTSUPP;
	if (nic->gpu_access == SIM_GPU_REFUSED)
		return EFAULT;
	*way = (struct sim_gpu_way){
		.gpu = gpu,
		.function = function,
		.pcie_mapping = region->pcie_mapping,
		.torn = (gpu->tear == SIM_TEAR_FAR && far) ||
			(gpu->tear == SIM_TEAR_NUMA && gpu->pci.numa != function->numa),
		.hold = hidden ? sim_min(gpu->hold, gpu->c2c ? CROSSING_TIME : SIM_NEVER) : 0,
	};
	return 0;
}

static bool coin(const struct sim_gpu_write *write)
{
	return sim_below(write->process->engine, 2);
}

static bool has_crossed(const struct sim_gpu_write *write)
{
	return write->process->engine->now > write->taken_at + CROSSING_TIME;
}

static bool overlaps(const struct sim_gpu_write *write, uint64_t backing, uint64_t size)
{
	return write->backing < backing + size && backing < write->backing + write->size;
}

static void leave_qp(struct sim_gpu_write *write)
{
	if (write->qp && !write->way.hold)
		TAILQ_REMOVE(&write->qp->torn, write, of_qp);
	write->qp = NULL;
}

static void forget(struct sim_gpu_write *write)
{
	struct sim_process *process = write->process;

	sim_timer_cancel(&process->engine->timers, &write->timer);
	leave_qp(write);
	TAILQ_REMOVE(&process->gpu_writes, write, of_process);
	process->gpu_write_bytes -= write->size;
	process->gpu_write_count--;
	free(write);
}

static uint32_t torn_size(const struct sim_gpu_write *write)
{
	return (uint32_t)sim_min(write->size,
				 (uint64_t)TORN_LINES * SIM_LINE - write->backing % SIM_LINE);
}

static void land_early_words(struct sim_gpu_write *write)
{
	sim_dma_write_words(write->process, write->backing, write->data, torn_size(write),
			    write->early);
	write->words &= (uint16_t)~write->early;
	write->early = 0;
}

static void land(struct sim_gpu_write *write)
{
	uint32_t torn = write->words == SIM_ALL_WORDS ? 0 : torn_size(write);

	sim_dma_write_words(write->process, write->backing + torn, write->data + torn,
			    write->size - torn, SIM_ALL_WORDS);
	sim_dma_write_words(write->process, write->backing, write->data, torn, write->words);
	forget(write);
}

static void schedule_step(struct sim_gpu_write *write)
{
	struct sim_engine *engine = write->process->engine;
	uint64_t left = write->deadline - sim_min(write->deadline, engine->now);

	if (write->deadline != SIM_NEVER)
		sim_schedule(engine, &write->timer,
			     engine->now + (left ? 1 + sim_random(&engine->random) % left : 0));
}

static void step(struct sim_gpu_write *write)
{
	if (!write->early) {
		land(write);
		return;
	}
	land_early_words(write);
	schedule_step(write);
}

static void step_due(struct sim_timer *timer)
{
	step(SIM_CONTAINER(timer, struct sim_gpu_write, timer));
}

/* Half the time the last word alone, where LL128 keeps its flag. Otherwise any run of words. */
static uint16_t pick_early_words(struct sim_engine *engine)
{
	uint32_t run;

	if (sim_below(engine, 2))
		return 1U << (LINE_WORDS - 1);
	run = (2U << sim_below(engine, LINE_WORDS - 1)) - 1;
	run <<= sim_below(engine, LINE_WORDS);
	return (uint16_t)(run | run >> LINE_WORDS);
}

void sim_gpu_take(struct sim_qp *qp, struct sim_mr *mr, uint64_t address, const char *data,
		  uint32_t size)
{
	struct sim_gpu_write *write = sim_must(malloc(sizeof(*write) + size));
	struct sim_process *process = qp->object.context->process;
	uint64_t now = qp->engine->now, hold = mr->way.hold;

	*write = (struct sim_gpu_write){ .timer = { .fire = step_due, .traffic = !hold },
					 .process = process,
					 .qp = qp,
					 .way = mr->way,
					 .backing = sim_mr_backing(mr, address),
					 .taken_at = now,
					 .deadline = sim_later(now, hold ? hold : TORN_TIME),
					 .size = size,
					 .words = SIM_ALL_WORDS,
					 .early = mr->way.torn ? pick_early_words(qp->engine) : 0 };
	memcpy(write->data, data, size);
	if (!hold)
		TAILQ_INSERT_TAIL(&qp->torn, write, of_qp);
	TAILQ_INSERT_TAIL(&process->gpu_writes, write, of_process);
	process->gpu_write_count++;
	process->gpu_write_bytes += size;
	if (write->early && coin(write))
		land_early_words(write);
	schedule_step(write);
	while (process->gpu_write_bytes > MAX_PENDING_BYTES)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): what landed has left the list */
		land(TAILQ_FIRST(&process->gpu_writes));
}

void sim_gpu_make_way(struct sim_mr *mr, uint64_t address, uint32_t size)
{
	struct sim_gpu_write *next, *write = TAILQ_FIRST(&mr->object.context->process->gpu_writes);

	for (; write && has_crossed(write); write = next) {
		next = TAILQ_NEXT(write, of_process);
		if (overlaps(write, sim_mr_backing(mr, address), size))
			land(write);
	}
}

/* Writes that are pushed in together land in two rounds, so that torn ones overtake each other. */
static void push(struct sim_gpu_write *write, int round)
{
	if (round || !write->way.torn || coin(write))
		land(write);
	else
		land_early_words(write);
}

void sim_gpu_complete(struct sim_qp *qp)
{
	for (int round = 0; round < 2; round++) {
		for (struct sim_gpu_write *next, *write = TAILQ_FIRST(&qp->torn); write;
		     write = next) {
			next = TAILQ_NEXT(write, of_qp);
			push(write, round);
		}
	}
}

static bool is_pushed_by(const struct sim_gpu_write *write, const struct sim_gpu_way *read)
{
	return write->way.gpu == read->gpu && write->way.pcie_mapping == read->pcie_mapping &&
	       (write->way.function == read->function || has_crossed(write));
}

void sim_gpu_read(struct sim_mr *mr)
{
	struct sim_process *process = mr->object.context->process;

	for (int round = 0; round < 2; round++) {
		for (struct sim_gpu_write *next, *write = TAILQ_FIRST(&process->gpu_writes); write;
		     write = next) {
			next = TAILQ_NEXT(write, of_process);
			if (is_pushed_by(write, &mr->way))
				push(write, round);
		}
	}
}

/* Its torn writes become stragglers. Of those that are hidden, half stay so. */
void sim_gpu_abandon(struct sim_qp *qp)
{
	for (struct sim_gpu_write *write = TAILQ_FIRST(&qp->object.context->process->gpu_writes);
	     write; write = TAILQ_NEXT(write, of_process)) {
		uint64_t crossed_at = write->taken_at + CROSSING_TIME;

		if (write->qp != qp)
			continue;
		leave_qp(write);
		if (!write->way.torn || has_crossed(write) ||
		    (write->way.hold && (write->deadline <= crossed_at || coin(write))))
			continue;
		write->deadline = crossed_at;
		schedule_step(write);
	}
}

void sim_gpu_forget(struct sim_process *process, uint64_t backing, uint64_t size)
{
	for (struct sim_gpu_write *next, *write = TAILQ_FIRST(&process->gpu_writes); write;
	     write = next) {
		next = TAILQ_NEXT(write, of_process);
		if (overlaps(write, backing, size))
			forget(write);
	}
}

static void note_freed(struct sim_process *process, uint64_t backing, uint64_t size)
{
	sim_gpu_forget(process, backing, size);
	for (struct sim_context *context = LIST_FIRST(&process->contexts); context;
	     context = LIST_NEXT(context, of_process)) {
		for (struct sim_object *object = LIST_FIRST(&context->objects); object;
		     object = LIST_NEXT(object, link)) {
			struct sim_mr *mr = (struct sim_mr *)object;

			if (object->kind == SIM_MR && mr->region.backing - backing < size)
				mr->freed = true;
		}
	}
}

/* Logical processes share one address space. */
int sim_gpu_freed(struct sim_process *process, struct sim_object *object,
		  const struct sim_request *request, struct sim_reply *reply)
{
	for (struct sim_process *each = LIST_FIRST(&process->engine->processes); each;
	     each = LIST_NEXT(each, link)) {
		if (each == process || !each->arena)
			note_freed(each, request->region.backing, request->region.length);
	}
	return 0;
}

int sim_gpu_land(struct sim_process *process, struct sim_object *object,
		 const struct sim_request *request, struct sim_reply *reply)
{
	uint64_t choices = request->number < process->gpu_write_count ? LAND_CHOICES : 1;

	for (uint32_t i = 0; i < request->number && process->gpu_write_count; i++) {
		struct sim_gpu_write *write = TAILQ_FIRST(&process->gpu_writes);
		uint32_t skip =
			sim_below(process->engine, sim_min(choices, process->gpu_write_count));

		while (skip--)
			write = TAILQ_NEXT(write, of_process);
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): what landed has left the list */
		step(write);
	}
	reply->number = (uint32_t)sim_min(process->gpu_write_count, INT_MAX);
	return 0;
}
