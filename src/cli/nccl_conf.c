#include "cli/nccl_conf.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/json.h"

#define SYSTEM_FILE "/etc/nccl.conf"

static json_t *origins;

static void load_line(char *line, const char *path)
{
	char *value = strchr(line, '=');

	if (line[0] == '#' || !value)
		return;
	*value++ = '\0';
	value[strcspn(value, "\r\n")] = '\0';
	if (!getenv(line) && !setenv(line, value, 0))
		json_object_set_new(origins, line, rw_json_text(path));
}

static void load_file(const char *path)
{
	FILE *file = fopen(path, "re");
	char *line = NULL;
	size_t room = 0;

	if (!file)
		return;
	while (getline(&line, &room, file) >= 0)
		load_line(line, path);
	free(line);
	fclose(file);
}

static void load_home_file(void)
{
	const char *home = getenv("HOME");
	char path[PATH_MAX];

	if (!home)
		return;
	snprintf(path, sizeof(path), "%s/.nccl.conf", home);
	load_file(path);
}

void rw_nccl_conf_load(void)
{
	const char *chosen = getenv("NCCL_CONF_FILE");

	if (!origins)
		origins = json_object();
	if (chosen && *chosen)
		load_file(chosen);
	else
		load_home_file();
	load_file(SYSTEM_FILE);
}

const char *rw_nccl_conf_origin(const char *variable)
{
	return json_string_value(json_object_get(origins, variable));
}
