#include "device/device.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/fork.h"
#include "base/mutex.h"
#include "base/settings.h"
#include "device/device_name.h"
#include "device/internal.h"
#include "dl/nccl_release.h"

/* A fused device's plane is this bit and one more for each of its members' planes. */
#define FUSED_PLANE 0x4000
#define MAX_PLANES 13 /* "undefined" is the first */

static struct rw_mutex fusing = RW_MUTEX_INIT;
static struct rw_device devices[RW_MAX_DEVICES] RW_SURVIVES_FORK;
/* Their properties, as at the first start. */
static struct rw_device ports_alone[RW_MAX_PORTS] RW_SURVIVES_FORK;
static uint8_t plane_bits[RW_MAX_PORTS] RW_SURVIVES_FORK;

/*
 * After the last finalize, an NCCL that has kept us loaded goes on using its fused devices. One
 * that has not, and 2.28.3 always, takes all that are listed for physical ones and fuses again. So
 * a new start lists the physical ones, and the rest as soon as NCCL shows that it knows them.
 */
static atomic_int physical_count RW_SURVIVES_FORK;
static atomic_int listed_count; /* raised once the device is complete */
static atomic_int known_count RW_SURVIVES_FORK;
static atomic_uint openings;

/* NCCL may keep a pointer to any of these, so none is ever written over. */
static char texts[64 * RW_KIB] RW_SURVIVES_FORK;
static size_t texts_used RW_SURVIVES_FORK;

static bool sorts_members RW_SURVIVES_FORK;
static bool clash_is_known RW_SURVIVES_FORK; /* the names allow for it, or the user was told */

int rw_device_count(void)
{
	return listed_count;
}

int rw_physical_device_count(void)
{
	return physical_count;
}

unsigned rw_devices_openings(void)
{
	return openings;
}

const struct rw_device *rw_device_at(int index)
{
	bool exists = index >= 0 && index < listed_count;

	if (index >= 0 && !exists) {
		rw_mutex_lock(&fusing);
		exists = listed_count && index < known_count;
		if (exists)
			listed_count = known_count;
		rw_mutex_unlock(&fusing);
	}
	return exists ? &devices[index] : NULL;
}

/* NULL: there is no room. */
static char *keep_text(const char *text)
{
	size_t size = strlen(text) + 1;
	size_t at = 0;

	while (at < texts_used && strcmp(texts + at, text) != 0)
		at += strlen(texts + at) + 1;
	if (at < texts_used)
		return texts + at;
	if (size > sizeof(texts) - at)
		return NULL;
	texts_used += size;
	return memcpy(texts + at, text, size);
}

static int pointer_support(const struct rw_nic *nic)
{
	return NCCL_PTR_HOST | (nic->peer_memory ? NCCL_PTR_CUDA : 0) |
	       (nic->dmabuf ? NCCL_PTR_DMABUF : 0);
}

static bool describe_port(const struct rw_port *port)
{
	const char *folder = rw_port_folder(port);
	struct rw_device *alone = &ports_alone[port->index];
	char name[RW_DEVICE_NAME_BYTES];
	char path[PATH_MAX];

	rw_port_device_name(port, clash_is_known, name);
	if (folder)
		snprintf(path, sizeof(path), "%s", folder);
	if (folder && !port->data_direct)
		rw_pci_merge_folder(path);
	*alone = (struct rw_device){
		.name = keep_text(name),
		.pci_path = folder ? keep_text(path) : NULL,
		.guid = port->nic->limits.sys_image_guid,
		.ptr_support = pointer_support(port->nic),
		.force_flush = port->data_direct,
		.speed = (int)port->initial.speed,
		.port_number = port->nccl_number,
		.max_comms = port->nic->limits.max_qp,
		.rail = port->rail,
		.plane = port->plane,
	};
	return alone->name && (alone->pci_path || !folder);
}

/* Adds the properties to a draft's ports and members. False: there is no room for its name. */
static bool complete(struct rw_device *draft)
{
	struct rw_device device = ports_alone[draft->ports[0]->index];
	char name[RW_MAX_MEMBERS * RW_DEVICE_NAME_BYTES];

	device.port_count = draft->port_count;
	device.member_count = draft->member_count;
	memcpy(device.ports, draft->ports, sizeof(device.ports));
	memcpy(device.members, draft->members, sizeof(device.members));
	snprintf(name, sizeof(name), "%s", device.name);
	if (device.port_count > 1)
		device.plane = (int16_t)(FUSED_PLANE | 1 << plane_bits[device.ports[0]->index]);
	for (unsigned i = 1; i < device.port_count; i++) {
		const struct rw_device *other = &ports_alone[device.ports[i]->index];

		rw_append(name, sizeof(name), "+%s", other->name);
		device.speed += other->speed;
		device.ptr_support &= other->ptr_support;
		device.force_flush |= other->force_flush;
		device.plane = (int16_t)(device.plane | 1 << plane_bits[device.ports[i]->index]);
		if (other->rail != device.rail)
			device.rail = -1;
	}
	device.name = keep_text(name);
	*draft = device;
	return device.name;
}

