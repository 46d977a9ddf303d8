#include "sim/host/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "sim/host/channel.h"
#include "sim/host/server.h"
#include "sim/spec/words.h"
#include "sim/sysfs/sysfs.h"

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

#define FOLDER_PREFIX "railweave-sim-"
#define LONGEST_TMPDIR 70 /* a socket's path must fit in 108 bytes */

static const char *temporary_folder(void)
{
	const char *named = getenv("TMPDIR");

	if (named && named[0] == '/' && strlen(named) <= LONGEST_TMPDIR)
		return named;
	return access("/dev/shm", W_OK) ? "/tmp" : "/dev/shm";
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
	remove(path);
	return 0;
}

static void remove_folder(const char *folder)
{
	nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* Returns the descriptor, or a negative errno. */
static int create_file(const char *folder, const char *name, const void *bytes, size_t size)
{
	char path[PATH_MAX];
	int fd, err;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return -errno;
	errno = ENOSPC;
	if (write(fd, bytes, size) == (ssize_t)size)
		return fd;
	err = -errno;
	close(fd);
	return err;
}

static int put_file(const char *folder, const char *name, const char *text)
{
	int fd = create_file(folder, name, text, strlen(text));

	return fd < 0 ? fd : close(fd);
}

static struct sim_clock_page *create_clock(const struct sim_fabric *fabric)
{
	uint64_t now = sim_real_now();
	struct sim_clock_page first = { .lines = { { now, now,
						     (double)fabric->spec->scale / 1000 } } };
	int fd = create_file(fabric->folder, SIM_FILE_CLOCK, &first, sizeof(first));
	void *page;

	if (fd < 0) {
		errno = -fd;
		return NULL;
	}
	page = mmap(NULL, sizeof(first), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	return page == MAP_FAILED ? NULL : page;
}

static void close_others(int listener, int lifeline)
{
	unsigned low = (unsigned)(listener < lifeline ? listener : lifeline);
	unsigned high = (unsigned)(listener < lifeline ? lifeline : listener);

	for (unsigned fd = 0; fd < high; fd++) {
		if (fd != low && fd != STDERR_FILENO)
			close((int)fd);
	}
	if (syscall(SYS_close_range, high + 1, ~0U, 0)) {
		for (unsigned fd = high + 1; fd < 1024; fd++)
			close((int)fd);
	}
}

/* In a session of its own, so that it outlives a signal to the job and can clear up. */
static _Noreturn void be_server(const struct sim_fabric *fabric, struct sim_clock_page *clock,
				int listener, int lifeline)
{
	static const int crashes[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGALRM };
	static const int farewells[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE };
	struct rlimit files;

	setsid();
	for (size_t i = 0; i < SIM_COUNT(crashes); i++)
		signal(crashes[i], SIG_DFL);
	for (size_t i = 0; i < SIM_COUNT(farewells); i++)
		signal(farewells[i], SIG_IGN);
	close_others(listener, lifeline);
	prctl(PR_SET_NAME, "railweave-sim");
	prctl(PR_SET_TIMERSLACK, 1000UL);
	if (!getrlimit(RLIMIT_NOFILE, &files)) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}

	/* Bursts come and go by the thousand; their memory should stay. */
	mallopt(M_MMAP_THRESHOLD, 4 << 20);
	mallopt(M_TRIM_THRESHOLD, 64 << 20);
	sim_serve(fabric->spec, fabric->folder, clock, listener, lifeline);
	remove_folder(fabric->folder);

	/* A sanitizer's _exit would give its verdict on the process that this was forked from. */
	for (;;)
		syscall(SYS_exit_group, 0);
}

static int fork_server(struct sim_fabric *fabric, int listener)
{
	struct sim_clock_page *clock = create_clock(fabric);
	int ends[2], err = 0;

	if (!clock)
		return -errno;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
		err = -errno;
		goto unmap_clock;
	}
	fabric->server = fork();
	if (!fabric->server)
		be_server(fabric, clock, listener, ends[1]);
	if (fabric->server < 0) {
		err = -errno;
		close(ends[0]);
	}
	fabric->lifeline = ends[0];
	close(ends[1]);
unmap_clock:
	munmap(clock, sizeof(*clock));
	return err;
}

static int populate(struct sim_fabric *fabric, const char *text)
{
	int err = put_file(fabric->folder, SIM_FILE_SPEC, text), listener;

	if (!err)
		err = put_file(fabric->folder, SIM_FILE_VIOLATIONS, "");
	if (!err)
		err = sim_sysfs_write(fabric->folder, fabric->spec);
	if (err)
		return err;
	listener = sim_channel_listen(fabric->folder);
	if (listener < 0)
		return listener;
	err = fork_server(fabric, listener);
	close(listener);
	return err;
}

static void set_number(const char *name, unsigned long long value)
{
	char text[24];

	snprintf(text, sizeof(text), "%llu", value);
	setenv(name, text, 1);
}

static bool make_folder(struct sim_fabric *fabric, struct sim_error *error)
{
	char made[PATH_MAX], real[PATH_MAX];

	snprintf(made, sizeof(made), "%s/" FOLDER_PREFIX "XXXXXX", temporary_folder());
	if (!mkdtemp(made))
		return sim_refuse(error, "cannot make a folder in %s: %s; set TMPDIR",
				  temporary_folder(), strerror(errno));
	SIM_COPY_TEXT(fabric->folder, realpath(made, real) ? real : made);
	return true;
}

/* So that the drains and events of simulated ports vanish with the fabric. */
static const char *state_folder(const struct sim_fabric *fabric, char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "%s/state", fabric->folder);
	return path;
}

