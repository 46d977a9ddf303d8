/* The plugin's own threads: named, and deaf to the signals of the host process. */
#ifndef RW_CONTROL_THREAD_H
#define RW_CONTROL_THREAD_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Threads get the caller's CPUs from now on, whoever starts them. Call it while there are none. */
void rw_threads_run_here(void);

int rw_thread_start(pthread_t *thread, const char *name, void *(*main)(void *), void *argument);

/* For waits until a time of rw_now(). The wait is false once that has come. */
void rw_condition_init(pthread_cond_t *condition);
bool rw_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t until);

#endif
