/*
 * A forked child starts afresh: every variable of the plugin gets back the value that it had when
 * the library was loaded, locks included. So no file needs code of its own to forget the parent's
 * state, and nothing leads the child to the parent's queues or sockets. What the parent had
 * allocated stays as it was, and is never freed.
 *
 * Only what the kernel holds needs a handler, to be closed before it is forgotten.
 *
 * Threading: any thread.
 */
#ifndef RW_BASE_FORK_H
#define RW_BASE_FORK_H

#include <stdbool.h>

/*
 * For a variable that the child keeps. It must make sense at any moment at which another thread
 * may fork, and the child must reach no lock and no descriptor through it.
 */
#define RW_SURVIVES_FORK __attribute__((section("rw_survivors")))

/* A child's handlers run in this order, and a fork takes their locks in the opposite one. */
enum rw_fork_stage {
	RW_FORK_COUNTERS = 1000,
	RW_FORK_DMABUFS,
	RW_FORK_LOOP,
	RW_FORK_AFRESH,
};

/* For a function that calls pthread_atfork(). It runs at load, and children inherit the result. */
#define RW_WATCHES_FORKS(stage) __attribute__((constructor(stage)))

/* The forks between the load and this process. What NCCL holds of ours is stamped with it. */
extern unsigned rw_forks;

/* True for an object of an ancestor's. Releasing it must do nothing, and using it must fail. */
static inline bool rw_inherited(unsigned stamp)
{
	return stamp != rw_forks;
}

/* False in a child that still has its parent's variables, for lack of memory at load. */
bool rw_fork_was_clean(void);

#endif
