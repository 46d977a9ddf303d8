/* Prints the tables of docs/settings.md. */
#include <stdio.h>

#include "base/settings_table.h"

static void print_row(const struct rw_setting *setting)
{
	char values[128];
	char fallback[128];

	if (setting->type == RW_SETTING_NOT_NEEDED) {
		printf("| `%s` | %s |\n", setting->name, setting->help);
	} else if (setting->type != RW_SETTING_FOREIGN) {
		rw_setting_describe_values(setting, values, sizeof(values));
		rw_setting_describe_default(setting, fallback, sizeof(fallback));
		printf("| `%s` | %s | %s | %s |\n", setting->name, values, fallback, setting->help);
	}
}

int main(void)
{
	for (const struct rw_setting_group *group = rw_setting_groups; group->title; group++) {
		printf("\n## %s\n\n", group->title);
		if (group->settings->type == RW_SETTING_NOT_NEEDED)
			puts("| Variable | Why |\n|---|---|");
		else
			puts("| Variable | Values | Default | Meaning |\n|---|---|---|---|");
		for (size_t i = 0; i < group->count; i++)
			print_row(&group->settings[i]);
	}
	return 0;
}
