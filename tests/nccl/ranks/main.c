/* Forks one process for each rank of an NCCL job, and runs the named steps in all of them. */
#include "rank.h"

#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_PER_HOST_SETTINGS 8

struct options {
	int ranks;
	int per_host;
	size_t max_bytes;
	const char *stop_file;
	const char *awaited_warning;
	char *settings[MAX_PER_HOST_SETTINGS];
	int setting_count;
	char **steps;
};

static _Noreturn void usage(void)
{
	fputs("Usage: nccl-ranks [OPTION...] STEP...\n"
	      "  --ranks N           processes (2)\n"
	      "  --per-host N        ranks on each pretend host (1)\n"
	      "  --bytes N           the largest message, or rank's part of one (8388608)\n"
	      "  --each 'NAME=A B'   set a variable to A on the first host, B on the second, ...\n"
	      "  --until FILE        ends the soak step\n"
	      "  --await TEXT        ends the kill step, in a warning on any rank\n"
	      "  --nccl-version      only print that, as in 22809\n"
	      "A host's ranks use its GPUs from RW_FIRST_GPU (0) on.\n"
	      "Steps:\n",
	      stderr);
	for (const struct step *step = steps; step->name; step++)
		fprintf(stderr, "  %-19s %s\n", step->name, step->help);
	exit(2);
}

static const struct step *find_step(const char *name)
{
	for (const struct step *step = steps; step->name; step++)
		if (strcmp(step->name, name) == 0)
			return step;
	usage();
}

static int nccl_version(void)
{
	int version = 0;

	ncclGetVersion(&version);
	return version;
}

static int positive(const char *text)
{
	char *end;
	long number = strtol(text, &end, 10);

	if (*end || number < 1 || number > 1 << 30)
		usage();
	return (int)number;
}

static struct options parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "ranks", required_argument, NULL, 'r' },
		{ "per-host", required_argument, NULL, 'p' },
		{ "bytes", required_argument, NULL, 'b' },
		{ "each", required_argument, NULL, 'e' },
		{ "until", required_argument, NULL, 'u' },
		{ "await", required_argument, NULL, 'a' },
		{ "nccl-version", no_argument, NULL, 'v' },
		{ NULL, 0, NULL, 0 },
	};
	struct options options = { .ranks = 2, .per_host = 1, .max_bytes = 8 << 20 };
	int option;

	while ((option = getopt_long(argc, argv, "", known, NULL)) != -1) {
		if (option == 'r')
			options.ranks = positive(optarg);
		else if (option == 'p')
			options.per_host = positive(optarg);
		else if (option == 'b')
			options.max_bytes = (size_t)positive(optarg);
		else if (option == 'v')
			exit(printf("%d\n", nccl_version()) < 0);
		else if (option == 'u')
			options.stop_file = optarg;
		else if (option == 'a')
			options.awaited_warning = optarg;
		else if (option == 'e' && strchr(optarg, '=') &&
			 options.setting_count < MAX_PER_HOST_SETTINGS)
			options.settings[options.setting_count++] = optarg;
		else
			usage();
	}
	options.steps = argv + optind;
	if (!options.steps[0])
		usage();
	for (char **name = options.steps; *name; name++)
		find_step(*name);
	return options;
}

/* Sets NAME from "NAME=A B ...", going round the values if there are more hosts. */
static void apply_setting(char *setting, int host)
{
	char *name = strsep(&setting, "=");
	int values = 1;

	for (const char *c = setting; *c; c++)
		values += *c == ' ';
	for (int skip = host % values; skip > 0; skip--)
		strsep(&setting, " ");
	setenv(name, strsep(&setting, " "), 1);
}

static int gpu_of(const struct options *options, int index)
{
	const char *first = getenv("RW_FIRST_GPU");

	return (first ? (int)strtol(first, NULL, 10) : 0) + index % options->per_host;
}

static void run_rank(const struct options *options, struct rank_job *job, int index)
{
	struct rank rank = { .job = job, .index = index, .ranks = job->ranks };
	int host = index / options->per_host;
	char host_name[32];

	snprintf(host_name, sizeof(host_name), "host%d", host);
	setenv("NCCL_HOSTID", host_name, 1);
	for (int i = 0; i < options->setting_count; i++)
		apply_setting(options->settings[i], host);

	CHECK(&rank, cudaSetDevice(gpu_of(options, index)));
	CHECK(&rank, cudaStreamCreateWithFlags(&rank.stream, cudaStreamNonBlocking));
	rank_create_comm(&rank);
	for (char **name = options->steps; *name; name++) {
		find_step(*name)->run(&rank);
		printf("rank %d: %s passed on NCCL %d\n", index, *name, nccl_version());
	}
	rank_destroy_comm(&rank);
	CHECK(&rank, cudaStreamDestroy(rank.stream));
}

static struct rank_job *share_job(const struct options *options)
{
	struct rank_job *job =
		mmap(NULL, sizeof(*job), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_t shared;

	if (job == MAP_FAILED) {
		perror("nccl-ranks: mmap");
		exit(1);
	}
	job->ranks = options->ranks;
	job->max_bytes = options->max_bytes;
	job->stop_file = options->stop_file;
	job->awaited_warning = options->awaited_warning;
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&job->barrier, &shared, (unsigned)options->ranks);
	if (options->ranks > 1)
		pthread_barrier_init(&job->survivors, &shared, (unsigned)options->ranks - 1);
	return job;
}

int main(int argc, char **argv)
{
	struct options options = parse_options(argc, argv);
	struct rank_job *job = share_job(&options);
	int status;

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (int index = 0; index < options.ranks; index++) {
		pid_t child = fork();

		if (child < 0) {
			perror("nccl-ranks: fork");
			return 1;
		}
		if (child == 0) {
			prctl(PR_SET_PDEATHSIG, SIGKILL); /* so one failure ends all ranks */
			run_rank(&options, job, index);
			return 0;
		}
	}
	for (pid_t ended; (ended = wait(&status)) > 0;) {
		if (ended == job->victim && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
			puts("the last rank was killed");
			job->victim_gone = true;
			continue;
		}
		if (WIFSIGNALED(status))
			printf("FAILED: a rank ended on %s\n", strsignal(WTERMSIG(status)));
		if (status)
			return 1;
	}
	puts("every element was right");
	return 0;
}
