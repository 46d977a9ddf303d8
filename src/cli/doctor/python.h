/* The NCCL that pip installed for the python on PATH. */
#ifndef RW_CLI_DOCTOR_PYTHON_H
#define RW_CLI_DOCTOR_PYTHON_H

#include <limits.h>
#include <stdbool.h>

#include "base/log.h"

#define RW_NCCL_LIBRARY "libnccl.so.2"

/*
 * Asks python, or else python3, where its packages are. No package is imported, and nothing is
 * taken from the current directory. It changes the environment.
 *
 * Returns 0, -ENOENT if there is no python or it has no NCCL, or another error with its cause.
 */
int rw_python_find_nccl(uint64_t timeout, char path[PATH_MAX], struct rw_why *why);

#endif
