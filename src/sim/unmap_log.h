/*
 * The ranges that a process has lately given to munmap. A real registration keeps the old pages,
 * so one that outlives its mapping misses whatever is mapped there next. From this log the engine
 * knows. Any thread appends, without a lock; a reader that falls behind misses entries.
 */
#ifndef SIM_UNMAP_LOG_H
#define SIM_UNMAP_LOG_H

#include <stdatomic.h>

#include "sim/common.h"

#define SIM_UNMAPS_KEPT 256

struct sim_unmap_log {
	_Atomic uint64_t count;
	struct sim_unmap {
		_Atomic uint64_t number; /* from 1; 0 while it is being written */
		_Atomic uint64_t start, end;
	} entries[SIM_UNMAPS_KEPT];
};

static inline void sim_log_unmap(struct sim_unmap_log *log, uint64_t start, uint64_t end)
{
	uint64_t number = ++log->count;
	struct sim_unmap *entry = &log->entries[number % SIM_UNMAPS_KEPT];

	entry->number = 0;
	entry->start = start;
	entry->end = end;
	entry->number = number;
}

static inline bool sim_read_unmap(struct sim_unmap_log *log, uint64_t number, uint64_t *start,
				  uint64_t *end)
{
	struct sim_unmap *entry = &log->entries[number % SIM_UNMAPS_KEPT];

	if (entry->number != number)
		return false;
	*start = entry->start;
	*end = entry->end;
	return entry->number == number;
}

#endif
