/*
 * Starts and stops a fabric: a private folder, and a server that is a child of the caller. If the
 * caller dies, the server removes the folder and exits.
 *
 * Threading: these change the environment, so no other thread may be reading it.
 */
#ifndef SIM_LAUNCH_H
#define SIM_LAUNCH_H

#include <limits.h>
#include <sys/types.h>

#include "sim/spec/spec.h"

struct sim_fabric {
	struct sim_spec *spec;
	char folder[PATH_MAX / 4];
	pid_t server;
	int lifeline;
};

/* Takes the spec, parsed from the text, and points the environment at the fabric. */
bool sim_fabric_start(struct sim_fabric *fabric, struct sim_spec *spec, const char *text,
		      struct sim_error *error);

/* Returns the number of violations. A server that crashed counts as one. */
int sim_fabric_stop(struct sim_fabric *fabric);

/* Puts the stand-in libraries under this folder in the way of programs executed from now on. */
void sim_use_libraries(const char *libraries);
void sim_use_extra_libraries(const char *libraries, const struct sim_spec *spec);

bool sim_spec_has_mlx5(const struct sim_spec *spec);

/* The folder of this user's one running fabric. False if there is none, or several. */
bool sim_fabric_find(char *folder, size_t size, struct sim_error *error);
bool sim_fabric_fault(const char *folder, const char *text, struct sim_error *error);

#endif
