/* Reads an attribute in /sys or /proc. */
#ifndef RW_BASE_SYSFS_H
#define RW_BASE_SYSFS_H

#include <stddef.h>

#include "base/compiler.h"

#define RW_SYSFS_NICS "/sys/class/infiniband"

/* Its first line, without the newline; empty after an error. Returns 0 or a negative errno. */
RW_PRINTF(3, 4) int rw_sysfs_read(char *text, size_t size, const char *path_format, ...);

#endif
