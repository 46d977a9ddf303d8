/* Starts the ends of a scene and judges how they finish. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/connectx.h"
#include "support/fabric.h"
#include "support/logs.h"
#include "support/stage.h"

#ifndef BUILT_PLUGIN
#define BUILT_PLUGIN "railweave"
#endif

/* A whole scene may take this many times as long as one wait. */
#define SCENE_GUARDS 5

struct process {
	const struct scene *scene;
	int rank;
	pid_t pid;
};

struct stage *stage;

/* cmocka turns these signals into a jump back to its runner, which an end must never take. */
static const int crash_signals[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS };
static struct sigaction first_actions[RW_ARRAY_SIZE(crash_signals)];

__attribute__((constructor)) static void save_crash_actions(void)
{
	for (size_t i = 0; i < RW_ARRAY_SIZE(crash_signals); i++)
		sigaction(crash_signals[i], NULL, &first_actions[i]);
}

static void leave_cmocka(void)
{
	for (size_t i = 0; i < RW_ARRAY_SIZE(crash_signals); i++)
		sigaction(crash_signals[i], &first_actions[i], NULL);
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
}

static void set_environment(const char *assignments)
{
	char *copy = strdup(assignments ? assignments : ""), *rest = copy, *name;

	while ((name = strsep(&rest, " "))) {
		char *value = strchr(name, '=');

		if (value) {
			*value = '\0';
			setenv(name, value + 1, 1);
		}
	}
	free(copy);
}

const char *scene_default_plugin(void)
{
	const char *named = getenv("RW_TEST_PLUGIN");

	return named ? named : BUILT_PLUGIN;
}

static void load(const struct scene *scene, struct rw_net *net)
{
	const char *plugin = scene->plugin ? scene->plugin : scene_default_plugin();
	struct rw_net_error error;

	check(!rw_net_load(plugin, scene->abi, net, &error), "%s", error.text);
	net->logger = logs_capture;
}

static int end_count(const struct scene *scene)
{
	return scene->ends ? scene->ends : 2;
}

static void *play(void *arg)
{
	/* NCCL holds one lock over every init and finalize of a process. */
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	struct end *end = arg;
	const bool init = !end->scene->no_init && !end->scene->no_load;

	if (init) {
		pthread_mutex_lock(&lock);
		check_ok(rw_net_init(&end->net));
		pthread_mutex_unlock(&lock);
	}
	end->scene->body(end);
	if (init) {
		pthread_mutex_lock(&lock);
		check_ok(rw_net_finalize(&end->net));
		pthread_mutex_unlock(&lock);
	}
	return NULL;
}

static void play_in_threads(const struct end *first)
{
	struct end ends[MAX_ENDS];
	pthread_t threads[MAX_ENDS];

	for (int rank = 0; rank < first->count; rank++) {
		ends[rank] = *first;
		ends[rank].rank = rank;
		threads[rank] = test_thread(play, &ends[rank]);
	}
	for (int rank = 0; rank < first->count; rank++)
		pthread_join(threads[rank], NULL);
}

static int run_process(void *arg)
{
	const struct process *process = arg;
	const struct scene *scene = process->scene;
	struct end end = {
		.rank = process->rank,
		.count = end_count(scene),
		.scene = scene,
		.arg = scene->arg,
		.sim = scene->fabric ? fabric_sim() : NULL,
		.shared = stage->shared,
	};

	leave_cmocka();
	stage->ends[end.rank].pid = getpid();
	logs_set_rank(end.rank);
	setenv("NCCL_SOCKET_IFNAME", "lo", 1);
	set_environment(scene->connectx);
	if (scene->connectx)
		end.sim = connectx_join(scene->one_host ? 0 : end.rank);
	set_environment(scene->env);
	set_environment(scene->end_env[end.rank]);
	if (!scene->no_load)
		load(scene, &end.net);
	if (scene->threads)
		play_in_threads(&end);
	else
		play(&end);
	if (scene->epilogue)
		scene->epilogue(&end);
	exit(0); /* not _exit: the leak checker runs now */
}

static pid_t start_process(struct process *process)
{
	char host[16];
	pid_t pid;

	fflush(NULL);
	snprintf(host, sizeof(host), "%d", process->scene->one_host ? 0 : process->rank);
	if (process->scene->fabric)
		return fabric_fork(host, run_process, process);
	pid = fork();
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		run_process(process);
	}
	return pid;
}

static bool ended_well(int rank, int status)
{
	if (!WIFSIGNALED(status)) {
		if (WEXITSTATUS(status))
			fprintf(stderr, "end %d exited with %d\n", rank, WEXITSTATUS(status));
		return !WEXITSTATUS(status);
	}
	if (WTERMSIG(status) == SIGKILL && stage->ends[rank].killed)
		return true;
	fprintf(stderr, "end %d died: %s\n", rank, strsignal(WTERMSIG(status)));
	return false;
}

/* Returns at the first bad ending. The pid of each process that has ended becomes 0. */
static bool all_end_well(struct process *processes, int count)
{
	const uint64_t deadline = real_now() + SCENE_GUARDS * guard_limit();

	for (int left = count; left; real_sleep(RW_MSEC)) {
		for (int i = 0; i < count; i++) {
			int status;

			if (!processes[i].pid || waitpid(processes[i].pid, &status, WNOHANG) <= 0)
				continue;
			processes[i].pid = 0;
			left--;
			if (!ended_well(i, status))
				return false;
		}
		if (real_now() > deadline) {
			fprintf(stderr, "hang: the scene did not finish\n");
			return false;
		}
	}
	return true;
}

static bool run_processes(const struct scene *scene)
{
	const int count = scene->threads ? 1 : end_count(scene);
	struct process processes[MAX_ENDS];
	bool passed;

	for (int rank = 0; rank < count; rank++) {
		processes[rank] = (struct process){ .scene = scene, .rank = rank };
		processes[rank].pid = start_process(&processes[rank]);
		check(processes[rank].pid > 0, "cannot fork: %s", strerror(errno));
	}
	passed = all_end_well(processes, count);
	for (int rank = 0; rank < count; rank++) {
		if (processes[rank].pid) {
			kill(processes[rank].pid, SIGKILL);
			waitpid(processes[rank].pid, NULL, 0);
		}
	}
	return passed;
}

static void reset_stage(void)
{
	if (stage)
		munmap(stage, sizeof(*stage));
	stage = mmap(NULL, sizeof(*stage), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		     0);
	check(stage != MAP_FAILED, "no memory for the scene");
	logs_reset();
}

void *scene_shared(void)
{
	return stage->shared;
}

bool scene_passes(const struct scene *scene)
{
	struct fabric *fabric = NULL;
	int violations;
	bool passed;

	check(end_count(scene) <= MAX_ENDS, "a scene has at most %d ends", MAX_ENDS);
	reset_stage();
	if (scene->fabric) {
		fabric = fabric_start(scene->fabric);
		check(fabric, "this fabric did not start:\n%s", scene->fabric);
	}
	if (scene->connectx)
		connectx()->share();
	passed = run_processes(scene);
	violations = fabric_stop(fabric);
	if (violations)
		fprintf(stderr, "%d rules of the verbs interface were broken\n", violations);
	return passed && !violations;
}

void scene_run(const struct scene *scene)
{
	if (scene_passes(scene))
		return;
	logs_print();
	fail_test("the scene failed");
}
