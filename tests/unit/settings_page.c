/* Prints the tables of docs/settings.md. */
#include <stdio.h>
#include <string.h>

#include "base/settings_table.h"

static void print_settings(const struct rw_setting_group *group)
{
	char values[128];
	char fallback[128];

	puts("| Variable | Values | Default | Meaning |\n|---|---|---|---|");
	for (size_t i = 0; i < group->count; i++) {
		const struct rw_setting *setting = &group->settings[i];

		if (setting->type == RW_SETTING_FOREIGN)
			continue;
		rw_setting_describe_values(setting, values, sizeof(values));
		rw_setting_describe_default(setting, fallback, sizeof(fallback));
		printf("| `%s` | %s | %s | %s |\n", setting->name, values, fallback, setting->help);
	}
}

static bool share_a_reason(const struct rw_setting *one, const struct rw_setting *next)
{
	return next->type == RW_SETTING_NOT_NEEDED && !strcmp(one->help, next->help);
}

/* Neighbours with the same reason share a row. */
static void print_not_needed(const struct rw_setting_group *group)
{
	const char *lead = "| ";

	puts("| Variable | Why |\n|---|---|");
	for (size_t i = 0; i < group->count; i++) {
		const struct rw_setting *setting = &group->settings[i];

		if (setting->type != RW_SETTING_NOT_NEEDED)
			continue;
		printf("%s`%s`", lead, setting->name);
		lead = ", ";
		if (i + 1 == group->count || !share_a_reason(setting, setting + 1)) {
			printf(" | %s |\n", setting->help);
			lead = "| ";
		}
	}
}

int main(void)
{
	for (const struct rw_setting_group *group = rw_setting_groups; group->title; group++) {
		printf("\n## %s\n\n", group->title);
		if (group->settings->type == RW_SETTING_NOT_NEEDED)
			print_not_needed(group);
		else
			print_settings(group);
	}
	return 0;
}
