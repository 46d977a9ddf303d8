/*
 * The CPUs on which a thread may run. Placement only affects speed, so nothing here fails: where
 * the system refuses, as a cgroup may, the thread stays where it is.
 *
 * Threading: any thread.
 */
#ifndef RW_BASE_CPUS_H
#define RW_BASE_CPUS_H

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

#define RW_MAX_CPUS 8192 /* the most that Linux can be built for */

/* Empty if unknown. */
struct rw_cpus {
	cpu_set_t sets[RW_MAX_CPUS / CPU_SETSIZE];
};

/* Those of the calling thread. */
void rw_cpus_get(struct rw_cpus *cpus);

bool rw_cpus_equal(const struct rw_cpus *a, const struct rw_cpus *b);
void rw_cpus_apply(const struct rw_cpus *cpus, pthread_t thread);

/* Moves the calling thread to the CPUs, until rw_cpus_leave() with what this left in *own. */
void rw_cpus_visit(const struct rw_cpus *cpus, struct rw_cpus *own);
void rw_cpus_leave(const struct rw_cpus *own);

#endif
