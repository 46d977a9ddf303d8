#include "cli/host_ports.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "control/interface.h"
#include "device/internal.h"

#define DATA_DIRECT "_dma"
#define BYTES_PER_COUNT 4

struct name {
	char text[NAME_MAX + 1];
};

struct search {
	const char *name;
	bool by_interface;
	unsigned count;
	char *port;
	char found[RW_WHY_BYTES / 2];
	char all[RW_WHY_BYTES / 2];
};

bool rw_name_means_port(const char *name, const char *port)
{
	const char *number = strrchr(port, ':');

	if (!number || strncmp(name, port, (size_t)(number - port)) != 0)
		return false;
	name += number - port;
	if (!strncmp(name, DATA_DIRECT, strlen(DATA_DIRECT)))
		name += strlen(DATA_DIRECT);
	return !*name || !strcmp(name, number);
}

/* A RoCE port names its interface, bonds too. An IPoIB interface knows its port, counted from 0. */
static bool has_interface(const char *nic, const char *number, const char *interface)
{
	char text[64];

	if (!rw_sysfs_read(text, sizeof(text), RW_SYSFS_NICS "/%s/ports/%s/gid_attrs/ndevs/0", nic,
			   number))
		return !strcmp(text, interface);
	return !strchr(interface, '/') &&
	       !rw_sysfs_read(text, sizeof(text), RW_SYSFS_NICS "/%s/device/net/%s/dev_port", nic,
			      interface) &&
	       strtol(text, NULL, 10) + 1 == strtol(number, NULL, 10);
}

static void consider(const char *nic, const char *number, void *argument)
{
	struct search *search = argument;
	char port[RW_DRAIN_PORT_BYTES];

	if (snprintf(port, sizeof(port), "%s:%s", nic, number) >= (int)sizeof(port))
		return;
	rw_append(search->all, sizeof(search->all), "%s%s", *search->all ? ", " : "", port);
	if (search->by_interface ? !has_interface(nic, number, search->name)
				 : !rw_name_means_port(search->name, port))
		return;
	rw_append(search->found, sizeof(search->found), "%s%s", search->count++ ? ", " : "", port);
	memcpy(search->port, port, sizeof(port));
}

static int by_version(const void *a, const void *b)
{
	return strverscmp(a, b);
}

/* Not scandir() or glob(), which a simulated host cannot redirect. The caller frees the result. */
static struct name *names_in(const char *path, size_t *count)
{
	struct name *names = NULL, *grown;
	DIR *dir = opendir(path);
	const struct dirent *entry;

	*count = 0;
	if (!dir)
		return NULL;
	while ((entry = readdir(dir)) &&
	       (grown = reallocarray(names, *count + 1, sizeof(*names)))) {
		names = grown;
		if (entry->d_name[0] != '.')
			snprintf(names[(*count)++].text, sizeof(names->text), "%s", entry->d_name);
	}
	closedir(dir);
	if (*count)
		qsort(names, *count, sizeof(*names), by_version);
	return names;
}

void rw_host_ports_list(void (*visit)(const char *nic, const char *number, void *argument),
			void *argument)
{
	size_t nic_count, count;
	struct name *nics = names_in(RW_SYSFS_NICS, &nic_count), *numbers;
	char path[PATH_MAX];

	for (size_t i = 0; i < nic_count; i++) {
		snprintf(path, sizeof(path), RW_SYSFS_NICS "/%s/ports", nics[i].text);
		numbers = names_in(path, &count);
		for (size_t j = 0; j < count; j++)
			visit(nics[i].text, numbers[j].text, argument);
		free(numbers);
	}
	free(nics);
}

static void consider_all(struct search *search)
{
	*search->all = '\0';
	rw_host_ports_list(consider, search);
}

int rw_host_port_find(const char *name, char port[RW_DRAIN_PORT_BYTES], struct rw_why *why)
{
	struct search search = { .name = name, .port = port };

	consider_all(&search);
	search.by_interface = true;
	if (!search.count)
		consider_all(&search);
	if (search.count > 1)
		return rw_explain(why, -EINVAL, "'%s' has several ports. Name one of %s.", name,
				  search.found);
	if (search.count)
		return 0;
	if (!*search.all)
		return rw_explain(why, -ENOENT,
				  "there is no port '%.100s': " RW_SYSFS_NICS " lists none. Run "
				  "this on the host that has it.",
				  name);
	return rw_explain(why, -ENOENT, "there is no port '%.100s'. This host has %s.", name,
			  search.all);
}

bool rw_host_port_has_nccls_interface(const char *port, char interface[IF_NAMESIZE])
{
	const char *colon = strrchr(port, ':');
	char nic[RW_DRAIN_PORT_BYTES];
	const struct ifaddrs *chosen;
	struct ifaddrs *all;
	struct rw_why why;

	if (getifaddrs(&all))
		return false;
	chosen = rw_interface_choose(all, &why);
	snprintf(interface, IF_NAMESIZE, "%s", chosen ? chosen->ifa_name : "");
	freeifaddrs(all);
	snprintf(nic, sizeof(nic), "%.*s", (int)(colon - port), port);
	return *interface && has_interface(nic, colon + 1, interface);
}

bool rw_host_port_bytes(const char *port, uint64_t *bytes)
{
	static const char *const counters[] = { "port_xmit_data", "port_rcv_data" };
	const char *colon = strrchr(port, ':');
	char text[32];

	*bytes = 0;
	for (size_t i = 0; i < RW_ARRAY_SIZE(counters); i++) {
		if (rw_sysfs_read(text, sizeof(text), RW_SYSFS_NICS "/%.*s/ports/%s/counters/%s",
				  (int)(colon - port), port, colon + 1, counters[i]))
			return false;
		*bytes += strtoull(text, NULL, 10) * BYTES_PER_COUNT;
	}
	return true;
}
