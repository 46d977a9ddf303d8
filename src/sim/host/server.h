/* The process that plays a fabric's hardware in real time, for any number of other processes. */
#ifndef SIM_SERVER_H
#define SIM_SERVER_H

#include "sim/clock_page.h"
#include "sim/spec/spec.h"

/* Serves until the lifeline is readable or closed. It never waits for a client. */
void sim_serve(const struct sim_spec *spec, const char *folder, struct sim_clock_page *clock,
	       int listener, int lifeline);

#endif
