/*
 * A scaled clock in a file that every process of a fabric maps. Only the server writes it. A
 * change goes to the line not in use, so a reader never waits for the writer.
 */
#ifndef SIM_CLOCK_PAGE_H
#define SIM_CLOCK_PAGE_H

#include <stdatomic.h>

#include "sim/common.h"

struct sim_clock_line {
	uint64_t real, scaled; /* one moment on both clocks */
	double scale;
};

struct sim_clock_page {
	atomic_uint version;
	struct {
		_Atomic uint64_t real, scaled;
		_Atomic double scale;
	} lines[2];
};

static inline struct sim_clock_line sim_clock_read(struct sim_clock_page *page)
{
	for (;;) {
		unsigned version = atomic_load(&page->version);
		struct sim_clock_line line = { page->lines[version % 2].real,
					       page->lines[version % 2].scaled,
					       page->lines[version % 2].scale };

		if (version == atomic_load(&page->version))
			return line;
	}
}

static inline uint64_t sim_clock_at(struct sim_clock_line line, uint64_t real)
{
	return line.scaled +
	       (real > line.real ? (uint64_t)((double)(real - line.real) * line.scale) : 0);
}

#endif
