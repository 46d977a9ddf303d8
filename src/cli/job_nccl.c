#include "cli/job_nccl.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/doctor/python.h"
#include "dl/nccl_release.h"

#define OPEN_FLAGS (RTLD_NOW | RTLD_LOCAL)

static void *open_given(const char *path)
{
	char inside[PATH_MAX];
	struct stat status;

	if (stat(path, &status) || !S_ISDIR(status.st_mode))
		return dlopen(path, OPEN_FLAGS);
	snprintf(inside, sizeof(inside), "%s/" RW_NCCL_LIBRARY, path);
	return dlopen(inside, OPEN_FLAGS);
}

static bool find_wheel_in(const char *variable, char path[PATH_MAX])
{
	const char *prefix = getenv(variable);
	glob_t found;

	if (!prefix)
		return false;
	snprintf(path, PATH_MAX, "%s/lib/python3*/site-packages/nvidia/nccl/lib/" RW_NCCL_LIBRARY,
		 prefix);
	if (glob(path, 0, NULL, &found))
		return false;
	snprintf(path, PATH_MAX, "%s", found.gl_pathv[0]);
	globfree(&found);
	return true;
}

/* PyTorch loads the copy in its own environment, whatever else is installed. */
static bool find_wheel(uint64_t timeout, char path[PATH_MAX], struct rw_why *doubt)
{
	struct rw_why why;
	int err = rw_python_find_nccl(timeout, path, &why);

	if (err && err != -ENOENT)
		*doubt = why;
	return !err || find_wheel_in("VIRTUAL_ENV", path) || find_wheel_in("CONDA_PREFIX", path);
}

void *rw_job_nccl_open(const char *given, uint64_t timeout, struct rw_why *doubt)
{
	char wheel[PATH_MAX];
	void *library;

	*doubt->text = '\0';
	if (given)
		return open_given(given);
	library = dlopen(RW_NCCL_LIBRARY, OPEN_FLAGS | RTLD_NOLOAD);
	if (library) /* from LD_PRELOAD, which even a wheel gives way to */
		return library;
	return dlopen(find_wheel(timeout, wheel, doubt) ? wheel : RW_NCCL_LIBRARY, OPEN_FLAGS);
}

int rw_job_nccl_release(void *library)
{
	int code = rw_nccl_release_at(library ? dlsym(library, "ncclGetVersion") : NULL);

	if (code <= 0)
		return RW_UNKNOWN_RELEASE;
	/* Up to 2.8 the major number counted thousands. */
	return code < 10000 ? code / 1000 * 10000 + code % 1000 : code;
}
