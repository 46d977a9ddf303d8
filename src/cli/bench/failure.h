/*
 * Whoever first knows why a benchmark cannot go on says so here; callers only pass the negative
 * errno up.
 */
#ifndef RW_BENCH_FAILURE_H
#define RW_BENCH_FAILURE_H

#include <errno.h>

#include "base/compiler.h"
#include "nccl_net_abi.h"

/* Later lines start with this rank and host. */
void rw_failure_set_origin(int rank, const char *host);

/* Prints the first failure of this process; the others follow from it. */
void rw_failure_report(const char *format, ...) RW_PRINTF(1, 2);

#define rw_fail(err, ...) (rw_failure_report(__VA_ARGS__), (err))

/* 0 if a call into the plugin succeeded. */
int rw_check_call(const char *call, nccl_result_t result);

/* A sentence on where the plugin or NCCL tells why a call failed. */
const char *rw_failure_pointer(void);

/* NULL if nothing has failed. */
const char *rw_failure_text(void);

/* Zeroed memory; reports the failure before it returns NULL. */
void *rw_allocate(size_t count, size_t size);

#endif
