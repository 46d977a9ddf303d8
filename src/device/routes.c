/* Whether the kernel's routing tables rule out an address. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/internal.h"

/* /proc/net/route shows only the main table. The others are headed "Id N:" here. */
static bool may_have_other_tables(void)
{
	FILE *tables = fopen("/proc/net/fib_trie", "re");
	bool found = !tables;
	char line[128];

	while (!found && fgets(line, sizeof(line), tables))
		found = !strncmp(line, "Id ", strlen("Id "));
	if (tables)
		fclose(tables);
	return found;
}

static bool belongs_to_a_port(const char *interface)
{
	struct rw_port *port;
	char name[IF_NAMESIZE];

	for (unsigned i = 0; (port = rw_port_at(i)); i++)
		for (unsigned k = 0; k < port->initial.gid_count; k++)
			if (rw_port_interface(port, port->initial.gids[k].index, name) ||
			    !strcmp(name, interface))
				return true;
	return false;
}

/* A line has an interface, the destination, five other fields and the mask, in hexadecimal. */
static bool leads_to_any(char *line, const struct rw_gid *gids, unsigned count, const char *ignored)
{
	char *fields[8], *rest = NULL;
	uint32_t address;

	for (size_t i = 0; i < RW_ARRAY_SIZE(fields); i++) {
		fields[i] = strtok_r(i ? NULL : line, " \t", &rest);
		if (!fields[i])
			return true;
	}
	if (!strcmp(fields[0], ignored))
		return false;
	for (const struct rw_gid *gid = gids; gid < gids + count; gid++) {
		memcpy(&address, gid->raw + sizeof(gid->raw) - sizeof(address), sizeof(address));
		if ((address & strtoul(fields[7], NULL, 16)) == strtoul(fields[1], NULL, 16))
			return true;
	}
	return false;
}

/* The list of all tables can be long, so it comes last. */
bool rw_gids_have_no_route(const struct rw_gid *gids, unsigned count, const char *other_interface)
{
	const char *ignored = belongs_to_a_port(other_interface) ? "" : other_interface;
	char line[256];
	FILE *routes;
	bool none;

	for (unsigned i = 0; i < count; i++)
		if (!rw_gid_is_ipv4(&gids[i]))
			return false;
	routes = fopen("/proc/net/route", "re");
	if (!routes)
		return false;
	none = fgets(line, sizeof(line), routes); /* its headings */
	while (none && fgets(line, sizeof(line), routes))
		none = !leads_to_any(line, gids, count, ignored);
	fclose(routes);
	return none && !may_have_other_tables();
}
