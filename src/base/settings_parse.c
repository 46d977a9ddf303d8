/* Turns the text of one variable into its field. */
#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/name_list.h"
#include "base/settings_table.h"

#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Strings outlive changes to the environment, and loading cannot fail. */
static char strings[16][RW_SETTING_TEXT_BYTES];
static size_t string_count;

void rw_setting_forget_strings(void)
{
	string_count = 0;
}

static bool is_own(const struct rw_setting *setting)
{
	return !strncmp(setting->name, RW_OWN_PREFIX, strlen(RW_OWN_PREFIX));
}

static void *field_of(const struct rw_setting *setting)
{
	return (char *)&rw_settings + setting->offset;
}

void rw_setting_describe_values(const struct rw_setting *setting, char *text, size_t size)
{
	const struct rw_choice *choice = setting->choices;

	text[0] = '\0';
	if (choice) {
		rw_append(text, size, "%s", choice->word);
		while ((++choice)->word)
			rw_append(text, size, "%s%s", choice[1].word ? ", " : " or ", choice->word);
	} else if (setting->max) {
		rw_append(text, size, "%d %s %d", setting->min,
			  setting->max == setting->min + 1 ? "or" : "to", setting->max);
	} else if (setting->type == RW_SETTING_RANGE) {
		rw_append(text, size, "address/bits");
	} else {
		rw_append(text, size, setting->type == RW_SETTING_TEXT ? "text" : "list");
	}
}

void rw_setting_describe_default(const struct rw_setting *setting, char *text, size_t size)
{
	const char *word = setting->default_text;

	for (const struct rw_choice *choice = setting->choices; choice && choice->word; choice++)
		if (!word && choice->value == setting->fallback)
			word = choice->word;
	text[0] = '\0';
	if (word || !setting->max)
		rw_append(text, size, "%s", word ? word : "none");
	else
		rw_append(text, size, "%d", setting->fallback);
}

/* used: the value taken instead, or NULL for the default. */
static void complain(const struct rw_setting *setting, const char *text, const char *problem,
		     const int *used)
{
	char values[64];
	char outcome[160] = "";

	rw_setting_describe_values(setting, values, sizeof(values));
	if (used)
		rw_append(outcome, sizeof(outcome), "%d", *used);
	else
		rw_setting_describe_default(setting, outcome, sizeof(outcome));
	if (setting->type == RW_SETTING_TIMEOUT && (!used || *used))
		rw_append(outcome, sizeof(outcome), ", which is %.2g seconds for each try",
			  rw_timeout_seconds(used ? *used : setting->fallback));
	rw_settings_note(RW_NOTE_BAD_VALUE, setting->name, "%s=%.80s %s. Valid: %s. Using %s%s.",
			 setting->name, text, problem, values,
			 used ? "" : "the default: ", outcome);
}

static bool is_one_of(const char *text, const char *const words[static 3])
{
	return !strcasecmp(text, words[0]) || !strcasecmp(text, words[1]) ||
	       !strcasecmp(text, words[2]);
}

/* NCCL reads any word as 0, "true" too. One variable must not mean two things in one job. */
static int parse_word(const struct rw_setting *setting, const char *text)
{
	static const char *const yes[] = { "true", "on", "yes" };
	static const char *const no[] = { "false", "off", "no" };
	bool has_off = setting->type == RW_SETTING_SWITCH || setting->type == RW_SETTING_MODE;
	const int off = 0;

	if (has_off && is_one_of(text, no))
		return off;
	if (has_off && !is_own(setting)) {
		complain(setting, text, "is not a number, so NCCL reads it as 0", &off);
		return off;
	}
	if (has_off && is_one_of(text, yes))
		return 1;
	complain(setting, text, "is not a number", NULL);
	return setting->fallback;
}

static int parse_integer(const struct rw_setting *setting, const char *text)
{
	long long number;
	char *end;
	int value;

	errno = 0;
	number = strtoll(text, &end, is_own(setting) ? 10 : 0);
	if (end == text)
		return parse_word(setting, text);
	if (*end && is_own(setting)) {
		complain(setting, text, "is not a plain number", NULL);
		return setting->fallback;
	}
	if (setting->type == RW_SETTING_SWITCH && !errno)
		number = number != 0;
	if (setting->type == RW_SETTING_CAPPED && number > setting->max) {
		complain(setting, text, "is out of range", &setting->max);
		return setting->max;
	}
	if (number < setting->min || number > setting->max) {
		complain(setting, text, "is out of range", NULL);
		return setting->fallback;
	}
	value = (int)number;
	if (*end)
		complain(setting, text, "has text after the number, which NCCL ignores", &value);
	return value;
}

