#include "cli/watch/nics.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sysfs.h"
#include "cli/events/array.h"
#include "cli/host_ports.h"
#include "cli/watch/own_file.h"

/* Each counter is a command to the firmware, which jobs need too. */
#define FRESH_FOR (5 * RW_SEC)

/* For the next port to answer: the functions of one card take turns. */
#define PATIENCE_MS 2000

/* A child that only waits for a CPU gets that again, so many times. */
#define MOST_EXTENSIONS 15

struct listing {
	struct rw_nics *nics;
	int err;
};

static void list_port(const char *nic, const char *number, void *argument)
{
	struct listing *listing = argument;
	struct rw_nics *nics = listing->nics;
	struct rw_nic_port *ports = rw_array_grow(nics->ports, nics->count, sizeof(*ports));

	if (!ports) {
		listing->err = -ENOMEM;
		return;
	}
	nics->ports = ports;
	memset(&ports[nics->count], 0, sizeof(*ports));
	if (snprintf(ports[nics->count].name, sizeof(ports->name), "%s:%s", nic, number) <
	    (int)sizeof(ports->name))
		nics->count++;
}

/* Without a folder for the lock, the counters are still worth reading. */
static void wait_for_turn(const char *port)
{
	char suffix[RW_DRAIN_PORT_BYTES + sizeof(".lock")], path[PATH_MAX];
	struct rw_why why;

	snprintf(suffix, sizeof(suffix), "%s.lock", port);
	if (!rw_own_file("nic", suffix, path, &why))
		flock(open(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600), LOCK_EX);
}

/* A child that stays behind must not keep a pipe from our output open. */
static _Noreturn void serve(struct rw_nic_port *port, size_t index, int done)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fd != done)
			close(fd);
	}
	wait_for_turn(port->name);
	rw_nic_port_read(port);
	_exit(write(done, &index, sizeof(index)) != sizeof(index));
}

static bool one_can_run(const pid_t *children, size_t count)
{
	char line[64];

	for (size_t i = 0; i < count; i++) {
		if (children[i] > 0 &&
		    !rw_sysfs_read(line, sizeof(line), "/proc/%d/stat", children[i]) &&
		    strstr(line, ") R "))
			return true;
	}
	return false;
}

static bool await_answer(int done, const pid_t *children, size_t count)
{
	struct pollfd watched = { done, POLLIN, 0 };

	for (unsigned extensions = 0; poll(&watched, 1, PATIENCE_MS) <= 0; extensions++) {
		if (extensions == MOST_EXTENSIONS || !one_can_run(children, count))
			return poll(&watched, 1, 0) > 0;
	}
	return true;
}

static void collect(struct rw_nics *nics, const struct rw_nic_port *shared, pid_t *children,
		    int done)
{
	size_t i;

	while (await_answer(done, children, nics->count) &&
	       read(done, &i, sizeof(i)) == sizeof(i)) {
		nics->ports[i] = shared[i];
		nics->ports[i].answered = true;
		waitpid(children[i], NULL, 0);
		children[i] = 0;
	}
	for (i = 0; i < nics->count; i++) {
		if (children[i] > 0)
			kill(children[i], SIGKILL);
	}
}

static int read_in_children(struct rw_nics *nics, struct rw_nic_port *shared, pid_t *children)
{
	int done[2], err = 0;

	if (pipe2(done, O_CLOEXEC))
		return -errno;
	memcpy(shared, nics->ports, nics->count * sizeof(*shared));
	for (size_t i = 0; i < nics->count && !err; i++) {
		children[i] = fork();
		if (!children[i])
			serve(&shared[i], i, done[1]);
		if (children[i] < 0)
			err = -errno;
	}
	close(done[1]);
	collect(nics, shared, children, done[0]);
	close(done[0]);
	return err;
}

static int read_ports(struct rw_nics *nics)
{
	const size_t size = nics->count * sizeof(*nics->ports);
	void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t *children = calloc(nics->count, sizeof(*children));
	int err = -ENOMEM;

	while (waitpid(-1, NULL, WNOHANG) > 0) /* those that were given up last time */
		continue;
	if (shared != MAP_FAILED && children)
		err = read_in_children(nics, shared, children);
	if (shared != MAP_FAILED)
		munmap(shared, size);
	free(children);
	return err;
}

int rw_nics_refresh(struct rw_nics *nics)
{
	struct rw_nics fresh = { 0 };
	struct listing listing = { &fresh, 0 };

	if (nics->read_at && rw_now() - nics->read_at < FRESH_FOR)
		return 0;
	rw_host_ports_list(list_port, &listing);
	if (fresh.count && !listing.err)
		listing.err = read_ports(&fresh);
	for (size_t i = 0; i < fresh.count; i++) {
		for (size_t j = 0; j < nics->count; j++) {
			if (!strcmp(fresh.ports[i].name, nics->ports[j].name))
				rw_nic_port_follow(&fresh.ports[i], &nics->ports[j]);
		}
	}
	rw_nics_free(nics);
	*nics = fresh;
	nics->read_at = rw_now();
	return listing.err;
}

void rw_nics_free(struct rw_nics *nics)
{
	free(nics->ports);
}
