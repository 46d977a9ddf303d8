/* What the ends of the running scene share. Private to scene.c and end.c. */
#ifndef RW_TEST_STAGE_H
#define RW_TEST_STAGE_H

#include <stdatomic.h>

#include "support/scene.h"

#define RW_MAILBOX_NOTES 64

struct rw_mailbox {
	atomic_uint written, read;
	char notes[RW_MAILBOX_NOTES][RW_NOTE_BYTES];
};

struct rw_stage {
	struct {
		atomic_int pid;
		atomic_bool killed;
		atomic_uint barriers;
		struct rw_mailbox from[RW_MAX_ENDS];
	} ends[RW_MAX_ENDS];
	_Alignas(RW_CACHE_LINE) char shared[RW_SHARED_BYTES];
};

extern struct rw_stage *rw_stage;

#endif
