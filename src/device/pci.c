#include "device/pci.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"

/* Reads from least to most hex digits and the character after them. */
static bool take_hex(const char **text, size_t least, size_t most, char after, unsigned *value)
{
	size_t digits = strspn(*text, "0123456789abcdefABCDEF");

	if (digits < least || digits > most || (*text)[digits] != after)
		return false;
	*value = (unsigned)strtoul(*text, NULL, 16);
	*text += digits + 1;
	return true;
}

rw_pci_id rw_pci_parse(const char *text)
{
	unsigned domain, bus, device, function;

	if (!text)
		return RW_PCI_UNKNOWN;
	text = basename(text);
	if (take_hex(&text, 4, 8, ':', &domain) && take_hex(&text, 2, 2, ':', &bus) &&
	    take_hex(&text, 2, 2, '.', &device) && take_hex(&text, 1, 1, '\0', &function) &&
	    device < 32 && function < 8)
		return rw_pci_make(domain, bus, device, function);
	return RW_PCI_UNKNOWN;
}

void rw_pci_trim_folder(char *path)
{
	while (*path && rw_pci_parse(path) == RW_PCI_UNKNOWN) {
		char *slash = strrchr(path, '/');

		*(slash ? slash : path) = '\0';
	}
}

int rw_pci_bridges_in_common(const char *a, const char *b)
{
	int count = 0;

	for (size_t length; a[length = strcspn(a, "/")] && !strncmp(a, b, length + 1);) {
		char name[24];

		snprintf(name, sizeof(name), "%.*s", (int)length, a);
		count += rw_pci_parse(name) != RW_PCI_UNKNOWN;
		a += length + 1;
		b += length + 1;
	}
	return count;
}

rw_pci_id rw_pci_card(rw_pci_id id)
{
	if (id == RW_PCI_UNKNOWN)
		return id;
	return id & ~(rw_pci_id)(rw_settings.merge_vfs ? 0xff : 0x7);
}

void rw_pci_merge_folder(char *folder)
{
	unsigned slot = (unsigned)rw_pci_card(rw_pci_parse(folder)) & 0xff;

	snprintf(folder + strlen(folder) - strlen("00.0"), sizeof("00.0"), "%02x.%x", slot >> 3,
		 slot & 7);
}
