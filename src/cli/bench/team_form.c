/* The start and the end of a team. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/process_limits.h"
#include "cli/bench/failure.h"
#include "cli/bench/meeting.h"
#include "cli/output.h"

#define LONGEST_FAREWELL (30 * RW_SEC)
#define REAP_MS 5
#define OTHER_DESCRIPTORS 32 /* the least that its own plugin gets by with */

static void close_links(struct rw_team *team)
{
	for (int peer = 0; team->links && peer < team->ranks; peer++) {
		if (team->links[peer].fd >= 0)
			close(team->links[peer].fd);
		team->links[peer].fd = -1;
	}
}

static int fork_rank(struct rw_team *team, int rank)
{
	int ends[2];
	pid_t child;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return rw_fail(-EMFILE, "cannot start rank %d: %s.", rank, strerror(errno));
	team->links[rank].fd = ends[0];
	child = fork();
	if (child) {
		int cause = errno;

		close(ends[1]);
		team->children[rank] = child;
		return child > 0 ? 0
				 : rw_fail(-EAGAIN, "cannot start rank %d: %s.", rank,
					   strerror(cause));
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	close_links(team);
	team->links[0].fd = ends[1];
	team->rank = rank;
	return 0;
}

static int fork_ranks(struct rw_team *team)
{
	int err = 0;

	team->children = rw_allocate((size_t)team->ranks, sizeof(*team->children));
	if (!team->children)
		return -ENOMEM;
	fflush(NULL);
	for (int rank = 1; !err && !team->rank && rank < team->ranks; rank++)
		err = fork_rank(team, rank);
	return err;
}

/* Rank 0 holds a socket for every rank. */
static int secure_descriptors(const struct rw_team *team)
{
	const rlim_t needed = (rlim_t)team->ranks + OTHER_DESCRIPTORS;
	struct rw_why why;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return 0;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	if (team->rank || limit.rlim_max >= needed)
		return 0;
	rw_why_write(&why, "rank 0 needs at least %ju descriptors for %d ranks.", (uintmax_t)needed,
		     team->ranks);
	rw_explain_descriptor_remedy(&why);
	return rw_fail(-EMFILE, "%s", why.text);
}

int rw_team_form(struct rw_team *team, const struct rw_launch *launch, uint64_t plan,
		 uint64_t patience)
{
	*team = (struct rw_team){ .rank = launch->rank,
				  .ranks = launch->ranks,
				  .patience = patience };
	team->links = rw_allocate((size_t)team->ranks, sizeof(*team->links));
	if (!team->links)
		return -ENOMEM;
	for (int peer = 0; peer < team->ranks; peer++)
		team->links[peer] = (struct pollfd){ .fd = -1, .events = POLLRDHUP };
	if (secure_descriptors(team))
		return -EMFILE;
	return launch->launcher ? rw_meet(team, launch, plan) : fork_ranks(team);
}

static int reap(pid_t child, int rank, uint64_t deadline)
{
	int status = 0;

	while (!waitpid(child, &status, WNOHANG)) {
		if (rw_now() > deadline) {
			rw_cli_error("rank %d did not end, and was killed.", rank);
			kill(child, SIGKILL);
			waitpid(child, &status, 0);
			return -ETIMEDOUT;
		}
		poll(NULL, 0, REAP_MS);
	}
	if (WIFSIGNALED(status))
		rw_cli_error("rank %d died: %s.", rank, strsignal(WTERMSIG(status)));
	return status ? -ECHILD : 0;
}

int rw_team_leave(struct rw_team *team)
{
	const uint64_t deadline = rw_now() + RW_MIN(team->patience, LONGEST_FAREWELL);
	int err = 0;

	close_links(team);
	for (int rank = 1; team->children && !team->rank && rank < team->ranks; rank++) {
		if (team->children[rank] > 0 && reap(team->children[rank], rank, deadline))
			err = -ECHILD;
	}
	free(team->children);
	free(team->links);
	team->children = NULL;
	team->links = NULL;
	return err;
}
