/* Shows a process its simulated host: paths under /sys, its name, boot id, page size and memlock.
 */
#undef _FORTIFY_SOURCE
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "sim/preload/internal.h"

/* It opens, and reading it gives EINVAL, as the attributes of an empty GID slot do. */
#define UNREADABLE "/proc/self/ns/uts"

static atomic_int joined_host = -1;
static atomic_long host_page_size;

void sim_set_host(int index, long page_size)
{
	joined_host = index;
	host_page_size = page_size;
}

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool exists(const char *path)
{
	return !syscall(SYS_faccessat, AT_FDCWD, path, F_OK);
}

/* Returns the length of the host's folder, or 0 outside a fabric. */
static size_t host_folder(char out[PATH_MAX])
{
	const char *folder = getenv("RAILWEAVE_SIM_DIR"), *host = getenv("RAILWEAVE_SIM_HOST");
	int length;

	if (!folder || strlen(folder) > PATH_MAX / 4)
		return 0;
	if (joined_host >= 0)
		return (size_t)sprintf(out, "%s/hosts/%d", folder, joined_host);
	length = sprintf(out, "%s/hosts/", folder);
	for (host = host && *host ? host : "0"; *host && length < PATH_MAX / 2; host++)
		out[length++] = (char)tolower((unsigned char)*host);
	out[length] = '\0';
	return (size_t)length;
}

static bool has_prefix(const char *path, const char *const *prefixes)
{
	while (*prefixes && !starts_with(path, *prefixes))
		prefixes++;
	return *prefixes;
}

static const char *redirect(const char *path, char out[PATH_MAX])
{
	static const char *const replaced[] = { "/sys/class/infiniband",
						"/sys/module/nvidia_peermem",
						"/sys/kernel/mm/memory_peers",
						"/sys/railweave-sim",
						"/sys/module/ib_core",
						"/dev/infiniband",
						"/proc/net/route",
						"/proc/net/fib_trie",
						NULL };
	static const char *const overlaid[] = { "/sys/bus/pci/devices", "/sys/class/pci_bus",
						"/sys/devices/pci", SIM_BOOT_ID_FILE, NULL };
	static const char *const added[] = { "/sys/class/net/", "/sys/devices/system/node/node",
					     NULL };
	const char *volatile checked = path; /* libc declares it never NULL */
	const char *result = path;
	int saved = errno;
	size_t length;

	if (!checked || !(starts_with(path, "/sys/") || has_prefix(path, replaced) ||
			  !strcmp(path, SIM_BOOT_ID_FILE)))
		return path;
	length = host_folder(out);
	if (!length || length + strlen(path) >= PATH_MAX)
		return path;
	sim_copy_text(out + length, PATH_MAX - length, path);
	if (has_prefix(path, replaced))
		result = strstr(path, "/gid_attrs/") && !exists(out) ? UNREADABLE : out;
	else if ((has_prefix(path, overlaid) || (has_prefix(path, added) && !exists(path))) &&
		 exists(out))
		result = out;
	errno = saved;
	return result;
}

#define WRAP(type, name, parameters, ...)           \
	SIM_EXPORT type name parameters;            \
	SIM_EXPORT type name parameters             \
	{                                           \
		char moved[PATH_MAX];               \
		path = redirect(path, moved);       \
		return SIM_NEXT(name)(__VA_ARGS__); \
	}

#define WRAP_OPEN(name, parameters, ...)                                   \
	SIM_EXPORT int name parameters                                     \
	{                                                                  \
		char moved[PATH_MAX];                                      \
		mode_t mode = 0;                                           \
		va_list args;                                              \
		va_start(args, flags);                                     \
		if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE) \
			mode = va_arg(args, mode_t);                       \
		va_end(args);                                              \
		path = redirect(path, moved);                              \
		return SIM_NEXT(name)(__VA_ARGS__, mode);                  \
	}

/*
 * A program calls stat if it was built with glibc 2.33 or later, and __xstat if not, and dlsym
 * finds only one of them in any glibc. On 64-bit Linux both fill the kernel's own struct.
 */
#define WRAP_STAT(name, parameters, at, flags)                                              \
	SIM_EXPORT int name parameters;                                                     \
	SIM_EXPORT int name parameters                                                      \
	{                                                                                   \
		char moved[PATH_MAX];                                                       \
		return (int)syscall(SYS_newfstatat, at, redirect(path, moved), out, flags); \
	}

