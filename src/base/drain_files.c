#include "base/drain_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "drain.1."

struct listing {
	int (*visit)(const struct rw_drain *drain, void *argument, struct rw_why *why);
	void *argument;
	char boot_id[RW_BOOT_ID_BYTES]; /* read when it is first needed */
};

static bool skip(const char **text, const char *start)
{
	if (strncmp(*text, start, strlen(start)) != 0)
		return false;
	*text += strlen(start);
	return true;
}

static int visit_entry(const struct rw_folder_entry *entry, void *argument, struct rw_why *why)
{
	struct listing *listing = argument;
	char path[PATH_MAX];
	struct rw_drain drain = { entry->name, path, entry->owner };

	if (!skip(&drain.port, PREFIX))
		return 0;
	if (!listing->boot_id[0]) {
		int err = rw_boot_id(listing->boot_id, why);

		if (err) {
			listing->boot_id[0] = '\0';
			return err;
		}
	}
	if (!skip(&drain.port, listing->boot_id) || !skip(&drain.port, ".") ||
	    strlen(drain.port) >= RW_DRAIN_PORT_BYTES)
		return 0;
	snprintf(path, sizeof(path), "%s/%s", entry->folder, entry->name);
	return listing->visit(&drain, listing->argument, why);
}

int rw_drain_files_list(const char *named, enum rw_whose whose,
			int (*visit)(const struct rw_drain *drain, void *argument,
				     struct rw_why *why),
			void *argument, struct rw_why *why)
{
	struct listing listing = { visit, argument, "" };

	return rw_folders_list(named, whose, visit_entry, &listing, why);
}

int rw_drain_file_add(const char *named, const char *port, struct rw_why *why)
{
	char boot_id[RW_BOOT_ID_BYTES], path[PATH_MAX];
	int err = rw_boot_id(boot_id, why), fd;

	if (!err)
		err = rw_folder_make(named, path, why);
	if (err)
		return err;
	rw_append(path, sizeof(path), "/" PREFIX "%s.%s", boot_id, port);
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
	if (fd >= 0 ? !close(fd) : errno == EEXIST)
		return 0;
	err = -errno;
	return rw_explain(why, err,
			  "cannot make %s: %s. NCCL_RAILWEAVE_DIR can name another folder.", path,
			  rw_errno_text(err));
}
