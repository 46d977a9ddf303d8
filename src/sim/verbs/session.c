/* Joining and leaving a fabric. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "sim/host/channel.h"
#include "sim/verbs/driver.h"

struct sim_session sim_session = { .channel = -1 };

void sim_complain(const char *format, ...)
{
	char text[2 * SIM_TEXT_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "railweave sim: %s\n", text);
}

static void forget(void)
{
	const struct sim_preload *preload = sim_session.preload;
	unsigned generation = sim_session.generation + 1;

	if (preload) {
		preload->use_real_clock();
		preload->set_host(-1, 0);
		preload->set_unmap_log(NULL);
	}
	if (sim_session.channel >= 0)
		syscall(SYS_close, sim_session.channel);
	sim_session = (struct sim_session){ .channel = -1, .generation = generation };
}

/*
 * What the parents had stays reachable, so that a leak checker in the child is quiet. Not on the
 * heap, as a sanitizer's allocator may have been locked at the fork.
 */
static void in_child(void)
{
	static struct sim_session inherited[8] __attribute__((used));
	static unsigned depth;
	SIM_UNSEEN;

	if (sim_session.embedded)
		return;
	if (sim_session.joined && depth < SIM_COUNT(inherited))
		inherited[depth++] = sim_session;
	forget();
}

static __attribute__((constructor)) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, in_child);
}

static void leave(void)
{
	while (!LIST_EMPTY(&sim_session.contexts) && !sim_session.engine) {
		struct sim_verbs_context *context = LIST_FIRST(&sim_session.contexts);
		struct sim_request request = { .op = SIM_OP_CLOSE, .handle = context->handle };
		struct sim_reply reply;

		sim_call_locked(context, &request, &reply);
		sim_context_free(context);
	}
	if (sim_session.preload) {
		sim_session.preload->use_real_clock();
		sim_session.preload->set_unmap_log(NULL);
	}
	if (sim_session.engine)
		sim_engine_destroy(sim_session.engine);
	while (!LIST_EMPTY(&sim_session.contexts))
		sim_context_free(LIST_FIRST(&sim_session.contexts));
	for (struct sim_user *next, *user = LIST_FIRST(&sim_session.users); user; user = next) {
		next = LIST_NEXT(user, link);
		free(user);
	}
	if (sim_session.arena)
		munmap(sim_session.arena, SIM_ARENA_SIZE);
	sim_spec_free(sim_session.spec);
	free(sim_session.devices);
	free(sim_session.folder);
	free(sim_session.ready_fds);
	forget();
}

void sim_detach(void)
{
	SIM_UNSEEN;

	leave();
}

static int pick_host(const char *name)
{
	const struct sim_spec *spec = sim_session.spec;
	uint32_t host = name && *name ? sim_find_host(spec, name) : 0;

	if (host == SIM_NONE) {
		sim_complain(
			"there is no host '%.64s'; give a name such as %s, or an index below %u",
			name, spec->hosts[0].name, spec->host_count);
		return ENODEV;
	}
	sim_session.host = host;
	if (sim_session.preload)
		sim_session.preload->set_host((int)host, spec->hosts[host].page > 4096
								 ? (long)spec->hosts[host].page
								 : 0);
	return 0;
}

static void pick_user(int id)
{
	struct sim_user *user = LIST_FIRST(&sim_session.users);

	while (user && user->id != id)
		user = LIST_NEXT(user, link);
	if (!user) {
		user = sim_zalloc(1, sizeof(*user));
		user->id = id;
		user->process = sim_process_add(sim_session.engine, id, NULL, &sim_session.unmaps);
		LIST_INSERT_HEAD(&sim_session.users, user, link);
	}
	sim_session.user = user;
}

static void adopt_spec(void)
{
	const struct sim_spec *spec = sim_session.spec;

	sim_session.devices = sim_zalloc(spec->nic_count, sizeof(*sim_session.devices));
	for (uint32_t i = 0; i < spec->fail_count; i++) {
		const struct sim_fail_spec *fail = &spec->fails[i];

		if (fail->host == SIM_NONE || fail->host == sim_session.host)
			sim_session.rules[sim_session.rule_count++] =
				(struct sim_fail_rule){ fail->verbs, fail->nth - 1, fail->times,
							(int)fail->err };
	}
}

static void start_engine(void)
{
	struct sim_engine_host host = { .folder = sim_session.folder,
					.async_ready = sim_note_ready };

	sim_session.engine = sim_engine_create(sim_session.spec, &host);
	pick_user(0);
}

