/* Which NCCL a job would get, and what its release is known for. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

#include "cli/doctor/check.h"
#include "cli/doctor/python.h"
#include "cli/elf_symbol.h"
#include "cli/job_nccl.h"
#include "cli/net.h"
#include "dl/nccl.h"
#include "dl/nccl_release.h"

#define ANY_RECENT_RELEASE 23000

/* docs/compatibility.md lists these. Those that a setting cures are in plugin.c. */
static const struct trap {
	int first, last; /* releases */
	const char *id, *text, *fix;
} traps[] = {
	{ 21300, 21599, "nccl-destroy-drops-sends",
	  "can drop the last sends of a finished kernel in ncclCommDestroy, on any network",
	  "Put a barrier before ncclCommDestroy, or use NCCL 2.16 or later." },
	{ 21300, 22099, "nccl-plugin-by-name", "takes no path or file name in NCCL_NET_PLUGIN",
	  "Keep to NCCL_NET_PLUGIN=railweave, which works in every release." },
	{ 21300, 22399, "nccl-cannot-fuse",
	  "cannot fuse ports, so Railweave fuses those of one card itself and "
	  "NCCL_NET_MERGE_LEVEL does nothing",
	  "To fuse other ports, use NCCL 2.24 or later." },
	{ 22300, 22599, "nccl-abort-hangs",
	  "can wait for ever in ncclCommAbort for open operations, on any network",
	  "If jobs abort and carry on, use NCCL 2.28 or later." },
	{ 22600, 22799, "nccl-drops-errors",
	  "drops a plugin's data-path error, so a job whose connection has failed for good hangs",
	  "Use NCCL 2.28 or later. Until then, keep the framework's timeout on, and look for the "
	  "cause of a hang with railweave events." },
	{ 22807, 22906, "nccl-loses-gin",
	  "has no GIN and no RMA between hosts while a network plugin is loaded; collectives and "
	  "send/recv need neither",
	  "If the job uses NCCL's device API or put and signal, use NCCL 2.29.7 or later." },
	{ 22907, INT_MAX, "nccl-gin-bypasses",
	  "runs GIN and RMA on its own verbs code, so that traffic gets no failover and is not "
	  "counted, and a put on a dead port hangs with no error; collectives and send/recv use "
	  "neither",
	  "Nothing, unless the job uses NCCL's device API or put and signal. Then keep the "
	  "framework's timeout on." },
	{ 23300, INT_MAX, "nccl-untested",
	  "is newer than every release that this Railweave has met",
	  "Run railweave bench nccl, and look for a later Railweave." },
};

/* NULL, after saying why. */
static void *open_library(struct rw_check *check)
{
	static const char fix[] = "Name the job's " RW_NCCL_LIBRARY " with --nccl PATH.";
	const char *given = check->options->nccl;
	struct rw_why doubt, why;
	void *library = rw_job_nccl_open(given, check->options->timeout / 4, &doubt);

	if (!library)
		rw_why_write(&why, "Cannot load NCCL (%s).", dlerror());
	if (*doubt.text)
		rw_check_line(check, "Python's copy is not known. %s", doubt.text);
	if (library)
		return library;
	if (given) {
		rw_check_find(check, RW_SEVERITY_PROBLEM, "nccl-unusable", fix, "%s", why.text);
	} else {
		rw_explain_more(&why, " %s", fix);
		rw_check_skip(check, why.text);
	}
	return NULL;
}

static void check_release(struct rw_check *check, const char *path, int version)
{
	const int abi = rw_net_abi_of_nccl(version);
	struct rw_why why;
	char release[48];

	snprintf(release, sizeof(release), "%d.%d.%d", version / 10000, version / 100 % 100,
		 version % 100);
	rw_check_fact(check, "release", json_string(release));
	rw_check_fact(check, "release_code", json_integer(version));
	rw_check_fact(check, "abi", abi ? json_integer(abi) : json_null());
	rw_check_line(check, "Release %s, from %s", release, path);
	if (!abi) {
		rw_check_find(check, RW_SEVERITY_PROBLEM, "nccl-too-old", "Use NCCL 2.13 or later.",
			      "NCCL %s knows no plugin interface that Railweave has.", release);
		return;
	}
	rw_check_line(check, "It will pick plugin interface v%d.", abi);
	if (rw_library_load(&rw_nccl_library, path, &why))
		rw_check_find(check, RW_SEVERITY_PROBLEM, "nccl-unusable", "Install NCCL again.",
			      "%s", why.text);
	for (const struct trap *trap = traps; trap < traps + RW_ARRAY_SIZE(traps); trap++) {
		if (version >= trap->first && version <= trap->last)
			rw_check_find(check, RW_SEVERITY_NOTE, trap->id, trap->fix, "NCCL %s %s.",
				      release, trap->text);
	}
}

/* The version is read ahead of the table, which an old release cannot fill. */
void rw_check_nccl(struct rw_check *check)
{
	void *library = open_library(check);
	const int release = rw_job_nccl_release(library);

	if (!library)
		return;
	rw_check_fact(check, "path", rw_json_text(rw_elf_path(library)));
	if (release != RW_UNKNOWN_RELEASE)
		check_release(check, rw_elf_path(library), release);
	else
		rw_check_find(check, RW_SEVERITY_PROBLEM, "nccl-unusable",
			      "Use NCCL 2.13 or later, and name it with --nccl PATH.",
			      "%s gives no version: it is older than NCCL 2.3, broken or not NCCL.",
			      rw_elf_path(library));
}

int rw_check_nccl_release(const struct rw_check *check)
{
	const json_t *code = rw_check_recall(check, "nccl", "release_code");

	return code ? (int)json_integer_value(code) : ANY_RECENT_RELEASE;
}
