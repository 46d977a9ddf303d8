/*
 * A scene runs one function at each of several ends, in fresh processes, with the plugin loaded.
 * The first failed check, crash or hang at any end stops the others and fails the test.
 *
 *	static void body(struct end *end)
 *	{
 *		struct side side = side_open(end, 0);    // end 0 sends to end 1
 *
 *		exchange(&side, &(struct traffic){ .slot = RW_MIB }, 100);
 *		side_close(&side);
 *	}
 *
 *	static void messages_arrive(void **state)
 *	{
 *		scene_run(&(struct scene){ .fabric = TEXT, .body = body });
 *		expect_warnings(ANY_END, "", 0);
 *	}
 *
 * main calls fabric_init first if any scene has a fabric.
 *
 * Threading: scenes run from the main thread, one at a time. An end's notes and barrier belong to
 *            one thread at a time.
 */
#ifndef TEST_SCENE_H
#define TEST_SCENE_H

#include <sys/types.h>

#include "sim/sim_api.h"
#include "support/check.h"

#define MAX_ENDS 8
#define NOTE_BYTES 256
#define SHARED_BYTES 65536

struct end;

struct scene {
	void (*body)(struct end *end);
	void (*epilogue)(struct end *end); /* once in each process, after the last finalize */
	const void *arg;
	const char *fabric;   /* a fabric file's text; NULL: the machine's own devices */
	const char *connectx; /* instead, the variables of tests/connectx/run, in the form of env */
	int ends;             /* 0: two */
	bool threads;         /* the ends are threads of one process, not a process each */
	bool one_host;        /* every process is on the first host, not on that of its rank */
	const char *plugin;   /* as for rw_net_load; NULL: RW_TEST_PLUGIN, or else this build's */
	int abi;              /* 0: the newest */
	const char *env;      /* "NAME=value NAME=value", for every process */
	const char *end_env[MAX_ENDS]; /* likewise, for one */
	bool no_init;                  /* the body calls init and finalize itself */
	bool no_load;                  /* and loads the plugin too */
};

struct end {
	int rank;
	int count;
	struct rw_net net; /* logs to support/logs.h */
	const struct scene *scene;
	const void *arg;
	const struct rw_sim_api *sim; /* NULL on real devices; see also connectx.h */
	void *shared;                 /* scene_shared() */
};

/* Also fails if an end broke a rule of the simulated NIC. */
void scene_run(const struct scene *scene);

/* The same, but gives the verdict instead of failing. */
bool scene_passes(const struct scene *scene);

/* SHARED_BYTES that every end sees, zero at the start and kept until the next scene. */
void *scene_shared(void);

/* The path of the plugin that a scene loads unless it names another. */
const char *scene_default_plugin(void);

/* Waits for every end that has not been killed. */
void barrier(struct end *end);

/* Notes between two ends arrive in order. Only a full mailbox makes the writer wait. */
void tell(struct end *end, int to, const void *note, size_t size);
void hear(struct end *end, int from, void *note, size_t size);
bool try_hear(struct end *end, int from, void *note, size_t size);

/* Signals another end's process, or its own. The scene expects the death that SIGKILL brings. */
void signal_end(struct end *end, int rank, int signal);

/* Gives the simulated fabric a fault, as "down a:mlx5_0 for=1s". */
RW_PRINTF(2, 3) void give_fault(struct end *end, const char *format, ...);

/* scope: NULL for this process, "*" for the fabric, or HOST, HOST:NIC or HOST:NIC:PORT. */
struct rw_sim_counters sim_count(struct end *end, const char *scope);

#endif
