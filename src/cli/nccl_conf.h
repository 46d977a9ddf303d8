/*
 * NCCL's configuration files. NCCL reads them for the plugin; the command has to read them itself,
 * and exactly as NCCL does, or doctor would approve of a file that a job cannot use.
 *
 * Threading: load before any thread starts.
 */
#ifndef RW_CLI_NCCL_CONF_H
#define RW_CLI_NCCL_CONF_H

#include "cli/json.h"

/*
 * Puts the lines of $NCCL_CONF_FILE (or else ~/.nccl.conf) and then /etc/nccl.conf in the
 * environment, never over a variable that is set. It reads as NCCL 2.23 to 2.29 do.
 */
void rw_nccl_conf_load(void);

/* Takes that back. */
void rw_nccl_conf_unload(void);

/* Reads again, as this release does. 23007 is 2.30.7. */
void rw_nccl_conf_load_as(int release);

/* The file that set this variable; NULL if none did. */
const char *rw_nccl_conf_origin(const char *variable);

/* The same, or else "the environment". */
const char *rw_nccl_conf_place(const char *variable);

/* What NCCL will not read as it was meant: objects with the id, text and fix of a finding. */
const json_t *rw_nccl_conf_flaws(void);

#endif
