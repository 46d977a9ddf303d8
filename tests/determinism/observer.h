/*
 * Which states a run has reached, judged from outside the plugin: from its control messages, its
 * log and the fabric's counters.
 */
#ifndef DETERMINISM_OBSERVER_H
#define DETERMINISM_OBSERVER_H

#include "control/frame.h"
#include "transport/path/message.h"

#define MAX_STATES 128

/* Reassembles what one socket sends. Starts zeroed. */
struct tap {
	uint8_t bytes[RW_MAX_FRAME];
	size_t size;
};

/* How many runs reached each state. */
struct tally {
	size_t count;
	struct state {
		const char *name;
		unsigned long runs;
	} states[MAX_STATES];
};

/* Of this run, by type. */
extern unsigned long messages_seen[RW_MSG_TYPES];

void observer_begin(void);

/* The name is a string constant. */
void observe(const char *name);
void observe_log(const char *line);
void observe_fabric(void);

/* From the task that sends. */
void tap_feed(struct tap *tap, int to, const uint8_t *bytes, size_t size);

/* Adds the run that has just ended. */
void tally_add(struct tally *tally);
void tally_print(struct tally *tally);

#endif
