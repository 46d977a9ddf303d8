/* Whether a drained port is free, and if that is not known, who or what stands in the way. */
#ifndef RW_CLI_DRAIN_VERDICT_H
#define RW_CLI_DRAIN_VERDICT_H

#include <stdint.h>

#include "cli/drain/plugin_processes.h"

enum rw_job_state {
	RW_JOB_MOVED,
	RW_JOB_NO_SPARE, /* it has seen the drain, and still has paths there */
	RW_JOB_NO_ANSWER,
	RW_JOB_OTHER_USER, /* waiting helps none from here on */
	RW_JOB_OLDER_RELEASE,
	RW_JOB_NO_COUNTERS,
	RW_JOB_STATES,
};

struct rw_job {
	struct rw_plugin_process process;
	enum rw_job_state state;
	int64_t paths; /* on the port; -1: unknown */
};

struct rw_verdict {
	size_t job_count;
	struct rw_job *jobs; /* those that have the port, or may have */
	bool sees_all;       /* no process of the host is hidden from us */
	double port_rate;    /* in bytes a second, by the NIC's own counters; NAN: unknown */
};

/* Watches until nothing more will change, or for about that long. Returns 0 or a negative errno. */
int rw_verdict_await(const char *port, uint64_t patience, struct rw_verdict *verdict);
void rw_verdict_free(struct rw_verdict *verdict);

size_t rw_verdict_count(const struct rw_verdict *verdict, enum rw_job_state state);

/* The jobs have all left, but something else has not. */
bool rw_verdict_has_other_traffic(const struct rw_verdict *verdict);

bool rw_verdict_is_free(const struct rw_verdict *verdict);

#endif
