#include "base/record_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/record_format.h"

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
#define BLOCK_BYTES 4096
#define MOST_DIGITS 18

/* Other writers may have filled new files since the listing. */
#define MOST_PASSED_OVER 3

struct record {
	char folder[PATH_MAX];
	char stem[sizeof(RW_RECORD_PREFIX) + RW_HOST_NAME_BYTES + 1]; /* before the number */
	struct dirent **files;                                        /* of all hosts */
	size_t count;
	char path[PATH_MAX + NAME_MAX + 2]; /* of the file in hand */
};

struct aged_file {
	const char *name;
	time_t changed;
	uint64_t bytes;
};

static int is_record_file(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');

	return !strncmp(entry->d_name, RW_RECORD_PREFIX, strlen(RW_RECORD_PREFIX)) &&
	       !strcmp(suffix, RW_RECORD_SUFFIX);
}

/* 0 if it is not this host's. */
static unsigned long long number_of(const struct record *record, const char *name)
{
	size_t digits;

	if (strncmp(name, record->stem, strlen(record->stem)) != 0)
		return 0;
	name += strlen(record->stem);
	digits = strspn(name, "0123456789");
	if (digits > MOST_DIGITS || strcmp(name + digits, RW_RECORD_SUFFIX) != 0)
		return 0;
	return strtoull(name, NULL, 10);
}

static const char *path_of(struct record *record, const char *name)
{
	snprintf(record->path, sizeof(record->path), "%s/%s", record->folder, name);
	return record->path;
}

static int newest_first(const void *a, const void *b)
{
	const struct aged_file *one = a, *other = b;

	return (one->changed < other->changed) - (one->changed > other->changed);
}

/* Makes room for the file of that number. What cannot be removed now is tried with the next. */
static void prune(struct record *record, unsigned long long next)
{
	struct aged_file *kept = calloc(record->count + 1, sizeof(*kept));
	uint64_t bytes = RW_RECORD_FILE_BYTES;
	size_t count = 0;
	struct stat info;

	for (size_t i = 0; i < record->count; i++) {
		const char *name = record->files[i]->d_name;
		const unsigned long long number = number_of(record, name);

		if (number && number + RW_RECORD_FILES <= next)
			unlink(path_of(record, name));
		else if (kept && !lstat(path_of(record, name), &info))
			kept[count++] =
				(struct aged_file){ name, info.st_mtime, (uint64_t)info.st_size };
	}
	if (!kept)
		return;
	qsort(kept, count, sizeof(*kept), newest_first);
	for (size_t i = 0; i < count; i++) {
		bytes += RW_MAX(kept[i].bytes, BLOCK_BYTES);
		if (bytes > RW_RECORD_FOLDER_BYTES)
			unlink(path_of(record, kept[i].name));
	}
	free(kept);
}

static bool is_fit(const struct stat *info)
{
	return S_ISREG(info->st_mode) && info->st_uid == geteuid() && info->st_nlink == 1 &&
	       !(info->st_mode & (S_IRWXG | S_IRWXO)) &&
	       (uint64_t)info->st_size < RW_RECORD_FILE_BYTES;
}

/* A descriptor, or a negative errno. -EEXIST: the file is full, or not as we would have made it. */
static int open_file(struct record *record, unsigned long long number, struct stat *info)
{
	char name[NAME_MAX + 1];
	int fd, err;

	snprintf(name, sizeof(name), "%s%llu" RW_RECORD_SUFFIX, record->stem, number);
	fd = open(path_of(record, name),
		  O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
		  0600);
	if (fd < 0) {
		err = -errno;
		return !lstat(record->path, info) && (err == -EACCES || !is_fit(info)) ? -EEXIST
										       : err;
	}
	if (!fstat(fd, info) && is_fit(info))
		return fd;
	close(fd);
	return -EEXIST;
}

static int open_newest(struct record *record, struct stat *info)
{
	unsigned long long newest = 0;
	int fd = -EEXIST;

	for (size_t i = 0; i < record->count; i++)
		newest = RW_MAX(newest, number_of(record, record->files[i]->d_name));
	if (newest)
		fd = open_file(record, newest, info);
	if (fd == -EEXIST)
		prune(record, newest + 1);
	for (unsigned i = 1; fd == -EEXIST && i <= MOST_PASSED_OVER; i++)
		fd = open_file(record, newest + i, info);
	return fd;
}

/* A full disk or SIGKILL may have cut the last line short. */
static int write_lines(int fd, off_t end, const char *lines, size_t size)
{
	struct iovec parts[] = { { "\n", 0 }, { (void *)lines, size } };
	char last = '\n';
	ssize_t written;

	if (end && pread(fd, &last, 1, end - 1) == 1 && last != '\n')
		parts[0].iov_len = 1;
	written = writev(fd, parts, RW_ARRAY_SIZE(parts));
	if (written < 0)
		return -errno;
	return (size_t)written == parts[0].iov_len + size ? 0 : -ENOSPC;
}

static int append(struct record *record, const char *lines, size_t size)
{
	const int count = scandir(record->folder, &record->files, is_record_file, NULL);
	struct stat info = { 0 };
	int fd, err;

	if (count < 0)
		return -errno;
	record->count = (size_t)count;
	err = fd = open_newest(record, &info);
	if (fd >= 0) {
		err = write_lines(fd, info.st_size, lines, size);
		if (close(fd) && !err) /* NFS tells only now */
			err = -errno;
	}
	while (record->count)
		free(record->files[--record->count]);
	free(record->files);
	return err;
}

int rw_record_append(const char *named, const char *host, const char *lines, size_t size,
		     struct rw_why *why)
{
	struct record record = { .count = 0 };
	int err = rw_folder_make_lasting(named, record.folder, why);

	if (err)
		return err;
	snprintf(record.stem, sizeof(record.stem), RW_RECORD_PREFIX "%.*s.", RW_HOST_NAME_BYTES - 1,
		 host);
	for (char *at = record.stem; *at; at++)
		if (!strchr(PLAIN_CHARACTERS, *at))
			*at = '_';
	err = append(&record, lines, size);
	if (!err)
		return 0;
	rw_why_write(why, "cannot write in %s: %s.", record.folder, rw_errno_text(err));
	if (err == -EFBIG)
		rw_explain_more(why, " Raise `ulimit -f`.");
	else if (err != -EMFILE && err != -ENFILE && err != -ENOMEM)
		rw_explain_more(why, " NCCL_RAILWEAVE_DIR can name another folder.");
	return err;
}