bool sim_fabric_start(struct sim_fabric *fabric, struct sim_spec *spec, const char *text,
		      struct sim_error *error)
{
	char state[PATH_MAX];
	int err;

	error->line = 0;
	fabric->spec = spec;
	if (!sim_spec_reseed(spec, error) || !make_folder(fabric, error))
		goto free_spec;
	err = populate(fabric, text);
	if (err) {
		sim_refuse(error, "cannot start the fabric in %s: %s", fabric->folder,
			   strerror(-err));
		remove_folder(fabric->folder);
		goto free_spec;
	}
	setenv("RAILWEAVE_SIM_DIR", fabric->folder, 1);
	set_number("RAILWEAVE_SIM_HOSTS", spec->host_count);
	set_number("RAILWEAVE_SIM_ABSENT", spec->absent);
	setenv("NCCL_RAILWEAVE_DIR", state_folder(fabric, state), 0);
	setenv("HWLOC_XMLFILE", SIM_HWLOC_FILE, 1);
	setenv("HWLOC_LIBXML", "0", 1);
	return true;

free_spec:
	sim_spec_free(spec);
	return false;
}

int sim_fabric_stop(struct sim_fabric *fabric)
{
	static const char *const variables[] = { "RAILWEAVE_SIM_DIR", "RAILWEAVE_SIM_HOSTS",
						 "RAILWEAVE_SIM_ABSENT", "HWLOC_XMLFILE",
						 "HWLOC_LIBXML" };
	const char *state = getenv("NCCL_RAILWEAVE_DIR");
	int violations = 0, status = 0;
	char path[PATH_MAX];
	struct stat info;

	snprintf(path, sizeof(path), "%s/" SIM_FILE_VIOLATIONS, fabric->folder);
	if (!stat(path, &info))
		violations = (int)sim_min((uint64_t)info.st_size, INT_MAX - 1);
	shutdown(fabric->lifeline, SHUT_RDWR);
	close(fabric->lifeline);
	while (waitpid(fabric->server, &status, 0) < 0 && errno == EINTR)
		continue;
	if (status) {
		fprintf(stderr, "railweave sim: the fabric's server died (wait status %#x)\n",
			status);
		violations++;
	}
	remove_folder(fabric->folder);
	if (state && !strcmp(state, state_folder(fabric, path)))
		unsetenv("NCCL_RAILWEAVE_DIR");
	for (size_t i = 0; i < SIM_COUNT(variables); i++)
		unsetenv(variables[i]);
	sim_spec_free(fabric->spec);
	return violations;
}

static void prepend(const char *variable, const char *start, const char *end)
{
	const char *old = getenv(variable);
	char *value;

	if (asprintf(&value, "%s%s%s%s", start, end, old && *old ? ":" : "", old ? old : "") < 0)
		value = NULL;
	setenv(variable, sim_must(value), 1);
	free(value);
}

/* The preloaded library goes by its bare name, as LD_PRELOAD cannot hold a path with a space. */
void sim_use_libraries(const char *libraries)
{
	prepend("LD_LIBRARY_PATH", libraries, "/lib");
	if (strchr(libraries, ' '))
		prepend("LD_PRELOAD", "", "librailweave-sim.so");
	else
		prepend("LD_PRELOAD", libraries, "/lib/librailweave-sim.so");
	prepend("ASAN_OPTIONS", "", "verify_asan_link_order=0");
}

bool sim_spec_has_mlx5(const struct sim_spec *spec)
{
	for (uint32_t i = 0; i < spec->nic_count; i++) {
		if (spec->nics[i].profile.mlx5)
			return true;
	}
	return false;
}

void sim_use_extra_libraries(const char *libraries, const struct sim_spec *spec)
{
	if (spec->gpu_count)
		prepend("LD_LIBRARY_PATH", libraries, "/cuda");
	if (sim_spec_has_mlx5(spec))
		prepend("LD_LIBRARY_PATH", libraries, "/mlx5");
}

bool sim_fabric_find(char *folder, size_t size, struct sim_error *error)
{
	char pattern[PATH_MAX];
	unsigned running = 0;
	glob_t found = { 0 };
	struct stat info;

	snprintf(pattern, sizeof(pattern), "%s/" FOLDER_PREFIX "??????", temporary_folder());
	glob(pattern, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		int channel;

		if (lstat(found.gl_pathv[i], &info) || info.st_uid != geteuid())
			continue;
		channel = sim_channel_connect(found.gl_pathv[i]);
		if (channel < 0)
			continue;
		close(channel);
		sim_copy_text(folder, size, found.gl_pathv[i]);
		running++;
	}
	globfree(&found);
	if (!running)
		return sim_refuse(error, "no fabric of yours is running in %s", temporary_folder());
	return running == 1 ||
	       sim_refuse(error, "%u fabrics are running; set RAILWEAVE_SIM_DIR to one of %s",
			  running, pattern);
}

bool sim_fabric_fault(const char *folder, const char *text, struct sim_error *error)
{
	struct sim_request request = { .op = SIM_OP_HELLO };
	struct sim_reply reply;
	int channel;

	if (strlen(text) >= sizeof(request.text))
		return sim_refuse(error, "a fault is at most %zu bytes long",
				  sizeof(request.text) - 1);
	channel = sim_channel_connect(folder);
	if (channel < 0)
		return sim_refuse(error, "no fabric is running in %s: %s", folder,
				  strerror(-channel));
	sim_channel_call(channel, &request, -1, &reply);
	if (!reply.err) {
		request.op = SIM_OP_FAULT;
		SIM_COPY_TEXT(request.text, text);
		sim_channel_call(channel, &request, -1, &reply);
	}
	close(channel);
	return !reply.err ||
	       sim_refuse(error, "%s", reply.text[0] ? reply.text : strerror(reply.err));
}
