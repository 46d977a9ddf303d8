#include "cli/doctor/trial.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cli/bench/warnings.h"

#define LOG_PREFIX "NET/Railweave: "
#define NAME_WARNING " keeps its name because "

/* With no NCCL above it the plugin must expect a clash of names. The ports' check knows better. */
static RW_PRINTF(5, 6) void log_trial(int level, unsigned long subsystems, const char *file,
				      int line, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (!strstr(text, NAME_WARNING))
		rw_warnings_log(level, subsystems, file, line, "%s", text);
}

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
	net->logger = log_trial;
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
