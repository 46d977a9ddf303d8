/* A pthread mutex that RW_GUARDED_BY() and RW_REQUIRES() can name, if it is a static variable. */
#ifndef RW_BASE_MUTEX_H
#define RW_BASE_MUTEX_H

#include <pthread.h>

#include "base/locking.h"

struct RW_LOCK_RULE(capability("mutex")) rw_mutex {
	pthread_mutex_t mutex;
};

#define RW_MUTEX_INIT                     \
	{                                 \
		PTHREAD_MUTEX_INITIALIZER \
	}

/* A rule can name a parameter only at the end of a declaration. */
static inline void rw_mutex_lock(struct rw_mutex *lock) RW_ACQUIRES(*lock);
static inline void rw_mutex_unlock(struct rw_mutex *lock) RW_RELEASES(*lock);

static inline RW_UNCHECKED_LOCKING void rw_mutex_lock(struct rw_mutex *lock)
{
	pthread_mutex_lock(&lock->mutex);
}

static inline RW_UNCHECKED_LOCKING void rw_mutex_unlock(struct rw_mutex *lock)
{
	pthread_mutex_unlock(&lock->mutex);
}

#endif
