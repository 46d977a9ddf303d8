#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "cli/doctor/check.h"
#include "cli/nccl_conf.h"

static void list_variables(struct rw_check *check)
{
	json_t *list = json_array();

	for (char **entry = environ; *entry; entry++) {
		const char *value = strchr(*entry, '=');
		char name[128];

		if (!value || strncmp(*entry, "NCCL_", strlen("NCCL_")) != 0)
			continue;
		snprintf(name, sizeof(name), "%.*s", (int)(value - *entry), *entry);
		json_array_append_new(list, json_pack("{s:o, s:o, s:o}", "name", rw_json_text(name),
						      "value", rw_json_text(value + 1), "file",
						      rw_json_text(rw_nccl_conf_origin(name))));
		if (rw_nccl_conf_origin(name))
			rw_check_line(check, "%s  (from %s)", *entry, rw_nccl_conf_place(name));
		else
			rw_check_line(check, "%s", *entry);
	}
	if (!json_array_size(list))
		rw_check_line(check, "No NCCL_* variable is set.");
	rw_check_fact(check, "variables", list);
}

static void check_files(struct rw_check *check)
{
	const char *id, *text, *fix;
	json_t *flaw;
	size_t index;

	json_array_foreach(rw_nccl_conf_flaws(), index, flaw)
	{
		if (!json_unpack(flaw, "{s:s, s:s, s:s}", "id", &id, "text", &text, "fix", &fix))
			rw_check_find(check, RW_SEVERITY_WARNING, id, fix, "%s", text);
	}
}

unsigned rw_check_setting_notes(struct rw_check *check, unsigned first)
{
	static const char *const ids[] = {
		[RW_NOTE_BAD_VALUE] = "setting-bad-value",
		[RW_NOTE_UNKNOWN_NAME] = "setting-unknown",
		[RW_NOTE_NOT_NEEDED] = "setting-not-needed",
		[RW_NOTE_DOUBTFUL] = "setting-doubtful",
	};
	const struct rw_setting_note *note;
	char fix[512];

	for (; (note = rw_settings_note_at(first)); first++) {
		bool harmless = note->kind == RW_NOTE_NOT_NEEDED;

		snprintf(fix, sizeof(fix), "%s %s in %s.",
			 harmless ? "Unless other jobs need it, remove" : "Correct or remove",
			 note->name, rw_nccl_conf_place(note->name));
		rw_check_find(check, harmless ? RW_SEVERITY_NOTE : RW_SEVERITY_WARNING,
			      ids[note->kind], fix, "%s", note->text);
	}
	return first;
}

static void doubt(struct rw_check *check, const char *variable, const char *effect)
{
	char fix[512];

	snprintf(fix, sizeof(fix), "Unless that is meant, remove %s from %s.", variable,
		 rw_nccl_conf_place(variable));
	rw_check_find(check, RW_SEVERITY_WARNING, "setting-doubtful", fix, "%s=%s %s.", variable,
		      getenv(variable), effect);
}

/* Valid values that were often left behind by someone hunting a fault. */
static void doubt_leftovers(struct rw_check *check)
{
	if (rw_settings.flush_disable)
		doubt(check, "NCCL_GDR_FLUSH_DISABLE",
		      "lets a GPU that needs the flush read data before it has landed");
	if (!rw_settings.recovery)
		doubt(check, "NCCL_RAILWEAVE_RECOVERY", "ends the job at the first link failure");
}

void rw_check_settings(struct rw_check *check)
{
	list_variables(check);
	check_files(check);
	rw_settings_load();
	rw_check_interface(check);
	rw_check_setting_notes(check, 0);
	doubt_leftovers(check);
}
