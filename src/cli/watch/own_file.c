#include "cli/watch/own_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"

int rw_own_file(const char *kind, const char *suffix, char path[PATH_MAX], struct rw_why *why)
{
	const int err = rw_folder_make_lasting(rw_settings.dir, path, why);
	char *name;

	if (err)
		return err;
	name = path + strlen(path) + 1;
	rw_append(path, PATH_MAX, "/%s.%s.%s", kind, rw_host_name(), suffix);
	while ((name = strchr(name, '/')))
		*name = '_';
	return 0;
}

/* Takes over the descriptor. */
static int write_draft(int fd, mode_t mode, int (*print)(FILE *out, const void *argument),
		       const void *argument)
{
	FILE *out = fdopen(fd, "w");
	int err;

	if (!out) {
		close(fd);
		return -ENOMEM;
	}
	err = print(out, argument);
	if (!err && (fflush(out) || ferror(out) || fchmod(fd, mode)))
		err = -errno;
	return fclose(out) && !err ? -errno : err;
}

/* The draft's name has another end, so node_exporter, which reads *.prom, never sees it. */
int rw_replace_file(const char *path, mode_t mode, int (*print)(FILE *out, const void *argument),
		    const void *argument)
{
	char draft[PATH_MAX + 8];
	int fd, err;

	snprintf(draft, sizeof(draft), "%s.XXXXXX", path);
	fd = mkstemp(draft);
	if (fd < 0)
		return -errno;
	err = write_draft(fd, mode, print, argument);
	if (!err && rename(draft, path))
		err = -errno;
	if (err)
		unlink(draft);
	return err;
}
