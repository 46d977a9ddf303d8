/* Tells a link that has come up slow from a NIC that is for something else. */
#include "cli/doctor/port_facts.h"
#include "cli/topo/distance.h"

static uint32_t rate_of(const struct rw_port *port)
{
	return port->initial.speed;
}

/* The fastest port that a GPU will use; with no GPU, the fastest of all. */
static const struct rw_port *find_standard(const struct rw_gpus *gpus)
{
	const struct rw_port *best = NULL, *port;

	for (unsigned i = 0; i < gpus->count; i++) {
		port = gpus->reaches[i].home;
		if (port && (!best || rate_of(port) > rate_of(best)))
			best = port;
	}
	if (best)
		return best;
	best = rw_port_at(0);
	for (unsigned i = 1; (port = rw_port_at(i)); i++) {
		if (rate_of(port) > rate_of(best))
			best = port;
	}
	return best;
}

static bool slows_a_gpu(const struct rw_gpus *gpus, const struct rw_port *port,
			const struct rw_port *standard)
{
	for (const struct rw_reach *reach = gpus->reaches; reach < gpus->reaches + gpus->count;
	     reach++) {
		if (reach->home && rate_of(reach->home) < rate_of(standard) &&
		    rw_nccl_distance(port, reach->gpu) == reach->distance)
			return true;
	}
	return false;
}

/* InfiniBand fabrics that are apart usually have the same subnet prefix. */
static bool has_faster_sibling(const struct rw_port *port)
{
	const struct rw_port *other;

	for (unsigned i = 0; (other = rw_port_at(i)); i++) {
		if (rate_of(other) <= rate_of(port) ||
		    other->initial.link_layer != port->initial.link_layer)
			continue;
		if (other->nic == port->nic ||
		    (port->nic_pci != RW_PCI_UNKNOWN && other->nic_pci >> 3 == port->nic_pci >> 3))
			return true;
		if (port->initial.link_layer == IBV_LINK_LAYER_ETHERNET &&
		    rw_gids_share_subnet(&port->initial.gids[0], &other->initial.gids[0]))
			return true;
	}
	return false;
}

static bool each_gpu_has_its_own_port(const struct rw_gpus *gpus)
{
	uint64_t homes = 0;

	for (unsigned i = 0; i < gpus->count; i++)
		homes |= gpus->reaches[i].home ? UINT64_C(1) << gpus->reaches[i].home->index : 0;
	return gpus->count && (unsigned)__builtin_popcountll(homes) == gpus->count;
}

static bool is_odd_one_out(const struct rw_port *port, const struct rw_port *standard)
{
	const struct rw_port *other;

	for (unsigned i = 0; (other = rw_port_at(i)); i++) {
		if (other != port && rate_of(other) == rate_of(port))
			return false;
	}
	return port->nic->limits.vendor_id == standard->nic->limits.vendor_id &&
	       port->nic->limits.vendor_part_id == standard->nic->limits.vendor_part_id;
}

bool rw_is_for_storage(const struct rw_gpus *gpus, const struct rw_port *port)
{
	const struct rw_port *standard = find_standard(gpus);

	return port->initial.link_layer == standard->initial.link_layer &&
	       rate_of(port) < rate_of(standard) && !slows_a_gpu(gpus, port, standard) &&
	       !has_faster_sibling(port) &&
	       (each_gpu_has_its_own_port(gpus) || !is_odd_one_out(port, standard));
}

static void judge_slower(struct rw_check *check, const struct rw_gpus *gpus,
			 const struct rw_port *port, const struct rw_port *standard)
{
	const bool suspect = !rw_is_for_storage(gpus, port);

	rw_check_find(check, suspect ? RW_SEVERITY_WARNING : RW_SEVERITY_NOTE, "port-slower",
		      suspect ? "Check its cable and switch port. If it is for storage or "
				"management, leave it out with NCCL_IB_HCA."
			      : "Nothing, if it is for storage or management; NCCL_IB_HCA can "
				"leave it out. Otherwise check its cable and switch port.",
		      "%s runs at %g Gb/s, and %s at %g Gb/s.", port->name, rate_of(port) / 1000.0,
		      standard->name, rate_of(standard) / 1000.0);
}

void rw_compare_ports(struct rw_check *check, const struct rw_gpus *gpus)
{
	const struct rw_port *standard = find_standard(gpus), *port;

	for (unsigned i = 0; (port = rw_port_at(i)); i++) {
		if (port->initial.link_layer != standard->initial.link_layer)
			rw_check_find(
				check, RW_SEVERITY_WARNING, "link-layers-mixed",
				"Name ports of one kind in NCCL_IB_HCA, the same on every host.",
				"%s is %s and %s is %s, and the two cannot be paired.", port->name,
				rw_link_layer_name(port->initial.link_layer), standard->name,
				rw_link_layer_name(standard->initial.link_layer));
		else if (rate_of(port) < rate_of(standard))
			judge_slower(check, gpus, port, standard);
	}
}
