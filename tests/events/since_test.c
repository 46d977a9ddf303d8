/* --since, as people type it. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/compiler.h"
#include "cli/events/since.h"

/* 2026-01-02 00:30:00 in the zone below, which is an hour ahead of UTC in winter. */
#define NOW 1767310200
#define ZONE "CET-1CEST,M3.5.0,M10.5.0/3"
#define MINUTE 60
#define HOUR 3600
#define DAY 86400

static void spans_and_moments_are_understood(void **state)
{
	static const struct {
		const char *text;
		int ago;
	} cases[] = {
		{ "12h", 12 * HOUR },
		{ " 12 H ", 12 * HOUR },
		{ "-12h", 12 * HOUR },
		{ "1.5h", 90 * MINUTE },
		{ "1h30m", 90 * MINUTE },
		{ "90 min", 90 * MINUTE },
		{ "2 days ago", 2 * DAY },
		{ "1 week, 1 day", 8 * DAY },
		{ "@1767310140", MINUTE },
		{ "today", 30 * MINUTE },
		{ "Yesterday", DAY + 30 * MINUTE },
		{ "yesterday 22:00", 150 * MINUTE },
		{ "0:10", 20 * MINUTE },
		{ "22:00", 150 * MINUTE },
		{ "10pm", 150 * MINUTE },
		{ "10:15 PM", 135 * MINUTE },
		{ "22:00 UTC", 90 * MINUTE },
		{ "23:45Z", DAY - 15 * MINUTE },
		{ "2026-01-01", DAY + 30 * MINUTE },
		{ "2026-1-1 22:00", 150 * MINUTE },
		{ "2026/01/01 22:00:30", 150 * MINUTE - 30 },
		{ "2026-01-01T22:00:00.123Z", 90 * MINUTE },
		{ "2026-01-01T22:00:00+02:00", 210 * MINUTE },
		{ "2026-01-01 17:00 -0500", 90 * MINUTE },
		{ "2026-01-01 22:00 UTC+02", 210 * MINUTE },
		{ "2026-01-01 22:00:00 CET", 150 * MINUTE },
		{ "1 January 2026", DAY + 30 * MINUTE },
		{ "Jan 1, 2026 22:00", 150 * MINUTE },
		{ "Dec 31 22:00", DAY + 150 * MINUTE },
		{ "31 dec", 2 * DAY + 30 * MINUTE },
		{ "2025-07-01 00:30", 185 * DAY + HOUR },
		{ "2025-07-01 00:30 CEST", 185 * DAY + HOUR },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		double since = 0;

		if (rw_parse_since(cases[i].text, NOW, &since) || since != NOW - cases[i].ago)
			fail_msg("'%s' gave %.0f s ago", cases[i].text, NOW - since);
	}
}

static void what_is_unclear_or_to_come_is_refused(void **state)
{
	static const char *const unclear[] = {
		"",     "12",   "h",     "12 months",  "01/02/2025",  "01/02/25", "1.2.2025",
		"1,5h", "0x1d", "infh",  "2025-02-30", "2025-13-01",  "25:00",    "22:00 EST",
		"@",    "@1e9", "12h x", "25-01-02",   "2025-12-31x",
	};
	double since;

	for (size_t i = 0; i < RW_ARRAY_SIZE(unclear); i++) {
		if (rw_parse_since(unclear[i], NOW, &since) != -EINVAL)
			fail_msg("'%s' was taken", unclear[i]);
	}
	assert_int_equal(rw_parse_since("2026-01-03", NOW, &since), -ERANGE);
	assert_int_equal(rw_parse_since("today 22:00", NOW, &since), -ERANGE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spans_and_moments_are_understood),
		cmocka_unit_test(what_is_unclear_or_to_come_is_refused),
	};

	setenv("TZ", ZONE, 1);
	tzset();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
