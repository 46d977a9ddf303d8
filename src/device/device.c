#include "device/device.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/mutex.h"
#include "base/settings.h"
#include "device/internal.h"

#define MAX_DEVICES 256

/* A fused device's plane is this bit and one more for each of its members' planes. */
#define FUSED_PLANE 0x4000
#define MAX_PLANES 13 /* "undefined" is the first */

static struct rw_mutex fusing = RW_MUTEX_INIT;
static struct rw_device *devices[MAX_DEVICES];
static atomic_int device_count; /* raised once the device is complete */
static char port_names[RW_MAX_PORTS][RW_DEVICE_NAME_BYTES];
static uint8_t plane_bits[RW_MAX_PORTS];

int rw_device_count(void)
{
	return device_count;
}

const struct rw_device *rw_device_at(int index)
{
	return index >= 0 && index < device_count ? devices[index] : NULL;
}

static int pointer_support(const struct rw_nic *nic)
{
	return NCCL_PTR_HOST | (nic->peer_memory ? NCCL_PTR_CUDA : 0) |
	       (nic->dmabuf ? NCCL_PTR_DMABUF : 0);
}

static void derive_properties(struct rw_device *device)
{
	const struct rw_port *first = device->ports[0];

	device->guid = first->nic->limits.sys_image_guid;
	device->port_number = first->nccl_number;
	device->max_comms = first->nic->limits.max_qp;
	device->ptr_support = pointer_support(first->nic);
	device->rail = first->rail;
	device->plane = (int16_t)(device->port_count > 1 ? FUSED_PLANE : first->plane);
	for (unsigned i = 0; i < device->port_count; i++) {
		const struct rw_port *port = device->ports[i];

		device->speed += (int)port->initial.speed;
		device->ptr_support &= pointer_support(port->nic);
		device->force_flush |= port->data_direct;
		if (port->rail != first->rail)
			device->rail = -1;
		if (device->port_count > 1)
			device->plane = (int16_t)(device->plane | 1 << plane_bits[port->index]);
	}
}

/* Completes a device that has its ports and members, and lists a copy, strings and all. */
static int append(const struct rw_device *draft)
{
	const struct rw_port *first = draft->ports[0];
	const char *folder =
		first->data_direct ? first->nic->data_direct_folder : first->nic->pci_folder;
	size_t name_size = (size_t)draft->port_count * RW_DEVICE_NAME_BYTES;
	size_t folder_size = folder ? strlen(folder) + 1 : 0;
	struct rw_device *device = calloc(1, sizeof(*device) + name_size + folder_size);

	if (!device)
		return -ENOMEM;
	*device = *draft;
	derive_properties(device);
	device->name = (char *)(device + 1);
	for (unsigned i = 0; i < device->port_count; i++)
		rw_append(device->name, name_size, "%s%s", i ? "+" : "",
			  port_names[device->ports[i]->index]);
	if (folder)
		device->pci_path = memcpy(device->name + name_size, folder, folder_size);
	if (folder && !first->data_direct)
		rw_pci_merge_folder(device->pci_path);

	devices[device_count] = device;
	device_count++;
	return 0;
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

static int list_ports(unsigned most_for_a_card)
{
	bool listed[RW_MAX_PORTS] = { false };
	int err = 0;

	for (unsigned i = 0; i < rw_port_count() && !err; i++) {
		struct rw_device draft = { .member_count = 1, .members = { device_count } };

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
		err = append(&draft);
	}
	return err;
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
	const struct rw_device *device = devices[index];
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

int rw_devices_open_for(int abi_version, struct rw_why *why)
{
	bool fuse_cards = abi_version < RW_FIRST_ABI_THAT_FUSES && rw_settings.merge_nics;
	int err = number_planes(why);

	if (err)
		return err;
	for (unsigned i = 0; i < rw_port_count(); i++)
		rw_port_device_name(rw_port_at(i), abi_version >= RW_FIRST_ABI_WITH_GIN,
				    port_names[i]);
	if (list_ports(fuse_cards ? RW_MAX_MEMBERS : 1)) {
		rw_devices_close();
		return rw_explain(why, -ENOMEM, "Out of memory while listing the devices.");
	}
	for (int i = 0; i < device_count; i++)
		log_device(i);
	return 0;
}

void rw_devices_close(void)
{
	while (device_count)
		free(devices[--device_count]);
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
	const struct rw_device *member = rw_device_at(index);

	if (!member)
		return rw_explain(why, -EINVAL, "there is no device %d", index);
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

static RW_REQUIRES(fusing) int fuse(const int *members, int count, struct rw_why *why)
{
	struct rw_device draft = { .port_count = 0 };

	if (count < 1 || count > RW_MAX_MEMBERS)
		return rw_explain(why, -EINVAL, "a device has 1 to %d members, not %d",
				  RW_MAX_MEMBERS, count);
	if (device_count == MAX_DEVICES)
		return rw_explain(why, -EPERM, "the limit of %d devices is reached", MAX_DEVICES);
	for (int i = 0; i < count; i++) {
		int err = add_member(&draft, members[i], why);

		if (err)
			return err;
	}
	return append(&draft) ? rw_explain(why, -ENOMEM, "out of memory") : 0;
}

int rw_device_fuse(const int *members, int count, int *index)
{
	struct rw_why why;
	int err;

	if (count > 1 && !rw_settings.merge_nics) {
		rw_info("Devices are not fused, as NCCL_IB_MERGE_NICS=0.");
		return -EPERM;
	}
	rw_mutex_lock(&fusing);
	err = fuse(members, count, &why);
	if (!err)
		*index = device_count - 1;
	rw_mutex_unlock(&fusing);

	if (err)
		rw_warn("Cannot fuse devices: %s.", why.text);
	else
		log_device(*index);
	return err;
}
