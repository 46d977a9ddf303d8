#include "control/workers.h"

#include <string.h>

#include "base/assert.h"
#include "base/clock.h"
#include "control/loop_internal.h"
#include "control/thread.h"

#define MAX_WORKERS 64
#define IDLE_TIME RW_SEC
#define QUICK_TIME (100 * RW_MSEC)
#define STUCK_TIME (500 * RW_MSEC)

static const struct {
	unsigned in_lane;
	unsigned in_all;
} most_running[RW_WORK_KINDS] = {
	[RW_WORK_PROMPT] = { 4, MAX_WORKERS },  [RW_WORK_MAY_BLOCK] = { 4, 32 },
	[RW_WORK_LIKELY_TO_BLOCK] = { 4, 8 },   [RW_WORK_NEW] = { 4, MAX_WORKERS },
	[RW_WORK_CLEANUP] = { 1, MAX_WORKERS },
};

struct worker {
	pthread_t thread;
	bool live;
};

struct lane {
	struct rw_list waiting;
	struct rw_list node; /* among those that take turns, while it has work and room for it */
	unsigned unfinished; /* waiting or running */
	unsigned running;
	uint64_t moved_at; /* when its work began to run, or last ended */
};

/* Of one kind. */
struct work_queue {
	struct lane lanes[RW_LANES];
	struct rw_list turns;
	unsigned running;
	unsigned demand; /* how many workers its lanes could use */
};

static struct {
	pthread_cond_t wanted;
	struct worker workers[MAX_WORKERS];
	unsigned live;
	unsigned allowed;  /* idle workers beyond this many end */
	size_t unreported; /* submitted, and done() not called yet */
	uint64_t last_submit;
	struct work_queue queues[RW_WORK_KINDS];
	struct rw_list finished;
	struct rw_signal news;
	struct rw_timer idle;
} pool RW_LOOP_GUARDED;

static RW_LOOP_LOCKED bool gives_way(enum rw_work_kind kind, size_t lane)
{
	const struct lane *prompt = &pool.queues[RW_WORK_PROMPT].lanes[lane];

	if (kind == RW_WORK_CLEANUP)
		return prompt->unfinished || pool.queues[RW_WORK_NEW].lanes[lane].unfinished;
	return kind == RW_WORK_NEW && !rw_list_empty(&prompt->waiting);
}

/* NULL if no work may start now. */
static RW_LOOP_LOCKED struct rw_work *next_work(void)
{
	for (enum rw_work_kind kind = 0; kind < RW_WORK_KINDS; kind++) {
		struct work_queue *queue = &pool.queues[kind];

		if (queue->running == most_running[kind].in_all)
			continue;
		rw_list_for_each(node, &queue->turns) {
			struct lane *lane = rw_container_of(node, struct lane, node);

			if (!gives_way(kind, (size_t)(lane - queue->lanes)))
				return rw_container_of(lane->waiting.next, struct rw_work, node);
		}
	}
	return NULL;
}

static RW_LOOP_LOCKED unsigned workers_wanted(void)
{
	unsigned count = 0;

	for (enum rw_work_kind kind = 0; kind < RW_WORK_KINDS; kind++)
		count += RW_MIN(pool.queues[kind].demand, most_running[kind].in_all);
	return count;
}

static RW_LOOP_LOCKED void line_up(enum rw_work_kind kind, struct lane *lane, bool first)
{
	struct rw_list *turns = &pool.queues[kind].turns;

	rw_list_remove(&lane->node);
	if (!rw_list_empty(&lane->waiting) && lane->running < most_running[kind].in_lane)
		rw_list_append(first ? turns->next : turns, &lane->node);
}

/* A lane whose work proves quick keeps its worker, or it would advance at the pace of the slow. */
static RW_LOOP_LOCKED void run(struct rw_work *work)
{
	enum rw_work_kind kind = work->kind;
	struct work_queue *queue = &pool.queues[kind];
	struct lane *lane = &queue->lanes[work->lane];
	uint64_t began = rw_now();

	rw_list_remove(&work->node);
	queue->running++;
	if (!lane->running++)
		lane->moved_at = began;
	line_up(kind, lane, false);
	if (next_work())
		pthread_cond_signal(&pool.wanted);
	rw_loop_unlock();
	work->run(work);
	rw_loop_lock();
	queue->running--;
	lane->running--;
	queue->demand -= lane->unfinished-- <= most_running[kind].in_lane;
	lane->moved_at = rw_now();
	line_up(kind, lane, lane->moved_at - began < QUICK_TIME);
	rw_list_append(&pool.finished, &work->node);
	rw_signal_raise(&pool.news);
}

