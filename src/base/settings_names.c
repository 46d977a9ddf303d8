/* Finds variables that were meant for us but are misspelt. */
#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "base/settings_table.h"

#define NAME_BYTES 96

/* With a prefix that is not ours, only a name this close is taken for a slip. */
#define SLIP_DISTANCE 2

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool has_our_prefix(const char *name)
{
	return starts_with(name, "NCCL_IB_") || starts_with(name, "NCCL_SOCKET_") ||
	       starts_with(name, RW_OWN_PREFIX);
}

/* NCCL has other names that are near those of its buffers' sizes, and near any short one. */
static bool has_no_neighbours(const char *name)
{
	return has_our_prefix(name) || starts_with(name, "NCCL_NET_") ||
	       starts_with(name, "NCCL_TOPO_") || starts_with(name, "NCCL_DMABUF_");
}

/* Levenshtein's. b is shorter than NAME_BYTES. */
static unsigned edit_distance(const char *a, const char *b)
{
	unsigned length = (unsigned)strlen(b);
	unsigned row[NAME_BYTES];

	for (unsigned j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		unsigned diagonal = row[0]++;

		for (unsigned j = 1; j <= length; j++) {
			unsigned replaced = diagonal + (*a != b[j - 1]);

			diagonal = row[j];
			row[j] = RW_MIN(replaced, RW_MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

static const char *nearest_name(const char *name, unsigned *distance)
{
	const struct rw_setting *setting;
	const char *nearest = "";

	*distance = UINT_MAX;
	for (size_t i = 0; (setting = rw_setting_at(i)); i++) {
		unsigned edits = edit_distance(setting->name, name);

		if (edits < *distance) {
			*distance = edits;
			nearest = setting->name;
		}
	}
	return nearest;
}

static bool is_known(const char *name)
{
	const struct rw_setting *setting;

	for (size_t i = 0; (setting = rw_setting_at(i)); i++)
		if (!strcmp(setting->name, name))
			return true;
	return false;
}

/* In capitals, without what a line of nccl.conf may have carried into the name. */
static void normalise(const char *typed, char name[NAME_BYTES])
{
	size_t length = 0;

	if (starts_with(typed, "export "))
		typed += strlen("export ");
	for (; *typed; typed++)
		if (*typed > ' ' && *typed < 0x7f)
			name[length++] = (char)toupper(*typed);
	name[length] = '\0';
}

static const char *likely_cause(const char *typed)
{
	if (starts_with(typed, "\xef\xbb\xbf"))
		return " Its name starts with a byte-order mark: save the file without one.";
	if (starts_with(typed, "export "))
		return " Lines of nccl.conf are NAME=value, without \"export\".";
	if (strpbrk(typed, " \t"))
		return " Its name holds a blank: write NAME=value.";
	if (strpbrk(typed, "abcdefghijklmnopqrstuvwxyz"))
		return " Names are in capitals.";
	return "";
}

void rw_setting_check_name(const char *variable)
{
	char typed[NAME_BYTES] = "";
	char name[NAME_BYTES] = "";
	const char *nearest;
	unsigned distance;

	memcpy(typed, variable, RW_MIN(strcspn(variable, "="), sizeof(typed) - 1));
	normalise(typed, name);
	if ((!starts_with(name, "NCCL") && !starts_with(name, "RAILWEAVE_")) || is_known(typed))
		return;

	nearest = nearest_name(name, &distance);
	if (!has_our_prefix(name) && distance &&
	    !(has_no_neighbours(nearest) && distance <= SLIP_DISTANCE) &&
	    !(starts_with(nearest, RW_OWN_PREFIX) && !strcmp(nearest + strlen("NCCL_"), name)))
		return;
	rw_settings_note(RW_NOTE_UNKNOWN_NAME, typed,
			 "\"%s\" is not a setting and is ignored.%s The nearest name is %s.", typed,
			 likely_cause(typed), nearest);
}
