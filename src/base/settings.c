/* The values of the settings, and the notes on them. */
#include "base/settings.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "base/mutex.h"
#include "base/settings_table.h"

struct rw_settings rw_settings;

static struct rw_mutex notes_lock = RW_MUTEX_INIT;
static struct rw_setting_note notes[RW_MAX_NOTES] RW_GUARDED_BY(notes_lock);
static unsigned note_count RW_GUARDED_BY(notes_lock);

void rw_settings_note(enum rw_note_kind kind, const char *name, const char *format, ...)
{
	struct rw_setting_note note = { .kind = kind };
	va_list args;

	rw_append(note.name, sizeof(note.name), "%s", name);
	va_start(args, format);
	vsnprintf(note.text, sizeof(note.text), format, args);
	va_end(args);

	if (kind == RW_NOTE_NOT_NEEDED)
		rw_info("%s", note.text);
	else
		rw_warn("%s", note.text);

	rw_mutex_lock(&notes_lock);
	if (note_count < RW_MAX_NOTES)
		notes[note_count++] = note;
	rw_mutex_unlock(&notes_lock);
}

const struct rw_setting_note *rw_settings_note_at(unsigned index)
{
	const struct rw_setting_note *note;

	rw_mutex_lock(&notes_lock);
	note = index < note_count ? &notes[index] : NULL;
	rw_mutex_unlock(&notes_lock);
	return note;
}

RW_UNCHECKED_LOCKING void rw_settings_forget_notes(void)
{
	note_count = 0;
}

bool rw_fallback_is_forbidden(void)
{
	return rw_settings.net && !strcasecmp(rw_settings.net, "Railweave");
}

double rw_retry_budget_seconds(void)
{
	return rw_timeout_seconds(rw_settings.timeout) * (rw_settings.retry_count + 1);
}
