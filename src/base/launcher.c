#include "base/launcher.h"

#include <stdio.h>
#include <stdlib.h>

static const char *first_set(const char *const *variables)
{
	for (; *variables; variables++) {
		const char *value = getenv(*variables);

		if (value && *value)
			return value;
	}
	return "";
}

struct rw_job rw_launcher_job(void)
{
	static const char *const ids[] = { "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", NULL };
	static const char *const ranks[] = { "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK",
					     "SLURM_PROCID", NULL };
	struct rw_job job;

	snprintf(job.id, sizeof(job.id), "%s", first_set(ids));
	snprintf(job.rank, sizeof(job.rank), "%s", first_set(ranks));
	return job;
}
