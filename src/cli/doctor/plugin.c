/* Looks for a network plugin as this release of NCCL would, in this environment. */
#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cli/doctor/check.h"
#include "cli/elf_symbol.h"
#include "cli/locate.h"
#include "cli/net.h"
#include "cli/text.h"

#define OUR_NAME "Railweave"
#define DEFAULT_FILE "libnccl-net.so"

/* The first releases in which NCCL_NET_PLUGIN may be these. */
#define TAKES_FILE_NAMES 22100
#define TAKES_LISTS 22700
#define TAKES_NONE 22800

#define FORGETS_NAME_FIRST 22800
#define FORGETS_NAME_LAST 22999

struct found {
	const char *path; /* NULL: nothing would load */
	const char *name;
	struct rw_why why;
};

static bool try_file(const char *file, int release, struct found *found)
{
	void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
	char symbol[32];

	if (!library) {
		rw_explain(&found->why, 0, "%s", dlerror());
		return false;
	}
	for (int abi = rw_net_abi_of_nccl(release); abi >= NCCL_ABI_OLDEST; abi--) {
		const struct nccl_net_v6 *table; /* every version starts with the name */

		snprintf(symbol, sizeof(symbol), "ncclNetPlugin_v%d", abi);
		table = dlsym(library, symbol);
		if (table) {
			found->path = rw_elf_path(library);
			found->name = table->name ? table->name : "";
			return true;
		}
	}
	rw_explain(&found->why, 0, "%s has no interface that this NCCL knows", file);
	return false;
}

static bool try_entry(const char *entry, int release, struct found *found)
{
	char file[PATH_MAX];

	if (release >= TAKES_FILE_NAMES) {
		if (try_file(entry, release, found))
			return true;
		if (strchr(entry, '/') || strstr(entry, ".so"))
			return false;
	}
	snprintf(file, sizeof(file), "libnccl-net-%s.so", entry);
	return try_file(file, release, found);
}

/* NCCL passes over a plugin that NCCL_NET does not name. */
static void search_list(const char *setting, int release, struct found *found)
{
	const char *wanted = getenv("NCCL_NET");
	char entries[4096], *rest = entries;

	snprintf(entries, sizeof(entries), "%s", setting);
	for (const char *entry; (entry = strsep(&rest, ","));) {
		if (*entry && try_entry(entry, release, found) &&
		    (!wanted || !strcasecmp(wanted, found->name)))
			return;
	}
}

static void search(const char *setting, int release, struct found *found)
{
	if (!setting)
		try_file(DEFAULT_FILE, release, found);
	else if (release >= TAKES_NONE && !strcasecmp(setting, "none"))
		rw_explain(&found->why, 0, "that value means no plugin");
	else if (release >= TAKES_LISTS)
		search_list(setting, release, found);
	else
		try_entry(setting, release, found);
}

static bool is_ours(const struct found *found)
{
	return found->path && !strcmp(found->name, OUR_NAME);
}

static void suggest_exports(int release, struct rw_why *fix)
{
	struct found by_name = { 0 };
	char *own = rw_locate_plugin_folder(), word[RW_SHELL_WORD_BYTES];

	rw_explain(fix, 0,
		   "Start the job, and doctor, with 'railweave run -- COMMAND', or else "
		   "export NCCL_NET_PLUGIN=railweave NCCL_NET=" OUR_NAME);
	if (try_file(RW_PLUGIN_FILE, release, &by_name))
		return;
	if (own) /* an empty entry would stand for the current directory */
		rw_explain_more(fix, " LD_LIBRARY_PATH=%s%s", rw_shell_word(own, word),
				*(getenv("LD_LIBRARY_PATH") ?: "") ? ":$LD_LIBRARY_PATH" : "");
	else
		rw_explain(fix, 0, "Install " RW_PLUGIN_FILE ". %s", fix->text);
}

static void report_not_loaded(struct rw_check *check, const char *setting, int release,
			      const struct found *found)
{
	const char *outcome = getenv("NCCL_NET") ? "" : ", and will quietly use its own transport";
	const char *syntax = "";
	struct rw_why fix;

	if (setting && release < TAKES_FILE_NAMES && strpbrk(setting, "/."))
		syntax = " Before 2.21 NCCL takes only a suffix there, not a file.";
	else if (setting && release < TAKES_LISTS && strchr(setting, ','))
		syntax = " Before 2.27 NCCL takes no list there.";

	suggest_exports(release, &fix);
	if (found->path)
		rw_check_find(check, RW_SEVERITY_PROBLEM, "plugin-other", fix.text,
			      "NCCL will load %s from %s, not " OUR_NAME ".", found->name,
			      found->path);
	else if (setting)
		rw_check_find(check, RW_SEVERITY_PROBLEM, "plugin-not-found", fix.text,
			      "With NCCL_NET_PLUGIN=%s NCCL will load no plugin (%s)%s.%s", setting,
			      found->why.text, outcome, syntax);
	else
		rw_check_find(check, RW_SEVERITY_PROBLEM, "plugin-not-selected", fix.text,
			      "NCCL_NET_PLUGIN is not set, so NCCL will load no plugin%s.",
			      outcome);
}

static bool check_network_name(struct rw_check *check)
{
	static const char fix[] = "export NCCL_NET=" OUR_NAME;
	const char *wanted = getenv("NCCL_NET");

	if (!wanted) {
		rw_check_find(check, RW_SEVERITY_WARNING, "silent-fallback", fix,
			      "On a host where " OUR_NAME
			      " cannot start, NCCL will quietly fall back "
			      "to its own transport or to sockets.");
	} else if (strcasecmp(wanted, OUR_NAME) != 0) {
		rw_check_find(check, RW_SEVERITY_PROBLEM, "other-network", fix,
			      "NCCL_NET=%s makes NCCL pass " OUR_NAME " over.", wanted);
		return false;
	}
	return true;
}

static void check_second_communicator(struct rw_check *check, int release)
{
	const char *references = getenv("NCCL_NET_PLUGIN_REF_COUNT");
	struct found by_default = { 0 };

	if (release < FORGETS_NAME_FIRST || release > FORGETS_NAME_LAST ||
	    (references && strtol(references, NULL, 0) > 0))
		return;
	search(NULL, release, &by_default);
	if (!is_ours(&by_default))
		rw_check_find(
			check, RW_SEVERITY_WARNING, "nccl-forgets-plugin",
			"export NCCL_NET_PLUGIN_REF_COUNT=1",
			"NCCL 2.28 and 2.29 forget NCCL_NET_PLUGIN once the last communicator "
			"is destroyed, so a later one will not get " OUR_NAME ".");
}

void rw_check_plugin(struct rw_check *check)
{
	const int release = rw_check_nccl_release(check);
	const char *setting = getenv("NCCL_NET_PLUGIN");
	struct found found = { .why = { "the list is empty" } };
	bool used = false;

	if (!rw_net_abi_of_nccl(release)) {
		rw_check_skip(check, "This NCCL is too old for any of Railweave's interfaces.");
		return;
	}
	search(setting, release, &found);
	if (is_ours(&found)) {
		rw_check_line(check, "NCCL will load %s", found.path);
		used = check_network_name(check);
		check_second_communicator(check, release);
	} else {
		report_not_loaded(check, setting, release, &found);
	}
	rw_check_fact(check, "path", rw_json_text(found.path));
	rw_check_fact(check, "name", rw_json_text(found.name));
	rw_check_fact(check, "railweave_selected", json_boolean(used));
}
