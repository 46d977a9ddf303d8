/*
 * The processes in which the plugin runs, whether or not they publish counters. They are known by
 * the name of a thread, which every release has and every user can read.
 */
#ifndef RW_CLI_DRAIN_PLUGIN_PROCESSES_H
#define RW_CLI_DRAIN_PLUGIN_PROCESSES_H

#include <stdbool.h>
#include <sys/types.h>

struct rw_plugin_process {
	pid_t pid;
	uid_t uid;
	char program[32]; /* printable */
};

/* Those that share our NICs. Returns 0, a negative errno, or the first error of visit(). */
int rw_plugin_processes_list(int (*visit)(const struct rw_plugin_process *process, void *argument),
			     void *argument);

/* False in a container with pids of its own, and where /proc hides other users' processes. */
bool rw_all_processes_are_visible(void);

/* Whether it runs on the same simulated fabric as we do, or like us on none. */
bool rw_process_shares_nics(pid_t pid);

bool rw_nics_are_simulated(void);

#endif
