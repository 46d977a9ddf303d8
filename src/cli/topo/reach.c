#include "cli/topo/reach.h"

#include "base/settings.h"
#include "cli/topo/distance.h"

static bool is_better_home(const struct rw_port *port, enum rw_distance distance,
			   const struct rw_reach *reach, const unsigned *users)
{
	if (!reach->home || distance != reach->distance)
		return distance < reach->distance;
	if (port->initial.speed != reach->home->initial.speed)
		return port->initial.speed > reach->home->initial.speed;
	return users[port->index] < users[reach->home->index];
}

static bool may_borrow(enum rw_distance distance)
{
	static const enum rw_distance furthest[] = {
		[RW_BORROW_SWITCH] = RW_DISTANCE_SWITCH,
		[RW_BORROW_NUMA] = RW_DISTANCE_NUMA,
		[RW_BORROW_ANY] = RW_DISTANCE_UNKNOWN,
	};

	return rw_settings.recovery && rw_settings.borrow != RW_BORROW_NONE &&
	       distance <= furthest[rw_settings.borrow];
}

static void find_borrowable(rw_pci_id gpu, struct rw_reach *reach)
{
	const struct rw_port *port;

	for (unsigned i = 0; (port = rw_port_at(i)); i++) {
		enum rw_distance distance = rw_gpu_distance(port, gpu);

		if (port == reach->home || !may_borrow(distance) ||
		    port->initial.link_layer != reach->home->initial.link_layer)
			continue;
		reach->borrowable |= UINT64_C(1) << i;
	}
}

void rw_reach_work_out(struct rw_reach *reaches, unsigned count)
{
	unsigned users[RW_MAX_PORTS] = { 0 };

	for (unsigned g = 0; g < count; g++) {
		const rw_pci_id gpu = reaches[g].gpu;
		struct rw_reach *reach = &reaches[g];
		const struct rw_port *port;

		*reach = (struct rw_reach){ .gpu = gpu, .distance = RW_DISTANCE_UNKNOWN };
		for (unsigned i = 0; (port = rw_port_at(i)); i++) {
			enum rw_distance distance = rw_nccl_distance(port, gpu);

			if (is_better_home(port, distance, reach, users)) {
				reach->home = port;
				reach->distance = distance;
			}
		}
		if (reach->home) {
			users[reach->home->index]++;
			find_borrowable(gpu, reach);
		}
	}
}
