#include "cli/doctor/trial.h"

#include <stdlib.h>
#include <string.h>

#include "cli/bench/warnings.h"

#define LOG_PREFIX "NET/Railweave: "

bool rw_trial_find_warning(const char *words, char cause[RW_CAUSE_BYTES])
{
	char line[RW_CAUSE_BYTES] = "";
	const char *text;

	rw_warnings_find(words, line, sizeof(line));
	text = strstr(line, LOG_PREFIX);
	text = text ? strstr(text + strlen(LOG_PREFIX), ": ") : NULL;
	if (text)
		snprintf(cause, RW_CAUSE_BYTES, "%s", text + 2);
	return text;
}

bool rw_trial_start_plugin(struct rw_check *check, struct rw_net *net)
{
	char cause[RW_CAUSE_BYTES] = "";
	struct rw_net_error error;

	setenv("NCCL_RAILWEAVE_GRACE_SECONDS", "3", 1);
	setenv("NCCL_RAILWEAVE_PEER_EXIT_SECONDS", "0", 0);
	setenv("NCCL_RAILWEAVE_EVENTS", "off", 1); /* a trial's drain is no event of this host */
	setenv("NCCL_IB_TIMEOUT", "14", 1);
	if (rw_net_load(NULL, 0, net, &error)) {
		rw_check_find(check, RW_SEVERITY_PROBLEM, "plugin-missing",
			      "Install the plugin that belongs to this command.", "%s", error.text);
		return false;
	}
	net->logger = rw_warnings_log;
	rw_warnings_restart();
	if (rw_net_init(net)) {
		rw_trial_find_warning("", cause);
		rw_check_find(check, RW_SEVERITY_PROBLEM, "plugin-does-not-start",
			      "Mend what the plugin names.", "The plugin does not start. %s",
			      cause);
		return false;
	}
	return true;
}
