#include "base/name_list.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

#define BLANKS " \t\r\n"

static void note_flaw(struct rw_name_list *list, const char *flaw)
{
	if (!list->flaw)
		list->flaw = flaw;
}

static size_t without_trailing_blanks(const char *text, size_t length)
{
	while (length && strchr(BLANKS, text[length - 1]))
		length--;
	return length;
}

/* Takes one ":number" off the front, if there is one. */
static int take_number(const char **text, struct rw_name_list *list)
{
	const char *field = *text + 1;
	size_t length;
	char *end;
	long value;

	if (**text != ':')
		return -1;
	length = strcspn(field, ":,");
	*text = field + length;
	length = without_trailing_blanks(field, length);
	if (!length)
		return -1;
	value = strtol(field, &end, 10);
	if (end != field + length || value < -1 || value > INT16_MAX)
		note_flaw(list, "a port, rail or plane is not a number from 0 to 32767");
	return (int)RW_MIN(RW_MAX(value, -1), INT16_MAX);
}

static void add_entry(const char *text, struct rw_name_list *list)
{
	struct rw_name_entry entry = { .name = "" };
	size_t span = strcspn(text, ":,");
	size_t length = without_trailing_blanks(text, span);

	if (!length)
		return;
	if (length >= sizeof(entry.name))
		note_flaw(list, "a name is longer than 63 characters");
	memcpy(entry.name, text, RW_MIN(length, sizeof(entry.name) - 1));
	if (strpbrk(entry.name, "^="))
		note_flaw(list, "^ and = count only at the very start, in that order");
	if (strpbrk(entry.name, BLANKS ";"))
		note_flaw(list, "entries are separated by commas");
	if (strpbrk(entry.name, "*?["))
		note_flaw(list, "there are no wildcards, as a name is already a prefix");

	text += span;
	entry.port = take_number(&text, list);
	entry.rail = take_number(&text, list);
	entry.plane = take_number(&text, list);
	if (list->count < RW_NAME_LIST_ENTRIES)
		list->entries[list->count++] = entry;
	else
		note_flaw(list, "only the first 64 entries count");
}

static bool take_mark(const char **text, char mark)
{
	*text += strspn(*text, BLANKS);
	if (**text != mark)
		return false;
	++*text;
	return true;
}

void rw_name_list_parse(const char *text, struct rw_name_list *list)
{
	memset(list, 0, sizeof(*list));
	if (!text)
		return;
	list->inverted = take_mark(&text, '^');
	list->exact = take_mark(&text, '=');
	while (*text) {
		text += strspn(text, BLANKS ",");
		add_entry(text, list);
		text += strcspn(text, ",");
	}
}

const struct rw_name_entry *rw_name_list_find(const struct rw_name_list *list, const char *name,
					      int port)
{
	for (unsigned i = 0; i < list->count; i++) {
		const struct rw_name_entry *entry = &list->entries[i];
		size_t compared = strlen(entry->name) + list->exact;

		if (strncmp(name, entry->name, compared) != 0)
			continue;
		if (port == RW_ANY_PORT || entry->port == RW_ANY_PORT || port == entry->port)
			return entry;
	}
	return NULL;
}

bool rw_name_list_allows(const struct rw_name_list *list, const char *name, int port)
{
	bool named = !list->count || rw_name_list_find(list, name, port);

	return named != list->inverted;
}
