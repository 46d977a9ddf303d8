/*
 * Lock rules that `clang -Wthread-safety` checks; scripts/lint runs it. Other compilers see
 * nothing.
 *
 * In C, clang 14 cannot name a lock that is a field, so each kind of lock has one global capability
 * that stands for all locks of that kind. A capability is declared and never defined.
 */
#ifndef RW_BASE_LOCKING_H
#define RW_BASE_LOCKING_H

#ifdef __clang__
#define RW_LOCK_RULE(rule) __attribute__((rule))
#else
#define RW_LOCK_RULE(rule)
#endif

struct RW_LOCK_RULE(capability("mutex")) rw_capability {
	char unused;
};

/* Of a field or a variable. */
#define RW_GUARDED_BY(lock) RW_LOCK_RULE(guarded_by(lock))

/* Of a function. They go before its return type. */
#define RW_REQUIRES(...) RW_LOCK_RULE(requires_capability(__VA_ARGS__))
#define RW_EXCLUDES(...) RW_LOCK_RULE(locks_excluded(__VA_ARGS__))
#define RW_ACQUIRES(lock) RW_LOCK_RULE(acquire_capability(lock))
#define RW_ACQUIRES_IF_TRUE(lock) RW_LOCK_RULE(try_acquire_capability(1, lock))
#define RW_RELEASES(lock) RW_LOCK_RULE(release_capability(lock))

/* For the functions that are the lock, and those that run while no other thread can. */
#define RW_UNCHECKED_LOCKING RW_LOCK_RULE(no_thread_safety_analysis)

/* The lock of the whole control plane; see control/loop.h. */
extern struct rw_capability rw_loop_capability;
#define RW_LOOP_GUARDED RW_GUARDED_BY(rw_loop_capability)
#define RW_LOOP_LOCKED RW_REQUIRES(rw_loop_capability)

#endif
