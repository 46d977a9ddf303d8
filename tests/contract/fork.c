/* A forked child that uses the plugin, beside a parent that goes on using it. */
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "contract/contract.h"
#include "support/redirect.h"

static pid_t start_child(struct end *end, void (*body)(struct end *end, void *arg), void *arg)
{
	const pid_t child = fork();

	assert_true(child >= 0);
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		body(end, arg);
		_exit(0);
	}
	return child;
}

static void expect_success(pid_t child)
{
	int status = -1;

	wait_until(waitpid(child, &status, WNOHANG));
	check(!status, "the child ended with status %#x", status);
}

/* The two ends' children talk to each other, with the notes of ends 2 and 3. */
static void talk_to_cousin(struct end *end, void *dev)
{
	struct end own = *end;
	struct side side;

	own.rank += 2;
	check_ok(rw_net_init(&own.net));
	side = side_between(&own, 2, 3, *(int *)dev);
	prove(&side);
	side_close(&side);
	check_ok(rw_net_finalize(&own.net));
}

static void a_forked_child_can_init_and_move_data(struct end *end)
{
	int dev = bed_device(end);
	struct side side = side_open(end, dev);
	struct stream *stream = stream_new(&side, &(struct traffic){ .slot = 16 * RW_KIB });
	bool progress;
	pid_t child;

	check_ok(stream_run(stream, 8));
	stream_allow(stream, 8);
	check_ok(stream_poll(stream, &progress));
	child = start_child(end, talk_to_cousin, &dev);
	check_ok(stream_run(stream, 32));
	expect_success(child);

	check_ok(stream_run(stream, 8));
	stream_free(stream);
	side_close(&side);
	prove_device(end, dev);
}

static void a_forked_child_has_the_devices_that_nccl_remembers(struct end *end)
{
	int dev = device_fuse(end, 0, 2);

	expect_success(start_child(end, talk_to_cousin, &dev));
	prove_device(end, dev);
}

static void prove_loop(struct end *end, int dev)
{
	struct side loop[2];

	check_ok(side_try_loop(end, dev, dev, loop));
	prove_all(loop, 2);
	side_close(&loop[0]);
	side_close(&loop[1]);
}

/* Then its own child does the same, for as many generations as are asked. */
static void talk_to_self(struct end *end, void *generations)
{
	check_ok(rw_net_init(&end->net));
	prove_loop(end, 0);
	if (generations && --*(int *)generations)
		expect_success(start_child(end, talk_to_self, generations));
	check_ok(rw_net_finalize(&end->net));
}

static void a_forked_grandchild_can_init_too(struct end *end)
{
	expect_success(start_child(end, talk_to_self, &(int){ 2 }));
	prove_loop(end, 0);
}

static void send_to_parent(struct end *end, void *unused)
{
	struct side side;

	end->rank = 1;
	check_ok(rw_net_init(&end->net));
	side = side_between(end, 1, 0, 0);
	prove(&side);
	side_close(&side);
	check_ok(rw_net_finalize(&end->net));
}

static void a_forked_child_is_a_peer_to_its_parent(struct end *end)
{
	struct side side;
	pid_t child;

	prove_loop(end, 0);
	child = start_child(end, send_to_parent, NULL);
	side = side_between(end, 1, 0, 0);
	prove(&side);
	side_close(&side);
	expect_success(child);
}

struct heirlooms {
	struct side side;
	struct buffer buffer;
	void *listener;
};

/* As destructors do when a child exits, here with a communicator of its own open. */
static void release_heirlooms(struct end *end, void *arg)
{
	struct heirlooms *old = arg;
	struct end own = *end;
	char handle[NCCL_HANDLE_BYTES];
	void *made;

	check_ok(rw_net_init(&own.net));
	assert_true(rw_net_accept(&end->net, old->listener, &made));
	assert_true(rw_net_reg_mr(&end->net, old->side.comm, handle, 1, NCCL_PTR_HOST, &made));
	if (end->net.abi >= 11)
		assert_true(rw_net_listen(&end->net, 0, handle, &made));

	/* No munmap: after ibv_fork_init a child lacks these pages, and may reuse their place. */
	check_ok(rw_net_dereg_mr(&end->net, old->side.comm, old->buffer.mr));
	side_close(&old->side);
	check_ok(rw_net_close_listen(&end->net, old->listener));
	check_ok(rw_net_finalize(&end->net));
	prove_loop(&own, 0);
}

