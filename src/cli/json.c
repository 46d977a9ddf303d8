#include "config.h"

#include "cli/json.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "cli/output.h"
#include "cli/text.h"

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

json_t *rw_json_report(const char *command, int format_version)
{
	return json_pack("{s:i, s:s, s:s}", "version", format_version, "command", command,
			 "railweave", PACKAGE_VERSION);
}

json_t *rw_json_text(const char *text)
{
	char *valid, *end;
	json_t *string;

	if (!text)
		return json_null();
	valid = malloc(strlen(text) * strlen(REPLACEMENT_CHARACTER) + 1);
	if (!valid)
		return NULL;
	for (end = valid; *text;) {
		size_t length = rw_text_character_length(text);

		end = length ? mempcpy(end, text, length) : stpcpy(end, REPLACEMENT_CHARACTER);
		text += length ? length : 1;
	}
	string = json_stringn(valid, (size_t)(end - valid));
	free(valid);
	return string;
}

json_t *rw_json_number(double value)
{
	return isfinite(value) ? json_real(value) : json_null();
}

int rw_json_print(json_t *report)
{
	const size_t flags = JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(13);
	int failed;

	rw_progress_clear();
	failed = json_dumpf(report, stdout, flags) || putchar('\n') == EOF;
	json_decref(report);
	if (failed)
		rw_cli_error("cannot write the report: %s", strerror(errno));
	return failed ? -EIO : 0;
}
