/*
 * A proxy thread drives both ends of busy connections, on one core with a thread that spins as
 * cudaStreamSynchronize does. The transport's own threads inherit that core.
 *
 * The fabric is embedded, so it runs inside the verbs calls, in real time. With a server for its
 * NICs, each doorbell would wake a process and empty polls would yield, whatever the transport.
 */
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "cli/bench/failure.h"
#include "rig.h"
#include "sim/protocol.h"

#define DEPTH 8
#define MESSAGE_BYTES 64

struct sample {
	uint64_t proxy_ns, spinner_ns, process_ns; /* CPU time */
	uint64_t messages;
};

/* The spinner keeps the time, since a starved proxy may take seconds over one round. */
struct contest {
	const struct parameters *parameters;
	clockid_t proxy_clock;
	_Atomic uint64_t messages;
	atomic_bool over;
	struct sample first, last;
};

static void confine_to_this_core(void)
{
	cpu_set_t core;

	CPU_ZERO(&core);
	CPU_SET((size_t)sched_getcpu(), &core);
	if (sched_setaffinity(0, sizeof(core), &core))
		must(rw_fail(-errno, "cannot keep to one core: %s.", strerror(errno)));
}

/* A private copy of the fabric that railweave sim started, which still provides /sys. */
static void embed_fabric(void)
{
	char path[PATH_MAX], *text = NULL;
	size_t room = 0;
	FILE *file;

	rig_find_sim();
	snprintf(path, sizeof(path), "%s/" SIM_FILE_SPEC, getenv("RAILWEAVE_SIM_DIR"));
	file = fopen(path, "re");
	if (!file || getdelim(&text, &room, '\0', file) < 0)
		must(rw_fail(-EIO, "cannot read %s.", path));
	else
		fclose(file);
	must(sim->embed(text, 1, NULL));
	free(text);
}

static uint64_t read_clock(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (uint64_t)time.tv_sec * RW_SEC + (uint64_t)time.tv_nsec;
}

static struct sample spin_and_sample(struct contest *contest, uint64_t time)
{
	for (const uint64_t end = rw_now() + time; rw_now() < end;)
		continue;
	return (struct sample){ read_clock(contest->proxy_clock),
				read_clock(CLOCK_THREAD_CPUTIME_ID),
				read_clock(CLOCK_PROCESS_CPUTIME_ID), contest->messages };
}

static void *spin(void *argument)
{
	struct contest *contest = argument;

	contest->first = spin_and_sample(contest, contest->parameters->warmup);
	contest->last = spin_and_sample(contest, contest->parameters->duration);
	contest->over = true;
	return NULL;
}

/* It never yields or sleeps, so only the transport can give its core away. */
static void drive(struct contest *contest, struct link *links, int count)
{
	for (int i = 0; i < count; i++)
		links[i].sender.limit = links[i].receiver.limit = INT64_MAX;
	for (int i = 0; !contest->over; i = (i + 1) % count) {
		const uint64_t before = links[i].receiver.done;

		link_progress(&links[i]);
		contest->messages += links[i].receiver.done - before;
	}
}

/* A checked transfer shows that the connection works, and has its path. */
static void open_checked(struct link *link, const struct rw_bench_transport *from,
			 const struct rw_bench_transport *to)
{
	const struct rw_bench_traffic traffic = rw_bench_traffic_plain(DEPTH);

	link_open(link, from, to, &traffic, MESSAGE_BYTES);
	link->sender.touch = link->receiver.touch = true;
	link_transfer(link, DEPTH);
	link->sender.touch = link->receiver.touch = false;
}

json_t *run_shared_core(const struct parameters *parameters)
{
	struct link *links = must_allocate((size_t)parameters->count, sizeof(*links));
	struct contest contest = { .parameters = parameters };
	struct rw_bench_transport transport, from, to;
	pthread_t spinner;

	confine_to_this_core();
	embed_fabric();
	rig_start(&transport, parameters->plugin);
	from = rig_end(&transport, parameters->from, 0);
	to = rig_end(&transport, parameters->to, 0);
	for (int i = 0; i < parameters->count; i++)
		open_checked(&links[i], &from, &to);

	pthread_getcpuclockid(pthread_self(), &contest.proxy_clock);
	if (pthread_create(&spinner, NULL, spin, &contest))
		must(rw_fail(-EAGAIN, "cannot start a thread."));
	drive(&contest, links, parameters->count);
	pthread_join(spinner, NULL);
	for (int i = 0; i < parameters->count; i++)
		link_close(&links[i]);
	free(links);

#define GROWTH(field) ((json_int_t)(contest.last.field - contest.first.field))
	return json_pack("{s:s, s:I, s:I, s:I, s:I}", "transport", transport.label, "proxy_ns",
			 GROWTH(proxy_ns), "spinner_ns", GROWTH(spinner_ns), "process_ns",
			 GROWTH(process_ns), "messages", GROWTH(messages));
#undef GROWTH
}
