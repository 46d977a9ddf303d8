/* Stands between the plugin and dlopen(), to make libraries absent. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "field/field.h"

static const char *only_file;
static atomic_int refused;

void field_hide_libraries(const char *but)
{
	only_file = but;
}

int field_libraries_refused(void)
{
	return refused;
}

RW_EXPORT void *dlopen(const char *file, int flags)
{
	void *(*next)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
	char absent[256];

	if (!only_file || !file || strchr(file, '/') || !strcmp(file, only_file))
		return next(file, flags);
	refused++;
	snprintf(absent, sizeof(absent), "/nonexistent/%s", file);
	return next(absent, flags);
}