static void append(const struct rw_device *device)
{
	devices[listed_count] = *device;
	known_count = listed_count + 1;
	listed_count = known_count;
}

static int number_planes(struct rw_why *why)
{
	int16_t planes[MAX_PLANES] = { -1 };
	uint8_t count = 1;

	for (unsigned i = 0; i < rw_port_count(); i++) {
		int16_t plane = rw_port_at(i)->plane;
		uint8_t bit = 0;

		while (bit < count && planes[bit] != plane)
			bit++;
		if (bit == MAX_PLANES || plane >= FUSED_PLANE)
			return rw_explain(why, -EINVAL,
					  "NCCL_IB_HCA gives %s plane %d. Use at most %d planes, "
					  "numbered below %d.",
					  rw_port_at(i)->name, plane, MAX_PLANES - 1, FUSED_PLANE);
		if (bit == count)
			planes[count++] = plane;
		plane_bits[i] = bit;
	}
	return 0;
}

static bool on_one_card(const struct rw_port *a, const struct rw_port *b)
{
	return a->pci != RW_PCI_UNKNOWN && rw_pci_card(a->pci) == rw_pci_card(b->pci) &&
	       a->nic->limits.sys_image_guid == b->nic->limits.sys_image_guid &&
	       a->initial.link_layer == b->initial.link_layer;
}

static bool list_ports(unsigned most_for_a_card)
{
	bool listed[RW_MAX_PORTS] = { false };
	bool fits = true;

	for (unsigned i = 0; i < rw_port_count() && fits; i++) {
		struct rw_device draft = { .member_count = 1, .members = { listed_count } };

		if (listed[i])
			continue;
		draft.ports[draft.port_count++] = rw_port_at(i);
		for (unsigned j = i + 1; j < rw_port_count() && draft.port_count < most_for_a_card;
		     j++) {
			if (!listed[j] && on_one_card(rw_port_at(i), rw_port_at(j))) {
				draft.ports[draft.port_count++] = rw_port_at(j);
				listed[j] = true;
			}
		}
		fits = complete(&draft);
		if (fits)
			append(&draft);
	}
	return fits;
}

static const char *gpu_path_text(int support)
{
	if (support & NCCL_PTR_DMABUF)
		return support & NCCL_PTR_CUDA ? "GPUDirect by dma-buf or peer memory"
					       : "GPUDirect by dma-buf";
	if (support & NCCL_PTR_CUDA)
		return "GPUDirect by peer memory (no dma-buf)";
	return "no GPUDirect (no dma-buf and no peer memory), so GPU data goes through host memory";
}

static void log_device(int index)
{
	const struct rw_device *device = &devices[index];
	char ports[RW_MAX_MEMBERS * (RW_PORT_NAME_BYTES + RW_GID_TEXT_BYTES + 16)] = "";
	char text[RW_GID_TEXT_BYTES];

	for (unsigned i = 0; i < device->port_count; i++) {
		const struct rw_gid *gid = &device->ports[i]->initial.gids[0];

		rw_append(ports, sizeof(ports), "%s GID %u %s, ", device->ports[i]->name,
			  gid->index, rw_gid_text(gid, text));
	}
	rw_info("Device %d is %s: %s%s, %g Gb/s, %s.", index, device->name, ports,
		rw_link_layer_name(device->ports[0]->initial.link_layer), device->speed / 1000.0,
		gpu_path_text(device->ptr_support));
}

static bool names_may_clash(int abi_version, nccl_logger_t logger)
{
	return abi_version >= RW_FIRST_ABI_WITH_GIN && !rw_ports_are_numbered_as_nccls() &&
	       rw_names_clash_in(rw_nccl_release_at((const void *)logger));
}

static int make_list(int abi_version, nccl_logger_t logger, struct rw_why *why)
{
	bool fuse_cards = abi_version < RW_FIRST_ABI_THAT_FUSES && rw_settings.merge_nics;
	bool fits = true;
	int err = number_planes(why);

	if (err)
		return err;
	clash_is_known = names_may_clash(abi_version, logger);
	for (unsigned i = 0; i < rw_port_count() && fits; i++)
		fits = describe_port(rw_port_at(i));
	if (!fits || !list_ports(fuse_cards ? RW_MAX_MEMBERS : 1)) {
		rw_devices_close();
		return rw_explain(why, -ENOMEM,
				  "The devices' names and paths are too long in all. Choose fewer "
				  "with NCCL_IB_HCA.");
	}
	sorts_members = abi_version >= RW_FIRST_ABI_WITH_PLANES && rw_settings.sort_members;
	rw_ports_keep();
	physical_count = listed_count; /* last, as another thread may fork */
	return 0;
}

