/* What the kernel shows of this host's NICs under /sys. */
#ifndef CONNECTX_SYSFS_H
#define CONNECTX_SYSFS_H

#include <limits.h>

/* The path itself, or where the emulator keeps that file, which is then written into moved. */
const char *sysfs_redirect(const char *path, char moved[PATH_MAX]);

#endif
