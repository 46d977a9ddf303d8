#include "config.h"

#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/nccl_conf.h"
#include "cli/output.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "run", rw_cmd_run, "run a job with Railweave as its NCCL network" },
	{ "doctor", rw_cmd_doctor, "check that NCCL will use Railweave here, and be fast" },
	{ "topo", rw_cmd_topo, "show the GPUs, NVLinks and ports as a tree" },
	{ "bench", rw_cmd_bench, "measure latency, bandwidth and collectives; find slow links" },
	{ "top", rw_cmd_top, "watch running jobs by port, process and peer" },
	{ "stats", rw_cmd_stats, "print their counters, and what a hung job waits for" },
	{ "events", rw_cmd_events, "show the record of outages, and name the ports at fault" },
	{ "drain", rw_cmd_drain, "move the jobs off a port, so that its cable can be changed" },
	{ "sim", rw_cmd_sim, "run a command on a simulated fabric" },
	{ NULL, NULL, NULL },
};

static void print_help(FILE *out)
{
	fputs("Usage: railweave COMMAND [ARGUMENT...]\n"
	      "\n"
	      "Turns on, checks, measures and watches the Railweave network plugin for NCCL.\n"
	      "\n"
	      "Commands:\n",
	      out);
	for (const struct command *command = commands; command->name; command++)
		fprintf(out, "  %-8s %s\n", command->name, command->summary);
	fputs("\n"
	      "Options:\n"
	      "  -h, --help     show this text; 'railweave COMMAND --help' shows a command's\n"
	      "  -V, --version  show the version\n"
	      "\n"
	      "Exit status: 0 fine, 1 a problem was found, 2 wrong usage.\n",
	      out);
}

static int dispatch(int argc, char **argv)
{
	const char *word = argv[0];

	if (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help")) {
		print_help(stdout);
		return RW_EXIT_FINE;
	}
	if (!strcmp(word, "--version") || !strcmp(word, "-V")) {
		puts("railweave " PACKAGE_VERSION);
		return RW_EXIT_FINE;
	}
	for (const struct command *command = commands; command->name; command++) {
		if (!strcmp(word, command->name)) {
			rw_cli_set_command(command->name);
			/* What runs under sim reads the files itself. */
			if (strcmp(word, "sim") != 0)
				rw_nccl_conf_load();
			return command->run(argc, argv);
		}
	}
	return rw_cli_usage_error("unknown %s '%s'", word[0] == '-' ? "option" : "command", word);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return RW_EXIT_USAGE;
	}
	return rw_cli_finish(dispatch(argc - 1, argv + 1));
}
