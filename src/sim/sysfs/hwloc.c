/* A host's PCI tree in hwloc's XML format, with one package and one core for each NUMA node. */
#include "sim/sysfs/tree.h"

#define PCI_LINK "pci_link_speed=\"%u.0\""

static void write_function(FILE *out, const struct sim_function *function)
{
	char text[SIM_PCI_TEXT];

	fprintf(out,
		"<object type=\"PCIDev\" pci_busid=\"%s\" pci_type=\"%04x [%04x:%04x] [0000:0000] "
		"00\" " PCI_LINK ">\n",
		sim_pci_text(function->address, text), function->class >> 8, function->vendor,
		function->part, function->pci->width * function->pci->speed / 8);
	if (function->nic)
		fprintf(out, "<object type=\"OSDev\" name=\"%s\" osdev_type=\"3\"/>\n",
			function->nic->name);
	fputs("</object>\n", out);
}

static bool is_below(const struct sim_function *function, const struct sim_function *with,
		     unsigned level)
{
	return function->pci->numa == with->pci->numa &&
	       (!level || function->bridges[level - 1] == with->bridges[level - 1]);
}

static bool is_first_below(const struct sim_function *functions, uint32_t index, unsigned level)
{
	for (uint32_t i = 0; i < index; i++) {
		if (is_below(&functions[i], &functions[index], level))
			return false;
	}
	return true;
}

/* Writes what hangs from the bridge that "with" has above this level. */
static void write_level(FILE *out, const struct sim_function *functions, uint32_t count,
			const struct sim_function *with, unsigned level)
{
	for (uint32_t i = 0; i < count; i++) {
		const struct sim_function *function = &functions[i];
		uint32_t below = level + 1 < SIM_BRIDGE_LEVELS ? function->bridges[level + 1]
							       : function->address;
		char text[SIM_PCI_TEXT];

		if (!is_below(function, with, level))
			continue;
		if (level == SIM_BRIDGE_LEVELS) {
			write_function(out, function);
		} else if (is_first_below(functions, i, level + 1)) {
			fprintf(out,
				"<object type=\"Bridge\" bridge_type=\"1-1\" depth=\"%u\" "
				"bridge_pci=\"%04x:[%02x-%02x]\" pci_busid=\"%s\" "
				"pci_type=\"0604 [1000:c030] [0000:0000] 00\" " PCI_LINK ">\n",
				level + 1, below >> 16, below >> 8 & 0xff, below >> 8 & 0xff,
				sim_pci_text(function->bridges[level], text), 64U);
			write_level(out, functions, count, function, level + 1);
			fputs("</object>\n", out);
		}
	}
}

static void open_object(FILE *out, const char *type, uint32_t index, uint32_t set)
{
	fprintf(out,
		"<object type=\"%s\" os_index=\"%u\" cpuset=\"0x%x\" complete_cpuset=\"0x%x\" "
		"nodeset=\"0x%x\" complete_nodeset=\"0x%x\"",
		type, index, set, set, set, set);
}

static void write_package(FILE *out, const struct sim_function *functions, uint32_t count,
			  uint32_t numa)
{
	open_object(out, "Package", numa, 1U << numa);
	fputs(">\n", out);
	open_object(out, "NUMANode", numa, 1U << numa);
	fputs(" local_memory=\"68719476736\"/>\n", out);
	open_object(out, "PU", numa, 1U << numa);
	fputs("/>\n", out);
	for (uint32_t i = 0; i < count; i++) {
		if (functions[i].pci->numa != numa)
			continue;
		fprintf(out,
			"<object type=\"Bridge\" bridge_type=\"0-1\" depth=\"0\" "
			"bridge_pci=\"0000:[%02x-%02x]\">\n",
			numa, numa);
		write_level(out, functions, count, &functions[i], 0);
		fputs("</object>\n", out);
		break;
	}
	fputs("</object>\n", out);
}

void sim_write_hwloc(FILE *out, const struct sim_function *functions, uint32_t count)
{
	uint32_t nodes = 1, all;

	for (uint32_t i = 0; i < count; i++)
		nodes = (uint32_t)sim_max(nodes, functions[i].pci->numa + 1);
	all = (1U << nodes) - 1;
	fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<topology version=\"2.0\">\n", out);
	open_object(out, "Machine", 0, all);
	fprintf(out, " allowed_cpuset=\"0x%x\" allowed_nodeset=\"0x%x\">\n", all, all);
	for (uint32_t numa = 0; numa < nodes; numa++)
		write_package(out, functions, count, numa);
	fputs("</object>\n</topology>\n", out);
}
