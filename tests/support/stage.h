/* What the ends of the running scene share. Private to scene.c and end.c. */
#ifndef TEST_STAGE_H
#define TEST_STAGE_H

#include <stdatomic.h>

#include "support/scene.h"

#define MAILBOX_NOTES 64

struct mailbox {
	atomic_uint written, read;
	char notes[MAILBOX_NOTES][NOTE_BYTES];
};

struct stage {
	struct {
		atomic_int pid;
		atomic_bool killed;
		atomic_uint barriers;
		struct mailbox from[MAX_ENDS];
	} ends[MAX_ENDS];
	_Alignas(RW_CACHE_LINE) char shared[SHARED_BYTES];
};

extern struct stage *stage;

#endif
