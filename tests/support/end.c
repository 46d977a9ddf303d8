/* What an end can do while its scene runs. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "support/connectx.h"
#include "support/stage.h"

void barrier(struct end *end)
{
	const unsigned mine = ++stage->ends[end->rank].barriers;

	for (int rank = 0; rank < end->count; rank++)
		wait_until(stage->ends[rank].barriers >= mine || stage->ends[rank].killed);
}

void tell(struct end *end, int to, const void *note, size_t size)
{
	struct mailbox *box = &stage->ends[to].from[end->rank];

	check(size <= NOTE_BYTES, "a note of %zu bytes is too long", size);
	wait_until(box->written - box->read < MAILBOX_NOTES);
	memcpy(box->notes[box->written % MAILBOX_NOTES], note, size);
	box->written++;
}

bool try_hear(struct end *end, int from, void *note, size_t size)
{
	struct mailbox *box = &stage->ends[end->rank].from[from];

	if (box->read == box->written)
		return false;
	memcpy(note, box->notes[box->read % MAILBOX_NOTES], size);
	box->read++;
	return true;
}

void hear(struct end *end, int from, void *note, size_t size)
{
	wait_until(try_hear(end, from, note, size));
}

void signal_end(struct end *end, int rank, int signal)
{
	check(!end->scene->threads, "only an end that is a process takes signals");
	wait_until(stage->ends[rank].pid);
	if (signal == SIGKILL)
		stage->ends[rank].killed = true;
	if (signal == SIGSTOP && end->scene->connectx)
		connectx_stop(stage->ends[rank].pid);
	else
		assert_int_equal(kill(stage->ends[rank].pid, signal), 0);
}

void give_fault(struct end *end, const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	check(!end->sim->fault(text), "the fabric refused the fault \"%s\"", text);
}

struct rw_sim_counters sim_count(struct end *end, const char *scope)
{
	struct rw_sim_counters counters;

	check(!end->sim->counters(scope, &counters), "no counters for %s", scope ? scope : "us");
	return counters;
}
