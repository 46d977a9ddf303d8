/*
 * Devices as NCCL sees them: one port, or several fused.
 *
 * Ownership: the list is made once, and it and its strings last as long as the process. A device's
 *            ports can be used only while they are open.
 * Threading: open and close run while nothing else does, and one check of the names at a time. The
 *            rest is for any thread.
 */
#ifndef RW_DEVICE_DEVICE_H
#define RW_DEVICE_DEVICE_H

#include "device/port.h"

#define RW_MAX_DEVICES 256
#define RW_MAX_MEMBERS 8

struct rw_device {
	struct rw_port *ports[RW_MAX_MEMBERS];
	unsigned port_count;

	/* NCCL's properties */
	int ptr_support;
	char *name;
	char *pci_path; /* may be NULL */
	uint64_t guid;
	int speed;
	int port_number;
	int max_comms;
	int member_count; /* a physical device has one member, itself */
	int members[RW_MAX_MEMBERS];
	int16_t rail;
	int16_t plane;
	bool force_flush;
};

#define RW_FIRST_ABI_THAT_FUSES 9 /* before it, a card's ports are fused here */
#define RW_FIRST_ABI_WITH_GIN 11  /* from it, names may mislead NCCL's own IB code */
#define RW_FIRST_ABI_WITH_PLANES 12

/* Lists the open ports, for the NCCL that has this logger and uses this version of the ABI. */
int rw_devices_open_for(int abi_version, nccl_logger_t logger, struct rw_why *why);

/* Warns once if the names, made for another NCCL of this process, may mislead this one. */
void rw_devices_check_names_for(int abi_version, nccl_logger_t logger);

void rw_devices_close(void);

int rw_device_count(void);

/* These come first in the list; NCCL fused the rest. */
int rw_physical_device_count(void);

/* How often the list was opened. */
unsigned rw_devices_openings(void);

/* NULL if there is none. Asking for one that was fused before the last close lists them again. */
const struct rw_device *rw_device_at(int index);

/* makeVDevice. Logs its own errors. -EPERM: the settings or link layers forbid it. */
int rw_device_fuse(const int *members, int count, int *index);

/* The device that rw_device_fuse() would make, without listing it. */
int rw_device_preview(const int *members, int count, struct rw_device *device);

#endif
