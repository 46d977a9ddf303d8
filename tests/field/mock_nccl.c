/* As much of an NCCL as the plugin can see: a logger, and a release in the same library. */
#include <stdarg.h>
#include <stdio.h>

#include "base/compiler.h"
#include "nccl_net_abi.h"

RW_EXPORT int mock_release; /* 0: ncclGetVersion fails */
RW_EXPORT nccl_logger_t mock_listener;

RW_EXPORT int ncclGetVersion(int *version);
RW_EXPORT RW_PRINTF(5, 6) void mock_log(int level, unsigned long subsystems, const char *file,
					int line, const char *format, ...);

int ncclGetVersion(int *version)
{
	*version = mock_release;
	return !mock_release;
}

void mock_log(int level, unsigned long subsystems, const char *file, int line, const char *format,
	      ...)
{
	char text[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	mock_listener(level, subsystems, file, line, "%s", text);
}
