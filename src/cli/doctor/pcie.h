/* What sysfs tells of the way from a NIC to the CPU. */
#ifndef RW_CLI_DOCTOR_PCIE_H
#define RW_CLI_DOCTOR_PCIE_H

#include <stdbool.h>

struct rw_pcie_link {
	unsigned lanes; /* 0: unknown */
	double rate;    /* of a lane, in GT/s */
};

struct rw_pcie {
	unsigned lanes; /* now */
	double rate;
	struct rw_pcie_link card, slot; /* at best */

	/* Only root may read a bridge's ACS state. */
	bool acs_known;
	char acs_bridge[32]; /* a switch port that sends peer traffic up to the CPU; or empty */
};

/* The folder is the device's real one in sysfs, under its bridges. */
void rw_pcie_read(const char *folder, struct rw_pcie *pcie);

/* What the card can do in this slot. */
struct rw_pcie_link rw_pcie_best(const struct rw_pcie *pcie);

/* True if the IOMMU translates the device's addresses, and does not pass them through. */
bool rw_pcie_is_translated(const char *address);

/* In Mbit/s, before packet headers. */
double rw_pcie_capacity(const struct rw_pcie *pcie);

#endif
