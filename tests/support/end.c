/* What an end can do while its scene runs. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "support/stage.h"

void rw_barrier(struct rw_end *end)
{
	const unsigned mine = ++rw_stage->ends[end->rank].barriers;

	for (int rank = 0; rank < end->count; rank++)
		rw_wait_until(rw_stage->ends[rank].barriers >= mine || rw_stage->ends[rank].killed);
}

void rw_tell(struct rw_end *end, int to, const void *note, size_t size)
{
	struct rw_mailbox *box = &rw_stage->ends[to].from[end->rank];

	rw_check(size <= RW_NOTE_BYTES, "a note of %zu bytes is too long", size);
	rw_wait_until(box->written - box->read < RW_MAILBOX_NOTES);
	memcpy(box->notes[box->written % RW_MAILBOX_NOTES], note, size);
	box->written++;
}

bool rw_try_hear(struct rw_end *end, int from, void *note, size_t size)
{
	struct rw_mailbox *box = &rw_stage->ends[end->rank].from[from];

	if (box->read == box->written)
		return false;
	memcpy(note, box->notes[box->read % RW_MAILBOX_NOTES], size);
	box->read++;
	return true;
}

void rw_hear(struct rw_end *end, int from, void *note, size_t size)
{
	rw_wait_until(rw_try_hear(end, from, note, size));
}

void rw_signal_end(struct rw_end *end, int rank, int signal)
{
	rw_check(!end->scene->threads, "only an end that is a process takes signals");
	rw_wait_until(rw_stage->ends[rank].pid);
	if (signal == SIGKILL)
		rw_stage->ends[rank].killed = true;
	assert_int_equal(kill(rw_stage->ends[rank].pid, signal), 0);
}

void rw_fault(struct rw_end *end, const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	rw_check(!end->sim->fault(text), "the fabric refused the fault \"%s\"", text);
}

struct rw_sim_counters rw_sim_count(struct rw_end *end, const char *scope)
{
	struct rw_sim_counters counters;

	rw_check(!end->sim->counters(scope, &counters), "no counters for %s", scope ? scope : "us");
	return counters;
}
