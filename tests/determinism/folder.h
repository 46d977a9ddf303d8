/* Each host's folder, as far as the plugin reads it: root's drains. */
#ifndef DETERMINISM_FOLDER_H
#define DETERMINISM_FOLDER_H

#include <stdbool.h>

/*
 * What `railweave drain` does to the first port of that NIC, or with false its --undo. The host's
 * process notices within RW_DRAINS_INTERVAL. Any time after job_begin().
 */
void drain_port(int host, int nic, bool drained);

#endif
