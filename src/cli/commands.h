/* The subcommands of railweave. Each gets its own name in argv[0], and returns an exit status. */
#ifndef RW_CLI_COMMANDS_H
#define RW_CLI_COMMANDS_H

enum rw_exit_status {
	RW_EXIT_FINE,
	RW_EXIT_PROBLEM,
	RW_EXIT_USAGE,
};

int rw_cmd_bench(int argc, char **argv);
int rw_cmd_doctor(int argc, char **argv);
int rw_cmd_drain(int argc, char **argv);
int rw_cmd_events(int argc, char **argv);
int rw_cmd_run(int argc, char **argv);
int rw_cmd_sim(int argc, char **argv);
int rw_cmd_stats(int argc, char **argv);
int rw_cmd_top(int argc, char **argv);
int rw_cmd_topo(int argc, char **argv);

#endif
