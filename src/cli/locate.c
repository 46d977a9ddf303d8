#include "cli/locate.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PLUGIN_IN_BUILD "src/abi/.libs"
#define PLUGIN_INSTALLED RW_PRIVATEDIR "/plugin"

static char *resolve_under(const char *folder, const char *relative)
{
	char *joined, *found;

	if (asprintf(&joined, "%s/%s", folder, relative) < 0)
		return NULL;
	found = realpath(joined, NULL);
	free(joined);
	return found;
}

/* Takes the same way from the program's real folder as leads from RW_BINDIR to installed. */
static char *resolve_moved(char *program_folder, const char *installed)
{
	const char *bindir = RW_BINDIR;
	size_t shared = 0;

	for (size_t i = 0; bindir[i] && bindir[i] == installed[i]; i++) {
		if (bindir[i] == '/')
			shared = i;
	}
	for (const char *at = bindir + shared; *at; at++) {
		if (*at == '/')
			program_folder = dirname(program_folder);
	}
	return resolve_under(program_folder, installed + shared);
}

char *rw_locate(const char *in_build, const char *installed)
{
	char *program = realpath("/proc/self/exe", NULL);
	char *found = NULL;

	if (program) {
		char *folder = dirname(program);

		found = resolve_under(folder, in_build);
		if (!found)
			found = resolve_moved(folder, installed);
		free(program);
	}
	return found ? found : realpath(installed, NULL);
}

char *rw_locate_plugin_folder(void)
{
	return rw_locate(PLUGIN_IN_BUILD, PLUGIN_INSTALLED);
}

char *rw_locate_plugin(void)
{
	return rw_locate(PLUGIN_IN_BUILD "/" RW_PLUGIN_FILE, PLUGIN_INSTALLED "/" RW_PLUGIN_FILE);
}
