#include "sim/host/server.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "sim/engine/engine.h"
#include "sim/host/channel.h"

#define WORK_SLICE SIM_MS            /* of events, before clients are heard again */
#define SHORTEST_SLEEP (10 * SIM_US) /* a shorter one costs more than it saves */
#define REQUESTS_PER_TURN 16

enum {
	LIFELINE,
	LISTENER,
	FIRST_CLIENT
};

struct client {
	struct sim_process *process;
	char *arena;
};

struct server {
	const struct sim_spec *spec;
	struct sim_engine *engine;
	struct sim_clock_page *clock;
	uint64_t epoch;
	struct pollfd *fds;
	struct client *clients; /* beside fds */
	size_t count;
};

static uint64_t real_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return sim_ns(&now);
}

static uint64_t fabric_now(struct server *server)
{
	return sim_clock_at(sim_clock_read(server->clock), real_now()) - server->epoch;
}

static void set_scale(void *arg, uint64_t scale)
{
	struct sim_clock_page *clock = ((struct server *)arg)->clock;
	unsigned spare = (clock->version + 1) % 2;
	uint64_t real = real_now();

	clock->lines[spare].real = real;
	clock->lines[spare].scaled = sim_clock_at(sim_clock_read(clock), real);
	clock->lines[spare].scale = (double)scale / 1000;
	clock->version++;
}

/* Runs what is due or all but due. Returns how long it may then sleep. */
static uint64_t run_events(struct server *server)
{
	uint64_t stop = real_now() + WORK_SLICE;

	while (real_now() < stop) {
		uint64_t now = fabric_now(server), next;
		double wait;

		if (sim_engine_step(server->engine, now))
			continue;
		next = sim_engine_next(server->engine);
		wait = (double)(next - now) / sim_clock_read(server->clock).scale;
		if (next == SIM_NEVER || wait > 0x1p60)
			return SIM_NEVER;
		if (wait >= SHORTEST_SLEEP)
			return (uint64_t)wait;
	}
	return 0;
}

static void watch(struct server *server, int fd)
{
	size_t index = server->count++;

	server->fds = sim_must(reallocarray(server->fds, server->count, sizeof(*server->fds)));
	server->clients =
		sim_must(reallocarray(server->clients, server->count, sizeof(*server->clients)));
	server->fds[index] = (struct pollfd){ .fd = fd, .events = POLLIN };
	server->clients[index] = (struct client){ 0 };
}

static void dismiss(struct server *server, size_t index)
{
	struct client *client = &server->clients[index];

	if (client->process)
		sim_process_remove(client->process);
	if (client->arena)
		munmap(client->arena, SIM_ARENA_SIZE);
	close(server->fds[index].fd);
	server->count--;
	server->fds[index] = server->fds[server->count];
	*client = server->clients[server->count];
}

/* One that only gives faults brings no arena, and can then open no device. */
static int greet(struct server *server, size_t index, int fd)
{
	struct client *client = &server->clients[index];
	socklen_t size = sizeof(struct ucred);
	struct ucred peer;

	if (client->process ||
	    getsockopt(server->fds[index].fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return EINVAL;
	if (fd >= 0) {
		void *arena = mmap(NULL, SIM_ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

		if (arena == MAP_FAILED)
			return errno;
		client->arena = arena;
	}
	client->process =
		sim_process_add(server->engine, peer.pid, client->arena, (void *)client->arena);
	return 0;
}

static void handle(struct server *server, size_t index, struct sim_request *request,
		   struct sim_reply *reply)
{
	struct client *client = &server->clients[index];

	request->text[sizeof(request->text) - 1] = '\0';
	if (server->spec->clock == SIM_CLOCK_VIRTUAL)
		*reply = (struct sim_reply){ .err = EINVAL,
					     .text = "a fabric on a virtual clock lives inside one "
						     "process; put the fault in its file" };
	else if (request->op == SIM_OP_HELLO)
		reply->err = greet(server, index, request->fd);
	else if (!client->process ||
		 (request->op == SIM_OP_OPEN && (!client->arena || request->fd < 0)))
		reply->err = EINVAL;
	else
		sim_process_request(client->process, request, reply);
	if (request->op == SIM_OP_HELLO)
		reply->number = (uint32_t)getpid();
	if (request->fd >= 0 && (request->op != SIM_OP_OPEN || reply->err))
		close(request->fd);
}

/* False if the client has gone. */
static bool hear(struct server *server, size_t index)
{
	int channel = server->fds[index].fd;

	for (int i = 0; i < REQUESTS_PER_TURN; i++) {
		struct sim_request request = { 0 };
		struct sim_reply reply = { 0 };
		int fd;
		long size =
			sim_channel_receive(channel, &request, sizeof(request), &fd, MSG_DONTWAIT);

		if (size <= 0)
			return size == -EAGAIN;
		request.fd = fd;
		handle(server, index, &request, &reply);
		if (request.op != SIM_OP_DOORBELL)
			return !sim_channel_send(channel, &reply, sizeof(reply), -1, MSG_DONTWAIT);
	}
	return true;
}

static void hear_all(struct server *server)
{
	for (size_t i = server->count; i-- > FIRST_CLIENT;) {
		if (server->fds[i].revents && !hear(server, i))
			dismiss(server, i);
	}
	if (server->fds[LISTENER].revents) {
		int fd = accept(server->fds[LISTENER].fd, NULL, NULL);

		if (fd >= 0)
			watch(server, fd);
		else
			sim_real_sleep(SIM_MS);
	}
}

void sim_serve(const struct sim_spec *spec, const char *folder, struct sim_clock_page *clock,
	       int listener, int lifeline)
{
	struct server server = { .spec = spec, .clock = clock, .epoch = clock->lines[0].scaled };
	struct sim_engine_host host = { .folder = folder, .arg = &server, .set_scale = set_scale };
	bool plays = spec->clock != SIM_CLOCK_VIRTUAL;

	if (plays)
		server.engine = sim_engine_create(spec, &host);
	watch(&server, lifeline);
	watch(&server, listener);
	while (!server.fds[LIFELINE].revents) {
		uint64_t wait = plays ? run_events(&server) : SIM_NEVER;
		struct timespec timeout = sim_timespec(wait);

		if (ppoll(server.fds, server.count, wait == SIM_NEVER ? NULL : &timeout, NULL) <= 0)
			continue;
		if (plays && wait)
			run_events(&server);
		hear_all(&server);
	}
	while (server.count)
		dismiss(&server, server.count - 1);
	if (plays)
		sim_engine_destroy(server.engine);
	free(server.fds);
	free(server.clients);
}
