/* Which NCCL a job would get, and what its release is known for. */
#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/doctor/check.h"
#include "cli/elf_symbol.h"
#include "cli/net.h"
#include "dl/nccl.h"

#define LIBRARY "libnccl.so.2"
#define OPEN_FLAGS (RTLD_NOW | RTLD_LOCAL)

static const struct trap {
	int first, last; /* releases */
	const char *id, *text, *fix;
} traps[] = {
	{ 21300, 22399, "nccl-cannot-fuse",
	  "cannot fuse ports, so Railweave fuses those of one card itself and "
	  "NCCL_NET_MERGE_LEVEL does nothing",
	  "To fuse other ports, use NCCL 2.24 or later." },
	{ 22807, 22906, "nccl-loses-gin",
	  "has no GIN and no RMA between hosts while a network plugin is loaded; collectives and "
	  "send/recv need neither",
	  "If the job uses NCCL's device API or put and signal, use NCCL 2.29.7 or later." },
	{ 22907, INT_MAX, "nccl-gin-bypasses",
	  "runs GIN and RMA on its own verbs code, so that traffic gets no failover and is not "
	  "counted; collectives and send/recv use neither",
	  "Nothing, unless the job uses NCCL's device API or put and signal." },
	{ 23300, INT_MAX, "nccl-untested",
	  "is newer than every release that this Railweave has met",
	  "Run railweave bench nccl, and look for a later Railweave." },
};

/* Up to 2.8 the major number counted thousands. */
static int normalise(int code)
{
	return code < 10000 ? code / 1000 * 10000 + code % 1000 : code;
}

static void *open_given(const char *path)
{
	char inside[PATH_MAX];
	struct stat status;

	if (stat(path, &status) || !S_ISDIR(status.st_mode))
		return dlopen(path, OPEN_FLAGS);
	snprintf(inside, sizeof(inside), "%s/" LIBRARY, path);
	return dlopen(inside, OPEN_FLAGS);
}

static void *open_wheel_in(const char *variable)
{
	const char *prefix = getenv(variable);
	char pattern[PATH_MAX];
	void *library = NULL;
	glob_t found;

	if (!prefix)
		return NULL;
	snprintf(pattern, sizeof(pattern), "%s/lib/python3*/site-packages/nvidia/nccl/lib/" LIBRARY,
		 prefix);
	if (!glob(pattern, 0, NULL, &found)) {
		library = dlopen(found.gl_pathv[0], OPEN_FLAGS);
		globfree(&found);
	}
	return library;
}

/* PyTorch loads the copy in its own environment, whatever else is installed. */
static void *find_library(void)
{
	void *library = open_wheel_in("VIRTUAL_ENV");

	if (!library)
		library = open_wheel_in("CONDA_PREFIX");
	return library ? library : dlopen(LIBRARY, OPEN_FLAGS);
}

static void report_missing(struct rw_check *check)
{
	static const char fix[] = "Name the job's " LIBRARY " with --nccl PATH.";
	struct rw_why why;

	rw_explain(&why, 0, "Cannot load NCCL (%s).", dlerror());
	if (check->options->nccl) {
		rw_check_find(check, RW_SEVERITY_PROBLEM, "nccl-unusable", fix, "%s", why.text);
		return;
	}
	rw_explain(&why, 0, "%s %s", why.text, fix);
	rw_check_skip(check, why.text);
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
	void *library = check->options->nccl ? open_given(check->options->nccl) : find_library();
	int (*get_version)(int *version), version = 0;

	if (!library) {
		report_missing(check);
		return;
	}
	rw_check_fact(check, "path", rw_json_text(rw_elf_path(library)));
	get_version = (int (*)(int *))dlsym(library, "ncclGetVersion");
	if (get_version && !get_version(&version) && version > 0)
		check_release(check, rw_elf_path(library), normalise(version));
	else
		rw_check_find(check, RW_SEVERITY_PROBLEM, "nccl-unusable",
			      "Use NCCL 2.13 or later, and name it with --nccl PATH.",
			      "%s gives no version: it is older than NCCL 2.3, broken or not NCCL.",
			      rw_elf_path(library));
}
