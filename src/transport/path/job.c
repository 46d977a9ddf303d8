/*
 * A path's slow steps, on workers. Connecting to a port that cannot be reached blocks for seconds,
 * so attempts that may do that wait their turn here, and always leave workers for the rest.
 */
#include <errno.h>

#include "transport/path/path.h"

static struct {
	unsigned limit; /* on the jobs of this risk and above */
	unsigned running;
	struct rw_list waiting;
} risks[RW_RISKS] = {
	[RW_RISK_NONE] = { UINT32_MAX, 0, RW_LIST_INIT(risks[RW_RISK_NONE].waiting) },
	[RW_RISK_UNPROVEN] = { 12, 0, RW_LIST_INIT(risks[RW_RISK_UNPROVEN].waiting) },

};

static bool has_room(unsigned risk)
{
	for (unsigned level = 0; level <= risk; level++)
		if (risks[level].running >= risks[level].limit)
			return false;
	return true;
}

static void start_waiting_jobs(void)
{
	for (unsigned risk = 0; risk < RW_RISKS; risk++) {
		struct rw_list *node;

		while (has_room(risk) && (node = rw_list_pop(&risks[risk].waiting))) {
			for (unsigned level = 0; level <= risk; level++)
				risks[level].running++;
			rw_work_submit(&rw_container_of(node, struct rw_path, job_node)->work);
		}
	}
}

static void run(struct rw_work *work)
{
	struct rw_path *path = rw_container_of(work, struct rw_path, work);

	path->job_err = path->retired ? -ECANCELED : path->job(path);
}

static void finish(struct rw_work *work)
{
	struct rw_path *path = rw_container_of(work, struct rw_path, work);

	for (unsigned level = 0; level <= path->job_risk; level++)
		risks[level].running--;
	if (!path->retired)
		path->job_done(path, path->job_err);
	rw_path_release(path);
	start_waiting_jobs();
}

void rw_path_run_at_risk(struct rw_path *path, enum rw_risk risk, int (*job)(struct rw_path *path),
			 void (*done)(struct rw_path *path, int err))
{
	path->refs++;
	path->job = job;
	path->job_done = done;
	path->job_risk = risk;
	path->work.run = run;
	path->work.done = finish;
	rw_list_append(&risks[risk].waiting, &path->job_node);
	start_waiting_jobs();
}

void rw_path_run(struct rw_path *path, int (*job)(struct rw_path *path),
		 void (*done)(struct rw_path *path, int err))
{
	rw_path_run_at_risk(path, RW_RISK_NONE, job, done);
}
