#include "cli/bench/failure.h"

#include <stdarg.h>
#include <stdlib.h>

#include "cli/net.h"
#include "cli/output.h"

static char origin[128];
static char first[1200];

void rw_failure_set_origin(int rank, const char *host)
{
	snprintf(origin, sizeof(origin), "rank %d on %s: ", rank, host);
}

void rw_failure_report(const char *format, ...)
{
	va_list args;

	if (*first)
		return;
	va_start(args, format);
	vsnprintf(first, sizeof(first), format, args);
	va_end(args);
	fflush(stdout);
	rw_cli_error("%s%s", origin, first);
}

const char *rw_failure_pointer(void)
{
	return rw_net_is_verbose() ? "The log gives the cause."
				   : "A warning above, or NCCL_DEBUG=INFO, gives the cause.";
}

int rw_check_call(const char *call, nccl_result_t result)
{
	if (!result)
		return 0;
	return rw_fail(-EIO, "%s failed: %s. %s", call, rw_net_result_name(result),
		       rw_failure_pointer());
}

const char *rw_failure_text(void)
{
	return *first ? first : NULL;
}

void *rw_allocate(size_t count, size_t size)
{
	void *memory = calloc(RW_MAX(count, 1), RW_MAX(size, 1));

	if (!memory)
		rw_failure_report(
			"out of memory for %zu times %zu bytes. Check this job's limit on memory.",
			count, size);
	return memory;
}
