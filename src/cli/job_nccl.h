/* The NCCL that a job started from here would get. */
#ifndef RW_CLI_JOB_NCCL_H
#define RW_CLI_JOB_NCCL_H

#include <stdint.h>

#include "base/log.h"

/*
 * Opens the file or folder given; without one a preloaded copy, Python's, or the system's. NULL:
 * see dlerror(). `doubt` says why Python could not be asked in time, or is empty. It changes the
 * environment.
 */
void *rw_job_nccl_open(const char *given, uint64_t timeout, struct rw_why *doubt);

/* 23007 for 2.30.7, or RW_UNKNOWN_RELEASE. The library may be NULL. */
int rw_job_nccl_release(void *library);

#endif
