/*
 * Why libibverbs does not list a NIC that the kernel has. It passes over one whose node is not in
 * /dev/infiniband, and one that none of its providers accepts, and says nothing of either.
 */
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/internal.h"

#define SYSFS_VERBS "/sys/class/infiniband_verbs"
#define MOST_PORTS 255
#define MOST_GIDS 256

/* A host may have a thousand functions, so all nodes are searched only for a software device. */
static DIR *open_nodes_of(const char *nic)
{
	char path[PATH_MAX];
	DIR *nodes;

	snprintf(path, sizeof(path), RW_SYSFS_NICS "/%s/device/infiniband_verbs", nic);
	nodes = opendir(path);
	return nodes ? nodes : opendir(SYSFS_VERBS);
}

enum node {
	NODE_NEVER_MADE,
	NODE_MISSING,
	NODE_PRESENT,
};

static enum node find_node(const char *nic)
{
	DIR *nodes = open_nodes_of(nic);
	const struct dirent *entry;
	enum node found = NODE_NEVER_MADE;

	if (!nodes)
		return found;
	while ((entry = readdir(nodes))) {
		char name[IBV_SYSFS_NAME_MAX],
			node[sizeof(RW_DEVICE_NODES) + sizeof(entry->d_name)];

		rw_sysfs_read(name, sizeof(name), SYSFS_VERBS "/%s/ibdev", entry->d_name);
		snprintf(node, sizeof(node), RW_DEVICE_NODES "/%s", entry->d_name);
		if (!strcmp(name, nic))
			found = access(node, F_OK) ? NODE_MISSING : NODE_PRESENT;
	}
	closedir(nodes);
	return found;
}

/* False if its table cannot be read. */
static bool has_no_gid(const char *nic, int port)
{
	char gid[48];
	int index = 0;

	for (; index < MOST_GIDS; index++) {
		if (rw_sysfs_read(gid, sizeof(gid), RW_SYSFS_NICS "/%s/ports/%d/gids/%d", nic, port,
				  index) == -ENOENT)
			break;
		if (gid[strspn(gid, "0:")])
			return false;
	}
	return index > 0;
}

/* NULL if a port of it could serve this job. */
static const char *why_of_no_use(const char *nic)
{
	const char *reason = "has no active port, and libibverbs does not list it";
	char state[32];

	for (int port = 1; port <= MOST_PORTS; port++) {
		if (rw_sysfs_read(state, sizeof(state), RW_SYSFS_NICS "/%s/ports/%d/state", nic,
				  port))
			break;
		if (strtol(state, NULL, 10) != IBV_PORT_ACTIVE)
			continue;
		if (!has_no_gid(nic, port))
			return NULL;
		reason = "has no GID in this network namespace, and libibverbs does not list it";
	}
	return reason;
}

/* The file reads "4: RNIC". */
static enum ibv_transport_type transport_of(const char *nic)
{
	char type[32];

	rw_sysfs_read(type, sizeof(type), RW_SYSFS_NICS "/%s/node_type", nic);
	switch (strtol(type, NULL, 10)) {
	case IBV_NODE_RNIC:
		return IBV_TRANSPORT_IWARP;
	case IBV_NODE_USNIC:
	case IBV_NODE_USNIC_UDP:
		return IBV_TRANSPORT_USNIC;
	case IBV_NODE_UNSPECIFIED:
		return IBV_TRANSPORT_UNSPECIFIED;
	default:
		return IBV_TRANSPORT_IB;
	}
}

static bool is_infiniband(const char *nic)
{
	char layer[16];

	rw_sysfs_read(layer, sizeof(layer), RW_SYSFS_NICS "/%s/ports/1/link_layer", nic);
	return !strcmp(layer, "InfiniBand");
}

void rw_leave_out_unlisted(const char *nic)
{
	const char *transport = rw_transport_reason(transport_of(nic));
	char driver[RW_DRIVER_NAME_BYTES];
	enum node node = find_node(nic);
	const char *reason;

	rw_sysfs_driver(nic, driver);
	if (transport)
		rw_leave_out(nic, 0, RW_LEFT_OUT_TRANSPORT, "%s", transport);
	else if (node == NODE_MISSING)
		rw_leave_out(nic, 0, RW_LEFT_OUT_NOT_LISTED,
			     "has no node in " RW_DEVICE_NODES ", so it was not given to this "
			     "container (--device " RW_DEVICE_NODES
			     " in Docker, or an RDMA resource "
			     "in the pod)");
	else if ((reason = why_of_no_use(nic)))
		rw_leave_out(nic, 0, RW_LEFT_OUT_NOT_LISTED, "%s", reason);
	else if (access(SYSFS_VERBS, F_OK))
		rw_leave_out(nic, 0, RW_LEFT_OUT_NO_PROVIDER,
			     "is active, but the kernel offers no verbs to programs (modprobe "
			     "ib_uverbs)");
	else if (node == NODE_NEVER_MADE && is_infiniband(nic))
		rw_leave_out(nic, 0, RW_LEFT_OUT_NOT_LISTED,
			     "offers no verbs to programs, as with a device that only manages the "
			     "planes of a port");
	else
		rw_leave_out(
			nic, 0, RW_LEFT_OUT_NO_PROVIDER,
			"is active in the kernel (driver %s), but libibverbs does not list it: "
			"its provider is missing, or does not match that driver. Install the "
			"provider of the host's driver release (rdma-core, ibverbs-providers, or "
			"the vendor's), or leave it out with NCCL_IB_HCA",
			driver);
}

void rw_explain_no_device(int err, struct rw_why *why)
{
	char shared[4];

	rw_sysfs_read(shared, sizeof(shared), "/sys/module/ib_core/parameters/netns_mode");
	if (err)
		rw_why_write(why, "Cannot list the RDMA devices (%s).", rw_errno_text(err));
	else
		rw_why_write(why, "There is no RDMA device.");
	if (err && err != -ENOSYS)
		rw_explain_more(why, " See whether ibv_devices can.");
	else if (shared[0] == 'N')
		rw_explain_more(why,
				" Here each belongs to one network namespace, and this one has "
				"none: ask for an RDMA resource, or use \"rdma dev set NAME "
				"netns\".");
	else
		rw_explain_more(why,
				" The kernel shows none in " RW_SYSFS_NICS ". Load %sthe NIC's "
				"RDMA driver on the host, until ibv_devices lists one.",
				err ? "ib_uverbs and " : "");
}
