/*
 * NCCL's configuration files. NCCL reads them for the plugin; the command has to read them itself,
 * and exactly as NCCL does, or doctor would approve of a file that a job cannot use.
 */
#ifndef RW_CLI_NCCL_CONF_H
#define RW_CLI_NCCL_CONF_H

#include <stddef.h>

/*
 * Puts the lines of $NCCL_CONF_FILE (or else ~/.nccl.conf) and then /etc/nccl.conf in the
 * environment, never over a variable that is set. Call it before any thread starts.
 */
void rw_nccl_conf_load(void);

/* The file that set this variable; NULL if none did. */
const char *rw_nccl_conf_origin(const char *variable);

/* The files that hold a carriage return, which NCCL takes for text. NULL after the last. */
const char *rw_nccl_conf_with_carriage_returns(size_t index);

#endif
