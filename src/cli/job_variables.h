/* The variables that make NCCL use this copy of the plugin, given those that the user has set. */
#ifndef RW_CLI_JOB_VARIABLES_H
#define RW_CLI_JOB_VARIABLES_H

#include <limits.h>
#include <stdbool.h>

struct rw_job_variable {
	const char *name;
	char value[PATH_MAX];
	bool prepended; /* it goes first in the search path of that name */
};

struct rw_job_variables {
	struct rw_job_variable list[7];
	unsigned count;
};

/*
 * for_conf: they go in nccl.conf, which yields to every other choice and cannot change the search
 * path. Each conflict with the user's choices gets a line on stderr. Returns false after an error.
 */
bool rw_job_variables(bool for_conf, struct rw_job_variables *job);

#endif
