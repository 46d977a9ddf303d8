#include "cli/bench/warnings.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cli/net.h"
#include "cli/text.h"

#define MOST_KEPT 128

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char kept[MOST_KEPT][1024];
static size_t kept_count;
static bool keeping;

void rw_warnings_log(int level, unsigned long subsystems, const char *file, int line,
		     const char *format, ...)
{
	char text[sizeof(kept[0])];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);

	pthread_mutex_lock(&lock);
	if (keeping && level == NCCL_LOG_WARN) {
		if (kept_count < MOST_KEPT)
			memcpy(kept[kept_count++], rw_text_make_printable(text), sizeof(text));
		level = NCCL_LOG_INFO;
	}
	pthread_mutex_unlock(&lock);
	rw_net_log_to_stderr(level, subsystems, file, line, "%s", text);
}

void rw_warnings_restart(void)
{
	pthread_mutex_lock(&lock);
	keeping = true;
	kept_count = 0;
	pthread_mutex_unlock(&lock);
}

bool rw_warnings_find(const char *text, char *line, size_t size)
{
	bool found = false;

	pthread_mutex_lock(&lock);
	for (size_t i = 0; !found && i < kept_count; i++) {
		found = strstr(kept[i], text);
		if (found)
			snprintf(line, size, "%s", kept[i]);
	}
	pthread_mutex_unlock(&lock);
	return found;
}
