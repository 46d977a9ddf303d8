/* PCI addresses, and the sysfs folders named after them. No shared state. */
#ifndef RW_DEVICE_PCI_H
#define RW_DEVICE_PCI_H

#include <stdint.h>

/* domain << 16 | bus << 8 | device << 3 | function */
typedef int64_t rw_pci_id;
#define RW_PCI_UNKNOWN ((rw_pci_id)-1)

static inline rw_pci_id rw_pci_make(unsigned domain, unsigned bus, unsigned device,
				    unsigned function)
{
	return (rw_pci_id)domain << 16 | bus << 8 | device << 3 | function;
}

/* Of "0000:3b:00.1", or of a path that ends so. text may be NULL. */
rw_pci_id rw_pci_parse(const char *text);

/* Cuts a path after its last PCI address. It becomes empty if it holds none. */
void rw_pci_trim_folder(char *path);

/* How many bridges lie above both of these folders. The host bridge is not counted. */
int rw_pci_bridges_in_common(const char *a, const char *b);

/* The address that NCCL knows a card by: function 0, and with NCCL_IB_MERGE_VFS device 0 too. */
rw_pci_id rw_pci_card(rw_pci_id id);

/* Rewrites a folder that ends in a PCI address to end in its card's. */
void rw_pci_merge_folder(char *folder);

#endif
