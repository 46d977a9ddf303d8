/*
 * The drains of this host, as they lie in the users' folders (folder.h).
 *
 * A drain is an empty file, and its name says all: drain.VERSION.BOOT_ID.NIC:PORT. So it is made
 * and removed in one step, with no lock that another user could hold and no state between, and no
 * reader opens it. A name of another version, or of another boot or host, is passed over.
 *
 * Threading: any thread that may block for ever.
 * Errors:    as in folder.h, where `named` is explained too.
 */
#ifndef RW_BASE_DRAIN_FILES_H
#define RW_BASE_DRAIN_FILES_H

#include "base/folder.h"

#define RW_DRAIN_PORT_BYTES 72

struct rw_drain {
	const char *port; /* "mlx5_0:1" */
	const char *path;
	uid_t owner;
};

int rw_drain_files_list(const char *named, enum rw_whose whose,
			int (*visit)(const struct rw_drain *drain, void *argument,
				     struct rw_why *why),
			void *argument, struct rw_why *why);

/* For the caller's user. A drain that exists is left as it is. */
int rw_drain_file_add(const char *named, const char *port, struct rw_why *why);

#endif
