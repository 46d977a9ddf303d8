#include "cli/drain/verdict_report.h"

#include <inttypes.h>

#include "cli/output.h"

static const struct {
	const char *name;
	const char *heading;
} states[RW_JOB_STATES] = {
	[RW_JOB_MOVED] = { "moved", "These have left it:" },
	[RW_JOB_NO_SPARE] = { "no_spare",
			      "These keep traffic on it. They have no working spare (their logs "
			      "say why), a peer that is stopped, or NCCL_RAILWEAVE_RECOVERY=0:" },
	[RW_JOB_NO_ANSWER] = { "no_answer",
			       "These have not answered. They may be stopped, have another "
			       "NCCL_RAILWEAVE_DIR, or lack the folder in their container:" },
	[RW_JOB_OTHER_USER] = { "other_user", "These are other users', and may use it. Only root "
					      "drains for them:" },
	[RW_JOB_OLDER_RELEASE] = { "older_release",
				   "These run an older Railweave, which knows no drains:" },
	[RW_JOB_NO_COUNTERS] = { "no_counters", "These may use it. Their counters are off "
						"(NCCL_RAILWEAVE_COUNTERS), "
						"in another container or of another format:" },
};

static void print_jobs(const struct rw_verdict *verdict, enum rw_job_state state)
{
	if (rw_verdict_count(verdict, state))
		puts(states[state].heading);
	for (size_t i = 0; i < verdict->job_count; i++) {
		const struct rw_job *job = &verdict->jobs[i];

		if (job->state != state)
			continue;
		printf("  pid %d (%s), uid %u", job->process.pid, job->process.program,
		       job->process.uid);
		if (job->paths > 0)
			printf(", %" PRId64 " path%s", job->paths, job->paths == 1 ? "" : "s");
		putchar('\n');
	}
}

void rw_verdict_print(const struct rw_verdict *verdict, const char *port)
{
	bool in_use = rw_verdict_has_other_traffic(verdict);

	for (enum rw_job_state state = 0; state < RW_JOB_STATES; state++)
		print_jobs(verdict, state);
	if (in_use)
		printf("Something that does not obey the drain, such as storage or MPI, moves %.0f "
		       "MB/s through it.\n",
		       verdict->port_rate / 1e6);
	if (!verdict->sees_all)
		puts("Some of the host's processes cannot be seen from here. Run this outside any "
		     "container, as root.");
	for (size_t i = 0; i < verdict->job_count; i++)
		in_use |= verdict->jobs[i].paths > 0;

	if (rw_verdict_is_free(verdict))
		printf("%s%s is free of Railweave's traffic: its cable may be pulled.",
		       rw_colour(RW_GREEN), port);
	else
		printf("%s%s %s in use: do not pull its cable. The drain stays in force.",
		       rw_colour(RW_RED), port, in_use ? "is still" : "may still be");
	puts(rw_colour(RW_PLAIN));
}

void rw_verdict_add_to_json(const struct rw_verdict *verdict, json_t *report)
{
	json_t *jobs = json_array();

	for (size_t i = 0; i < verdict->job_count; i++) {
		const struct rw_job *job = &verdict->jobs[i];

		json_array_append_new(
			jobs, json_pack("{s:i, s:I, s:o, s:s, s:o}", "pid", job->process.pid, "uid",
					(json_int_t)job->process.uid, "program",
					rw_json_text(job->process.program), "state",
					states[job->state].name, "paths",
					job->paths < 0 ? json_null() : json_integer(job->paths)));
	}
	json_object_set_new(report, "free", json_boolean(rw_verdict_is_free(verdict)));
	json_object_set_new(report, "sees_all_processes", json_boolean(verdict->sees_all));
	json_object_set_new(report, "port_bytes_per_second", rw_json_number(verdict->port_rate));
	json_object_set_new(report, "jobs", jobs);
}
