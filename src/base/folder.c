#include "base/folder.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BOOT_ID_FILE "/proc/sys/kernel/random/boot_id"
#define PREFIX "railweave-"
#define NOBODY 65534
#define OUTER_ROOT ((uid_t)-1) /* the host's, seen from a user namespace */

/* Leaves room for a folder's name and an entry's. */
#define LONGEST_PLACE (PATH_MAX - 2 * (NAME_MAX + 2))

struct search {
	enum rw_whose whose;
	int (*visit)(const struct rw_folder_entry *entry, void *argument, struct rw_why *why);
	void *argument;
	int err;
	struct rw_why *why;
};

static int first_line(const char *path, char *line, int size)
{
	FILE *file = fopen(path, "re");
	int err;

	if (!file)
		return -errno;
	err = fgets(line, size, file) ? 0 : -ENODATA;
	fclose(file);
	return err;
}

int rw_boot_id(char id[RW_BOOT_ID_BYTES], struct rw_why *why)
{
	int err = first_line(BOOT_ID_FILE, id, RW_BOOT_ID_BYTES);

	if (!err && strspn(id, "0123456789abcdef-") != RW_BOOT_ID_BYTES - 1)
		err = -ENODATA;
	if (!err)
		return 0;
	return rw_explain(why, err,
			  "cannot read " BOOT_ID_FILE ", which tells this host from others: %s. "
			  "Check that /proc is mounted.",
			  rw_errno_text(err));
}

/* In a user namespace, the host's root and all other users from outside look like nobody. */
static bool is_outsider(uid_t owner)
{
	char map[64];

	return owner == NOBODY && owner != geteuid() &&
	       !first_line("/proc/self/uid_map", map, sizeof(map)) && !strstr(map, "4294967295");
}

static bool is_obeyed(uid_t owner)
{
	return !owner || owner == geteuid();
}

static bool others_may_write(const struct stat *info)
{
	return info->st_mode & (S_IWGRP | S_IWOTH);
}

static int cannot(struct rw_why *why, const char *verb, const char *path)
{
	const int err = -errno;

	rw_why_write(why, "cannot %s %s: %s.", verb, path, rw_errno_text(err));
	if (err != -EMFILE && err != -ENFILE && err != -ENOMEM)
		rw_explain_more(why, " NCCL_RAILWEAVE_DIR can name another folder.");
	return err;
}

/* One step of the way to a place. *info is its parent's at first, and then its own. */
static int check_step(const char *path, bool last, struct stat *info, struct rw_why *why)
{
	const bool anyone_could_make_it = info->st_mode & S_IWOTH;
	bool trusted;

	if (lstat(path, info))
		return cannot(why, "use", path);
	trusted = !anyone_could_make_it || is_obeyed(info->st_uid);
	if (trusted && S_ISLNK(info->st_mode) && stat(path, info))
		return cannot(why, "use", path);
	if (!trusted || (last && !is_obeyed(info->st_uid) && !is_outsider(info->st_uid)))
		return rw_explain(why, -EPERM,
				  "%s is not used, as it belongs to another user (uid %u). Set "
				  "NCCL_RAILWEAVE_DIR to a folder of yours or of root's.",
				  path, info->st_uid);
	if (!S_ISDIR(info->st_mode)) {
		errno = ENOTDIR;
		return cannot(why, "use", path);
	}
	if ((last ? others_may_write(info) : info->st_mode & S_IWOTH) && !(info->st_mode & S_ISVTX))
		return rw_explain(why, -EPERM,
				  "%s is not used, as other users could replace what it holds. "
				  "Give it `chmod go-w` or `chmod +t`.",
				  path);
	return 0;
}

static int make_step(const char *path, struct rw_why *why)
{
	const mode_t mode = geteuid() ? 0700 : 0755;

	if (!access(path, F_OK) || errno != ENOENT)
		return 0;
	if (mkdir(path, mode))
		return errno == EEXIST ? 0 : cannot(why, "make", path);
	return chmod(path, mode) ? cannot(why, "make", path) : 0;
}

/* After this no stranger can change where the path leads, so it is safe to go on by name. */
static int check_place(const char *place, bool make, struct stat *info, struct rw_why *why)
{
	char path[PATH_MAX];
	size_t end = strspn(place, "/");
	int err = 0;

	if (!end || !place[end] || strlen(place) > LONGEST_PLACE)
		return rw_explain(why, -EINVAL,
				  "NCCL_RAILWEAVE_DIR=%.200s is not used. Give the whole path of a "
				  "folder, from /, in at most %d bytes.",
				  place, LONGEST_PLACE);
	*info = (struct stat){ 0 };
	while (place[end] && !err) {
		end += strcspn(place + end, "/");
		snprintf(path, sizeof(path), "%.*s", (int)end, place);
		end += strspn(place + end, "/");
		if (make)
			err = make_step(path, why);
		if (!err)
			err = check_step(path, !place[end], info, why);
	}
	return err;
}

/* Other folders may begin with the prefix too, as doctor's do in TMPDIR. */
static bool is_named_for_a_user(const char *name)
{
	size_t digits;

	if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
		return false;
	name += strlen(PREFIX);
	digits = strspn(name, "0123456789");
	return digits && (!name[digits] || name[digits] == '.');
}

/* False if it is no user's folder. A link is none, and is not followed. */
static bool find_owner(const char *path, const char *name, const struct stat *place, uid_t *owner)
{
	struct stat info;

	if (lstat(path, &info) || !S_ISDIR(info.st_mode) || others_may_write(&info))
		return false;
	*owner = info.st_uid;
	/* Where only the place's owner can make a folder, its name can be believed. */
	if (!strcmp(name, PREFIX "0") && !others_may_write(place) && is_outsider(info.st_uid))
		*owner = OUTER_ROOT;
	return true;
}

