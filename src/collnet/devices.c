#include "collnet/devices.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/fork.h"
#include "base/mutex.h"
#include "collnet/vendor.h"

/* The vendor's device that holds one of our ports. */
struct match {
	int index;
	bool fused; /* some vendors fuse a card's ports unasked, as "mlx5_0+mlx5_1" */
	int ptr_support;
	size_t max_coll_bytes;
};

static struct match matches[RW_MAX_PORTS] RW_SURVIVES_FORK;
static atomic_bool matched RW_SURVIVES_FORK;

static struct rw_mutex lock = RW_MUTEX_INIT;

/*
 * What NCCL fused through CollNet. It does that first, and 2.24 to 2.27 count the net's physical
 * devices only afterwards, so these cannot go in the net's list. As there, a new start counts only
 * the physical ones, and the rest as soon as NCCL shows that it knows them.
 */
static struct rw_device fused[RW_MAX_DEVICES] RW_GUARDED_BY(lock);
static int listed_count RW_GUARDED_BY(lock); /* the physical ones included */
static int known_count RW_GUARDED_BY(lock);
static unsigned counted_since RW_GUARDED_BY(lock);

/* The vendor's index for each set of ports that was listened on. */
static struct {
	uint64_t ports;
	int index;
} chosen[RW_MAX_DEVICES] RW_GUARDED_BY(lock);
static unsigned chosen_count RW_GUARDED_BY(lock);

static bool has_member(const char *members, const char *name)
{
	for (;; members++) {
		size_t length = strcspn(members, "+");

		if (length == strlen(name) && !strncmp(members, name, length))
			return true;
		members += length;
		if (!*members)
			return false;
	}
}

/*
 * A port number in the properties is the verbs one plus the entries before it on the same card.
 * That depends on the vendor's order, so it is read only where the name leaves a choice.
 */
static bool find_port(const struct rw_port *port, const char *name, int count, struct match *match)
{
	bool has_siblings = port->nic->limits.phys_port_cnt > 1, found = false;
	int namesakes = 0;

	for (int index = 0; index < count; index++) {
		struct nccl_props_v12 props;
		bool alone;

		if (rw_vendor.get_properties(index, &props) || !props.name ||
		    !has_member(props.name, name))
			continue;
		alone = !strcmp(props.name, name);
		if (alone ? has_siblings && props.port - namesakes++ != port->number : found)
			continue;
		if (!rw_vendor.reg_mr_dmabuf)
			props.ptr_support &= ~NCCL_PTR_DMABUF;
		*match = (struct match){ index, !alone, props.ptr_support, props.max_coll_bytes };
		found = true;
		if (alone)
			break;
	}
	return found;
}

static int match_port(const struct rw_port *port, int count, const char *library,
		      struct rw_why *why)
{
	const struct rw_nic *nic = port->nic;
	int gpu_path = nic->peer_memory ? NCCL_PTR_CUDA : nic->dmabuf ? NCCL_PTR_DMABUF : 0;
	struct match *match = &matches[port->index];
	char name[sizeof(nic->name) + sizeof("_dma")];

	snprintf(name, sizeof(name), "%s%s", nic->name, port->data_direct ? "_dma" : "");
	if (!find_port(port, name, count, match))
		return rw_explain(
			why, -ENODEV, "%s does not offer %s:%u. %s", library, name, port->number,
			port->data_direct
				? "If it predates Data Direct, use a newer one or set "
				  "NCCL_IB_DATA_DIRECT=0."
				: "Set NCCL_IB_HCA to the InfiniBand ports that have SHARP.");
	if (gpu_path & ~match->ptr_support)
		return rw_explain(why, -ENOTSUP,
				  "%s has no GPUDirect by %s on %s, so NCCL would take GPUDirect "
				  "from all traffic there. Use a newer plugin%s.",
				  library, nic->peer_memory ? "peer memory" : "dma-buf", name,
				  nic->peer_memory ? "" : ", or load nvidia-peermem");
	return 0;
}

