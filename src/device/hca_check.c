/* Holds NCCL_IB_HCA against the devices that exist. */
#include <string.h>
#include <strings.h>

#include "base/name_list.h"
#include "base/settings.h"
#include "device/internal.h"
#include "dl/verbs.h"

struct matches {
	bool whole;             /* a device has just this name */
	const char *other_case; /* a device that would match but for letter case */
	char longer[400];       /* devices that only start with it, and that no entry names */
	unsigned count;
};

static bool named_in_full(const struct rw_name_list *list, const char *name)
{
	for (unsigned i = 0; i < list->count; i++)
		if (!strcmp(list->entries[i].name, name))
			return true;
	return false;
}

static void match(const struct rw_name_list *list, const char *entry, struct ibv_device **devices,
		  struct matches *matches)
{
	size_t compared = strlen(entry) + list->exact;

	for (; *devices; devices++) {
		const char *name = rw_verbs.get_device_name(*devices);

		if (strncmp(name, entry, compared) != 0) {
			if (!strncasecmp(name, entry, compared))
				matches->other_case = name;
			continue;
		}
		matches->count++;
		if (!strcmp(name, entry))
			matches->whole = true;
		else if (!named_in_full(list, name))
			rw_append(matches->longer, sizeof(matches->longer), "%s%s",
				  matches->longer[0] ? ", " : "", name);
	}
}

void rw_check_hca_list(const struct rw_name_list *list, struct ibv_device **devices)
{
	char absent[400] = "";

	for (unsigned i = 0; i < list->count; i++) {
		const char *entry = list->entries[i].name;
		struct matches matches = { .whole = false };

		match(list, entry, devices, &matches);
		if (matches.whole && matches.longer[0])
			rw_settings_note(RW_NOTE_DOUBTFUL, "NCCL_IB_HCA",
					 "NCCL_IB_HCA: %s is a prefix, so it also %s %s. For exact "
					 "names write NCCL_IB_HCA=%s=%.200s",
					 entry, list->inverted ? "excludes" : "selects",
					 matches.longer, list->inverted ? "^" : "",
					 rw_settings.hca + list->inverted);
		else if (!matches.count && matches.other_case)
			rw_settings_note(
				RW_NOTE_DOUBTFUL, "NCCL_IB_HCA",
				"NCCL_IB_HCA: %s does not match %s, as letter case counts.", entry,
				matches.other_case);
		else if (!matches.count && !list->inverted)
			rw_append(absent, sizeof(absent), "%s%s", absent[0] ? ", " : "", entry);
	}
	if (absent[0])
		rw_settings_note(
			RW_NOTE_DOUBTFUL, "NCCL_IB_HCA",
			"NCCL_IB_HCA names %s, which this host lacks. ibv_devices lists its "
			"devices.",
			absent);
}
