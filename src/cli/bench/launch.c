#include "cli/bench/launch.h"

#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/bench/failure.h"
#include "cli/text.h"

/* Jobs that share a host meet on different ports, below the ephemeral range. */
#define JOB_PORT_BASE 20000
#define JOB_PORTS 10000

/* Innermost first: srun may start mpirun or torchrun. */
static const struct launcher {
	const char *name;
	const char *rank, *ranks, *local_ranks;
} launchers[] = {
	{ "torchrun", "RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE" },
	{ "mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE" },
	{ "mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS" },
	/* A batch script has SLURM_NTASKS too, though it runs only once. */
	{ "srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", NULL },
};

static int copy_host(char *host, size_t size, const char *from, size_t length)
{
	if (!length || length >= size)
		return -EINVAL;
	*(char *)mempcpy(host, from, length) = '\0';
	return 0;
}

int rw_launch_set_root(struct rw_launch *launch, const char *text)
{
	const char *colon = strchr(text, ':');
	size_t length = strlen(text);

	if (*text == '[') {
		const char *bracket = strchr(++text, ']');

		if (!bracket || (bracket[1] && bracket[1] != ':'))
			return -EINVAL;
		length = (size_t)(bracket - text);
		colon = bracket[1] ? bracket + 1 : NULL;
	} else if (colon && colon == strrchr(text, ':')) {
		length = (size_t)(colon - text);
	} else {
		colon = NULL;
	}
	if (colon && rw_parse_int(colon + 1, 1, UINT16_MAX, &launch->root_port))
		return -EINVAL;
	return copy_host(launch->root_host, sizeof(launch->root_host), text, length);
}

int rw_launch_first_host(const char *list, char *host, size_t size)
{
	size_t used = 0;

	while (*list && *list != ',') {
		const bool range = *list == '[';
		const char *part = range ? list + 1 : list;
		const size_t length = strcspn(part, range ? "-,]" : "[,");
		const char *last = range ? strchr(part, ']') : part + length - 1;

		if (!last || copy_host(host + used, size - used, part, length))
			return -EINVAL;
		used += length;
		list = last + 1;
	}
	return used ? 0 : -EINVAL;
}

static int read_number(const char *name, int min, int max, int *value)
{
	const char *text = getenv(name);

	if (text && rw_parse_int(text, min, max, value))
		return rw_fail(-EINVAL, "%s is '%s', but must be a number from %d to %d.", name,
			       text, min, max);
	return 0;
}

static int find_port(struct rw_launch *launch)
{
	int job = -1, master = 0;
	int err = read_number("MASTER_PORT", 1, UINT16_MAX - 1, &master);

	if (!err)
		err = read_number("SLURM_JOB_ID", 0, INT_MAX, &job);
	if (master)
		launch->root_port = master + 1; /* torchrun itself listens on MASTER_PORT */
	else if (job >= 0)
		launch->root_port = JOB_PORT_BASE + job % JOB_PORTS;
	return err;
}

static int find_host(const struct launcher *launcher, struct rw_launch *launch)
{
	const char *local = launcher->local_ranks ? getenv(launcher->local_ranks) : NULL;
	const char *master = getenv("MASTER_ADDR");
	const char *nodes =
		getenv(launcher->local_ranks ? "SLURM_JOB_NODELIST" : "SLURM_STEP_NODELIST");
	const size_t size = sizeof(launch->root_host);
	int all;

	if (!nodes)
		nodes = getenv("SLURM_STEP_NODELIST");
	if (local && !rw_parse_int(local, launch->ranks, launch->ranks, &all))
		snprintf(launch->root_host, size, "127.0.0.1");
	else if (master && copy_host(launch->root_host, size, master, strlen(master)))
		return rw_fail(-EINVAL, "MASTER_ADDR is '%s', which is no host name.", master);
	else if (!master && nodes && rw_launch_first_host(nodes, launch->root_host, size))
		return rw_fail(-EINVAL, "cannot read Slurm's host list '%s'.", nodes);
	return 0;
}

static int read_launcher(const struct launcher *launcher, struct rw_launch *launch)
{
	int ranks = 1;
	int err = read_number(launcher->ranks, 1, RW_MAX_RANKS, &ranks);

	if (err || ranks == 1)
		return err;
	launch->launcher = launcher->name;
	launch->ranks = ranks;
	err = read_number(launcher->rank, 0, ranks - 1, &launch->rank);
	if (!err)
		err = find_port(launch);
	return err ? err : find_host(launcher, launch);
}

int rw_launch_from_environment(struct rw_launch *launch)
{
	*launch = (struct rw_launch){ .root_port = RW_DEFAULT_PORT };
	for (size_t i = 0; i < RW_ARRAY_SIZE(launchers); i++) {
		if (getenv(launchers[i].rank) && getenv(launchers[i].ranks))
			return read_launcher(&launchers[i], launch);
	}
	return 0;
}
