#include "cli/doctor/pcie.h"

#include <endian.h>
#include <limits.h>
#include <linux/pci_regs.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static size_t read_file(const char *folder, const char *name, void *data, size_t size)
{
	char path[PATH_MAX + 32];
	FILE *file;
	size_t count;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	file = fopen(path, "re");
	if (!file)
		return 0;
	count = fread(data, 1, size, file);
	fclose(file);
	return count;
}

static double read_number(const char *folder, const char *name)
{
	char text[32] = "";

	read_file(folder, name, text, sizeof(text) - 1);
	return strtod(text, NULL);
}

/* A virtual function has no link of its own, and reports 0 or 63 lanes, or 255. */
static unsigned read_lanes(const char *folder, const char *name)
{
	double lanes = read_number(folder, name);

	return lanes >= 1 && lanes <= 32 ? (unsigned)lanes : 0;
}

static bool redirects_peers(const uint32_t *config, size_t words)
{
	size_t at = PCI_CFG_SPACE_SIZE / sizeof(*config);

	for (size_t hops = 0; at && at + 1 < words && hops < words; hops++) {
		uint32_t header = le32toh(config[at]);

		if (PCI_EXT_CAP_ID(header) == PCI_EXT_CAP_ID_ACS)
			return le32toh(config[at + 1]) >> 16 & (PCI_ACS_RR | PCI_ACS_CR);
		at = PCI_EXT_CAP_NEXT(header) / sizeof(*config);
	}
	return false;
}

static bool names_a_device(const char *name)
{
	return strchr(name, ':') && strchr(name, '.') && strncmp(name, "pci", strlen("pci")) != 0;
}

/* The root port is left out: what reaches it is at the CPU already. */
static void read_acs(const char *folder, struct rw_pcie *pcie)
{
	uint32_t config[PCI_CFG_SPACE_EXP_SIZE / sizeof(uint32_t)];
	char bridge[PATH_MAX], *slash;

	snprintf(bridge, sizeof(bridge), "%s", folder);
	pcie->acs_known = true;
	while ((slash = strrchr(bridge, '/'))) {
		const char *name, *parent;
		char above[NAME_MAX + 1];
		size_t size;

		*slash = '\0';
		name = strrchr(bridge, '/');
		parent = name ? memrchr(bridge, '/', (size_t)(name - bridge)) : NULL;
		if (!parent)
			return;
		snprintf(above, sizeof(above), "%.*s", (int)(name - parent - 1), parent + 1);
		if (!names_a_device(above))
			return;

		size = read_file(bridge, "config", config, sizeof(config));
		pcie->acs_known &= size >= PCI_CFG_SPACE_SIZE;
		if (redirects_peers(config, size / sizeof(*config))) {
			snprintf(pcie->acs_bridge, sizeof(pcie->acs_bridge), "%s", name + 1);
			pcie->acs_known = true;
			return;
		}
	}
}

void rw_pcie_read(const char *folder, struct rw_pcie *pcie)
{
	*pcie = (struct rw_pcie){
		.lanes = read_lanes(folder, "current_link_width"),
		.rate = read_number(folder, "current_link_speed"),
		.card = { read_lanes(folder, "max_link_width"),
			  read_number(folder, "max_link_speed") },
		.slot = { read_lanes(folder, "../max_link_width"),
			  read_number(folder, "../max_link_speed") },
	};
	read_acs(folder, pcie);
}

struct rw_pcie_link rw_pcie_best(const struct rw_pcie *pcie)
{
	struct rw_pcie_link best = pcie->card;

	if (pcie->slot.lanes && pcie->slot.lanes < best.lanes)
		best.lanes = pcie->slot.lanes;
	if (pcie->slot.rate > 0 && pcie->slot.rate < best.rate)
		best.rate = pcie->slot.rate;
	return best;
}

bool rw_pcie_is_translated(const char *address)
{
	char folder[64], type[16] = "";

	snprintf(folder, sizeof(folder), "/sys/bus/pci/devices/%s", address);
	read_file(folder, "iommu_group/type", type, sizeof(type) - 1);
	return !strncmp(type, "DMA", strlen("DMA"));
}

double rw_pcie_capacity(const struct rw_pcie *pcie)
{
	double coding = pcie->rate < 8 ? 8.0 / 10 : 128.0 / 130;

	return pcie->lanes * pcie->rate * 1000 * coding;
}
