/* The libc calls through which libibverbs and its users find, open and command a device. */
#undef _FORTIFY_SOURCE
#include "connectx/nic/preload.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "connectx/nic/netlink.h"
#include "connectx/nic/sysfs.h"
#include "connectx/nic/uar.h"
#include "connectx/nic/uverbs.h"

#define NODE_PREFIX "/dev/infiniband/uverbs"
#define MAX_FDS 65536

static struct object *_Atomic contexts[MAX_FDS];
static atomic_int contexts_end;

static struct object *context_of(int fd)
{
	return fd >= 0 && fd < MAX_FDS ? contexts[fd] : NULL;
}

/* A child's copies of the descriptors command nothing, and closing them destroys nothing. */
static void forget_contexts(void)
{
	for (int fd = 0; fd < contexts_end; fd++)
		contexts[fd] = NULL;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_contexts);
}

/* Which of the host's NICs has this character device, or -1. */
static int node_of(const char *path)
{
	const char *volatile checked = path; /* libc declares it never NULL */
	unsigned long n;

	if (!checked || strncmp(path, NODE_PREFIX, strlen(NODE_PREFIX)) != 0)
		return -1;
	n = strtoul(path + strlen(NODE_PREFIX), NULL, 10);
	return n < this_host()->nics ? (int)n : -1;
}

/* libibverbs insists on the character device that sysfs names. */
static const char *redirect(const char *path, char moved[PATH_MAX])
{
	return node_of(path) >= 0 ? "/dev/null" : sysfs_redirect(path, moved);
}

static int opened(const char *path, int fd)
{
	const int node = node_of(path);

	if (node < 0 || fd < 0)
		return fd;
	if (fd >= MAX_FDS)
		die("descriptor %d is too high for a device", fd);
	contexts[fd] = uverbs_open(this_host()->first_nic + (unsigned)node);
	for (int end = contexts_end; end <= fd;)
		atomic_compare_exchange_weak(&contexts_end, &end, fd + 1);
	return fd;
}

#define WRAP(type, name, parameters, ...)       \
	EXPORT type name parameters;            \
	EXPORT type name parameters             \
	{                                       \
		char moved[PATH_MAX];           \
		path = redirect(path, moved);   \
		return NEXT(name)(__VA_ARGS__); \
	}

#define WRAP_OPEN(name, parameters, ...)                                   \
	EXPORT int name parameters                                         \
	{                                                                  \
		const char *asked = path;                                  \
		char moved[PATH_MAX];                                      \
		mode_t mode = 0;                                           \
		va_list args;                                              \
		va_start(args, flags);                                     \
		if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE) \
			mode = va_arg(args, mode_t);                       \
		va_end(args);                                              \
		path = redirect(path, moved);                              \
		return opened(asked, NEXT(name)(__VA_ARGS__, mode));       \
	}

/* clang-format off */
WRAP_OPEN(open, (const char *path, int flags, ...), path, flags)
WRAP_OPEN(open64, (const char *path, int flags, ...), path, flags)
WRAP_OPEN(openat, (int at, const char *path, int flags, ...), at, path, flags)
WRAP_OPEN(openat64, (int at, const char *path, int flags, ...), at, path, flags)
WRAP(int, __open_2, (const char *path, int flags), path, flags)
WRAP(FILE *, fopen, (const char *path, const char *mode), path, mode)
WRAP(FILE *, fopen64, (const char *path, const char *mode), path, mode)
WRAP(int, access, (const char *path, int mode), path, mode)
WRAP(ssize_t, readlink, (const char *path, char *out, size_t size), path, out, size)
WRAP(char *, realpath, (const char *path, char *out), path, out)
WRAP(char *, __realpath_chk, (const char *path, char *out, size_t room), path, out, room)
#if __GLIBC_PREREQ(2, 33)
WRAP(int, stat, (const char *path, struct stat *out), path, out)
WRAP(int, stat64, (const char *path, struct stat64 *out), path, out)
#endif
/* clang-format on */

/* The devices are listed in the order of their numbers, whatever the file system's own. */
static __thread DIR *listing;
static __thread unsigned listed;

EXPORT DIR *opendir(const char *path)
{
	char moved[PATH_MAX];
	const char *real = redirect(path, moved);
	DIR *dir = NEXT(opendir)(real);

	if (real == moved && !strcmp(path, "/sys/class/infiniband_verbs")) {
		listing = dir;
		listed = 0;
	}
	return dir;
}

EXPORT struct dirent *readdir(DIR *dir)
{
	static __thread struct dirent entry;

	if (dir != listing)
		return NEXT(readdir)(dir);
	if (listed == this_host()->nics) {
		listing = NULL;
		return NULL;
	}
	snprintf(entry.d_name, sizeof(entry.d_name), "uverbs%u", listed++);
	return &entry;
}

/* What stat is in a library that was built for glibc before 2.33. */
EXPORT int __xstat(int version, const char *path, struct stat *out);
EXPORT int __xstat(int version, const char *path, struct stat *out)
{
	char moved[PATH_MAX];

	return fstatat(AT_FDCWD, redirect(path, moved), out, 0);
}

EXPORT int close(int fd)
{
	struct object *context = context_of(fd);

	if (context) {
		contexts[fd] = NULL;
		uverbs_close(context);
	}
	netlink_close(fd);
	return NEXT(close)(fd);
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
	struct object *context = context_of(fd);
	void *argument;
	va_list args;
	int err;

	va_start(args, request);
	argument = va_arg(args, void *);
	va_end(args);
	if (!context || request != RDMA_VERBS_IOCTL)
		return NEXT(ioctl)(fd, request, argument);
	err = uverbs_ioctl(context, argument);
	if (err)
		errno = err;
	return err ? -1 : 0;
}

EXPORT void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	struct object *context = flags & MAP_ANONYMOUS ? NULL : context_of(fd);

	if (context)
		return uar_map(context, offset);
	return NEXT(mmap)(address, length, protection, flags, fd, offset);
}

EXPORT void *mmap64(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	return mmap(address, length, protection, flags, fd, offset);
}
