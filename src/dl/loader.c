#include "dl/loader.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#define OPEN_FLAGS (RTLD_NOW | RTLD_LOCAL)

static int bind_symbols(struct rw_library *library, void *handle, const char *file,
			struct rw_why *why)
{
	for (size_t i = 0; i < library->symbol_count; i++) {
		const struct rw_symbol *symbol = &library->symbols[i];
		void *function = symbol->version ? dlvsym(handle, symbol->name, symbol->version)
						 : dlsym(handle, symbol->name);

		if (!function && !symbol->optional) {
			memset(library->table, 0, library->table_size);
			return rw_explain(why, -ENOSYS,
					  "%s lacks %s%s%s, so it is too old or another library. "
					  "Check LD_LIBRARY_PATH. %s",
					  file, symbol->name, symbol->version ? "@" : "",
					  symbol->version ? symbol->version : "", library->remedy);
		}
		memcpy((char *)library->table + symbol->offset, &function, sizeof(function));
	}
	library->bound = true;
	return 0;
}

/* Explains the failure of the first file, which is the one to install. */
static int open_and_bind(struct rw_library *library, const char *const *files, int flags,
			 struct rw_why *why)
{
	for (const char *const *file = files; *file; file++) {
		void *handle = dlopen(*file, flags);
		const char *cause;

		if (handle)
			return bind_symbols(library, handle, *file, why);
		cause = dlerror();
		if (file == files)
			rw_why_write(why, "Cannot load %s (%s). %s", *file,
				     cause ? cause : "not in this process", library->remedy);
	}
	return -ENOENT;
}

static int load_locked(struct rw_library *library, const char *path, bool may_open,
		       struct rw_why *why)
{
	const char *const named[] = { path, NULL };
	const char *const *files = path ? named : library->files;
	int err;

	if (library->withheld)
		return rw_explain(why, -ENOENT, "Cannot load %s. %s", files[0], library->remedy);
	if (library->bound)
		return 0;
	err = open_and_bind(library, files, OPEN_FLAGS | RTLD_NOLOAD, why);
	if (err == -ENOENT && may_open)
		err = open_and_bind(library, files, OPEN_FLAGS, why);
	return err;
}

static int load(struct rw_library *library, const char *path, bool may_open, struct rw_why *why)
{
	int err;

	pthread_mutex_lock(&library->lock);
	err = load_locked(library, path, may_open, why);
	pthread_mutex_unlock(&library->lock);
	return err;
}

int rw_library_load(struct rw_library *library, const char *path, struct rw_why *why)
{
	return load(library, path, true, why);
}

int rw_library_attach(struct rw_library *library, struct rw_why *why)
{
	return load(library, NULL, false, why);
}

bool rw_library_bound(struct rw_library *library)
{
	bool bound;

	pthread_mutex_lock(&library->lock);
	bound = library->bound;
	pthread_mutex_unlock(&library->lock);
	return bound;
}

void rw_library_forget(struct rw_library *library)
{
	if (!library->replaced)
		rw_library_restore(library);
}

void rw_library_replace(struct rw_library *library, const void *table)
{
	rw_library_restore(library);
	if (table)
		memcpy(library->table, table, library->table_size);
	library->replaced = true;
	library->bound = table != NULL;
	library->withheld = table == NULL;
}

void rw_library_restore(struct rw_library *library)
{
	memset(library->table, 0, library->table_size);
	library->bound = false;
	library->replaced = false;
	library->withheld = false;
}
