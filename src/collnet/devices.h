/*
 * The devices of our CollNet tables, and the vendor's device for each.
 *
 * NCCL joins a CollNet device and a net device by name, gives both the CollNet one's properties,
 * and then knows it by the net's index. So the list is ours, never the vendor's. It cannot leave a
 * port out: before 2.24 NCCL would drop the net's last device, and a listen that fails on one host
 * hangs the others.
 *
 * Threading: any thread, once rw_collnet_match_ports() has returned.
 */
#ifndef RW_COLLNET_DEVICES_H
#define RW_COLLNET_DEVICES_H

#include "device/device.h"

/* Fails unless the vendor has every port, and GPUDirect on each that has it here. */
int rw_collnet_match_ports(const char *library, struct rw_why *why);

/* 0 unless the ports were matched. NCCL 2.27 may ask after an init that failed. */
int rw_collnet_device_count(void);

struct rw_collnet_device {
	struct rw_device net; /* less the ways to register memory that the vendor lacks */
	size_t max_coll_bytes;
};

/* Logs and returns false if there is no such device. */
bool rw_collnet_describe(int index, struct rw_collnet_device *device);

/* As rw_device_fuse(), but the net's list stays as it is until NCCL fuses there too. */
int rw_collnet_fuse(const int *members, int count, int *index);

/* The vendor's index for an index of the net's. Logs and returns -1 if there is no such device. */
int rw_collnet_vendor_index(int index);

#endif