static int open_in_folder(const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", sim_session.folder, name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

static int join_virtually(void)
{
	sim_session.channel = open_in_folder(SIM_FILE_CLOCK);
	if (sim_session.channel < 0 || flock(sim_session.channel, LOCK_EX | LOCK_NB)) {
		sim_complain(
			"another process is using this fabric, and a virtual clock serves only "
			"one; use 'clock real'");
		return EBUSY;
	}
	start_engine();
	sim_session.virtual = true;
	sim_session.preload->use_virtual_clock(sim_run_virtually);
	sim_session.preload->set_unmap_log(&sim_session.unmaps);
	sim_session.epoch = sim_session.preload->now();
	sim_session.last_activity = sim_session.epoch;
	return 0;
}

/* It stays mapped, as a thread may still be reading it when the process leaves. */
static int follow_scaled_clock(void)
{
	int fd = open_in_folder(SIM_FILE_CLOCK);
	void *page = mmap(NULL, sizeof(struct sim_clock_page), PROT_READ, MAP_SHARED, fd, 0);
	int err = page == MAP_FAILED ? errno : 0;

	if (fd >= 0)
		close(fd);
	if (!err)
		sim_session.preload->use_scaled_clock(page);
	return err;
}

static int share_arena(int fd)
{
	struct sim_request request = { .op = SIM_OP_HELLO };
	struct sim_reply reply;
	void *arena;

	if (fd < 0 || ftruncate(fd, SIM_ARENA_SIZE))
		return errno;
	arena = mmap(NULL, SIM_ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (arena == MAP_FAILED)
		return errno;
	sim_session.arena = arena;
	sim_session.arena_used = sizeof(struct sim_unmap_log);
	if (sim_session.preload)
		sim_session.preload->set_unmap_log(arena);
	madvise(arena, SIM_ARENA_SIZE, MADV_DONTFORK);
	madvise(arena, SIM_ARENA_SIZE, MADV_DONTDUMP);
	sim_channel_call(sim_session.channel, &request, fd, &reply);

	/* Where Yama is in force, the server may touch our memory only by this leave. */
	if (!reply.err)
		prctl(PR_SET_PTRACER, (unsigned long)reply.number);
	return reply.err;
}

static int join_server(void)
{
	int err, fd;

	sim_session.channel = sim_channel_connect(sim_session.folder);
	err = sim_session.channel < 0 ? -sim_session.channel : 0;
	if (!err) {
		fd = memfd_create("railweave-sim-queues", MFD_CLOEXEC);
		err = share_arena(fd);
		if (fd >= 0)
			close(fd);
	}
	if (!err && sim_session.spec->clock == SIM_CLOCK_SCALED)
		err = follow_scaled_clock();
	if (err)
		sim_complain("cannot join the fabric in %s: %s", sim_session.folder, strerror(err));
	return err;
}

static int read_spec(const char *folder)
{
	struct sim_error error;
	char path[PATH_MAX], *text;
	size_t size;

	snprintf(path, sizeof(path), "%s/" SIM_FILE_SPEC, folder);
	text = sim_read_file(path, &size, &error);
	if (text)
		sim_session.spec = sim_spec_parse(text, size, &error);
	free(text);
	if (sim_session.spec && sim_spec_reseed(sim_session.spec, &error))
		return 0;
	sim_complain("%s: %s", path, error.text);
	return ENODEV;
}

static int join(void)
{
	const char *folder = getenv("RAILWEAVE_SIM_DIR");
	int err;

	if (!folder) {
		sim_complain("this libibverbs is a stand-in; run the program with 'railweave sim'");
		return ENOSYS;
	}
	sim_session.folder = sim_must(strdup(folder));
	sim_session.preload = dlsym(RTLD_DEFAULT, SIM_PRELOAD_SYMBOL);
	err = read_spec(folder);
	if (!err)
		err = pick_host(getenv("RAILWEAVE_SIM_HOST"));
	if (err)
		return err;
	if (sim_session.spec->clock != SIM_CLOCK_REAL && !sim_session.preload) {
		sim_complain(
			"this fabric's clock needs librailweave-sim.so; keep it in LD_PRELOAD");
		return ENOSYS;
	}
	adopt_spec();
	return sim_session.spec->clock == SIM_CLOCK_VIRTUAL ? join_virtually() : join_server();
}

int sim_join(void)
{
	static struct sim_lock joining;
	int err = 0;

	if (sim_session.joined)
		return 0;
	SIM_UNSEEN;
	sim_lock(&joining);
	if (!sim_session.joined)
		err = join();
	if (err)
		leave();
	sim_session.joined = !err;
	sim_unlock(&joining);
	return err;
}

int sim_embed(const char *text, uint64_t seed, const struct rw_sim_hooks *hooks)
{
	struct sim_error error;
	SIM_UNSEEN;

	leave();
	sim_session.spec = sim_spec_parse(text, strlen(text), &error);
	if (!sim_session.spec) {
		sim_complain("line %u: %s", error.line, error.text);
		return -EINVAL;
	}
	sim_session.spec->seed = seed;
	sim_session.embedded = true;
	if (hooks)
		sim_session.hooks = *hooks;
	adopt_spec();
	start_engine();
	sim_session.epoch = sim_now();
	sim_session.joined = true;
	return 0;
}

int sim_become(const char *host, int process)
{
	int err = sim_join();
	SIM_UNSEEN;

	if (err)
		return -err;
	if (process && !sim_session.engine) {
		sim_complain("logical processes need a virtual clock or an embedded fabric");
		return -EINVAL;
	}
	sim_lock(&sim_session.lock);
	err = pick_host(host);
	if (!err && sim_session.engine)
		pick_user(process);
	sim_unlock(&sim_session.lock);
	return -err;
}
