#include "cli/execute.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cli/output.h"

int rw_cli_execute(char **command)
{
	int err;

	execvp(command[0], command);
	err = errno;
	rw_cli_error("cannot run %s: %s", command[0], strerror(err));
	return err == ENOENT ? 127 : 126;
}
