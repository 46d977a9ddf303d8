/*
 * A device's properties are made for NCCL's topology. Its name may have a suffix, and its port
 * number counts the devices before it on the same card too.
 */
#include "cli/bench/port_name.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/sysfs.h"

#define MOST_PORTS 255
#define STATE_ACTIVE 4

/* 0 if there is no such port. */
static long state_of(const char *nic, int number)
{
	char state[32];

	rw_sysfs_read(state, sizeof(state), RW_SYSFS_NICS "/%s/ports/%d/state", nic, number);
	return strtol(state, NULL, 10);
}

static bool find_nic(char *nic)
{
	static const char *const suffixes[] = { "_rw", "_dma" };

	for (size_t i = 0; i < RW_ARRAY_SIZE(suffixes) && !state_of(nic, 1); i++) {
		const size_t length = strlen(nic), cut = strlen(suffixes[i]);

		if (length > cut && !strcmp(nic + length - cut, suffixes[i]))
			nic[length - cut] = '\0';
	}
	return state_of(nic, 1);
}

static bool same_text(const char *a, const char *b)
{
	return a && b && !strcmp(a, b);
}

static int find_number(const struct rw_net *net, int device, const struct nccl_props_v12 *props,
		       const char *nic)
{
	int active[MOST_PORTS], active_count = 0;
	int devices = 0, namesakes = 0, turn = 0, number = props->port;

	for (int port = 1; port <= MOST_PORTS && state_of(nic, port); port++) {
		if (state_of(nic, port) == STATE_ACTIVE)
			active[active_count++] = port;
	}
	rw_net_devices(net, &devices);
	for (int other = 0; other < devices; other++) {
		struct nccl_props_v12 theirs;

		if (rw_net_properties(net, other, &theirs) || theirs.vprops.ndevs > 1)
			continue;
		namesakes += same_text(theirs.name, props->name);
		turn += other < device && same_text(theirs.name, props->name);
		number -= other < device && same_text(theirs.pci_path, props->pci_path);
	}
	if (namesakes == active_count && turn < active_count)
		return active[turn];

	/* A port that the plugin counted and then left out makes the number too high. */
	while (number > 1 && state_of(nic, number) != STATE_ACTIVE)
		number--;
	return RW_MAX(number, 1);
}

void rw_port_name_find(const struct rw_net *net, int device, struct rw_port_name *name)
{
	struct nccl_props_v12 props;

	*name = (struct rw_port_name){ .number = 1 };
	if (rw_net_properties(net, device, &props) || !props.name)
		return;
	rw_append(name->nic, sizeof(name->nic), "%s", props.name);
	if (!find_nic(name->nic)) {
		*name->nic = '\0';
		rw_append(name->label, sizeof(name->label), "%s", props.name);
	} else if (state_of(name->nic, 2)) {
		name->number = find_number(net, device, &props, name->nic);
		rw_append(name->label, sizeof(name->label), "%s:%d", name->nic, name->number);
	} else {
		rw_append(name->label, sizeof(name->label), "%s", name->nic);
	}
}
