#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/internal.h"

/* The hardware gives it four bytes at a time, and a card has a few hundred. */
#define VPD_BYTES 2048

int rw_sysfs_numa_node(const char *folder)
{
	char node[16];

	if (!folder || rw_sysfs_read(node, sizeof(node), "%s/numa_node", folder) || !node[0])
		return -1;
	return (int)strtol(node, NULL, 10);
}

void rw_sysfs_driver(const char *nic, char name[RW_DRIVER_NAME_BYTES])
{
	char link[sizeof(RW_SYSFS_NICS) + IBV_SYSFS_NAME_MAX + sizeof("/device/driver")];
	char target[PATH_MAX] = "";

	snprintf(link, sizeof(link), RW_SYSFS_NICS "/%s/device/driver", nic);
	snprintf(name, RW_DRIVER_NAME_BYTES, "%.31s",
		 readlink(link, target, sizeof(target) - 1) > 0 ? basename(target) : "unknown");
}

bool rw_sysfs_vpd_holds(const char *nic, const char *text)
{
	char path[sizeof(RW_SYSFS_NICS) + IBV_SYSFS_NAME_MAX + sizeof("/device/vpd")];
	char vpd[VPD_BYTES];
	ssize_t length;
	int fd;

	snprintf(path, sizeof(path), RW_SYSFS_NICS "/%s/device/vpd", nic);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	length = read(fd, vpd, sizeof(vpd));
	close(fd);
	return length > 0 && memmem(vpd, (size_t)length, text, strlen(text));
}
