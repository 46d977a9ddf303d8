/* Why a NIC or a port that libibverbs lists cannot be used. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/internal.h"
#include "device/limits.h"

#define VENDOR_AMAZON 0x1d0f

const char *rw_transport_reason(enum ibv_transport_type transport)
{
	switch (transport) {
	case IBV_TRANSPORT_IWARP:
		return "is an iWARP device, and Railweave needs InfiniBand or RoCE (if the NIC can "
		       "do both, switch it to RoCE)";
	case IBV_TRANSPORT_USNIC:
	case IBV_TRANSPORT_USNIC_UDP:
		return "is a usNIC device, which has no reliable connections";
	case IBV_TRANSPORT_UNSPECIFIED:
		return "is an EFA device, which has no reliable connections (use aws-ofi-nccl)";
	default:
		return NULL;
	}
}

/* The ports by which an HGX board's NVSwitches are managed look like any other InfiniBand port. */
static bool manages_switches(const struct rw_port *port)
{
	return port->nic->limits.vendor_id == RW_VENDOR_MELLANOX &&
	       port->initial.link_layer != IBV_LINK_LAYER_ETHERNET &&
	       rw_sysfs_vpd_holds(port->nic->name, "SMDL=SW_MNG");
}

static bool leave_out_by_transport(const struct rw_port *port)
{
	const struct rw_nic *nic = port->nic;
	const char *reason = rw_transport_reason(nic->limits.vendor_id == VENDOR_AMAZON
							 ? IBV_TRANSPORT_UNSPECIFIED
							 : nic->transport);

	if (reason)
		rw_leave_out(nic->name, port->number, RW_LEFT_OUT_TRANSPORT, "%s", reason);
	return reason;
}

/* An iWARP device is judged by its GIDs, as one that has an address there may speak RoCE too. */
bool rw_leave_out_if_wrong_kind(const struct rw_port *port)
{
	if (!manages_switches(port))
		return port->nic->transport != IBV_TRANSPORT_IWARP && leave_out_by_transport(port);
	rw_leave_out(port->nic->name, port->number, RW_LEFT_OUT_SWITCH_MANAGEMENT,
		     "only manages this host's NVSwitches (its VPD says SMDL=SW_MNG), and leads to "
		     "no other host");
	return true;
}

static bool interface_is_off(const struct rw_port *port)
{
	char interface[IF_NAMESIZE], flags[16];

	return !rw_port_interface(port, 0, interface) &&
	       !rw_sysfs_read(flags, sizeof(flags), "/sys/class/net/%s/flags", interface) &&
	       !(strtoul(flags, NULL, 16) & IFF_UP);
}

static bool port_file_holds(const struct rw_port *port, const char *file, const char *word)
{
	char text[32];

	rw_sysfs_read(text, sizeof(text), RW_SYSFS_NICS "/%s/ports/%u/%s", port->nic->name,
		      port->number, file);
	return strstr(text, word);
}

/* An Ethernet port calls itself disabled whenever it has no link. */
static const char *why_down(const struct rw_port *port)
{
	if (!port_file_holds(port, "link_layer", "InfiniBand"))
		return interface_is_off(port)
			       ? "is down, as its network interface is (ip link set INTERFACE up)"
			       : "is down (check the cable, the switch's port, and ip link)";
	return port_file_holds(port, "phys_state", "Disabled")
		       ? "is down, as it is disabled (ibportstate enables it)"
		       : "is down (check the cable, the switch's port, and ibstat)";
}

static const char *why_not_active(const struct rw_port *port, enum ibv_port_state state)
{
	if (port->initial.link_layer != IBV_LINK_LAYER_INFINIBAND)
		return "has a link but is not active yet (see ip link and dmesg)";
	if (state == IBV_PORT_INIT)
		return "has a link but is still in INIT, as no subnet manager has set it up (start "
		       "opensm, or the switch's; sminfo shows it)";
	return "has a link, but the subnet manager has not finished with it (try again, or see "
	       "its log)";
}

void rw_leave_out_inactive(const struct rw_port *port, enum ibv_port_state state)
{
	if (leave_out_by_transport(port) || rw_leave_out_if_wrong_kind(port))
		return;
	if (state == IBV_PORT_INIT || state == IBV_PORT_ARMED)
		rw_leave_out(port->nic->name, port->number, RW_LEFT_OUT_NOT_ACTIVE, "%s",
			     why_not_active(port, state));
	else
		rw_leave_out(port->nic->name, port->number, RW_LEFT_OUT_DOWN, "%s", why_down(port));
}

void rw_leave_out_unaddressed(struct rw_port *port)
{
	const char *reason = "has no GID in this network namespace (its interface is down, or "
			     "belongs to another container)";
	struct rw_port_status status;
	struct rw_port_facts facts;

	if (leave_out_by_transport(port))
		return;
	if (!rw_port_read(port, &status, &facts) && facts.state != IBV_PORT_ACTIVE) {
		rw_leave_out_inactive(port, facts.state);
		return;
	}
	if (status.link_layer == IBV_LINK_LAYER_INFINIBAND)
		reason = "has no GID, as it has no GUID (a virtual function is given one on the "
			 "host: ip link set INTERFACE vf N port_guid)";
	rw_leave_out(port->nic->name, port->number, RW_LEFT_OUT_NO_GID, "%s", reason);
}

/* Advice is in sentences, and a reason ends without a full stop. */
static void drop_full_stop(struct rw_why *why)
{
	size_t length = strlen(why->text);

	if (length && why->text[length - 1] == '.')
		why->text[length - 1] = '\0';
}

/* When the node is refused libibverbs tries another path, and gives the error of that one. */
static int error_of_node(const char *node, int err)
{
	int fd = open(node, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return errno == ENOENT ? err : -errno;
	close(fd);
	return err;
}

void rw_describe_open_failure(const struct ibv_device *device, int err, const char *again,
			      struct rw_why *why)
{
	char node[sizeof(RW_DEVICE_NODES) + sizeof(device->dev_name)];
	char driver[RW_DRIVER_NAME_BYTES];

	snprintf(node, sizeof(node), RW_DEVICE_NODES "/%s", device->dev_name);
	err = error_of_node(node, err);
	rw_why_write(why, "cannot be opened%s (%s).", again, rw_errno_text(err));
	if (err == -EACCES) {
		rw_explain_more(why, " User %u needs to read and write %s: see its mode and owner.",
				getuid(), node);
	} else if (err == -EPERM || err == -ENOENT) {
		rw_explain_more(why,
				" The container's permissions (its device cgroup, or Slurm's) must "
				"allow %s, as --device does in Docker.",
				node);
	} else if (err == -EINVAL || err == -EOPNOTSUPP || err == -EPROTONOSUPPORT) {
		rw_sysfs_driver(device->name, driver);
		rw_explain_more(why, " Install the provider that matches the host's driver (%s).",
				driver);
	} else {
		rw_explain_setup_failure(err, why);
	}
	drop_full_stop(why);
}

void rw_describe_setup_failure(int err, const char *again, struct rw_why *why)
{
	rw_why_write(why, "cannot be set up%s (%s).", again, rw_errno_text(err));
	rw_explain_setup_failure(err, why);
	drop_full_stop(why);
}
