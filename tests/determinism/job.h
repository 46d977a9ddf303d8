/*
 * What NCCL does in each process: init, pairs of proxy threads that drive the flows, finalize.
 *
 * A run is: world_begin, job_begin, job_add for each flow, job_start, world_run at will,
 * job_finish, job_end.
 */
#ifndef DETERMINISM_JOB_H
#define DETERMINISM_JOB_H

#include "determinism/flow.h"

#define MAX_PROXIES 2
#define MAX_FLOWS 10240

struct job {
	/* Set between job_begin and job_start. */
	int process_count;
	int fused[MAX_PROCESSES]; /* that many NICs, from the first, become one more device */
	uint64_t longest_nap;     /* of a thread that polls in vain */
	uint64_t turn_time;       /* for each end, where a thread has many */
	uint64_t linger;          /* the most, between the last close and finalize */
	uint64_t patience;        /* without progress, before it is called a hang */

	/* May be set at any time. */
	bool aborting[MAX_PROCESSES];
	bool control_troubled; /* what a process says last may never arrive */
	uint64_t quiet_until;  /* no progress is owed before this */

	uint64_t healthy_since; /* 0: a passing fault is in force, or nobody keeps track */

	bool initialised; /* in every process */
	bool over;
	int flow_count;
	struct flow *flows[MAX_FLOWS];
};

extern struct job job;

/* Settings are NAME=value, with spaces between. */
void job_begin(const char *fabric, const char *settings);

/* For more than SEED_HOSTS processes, before their flows are added. Sets process_count. */
void job_grow(int process_count);

struct flow *job_add(const struct flow_plan *plan);
void job_start(void);

/* Its proxy threads look at their flows again. */
void job_wake(int process);

void job_abort(int process);
void job_kill(int process);

/* Errors of the flows that touch this process are justified from then on. */
void job_excuse(int process, uint64_t from);

/* Lets endless flows end, runs until every process has, and makes the last checks. */
void job_finish(void);

/* Checks the fabric's own verdict, and ends the world. */
void job_end(void);

#endif
