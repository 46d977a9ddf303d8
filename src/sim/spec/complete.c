/* Fills in what a fabric file leaves open. */
#include <string.h>

#include "sim/spec/parser.h"

#define FIRST_BUS 0x10 /* the buses below are left to the roots and the first switches */
#define FIRST_LID 0x100

/* Its GPUs follow its NICs. */
static struct sim_pci *device_of(struct sim_spec *spec, const struct sim_host_spec *host,
				 uint32_t i)
{
	if (i < host->nic_count)
		return &spec->nics[host->first_nic + i].pci;
	return &spec->gpus[host->first_gpu + i - host->nic_count].pci;
}

static uint32_t free_bus(struct sim_spec *spec, const struct sim_host_spec *host, uint32_t bus)
{
	for (uint32_t i = 0; i < host->nic_count + host->gpu_count; i++) {
		if (device_of(spec, host, i)->address >> 8 == bus)
			return free_bus(spec, host, bus + 1);
	}
	return bus;
}

/* The functions of one card, and the devices under one switch, are in one place. */
static bool place_device(struct sim_spec *spec, const struct sim_host_spec *host, uint32_t index,
			 struct sim_error *error)
{
	struct sim_pci *device = device_of(spec, host, index);
	char text[SIM_PCI_TEXT];

	for (uint32_t i = 0; i < index; i++) {
		const struct sim_pci *other = device_of(spec, host, i);

		if (other->address == device->address)
			return sim_refuse(error, "%s has two devices at %s", host->name,
					  sim_pci_text(device->address, text));
		if (other->address >> 8 == device->address >> 8) {
			SIM_COPY_TEXT(device->label, other->label);
			device->numa = other->numa;
		} else if (!strcmp(other->label, device->label) && other->numa != device->numa &&
			   device->label[0] && other->address != SIM_NONE) {
			return sim_refuse(error, "%s has pcie_switch=%s on two NUMA nodes",
					  host->name, device->label);
		}
	}
	if (!device->label[0])
		sim_pci_text(device->address, device->label);
	return true;
}

/* A Data Direct function lies beside its NIC, unless the file names a GPU's switch. */
static bool place_direct(const struct sim_spec *spec, const struct sim_host_spec *host,
			 struct sim_nic_spec *nic, struct sim_error *error)
{
	const struct sim_pci *beside = nic->direct.label[0] ? NULL : &nic->pci;
	uint32_t address = nic->direct.address;

	if (!beside && address == SIM_NONE)
		return sim_refuse(error,
				  "%s:%s has data_direct_switch=, which needs data_direct=ADDRESS",
				  host->name, nic->name);
	for (uint32_t i = host->first_gpu; !beside && i < host->first_gpu + host->gpu_count; i++) {
		if (!strcmp(spec->gpus[i].pci.label, nic->direct.label))
			beside = &spec->gpus[i].pci;
	}
	if (!beside)
		return sim_refuse(
			error, "%s:%s has data_direct_switch=%s, but no GPU has that pcie_switch=",
			host->name, nic->name, nic->direct.label);
	nic->direct = nic->pci;
	nic->direct.address = address;
	nic->direct.numa = beside->numa;
	SIM_COPY_TEXT(nic->direct.label, beside->label);
	return true;
}

static bool complete_pci(struct sim_spec *spec, const struct sim_host_spec *host,
			 struct sim_error *error)
{
	uint32_t bus = FIRST_BUS;

	for (uint32_t i = 0; i < host->nic_count + host->gpu_count; i++) {
		struct sim_pci *device = device_of(spec, host, i);

		if (device->address == SIM_PCI_ASSIGN) {
			bus = free_bus(spec, host, bus);
			device->address = bus << 8;
		}
		if (device->address != SIM_NONE && !place_device(spec, host, i, error))
			return false;
	}
	for (uint32_t i = 0; i < host->nic_count; i++) {
		if (!place_direct(spec, host, &spec->nics[host->first_nic + i], error))
			return false;
	}
	return true;
}

