/* A run that is all chance: the cluster, the settings, the traffic and the faults. */
#ifndef DETERMINISM_CHAOS_H
#define DETERMINISM_CHAOS_H

#include "determinism/job.h"

struct cluster {
	int hosts;
	int nics;
	int broken_nic; /* it cannot reach the GPU; -1: none */
	bool infiniband;
	bool rails; /* that do not meet */
	bool may_borrow;
	bool recovers;
	uint64_t grace;
	uint64_t ack_timeout;
};

/* Returns the run's digest. Does not return if it fails. */
uint64_t chaos_run(uint64_t seed);

/* Between job_begin and job_start. */
void faults_plan(const struct cluster *cluster);

/* Whether receivers were made to answer "not ready". */
bool faults_caused_rnr(void);

#endif
