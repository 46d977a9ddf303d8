/*
 * NCCL remembers its list of devices from one init to the next. So once it has seen the ports, a
 * later start opens the same ones in the same order, whatever state they are in. A NIC that dies
 * under a job is opened again in the same way.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fork.h"
#include "base/settings.h"
#include "device/internal.h"
#include "dl/verbs.h"

static char nic_names[RW_MAX_PORTS][IBV_SYSFS_NAME_MAX] RW_SURVIVES_FORK; /* by port */
static atomic_uint kept_count RW_SURVIVES_FORK; /* set once the rest is complete */
static char kept_hca[RW_SETTING_TEXT_BYTES] RW_SURVIVES_FORK;

static const char *hca_setting(void)
{
	return rw_settings.hca ? rw_settings.hca : "";
}

void rw_ports_keep(void)
{
	for (unsigned i = 0; i < rw_port_count(); i++)
		memcpy(nic_names[i], rw_port_at(i)->nic->name, sizeof(nic_names[i]));
	snprintf(kept_hca, sizeof(kept_hca), "%s", hca_setting());
	kept_count = rw_port_count();
}

bool rw_ports_are_kept(void)
{
	return kept_count;
}

static int make_usable(struct rw_nic *nic, const struct rw_port *port, struct rw_why *why)
{
	const char *variable = rw_variable_that_removes_locks(nic);
	int err;

	if (variable)
		return rw_explain(why, -EINVAL, "would run without its driver's locks (unset %s)",
				  variable);
	err = rw_nic_prepare(nic);
	if (err) {
		rw_describe_setup_failure(err, " again", why);
		return err;
	}
	/* A name may pass to another card when drivers are loaded again. */
	if (rw_pci_parse(nic->pci_folder) != port->nic_pci)
		return rw_explain(why, -ENODEV, "is now the name of another card (check dmesg)");
	if (port->data_direct && !nic->data_direct_folder)
		return rw_explain(why, -ENODEV, "has lost its Data Direct function (check dmesg)");
	return 0;
}

/* NULL, with what follows the NIC's name in a sentence. */
static struct rw_nic *reopen_nic(struct ibv_device **devices, const char *name,
				 const struct rw_port *port, struct rw_why *why)
{
	struct rw_nic *nic;
	int err;

	while (*devices && strcmp(rw_verbs.get_device_name(*devices), name) != 0)
		devices++;
	if (!*devices) {
		rw_why_write(why, "is no longer listed (check ibv_devices and dmesg)");
		return NULL;
	}
	err = rw_nic_open(*devices, &nic);
	if (err) {
		rw_describe_open_failure(*devices, err, " again", why);
		return NULL;
	}
	if (!make_usable(nic, port, why))
		return nic;
	rw_nic_close(nic);
	return NULL;
}

/* Cards that are reset together may come back under each other's names. */
static const char *present_name(struct ibv_device **devices, const struct rw_nic *old)
{
	const char *name = old->name;

	for (; *devices && old->limits.node_guid; devices++) {
		if (rw_verbs.get_device_guid(*devices) != old->limits.node_guid)
			continue;
		name = rw_verbs.get_device_name(*devices);
		if (!strcmp(name, old->name))
			break;
	}
	return name;
}

struct rw_nic *rw_nic_open_again(const struct rw_port *port)
{
	struct ibv_device **devices = rw_verbs.get_device_list(NULL);
	struct rw_nic *nic;
	struct rw_why why;

	if (!devices)
		return NULL;
	nic = reopen_nic(devices, present_name(devices, port->nic), port, &why);
	rw_verbs.free_device_list(devices);
	if (!nic || rw_nic_adopt(nic))
		return nic;
	rw_nic_close(nic);
	return NULL;
}

/* One that cannot be had counts as dead, so connections go round it. NULL: out of memory. */
static struct rw_nic *nic_for(const struct rw_port *port, struct ibv_device **devices)
{
	const char *name = nic_names[port->index];
	struct rw_nic *nic;
	struct rw_why why;

	for (unsigned i = 0; i < port->index; i++)
		if (!strcmp(nic_names[i], name))
			return rw_port_at(i)->nic;
	nic = reopen_nic(devices, name, port, &why);
	if (nic)
		return nic;

	rw_leave_out(name, 0, RW_LEFT_OUT_OTHER, "%s", why.text);
	nic = calloc(1, sizeof(*nic));
	if (nic) {
		memcpy(nic->name, name, sizeof(nic->name));
		nic->dead = true;
	}
	return nic;
}

/* It is up only with an address as good as its last. The settings then choose among them anew. */
static void read_again(struct rw_port *port)
{
	struct rw_port_status last = port->initial;
	struct rw_port_status now;

	port->warned = ~0U;
	rw_port_query(port, &now);
	port->warned = 0;
	if (now.up) {
		port->initial.gid_count = 0;
		rw_port_query(port, &now);
	}
	last.up = false;
	port->initial = now.up ? now : last;
	if (!now.up && !port->nic->dead)
		rw_info("%s is down or has no address. It is still offered, and will be used when "
			"it returns.",
			port->name);
}

int rw_ports_reopen(struct ibv_device **devices, struct rw_why *why)
{
	bool any = false;

	if (strcmp(kept_hca, hca_setting()) != 0)
		rw_settings_note(RW_NOTE_DOUBTFUL, "NCCL_IB_HCA",
				 "NCCL_IB_HCA has changed since the first communicator, but NCCL "
				 "remembers the devices, so they stay. Start a new process to "
				 "change them.");
	for (unsigned i = 0; i < kept_count; i++) {
		struct rw_port port = *rw_port_as_it_was(i);
		struct rw_nic *nic = nic_for(&port, devices);

		if (!nic) {
			rw_ports_close();
			return rw_explain(why, -ENOMEM, "Out of memory while opening the ports.");
		}
		port.nic = nic;
		any |= !nic->dead;
		read_again(&port);
		rw_port_adopt(&port);
	}
	if (any) {
		rw_left_out_log();
		return 0;
	}
	rw_ports_close();
	rw_left_out_explain(why);
	return -ENODEV;
}