static int parse_choice(const struct rw_setting *setting, const char *text)
{
	for (const struct rw_choice *choice = setting->choices; choice->word; choice++)
		if (!strcasecmp(text, choice->word))
			return choice->value;
	if (!strcmp(text, "0") && setting->choices->word &&
	    (!strcmp(setting->choices->word, "off") || !strcmp(setting->choices->word, "none")))
		return setting->choices->value;
	complain(setting, text, "is not understood", NULL);
	return setting->fallback;
}

static struct rw_address_range parse_range(const struct rw_setting *setting, const char *text)
{
	struct rw_address_range range = { .family = strchr(text, ':') ? AF_INET6 : AF_INET };
	const char *slash = strchr(text, '/');
	char address[INET6_ADDRSTRLEN] = "";

	if (slash && (size_t)(slash - text) < sizeof(address)) {
		char *end;
		long bits = strtol(slash + 1, &end, 10);

		memcpy(address, text, (size_t)(slash - text));
		range.bits = (int)bits;
		if (end != slash + 1 && !*end && bits >= 0 &&
		    bits <= (range.family == AF_INET ? 32 : 128) &&
		    inet_pton(range.family, address, range.address) == 1)
			return range;
	}
	complain(setting, text, "is not a network such as 192.0.2.0/24 or 2001:db8::/32", NULL);
	return (struct rw_address_range){ .family = AF_UNSPEC };
}

static const char *keep_string(const char *text)
{
	char *copy = strings[string_count++ % RW_ARRAY_SIZE(strings)];

	return memcpy(copy, text, strlen(text) + 1);
}

static const char *parse_list(const struct rw_setting *setting, const char *text)
{
	struct rw_name_list list;

	rw_name_list_parse(text, &list);
	if (list.flaw)
		rw_settings_note(RW_NOTE_BAD_VALUE, setting->name,
				 "%s=%.200s may not select what was meant: %s. The form is "
				 "[^][=]name[:port],name[:port],...",
				 setting->name, text, list.flaw);
	return keep_string(text);
}

/* Drops what editors and configuration files add: a byte-order mark, blanks, CR and quotes. */
static bool tidy(const char *text, char clean[RW_SETTING_TEXT_BYTES])
{
	size_t length;

	if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text += strlen(BYTE_ORDER_MARK);
	text += strspn(text, BLANKS);
	length = strlen(text);
	while (length && strchr(BLANKS, text[length - 1]))
		length--;
	if (length >= 2 && strchr("\"'", text[0]) && text[length - 1] == text[0]) {
		text++;
		length -= 2;
	}
	if (length >= RW_SETTING_TEXT_BYTES)
		return false;
	memcpy(clean, text, length);
	clean[length] = '\0';
	return true;
}

void rw_setting_parse(const struct rw_setting *setting, const char *text)
{
	void *field = field_of(setting);
	char clean[RW_SETTING_TEXT_BYTES] = "";
	bool given;

	if (text && !tidy(text, clean))
		complain(setting, text, "is longer than 4095 bytes", NULL);
	given = clean[0];

	switch (setting->type) {
	case RW_SETTING_SWITCH:
		*(bool *)field = given ? parse_integer(setting, clean) : setting->fallback;
		break;
	case RW_SETTING_MODE:
	case RW_SETTING_NUMBER:
	case RW_SETTING_CAPPED:
	case RW_SETTING_TIMEOUT:
		*(int *)field = given ? parse_integer(setting, clean) : setting->fallback;
		break;
	case RW_SETTING_CHOICE:
		*(int *)field = given ? parse_choice(setting, clean) : setting->fallback;
		break;
	case RW_SETTING_TEXT:
		*(const char **)field = given ? keep_string(clean) : NULL;
		break;
	case RW_SETTING_LIST:
		*(const char **)field = given ? parse_list(setting, clean) : NULL;
		break;
	case RW_SETTING_RANGE:
		*(struct rw_address_range *)field =
			given ? parse_range(setting, clean) : (struct rw_address_range){ 0 };
		break;
	case RW_SETTING_NOT_NEEDED:
		if (given)
			rw_settings_note(RW_NOTE_NOT_NEEDED, setting->name,
					 "%s is not needed and is ignored: %s.", setting->name,
					 setting->help);
		break;
	case RW_SETTING_FOREIGN:
		break;
	}
}
