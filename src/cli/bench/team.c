/* What the ranks say to each other. team_form.c brings them together. */
#include "cli/bench/team.h"

#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "cli/bench/failure.h"

#define HEARTBEAT 'H'
#define DATA 'D'
#define HEARTBEATS_PER_PATIENCE 8
#define WAIT_MS 50
#define WATCH_INTERVAL (40 * RW_MSEC)

/* Rank 0 speaks for the team; the others follow it quietly unless it is on its own. */
static int lost(const struct rw_team *team, int peer)
{
	if (team->children && team->rank)
		return -ECONNRESET;
	return rw_fail(-ECONNRESET, "rank %d has left. Its own message says why.", peer);
}

static void send_heartbeats(struct rw_team *team)
{
	const char beat = HEARTBEAT;
	const uint64_t now = rw_now();

	if (now < team->next_heartbeat)
		return;
	team->next_heartbeat = now + team->patience / HEARTBEATS_PER_PATIENCE;
	for (int peer = 0; peer < team->ranks; peer++) {
		if (team->links[peer].fd >= 0)
			send(team->links[peer].fd, &beat, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
	}
}

static int find_lost(struct rw_team *team)
{
	const int count = team->rank ? 1 : team->ranks;

	if (poll(team->links, (nfds_t)count, 0) <= 0)
		return 0;
	for (int peer = 0; peer < count; peer++) {
		if (team->links[peer].revents)
			return lost(team, peer);
	}
	return 0;
}

/* On rank 0 a look takes longer the more ranks there are, and its own ports wait meanwhile. */
int rw_team_watch(struct rw_team *team)
{
	const uint64_t now = rw_now();

	if (now < team->next_watch)
		return 0;
	team->next_watch = now + WATCH_INTERVAL;
	send_heartbeats(team);
	return find_lost(team);
}

static int wait_for(struct rw_team *team, int peer, short event)
{
	struct pollfd link = { .fd = team->links[peer].fd, .events = event };
	const uint64_t deadline = rw_now() + team->patience;
	const bool collecting = !team->rank && event == POLLIN;
	int err = 0;

	while (!err && poll(&link, 1, team->meanwhile ? 0 : WAIT_MS) <= 0) {
		if (rw_now() > deadline)
			return rw_fail(
				-ETIMEDOUT,
				"rank %d has been silent for %.0f s. Check that it and its host "
				"are running, or raise --timeout.",
				peer, rw_seconds(team->patience));
		if (collecting)
			err = rw_team_watch(team);
		if (!err && team->meanwhile)
			err = team->meanwhile(team->argument);
	}
	return err;
}

static int transfer(struct rw_team *team, int peer, short event, void *data, size_t size)
{
	const int fd = team->links[peer].fd;

	for (char *at = data; size;) {
		ssize_t moved = event == POLLIN ? recv(fd, at, size, MSG_DONTWAIT)
						: send(fd, at, size, MSG_DONTWAIT | MSG_NOSIGNAL);
		int err = 0;

		if (moved > 0) {
			at += moved;
			size -= (size_t)moved;
		} else if (moved < 0 && (errno == EAGAIN || errno == EINTR)) {
			err = wait_for(team, peer, event);
		} else {
			err = lost(team, peer);
		}
		if (err)
			return err;
	}
	return 0;
}

static int send_frame(struct rw_team *team, int peer, const void *data, size_t size)
{
	char kind = DATA;
	int err = transfer(team, peer, POLLOUT, &kind, 1);

	return err ? err : transfer(team, peer, POLLOUT, (void *)data, size);
}

int rw_team_out_of_step(int rank)
{
	return rw_fail(-EPROTO, "rank %d is out of step. Run one build on all hosts.", rank);
}

static int receive_frame(struct rw_team *team, int peer, void *data, size_t size)
{
	char kind = HEARTBEAT;
	int err = 0;

	while (!err && kind == HEARTBEAT) {
		err = transfer(team, peer, POLLIN, &kind, 1);

		/* Rank 0 may go through thousands that are ready, and never wait. */
		if (!err && !team->rank && team->meanwhile)
			err = team->meanwhile(team->argument);
	}
	if (!err && kind != DATA)
		return rw_team_out_of_step(peer);
	return err ? err : transfer(team, peer, POLLIN, data, size);
}

int rw_team_collect(struct rw_team *team, const void *mine, size_t size, void *all)
{
	int err = 0;

	if (team->rank)
		return send_frame(team, 0, mine, size);
	memcpy(all, mine, size);
	for (int peer = 1; !err && peer < team->ranks; peer++)
		err = receive_frame(team, peer, (char *)all + size * (size_t)peer, size);
	return err;
}

static int send_to_each(struct rw_team *team, const char *data, size_t size, size_t stride)
{
	int err = 0;

	for (int peer = 1; !err && peer < team->ranks; peer++)
		err = send_frame(team, peer, data + stride * (size_t)peer, size);
	return err;
}

int rw_team_deal(struct rw_team *team, const void *all, size_t size, void *mine)
{
	if (team->rank)
		return receive_frame(team, 0, mine, size);
	memcpy(mine, all, size);
	return send_to_each(team, all, size, size);
}

int rw_team_announce(struct rw_team *team, void *data, size_t size)
{
	return team->rank ? receive_frame(team, 0, data, size) : send_to_each(team, data, size, 0);
}

int rw_team_gather(struct rw_team *team, const void *mine, size_t size, void *all)
{
	const int err = rw_team_collect(team, mine, size, all);

	return err ? err : rw_team_announce(team, all, size * (size_t)team->ranks);
}

int rw_team_barrier(struct rw_team *team)
{
	char mine = 0, all;

	return rw_team_gather(team, &mine, 0, &all);
}
