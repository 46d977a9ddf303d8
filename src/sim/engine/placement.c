/*
 * The way from the NIC to memory. Data that was acknowledged may still be a set of pieces, which
 * land out of order, or stay hidden from a GPU until a read pushes them in.
 */
#include <limits.h>
#include <string.h>

#include "sim/engine/model.h"

#define MAX_RUNS 8
#define MAX_TORN_WORDS 64
#define MIN_SPREAD (4 * SIM_US)
#define MAX_HIDDEN_BYTES (2ULL << 30)
#define LAND_CHOICES 16

/* By then a write has crossed PCIe, and a read through any NIC finds it at the GPU. */
#define CROSSING_TIME (50000 * SIM_US)

struct sim_piece {
	struct sim_timer timer;
	TAILQ_ENTRY(sim_piece) of_qp, of_process;
	struct sim_piece_list *list; /* of its queue pair */
	struct sim_mr *mr;
	uint64_t address;
	uint64_t sent_at;
	uint32_t size;
	char data[];
};

static void land(struct sim_piece *piece)
{
	struct sim_process *process = piece->mr->object.context->process;

	sim_dma_write(piece->mr, piece->address, piece->data, piece->size);
	sim_timer_cancel(&process->engine->timers, &piece->timer);
	TAILQ_REMOVE(piece->list, piece, of_qp);
	TAILQ_REMOVE(&process->pieces, piece, of_process);
	piece->mr->pieces--;
	if (piece->mr->hold) {
		process->hidden_bytes -= piece->size;
		process->hidden_pieces--;
	}
	free(piece);
}

static void land_due(struct sim_timer *timer)
{
	land(SIM_CONTAINER(timer, struct sim_piece, timer));
}

void sim_land_all(struct sim_piece_list *list)
{
	for (struct sim_piece *next, *piece = TAILQ_FIRST(list); piece; piece = next) {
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

void sim_land_gpu(struct sim_context *through, uint32_t gpu)
{
	struct sim_piece *next, *piece = TAILQ_FIRST(&through->process->pieces);

	for (; piece; piece = next) {
		next = TAILQ_NEXT(piece, of_process);
		if (piece->mr->region.gpu == gpu &&
		    (piece->mr->object.context->nic == through->nic ||
		     through->process->engine->now > piece->sent_at + CROSSING_TIME))
			land(piece);
	}
}

static void land_hidden(struct sim_process *process, uint64_t skip)
{
	for (struct sim_piece *piece = TAILQ_FIRST(&process->pieces); piece;
	     piece = TAILQ_NEXT(piece, of_process)) {
		if (piece->mr->hold && !skip--) {
			land(piece);
			return;
		}
	}
}

int sim_gpu_land(struct sim_process *process, struct sim_object *object,
		 const struct sim_request *request, struct sim_reply *reply)
{
	uint64_t choices = request->number < process->hidden_pieces ? LAND_CHOICES : 1;

	for (uint32_t i = 0; i < request->number && process->hidden_pieces; i++)
		land_hidden(process,
			    sim_below(process->engine, sim_min(choices, process->hidden_pieces)));
	reply->number = (uint32_t)sim_min(process->hidden_pieces, INT_MAX);
	return 0;
}

static void add_piece(struct sim_qp *qp, struct sim_mr *mr, uint64_t address, const char *data,
		      uint32_t size)
{
	struct sim_piece *piece = sim_must(malloc(sizeof(*piece) + size));
	struct sim_process *process = qp->object.context->process;
	struct sim_engine *engine = qp->engine;
	uint64_t spread = mr->hold ? mr->hold : sim_max(engine->spec->jitter, MIN_SPREAD);

	*piece = (struct sim_piece){ .timer = { .fire = land_due, .traffic = !mr->hold },
				     .list = mr->hold ? &qp->hidden : &qp->unplaced,
				     .mr = mr,
				     .address = address,
				     .sent_at = engine->now,
				     .size = size };
	memcpy(piece->data, data, size);
	TAILQ_INSERT_TAIL(piece->list, piece, of_qp);
	TAILQ_INSERT_TAIL(&process->pieces, piece, of_process);
	mr->pieces++;
	if (spread != SIM_NEVER)
		sim_schedule(engine, &piece->timer,
			     sim_later(engine->now, 1 + sim_random(&engine->random) % spread));
	if (!mr->hold)
		return;
	process->hidden_pieces++;
	process->hidden_bytes += size;
	while (process->hidden_bytes > MAX_HIDDEN_BYTES)
		land_hidden(process, 0);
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
		add_piece(qp, mr, address + runs[i].offset, data + runs[i].offset, runs[i].size);
}

void sim_place(struct sim_qp *qp, struct sim_mr *mr, uint64_t address, const char *data,
	       uint32_t size, bool first)
{
	uint32_t reorder = qp->engine->spec->reorder;
	bool strict = !(mr->region.access & IBV_ACCESS_RELAXED_ORDERING);
	bool torn = reorder == SIM_REORDER_WORDS && strict && mr->region.gpu == SIM_NONE && first &&
		    size <= 8 * MAX_TORN_WORDS;

	if (first && strict && reorder == SIM_REORDER_LINES)
		sim_land_all(&qp->unplaced);
	if (!reorder && !mr->hold)
		sim_dma_write(mr, address, data, size);
	else
		add_runs(qp, mr, address, data, size,
			 torn ? 8 : sim_round_up(size / MAX_RUNS + 1, SIM_LINE));
}
