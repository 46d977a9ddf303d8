/* The calls that NCCL makes at the same time. */
#include <stdatomic.h>

#include "contract/contract.h"

#define COMMUNICATORS 4

/* NCCL's progress thread: it drives a stream that another thread made, until told to stop. */
struct progress {
	struct side side;
	struct stream *stream;
	struct end end; /* its notes go through ends 2 and 3, which have no other use */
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

	check_ok(rw_net_set_attr(progress->side.net, &attr));
	check_ok(stream_run(progress->stream, 8));
	check_ok(stream_run_until(progress->stream, told_to_stop, progress));
	return NULL;
}

static void start_progress(struct end *end, struct progress *progress)
{
	const struct traffic traffic = { .slot = 16 * RW_KIB, .memory = bed_memory(end) };

	*progress = (struct progress){ .side = bed_open(end), .end = *end };
	progress->end.rank += 2;
	progress->side.peer += 2;
	progress->side.end = &progress->end;
	progress->stream = stream_new(&progress->side, &traffic);
	progress->thread = test_thread(drive, progress);
}

static void stop_progress(struct end *end, struct progress *progress)
{
	barrier(end);
	progress->stop = true;
	pthread_join(progress->thread, NULL);
	stream_free(progress->stream);
	side_close(&progress->side);
}

static void memory_is_registered_while_its_comm_is_busy(struct end *end)
{
	struct progress progress;

	start_progress(end, &progress);
	for (int i = 0; i < amount(end, 32); i++) {
		struct buffer again = progress.stream->driver.buffer;
		struct buffer other = buffer_new(&progress.side, again.memory, 64 * RW_KIB);

		/* A second handle on the busy buffer has no open request, so it stops nothing. */
		check_ok(buffer_register(&progress.side, &again));
		buffer_free(&progress.side, &other);
		check_ok(rw_net_dereg_mr(&end->net, progress.side.comm, again.mr));
	}
	stop_progress(end, &progress);
}

static void connections_come_and_go_while_another_is_busy(struct end *end)
{
	const int dev = bed_device(end);
	struct progress progress;

	start_progress(end, &progress);
	for (int i = 0; i < amount(end, 8); i++) {
		struct nccl_net_attr attr = { .send.max_concurrent_peers = i };
		struct nccl_props_v12 props;

		check_ok(rw_net_set_attr(&end->net, &attr));
		check_ok(rw_net_properties(&end->net, dev, &props));
		prove_device(end, dev);
	}
	stop_progress(end, &progress);
}

static void communicators_come_and_go_while_another_is_busy(struct end *end)
{
	struct progress progress;

	start_progress(end, &progress);
	for (int i = 0; i < 4; i++) {
		struct end other = *end;

		other.net.comm_id = 2 + (uint64_t)i;
		check_ok(rw_net_init(&other.net));
		prove_device(&other, bed_device(&other));
		check_ok(rw_net_finalize(&other.net));
	}
	stop_progress(end, &progress);
}

static void *open_side(void *side)
{
	*(struct side *)side = bed_open(((struct side *)side)->end);
	return NULL;
}

static void connections_outlive_the_threads_that_made_them(struct end *end)
{
	struct side sides[3];

	for (size_t i = 0; i < RW_ARRAY_SIZE(sides); i++) {
		sides[i].end = end;
		pthread_join(test_thread(open_side, &sides[i]), NULL);
	}
	prove_all(sides, RW_ARRAY_SIZE(sides));
	for (size_t i = 0; i < RW_ARRAY_SIZE(sides); i++)
		side_close(&sides[i]);
}

static void *run_communicator(void *arg)
{
	struct end *end = arg;
	const struct traffic traffic = { .slot = 8 * RW_KIB, .group = 2, .seed = end->net.comm_id };

	for (int round = 0; round < 2; round++) {
		struct side side =
			side_between(end, end->rank & ~1, end->rank | 1, bed_device(end));

		exchange(&side, &traffic, (uint64_t)amount(end, 80));
		side_close(&side);
	}
	return NULL;
}

/* Each pair of threads takes the ranks of two ends that this scene does not have. */
static void communicators_share_a_device_from_their_own_threads(struct end *end)
{
	struct end ends[COMMUNICATORS];
	pthread_t threads[COMMUNICATORS];

	for (int i = 0; i < COMMUNICATORS; i++) {
		ends[i] = *end;
		ends[i].rank += 2 * i;
		ends[i].net.comm_id = 10 + (uint64_t)i;
		check_ok(rw_net_init(&ends[i].net));
	}
	for (int i = 0; i < COMMUNICATORS; i++)
		threads[i] = test_thread(run_communicator, &ends[i]);
	for (int i = 0; i < COMMUNICATORS; i++) {
		pthread_join(threads[i], NULL);
		check_ok(rw_net_finalize(&ends[i].net));
	}
}

const struct contract_case thread_cases[] = {
	CONTRACT_CASE(memory_is_registered_while_its_comm_is_busy, MOVES_DATA),
	CONTRACT_CASE(connections_come_and_go_while_another_is_busy, MOVES_DATA),
	CONTRACT_CASE(communicators_come_and_go_while_another_is_busy),
	CONTRACT_CASE(connections_outlive_the_threads_that_made_them),
	CONTRACT_CASE(communicators_share_a_device_from_their_own_threads),
	{ NULL },
};
