#include "base/log.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fork.h"

#define LINE_BYTES 4096

static _Atomic(nccl_logger_t) host_logger RW_SURVIVES_FORK;
static char host_name[RW_HOST_NAME_BYTES];

void rw_log_set(nccl_logger_t logger)
{
	host_logger = logger;
}

static void read_host_name(void)
{
	char full[256] = "";

	if (gethostname(full, sizeof(full) - 1) || !full[0])
		strcpy(full, "unknown");
	memcpy(host_name, full, sizeof(host_name) - 1);
}

const char *rw_host_name(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_host_name);
	return host_name;
}

static RW_PRINTF(3, 0) void append(char *text, size_t size, const char *format, va_list args)
{
	static const char cut[] = "...";
	size_t used = strlen(text);
	int wanted = vsnprintf(text + used, size - used, format, args);

	if (wanted > 0 && (size_t)wanted >= size - used && size >= sizeof(cut))
		memcpy(text + size - sizeof(cut), cut, sizeof(cut));
}

void rw_append(char *text, size_t size, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	append(text, size, format, args);
	va_end(args);
}

void rw_why_write(struct rw_why *why, const char *format, ...)
{
	struct rw_why fresh = { "" }; /* an argument may be why's old text */
	va_list args;

	va_start(args, format);
	append(fresh.text, sizeof(fresh.text), format, args);
	va_end(args);
	*why = fresh;
}

const char *rw_errno_text(int err)
{
	char unknown[32];
	const char *text = strerror_r(abs(err), unknown, sizeof(unknown));

	return text == unknown ? "Unknown error" : text;
}

static void replace_control_characters(char *text)
{
	for (; *text; text++)
		if ((unsigned char)*text < ' ' || *text == 0x7f)
			*text = '?';
}

/* Ends at a space where it can. */
static size_t piece_length(const char *text)
{
	size_t length = strlen(text);
	const char *space;

	if (length <= RW_LOG_PIECE_BYTES)
		return length;
	space = memrchr(text + 1, ' ', RW_LOG_PIECE_BYTES - 1);
	return space ? (size_t)(space - text) : RW_LOG_PIECE_BYTES;
}

void rw_log(enum nccl_log_level level, const char *file, int line, const char *format, ...)
{
	nccl_logger_t logger = host_logger;
	int saved_errno = errno;
	char text[LINE_BYTES] = "";
	const char *rest = text;
	va_list args;

	if (!logger)
		return;
	if (level == NCCL_LOG_WARN)
		rw_append(text, sizeof(text), "%s: ", rw_host_name());
	va_start(args, format);
	append(text, sizeof(text), format, args);
	va_end(args);
	replace_control_characters(text);

	do {
		size_t length = piece_length(rest);

		logger(level,
		       level == NCCL_LOG_WARN ? NCCL_SUBSYS_ALL
					      : NCCL_SUBSYS_INIT | NCCL_SUBSYS_NET,
		       file, line, "NET/Railweave: %s%.*s", rest == text ? "" : "...", (int)length,
		       rest);
		rest += length;
	} while (*rest);
	errno = saved_errno;
}
