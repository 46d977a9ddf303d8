#include "dl/hwloc.h"

#define AT(field) offsetof(struct rw_hwloc, field)

static const char *const hwloc_files[] = { "libhwloc.so.15", NULL };

static const struct rw_symbol hwloc_symbols[] = {
	{ "hwloc_get_api_version", AT(get_api_version), NULL, false },
	{ "hwloc_topology_init", AT(topology_init), NULL, false },
	{ "hwloc_topology_set_type_filter", AT(topology_set_type_filter), NULL, false },
	{ "hwloc_topology_set_flags", AT(topology_set_flags), NULL, false },
	{ "hwloc_topology_load", AT(topology_load), NULL, false },
	{ "hwloc_topology_destroy", AT(topology_destroy), NULL, false },
	{ "hwloc_get_type_depth", AT(get_type_depth), NULL, false },
	{ "hwloc_get_obj_by_depth", AT(get_obj_by_depth), NULL, false },
	{ "hwloc_bitmap_first", AT(bitmap_first), NULL, false },
	{ "hwloc_bitmap_weight", AT(bitmap_weight), NULL, false },
	{ "hwloc_bitmap_intersects", AT(bitmap_intersects), NULL, false },
	{ "hwloc_bitmap_list_snprintf", AT(bitmap_list_snprintf), NULL, false },
	{ "hwloc_topology_set_components", AT(topology_set_components), NULL, true },
};

struct rw_hwloc rw_hwloc;
struct rw_library rw_hwloc_library =
	RW_LIBRARY(hwloc_files, hwloc_symbols, rw_hwloc,
		   "Install libhwloc15 (Debian, Ubuntu) or hwloc-libs (Fedora, RHEL).");
