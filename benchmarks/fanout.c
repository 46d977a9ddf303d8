/*
 * The time for one process to open connections to a process on each other host, and to pass a
 * message over each. The clock is real, and the fabric makes each control command sleep.
 */
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/bench/failure.h"
#include "cli/text.h"
#include "greeting.h"

#define MAX_HOSTS 64

/* More processes than cores take part, so they sleep between rounds instead of spinning. */
#define NAP_US 500

/* Shared by the processes. Connection i leads to peer i modulo their number. */
struct board {
	atomic_int ready, started, finished, dismissed;
	struct notice {
		atomic_bool posted;
		struct comms comms; /* the handle */
	} notices[];
};

struct end {
	struct comms comms;
	struct greeting greeting;
	bool has_handle;
};

static void start_on_host(struct rw_bench_transport *transport, const char *plugin, int host)
{
	char index[16];

	snprintf(index, sizeof(index), "%d", host);
	setenv("RAILWEAVE_SIM_HOST", index, 1);
	rig_start(transport, plugin);
	*transport = rig_end(transport, NULL, 0);
}

static void wait_until(const atomic_int *counter, int value)
{
	while (*counter < value) {
		if (waitpid(-1, NULL, WNOHANG) > 0)
			must(rw_fail(-ECHILD, "a peer has ended early."));
		usleep(NAP_US);
	}
}

static void serve(struct board *board, const struct parameters *parameters, int peer, int peers)
{
	struct end *ends = must_allocate((size_t)parameters->count, sizeof(*ends));
	struct rw_bench_transport transport;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	start_on_host(&transport, parameters->plugin, peer + 1);
	board->ready++;
	wait_until(&board->started, 1);
	for (int i = peer; i < parameters->count; i += peers) {
		struct comms *comms = &ends[i].comms;

		must_succeed("listen", rw_net_listen(&transport.net, transport.device,
						     comms->handle, &comms->listen));
		board->notices[i].comms = *comms;
		board->notices[i].posted = true;
	}
	for (bool all = false; !all; usleep(NAP_US)) {
		all = true;
		for (int i = peer; i < parameters->count; i += peers)
			all &= rig_try_accept(&transport, &ends[i].comms) &&
			       greet(&ends[i].greeting, &transport.net, ends[i].comms.recv, false);
	}
	board->finished++;
	wait_until(&board->dismissed, 1);
	_exit(0);
}

static bool advance(const struct rw_bench_transport *transport, const struct notice *notice,
		    struct end *end)
{
	if (!end->has_handle && notice->posted) {
		end->comms = notice->comms;
		end->has_handle = true;
	}
	return end->has_handle && rig_try_connect(transport, &end->comms) &&
	       greet(&end->greeting, &transport->net, end->comms.send, true);
}

static uint64_t time_hub(struct board *board, const struct rw_bench_transport *transport, int count,
			 int peers)
{
	struct end *ends = must_allocate((size_t)count, sizeof(*ends));
	uint64_t start;

	wait_until(&board->ready, peers);
	start = rw_now();
	board->started = 1;
	for (bool all = false; !all; usleep(NAP_US)) {
		all = true;
		for (int i = 0; i < count; i++)
			all &= advance(transport, &board->notices[i], &ends[i]);
	}
	wait_until(&board->finished, peers);
	free(ends);
	return rw_now() - start;
}

json_t *run_fanout(const struct parameters *parameters)
{
	const size_t size =
		sizeof(struct board) + (size_t)parameters->count * sizeof(struct notice);
	struct board *board =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	const char *hosts_text = getenv("RAILWEAVE_SIM_HOSTS");
	struct rw_bench_transport transport;
	int hosts = 0, peers, descriptors;
	uint64_t took;

	if (board == MAP_FAILED || !hosts_text || rw_parse_int(hosts_text, 2, MAX_HOSTS, &hosts))
		must(rw_fail(-EINVAL, "this needs a simulated fabric of 2 to %d hosts.",
			     MAX_HOSTS));
	peers = hosts - 1;
	for (int peer = 0; peer < peers; peer++) {
		const pid_t child = fork();

		must(child < 0 ? rw_fail(-EAGAIN, "cannot start a peer.") : 0);
		if (!child)
			serve(board, parameters, peer, peers);
	}
	start_on_host(&transport, parameters->plugin, 0);
	descriptors = rig_descriptors();
	took = time_hub(board, &transport, parameters->count, peers);
	descriptors = rig_descriptors() - descriptors;
	board->dismissed = 1;
	while (wait(NULL) > 0)
		;
	return json_pack("{s:s, s:f, s:i, s:i, s:I}", "transport", transport.label, "seconds",
			 rw_seconds(took), "peers", peers, "descriptors", descriptors, "commands",
			 (json_int_t)rig_counters(NULL).commands);
}
