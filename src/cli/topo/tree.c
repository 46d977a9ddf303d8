#include "cli/topo/tree.h"

#include <langinfo.h>
#include <string.h>

#include "cli/inventory.h"
#include "cli/output.h"
#include "cli/text.h"
#include "dl/hwloc.h"

#define NVIDIA 0x10de
#define DISPLAY_CLASS 0x03
#define MAX_BRIDGES 32
#define LINE_BYTES 1024

static json_t *branch(const char *kind, const char *name)
{
	return json_pack("{s:s, s:o, s:[]}", "kind", kind, "name", rw_json_text(name), "children");
}

json_t *rw_tree_create(const char *host)
{
	return branch("host", host);
}

static const char *text_at(const json_t *node, const char *key)
{
	return json_string_value(json_object_get(node, key));
}

/* Finds or adds it. Children stay in the order of their names. */
static json_t *child_named(json_t *node, const char *kind, const char *name)
{
	json_t *children = json_object_get(node, "children"), *child;
	size_t at = 0;

	for (; (child = json_array_get(children, at)); at++) {
		int order = strcmp(text_at(child, "name"), name);

		if (!order)
			return child;
		if (order > 0 && !strcmp(text_at(child, "kind"), kind))
			break;
	}
	child = branch(kind, name);
	json_array_insert_new(children, at, child);
	return child;
}

static rw_pci_id address_of(const struct hwloc_pcidev_attr_s *at)
{
	return rw_pci_make(at->domain, at->bus, at->dev, at->func);
}

static hwloc_obj_t first_device(struct hwloc_topology *topology)
{
	return topology ? rw_hwloc.get_obj_by_depth(topology, HWLOC_TYPE_DEPTH_PCI_DEVICE, 0)
			: NULL;
}

static json_t *numa_node(json_t *tree, hwloc_obj_t object)
{
	char nodes[64], name[96];

	while (!object->nodeset)
		object = object->parent;
	rw_hwloc.bitmap_list_snprintf(nodes, sizeof(nodes), object->nodeset);
	snprintf(name, sizeof(name), "NUMA node %s", nodes);
	return child_named(tree, "numa", name);
}

/* From the top: a host bridge, a root port, then each switch's upstream and downstream ports. */
static json_t *place_of(json_t *tree, hwloc_obj_t device)
{
	json_t *node = numa_node(tree, device);
	hwloc_obj_t bridges[MAX_BRIDGES];
	char name[64], pci[RW_PCI_TEXT_BYTES];
	unsigned count = 0;

	for (hwloc_obj_t above = device->parent;
	     above->type == HWLOC_OBJ_BRIDGE && count < MAX_BRIDGES; above = above->parent)
		bridges[count++] = above;
	for (unsigned depth = 0; depth < count; depth += 2) {
		const struct hwloc_bridge_attr_s *at = &bridges[count - 1 - depth]->attr->bridge;

		if (depth)
			snprintf(name, sizeof(name), "PCIe switch %s",
				 rw_pci_text(address_of(&at->upstream.pci), pci));
		else
			snprintf(name, sizeof(name), "Host bridge %04x:%02x",
				 at->downstream.pci.domain, at->downstream.pci.secondary_bus);
		node = child_named(node, depth ? "switch" : "host_bridge", name);
	}
	return node;
}

void rw_tree_add(json_t *tree, struct hwloc_topology *topology, rw_pci_id pci, json_t *leaf)
{
	hwloc_obj_t device = first_device(topology);

	while (device && address_of(&device->attr->pcidev) != pci)
		device = device->next_cousin;
	json_array_append_new(json_object_get(device ? place_of(tree, device) : tree, "children"),
			      leaf);
}

unsigned rw_tree_find_gpus(struct hwloc_topology *topology, rw_pci_id *found, unsigned most)
{
	unsigned count = 0;

	for (hwloc_obj_t device = first_device(topology); device && count < most;
	     device = device->next_cousin) {
		const struct hwloc_pcidev_attr_s *at = &device->attr->pcidev;

		if (at->vendor_id == NVIDIA && at->class_id >> 8 == DISPLAY_CLASS)
			found[count++] = address_of(at);
	}
	return count;
}

static void print_node(const json_t *node, const char *lead, const char *indent)
{
	static const char *const drawn[] = { "├─ ", "│  ", "└─ ", "   " };
	static const char *const plain[] = { "|- ", "|  ", "`- ", "   " };
	const char *const *lines = strcmp(nl_langinfo(CODESET), "UTF-8") ? plain : drawn;
	const json_t *children = json_object_get(node, "children");
	const json_t *details = json_object_get(node, "details");
	char text[LINE_BYTES], child_lead[LINE_BYTES], child_indent[LINE_BYTES];

	snprintf(text, sizeof(text), "%s", text_at(node, "name"));
	printf("%s%s%s%s", lead, rw_colour(children ? RW_PLAIN : RW_BOLD),
	       rw_text_make_printable(text), rw_colour(RW_PLAIN));
	for (size_t i = 0; i < json_array_size(details); i++) {
		snprintf(text, sizeof(text), "%s", json_string_value(json_array_get(details, i)));
		printf("%s%s  %s", i ? "\n" : "", i ? indent : "", rw_text_make_printable(text));
	}
	putchar('\n');

	for (size_t i = 0; i < json_array_size(children); i++) {
		const char *const *pair = i + 1 < json_array_size(children) ? lines : lines + 2;

		snprintf(child_lead, sizeof(child_lead), "%s%s", indent, pair[0]);
		snprintf(child_indent, sizeof(child_indent), "%s%s", indent, pair[1]);
		print_node(json_array_get(children, i), child_lead, child_indent);
	}
}

void rw_tree_print(const json_t *tree)
{
	print_node(tree, "", "");
}
