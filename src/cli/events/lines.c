#include "cli/events/lines.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#define READ_BYTES (64 * RW_KIB)

/* How the plugin begins an event. No string can hold it, as quotes are escaped there. */
#define OPENING "{\"version\":1,\"time\":"
_Static_assert(RW_RECORD_VERSION == 1, "OPENING has the version");

static int deliver_one(const struct rw_lines *lines, char *start, char *end)
{
	char *brace, after;
	int result;

	while (end > start && isspace((unsigned char)end[-1]))
		end--;
	if (end == start)
		return 0;
	after = *end;
	*end = '\0';
	brace = memchr(start, '{', (size_t)(end - start));
	if (brace)
		start = brace;
	result = lines->take(end - start > RW_RECORD_LINE_BYTES ? NULL : start, lines->argument);
	*end = after;
	return result;
}

/* A torn line has no end, so `cat` or another writer may put an event directly after it. */
static int deliver(const struct rw_lines *lines, char *start, char *end)
{
	char *brace = memchr(start, '{', (size_t)(end - start));

	while (brace && (brace = memchr(brace + 1, '{', (size_t)(end - brace - 1)))) {
		int result;

		if ((size_t)(end - brace) < strlen(OPENING) ||
		    memcmp(brace, OPENING, strlen(OPENING)) != 0)
			continue;
		result = deliver_one(lines, start, brace);
		if (result)
			return result;
		start = brace;
	}
	return deliver_one(lines, start, end);
}

int rw_lines_read(int fd, struct rw_lines *lines)
{
	static char buffer[RW_HOPELESS_LINE + 1];
	uint64_t left = lines->most_bytes;
	size_t held = 0;

	while (held < RW_HOPELESS_LINE) {
		const size_t room = RW_MIN(READ_BYTES, RW_HOPELESS_LINE - held);
		const ssize_t got = read(fd, buffer + held, RW_MIN(room, left));
		char *start = buffer, *from = buffer + held, *end = from + got;

		if (got < 0)
			return -errno;
		if (!got)
			return lines->leave_unended ? 0 : deliver(lines, start, end);
		left -= (size_t)got;
		while ((from = memchr(from, '\n', (size_t)(end - from)))) {
			const int result = deliver(lines, start, from++);

			if (result)
				return result;
			lines->used += (size_t)(from - start);
			start = from;
		}
		held = (size_t)(end - start);
		memmove(buffer, start, held);
	}
	return -EMSGSIZE;
}
