#include "cli/events/lines.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#define READ_BYTES (64 * RW_KIB)

static int deliver(const struct rw_lines *lines, char *start, char *end)
{
	char *brace;

	while (end > start && isspace((unsigned char)end[-1]))
		end--;
	if (end == start)
		return 0;
	*end = '\0';
	brace = memchr(start, '{', (size_t)(end - start));
	if (brace)
		start = brace;
	return lines->take(end - start > RW_RECORD_LINE_BYTES ? NULL : start, lines->argument);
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
