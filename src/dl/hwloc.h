/* hwloc 2. The header's inline helpers call the library directly, so they cannot be used. */
#ifndef RW_DL_HWLOC_H
#define RW_DL_HWLOC_H

#include <hwloc.h>

#include "dl/loader.h"

struct rw_hwloc {
	__typeof__(hwloc_get_api_version) *get_api_version;
	__typeof__(hwloc_topology_init) *topology_init;
	__typeof__(hwloc_topology_set_type_filter) *topology_set_type_filter;
	__typeof__(hwloc_topology_set_flags) *topology_set_flags;
	__typeof__(hwloc_topology_load) *topology_load;
	__typeof__(hwloc_topology_destroy) *topology_destroy;
	__typeof__(hwloc_get_type_depth) *get_type_depth;
	__typeof__(hwloc_get_obj_by_depth) *get_obj_by_depth;
	__typeof__(hwloc_bitmap_first) *bitmap_first;
	__typeof__(hwloc_bitmap_weight) *bitmap_weight;
	__typeof__(hwloc_bitmap_intersects) *bitmap_intersects;
	__typeof__(hwloc_bitmap_list_snprintf) *bitmap_list_snprintf;

	/* These may be NULL. */
	int (*topology_set_components)(hwloc_topology_t topology, unsigned long flags,
				       const char *name);
};

extern struct rw_hwloc rw_hwloc;
extern struct rw_library rw_hwloc_library;

#endif
