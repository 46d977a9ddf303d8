/* The calls that NCCL makes at the same time. */
#include <stdatomic.h>

#include "contract/contract.h"

#define COMMUNICATORS 4

/* NCCL's progress thread: it drives a stream that another thread made, until told to stop. */
struct progress {
	struct rw_side side;
	struct rw_stream *stream;
	struct rw_end end; /* its notes go through ends 2 and 3, which have no other use */
	atomic_bool stop;
	pthread_t thread;
};

static bool told_to_stop(void *progress)
{
	return ((struct progress *)progress)->stop;
}

static void *drive(void *arg)
{
	struct progress *progress = arg;
	struct nccl_net_attr attr = { .op = 1 };

	rw_ok(rw_net_set_attr(progress->side.net, &attr));
	rw_ok(rw_stream_run(progress->stream, 8));
	rw_ok(rw_stream_run_until(progress->stream, told_to_stop, progress));
	return NULL;
}

static void start_progress(struct rw_end *end, struct progress *progress)
{
	const struct rw_traffic traffic = { .slot = 16 * RW_KIB, .memory = rw_bed_memory(end) };

	*progress = (struct progress){ .side = rw_bed_open(end), .end = *end };
	progress->end.rank += 2;
	progress->side.peer += 2;
	progress->side.end = &progress->end;
	progress->stream = rw_stream_new(&progress->side, &traffic);
	progress->thread = rw_test_thread(drive, progress);
}

static void stop_progress(struct rw_end *end, struct progress *progress)
{
	rw_barrier(end);
	progress->stop = true;
	pthread_join(progress->thread, NULL);
	rw_stream_free(progress->stream);
	rw_side_close(&progress->side);
}

static void memory_is_registered_while_its_comm_is_busy(struct rw_end *end)
{
	struct progress progress;

	start_progress(end, &progress);
	for (int i = 0; i < rw_amount(end, 32); i++) {
		struct buffer again = progress.stream->driver.buffer;
		struct buffer other = rw_buffer_new(&progress.side, again.memory, 64 * RW_KIB);

		/* A second handle on the busy buffer has no open request, so it stops nothing. */
		rw_ok(rw_buffer_register(&progress.side, &again));
		rw_buffer_free(&progress.side, &other);
		rw_ok(rw_net_dereg_mr(&end->net, progress.side.comm, again.mr));
	}
	stop_progress(end, &progress);
}

static void connections_come_and_go_while_another_is_busy(struct rw_end *end)
{
	const int dev = rw_bed_device(end);
	struct progress progress;

	start_progress(end, &progress);
	for (int i = 0; i < rw_amount(end, 8); i++) {
		struct nccl_net_attr attr = { .send.max_concurrent_peers = i };
		struct nccl_props_v12 props;

		rw_ok(rw_net_set_attr(&end->net, &attr));
		rw_ok(rw_net_properties(&end->net, dev, &props));
		rw_prove_device(end, dev);
	}
	stop_progress(end, &progress);
}

static void communicators_come_and_go_while_another_is_busy(struct rw_end *end)
{
	struct progress progress;

	start_progress(end, &progress);
	for (int i = 0; i < 4; i++) {
		struct rw_end other = *end;

		other.net.comm_id = 2 + (uint64_t)i;
		rw_ok(rw_net_init(&other.net));
		rw_prove_device(&other, rw_bed_device(&other));
		rw_ok(rw_net_finalize(&other.net));
	}
	stop_progress(end, &progress);
}

static void *open_side(void *side)
{
	*(struct rw_side *)side = rw_bed_open(((struct rw_side *)side)->end);
	return NULL;
}

static void connections_outlive_the_threads_that_made_them(struct rw_end *end)
{
	struct rw_side sides[3];

	for (size_t i = 0; i < RW_ARRAY_SIZE(sides); i++) {
		sides[i].end = end;
		pthread_join(rw_test_thread(open_side, &sides[i]), NULL);
	}
	rw_prove_all(sides, RW_ARRAY_SIZE(sides));
	for (size_t i = 0; i < RW_ARRAY_SIZE(sides); i++)
		rw_side_close(&sides[i]);
}

static void *run_communicator(void *arg)
{
	struct rw_end *end = arg;
	const struct rw_traffic traffic = { .slot = 8 * RW_KIB,
					    .group = 2,
					    .seed = end->net.comm_id };

	for (int round = 0; round < 2; round++) {
		struct rw_side side =
			rw_side_between(end, end->rank & ~1, end->rank | 1, rw_bed_device(end));

		rw_exchange(&side, &traffic, (uint64_t)rw_amount(end, 80));
		rw_side_close(&side);
	}
	return NULL;
}

/* Each pair of threads takes the ranks of two ends that this scene does not have. */
static void communicators_share_a_device_from_their_own_threads(struct rw_end *end)
{
	struct rw_end ends[COMMUNICATORS];
	pthread_t threads[COMMUNICATORS];

	for (int i = 0; i < COMMUNICATORS; i++) {
		ends[i] = *end;
		ends[i].rank += 2 * i;
		ends[i].net.comm_id = 10 + (uint64_t)i;
		rw_ok(rw_net_init(&ends[i].net));
	}
	for (int i = 0; i < COMMUNICATORS; i++)
		threads[i] = rw_test_thread(run_communicator, &ends[i]);
	for (int i = 0; i < COMMUNICATORS; i++) {
		pthread_join(threads[i], NULL);
		rw_ok(rw_net_finalize(&ends[i].net));
	}
}

const struct rw_case rw_thread_cases[] = {
	RW_CASE(memory_is_registered_while_its_comm_is_busy, RW_MOVES_DATA),
	RW_CASE(connections_come_and_go_while_another_is_busy, RW_MOVES_DATA),
	RW_CASE(communicators_come_and_go_while_another_is_busy),
	RW_CASE(connections_outlive_the_threads_that_made_them),
	RW_CASE(communicators_share_a_device_from_their_own_threads),
	{ NULL },
};