static bool is_wanted(enum rw_whose whose, uid_t owner)
{
	if (whose == RW_OWN_FOLDERS)
		return owner == geteuid();
	return is_obeyed(owner) || owner == OUTER_ROOT ||
	       (whose == RW_READABLE_FOLDERS && !geteuid());
}

bool rw_folder_was_refused(int err)
{
	return err == -EPERM || err == -EACCES || err == -ENOTDIR || err == -EINVAL ||
	       err == -ELOOP || err == -ENAMETOOLONG;
}

/* An error that hides entries matters more than a refusal. */
static void note(struct search *search, int err, const struct rw_why *why)
{
	if (err &&
	    (!search->err || (rw_folder_was_refused(search->err) && !rw_folder_was_refused(err)))) {
		search->err = err;
		*search->why = *why;
	}
}

/* NULL at the end, and after an error. */
static const char *next_name(struct search *search, DIR *dir, const char *path)
{
	const struct dirent *entry;
	struct rw_why why;

	errno = 0;
	entry = readdir(dir);
	if (!entry && errno && errno != ENOENT)
		note(search, cannot(&why, "read", path), &why);
	return entry ? entry->d_name : NULL;
}

static DIR *open_folder(struct search *search, const char *path)
{
	DIR *dir = opendir(path);
	struct rw_why why;

	if (!dir && errno != ENOENT)
		note(search, cannot(&why, "read", path), &why);
	return dir;
}

static void list_folder(struct search *search, const char *path, uid_t owner)
{
	struct rw_folder_entry entry = { .folder = path, .owner = owner == OUTER_ROOT ? 0 : owner };
	DIR *dir = open_folder(search, path);
	struct rw_why why;
	int err = 0;

	if (!dir)
		return;
	while (!err && (entry.name = next_name(search, dir, path)))
		err = search->visit(&entry, search->argument, &why);
	note(search, err, &why);
	closedir(dir);
}

static void list_place(struct search *search, const char *place)
{
	char path[PATH_MAX];
	struct rw_why why;
	struct stat info;
	int err = check_place(place, false, &info, &why);
	DIR *dir = err ? NULL : open_folder(search, place);
	const char *name;
	uid_t owner;

	if (err != -ENOENT)
		note(search, err, &why);
	if (!dir)
		return;
	while ((name = next_name(search, dir, place))) {
		if (!is_named_for_a_user(name))
			continue;
		snprintf(path, sizeof(path), "%s/%s", place, name);
		if (find_owner(path, name, &info, &owner) && is_wanted(search->whose, owner))
			list_folder(search, path, owner);
	}
	closedir(dir);
}

int rw_folders_list(const char *named, enum rw_whose whose,
		    int (*visit)(const struct rw_folder_entry *entry, void *argument,
				 struct rw_why *why),
		    void *argument, struct rw_why *why)
{
	struct search search = { whose, visit, argument, .why = why };

	list_place(&search, named ? named : RW_ROOTS_PLACE);
	if (!named)
		list_place(&search, RW_USERS_PLACE);
	return search.err;
}

static bool is_own(const char *path)
{
	struct stat info;

	return !lstat(path, &info) && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
	       !others_may_write(&info);
}

/* One that was made earlier, because the plain name was taken. */
static bool find_suffixed(const char *place, char path[PATH_MAX])
{
	DIR *dir = opendir(place);
	const struct dirent *entry;
	bool found = false;
	char start[32];

	if (!dir)
		return false;
	snprintf(start, sizeof(start), PREFIX "%u.", geteuid());
	while (!found && (entry = readdir(dir))) {
		snprintf(path, PATH_MAX, "%s/%s", place, entry->d_name);
		found = !strncmp(entry->d_name, start, strlen(start)) && is_own(path);
	}
	closedir(dir);
	return found;
}

static int make_in(const char *place, bool make_place, char path[PATH_MAX], struct rw_why *why)
{
	struct stat info;
	int err = check_place(place, make_place, &info, why);
	bool made;

	if (err)
		return err;
	snprintf(path, PATH_MAX, "%s/" PREFIX "%u", place, geteuid());
	made = !mkdir(path, 0700);
	if (!made && errno != EEXIST)
		return cannot(why, "make", path);
	if (!made && !is_own(path) && !find_suffixed(place, path)) {
		snprintf(path, PATH_MAX, "%s/" PREFIX "%u.XXXXXX", place, geteuid());
		if (!mkdtemp(path))
			return cannot(why, "make a folder in", place);
	}
	if (!is_own(path)) {
		rmdir(path);
		return rw_explain(why, -EPERM,
				  "%s is not used, as its file system does not keep what is made "
				  "there for its maker, like NFS with root_squash. Set "
				  "NCCL_RAILWEAVE_DIR to a local folder.",
				  place);
	}
	return chmod(path, geteuid() ? 0700 : 0755) ? cannot(why, "use", path) : 0;
}

int rw_folder_make(const char *named, char path[PATH_MAX], struct rw_why *why)
{
	int err = make_in(named ? named : RW_ROOTS_PLACE, named || !geteuid(), path, why);

	return err && !named ? make_in(RW_USERS_PLACE, false, path, why) : err;
}

int rw_folder_make_lasting(const char *named, char path[PATH_MAX], struct rw_why *why)
{
	return named || make_in(RW_USERS_PLACE, false, path, why) ? rw_folder_make(named, path, why)
								  : 0;
}
