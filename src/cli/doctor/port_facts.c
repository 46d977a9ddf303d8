#include "cli/doctor/port_facts.h"

#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "base/sysfs.h"
#include "cli/nccl_conf.h"
#include "device/device_name.h"

#define FULL_MEMBER 0x8000

/* What the kernel's iboe_get_mtu() takes off an interface's MTU. */
#define ROCE_HEADER_BYTES 96

/* All-to-all among 2048 ranks takes a queue pair each way, and NCCL uses several channels. */
#define ENOUGH_QUEUE_PAIRS 4096

struct exam {
	struct rw_check *check;
	struct rw_port *port;
	const struct rw_port_status *status;
	const struct rw_gpus *gpus;
	bool storage;
	json_t *facts;
	char link_line[256], host_line[256];
};

static void set_fact(struct exam *exam, const char *name, json_t *value)
{
	json_object_set_new(exam->facts, name, value);
}

static enum rw_severity weigh(const struct exam *exam, enum rw_severity severity,
			      struct rw_why *fix)
{
	return rw_severity_for_port(exam->storage, severity, fix);
}

static void examine_link(struct exam *exam)
{
	const struct rw_port *port = exam->port;
	const int mtu = 128 << exam->status->mtu;

	set_fact(exam, "link_layer", json_string(rw_link_layer_name(exam->status->link_layer)));
	set_fact(exam, "gbit_per_second", json_real(exam->status->speed / 1000.0));
	set_fact(exam, "bond_members", json_integer(port->bond_members));
	set_fact(exam, "mtu", json_integer(mtu));
	rw_append(exam->link_line, sizeof(exam->link_line), "active, %s, %g Gb/s",
		  rw_link_layer_name(exam->status->link_layer), exam->status->speed / 1000.0);
	if (port->bond_members > 1)
		rw_append(exam->link_line, sizeof(exam->link_line), " (a bond of %u links)",
			  port->bond_members);
	rw_append(exam->link_line, sizeof(exam->link_line), ", MTU %d", mtu);
}

static void read_interface(const struct rw_port *port, unsigned gid_index, char name[IF_NAMESIZE])
{
	rw_sysfs_read(name, IF_NAMESIZE, RW_SYSFS_NICS "/%s/ports/%u/gid_attrs/ndevs/%u",
		      port->nic->name, port->number, gid_index);
}

/* The port follows its own interface, whose GID is the first, and not a VLAN's. */
static void advise_on_roce_mtu(const struct rw_port *port, uint8_t wanted, struct rw_why *fix)
{
	const long needed = (128L << wanted) + ROCE_HEADER_BYTES;
	char interface[IF_NAMESIZE], mtu[16];

	read_interface(port, 0, interface);
	if (!*interface || rw_sysfs_read(mtu, sizeof(mtu), "/sys/class/net/%s/mtu", interface))
		rw_explain_mtu_remedy(port, port->initial.mtu, wanted, fix);
	else if (strtol(mtu, NULL, 10) < needed)
		rw_why_write(fix,
			     "The MTU of %s is %s. Raise it, and the switches', to %ld or more.",
			     interface, mtu, needed);
	else
		rw_why_write(fix,
			     "The MTU of %s, %s, is enough. Look at the interface under it, or at "
			     "the physical function's on the host.",
			     interface, mtu);
}

static void examine_mtu(struct exam *exam)
{
	const struct rw_port *port = exam->port;
	const bool roce = exam->status->link_layer == IBV_LINK_LAYER_ETHERNET;
	const uint8_t best = port->max_mtu ?: IBV_MTU_4096;
	struct rw_why fix = { "" };

	if (exam->status->mtu >= RW_MIN(best, roce ? IBV_MTU_4096 : IBV_MTU_2048))
		return;
	if (roce)
		advise_on_roce_mtu(port, best, &fix);
	else
		rw_explain_mtu_remedy(port, exam->status->mtu, best, &fix);
	rw_check_find(exam->check, weigh(exam, RW_SEVERITY_WARNING, &fix), "mtu-small", fix.text,
		      "%s has an MTU of %d, and can do %d. Every path through it runs at that MTU, "
		      "and loses bandwidth to headers.",
		      port->name, 128 << exam->status->mtu, 128 << best);
}

