/* Keeps the simulated hardware's doings from ThreadSanitizer. */
#ifndef SIM_UNSEEN_H
#define SIM_UNSEEN_H

#include <stdbool.h>

/* ThreadSanitizer's, if it is in the process. */
void AnnotateIgnoreWritesBegin(const char *file, int line) __attribute__((weak));
void AnnotateIgnoreWritesEnd(const char *file, int line) __attribute__((weak));
void AnnotateIgnoreSyncBegin(const char *file, int line) __attribute__((weak));
void AnnotateIgnoreSyncEnd(const char *file, int line) __attribute__((weak));

static inline bool sim_unseen_begin(void)
{
	if (!AnnotateIgnoreWritesBegin)
		return false;
	AnnotateIgnoreWritesBegin("", 0);
	AnnotateIgnoreSyncBegin("", 0);
	return true;
}

static inline void sim_unseen_end(const bool *begun)
{
	if (*begun) {
		AnnotateIgnoreSyncEnd("", 0);
		AnnotateIgnoreWritesEnd("", 0);
	}
}

/* Until the block ends, what this thread does is the hardware's: no race, and no ordering. */
#define SIM_UNSEEN bool unseen __attribute__((cleanup(sim_unseen_end), unused)) = sim_unseen_begin()

#endif
