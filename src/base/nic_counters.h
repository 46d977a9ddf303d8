/*
 * The counters of trouble that a NIC keeps for a port, from sysfs. They count for every user of the
 * port, and each driver has only some.
 *
 * Threading: any thread that may block for long: most readings are commands to the firmware.
 */
#ifndef RW_BASE_NIC_COUNTERS_H
#define RW_BASE_NIC_COUNTERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RW_NIC_COUNTERS 24

enum rw_nic_counter_kind {
	RW_NIC_LINK_ERROR, /* damage on the way in */
	RW_NIC_LINK_DOWN,
	RW_NIC_RETRANSMISSION, /* rises at both ends, wherever the packet was lost */
	RW_NIC_DISCARD,
	RW_NIC_PAUSE,
	RW_NIC_CONGESTION,
};

struct rw_nic_counter {
	const char *name;
	const char *folder; /* in the port's; with a leading slash, in its network interface's */
	enum rw_nic_counter_kind kind;

	/* Only the port's own cable raises it. A cut-through switch passes bad checksums on. */
	bool own_cable;
};

extern const struct rw_nic_counter rw_nic_counters[RW_NIC_COUNTERS];

struct rw_nic_reading {
	uint64_t present; /* a bit for each */
	uint64_t values[RW_NIC_COUNTERS];
};

/* `nic` is the kernel's name of the verbs device, and its ports count from 1. */
void rw_nic_counters_read(const char *nic, unsigned port, struct rw_nic_reading *reading);

/* Only those that rose are present. One that went back was reset or has wrapped, and is not. */
void rw_nic_counters_rise(const struct rw_nic_reading *before, const struct rw_nic_reading *after,
			  struct rw_nic_reading *rise);

/* Over the present counters of that kind. */
uint64_t rw_nic_counters_sum(const struct rw_nic_reading *reading, enum rw_nic_counter_kind kind);

/* Appends "packet_seq_err +12, out_of_sequence +3". */
void rw_nic_counters_describe(const struct rw_nic_reading *rise, char *text, size_t size);

#endif