static void advise_on_gid(const struct rw_gid *gid, bool link_local, const char *interface,
			  struct rw_why *fix)
{
	const char *setting = NULL;

	if (rw_settings.gid_index == gid->index)
		setting = "NCCL_IB_GID_INDEX";
	else if (!link_local && rw_settings.roce_version == 1)
		setting = "NCCL_IB_ROCE_VERSION_NUM";
	else if (link_local && rw_settings.address_range.family == AF_INET6)
		setting = "NCCL_IB_ADDR_RANGE";
	if (setting)
		rw_why_write(fix, "%s chose it: correct or remove that in %s.", setting,
			     rw_nccl_conf_place(setting));
	else if (link_local)
		rw_why_write(fix, "Give %s an IP address.",
			     *interface ? interface : "its interface");
	else
		rw_why_write(fix,
			     "The port lists no RoCE v2 GID for that address: turn v2 on in its "
			     "driver or firmware, if the NIC has it.");
}

static void examine_roce_address(struct exam *exam, const char *text)
{
	const struct rw_gid *gid = &exam->status->gids[0];
	char interface[IF_NAMESIZE];
	struct in6_addr address;
	struct rw_why fix;

	read_interface(exam->port, gid->index, interface);
	set_fact(exam, "interface", rw_json_text(*interface ? interface : NULL));
	set_fact(exam, "roce_version",
		 gid->roce_version ? json_integer(gid->roce_version) : json_null());
	memcpy(&address, gid->raw, sizeof(address));
	if (!IN6_IS_ADDR_LINKLOCAL(&address) && gid->roce_version != 1)
		return;
	advise_on_gid(gid, IN6_IS_ADDR_LINKLOCAL(&address), interface, &fix);
	rw_check_find(exam->check, weigh(exam, RW_SEVERITY_WARNING, &fix), "gid-not-routable",
		      fix.text, "%s uses GID %u (%s), which cannot cross a router.",
		      exam->port->name, gid->index, text);
}

static void examine_partition(struct exam *exam)
{
	const struct rw_port_status *status = exam->status;
	const bool full = status->pkey & FULL_MEMBER;
	struct rw_why advice = { "" };

	set_fact(exam, "lid", json_integer(status->lid));
	set_fact(exam, "pkey", json_sprintf("0x%04x", status->pkey));
	set_fact(exam, "pkey_index", json_integer(status->pkey_index));
	rw_append(exam->link_line, sizeof(exam->link_line), ", LID %u, P_Key 0x%04x", status->lid,
		  status->pkey);
	if (full && !status->pkey_index)
		return;
	rw_port_advice(exam->port, &advice);
	if (full)
		rw_check_find(exam->check, RW_SEVERITY_NOTE, "pkey-chosen", advice.text,
			      "%s uses partition 0x%04x at index %u, not the default one.",
			      exam->port->name, status->pkey, status->pkey_index);
	else
		rw_check_find(exam->check, weigh(exam, RW_SEVERITY_PROBLEM, &advice),
			      "pkey-limited", advice.text,
			      "%s is a limited member of partition 0x%04x, and cannot talk to "
			      "another such member.",
			      exam->port->name, status->pkey);
}

/* The index of the first port on its subnet and in its partition. */
static unsigned network_of(const struct rw_port *port)
{
	const struct rw_port_status *own = &port->initial;

	for (unsigned i = 0; i < port->index; i++) {
		const struct rw_port_status *other = &rw_port_at(i)->initial;

		if (own->link_layer == other->link_layer &&
		    !((own->pkey ^ other->pkey) & ~FULL_MEMBER) &&
		    rw_gids_share_subnet(&own->gids[0], &other->gids[0]))
			return i;
	}
	return port->index;
}

static void examine_address(struct exam *exam)
{
	const struct rw_gid *gid = &exam->status->gids[0];
	char text[RW_GID_TEXT_BYTES];

	set_fact(exam, "network", json_integer(network_of(exam->port)));
	set_fact(exam, "gid_index", json_integer(gid->index));
	set_fact(exam, "gid", json_string(rw_gid_text(gid, text)));
	rw_append(exam->link_line, sizeof(exam->link_line), ", GID %u (%s)", gid->index, text);
	if (exam->status->link_layer == IBV_LINK_LAYER_ETHERNET)
		examine_roce_address(exam, text);
	else
		examine_partition(exam);
}

