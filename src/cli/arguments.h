/* A subcommand's command line, read by glibc's argp. */
#ifndef RW_CLI_ARGUMENTS_H
#define RW_CLI_ARGUMENTS_H

#include <argp.h>
#include <limits.h>

/* Keys of options that have no short form start here. */
#define RW_FIRST_LONG_KEY (UCHAR_MAX + 1)

/*
 * As argp_parse, for an argp with no children. It adds -h and --help, and refuses any argument that
 * the parser does not take. The parser rejects a value by returning rw_cli_usage_error().
 *
 * Returns only if the command is to run: it exits after help, and with RW_EXIT_USAGE after an
 * error.
 */
void rw_cli_parse(const struct argp *argp, unsigned flags, int argc, char **argv, void *input);

#endif
