#include "base/settings.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/settings_table.h"

#define DEFAULT_GRACE_SECONDS 120

struct rw_settings rw_settings;

static pthread_mutex_t notes_lock = PTHREAD_MUTEX_INITIALIZER;
static struct rw_setting_note notes[RW_MAX_NOTES];
static unsigned note_count;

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

	pthread_mutex_lock(&notes_lock);
	if (note_count < RW_MAX_NOTES)
		notes[note_count++] = note;
	pthread_mutex_unlock(&notes_lock);
}

const struct rw_setting_note *rw_settings_note_at(unsigned index)
{
	const struct rw_setting_note *note;

	pthread_mutex_lock(&notes_lock);
	note = index < note_count ? &notes[index] : NULL;
	pthread_mutex_unlock(&notes_lock);
	return note;
}

double rw_retry_budget_seconds(void)
{
	return rw_timeout_seconds(rw_settings.timeout) * (rw_settings.retry_count + 1);
}

static void drop_range_of_another_family(void)
{
	int *family = &rw_settings.address_range.family;

	if (!*family || !rw_settings.address_family || *family == rw_settings.address_family)
		return;
	*family = AF_UNSPEC;
	rw_settings_note(RW_NOTE_DOUBTFUL, "NCCL_IB_ADDR_RANGE",
			 "NCCL_IB_ADDR_RANGE is ignored, as NCCL_IB_ADDR_FAMILY names the other "
			 "family. Unset one of them.");
}

void rw_settings_load(void)
{
	const char *hca = getenv("NCCL_IB_HCA");
	const struct rw_setting *setting;

	note_count = 0;
	rw_setting_forget_strings();
	for (size_t i = 0; (setting = rw_setting_at(i)); i++)
		rw_setting_parse(setting, getenv(setting->name));
	for (char **variable = environ; variable && *variable; variable++)
		rw_setting_check_name(*variable);

	drop_range_of_another_family();
	rw_settings.hca_tidied = hca && strpbrk(hca, " \t\r\n\"'\xef");
	if (rw_settings.grace_seconds < 0)
		rw_settings.grace_seconds =
			(int)RW_MAX(DEFAULT_GRACE_SECONDS, 2 * rw_retry_budget_seconds() + 1);
}
