#include "device/topology.h"

#include <errno.h>

#include "base/mutex.h"
#include "dl/hwloc.h"

static struct rw_mutex loading = RW_MUTEX_INIT;
static _Atomic(hwloc_topology_t) topology; /* read-only once it is set */
static bool tried RW_GUARDED_BY(loading);
static struct rw_why failure;

static int configure(hwloc_topology_t fresh)
{
	/* x86 moves the calling thread to every core; the others start GPU runtimes. */
	static const char *const unwanted[] = { "x86",  "cuda", "nvml",     "opencl",
						"rsmi", "gl",   "levelzero" };

	for (size_t i = 0; rw_hwloc.topology_set_components && i < RW_ARRAY_SIZE(unwanted); i++)
		rw_hwloc.topology_set_components(fresh, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST,
						 unwanted[i]);
	/* A NIC may hang off a NUMA node that this process's cpuset excludes. */
	return rw_hwloc.topology_set_flags(fresh, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED) ||
	       rw_hwloc.topology_set_type_filter(fresh, HWLOC_OBJ_BRIDGE,
						 HWLOC_TYPE_FILTER_KEEP_ALL) ||
	       rw_hwloc.topology_set_type_filter(fresh, HWLOC_OBJ_PCI_DEVICE,
						 HWLOC_TYPE_FILTER_KEEP_ALL);
}

static RW_REQUIRES(loading) int discover(struct rw_why *why)
{
	hwloc_topology_t fresh;
	int err = rw_library_load(&rw_hwloc_library, NULL, why);

	if (err)
		return err;
	if (rw_hwloc.get_api_version() >> 16 != HWLOC_API_VERSION >> 16)
		return rw_explain(why, -ENOSYS, "The hwloc library is not of version %d.",
				  HWLOC_API_VERSION >> 16);
	if (rw_hwloc.topology_init(&fresh))
		return rw_explain(why, -ENOMEM, "hwloc is out of memory.");
	if (configure(fresh) || rw_hwloc.topology_load(fresh)) {
		rw_why_write(why, "hwloc cannot read this machine (%s). Try lstopo.",
			     rw_errno_text(errno));
		rw_hwloc.topology_destroy(fresh);
		return -EIO;
	}
	topology = fresh;
	return 0;
}

void rw_topology_load(void)
{
	rw_mutex_lock(&loading);
	if (!tried && discover(&failure))
		rw_info("PCI distances are unknown, so every borrowed port is taken to be far. %s",
			failure.text);
	tried = true;
	rw_mutex_unlock(&loading);
}

RW_UNCHECKED_LOCKING void rw_topology_unload(void)
{
	if (topology)
		rw_hwloc.topology_destroy(topology);
	topology = NULL;
	tried = false;
}

struct hwloc_topology *rw_topology_handle(struct rw_why *why)
{
	rw_topology_load();
	if (!topology)
		*why = failure;
	return topology;
}

static hwloc_obj_t find_device(hwloc_topology_t loaded, rw_pci_id id)
{
	hwloc_obj_t device = rw_hwloc.get_obj_by_depth(loaded, HWLOC_TYPE_DEPTH_PCI_DEVICE, 0);

	for (; device; device = device->next_cousin) {
		const struct hwloc_pcidev_attr_s *at = &device->attr->pcidev;

		if (rw_pci_make(at->domain, at->bus, at->dev, at->func) == id)
			break;
	}
	return device;
}

/* The highest bridge above it that is not the host bridge; NULL if there is none. */
static hwloc_obj_t root_port_of(hwloc_obj_t device)
{
	hwloc_obj_t highest = NULL;

	for (hwloc_obj_t above = device->parent; above->type == HWLOC_OBJ_BRIDGE;
	     above = above->parent)
		if (above->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI)
			highest = above;
	return highest;
}

/* NULL if the firmware did not say, which hwloc shows by hanging the device off the machine. */
static hwloc_const_nodeset_t nodes_of(hwloc_obj_t object)
{
	while (!object->nodeset)
		object = object->parent;
	if (!object->parent && rw_hwloc.bitmap_weight(object->nodeset) > 1)
		return NULL;
	return object->nodeset;
}

enum rw_distance rw_pci_distance(rw_pci_id a, rw_pci_id b)
{
	hwloc_topology_t loaded = topology;
	hwloc_obj_t first = loaded ? find_device(loaded, a) : NULL;
	hwloc_obj_t second = loaded ? find_device(loaded, b) : NULL;

	if (!first || !second)
		return RW_DISTANCE_UNKNOWN;
	/* A PCIe link leads to one card, but a virtual machine may put many on its root bus. */
	if (a >> 3 == b >> 3 || (a >> 8 == b >> 8 && root_port_of(first)))
		return RW_DISTANCE_CARD;
	if (root_port_of(first) && root_port_of(first) == root_port_of(second))
		return RW_DISTANCE_SWITCH;
	if (nodes_of(first) && nodes_of(second) &&
	    rw_hwloc.bitmap_intersects(nodes_of(first), nodes_of(second)))
		return RW_DISTANCE_NUMA;
	return RW_DISTANCE_SYSTEM;
}

enum rw_distance rw_port_distance(const struct rw_port *a, const struct rw_port *b)
{
	return rw_pci_distance(a->pci, b->pci);
}

enum rw_distance rw_gpu_distance(const struct rw_port *port, rw_pci_id gpu)
{
	return rw_pci_distance(port->pci, gpu);
}
