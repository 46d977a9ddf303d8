#include "control/workers.h"

#include "base/assert.h"
#include "base/clock.h"
#include "control/loop_internal.h"
#include "control/thread.h"

#define MAX_WORKERS 16
#define MAX_BLOCKING 12 /* the other workers are kept for work that does not block */
#define MAX_LIKELY_TO_BLOCK 4U
#define IDLE_TIME RW_SEC

struct worker {
	pthread_t thread;
	enum {
		ABSENT,
		LIVE,
		ENDED
	} state;
};

struct work_queue {
	struct rw_list waiting;
	size_t unfinished; /* waiting or running */
	unsigned running;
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

static RW_LOOP_LOCKED bool may_start(enum rw_work_kind kind)
{
	unsigned likely = pool.queues[RW_WORK_LIKELY_TO_BLOCK].running;

	if (kind == RW_WORK_PROMPT || kind == RW_WORK_CLEANUP)
		return true;
	return pool.queues[RW_WORK_MAY_BLOCK].running + likely < MAX_BLOCKING &&
	       (kind == RW_WORK_MAY_BLOCK || likely < MAX_LIKELY_TO_BLOCK);
}

/* NULL if no work may start now. */
static RW_LOOP_LOCKED struct work_queue *next_queue(void)
{
	for (enum rw_work_kind kind = 0; kind < RW_WORK_KINDS; kind++)
		if (!rw_list_empty(&pool.queues[kind].waiting) && may_start(kind))
			return &pool.queues[kind];
	return NULL;
}

static RW_LOOP_LOCKED size_t workers_wanted(void)
{
	const struct work_queue *queues = pool.queues;
	size_t blocking = queues[RW_WORK_MAY_BLOCK].unfinished +
			  RW_MIN(queues[RW_WORK_LIKELY_TO_BLOCK].unfinished, MAX_LIKELY_TO_BLOCK);

	return queues[RW_WORK_PROMPT].unfinished + queues[RW_WORK_CLEANUP].unfinished +
	       RW_MIN(blocking, MAX_BLOCKING);
}

static RW_LOOP_LOCKED void run_next(struct work_queue *queue)
{
	struct rw_work *work = rw_container_of(rw_list_pop(&queue->waiting), struct rw_work, node);

	queue->running++;
	rw_loop_unlock();
	work->run(work);
	rw_loop_lock();
	queue->running--;
	queue->unfinished--;
	rw_list_append(&pool.finished, &work->node);
	rw_signal_raise(&pool.news);
}

static void *worker_main(void *argument)
{
	struct worker *worker = argument;

	rw_loop_lock();
	for (;;) {
		struct work_queue *queue = next_queue();

		if (queue)
			run_next(queue);
		else if (pool.live > pool.allowed)
			break;
		else
			rw_loop_wait_on(&pool.wanted);
	}
	pool.live--;
	worker->state = ENDED;
	rw_signal_raise(&pool.news);
	rw_loop_unlock();
	return NULL;
}

/* These have let go of the lock for the last time, so joining them under it is quick. */
static RW_LOOP_LOCKED void join_ended(void)
{
	for (struct worker *worker = pool.workers; worker < pool.workers + MAX_WORKERS; worker++) {
		if (worker->state == ENDED) {
			pthread_join(worker->thread, NULL);
			worker->state = ABSENT;
		}
	}
}

static RW_LOOP_LOCKED int add_worker(void)
{
	struct worker *worker = pool.workers;
	int err;

	rw_assert(pool.live < MAX_WORKERS);
	join_ended();
	while (worker->state != ABSENT)
		worker++;
	err = rw_thread_start(&worker->thread, "railweave-work", worker_main, worker);
	if (err)
		return err;
	worker->state = LIVE;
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
	join_ended();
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

	rw_assert(work->run && work->done);
	rw_list_append(&queue->waiting, &work->node);
	queue->unfinished++;
	pool.unreported++;

	/* If no thread can be had, the work waits for one that exists. */
	if (workers_wanted() > pool.live && pool.live < MAX_WORKERS)
		(void)add_worker();
	pthread_cond_signal(&pool.wanted);

	pool.last_submit = rw_now();
	if (pool.live > 1 && !pool.idle.when)
		rw_timer_set(&pool.idle, pool.last_submit + IDLE_TIME);
}

int rw_workers_start(void)
{
	pool = (typeof(pool)){
		.wanted = PTHREAD_COND_INITIALIZER,
		.finished = RW_LIST_INIT(pool.finished),
		.news.raised = report_news,
		.idle.expired = end_idle_workers,
	};
	for (unsigned kind = 0; kind < RW_WORK_KINDS; kind++)
		rw_list_init(&pool.queues[kind].waiting);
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
		if (pool.workers[i].state != ABSENT)
			threads[count++] = pool.workers[i].thread;
	pool.allowed = 0;
	pthread_cond_broadcast(&pool.wanted);
	rw_loop_unlock();

	while (count)
		pthread_join(threads[--count], NULL);
}
