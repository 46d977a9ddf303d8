#include "dl/search.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define LOADER_CACHE "/etc/ld.so.cache"

static bool is_file(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode);
}

/* The run paths, LD_LIBRARY_PATH and the system's folders. To be freed; NULL if unknown. */
static Dl_serinfo *read_folders(void)
{
	void *library = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD) ?: dlopen(NULL, RTLD_LAZY);
	Dl_serinfo size, *folders = NULL;

	if (!library)
		return NULL;
	if (!dlinfo(library, RTLD_DI_SERINFOSIZE, &size))
		folders = malloc(size.dls_size > sizeof(size) ? size.dls_size : sizeof(size));
	if (folders) {
		*folders = size;
		if (dlinfo(library, RTLD_DI_SERINFO, folders))
			folders->dls_cnt = 0;
	}
	dlclose(library);
	return folders;
}

static bool search_folders(const char *file, rw_search_visit visit, void *argument)
{
	Dl_serinfo *folders = read_folders();
	const Dl_serpath *entries = folders ? folders->dls_serpath : NULL;
	char path[PATH_MAX];
	bool done = false;

	for (unsigned i = 0; folders && i < folders->dls_cnt && !done; i++) {
		int length = snprintf(path, sizeof(path), "%s/%s", entries[i].dls_name, file);

		done = (size_t)length < sizeof(path) && is_file(path) && visit(path, argument);
	}
	free(folders);
	return done;
}

/* In each of its formats the cache holds every library's full path as a C string. */
bool rw_search_cache(const char *cache, const char *file, rw_search_visit visit, void *argument)
{
	FILE *stream = fopen(cache, "re");
	char *text = NULL;
	bool done = false;
	size_t room = 0;

	if (!stream)
		return false;
	while (!done && getdelim(&text, &room, '\0', stream) > 0)
		done = text[0] == '/' && !strcmp(strrchr(text, '/') + 1, file) && is_file(text) &&
		       visit(text, argument);
	free(text);
	fclose(stream);
	return done;
}

bool rw_search_libraries(const char *file, rw_search_visit visit, void *argument)
{
	return search_folders(file, visit, argument) ||
	       rw_search_cache(LOADER_CACHE, file, visit, argument);
}
