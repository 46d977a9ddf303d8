#include "cli/topo/unwired.h"

#include <dirent.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sysfs.h"
#include "device/pci.h"

#define MAX_DEVICES 256
#define MAX_PORTS 64
#define FUNCTION_BITS 3

/* No card has so many cables, so these are planes with ports in reserve. */
#define MANY_PORTS 8

/* Bit 0 stands for port 1. */
struct device {
	char name[NAME_MAX + 1], model[16];
	rw_pci_id pci;
	unsigned ports;
	uint64_t down, active;
};

static struct device devices[MAX_DEVICES];
static unsigned count;

static void read_device(const char *name, struct device *device)
{
	char link[PATH_MAX], folder[PATH_MAX], state[32];

	snprintf(device->name, sizeof(device->name), "%s", name);
	snprintf(link, sizeof(link), RW_SYSFS_NICS "/%s/device", name);
	device->pci = rw_pci_parse(realpath(link, folder));
	rw_sysfs_read(device->model, sizeof(device->model), "%s/device", link);
	while (device->ports < MAX_PORTS &&
	       !rw_sysfs_read(state, sizeof(state), RW_SYSFS_NICS "/%s/ports/%u/state", name,
			      device->ports + 1)) {
		device->down |= (uint64_t)(strtol(state, NULL, 10) == IBV_PORT_DOWN)
				<< device->ports;
		device->active |= (uint64_t)(strtol(state, NULL, 10) == IBV_PORT_ACTIVE)
				  << device->ports;
		device->ports++;
	}
}

static void read_devices(void)
{
	DIR *folder = opendir(RW_SYSFS_NICS);
	const struct dirent *entry;

	while (folder && count < MAX_DEVICES && (entry = readdir(folder))) {
		if (entry->d_name[0] != '.')
			read_device(entry->d_name, &devices[count++]);
	}
	if (folder)
		closedir(folder);
}

/* A card may show its ports as PCI functions. */
static bool card_works(const struct device *device)
{
	for (const struct device *other = devices; other < devices + count; other++) {
		if (other->active && (other == device || (device->pci != RW_PCI_UNKNOWN &&
							  other->pci >> FUNCTION_BITS ==
								  device->pci >> FUNCTION_BITS)))
			return true;
	}
	return false;
}

static bool are_alike(const struct device *a, const struct device *b)
{
	return a->ports == b->ports && !strcmp(a->model, b->model) &&
	       !((a->pci ^ b->pci) & ((1 << FUNCTION_BITS) - 1));
}

/* With no other card to go by: 3, 6, 9 and 12 are in use, and the ports between them are not. */
static bool lies_between_planes(const struct device *device, unsigned number)
{
	for (unsigned step = device->ports / 2; step > 1 && device->ports >= MANY_PORTS; step--) {
		uint64_t planes = 0;

		for (unsigned port = step; port <= device->ports; port += step)
			planes |= UINT64_C(1) << (port - 1);
		if (device->ports % step == 0 && __builtin_popcountll(device->active) > 2 &&
		    !(device->active & ~planes))
			return number % step;
	}
	return false;
}

static bool is_unwired(const struct device *device, unsigned number)
{
	const struct device *working = NULL;
	unsigned working_cards = 0;

	for (const struct device *other = devices; other < devices + count; other++) {
		if (!are_alike(device, other))
			continue;
		if (!(other->down >> (number - 1) & 1))
			return false;
		if (card_works(other)) {
			working = other;
			working_cards++;
		}
	}
	return working_cards > 1 || (working && lies_between_planes(working, number));
}

bool rw_port_is_unwired(const char *name)
{
	const char *colon = strrchr(name, ':');
	const unsigned long number = colon ? strtoul(colon + 1, NULL, 10) : 0;

	if (!count)
		read_devices();
	for (const struct device *device = devices; number && device < devices + count; device++) {
		if (strlen(device->name) == (size_t)(colon - name) &&
		    !strncmp(device->name, name, (size_t)(colon - name)))
			return number <= device->ports && is_unwired(device, (unsigned)number);
	}
	return false;
}
