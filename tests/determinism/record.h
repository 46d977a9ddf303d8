/*
 * Each process's record of events, in memory, and the NIC counters that go into it. Its folder may
 * be made to hang, or to be full.
 */
#ifndef DETERMINISM_RECORD_H
#define DETERMINISM_RECORD_H

#include "determinism/process.h"

/* How many of its lines hold all these parts, between bars. An apostrophe stands for a quote. */
unsigned recorded(const struct process *process, const char *parts);

/* The number that follows this name, in the last such line. */
double recorded_number(const struct process *process, const char *parts, const char *name);

#endif