int rw_collnet_match_ports(const char *library, struct rw_why *why)
{
	int count = 0, err = 0;

	if (rw_vendor.devices(&count) || count <= 0)
		return rw_explain(why, -ENODEV,
				  "%s offers no device. SHARP needs InfiniBand ports; check "
				  "NCCL_IB_HCA.",
				  library);
	for (unsigned i = 0; i < rw_port_count() && !err; i++)
		err = match_port(rw_port_at(i), count, library, why);
	matched = !err;
	return err;
}

static RW_REQUIRES(lock) int count_devices(void)
{
	if (counted_since != rw_devices_openings())
		listed_count = rw_physical_device_count();
	counted_since = rw_devices_openings();
	return listed_count;
}

int rw_collnet_device_count(void)
{
	int count;

	rw_mutex_lock(&lock);
	count = matched ? count_devices() : 0;
	rw_mutex_unlock(&lock);
	return count;
}

int rw_collnet_fuse(const int *members, int count, int *index)
{
	int next, err;

	rw_mutex_lock(&lock);
	next = count_devices();
	err = next < RW_MAX_DEVICES ? rw_device_preview(members, count, &fused[next]) : -EPERM;
	if (!err) {
		*index = next;
		known_count = listed_count = next + 1;
	}
	rw_mutex_unlock(&lock);
	return err;
}

static const struct rw_device *net_device(int index)
{
	const struct rw_device *device = matched ? rw_device_at(index) : NULL;

	if (!device)
		rw_warn("there is no SHARP device %d.", index);
	return device;
}

static bool copy_fused(int index, struct rw_device *device)
{
	bool known;

	rw_mutex_lock(&lock);
	known = index >= rw_physical_device_count() && index < known_count;
	if (known) {
		*device = fused[index];
		if (index >= count_devices())
			listed_count = known_count;
	}
	rw_mutex_unlock(&lock);
	return known;
}

bool rw_collnet_describe(int index, struct rw_collnet_device *device)
{
	if (!copy_fused(index, &device->net)) {
		const struct rw_device *net = net_device(index);

		if (!net)
			return false;
		device->net = *net;
	}
	device->max_coll_bytes = SIZE_MAX;
	for (unsigned i = 0; i < device->net.port_count; i++) {
		const struct match *match = &matches[device->net.ports[i]->index];

		device->net.ptr_support &= match->ptr_support;
		device->max_coll_bytes = RW_MIN(device->max_coll_bytes, match->max_coll_bytes);
	}
	return true;
}

/* Where the vendor cannot fuse, every host takes the first member, and so the same rail. */
static int choose(const struct rw_device *device)
{
	const struct match *first = &matches[device->ports[0]->index];
	struct nccl_vdevice_v12 members = { .ndevs = (int)device->port_count };
	bool can_fuse = rw_vendor.make_vdevice, one_device = true;
	int index;

	for (unsigned i = 0; i < device->port_count; i++) {
		const struct match *match = &matches[device->ports[i]->index];

		members.devs[i] = match->index;
		can_fuse &= !match->fused;
		one_device &= match->index == first->index;
	}
	if (one_device)
		return first->index;
	if (can_fuse && !rw_vendor.make_vdevice(&index, &members))
		return index;
	rw_info("SHARP on %s uses only %s, as the vendor's plugin does not fuse them.",
		device->name, device->ports[0]->name);
	return first->index;
}

int rw_collnet_vendor_index(int index)
{
	const struct rw_device *device = net_device(index);
	uint64_t ports = 0;
	unsigned at = 0;

	if (!device)
		return -1;
	for (unsigned i = 0; i < device->port_count; i++)
		ports |= UINT64_C(1) << device->ports[i]->index;

	rw_mutex_lock(&lock);
	while (at < chosen_count && chosen[at].ports != ports)
		at++;
	index = at < chosen_count ? chosen[at].index : choose(device);
	if (at == chosen_count && at < RW_ARRAY_SIZE(chosen)) {
		chosen[at].ports = ports;
		chosen[at].index = index;
		chosen_count++;
	}
	rw_mutex_unlock(&lock);
	return index;
}
