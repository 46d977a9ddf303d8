/* Which rank this process is, and where the ranks meet. */
#ifndef RW_BENCH_LAUNCH_H
#define RW_BENCH_LAUNCH_H

#include <stdbool.h>
#include <stddef.h>

#define RW_MAX_RANKS 4096
#define RW_MAX_LOCAL_RANKS 1024 /* one for each host of the largest simulated fabric */
#define RW_DEFAULT_PORT 18517

struct rw_launch {
	const char *launcher; /* NULL: this process starts the other ranks itself */
	int rank;
	int ranks;
	char root_host[256]; /* empty if unknown */
	int root_port;
};

/*
 * Reads the variables of torchrun, mpirun or srun. Leaves launcher NULL where none of them started
 * more than one process. Returns 0, or -EINVAL after reporting a bad value.
 */
int rw_launch_from_environment(struct rw_launch *launch);

/* HOST, HOST:PORT, an IPv6 address, or [ADDRESS]:PORT. Returns 0 or -EINVAL. */
int rw_launch_set_root(struct rw_launch *launch, const char *text);

/* The first name in a Slurm host list such as "gpu[07-12,20],big1". Returns 0 or -EINVAL. */
int rw_launch_first_host(const char *list, char *host, size_t size);

#endif
