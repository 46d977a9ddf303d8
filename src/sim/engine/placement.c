/*
 * The way from the NIC to memory. Data that was acknowledged may still be a set of pieces, which
 * land out of order. Those that a GPU hides or tears go on to gpu_writes.c.
 */
#include <string.h>

#include "sim/engine/model.h"

#define MAX_RUNS 8
#define MAX_TORN_WORDS 64
#define MIN_SPREAD (4 * SIM_US)

struct sim_piece {
	struct sim_timer timer;
	TAILQ_ENTRY(sim_piece) of_qp, of_process;
	struct sim_qp *qp;
	struct sim_mr *mr;
	uint64_t address;
	uint32_t size;
	char data[];
};

static void land(struct sim_piece *piece)
{
	struct sim_process *process = piece->mr->object.context->process;

	sim_dma_write(piece->mr, piece->address, piece->data, piece->size);
	sim_timer_cancel(&process->engine->timers, &piece->timer);
	TAILQ_REMOVE(&piece->qp->unplaced, piece, of_qp);
	TAILQ_REMOVE(&process->pieces, piece, of_process);
	piece->mr->pieces--;
	free(piece);
}

static void land_due(struct sim_timer *timer)
{
	land(SIM_CONTAINER(timer, struct sim_piece, timer));
}

void sim_land_all(struct sim_qp *qp)
{
	for (struct sim_piece *next, *piece = TAILQ_FIRST(&qp->unplaced); piece; piece = next) {
		next = TAILQ_NEXT(piece, of_qp);
		land(piece);
	}
}

void sim_land_region(struct sim_mr *mr)
{
	struct sim_piece *next, *piece = TAILQ_FIRST(&mr->object.context->process->pieces);

	for (; piece && mr->pieces; piece = next) {
		next = TAILQ_NEXT(piece, of_process);
		if (piece->mr == mr)
			land(piece);
	}
}

static void add_piece(struct sim_qp *qp, struct sim_mr *mr, uint64_t address, const char *data,
		      uint32_t size)
{
	struct sim_piece *piece = sim_must(malloc(sizeof(*piece) + size));
	struct sim_process *process = qp->object.context->process;
	struct sim_engine *engine = qp->engine;
	uint64_t spread = sim_max(engine->spec->jitter, MIN_SPREAD);

	*piece = (struct sim_piece){ .timer = { .fire = land_due, .traffic = true },
				     .qp = qp,
				     .mr = mr,
				     .address = address,
				     .size = size };
	memcpy(piece->data, data, size);
	TAILQ_INSERT_TAIL(&qp->unplaced, piece, of_qp);
	TAILQ_INSERT_TAIL(&process->pieces, piece, of_process);
	mr->pieces++;
	sim_schedule(engine, &piece->timer, engine->now + 1 + sim_random(&engine->random) % spread);
}

static bool gpu_delays(const struct sim_mr *mr)
{
	return mr->way.hold || mr->way.torn;
}

/* Cuts a unit apart, from the start of the first line, and queues the runs in random order. */
static void add_runs(struct sim_qp *qp, struct sim_mr *mr, uint64_t address, const char *data,
		     uint32_t size, uint64_t unit)
{
	struct run {
		uint32_t offset, size;
	} runs[MAX_TORN_WORDS + 2];
	uint32_t count = 0;

	for (uint32_t offset = 0; offset < size; count++) {
		uint32_t part = (uint32_t)sim_min(size - offset,
						  unit - (address % SIM_LINE + offset) % unit);
		uint32_t place = sim_below(qp->engine, count + 1);

		if (place != count)
			runs[count] = runs[place];
		runs[place] = (struct run){ offset, part };
		offset += part;
	}
	for (uint32_t i = 0; i < count; i++)
		(gpu_delays(mr) ? sim_gpu_take : add_piece)(qp, mr, address + runs[i].offset,
							    data + runs[i].offset, runs[i].size);
}

void sim_place(struct sim_qp *qp, struct sim_mr *mr, uint64_t address, const char *data,
	       uint32_t size, bool first)
{
	uint32_t reorder = qp->engine->spec->reorder;
	bool strict = !(mr->region.access & IBV_ACCESS_RELAXED_ORDERING);
	bool torn = reorder == SIM_REORDER_WORDS && strict && mr->region.gpu == SIM_NONE && first &&
		    size <= 8 * MAX_TORN_WORDS;

	if (first && strict && reorder == SIM_REORDER_LINES)
		sim_land_all(qp);
	if (mr->way.gpu)
		sim_gpu_make_way(mr, address, size);
	if (mr->way.torn && first && address % 8 + size > 8)
		SIM_QP_TALLY(qp, torn_writes, 1);
	if (!reorder && !gpu_delays(mr))
		sim_dma_write(mr, address, data, size);
	else
		add_runs(qp, mr, address, data, size,
			 torn ? 8 : sim_round_up(size / MAX_RUNS + 1, SIM_LINE));
}
