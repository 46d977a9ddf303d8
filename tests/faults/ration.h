/*
 * Makes the plugin's requests to libc for memory, threads and descriptors fail, and keeps track of
 * the memory that it was given.
 *
 * Threading: any thread, after ration_install().
 */
#ifndef TEST_RATION_H
#define TEST_RATION_H

#include "support/scene.h"

/* Before init. */
void ration_install(struct end *end);

/* Refuses the nth request from now, and those for memory among the next times - 1. 0: none. */
void ration_refuse(uint64_t nth, uint64_t times);

/* How many were refused since the start. */
uint64_t ration_refused(void);

/* Blocks and mappings that the plugin holds. */
int ration_held(void);

#endif