static void a_forked_child_may_release_what_it_inherited(struct end *end)
{
	struct heirlooms old = { .side = side_open(end, 0) };
	char handle[NCCL_HANDLE_BYTES];
	struct side loop[2] = { { end, &end->net, NULL, end->rank, true },
				{ end, &end->net, NULL, end->rank, false } };

	old.buffer = buffer_new(&old.side, HOST_MEMORY, 4 * RW_KIB);
	check_ok(rw_net_listen(&end->net, 0, handle, &old.listener));
	expect_success(start_child(end, release_heirlooms, &old));

	side_move(&old.side, &old.buffer, 0, old.buffer.size, 1);
	guarded_while(!loop[0].comm || !loop[1].comm) {
		if (!loop[0].comm)
			check_ok(rw_net_connect(&end->net, 0, handle, &loop[0].comm));
		if (!loop[1].comm)
			check_ok(rw_net_accept(&end->net, old.listener, &loop[1].comm));
	}
	prove_all(loop, 2);
	check_ok(rw_net_close_listen(&end->net, old.listener));
	side_close(&loop[0]);
	side_close(&loop[1]);
	buffer_free(&old.side, &old.buffer);
	side_close(&old.side);
}

#define MAX_LOCKS 64

/* A thread stops as it first takes each of the plugin's locks, for a fork to find that held. */
static struct {
	pid_t process;
	_Atomic pthread_t thread;
	const void *seen[MAX_LOCKS];
	atomic_int stops;
	atomic_bool released[MAX_LOCKS];
	atomic_bool forking, finished;
} holder;

static void stop_if_new(const void *lock)
{
	const int stop = holder.stops;

	for (int i = 0; i < stop; i++)
		if (holder.seen[i] == lock)
			return;
	assert_true(stop < MAX_LOCKS);
	holder.seen[stop] = lock;
	holder.stops++;
	wait_until(holder.released[stop]);
}

/* A lock that the fork itself waits for is let go. */
static int lock_and_stop(pthread_mutex_t *lock)
{
	const bool in_parent = getpid() == holder.process;

	guarded_while(pthread_mutex_trylock(lock)) {
		const int stops = holder.stops;

		if (in_parent && holder.forking && stops)
			holder.released[stops - 1] = true;
	}
	if (in_parent && pthread_equal(pthread_self(), holder.thread))
		stop_if_new(lock);
	return 0;
}

static void *live_a_whole_life(void *arg)
{
	struct end *end = arg;

	holder.thread = pthread_self();
	check_ok(rw_net_init(&end->net));
	prove_loop(end, rw_net_can_fuse(&end->net) ? device_fuse(end, 0, 1) : 0);
	check_ok(rw_net_finalize(&end->net));
	holder.thread = 0;
	holder.finished = true;
	return NULL;
}

static void a_forked_child_works_whichever_lock_was_held(struct end *end)
{
	struct end other = *end;
	pthread_t thread;
	int forks = 0;

	holder.process = getpid();
	assert_true(redirect(end, "pthread_mutex_lock", lock_and_stop));
	thread = test_thread(live_a_whole_life, &other);
	for (;; forks++) {
		pid_t child;

		wait_until(holder.stops > forks || holder.finished);
		if (holder.stops == forks)
			break;
		holder.forking = true;
		child = start_child(end, talk_to_self, NULL);
		holder.forking = false;
		holder.released[forks] = true;
		expect_success(child);
	}
	pthread_join(thread, NULL);
	assert_in_range(forks, 6, MAX_LOCKS);
}

#define FORK_CASE(function, flags, ...)                                                     \
	CONTRACT_CASE(function, FORKS | NEEDS_SIM | PROCESSES | (flags),                    \
		      .beyond_nccl = "goes on with its parent's verbs contexts, and fails", \
		      __VA_ARGS__)

const struct contract_case fork_cases[] = {
	FORK_CASE(a_forked_child_can_init_and_move_data, 0),
	FORK_CASE(a_forked_child_has_the_devices_that_nccl_remembers, 0, .oldest_abi = 9),
	FORK_CASE(a_forked_grandchild_can_init_too, 0, .ends = 1),
	FORK_CASE(a_forked_child_is_a_peer_to_its_parent, 0, .ends = 1),
	FORK_CASE(a_forked_child_may_release_what_it_inherited, MAY_WARN),
	FORK_CASE(a_forked_child_works_whichever_lock_was_held, OWN_INIT, .ends = 1),
	{ NULL },
};