/* clang-format off */
WRAP_OPEN(open, (const char *path, int flags, ...), path, flags)
WRAP_OPEN(open64, (const char *path, int flags, ...), path, flags)
WRAP_OPEN(openat, (int at, const char *path, int flags, ...), at, path, flags)
WRAP_OPEN(openat64, (int at, const char *path, int flags, ...), at, path, flags)
WRAP(int, __open_2, (const char *path, int flags), path, flags)
WRAP(int, __open64_2, (const char *path, int flags), path, flags)
WRAP(FILE *, fopen, (const char *path, const char *mode), path, mode)
WRAP(FILE *, fopen64, (const char *path, const char *mode), path, mode)
WRAP(DIR *, opendir, (const char *path), path)
WRAP(int, access, (const char *path, int mode), path, mode)
WRAP(int, faccessat, (int at, const char *path, int mode, int flags), at, path, mode, flags)
WRAP(ssize_t, readlink, (const char *path, char *out, size_t size), path, out, size)
WRAP(ssize_t, readlinkat, (int at, const char *path, char *out, size_t size), at, path, out, size)
WRAP(ssize_t, __readlink_chk, (const char *path, char *out, size_t size, size_t room),
     path, out, size, room)
WRAP(int, statx, (int at, const char *path, int flags, unsigned mask, struct statx *out),
     at, path, flags, mask, out)
WRAP_STAT(stat, (const char *path, struct stat *out), AT_FDCWD, 0)
WRAP_STAT(stat64, (const char *path, struct stat64 *out), AT_FDCWD, 0)
WRAP_STAT(lstat, (const char *path, struct stat *out), AT_FDCWD, AT_SYMLINK_NOFOLLOW)
WRAP_STAT(lstat64, (const char *path, struct stat64 *out), AT_FDCWD, AT_SYMLINK_NOFOLLOW)
WRAP_STAT(fstatat, (int at, const char *path, struct stat *out, int flags), at, flags)
WRAP_STAT(fstatat64, (int at, const char *path, struct stat64 *out, int flags), at, flags)
WRAP_STAT(__xstat, (int layout, const char *path, struct stat *out), AT_FDCWD, 0)
WRAP_STAT(__xstat64, (int layout, const char *path, struct stat64 *out), AT_FDCWD, 0)
WRAP_STAT(__lxstat, (int layout, const char *path, struct stat *out), AT_FDCWD, AT_SYMLINK_NOFOLLOW)
WRAP_STAT(__lxstat64, (int layout, const char *path, struct stat64 *out),
	  AT_FDCWD, AT_SYMLINK_NOFOLLOW)
WRAP_STAT(__fxstatat, (int layout, int at, const char *path, struct stat *out, int flags), at, flags)
WRAP_STAT(__fxstatat64, (int layout, int at, const char *path, struct stat64 *out, int flags),
	  at, flags)
/* clang-format on */

SIM_EXPORT char *realpath(const char *path, char *out)
{
	char moved[PATH_MAX], found[PATH_MAX];
	const char *asked = redirect(path, moved), *result = found;

	if (!SIM_NEXT(realpath)(asked, found))
		return NULL;
	if (asked == moved) {
		const char *hosts = found + strlen(getenv("RAILWEAVE_SIM_DIR") ?: "");

		result = strchr(hosts + strlen("/hosts/"), '/') ?: "/";
	}
	if (!out)
		return strdup(result);
	sim_copy_text(out, PATH_MAX, result);
	return out;
}

SIM_EXPORT char *__realpath_chk(const char *path, char *out, size_t room);
SIM_EXPORT char *__realpath_chk(const char *path, char *out, size_t room)
{
	if (room < PATH_MAX)
		abort();
	return realpath(path, out);
}

/* A launcher that has picked no host keeps the real name. */
SIM_EXPORT int gethostname(char *out, size_t size)
{
	char path[PATH_MAX], name[HOST_NAME_MAX + 1];
	size_t length = joined_host >= 0 || getenv("RAILWEAVE_SIM_HOST") ? host_folder(path) : 0;
	long got = 0;

	if (length) {
		long fd;

		sim_copy_text(path + length, PATH_MAX - length, "/hostname");
		fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
		if (fd >= 0) {
			got = syscall(SYS_read, fd, name, sizeof(name));
			syscall(SYS_close, fd);
		}
	}
	if (got <= 0)
		return SIM_NEXT(gethostname)(out, size);
	if ((size_t)got > size) {
		errno = ENAMETOOLONG;
		return -1;
	}
	name[got - 1] = '\0';
	sim_copy_text(out, size, name);
	return 0;
}

/* The real machine's limit does not bind a host whose own is unlimited. */
SIM_EXPORT int getrlimit(__rlimit_resource_t resource, struct rlimit *limit)
{
	int err = (int)syscall(SYS_prlimit64, 0, resource, NULL, limit);
	char moved[PATH_MAX];

	if (!err && resource == RLIMIT_MEMLOCK &&
	    exists(redirect(SIM_UNLIMITED_MEMLOCK_FILE, moved)))
		*limit = (struct rlimit){ RLIM_INFINITY, RLIM_INFINITY };
	return err;
}

long __sysconf(int name);

/* Sanitizers call this before they can bear a dlsym. */
SIM_EXPORT long sysconf(int name)
{
	return name == _SC_PAGESIZE && host_page_size ? host_page_size : __sysconf(name);
}
