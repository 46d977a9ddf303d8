/* What the checks that send through the plugin share. */
#ifndef RW_CLI_DOCTOR_TRIAL_H
#define RW_CLI_DOCTOR_TRIAL_H

#include "cli/doctor/check.h"
#include "cli/net.h"

#define RW_CAUSE_BYTES 1024

/* Loads it as NCCL would, but set to give up within seconds. False, with a finding, if it fails. */
bool rw_trial_start_plugin(struct rw_check *check, struct rw_net *net);

/*
 * The plugin's first warning since rw_warnings_restart() that has `words` in it, without the prefix
 * and the host's name. False, and `cause` is left alone, if there is none.
 */
bool rw_trial_find_warning(const char *words, char cause[RW_CAUSE_BYTES]);

#endif
