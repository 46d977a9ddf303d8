/*
 * A scene runs one function at each of several ends, in fresh processes, with the plugin loaded.
 * The first failed check, crash or hang at any end stops the others and fails the test.
 *
 *	static void body(struct rw_end *end)
 *	{
 *		struct rw_side side = rw_side_open(end, 0);    // end 0 sends to end 1
 *
 *		rw_exchange(&side, &(struct rw_traffic){ .slot = RW_MIB }, 100);
 *		rw_side_close(&side);
 *	}
 *
 *	static void messages_arrive(void **state)
 *	{
 *		rw_scene_run(&(struct rw_scene){ .fabric = TEXT, .body = body });
 *		rw_expect_warnings(RW_ANY_END, "", 0);
 *	}
 *
 * main calls rw_fabric_init first if any scene has a fabric.
 *
 * Threading: scenes run from the main thread, one at a time. An end's notes and barrier belong to
 *            one thread at a time.
 */
#ifndef RW_TEST_SCENE_H
#define RW_TEST_SCENE_H

#include <sys/types.h>

#include "sim/sim_api.h"
#include "support/check.h"

#define RW_MAX_ENDS 8
#define RW_NOTE_BYTES 256
#define RW_SHARED_BYTES 65536

struct rw_end;

struct rw_scene {
	void (*body)(struct rw_end *end);
	void (*epilogue)(struct rw_end *end); /* once in each process, after the last finalize */
	const void *arg;
	const char *fabric; /* a fabric file's text; NULL: the machine's own devices */
	int ends;           /* 0: two */
	bool threads;       /* the ends are threads of one process, not a process each */
	bool one_host;      /* every process is on the first host, not on that of its rank */
	const char *plugin; /* as for rw_net_load; NULL: RW_TEST_PLUGIN, or else this build's */
	int abi;            /* 0: the newest */
	const char *env;    /* "NAME=value NAME=value", for every process */
	const char *end_env[RW_MAX_ENDS]; /* likewise, for one */
	bool no_init;                     /* the body calls init and finalize itself */
	bool no_load;                     /* and loads the plugin too */
};

struct rw_end {
	int rank;
	int count;
	struct rw_net net; /* logs to support/logs.h */
	const struct rw_scene *scene;
	const void *arg;
	const struct rw_sim_api *sim; /* NULL on real devices */
	void *shared;                 /* rw_scene_shared() */
};

/* Also fails if an end broke a rule of the simulated NIC. */
void rw_scene_run(const struct rw_scene *scene);

/* The same, but gives the verdict instead of failing. */
bool rw_scene_passes(const struct rw_scene *scene);

/* RW_SHARED_BYTES that every end sees, zero at the start and kept until the next scene. */
void *rw_scene_shared(void);

/* The path of the plugin that a scene loads unless it names another. */
const char *rw_scene_default_plugin(void);

/* Waits for every end that has not been killed. */
void rw_barrier(struct rw_end *end);

/* Notes between two ends arrive in order. Only a full mailbox makes the writer wait. */
void rw_tell(struct rw_end *end, int to, const void *note, size_t size);
void rw_hear(struct rw_end *end, int from, void *note, size_t size);
bool rw_try_hear(struct rw_end *end, int from, void *note, size_t size);

/* Signals another end's process, or its own. The scene expects the death that SIGKILL brings. */
void rw_signal_end(struct rw_end *end, int rank, int signal);

/* Gives the simulated fabric a fault, as "down a:mlx5_0 for=1s". */
RW_PRINTF(2, 3) void rw_fault(struct rw_end *end, const char *format, ...);

/* scope: NULL for this process, "*" for the fabric, or HOST, HOST:NIC or HOST:NIC:PORT. */
struct rw_sim_counters rw_sim_count(struct rw_end *end, const char *scope);

#endif
