/* Reports for programs, built with Jansson. */
#ifndef RW_CLI_JSON_H
#define RW_CLI_JSON_H

#include <jansson.h>

/*
 * A new report: {"version": format_version, "command": command, "railweave": "x.y.z"}. The version
 * rises only when a field goes or changes its meaning.
 */
json_t *rw_json_report(const char *command, int format_version);

/*
 * Use this, not json_string, for text from users, peers or the system: invalid UTF-8 becomes
 * U+FFFD where Jansson would drop the value. NULL gives JSON's null.
 */
json_t *rw_json_text(const char *text);

/* A number; null where it is not finite. */
json_t *rw_json_number(double value);

/* Writes the report to stdout and releases it. Returns 0, or -EIO after saying why. */
int rw_json_print(json_t *report);

#endif
