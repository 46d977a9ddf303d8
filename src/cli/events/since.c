#include "cli/events/since.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

#define DIGITS "0123456789"
#define DAY 86400

/* What the text leaves out, and so may be stepped back until the moment is past. */
enum missing {
	NOTHING,
	YEAR,
	DATE,
};

static const char *skip(const char *text, const char *set)
{
	return text + strspn(text, set);
}

static bool take_word(const char **text, const char *word)
{
	const size_t length = strlen(word);

	if (strncasecmp(*text, word, length) != 0 || isalpha((unsigned char)(*text)[length]))
		return false;
	*text += length;
	return true;
}

static double take_unit(const char **text)
{
	static const struct {
		const char *words[5];
		double seconds;
	} units[] = {
		{ { "s", "sec", "secs", "second", "seconds" }, 1 },
		{ { "m", "min", "mins", "minute", "minutes" }, 60 },
		{ { "h", "hr", "hrs", "hour", "hours" }, 3600 },
		{ { "d", "day", "days" }, DAY },
		{ { "w", "week", "weeks" }, 7 * DAY },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(units); i++) {
		for (size_t w = 0; w < RW_ARRAY_SIZE(units[i].words) && units[i].words[w]; w++) {
			if (take_word(text, units[i].words[w]))
				return units[i].seconds;
		}
	}
	return 0;
}

/* Decimal digits only: strtod() would take "0x1d" and "1e3" too. */
static bool take_number(const char **text, double *value)
{
	char *end;

	*value = strtod(*text, &end);
	if (end == *text || end != skip(*text, DIGITS "."))
		return false;
	*text = skip(end, " ");
	return true;
}

static bool parse_span(const char *text, double *seconds)
{
	text += *text == '-';
	*seconds = 0;
	do {
		double count, unit;

		if (!take_number(&text, &count))
			return false;
		unit = take_unit(&text);
		if (unit <= 0)
			return false;
		*seconds += count * unit;
		text = skip(text, " ,");
	} while (isdigit((unsigned char)*text));
	take_word(&text, "ago");
	return !*skip(text, " ");
}

/* A year has four digits, so 01/02/26 is not guessed at, and "Dec 30 22:00" is not in the year 22.
 */
static bool take_format(const char **text, const char *const *formats, struct tm *moment)
{
	for (; *formats; formats++) {
		struct tm tried = *moment;
		const char *rest = strptime(*text, *formats, &tried);

		if (rest && tried.tm_year >= 70 && *rest != ':' && !isdigit((unsigned char)*rest)) {
			*moment = tried;
			*text = rest;
			return true;
		}
	}
	return false;
}

static enum missing take_date(const char **text, struct tm *moment)
{
	static const char *const whole[] = { "%Y-%m-%d", "%Y/%m/%d",  "%d %b %Y",
					     "%b %d %Y", "%b %d, %Y", NULL };
	static const char *const yearless[] = { "%b %d", "%d %b", NULL };

	if (take_word(text, "yesterday")) {
		moment->tm_mday--;
		mktime(moment);
		return NOTHING;
	}
	if (take_word(text, "today") || take_format(text, whole, moment))
		return NOTHING;
	return take_format(text, yearless, moment) ? YEAR : DATE;
}

static bool take_clock(const char **text, struct tm *moment)
{
	static const char *const formats[] = { "%I:%M:%S %p", "%I:%M %p", "%I %p",
					       "%H:%M:%S",    "%H:%M",    NULL };

	moment->tm_hour = moment->tm_min = moment->tm_sec = 0;
	if (!take_format(text, formats, moment))
		return false;
	if (**text == '.' || **text == ',')
		*text = skip(*text + 1, DIGITS);
	return true;
}

/* False for local time. Its own names are taken too, as the command prints them. */
static bool take_zone(const char **text, long *offset)
{
	struct tm zone = { 0 };
	const bool named = take_word(text, "UTC") || take_word(text, "GMT") || take_word(text, "Z");
	const char *rest = strptime(*text, "%z", &zone);

	if (rest)
		*text = rest;
	*offset = zone.tm_gmtoff;
	if (!named && !rest && !take_word(text, tzname[0]))
		take_word(text, tzname[1]);
	return named || rest;
}

/* False for a day that its month lacks. */
static bool to_seconds(struct tm moment, const long *offset, time_t *seconds)
{
	const int day = moment.tm_mday;

	moment.tm_isdst = -1;
	*seconds = offset ? timegm(&moment) - *offset : mktime(&moment);
	return moment.tm_mday == day;
}

static bool parse_moment(const char *text, time_t now, time_t *seconds)
{
	enum missing missing;
	struct tm moment;
	bool zoned;
	long offset;

	tzset();
	localtime_r(&now, &moment);
	missing = take_date(&text, &moment);
	text = skip(text, " ,Tt_");
	if (!take_clock(&text, &moment) && missing == DATE)
		return false;
	text = skip(text, " ");
	zoned = take_zone(&text, &offset);
	if (*skip(text, " ") || !to_seconds(moment, zoned ? &offset : NULL, seconds))
		return false;
	if (missing == DATE && zoned) { /* today's date may be another there */
		*seconds = now - ((now - *seconds) % DAY + DAY) % DAY;
	} else if (missing != NOTHING && *seconds > now) {
		moment.tm_year -= missing == YEAR;
		moment.tm_mday -= missing == DATE;
		to_seconds(moment, zoned ? &offset : NULL, seconds);
	}
	return true;
}

int rw_parse_since(const char *text, time_t now, double *since)
{
	double number;
	time_t moment;

	text = skip(text, " ");
	if (*text == '@') {
		text++;
		if (!take_number(&text, since) || *text)
			return -EINVAL;
	} else if (parse_span(text, &number)) {
		*since = RW_MAX((double)now - number, 0);
	} else if (parse_moment(text, now, &moment)) {
		*since = (double)moment;
	} else {
		return -EINVAL;
	}
	return *since > (double)now + 1 ? -ERANGE : 0;
}
