/* Fills rw_settings from the environment, and settles what depends on more than one variable. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/settings_table.h"

static void drop_range_of_another_family(void)
{
	int *family = &rw_settings.address_range.family;

	if (!*family || !rw_settings.address_family || *family == rw_settings.address_family)
		return;
	*family = AF_UNSPEC;
	rw_settings_note(RW_NOTE_DOUBTFUL, "NCCL_IB_ADDR_RANGE",
			 "NCCL_IB_ADDR_RANGE is ignored, as NCCL_IB_ADDR_FAMILY names the other "
			 "family. Unset one of them.");
}

/* GIN and RMA report NCCL's own rails beside ours, and the two must agree. */
static void drop_rail_policy_where_nccl_does(void)
{
#ifndef __aarch64__
	if (getenv("NCCL_IB_RAIL_POLICY") && rw_settings.rail_policy != RW_RAILS_NONE)
		rw_settings_note(RW_NOTE_NOT_NEEDED, "NCCL_IB_RAIL_POLICY",
				 "NCCL_IB_RAIL_POLICY is ignored: as in NCCL, it applies only on "
				 "aarch64. NCCL_IB_HCA gives rails and planes as "
				 "name:port:rail:plane.");
	rw_settings.rail_policy = RW_RAILS_NONE;
#endif
}

/* A ConnectX may take twice its budget. */
static void follow_retry_budget(void)
{
	double budget = rw_retry_budget_seconds();
	int usual = (int)RW_MAX(RW_USUAL_GRACE_SECONDS, 2 * budget + 1);

	rw_settings.patient_set_up = !rw_settings.timeout || rw_settings.grace_seconds > usual ||
				     getenv("NCCL_IB_MQP_RETRY_CNT") ||
				     getenv("NCCL_IB_MQP_RETRY_SLEEP_MSEC") ||
				     getenv("NCCL_IB_MQP_RETRY_ALL");
	if (rw_settings.grace_seconds < 0)
		rw_settings.grace_seconds = rw_settings.timeout ? usual : RW_FOR_EVER;
	if (rw_settings.peer_exit_seconds < 0)
		rw_settings.peer_exit_seconds =
			rw_settings.timeout ? (int)budget + 1 : rw_settings.grace_seconds;
}

void rw_settings_load(void)
{
	const char *hca = getenv("NCCL_IB_HCA");
	const struct rw_setting *setting;

	rw_settings_forget_notes();
	rw_setting_forget_strings();
	for (size_t i = 0; (setting = rw_setting_at(i)); i++)
		rw_setting_parse(setting, getenv(setting->name));
	for (char **variable = environ; variable && *variable; variable++)
		rw_setting_check_name(*variable);

	drop_range_of_another_family();
	drop_rail_policy_where_nccl_does();
	rw_settings.hca_tidied = hca && strpbrk(hca, " \t\r\n\"'\xef");
	follow_retry_budget();
	rw_settings_check();
}
