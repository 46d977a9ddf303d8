#include "cli/bench/meeting.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/process_limits.h"
#include "cli/bench/failure.h"
#include "cli/output.h"

#define MAGIC UINT64_C(0x7277626e63680002) /* the last two bytes are the version */
#define VERSION_BITS 16
#define RETRY_MS 100
#define GREETING_SECONDS 2

struct greeting {
	uint64_t magic;
	uint64_t plan;
	int32_t rank, ranks;
};

static int resolve(const char *host, int port, int flags, struct addrinfo **found)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = flags };
	char service[8];

	snprintf(service, sizeof(service), "%d", port);
	return getaddrinfo(host, service, &hints, found);
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

static void prepare_link(int fd)
{
	const struct timeval limit = { .tv_sec = GREETING_SECONDS };

	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
}

/* This and the next two return a socket or a negative errno. */
static int listen_on(const struct addrinfo *address)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), err;

	if (fd < 0)
		return -errno;
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (address->ai_family == AF_INET6)
		set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
	if (!bind(fd, address->ai_addr, address->ai_addrlen) && !listen(fd, RW_MAX_RANKS))
		return fd;
	err = -errno;
	close(fd);
	return err;
}

static int listen_at(const char *host, int port)
{
	struct addrinfo *address;
	int fd;

	if (resolve(host, port, AI_NUMERICHOST, &address))
		return -ENXIO;
	fd = listen_on(address);
	freeaddrinfo(address);
	return fd;
}

static const char *listening_remedy(int cause)
{
	if (cause == EADDRINUSE || cause == EACCES)
		return " Give --root HOST:PORT with a free port above 1023.";
	return cause == EADDRNOTAVAIL ? " Give --root an address of rank 0's host." : "";
}

/* A host's name often means loopback on that host alone, so a name listens on every address. */
static int open_listener(const struct rw_launch *launch)
{
	const char *host = strcmp(launch->root_host, "localhost") ? launch->root_host : "127.0.0.1";
	int fd = listen_at(host, launch->root_port);

	if (fd == -ENXIO)
		fd = listen_at("::", launch->root_port);
	if (fd == -EAFNOSUPPORT)
		fd = listen_at("0.0.0.0", launch->root_port);
	if (fd < 0)
		rw_failure_report("cannot listen on %s port %d: %s.%s", launch->root_host,
				  launch->root_port, strerror(-fd), listening_remedy(-fd));
	return fd;
}

/* 1 if the caller is a rank and now has its link, 0 for a stranger. */
static int admit(struct rw_team *team, int fd, uint64_t plan)
{
	struct greeting greeting;

	prepare_link(fd);
	if (recv(fd, &greeting, sizeof(greeting), MSG_WAITALL) != sizeof(greeting) ||
	    greeting.magic >> VERSION_BITS != MAGIC >> VERSION_BITS)
		return 0;
	if (greeting.magic != MAGIC)
		return rw_team_out_of_step(greeting.rank);
	if (greeting.plan != plan || greeting.ranks != team->ranks)
		return rw_fail(-EINVAL, "rank %d has other options. Give all ranks the same ones.",
			       greeting.rank);
	if (greeting.rank < 1 || greeting.rank >= team->ranks || team->links[greeting.rank].fd >= 0)
		return rw_fail(-EINVAL, "two processes say that they are rank %d.", greeting.rank);
	team->links[greeting.rank].fd = fd;
	return 1;
}

static int lack_descriptors(const struct rw_team *team, int cause)
{
	struct rw_why why;

	rw_why_write(&why, "too few descriptors for %d ranks.", team->ranks);
	if (cause == EMFILE)
		rw_explain_descriptor_remedy(&why);
	else
		rw_explain_more(&why, " The whole host has none left: see fs.file-max.");
	return rw_fail(-EMFILE, "%s", why.text);
}

static int admit_next(struct rw_team *team, int listener, uint64_t plan)
{
	struct pollfd waiting = { .fd = listener, .events = POLLIN };
	int fd, admitted;

	if (poll(&waiting, 1, RETRY_MS) <= 0)
		return 0;
	fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	if (fd < 0 && (errno == EMFILE || errno == ENFILE))
		return lack_descriptors(team, errno);
	if (fd < 0)
		return 0;
	admitted = admit(team, fd, plan);
	if (admitted <= 0)
		close(fd);
	return admitted;
}

static int first_absent(const struct rw_team *team)
{
	int rank = 1;

	while (team->links[rank].fd >= 0)
		rank++;
	return rank;
}

static int host_meeting(struct rw_team *team, const struct rw_launch *launch, uint64_t plan)
{
	const uint64_t deadline = rw_now() + team->patience;
	const int listener = open_listener(launch);
	int present = 1, err = 0;

	if (listener < 0)
		return listener;
	while (!err && present < team->ranks) {
		int admitted = admit_next(team, listener, plan);

		present += admitted > 0;
		rw_progress("waiting for %d of %d ranks", team->ranks - present, team->ranks);
		err = admitted < 0 ? admitted : rw_team_watch(team);
		if (!err && present < team->ranks && rw_now() > deadline)
			err = rw_fail(
				-ETIMEDOUT,
				"only %d of %d ranks came in %.0f s; rank %d is the first one "
				"missing. Check that they can reach %s port %d.",
				present, team->ranks, rw_seconds(team->patience),
				first_absent(team), launch->root_host, launch->root_port);
	}
	close(listener);
	return err;
}

static int dial(const struct addrinfo *address, const struct greeting *greeting)
{
	int err = -ENXIO;

	for (; address; address = address->ai_next) {
		int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

		if (fd < 0)
			continue;
		prepare_link(fd);
		if (!connect(fd, address->ai_addr, address->ai_addrlen) &&
		    send(fd, greeting, sizeof(*greeting), MSG_NOSIGNAL) == sizeof(*greeting))
			return fd;
		err = errno == EINPROGRESS ? -ETIMEDOUT : -errno;
		close(fd);
	}
	return err;
}

static int join_meeting(struct rw_team *team, const struct rw_launch *launch, uint64_t plan)
{
	const struct greeting greeting = { MAGIC, plan, team->rank, team->ranks };
	const uint64_t deadline = rw_now() + team->patience;
	struct addrinfo *addresses;
	int unresolved = resolve(launch->root_host, launch->root_port, 0, &addresses), fd;

	if (unresolved)
		return rw_fail(-ENXIO, "cannot find host '%s': %s. Give --root its address.",
			       launch->root_host, gai_strerror(unresolved));
	while ((fd = dial(addresses, &greeting)) < 0 && rw_now() < deadline)
		poll(NULL, 0, RETRY_MS);
	freeaddrinfo(addresses);
	if (fd < 0)
		return rw_fail(fd,
			       "cannot reach rank 0 at %s port %d in %.0f s: %s. Check that it was "
			       "started, and --root.",
			       launch->root_host, launch->root_port, rw_seconds(team->patience),
			       strerror(-fd));
	team->links[0].fd = fd;
	return 0;
}

int rw_meet(struct rw_team *team, const struct rw_launch *launch, uint64_t plan)
{
	return team->rank ? join_meeting(team, launch, plan) : host_meeting(team, launch, plan);
}
