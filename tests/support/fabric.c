#include "support/fabric.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "sim/host/launch.h"

#ifndef TOP_BUILDDIR
#define TOP_BUILDDIR "."
#endif

#define READY "RW_FABRIC_READY"
#define WAIT_STEP (2 * SIM_MS)

struct fabric {
	struct sim_fabric running;
	char *library_path; /* as it was before */
};

static const char *libraries(void)
{
	static char path[PATH_MAX];
	const char *build = getenv("RW_BUILDDIR");

	snprintf(path, sizeof(path), "%s/sim", build ? build : TOP_BUILDDIR);
	return path;
}

static _Noreturn void give_up(const char *what, const char *cause)
{
	fprintf(stderr, "%s: %s\n", what, cause);
	_exit(127);
}

void fabric_init(char **argv)
{
	char self[PATH_MAX];

	if (getenv(READY))
		return;
	setenv(READY, "1", 1);
	sim_use_libraries(libraries());
	if (realpath("/proc/self/exe", self))
		execv(self, argv);
	give_up("cannot execute the test again", strerror(errno));
}

static void load(const char *name)
{
	char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", libraries(), name);
	if (!dlopen(path, RTLD_NOW))
		give_up("cannot load a stand-in; run 'make standins'", dlerror());
}

const struct rw_sim_api *fabric_sim(void)
{
	static const struct rw_sim_api *sim;

	if (!sim) {
		load("lib/libibverbs.so.1");
		sim = rw_sim_find();
	}
	if (!sim)
		give_up("the real libibverbs is loaded", "call fabric_init first");
	return sim;
}

struct fabric *fabric_start(const char *text)
{
	struct fabric *fabric = sim_zalloc(1, sizeof(*fabric));
	const char *library_path = getenv("LD_LIBRARY_PATH");
	struct sim_error error;
	struct sim_spec *spec = sim_spec_parse(text, strlen(text), &error);

	fabric_sim()->detach();
	if (!spec || !sim_fabric_start(&fabric->running, spec, text, &error)) {
		fprintf(stderr, "fabric, line %u: %s\n", error.line, error.text);
		free(fabric);
		return NULL;
	}
	fabric->library_path = sim_must(strdup(library_path ? library_path : ""));
	sim_use_extra_libraries(libraries(), spec);
	if (spec->gpu_count)
		load("cuda/libcudart.so.13");
	if (sim_spec_has_mlx5(spec))
		load("mlx5/libmlx5.so.1");
	return fabric;
}

int fabric_stop(struct fabric *fabric)
{
	int violations;

	if (!fabric)
		return 0;
	fabric_sim()->detach();
	violations = sim_fabric_stop(&fabric->running);
	setenv("LD_LIBRARY_PATH", fabric->library_path, 1);
	free(fabric->library_path);
	free(fabric);
	return violations;
}

static pid_t fork_onto(const char *host)
{
	static const int crashes[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS };
	pid_t parent = getpid(), child;

	fflush(NULL);
	child = fork();
	if (child)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(127);
	setenv("RAILWEAVE_SIM_HOST", host, 1);

	/* A crash or a failed assertion must end the child, not jump into its copy of cmocka. */
	for (size_t i = 0; i < SIM_COUNT(crashes); i++)
		signal(crashes[i], SIG_DFL);
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	return 0;
}

pid_t fabric_fork(const char *host, int (*fn)(void *arg), void *arg)
{
	pid_t child = fork_onto(host);

	if (!child)
		exit(fn(arg));
	return child;
}

pid_t fabric_exec(const char *host, char *const argv[])
{
	pid_t child = fork_onto(host);

	if (!child) {
		execvp(argv[0], argv);
		give_up(argv[0], strerror(errno));
	}
	return child;
}

int fabric_wait(pid_t pid, unsigned seconds)
{
	uint64_t deadline = sim_real_now() + seconds * SIM_SECOND;
	pid_t found;
	int status;

	if (pid <= 0)
		return -1;
	while (!(found = waitpid(pid, &status, WNOHANG))) {
		if (sim_real_now() > deadline) {
			fprintf(stderr, "process %d is still running after %u s\n", pid, seconds);
			kill(pid, SIGKILL);
			waitpid(pid, NULL, 0);
			return -1;
		}
		sim_real_sleep(WAIT_STEP);
	}
	if (found < 0)
		return -1;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
