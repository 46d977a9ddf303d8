/*
 * What the stand-in libibverbs asks of the preloaded library, which it finds with dlsym. Until a
 * process joins its fabric, its clock and waits are the real ones.
 */
#ifndef SIM_PRELOAD_H
#define SIM_PRELOAD_H

#include "sim/clock_page.h"
#include "sim/unmap_log.h"

#define SIM_PRELOAD_SYMBOL "rw_sim_preload"

/* Runs the fabric's events up to then. Returns an earlier time if a thread must wake there. */
typedef uint64_t sim_run_until(uint64_t time);

struct sim_preload {
	/* A negative index goes back to the environment's host, and to the real page size. */
	void (*set_host)(int index, long page_size);
	void (*set_unmap_log)(struct sim_unmap_log *log);

	void (*use_real_clock)(void);
	void (*use_scaled_clock)(struct sim_clock_page *page);
	void (*use_virtual_clock)(sim_run_until *run);

	/* Only on the virtual clock. A short cost holds up every thread; a sleep holds up one. */
	uint64_t (*now)(void);
	void (*reach)(uint64_t time); /* before each event, so that no thread sees it early */
	void (*spend)(uint64_t ns);
	void (*sleep)(uint64_t ns);
	void (*woke_a_thread)(void);
};

#endif
