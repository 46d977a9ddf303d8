/* Holds NCCL_IB_HCA against the ports that are used and those that were left out. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/name_list.h"
#include "base/settings.h"
#include "device/internal.h"

#define doubt(...) rw_settings_note(RW_NOTE_DOUBTFUL, "NCCL_IB_HCA", __VA_ARGS__)

struct matches {
	bool nic;                            /* some device matches the name */
	bool whole;                          /* one has just this name */
	bool port;                           /* and the port number, if that is known */
	bool used;                           /* such a port is */
	const struct rw_left_out *unusable;  /* such a port, which has no warning of its own */
	char other_case[RW_PORT_NAME_BYTES]; /* a device that would match but for letter case */
	char longer[400]; /* devices that only start with it, and that no entry names */
};

static bool named_in_full(const struct rw_name_list *list, const char *name)
{
	for (unsigned i = 0; i < list->count; i++)
		if (!strcmp(list->entries[i].name, name))
			return true;
	return false;
}

static void add_name(char *list, size_t size, const char *name)
{
	size_t length = strlen(name);

	for (const char *at = list; (at = strstr(at, name)); at++)
		if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ','))
			return;
	rw_append(list, size, "%s%s", list[0] ? ", " : "", name);
}

/* number 0 stands for all of a NIC's ports. */
static bool match(const struct rw_name_list *list, const struct rw_name_entry *entry,
		  const char *name, long number, struct matches *matches)
{
	size_t compared = strlen(entry->name) + list->exact;

	if (strncmp(name, entry->name, compared) != 0) {
		if (!strncasecmp(name, entry->name, compared))
			snprintf(matches->other_case, sizeof(matches->other_case), "%s", name);
		return false;
	}
	matches->nic = true;
	if (!strcmp(name, entry->name))
		matches->whole = true;
	else if (!named_in_full(list, name))
		add_name(matches->longer, sizeof(matches->longer), name);
	if (number && entry->port != RW_ANY_PORT && entry->port != number)
		return false;
	matches->port = true;
	return true;
}

/* One list often serves every pod, so another pod's NIC is no surprise. */
static bool is_unexpected(enum rw_left_out_kind kind)
{
	return kind == RW_LEFT_OUT_DOWN || kind == RW_LEFT_OUT_NOT_ACTIVE ||
	       kind == RW_LEFT_OUT_TRANSPORT || kind == RW_LEFT_OUT_SWITCH_MANAGEMENT;
}

static void match_all(const struct rw_name_list *list, const struct rw_name_entry *entry,
		      struct matches *matches)
{
	const struct rw_left_out *left;
	const struct rw_port *port;

	for (unsigned i = 0; (port = rw_port_at(i)); i++)
		matches->used |= match(list, entry, port->nic->name, port->number, matches);
	for (unsigned i = 0; (left = rw_left_out_at(i)); i++) {
		const char *colon = strchrnul(left->name, ':');
		char name[RW_PORT_NAME_BYTES];

		snprintf(name, sizeof(name), "%.*s", (int)(colon - left->name), left->name);
		if (match(list, entry, name, *colon ? strtol(colon + 1, NULL, 10) : 0, matches) &&
		    !matches->unusable && is_unexpected(left->kind))
			matches->unusable = left;
	}
}

static bool doubt_interface(const char *name)
{
	char path[128];
	const struct dirent *entry;
	DIR *nics;

	snprintf(path, sizeof(path), "/sys/class/net/%s/device/infiniband", name);
	nics = opendir(path);
	if (!nics)
		return false;
	while ((entry = readdir(nics)) && entry->d_name[0] == '.')
		continue;
	if (entry)
		doubt("NCCL_IB_HCA: %s is a network interface. Name its RDMA device, %s.", name,
		      entry->d_name);
	closedir(nics);
	return entry;
}

/* False if it matches no device, and nothing shows why. */
static bool check_entry(const struct rw_name_list *list, const struct rw_name_entry *entry)
{
	struct matches matches = { .whole = false };

	match_all(list, entry, &matches);
	if (matches.whole && matches.longer[0])
		doubt("NCCL_IB_HCA: %s is a prefix, so it also %s %s. For exact names write "
		      "NCCL_IB_HCA=%s=%.200s",
		      entry->name, list->inverted ? "excludes" : "selects", matches.longer,
		      list->inverted ? "^" : "", rw_settings.hca + list->inverted);
	else if (!matches.port && rw_left_out_is_incomplete())
		return true;
	else if (!matches.nic && matches.other_case[0])
		doubt("NCCL_IB_HCA: %s does not match %s, as letter case counts.", entry->name,
		      matches.other_case);
	else if (!matches.nic)
		return doubt_interface(entry->name);
	else if (!matches.port)
		doubt("NCCL_IB_HCA: %s has no port %d. Ports count from 1, on each device.",
		      entry->name, entry->port);
	else if (!list->inverted && !matches.used && matches.unusable && rw_port_count())
		doubt("NCCL_IB_HCA: %s gives no port, as %s %s.", entry->name,
		      matches.unusable->name, matches.unusable->reason);
	return true;
}

void rw_check_hca_list(const struct rw_name_list *list)
{
	unsigned absent_count = 0;
	char absent[400] = "";

	for (unsigned i = 0; i < list->count; i++) {
		if (!check_entry(list, &list->entries[i])) {
			add_name(absent, sizeof(absent), list->entries[i].name);
			absent_count++;
		}
	}
	if (absent_count && (!list->inverted || absent_count == list->count))
		doubt("NCCL_IB_HCA names %s, which this host lacks%s. ibv_devices lists its "
		      "devices.",
		      absent, list->inverted ? ", so it excludes nothing" : "");
}
