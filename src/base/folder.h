/*
 * Where state that outlives a process is kept on a host: a folder for each user, inside a place.
 *
 * The places are /run/railweave, which only root can make, and /var/tmp; or else the one that is
 * named, as by NCCL_RAILWEAVE_DIR. A user's folder is railweave-UID, with a random suffix if
 * someone else has taken that name. So folders are found by listing the place, and are judged by
 * their owner and mode, never by that number. Root's may be read by all, any other by its user
 * alone.
 *
 * A place may be shared between hosts, and may outlive a reboot. What holds for one host until it
 * stops is therefore marked with rw_boot_id().
 *
 * Threading: any thread that may block for ever, as a file system can.
 * Errors:    0 or a negative errno, with why filled in.
 */
#ifndef RW_BASE_FOLDER_H
#define RW_BASE_FOLDER_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/log.h"

#define RW_ROOTS_PLACE "/run/railweave"
#define RW_USERS_PLACE "/var/tmp"
#define RW_BOOT_ID_BYTES 37

/* The same in every container of a host. */
int rw_boot_id(char id[RW_BOOT_ID_BYTES], struct rw_why *why);

enum rw_whose {
	RW_OWN_FOLDERS,
	RW_OBEYED_FOLDERS, /* the caller's and root's */
	RW_READABLE_FOLDERS,
};

struct rw_folder_entry {
	const char *folder;
	const char *name;
	uid_t owner; /* of the folder */
};

/*
 * Calls visit() for each entry of those folders. `named` is NULL for the usual places; one that is
 * missing is empty. After an error, visit()'s too, it goes on with the next folder.
 */
int rw_folders_list(const char *named, enum rw_whose whose,
		    int (*visit)(const struct rw_folder_entry *entry, void *argument,
				 struct rw_why *why),
		    void *argument, struct rw_why *why);

/*
 * True if the error only means that a place is not to be used, so that the list was whole. Any
 * other, such as a lack of descriptors, may have hidden entries.
 */
bool rw_folder_was_refused(int err);

/* Gives the caller's own folder, and makes it and its place if need be. */
int rw_folder_make(const char *named, char path[PATH_MAX], struct rw_why *why);

/* The same, but /var/tmp comes first, as /run is emptied when the host restarts. */
int rw_folder_make_lasting(const char *named, char path[PATH_MAX], struct rw_why *why);

#endif
