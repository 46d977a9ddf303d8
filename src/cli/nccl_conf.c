#include "cli/nccl_conf.h"

#include <errno.h>
#include <limits.h>
#include <pwd.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

#define SYSTEM_FILE "/etc/nccl.conf"

/* The first releases that do so. */
#define READS_CHOSEN_FILE 22300
#define READS_AS_ON_WINDOWS 23000 /* it drops a line's last carriage return, and trusts $HOME */

static json_t *origins, *flaws;
static int release;

static void add_flaw(const char *id, const char *fix, const struct rw_why *why)
{
	json_array_append_new(flaws, json_pack("{s:s, s:o, s:o}", "id", id, "text",
					       rw_json_text(why->text), "fix", rw_json_text(fix)));
}

static void load_line(char *line, const char *path)
{
	char *value = strchr(line, '=');

	if (line[0] == '#' || !value)
		return;
	*value++ = '\0';
	if (!getenv(line) && !setenv(line, value, 0))
		json_object_set_new_nocheck(origins, line, rw_json_text(path));
}

static void cut_last(char *line, char wanted)
{
	const size_t length = strlen(line);

	if (length && line[length - 1] == wanted)
		line[length - 1] = '\0';
}

static void load_file(const char *path, bool must_exist)
{
	FILE *file = fopen(path, "re");
	char *line = NULL;
	bool carriage_returns = false;
	struct rw_why why;
	size_t room = 0;

	while (file && getline(&line, &room, file) >= 0) {
		cut_last(line, '\n');
		if (release >= READS_AS_ON_WINDOWS)
			cut_last(line, '\r');
		carriage_returns |= strchr(line, '\r') != NULL;
		load_line(line, path);
	}
	if (file ? ferror(file) : must_exist || (errno == EACCES && !access(path, F_OK))) {
		rw_why_write(&why, "NCCL cannot read %s (%s), and will not say so.", path,
			     strerror(errno));
		add_flaw("conf-unread",
			 must_exist ? "Correct or remove NCCL_CONF_FILE."
				    : "Make it a file that the job's user can read.",
			 &why);
	}
	if (carriage_returns) {
		rw_why_write(
			&why,
			"%s has carriage returns. NCCL takes them as part of a value, so names "
			"such as that in NCCL_NET_PLUGIN will not match.",
			path);
		add_flaw("conf-line-ends", "Save it with Unix line ends.", &why);
	}
	free(line);
	if (file)
		fclose(file);
}

/* In a container the two often differ. */
static void load_home_file(void)
{
	const struct passwd *user = getpwuid(getuid());
	const char *home = release >= READS_AS_ON_WINDOWS ? getenv("HOME")
			   : user                         ? user->pw_dir
							  : NULL;
	char path[PATH_MAX];

	if (!home)
		return;
	snprintf(path, sizeof(path), "%s/.nccl.conf", home);
	load_file(path, false);
}

void rw_nccl_conf_unload(void)
{
	const char *variable;
	json_t *file;

	json_object_foreach(origins, variable, file) unsetenv(variable);
	json_decref(origins);
	json_decref(flaws);
	origins = json_object();
	flaws = json_array();
}

void rw_nccl_conf_load_as(int as)
{
	const char *chosen;
	struct rw_why why;

	rw_nccl_conf_unload();
	release = as;
	chosen = getenv("NCCL_CONF_FILE");
	if (chosen && *chosen && release >= READS_CHOSEN_FILE) {
		load_file(chosen, true);
	} else {
		load_home_file();
		rw_why_write(&why, "NCCL ignores NCCL_CONF_FILE before 2.23.");
		if (chosen && *chosen)
			add_flaw("conf-unread",
				 "Move its lines to ~/.nccl.conf or " SYSTEM_FILE ".", &why);
	}
	load_file(SYSTEM_FILE, false);
}

void rw_nccl_conf_load(void)
{
	rw_nccl_conf_load_as(READS_CHOSEN_FILE);
}

const char *rw_nccl_conf_origin(const char *variable)
{
	return json_string_value(json_object_get(origins, variable));
}

const char *rw_nccl_conf_place(const char *variable)
{
	return rw_nccl_conf_origin(variable) ?: "the environment";
}

const json_t *rw_nccl_conf_flaws(void)
{
	return flaws;
}
