/* Tells the engine of memory that goes away. */
#include <sys/mman.h>

#include "sim/preload/internal.h"

static struct sim_unmap_log *_Atomic unmaps;
static atomic_int owner; /* a forked child does not have the log */

void sim_set_unmap_log(struct sim_unmap_log *log)
{
	owner = getpid();
	unmaps = log;
}

SIM_EXPORT int munmap(void *start, size_t size)
{
	struct sim_unmap_log *log = unmaps;

	if (log && owner == getpid())
		sim_log_unmap(log, (uintptr_t)start, (uintptr_t)start + size);
	return SIM_NEXT(munmap)(start, size);
}
