#include "cli/drain/plugin_processes.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/text.h"
#include "device/internal.h"

#define WORKER_NAME "railweave-work"
#define FABRIC_VARIABLE "RAILWEAVE_SIM_DIR"
#define FIRST_PID_NAMESPACE 0xeffffffc /* its inode, which the kernel fixes */

/* In /proc/PID/FILE, what follows `start` in the first record that has it. The caller frees it. */
static char *find_record(pid_t pid, const char *name, int separator, const char *start)
{
	char path[64], *record = NULL, *rest = NULL;
	size_t size = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	file = fopen(path, "re");
	if (!file)
		return NULL;
	while (!rest && getdelim(&record, &size, separator, file) > 0)
		if (!strncmp(record, start, strlen(start)))
			rest = strdup(record + strlen(start));
	free(record);
	fclose(file);
	return rest;
}

bool rw_nics_are_simulated(void)
{
	return getenv(FABRIC_VARIABLE);
}

bool rw_process_shares_nics(pid_t pid)
{
	const char *ours = getenv(FABRIC_VARIABLE);
	char *theirs = find_record(pid, "environ", '\0', FABRIC_VARIABLE "=");
	const bool same = ours && theirs ? !strcmp(ours, theirs) : !ours && !theirs;

	free(theirs);
	return same;
}

bool rw_all_processes_are_visible(void)
{
	struct stat info;

	/* A simulated fabric admits only its own user's. */
	return rw_nics_are_simulated() ||
	       (!stat("/proc/self/ns/pid", &info) && info.st_ino == FIRST_PID_NAMESPACE &&
		!access("/proc/1/comm", R_OK));
}

static bool runs_plugin(pid_t pid)
{
	const struct dirent *thread;
	char path[64], name[32];
	bool found = false;
	DIR *threads;

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	threads = opendir(path);
	if (!threads)
		return false;
	while (!found && (thread = readdir(threads)))
		found = !rw_sysfs_read(name, sizeof(name), "%s/%s/comm", path, thread->d_name) &&
			!strcmp(name, WORKER_NAME);
	closedir(threads);
	return found;
}

/* False if it has ended. */
static bool describe(struct rw_plugin_process *process)
{
	char *uids = find_record(process->pid, "status", '\n', "Uid:\t");
	const char *effective = uids ? strchr(uids, '\t') : NULL;
	const bool found = effective;

	if (found)
		process->uid = (uid_t)strtoul(effective, NULL, 10);
	free(uids);
	rw_sysfs_read(process->program, sizeof(process->program), "/proc/%d/comm", process->pid);
	rw_text_make_printable(process->program);
	return found;
}

int rw_plugin_processes_list(int (*visit)(const struct rw_plugin_process *process, void *argument),
			     void *argument)
{
	struct rw_plugin_process process;
	DIR *all = opendir("/proc");
	const struct dirent *entry;
	int err = 0;

	if (!all)
		return -errno;
	while (!err && (entry = readdir(all))) {
		if (!rw_parse_int(entry->d_name, 1, INT_MAX, &process.pid) &&
		    runs_plugin(process.pid) && rw_process_shares_nics(process.pid) &&
		    describe(&process))
			err = visit(&process, argument);
	}
	closedir(all);
	return err;
}
