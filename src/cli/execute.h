/* Becoming the command that the user gave. */
#ifndef RW_CLI_EXECUTE_H
#define RW_CLI_EXECUTE_H

/* Searches PATH. Returns only after an error, with the status that a shell would give. */
int rw_cli_execute(char **command);

#endif