int rw_devices_open_for(int abi_version, nccl_logger_t logger, struct rw_why *why)
{
	int err = physical_count ? 0 : make_list(abi_version, logger, why);

	if (err)
		return err;
	listed_count = physical_count;
	openings++;
	for (int i = 0; i < physical_count; i++)
		log_device(i);
	return 0;
}

void rw_devices_check_names_for(int abi_version, nccl_logger_t logger)
{
	if (clash_is_known || !names_may_clash(abi_version, logger))
		return;
	clash_is_known = true;
	rw_warn("the devices were named for another NCCL in this process, and NCCL's own list of "
		"ports differs from ours, so this one's GIN and RMA may take the wrong NIC. Set "
		"NCCL_IB_HCA to just the ports in use, and the lists will agree.");
}

void rw_devices_close(void)
{
	listed_count = 0;
}

static bool has_port(const struct rw_device *device, const struct rw_port *port)
{
	for (unsigned i = 0; i < device->port_count; i++)
		if (device->ports[i] == port)
			return true;
	return false;
}

/* NCCL 2.28.3 takes fused devices for physical ones, so members may overlap. */
static int add_member(struct rw_device *draft, int index, struct rw_why *why)
{
	const struct rw_device *member = &devices[index];

	draft->members[draft->member_count++] = index;
	if (!draft->port_count)
		draft->ports[draft->port_count++] = member->ports[0];
	for (unsigned i = 0; i < member->port_count; i++) {
		struct rw_port *port = member->ports[i];
		const struct rw_port *first = draft->ports[0];

		if (has_port(draft, port))
			continue;
		if (draft->port_count == RW_MAX_MEMBERS)
			return rw_explain(why, -EPERM, "a device has at most %d ports",
					  RW_MAX_MEMBERS);
		if (port->initial.link_layer != first->initial.link_layer)
			return rw_explain(why, -EPERM,
					  "%s is %s and %s is %s. Select one kind with NCCL_IB_HCA",
					  first->name,
					  rw_link_layer_name(first->initial.link_layer), port->name,
					  rw_link_layer_name(port->initial.link_layer));
		draft->ports[draft->port_count++] = port;
	}
	return 0;
}

/* As an unsigned number, an unknown address comes last. */
static bool sorts_before(const struct rw_device *a, const struct rw_device *b)
{
	if (a->plane != b->plane)
		return a->plane < b->plane;
	return (uint64_t)a->ports[0]->nic_pci < (uint64_t)b->ports[0]->nic_pci;
}

static int order_members(const int *members, int count, int *ordered, struct rw_why *why)
{
	for (int i = 0; i < count; i++) {
		int index = members[i];
		int at = i;

		if (index < 0 || index >= listed_count)
			return rw_explain(why, -EINVAL, "there is no device %d", index);
		for (; sorts_members && at &&
		       sorts_before(&devices[index], &devices[ordered[at - 1]]);
		     at--)
			ordered[at] = ordered[at - 1];
		ordered[at] = index;
	}
	return 0;
}

static RW_REQUIRES(fusing) int compose(const int *members, int count, struct rw_device *device,
				       struct rw_why *why)
{
	struct rw_device draft = { .port_count = 0 };
	int ordered[RW_MAX_MEMBERS];
	int err;

	if (count < 1 || count > RW_MAX_MEMBERS)
		return rw_explain(why, -EINVAL, "a device has 1 to %d members, not %d",
				  RW_MAX_MEMBERS, count);
	if (listed_count == RW_MAX_DEVICES)
		return rw_explain(why, -EPERM, "the limit of %d devices is reached",
				  RW_MAX_DEVICES);
	err = order_members(members, count, ordered, why);
	for (int i = 0; i < count && !err; i++)
		err = add_member(&draft, ordered[i], why);
	if (err)
		return err;
	if (!complete(&draft))
		return rw_explain(why, -EPERM, "their names are too long in all");
	*device = draft;
	return 0;
}

/* Lists the device too, unless index is NULL. */
static int fuse(const int *members, int count, struct rw_device *device, int *index)
{
	struct rw_why why;
	int err;

	if (count > 1 && !rw_settings.merge_nics) {
		rw_info("Devices are not fused, as NCCL_IB_MERGE_NICS=0.");
		return -EPERM;
	}
	rw_mutex_lock(&fusing);
	err = compose(members, count, device, &why);
	if (!err && index) {
		*index = listed_count;
		append(device);
	}
	rw_mutex_unlock(&fusing);

	if (err)
		rw_warn("Cannot fuse devices: %s.", why.text);
	return err;
}

int rw_device_fuse(const int *members, int count, int *index)
{
	struct rw_device device;
	int err = fuse(members, count, &device, index);

	if (!err)
		log_device(*index);
	return err;
}

int rw_device_preview(const int *members, int count, struct rw_device *device)
{
	return fuse(members, count, device, NULL);
}
