#include "cli/nccl_conf.h"

#include <limits.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/json.h"

#define SYSTEM_FILE "/etc/nccl.conf"

static json_t *origins, *with_carriage_returns;

static void load_line(char *line, const char *path)
{
	char *value = strchr(line, '=');

	if (line[0] == '#' || !value)
		return;
	*value++ = '\0';
	value[strcspn(value, "\n")] = '\0';
	if (!getenv(line) && !setenv(line, value, 0))
		json_object_set_new(origins, line, rw_json_text(path));
}

static void load_file(const char *path)
{
	FILE *file = fopen(path, "re");
	char *line = NULL;
	bool carriage_returns = false;
	size_t room = 0;

	if (!file)
		return;
	while (getline(&line, &room, file) >= 0) {
		carriage_returns |= strchr(line, '\r') != NULL;
		load_line(line, path);
	}
	if (carriage_returns)
		json_array_append_new(with_carriage_returns, rw_json_text(path));
	free(line);
	fclose(file);
}

/* NCCL does not look at $HOME, which in a container often names another folder. */
static void load_home_file(void)
{
	const struct passwd *user = getpwuid(getuid());
	char path[PATH_MAX];

	if (!user)
		return;
	snprintf(path, sizeof(path), "%s/.nccl.conf", user->pw_dir);
	load_file(path);
}

void rw_nccl_conf_load(void)
{
	const char *chosen = getenv("NCCL_CONF_FILE");

	origins = json_object();
	with_carriage_returns = json_array();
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

const char *rw_nccl_conf_with_carriage_returns(size_t index)
{
	return json_string_value(json_array_get(with_carriage_returns, index));
}
