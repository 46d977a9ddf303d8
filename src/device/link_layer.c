/*
 * Chooses between InfiniBand and RoCE on a host that has both. Ports of the lesser kind are nearly
 * always for storage or management.
 *
 * Distances come from sysfs here, as hwloc may be missing and is slow to load.
 */
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/candidate.h"
#include "device/internal.h"

#define PCI_DEVICES "/sys/bus/pci/devices"
#define VENDOR_NVIDIA "0x10de"
#define DISPLAY_CLASS "0x03"

/* So that the ports beside the GPUs outweigh as much bandwidth elsewhere. */
#define WEIGHT_BESIDE_A_GPU 2

static bool is_infiniband(const struct rw_candidate *candidate)
{
	return candidate->port.initial.link_layer == IBV_LINK_LAYER_INFINIBAND;
}

static bool is_gpu(const char *address)
{
	char text[16];

	rw_sysfs_read(text, sizeof(text), PCI_DEVICES "/%s/vendor", address);
	if (strcmp(text, VENDOR_NVIDIA) != 0)
		return false;
	rw_sysfs_read(text, sizeof(text), PCI_DEVICES "/%s/class", address);
	return !strncmp(text, DISPLAY_CLASS, strlen(DISPLAY_CLASS));
}

/* Each bridge above both counts for more than a NUMA node in common. */
static int nearness(const struct rw_port *port, const char *gpu_folder, int gpu_node)
{
	const char *folder = rw_port_folder(port);
	int bridges = folder ? rw_pci_bridges_in_common(folder, gpu_folder) : 0;

	return 2 * bridges + (gpu_node >= 0 && port->numa_node == gpu_node);
}

static void mark_ports_that_serve(const char *gpu_folder, struct rw_candidate *candidates,
				  unsigned count)
{
	int node = rw_sysfs_numa_node(gpu_folder);
	int nearest[2] = { 0, 0 }; /* RoCE, InfiniBand */

	for (struct rw_candidate *each = candidates; each < candidates + count; each++) {
		int *best = &nearest[is_infiniband(each)];

		if (each->usable)
			*best = RW_MAX(*best, nearness(&each->port, gpu_folder, node));
	}
	for (struct rw_candidate *each = candidates; each < candidates + count; each++)
		each->serves_a_gpu |=
			nearness(&each->port, gpu_folder, node) > nearest[!is_infiniband(each)];
}

static void mark_ports_that_serve_gpus(struct rw_candidate *candidates, unsigned count)
{
	DIR *devices = opendir(PCI_DEVICES);
	const struct dirent *entry;

	if (!devices)
		return;
	while ((entry = readdir(devices))) {
		char link[sizeof(PCI_DEVICES) + sizeof(entry->d_name)];
		char folder[PATH_MAX];

		snprintf(link, sizeof(link), PCI_DEVICES "/%s", entry->d_name);
		if (is_gpu(entry->d_name) && realpath(link, folder))
			mark_ports_that_serve(folder, candidates, count);
	}
	closedir(devices);
}

static bool has_both_kinds(const struct rw_candidate *candidates, unsigned count)
{
	bool seen[2] = { false, false };

	for (const struct rw_candidate *each = candidates; each < candidates + count; each++)
		seen[is_infiniband(each)] |= each->usable;
	return seen[0] && seen[1];
}

static uint8_t greater_link_layer(const struct rw_candidate *candidates, unsigned count)
{
	uint64_t weights[2] = { 0, 0 };

	for (const struct rw_candidate *each = candidates; each < candidates + count; each++)
		if (each->usable)
			weights[is_infiniband(each)] +=
				(uint64_t)each->port.initial.speed *
				(each->serves_a_gpu ? WEIGHT_BESIDE_A_GPU : 1);
	return weights[1] >= weights[0] ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
}

void rw_drop_lesser_link_layer(struct rw_candidate *candidates, unsigned count)
{
	uint8_t kept;

	if (!has_both_kinds(candidates, count))
		return;
	mark_ports_that_serve_gpus(candidates, count);
	kept = greater_link_layer(candidates, count);
	for (struct rw_candidate *each = candidates; each < candidates + count; each++) {
		const struct rw_port *port = &each->port;

		if (!each->usable || each->named || each->serves_a_gpu ||
		    port->initial.link_layer == kept)
			continue;
		each->usable = false;
		rw_leave_out(
			port->nic->name, port->number, RW_LEFT_OUT_LINK_LAYER,
			"is %s, which cannot be paired with %s, whose ports have more "
			"bandwidth or are nearer to the GPUs (name it in NCCL_IB_HCA to use it)",
			rw_link_layer_name(port->initial.link_layer), rw_link_layer_name(kept));
	}
}
