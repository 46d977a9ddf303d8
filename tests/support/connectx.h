/* Runs the ends of a scene on the emulated ConnectX. The program is under tests/connectx/run. */
#ifndef TEST_SUPPORT_CONNECTX_H
#define TEST_SUPPORT_CONNECTX_H

#include "connectx/connectx.h"
#include "sim/sim_api.h"

/* Fails the test if the emulator is not there. */
const struct connectx *connectx(void);

/* The emulator's number for mlx5_N of a host. */
static inline int connectx_nic(int host, int n)
{
	return host * CONNECTX_HOST_NICS + n;
}

/*
 * Puts this process on a host, and returns the simulator's calls that have a meaning here: GPU
 * memory, next_qp, counters, and the faults "down" and "up". The others are NULL. A port is named
 * hH:mlx5_N, and "this process" is its whole host.
 */
const struct rw_sim_api *connectx_join(int host);

/* After a scene: if it made a queue pair, the log names these queues, as "direct", and no others.
 */
void connectx_expect_queues(const char *kind);

/* Sends SIGSTOP at a moment when that does not stop the other processes' NICs. */
void connectx_stop(pid_t process);

#endif