static void *worker_main(void *argument)
{
	struct worker *worker = argument;

	rw_loop_lock();
	for (;;) {
		struct rw_work *work = next_work();

		if (work)
			run(work);
		else if (pool.live > pool.allowed)
			break;
		else
			rw_loop_wait_on(&pool.wanted);
	}
	/* Only a stop joins. An idle worker leaves nothing behind, as the process may exit now. */
	if (pool.allowed)
		pthread_detach(worker->thread);
	pool.live--;
	worker->live = false;
	rw_loop_unlock();
	return NULL;
}

static RW_LOOP_LOCKED int add_worker(void)
{
	struct worker *worker = pool.workers;
	int err;

	rw_assert(pool.live < MAX_WORKERS);
	while (worker->live)
		worker++;
	err = rw_thread_start(&worker->thread, "railweave-work", worker_main, worker);
	if (err)
		return err;
	worker->live = true;
	pool.live++;
	pool.allowed = MAX_WORKERS;
	return 0;
}

static RW_LOOP_LOCKED void report_news(struct rw_signal *signal)
{
	struct rw_list *node;

	(void)signal;
	while ((node = rw_list_pop(&pool.finished))) {
		struct rw_work *work = rw_container_of(node, struct rw_work, node);

		pool.unreported--;
		work->done(work);
	}
}

static RW_LOOP_LOCKED void end_idle_workers(struct rw_timer *timer)
{
	if (rw_now() < pool.last_submit + IDLE_TIME) {
		rw_timer_set(timer, pool.last_submit + IDLE_TIME);
		return;
	}
	pool.allowed = 1;
	pthread_cond_broadcast(&pool.wanted);
}

void rw_work_submit(struct rw_work *work)
{
	struct work_queue *queue = &pool.queues[work->kind];
	struct lane *lane = &queue->lanes[work->lane];

	rw_assert(work->run && work->done);
	rw_list_append(&lane->waiting, &work->node);
	queue->demand += ++lane->unfinished <= most_running[work->kind].in_lane;
	if (rw_list_empty(&lane->node))
		line_up(work->kind, lane, false);
	pool.unreported++;

	/* If no thread can be had, the work waits for one that exists. */
	if (workers_wanted() > pool.live && pool.live < MAX_WORKERS)
		(void)add_worker();
	pthread_cond_signal(&pool.wanted);

	pool.last_submit = rw_now();
	if (pool.live > 1 && !pool.idle.when)
		rw_timer_set(&pool.idle, pool.last_submit + IDLE_TIME);
}

bool rw_lane_is_stuck(uint8_t index)
{
	static const enum rw_work_kind kinds[] = { RW_WORK_PROMPT, RW_WORK_NEW, RW_WORK_CLEANUP };
	uint64_t moved_at = 0;
	bool running = false;

	for (size_t i = 0; i < RW_ARRAY_SIZE(kinds); i++) {
		const struct lane *lane = &pool.queues[kinds[i]].lanes[index];

		running |= lane->running != 0;
		moved_at = RW_MAX(moved_at, lane->moved_at);
	}
	return running && rw_now() > moved_at + STUCK_TIME;
}

int rw_workers_start(void)
{
	memset(&pool, 0, sizeof(pool));
	pool.wanted = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	rw_list_init(&pool.finished);
	pool.news.raised = report_news;
	pool.idle.expired = end_idle_workers;
	for (struct work_queue *queue = pool.queues; queue < pool.queues + RW_WORK_KINDS; queue++) {
		rw_list_init(&queue->turns);
		for (struct lane *lane = queue->lanes; lane < queue->lanes + RW_LANES; lane++) {
			rw_list_init(&lane->waiting);
			rw_list_init(&lane->node);
		}
	}
	return add_worker();
}

bool rw_workers_busy(void)
{
	return pool.unreported != 0;
}

void rw_workers_stop(void)
{
	pthread_t threads[MAX_WORKERS];
	size_t count = 0;

	rw_loop_lock();
	rw_assert(!rw_workers_busy());
	for (size_t i = 0; i < MAX_WORKERS; i++)
		if (pool.workers[i].live)
			threads[count++] = pool.workers[i].thread;
	pool.allowed = 0;
	pthread_cond_broadcast(&pool.wanted);
	rw_loop_unlock();

	while (count)
		pthread_join(threads[--count], NULL);
}