static void store_big_endian(uint8_t *out, uint64_t value, unsigned bytes)
{
	for (unsigned i = 0; i < bytes; i++)
		out[i] = (uint8_t)(value >> 8 * (bytes - 1 - i));
}

/* From the range kept for benchmarks: a /24 for each rail while the hosts fit in one. */
static struct sim_gid assigned_address(const struct sim_spec *spec, uint32_t index)
{
	uint32_t host = spec->nics[spec->ports[index].nic].host;
	uint32_t rail = index - spec->nics[spec->hosts[host].first_nic].first_port;
	uint32_t offset =
		spec->host_count < 255 && rail < 256 ? rail << 8 | (host + 1) : 0x10000 + index + 1;
	struct sim_gid gid = { .raw = { [10] = 0xff, [11] = 0xff }, .prefix = 96 + 15 };

	store_big_endian(gid.raw + 12, (198U << 24 | 18U << 16) + offset, 4);
	return gid;
}

static void build_gid_table(struct sim_spec *spec, uint32_t index)
{
	struct sim_port_spec *port = &spec->ports[index];
	struct sim_gid addresses[SIM_MAX_GIDS / 2] = { { .prefix = 64 } };
	uint32_t count = port->gid_count;

	memcpy(addresses[0].raw, port->subnet, 8);
	store_big_endian(addresses[0].raw + 8, spec->nics[port->nic].guid + port->number - 1, 8);
	if (port->link == SIM_LINK_IB) {
		port->gids[0] = addresses[0];
		port->gid_count = 1;
		return;
	}
	if (count == SIM_NONE) {
		port->gids[0] = assigned_address(spec, index);
		count = 1;
	}
	memcpy(addresses + 1, port->gids, count * sizeof(addresses[0]));
	port->gid_count = 2 * (count + 1);
	for (uint32_t i = 0; i < port->gid_count; i++) {
		port->gids[i] = addresses[i / 2];
		port->gids[i].index = i;
		port->gids[i].type = i % 2 ? SIM_GID_V2 : SIM_GID_V1;
	}
}

static void complete_port(struct sim_spec *spec, uint32_t index)
{
	struct sim_port_spec *port = &spec->ports[index];
	const struct sim_host_spec *host = &spec->hosts[spec->nics[port->nic].host];
	bool ib = port->link == SIM_LINK_IB;
	uint32_t spare = port->gid_table ? 1 : 9;

	if (!port->real_rate)
		port->real_rate = port->rate;
	if (ib && !port->lid)
		port->lid = FIRST_LID + index;
	if (!port->netdev[0])
		snprintf(port->netdev, sizeof(port->netdev), "sim%u",
			 index - spec->nics[host->first_nic].first_port);
	if (!port->own_gids)
		build_gid_table(spec, index);
	if (!port->gid_table)
		port->gid_table = ib ? 8 : 16;
	for (struct sim_gid *gid = port->gids; gid < port->gids + port->gid_count; gid++) {
		if (ib)
			gid->type = SIM_GID_IB;
		else if (!gid->netdev[0])
			SIM_COPY_TEXT(gid->netdev, port->netdev);
		port->gid_table =
			(uint32_t)sim_min(256, sim_max(port->gid_table, gid->index + spare));
	}
}

bool sim_spec_complete(struct sim_spec *spec, struct sim_error *error)
{
	error->line = 0;
	if (!spec->host_count)
		return sim_refuse(error, "the fabric has no host; add a line such as 'host a'");
	for (uint32_t i = 0; i < spec->host_count; i++) {
		if (!complete_pci(spec, &spec->hosts[i], error))
			return false;
	}
	for (uint32_t i = 0; i < spec->nic_count; i++)
		spec->nics[i].guid = 0x02005eef10000000ULL + 0x100ULL * (i + 1);
	for (uint32_t i = 0; i < spec->port_count; i++)
		complete_port(spec, i);
	for (uint32_t i = 0; i < spec->switch_count; i++)
		spec->switches[i].router = spec->switches[spec->switches[i].network].router;
	return sim_check_routers(spec, error);
}
