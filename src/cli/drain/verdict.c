#include "cli/drain/verdict.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/host_ports.h"
#include "cli/output.h"
#include "cli/watch/summary.h"
#include "control/drains.h"

#define STEP (100 * RW_MSEC)

/*
 * An answer must last this long. It may be left from a drain that was undone a moment ago, and a
 * job that is starting has not yet published its ports.
 */
#define STEADY_TIME (RW_DRAINS_INTERVAL + 2 * STEP)

/* In bytes a second. Management packets and probes stay far below it. */
#define IDLE_RATE 1e6

struct survey {
	struct rw_verdict *verdict;
	struct rw_snapshot snapshot;
};

static int add_job(struct rw_verdict *verdict, const struct rw_job *job)
{
	struct rw_job *grown = reallocarray(verdict->jobs, verdict->job_count + 1, sizeof(*grown));

	if (!grown)
		return -ENOMEM;
	verdict->jobs = grown;
	grown[verdict->job_count++] = *job;
	return 0;
}

static bool obeys_us(uid_t uid)
{
	return !geteuid() || uid == geteuid();
}

/* A container may have any host name, but simulated hosts have nothing else to differ by. */
static bool is_on_this_host(const struct rw_watched_process *process)
{
	return rw_process_shares_nics(process->pid) &&
	       (!rw_nics_are_simulated() || !strcmp(process->header.host, rw_host_name()));
}

static int add_published(struct rw_verdict *verdict, const struct rw_watched_process *process,
			 const char *port)
{
	struct rw_job job = { .process = { (pid_t)rw_watched_process_pid(process), process->uid } };
	bool has_port = !process->port_count, has_seen = process->port_count;

	for (size_t i = 0; i < process->port_count; i++) {
		if (!rw_name_means_port(process->ports[i].name, port))
			continue;
		has_port = true;
		has_seen &= process->ports[i].drained != 0;
		job.paths += process->ports[i].carrying;
	}
	if (!has_port)
		return 0;

	memcpy(job.process.program, process->header.program, sizeof(job.process.program));
	if (!process->knows_drains)
		job.state = RW_JOB_OLDER_RELEASE;
	else if (!has_seen)
		job.state = obeys_us(process->uid) ? RW_JOB_NO_ANSWER : RW_JOB_OTHER_USER;
	else
		job.state = job.paths ? RW_JOB_NO_SPARE : RW_JOB_MOVED;
	return add_job(verdict, &job);
}

static int add_unless_published(const struct rw_plugin_process *process, void *argument)
{
	struct survey *survey = argument;
	const struct rw_job job = {
		.process = *process,
		.state = obeys_us(process->uid) ? RW_JOB_NO_COUNTERS : RW_JOB_OTHER_USER,
		.paths = -1,
	};

	for (size_t i = 0; i < survey->snapshot.count; i++)
		if (survey->snapshot.processes[i].pid == process->pid)
			return 0;
	return add_job(survey->verdict, &job);
}

static int survey_jobs(const char *port, struct rw_verdict *verdict)
{
	static const struct rw_process_filter all;
	struct survey survey = { .verdict = verdict };
	int err = rw_snapshot_take(&all, &survey.snapshot);

	verdict->job_count = 0;
	for (size_t i = 0; i < survey.snapshot.count && !err; i++)
		if (is_on_this_host(&survey.snapshot.processes[i]))
			err = add_published(verdict, &survey.snapshot.processes[i], port);
	if (!err)
		err = rw_plugin_processes_list(add_unless_published, &survey);
	rw_snapshot_free(&survey.snapshot);
	return err;
}

size_t rw_verdict_count(const struct rw_verdict *verdict, enum rw_job_state state)
{
	size_t count = 0;

	for (size_t i = 0; i < verdict->job_count; i++)
		count += verdict->jobs[i].state == state;
	return count;
}

static bool all_have_moved(const struct rw_verdict *verdict)
{
	return rw_verdict_count(verdict, RW_JOB_MOVED) == verdict->job_count;
}

bool rw_verdict_has_other_traffic(const struct rw_verdict *verdict)
{
	return all_have_moved(verdict) && verdict->port_rate > IDLE_RATE;
}

bool rw_verdict_is_free(const struct rw_verdict *verdict)
{
	return all_have_moved(verdict) && verdict->sees_all &&
	       !rw_verdict_has_other_traffic(verdict);
}

/* Since when no job has been awaited. */
struct calm {
	uint64_t since; /* 0: one is */
	bool counted;
	uint64_t bytes;
};

static bool has_lasted(struct calm *calm, const char *port, struct rw_verdict *verdict)
{
	const uint64_t now = rw_now();
	uint64_t bytes;

	if (!calm->since) {
		calm->since = now;
		calm->counted = rw_host_port_bytes(port, &calm->bytes);
	}
	if (now - calm->since < STEADY_TIME)
		return false;
	if (calm->counted && rw_host_port_bytes(port, &bytes) && bytes >= calm->bytes)
		verdict->port_rate = (double)(bytes - calm->bytes) / rw_seconds(now - calm->since);
	return true;
}

int rw_verdict_await(const char *port, uint64_t patience, struct rw_verdict *verdict)
{
	const uint64_t deadline = rw_now() + patience;
	struct calm calm = { 0 };
	int err;

	*verdict =
		(struct rw_verdict){ .sees_all = rw_all_processes_are_visible(), .port_rate = NAN };
	while (!(err = survey_jobs(port, verdict))) {
		const size_t awaited = rw_verdict_count(verdict, RW_JOB_NO_SPARE) +
				       rw_verdict_count(verdict, RW_JOB_NO_ANSWER);

		if (awaited) {
			calm.since = 0;
			rw_progress("waiting for %zu of %zu processes to leave %s", awaited,
				    verdict->job_count, port);
		}
		if (awaited ? rw_now() >= deadline : has_lasted(&calm, port, verdict))
			break;
		usleep(STEP / RW_USEC);
	}
	rw_progress_clear();
	if (err)
		rw_verdict_free(verdict);
	return err;
}

void rw_verdict_free(struct rw_verdict *verdict)
{
	free(verdict->jobs);
	verdict->jobs = NULL;
	verdict->job_count = 0;
}