static void examine_queues(struct exam *exam)
{
	const struct ibv_device_attr *limits = &exam->port->nic->limits;
	struct rw_why fix = { "Raise the limit in the NIC's driver or firmware, or use fewer "
			      "channels (NCCL_MAX_P2P_NCHANNELS)." };

	set_fact(exam, "max_qp", json_integer(limits->max_qp));
	if (limits->max_qp < ENOUGH_QUEUE_PAIRS)
		rw_check_find(
			exam->check, weigh(exam, RW_SEVERITY_WARNING, &fix), "few-queue-pairs",
			fix.text,
			"%s allows only %d queue pairs for all processes together. All-to-all "
			"takes two for each peer and channel.",
			exam->port->name, limits->max_qp);
}

static void examine_pcie(struct exam *exam)
{
	struct rw_pcie pcie = { 0 };
	char pci[RW_PCI_TEXT_BYTES];

	if (exam->port->nic->pci_folder)
		rw_pcie_read(exam->port->nic->pci_folder, &pcie);
	set_fact(exam, "pci", rw_pci_json(exam->port->pci));
	set_fact(exam, "pcie_lanes", pcie.lanes ? json_integer(pcie.lanes) : json_null());
	set_fact(exam, "pcie_gt_per_second", pcie.lanes ? json_real(pcie.rate) : json_null());
	set_fact(exam, "acs_redirects",
		 pcie.acs_known ? json_boolean(*pcie.acs_bridge) : json_null());
	rw_append(exam->host_line, sizeof(exam->host_line), "%s",
		  rw_pci_text(exam->port->pci, pci));
	if (pcie.lanes)
		rw_append(exam->host_line, sizeof(exam->host_line), ", x%u at %g GT/s", pcie.lanes,
			  pcie.rate);
	rw_append(exam->host_line, sizeof(exam->host_line), ", ACS %s",
		  !pcie.acs_known    ? "not readable"
		  : *pcie.acs_bridge ? "on"
				     : "off");
	rw_judge_slot(exam->check, exam->gpus, exam->port, &pcie);
}

static void examine_gpu_route(struct exam *exam)
{
	const struct rw_nic *nic = exam->port->nic;
	const int gpu = rw_gpus_served_by(exam->gpus, exam->port);
	const char *route = NULL;

	if (exam->port->data_direct)
		route = "Data Direct";
	else if (nic->dmabuf)
		route = "dma-buf";
	else if (nic->peer_memory)
		route = "peer memory";
	set_fact(exam, "gpu_route", rw_json_text(route));
	set_fact(exam, "nearest_cuda_device", gpu < 0 ? json_null() : json_integer(gpu));
	rw_append(exam->host_line, sizeof(exam->host_line), ", GPU memory %s%s",
		  route ? "by " : "out of reach", route ? route : "");
}

static void examine_name(struct exam *exam)
{
	char name[RW_DEVICE_NAME_BYTES];

	rw_port_device_name(exam->port, rw_names_clash_in(rw_check_nccl_release(exam->check)),
			    name);
	set_fact(exam, "nccl_name", rw_json_text(name));
	if (strcmp(name, exam->port->nic->name) != 0)
		rw_append(exam->host_line, sizeof(exam->host_line), ", %s to NCCL", name);
}

json_t *rw_examine_port(struct rw_check *check, const struct rw_gpus *gpus, struct rw_port *port)
{
	struct exam exam = {
		.check = check,
		.port = port,
		.status = &port->initial,
		.gpus = gpus,
		.storage = rw_is_for_storage(gpus, port),
		.facts = json_pack("{s:o}", "name", rw_json_text(port->name)),
	};
	char name[RW_PORT_NAME_BYTES];

	snprintf(name, sizeof(name), "%s:%u", port->nic->name, port->number);
	set_fact(&exam, "drain_name", rw_json_text(name));
	set_fact(&exam, "taken_for_storage", json_boolean(exam.storage));
	examine_link(&exam);
	examine_mtu(&exam);
	examine_address(&exam);
	examine_queues(&exam);
	examine_pcie(&exam);
	examine_gpu_route(&exam);
	examine_name(&exam);
	rw_check_line(check, "%s  %s", port->name, exam.link_line);
	rw_check_line(check, "%*s  %s", (int)strlen(port->name), "", exam.host_line);
	return exam.facts;
}
