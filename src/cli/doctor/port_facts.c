#include "cli/doctor/port_facts.h"

#include <netinet/in.h>
#include <string.h>

#include "cli/doctor/pcie.h"
#include "cli/inventory.h"
#include "device/topology.h"

#define FULL_MEMBER 0x8000

/* All-to-all among 2048 ranks takes a queue pair each way, and NCCL uses several channels. */
#define ENOUGH_QUEUE_PAIRS 4096

struct exam {
	struct rw_check *check;
	struct rw_port *port;
	const struct rw_port_status *status;
	bool gpus_exist;
	json_t *facts;
	char link_line[256], host_line[256];
};

static void set_fact(struct exam *exam, const char *name, json_t *value)
{
	json_object_set_new(exam->facts, name, value);
}

static void examine_link(struct exam *exam)
{
	const struct rw_port *port = exam->port;
	const bool roce = exam->status->link_layer == IBV_LINK_LAYER_ETHERNET;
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

	if (exam->status->mtu < (roce ? IBV_MTU_4096 : IBV_MTU_2048))
		rw_check_find(
			exam->check, RW_SEVERITY_WARNING, "mtu-small",
			roce ? "Raise the MTU of its interface, and of the switches, to 4200 or "
			       "more."
			     : "Raise the MTU in the subnet manager's partition settings.",
			"%s has an MTU of %d, not 4096. Every path through it runs at that "
			"MTU, and loses bandwidth to headers.",
			port->name, mtu);
}

static void examine_roce_address(struct exam *exam, const char *text)
{
	const struct rw_gid *gid = &exam->status->gids[0];
	struct in6_addr address;

	set_fact(exam, "roce_version",
		 gid->roce_version ? json_integer(gid->roce_version) : json_null());
	memcpy(&address, gid->raw, sizeof(address));
	if (IN6_IS_ADDR_LINKLOCAL(&address) || gid->roce_version == 1)
		rw_check_find(exam->check, RW_SEVERITY_WARNING, "gid-not-routable",
			      "Give its interface an IP address, and unset NCCL_IB_GID_INDEX and "
			      "NCCL_IB_ROCE_VERSION_NUM.",
			      "%s uses GID %u (%s), which cannot cross a router.", exam->port->name,
			      gid->index, text);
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
		rw_check_find(exam->check, RW_SEVERITY_PROBLEM, "pkey-limited", advice.text,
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

	set_fact(exam, "max_qp", json_integer(limits->max_qp));
	if (limits->max_qp < ENOUGH_QUEUE_PAIRS)
		rw_check_find(
			exam->check, RW_SEVERITY_WARNING, "few-queue-pairs",
			"Raise the limit in the NIC's driver or firmware, or use fewer channels "
			"(NCCL_MAX_P2P_NCHANNELS).",
			"%s allows only %d queue pairs for all processes together. All-to-all "
			"takes two for each peer and channel.",
			exam->port->name, limits->max_qp);
}

static void judge_pcie(struct exam *exam, const struct rw_pcie *pcie)
{
	static const char fix[] = "Reseat the card, or move it to a better slot; lspci -vv shows "
				  "LnkSta against LnkCap.";
	const char *name = exam->port->name;

	if (pcie->rate > 0 && pcie->lanes && rw_pcie_capacity(pcie) < exam->status->speed)
		rw_check_find(
			exam->check, RW_SEVERITY_WARNING, "pcie-slow", fix,
			"%s runs at %g Gb/s, but its PCIe link carries %.0f Gb/s: x%u at %g GT/s, "
			"where the card can do x%u at %g GT/s.",
			name, exam->status->speed / 1000.0, rw_pcie_capacity(pcie) / 1000,
			pcie->lanes, pcie->rate, pcie->most_lanes, pcie->best_rate);
	else if (pcie->lanes && pcie->lanes < pcie->most_lanes)
		rw_check_find(exam->check, RW_SEVERITY_NOTE, "pcie-narrow", fix,
			      "%s has %u of its %u PCIe lanes.", name, pcie->lanes,
			      pcie->most_lanes);
	if (*pcie->acs_bridge && exam->gpus_exist)
		rw_check_find(
			exam->check, RW_SEVERITY_WARNING, "pcie-acs",
			"On bare metal, turn ACS off in the firmware or with setpci. A virtual "
			"machine needs it; turn on ATS in the NIC instead.",
			"ACS on PCIe switch port %s sends the GPU traffic of %s up through the "
			"CPU, which is slow or fails.",
			pcie->acs_bridge, name);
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
	judge_pcie(exam, &pcie);
}

/* NCCL lets a NIC reach a GPU's memory only through PCIe switches. */
static json_t *nearest_cuda_device(const struct exam *exam)
{
	const json_t *devices = rw_check_recall(exam->check, "cuda", "devices");

	for (size_t i = 0; i < json_array_size(devices); i++) {
		rw_pci_id gpu = rw_pci_parse(json_string_value(json_array_get(devices, i)));

		if (rw_gpu_distance(exam->port, gpu) <= RW_DISTANCE_SWITCH)
			return json_integer((json_int_t)i);
	}
	return json_null();
}

static void examine_gpu_route(struct exam *exam)
{
	const struct rw_nic *nic = exam->port->nic;
	const char *route = NULL;

	if (exam->port->data_direct)
		route = "Data Direct";
	else if (nic->dmabuf)
		route = "dma-buf";
	else if (nic->peer_memory)
		route = "peer memory";
	set_fact(exam, "gpu_route", rw_json_text(route));
	set_fact(exam, "nearest_cuda_device", nearest_cuda_device(exam));
	rw_append(exam->host_line, sizeof(exam->host_line), ", GPU memory %s%s",
		  route ? "by " : "out of reach", route ? route : "");
	if (!route && exam->gpus_exist)
		rw_check_find(
			exam->check, RW_SEVERITY_WARNING, "no-gpudirect",
			"Run modprobe nvidia-peermem, or use Linux 5.12 or later with NVIDIA's "
			"open kernel modules.",
			"%s takes no dma-buf and no peer-memory module is loaded, so NCCL will "
			"copy all its data through host memory.",
			exam->port->name);
}

json_t *rw_examine_port(struct rw_check *check, struct rw_port *port, bool gpus_exist)
{
	struct exam exam = {
		.check = check,
		.port = port,
		.status = &port->initial,
		.gpus_exist = gpus_exist,
		.facts = json_pack("{s:o}", "name", rw_json_text(port->name)),
	};
	char name[RW_PORT_NAME_BYTES];

	snprintf(name, sizeof(name), "%s:%u", port->nic->name, port->number);
	set_fact(&exam, "drain_name", rw_json_text(name));
	examine_link(&exam);
	examine_address(&exam);
	examine_queues(&exam);
	examine_pcie(&exam);
	examine_gpu_route(&exam);
	rw_check_line(check, "%s  %s", port->name, exam.link_line);
	rw_check_line(check, "%*s  %s", (int)strlen(port->name), "", exam.host_line);
	return exam.facts;
}
