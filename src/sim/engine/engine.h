/*
 * Every NIC, link and switch of a fabric, as one discrete-event simulation. It runs in the
 * fabric's server or inside a program. Its time is in nanoseconds from its creation, and moves
 * only in sim_engine_step.
 *
 * Ownership: the engine borrows the spec, which must outlive it, and owns its processes.
 * Threading: none; the caller locks.
 */
#ifndef SIM_ENGINE_H
#define SIM_ENGINE_H

#include <sys/types.h>

#include "sim/protocol.h"

struct sim_engine;
struct sim_process;

struct sim_engine_host {
	const char *folder; /* of the fabric's sysfs and violations; NULL to touch no file */
	void *arg;
	void (*async_ready)(void *arg, int fd);       /* may be NULL */
	void (*set_scale)(void *arg, uint64_t scale); /* may be NULL */
};

struct sim_engine *sim_engine_create(const struct sim_spec *spec,
				     const struct sim_engine_host *host);
void sim_engine_destroy(struct sim_engine *engine);

/* The time of the next event, or SIM_NEVER. */
uint64_t sim_engine_next(const struct sim_engine *engine);

/* Runs one event that is due by then. If there is none, moves the time there and says false. */
bool sim_engine_step(struct sim_engine *engine, uint64_t until);

/*
 * A user of the fabric. With an arena it is the process with that id, and the engine takes the
 * descriptors in its requests. Without, it is part of this process and its queues are addresses.
 */
struct sim_process *sim_process_add(struct sim_engine *engine, int id, char *arena,
				    struct sim_unmap_log *unmaps);

/* Its objects vanish and its later commands fail. sim_process_remove also frees it. */
void sim_process_kill(struct sim_process *process);
void sim_process_remove(struct sim_process *process);

/* The reply must be zeroed. */
void sim_process_request(struct sim_process *process, const struct sim_request *request,
			 struct sim_reply *reply);

#endif
