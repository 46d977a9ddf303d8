/*
 * Runs a test's processes on a simulated fabric. Link tests/support/libfabric.la.
 *
 *	int main(int argc, char **argv) { fabric_init(argv); ... }
 *
 *	struct fabric *fabric = fabric_start("fabric 1\nhost h count=2\nnic mlx5_0\n");
 *	pid_t a = fabric_fork("h0", sender, arg), b = fabric_fork("h1", receiver, arg);
 *	fabric_sim()->fault("down h0:mlx5_0 after=1M for=50ms");
 *	assert_int_equal(fabric_wait(a, 60), 0);
 *	assert_int_equal(fabric_wait(b, 60), 0);
 *	assert_int_equal(fabric_stop(fabric), 0);
 *
 * The test process may use verbs itself too, on the first host. One fabric runs at a time.
 * Threading: call from the main thread.
 */
#ifndef TEST_FABRIC_H
#define TEST_FABRIC_H

#include <sys/types.h>

#include "sim/sim_api.h"

struct fabric;

/*
 * Call first in main. Executes the program again with the stand-in libibverbs on the library
 * path and the sysfs and clock library preloaded, from RW_BUILDDIR or else this build's folder.
 */
void fabric_init(char **argv);

/*
 * Starts a fabric from the text of a fabric file and points the environment at it. Loads the
 * libcudart and libmlx5 stand-ins if the text asks for them; those stay loaded.
 * NULL after printing the cause.
 */
struct fabric *fabric_start(const char *text);

/* Returns the number of rule violations. NULL is allowed. */
int fabric_stop(struct fabric *fabric);

const struct rw_sim_api *fabric_sim(void);

/* A child on a host (a name or an index) that exits with fn's result, and dies with the test. */
pid_t fabric_fork(const char *host, int (*fn)(void *arg), void *arg);
pid_t fabric_exec(const char *host, char *const argv[]);

/* The exit status, or 128 + the signal. After this many real seconds: kills it and returns -1. */
int fabric_wait(pid_t pid, unsigned seconds);

#endif
