/*
 * Threads that each have a communicator and a connection on the same two ports, for a trace of
 * their memory accesses. The lines that this writes to stderr mark up that trace.
 */
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#else
#define VALGRIND_PRINTF(text) /* there is no valgrind to trace it */
#endif

#include "cli/bench/failure.h"
#include "rig.h"

#define MAX_THREADS 64
#define DEPTH 8
#define WARMUP_MESSAGES 16
#define TRACED_MESSAGES 256 /* enough for work that is done once in many messages */

struct worker {
	RW_CACHE_ALIGNED struct rw_bench_transport from;
	struct rw_bench_transport to;
	struct link link;
	pthread_t thread;
	sem_t go, done;
};

/* Large enough not to go inline. */
static const size_t sizes[] = { 64, 2048 };

static void connect_worker(struct worker *worker)
{
	const struct rw_bench_traffic traffic = rw_bench_traffic_plain(DEPTH);

	link_open(&worker->link, &worker->from, &worker->to, &traffic, sizes[1]);
}

static void *work(void *argument)
{
	struct worker *worker = argument;
	struct link *link = &worker->link;

	sem_wait(&worker->go);
	if (!link->sender.comm)
		connect_worker(worker);
	link_transfer(link, WARMUP_MESSAGES);
	sem_post(&worker->done);

	sem_wait(&worker->go);
	/* A write would let another thread run first, and be taken for that one's. */
	VALGRIND_PRINTF("@worker\n");
	for (size_t i = 0; i < RW_ARRAY_SIZE(sizes); i++) {
		link->sender.size = link->receiver.size = sizes[i];
		link_transfer(link, TRACED_MESSAGES / RW_ARRAY_SIZE(sizes));
	}
	sem_post(&worker->done);
	return NULL;
}

/* Lines that two threads touch are shared whether or not they do so at the same moment. */
static void take_turns(struct worker *workers, int count)
{
	for (struct worker *worker = workers; worker < workers + count; worker++) {
		sem_post(&worker->go);
		sem_wait(&worker->done);
	}
}

static void print_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[1024];

	while (maps && fgets(line, sizeof(line), maps))
		dprintf(STDERR_FILENO, "\n@map %s", line);
	if (maps)
		fclose(maps);
}

json_t *run_sharing(const struct parameters *parameters)
{
	static struct worker workers[MAX_THREADS];
	const int count = RW_MIN(parameters->count, MAX_THREADS);

	for (struct worker *worker = workers; worker < workers + count; worker++) {
		rig_start(&worker->from, parameters->plugin);
		worker->to = rig_end(&worker->from, parameters->to, 0);
		worker->from = rig_end(&worker->from, parameters->from, 0);
		if (parameters->one_pool)
			connect_worker(worker);
		sem_init(&worker->go, 0, 0);
		sem_init(&worker->done, 0, 0);
		if (pthread_create(&worker->thread, NULL, work, worker))
			must(rw_fail(-EAGAIN, "cannot start a thread."));
	}
	take_turns(workers, count);
	dprintf(STDERR_FILENO, "\n@begin\n");
	print_mappings();
	take_turns(workers, count);
	dprintf(STDERR_FILENO, "\n@end\n");
	for (struct worker *worker = workers; worker < workers + count; worker++)
		pthread_join(worker->thread, NULL);
	return json_pack("{s:s, s:s}", "transport", workers->from.label, "library",
			 workers->from.net.path);
}
