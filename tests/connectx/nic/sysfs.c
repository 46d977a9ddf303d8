#include "connectx/nic/sysfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "connectx/nic/fabric.h"

#define NICS "/sys/class/infiniband/mlx5_"
#define WHILE_DOWN ".down" /* the end of the name of the file that is shown then */
#define NAME_BYTES 512
#define FORMAT(name, ...)                                            \
	char name[NAME_BYTES];                                       \
	if (snprintf(name, sizeof(name), __VA_ARGS__) >= NAME_BYTES) \
	die("a path is too long. Choose a shorter TMPDIR.")

static void make_parents(char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
}

__attribute__((format(printf, 3, 4))) static void put(const char *folder, const char *name,
						      const char *format, ...)
{
	FORMAT(path, "%s/%s", folder, name);
	va_list args;
	int fd;

	make_parents(path);
	fd = creat(path, 0600);
	if (fd < 0)
		die("cannot write %s: %s", path, strerror(errno));
	va_start(args, format);
	vdprintf(fd, format, args);
	va_end(args);
	close(fd);
}

static void put_gid(const char *port, unsigned nic, unsigned index)
{
	FORMAT(value, "gids/%u", index);
	FORMAT(type, "gid_attrs/types/%u", index);
	FORMAT(netdev, "gid_attrs/ndevs/%u", index);
	uint8_t gid[GID_BYTES];
	char text[5 * GID_BYTES / 2 + 1];

	nic_gid(nic, index, gid);
	for (size_t i = 0; i < GID_BYTES / 2; i++)
		sprintf(text + 5 * i, ":%02x%02x", gid[2 * i], gid[2 * i + 1]);
	put(port, value, "%s\n", text + 1);
	put(port, type, "%s\n", index % 2 ? "RoCE v2" : "IB/RoCE v1");
	if (!this_host()->infiniband)
		put(port, netdev, "lo\n");
}

static void put_nic(const char *root, unsigned n)
{
	const struct host *host = this_host();
	const unsigned nic = host->first_nic + n, bus = 0x10 * (n / host->functions + 1);
	FORMAT(verbs, "%s/class/infiniband_verbs/uverbs%u", root, n);
	FORMAT(device, "%s/class/infiniband/mlx5_%u", root, n);
	FORMAT(port, "%s/ports/1", device);
	FORMAT(pci, "../../../devices/pci0000:%02x/0000:%02x:01.0/0000:%02x:00.%u", bus, bus,
	       bus + 1, n % host->functions);
	FORMAT(link, "%s/device", device);
	FORMAT(modalias, "%s/modalias", pci);

	put(verbs, "ibdev", "mlx5_%u\n", n);
	put(verbs, "abi_version", "1\n");
	put(verbs, "dev", "1:3\n"); /* /dev/null, which is opened in the device's place */
	put(device, "node_type", "1: CA\n");
	put(device, "node_guid", "0000:0000:0000:%04x\n", nic_address(nic));
	put(device, modalias, "pci:v000015B3d00001021sv000015B3sd00000041bc02sc07i00\n");
	if (symlink(pci, link))
		die("cannot make %s: %s", link, strerror(errno));
	put(port, "state", "4: ACTIVE\n");
	put(port, "state" WHILE_DOWN, "1: DOWN\n");
	put(port, "pkeys/0", "0xffff\n");
	for (unsigned index = 0; index < gid_count(); index++)
		put_gid(port, nic, index);
}

/* Processes may race to write the same tree, so it gets its name when it is whole. */
static void write_tree(const char *root)
{
	FORMAT(draft, "%s.XXXXXX", root);

	if (!mkdtemp(draft))
		die("cannot make %s: %s", draft, strerror(errno));
	put(draft, "class/infiniband_verbs/abi_version", "6\n");
	for (unsigned n = 0; n < this_host()->nics; n++)
		put_nic(draft, n);
	if (this_host()->gpu == GPU_PEERMEM)
		put(draft, "module/nvidia_peermem/version", "580.0\n");
	if (rename(draft, root) && errno != ENOTEMPTY && errno != EEXIST)
		die("cannot make %s: %s", root, strerror(errno));
}

static bool is_state_of_down_port(const char *path)
{
	unsigned long n;
	char *rest;
	bool up;

	if (strncmp(path, NICS, strlen(NICS)) != 0)
		return false;
	n = strtoul(path + strlen(NICS), &rest, 10);
	if (n >= this_host()->nics || strcmp(rest, "/ports/1/state") != 0)
		return false;
	fabric_lock();
	up = is_port_up(fabric_nic(this_host()->first_nic + (unsigned)n));
	fabric_unlock();
	return !up;
}

static const char *move(const char *path, char moved[PATH_MAX])
{
	const struct host *host = this_host();
	const char *folder = getenv("CONNECTX_DIR");
	const int saved = errno;

	if (!folder)
		die("CONNECTX_DIR is not set. Start the program with tests/connectx/run.");

	FORMAT(root, "%s/%u-%u-%u-%d-%d", folder, host->first_nic, host->nics, host->functions,
	       host->infiniband, host->gpu);
	if (access(root, F_OK))
		write_tree(root);
	snprintf(moved, PATH_MAX, "%s%s%s", root, path + strlen("/sys"),
		 is_state_of_down_port(path) ? WHILE_DOWN : "");
	errno = saved;
	return moved;
}

const char *sysfs_redirect(const char *path, char moved[PATH_MAX])
{
	static const char *const ours[] = { "/sys/class/infiniband", "/sys/module/nvidia_peermem",
					    "/sys/kernel/mm/memory_peers", NULL };

	for (const char *const *prefix = ours; path && *prefix; prefix++) {
		if (!strncmp(path, *prefix, strlen(*prefix)))
			return move(path, moved);
	}
	return path;
}
