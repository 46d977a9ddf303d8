/* The files that top and stats write. */
#ifndef RW_CLI_WATCH_OWN_FILE_H
#define RW_CLI_WATCH_OWN_FILE_H

#include <stdio.h>

#include "base/folder.h"

/*
 * The path of KIND.HOST.SUFFIX in the caller's own folder, which hosts may share. Makes the folder.
 * Returns 0, or a negative errno with why filled in.
 */
int rw_own_file(const char *kind, const char *suffix, char path[PATH_MAX], struct rw_why *why);

/* Replaces a file in one step with what print() writes, which returns 0 or a negative errno. */
int rw_replace_file(const char *path, mode_t mode, int (*print)(FILE *out, const void *argument),
		    const void *argument);

#endif
