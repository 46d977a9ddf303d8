#include "cli/job_variables.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cli/locate.h"
#include "cli/nccl_conf.h"
#include "cli/output.h"

#define PLUGIN "NCCL_NET_PLUGIN"
#define COLLNET_PLUGIN "NCCL_RAILWEAVE_COLLNET_PLUGIN"
#define REF_COUNT "NCCL_NET_PLUGIN_REF_COUNT"
#define LONGEST_ENTRY 254 /* of NCCL_NET_PLUGIN, from NCCL 2.27 */

/* NULL if it is unset or empty. */
static const char *chosen(const char *name)
{
	const char *value = getenv(name);

	return value && *value ? value : NULL;
}

static long chosen_number(const char *name)
{
	return strtol(chosen(name) ?: "0", NULL, 0);
}

static struct rw_job_variable *add(struct rw_job_variables *job, const char *name,
				   const char *value)
{
	struct rw_job_variable *variable = &job->list[job->count++];

	*variable = (struct rw_job_variable){ .name = name };
	snprintf(variable->value, sizeof(variable->value), "%s", value);
	return variable;
}

/* Adds the variable. `agrees` says that the user's value, if there is one, means the same. */
static void insist(struct rw_job_variables *job, const char *name, const char *value, bool agrees,
		   bool for_conf)
{
	const char *theirs = chosen(name);

	add(job, name, value);
	if (!theirs || agrees)
		return;
	if (for_conf)
		rw_cli_error("warning: %s=%s in %s can win over these lines; remove it", name,
			     theirs, rw_nccl_conf_place(name));
	else
		rw_cli_error("%s=%s overrides %s=%s from %s", name, value, name, theirs,
			     rw_nccl_conf_place(name));
}

/* Adds the variable where the user's value would still win. */
static void offer(struct rw_job_variables *job, const char *name, const char *value, bool for_conf)
{
	if (for_conf || !chosen(name))
		add(job, name, value);
}

static bool names_this_copy(const char *setting, const char *plugin)
{
	char real[PATH_MAX];

	if (!strchr(setting, '/'))
		return !strcmp(setting, "railweave") || !strcmp(setting, RW_PLUGIN_FILE);
	return realpath(setting, real) && !strcmp(real, plugin);
}

/* SHARP came from one of the plugins that ours displaces, and still can. */
static void keep_sharp(struct rw_job_variables *job)
{
	char entries[PATH_MAX], others[PATH_MAX] = "", *rest = entries;

	if (chosen_number("NCCL_COLLNET_ENABLE") != 1 || chosen(COLLNET_PLUGIN))
		return;
	snprintf(entries, sizeof(entries), "%s", chosen(PLUGIN) ?: "");
	for (const char *entry; (entry = strsep(&rest, ","));) {
		if (*entry && strcasecmp(entry, "none") != 0 &&
		    !strstr(basename(entry), "railweave"))
			rw_append(others, sizeof(others), "%s%s", *others ? "," : "", entry);
	}
	if (*others)
		add(job, COLLNET_PLUGIN, others);
}

static bool can_be_named(const char *path, bool for_conf)
{
	/* The loader and NCCL split at these, or expand them, and neither has an escape. */
	const char *special = for_conf ? ",$" : ":;$";

	if (strpbrk(path, special) || strpbrk(path, "\r\n")) {
		rw_cli_error("%s cannot hold %s; move Railweave to a path with no line break and "
			     "none of the characters %s",
			     for_conf ? PLUGIN : "LD_LIBRARY_PATH", path, special);
		return false;
	}
	if (for_conf && strlen(path) > LONGEST_ENTRY) {
		rw_cli_error(PLUGIN " cannot hold %s, which has over %d bytes; move Railweave to a "
				    "shorter path",
			     path, LONGEST_ENTRY);
		return false;
	}
	return true;
}

static void choose(const char *plugin, const char *folder, bool for_conf,
		   struct rw_job_variables *job)
{
	/* Every release takes the name, but only 2.21 and later take a path. */
	insist(job, PLUGIN, for_conf ? plugin : "railweave",
	       names_this_copy(chosen(PLUGIN) ?: "", plugin), for_conf);
	keep_sharp(job);

	/* Otherwise NCCL quietly takes another network where ours cannot start. */
	insist(job, "NCCL_NET", "Railweave", !strcasecmp(chosen("NCCL_NET") ?: "", "Railweave"),
	       for_conf);

	/* Otherwise 2.28 and 2.29 forget the plugin with their last communicator. */
	insist(job, REF_COUNT, "1", chosen_number(REF_COUNT) > 0, for_conf);

	/* Otherwise 2.30 and later fail a communicator in which only some ranks asked for SHARP. */
	offer(job, "NCCL_IGNORE_COLLNET_MISMATCH", "1", for_conf);

	offer(job, "NCCL_DEBUG", "WARN", for_conf);
	if (!for_conf)
		add(job, "LD_LIBRARY_PATH", folder)->prepended = true;
}

bool rw_job_variables(bool for_conf, struct rw_job_variables *job)
{
	char *plugin = rw_locate_plugin(), *folder = rw_locate_plugin_folder();
	bool usable = false;

	job->count = 0;
	if (plugin && folder)
		usable = can_be_named(for_conf ? plugin : folder, for_conf);
	else
		rw_cli_error(RW_PLUGIN_FILE " is missing from this copy of Railweave; reinstall, "
					    "or move the whole installation together");
	if (usable)
		choose(plugin, folder, for_conf, job);
	free(plugin);
	free(folder);
	return usable;
}
