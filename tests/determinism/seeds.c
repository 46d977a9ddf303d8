/*
 * Runs a range of seeds. A child does the work, so that one seed's failure or crash ends only it.
 * The digest that it prints at the end is the same for two builds only if all their runs are.
 *
 *	seeds [-v] [-r] [-t] [-k FAILURES] [-g HOST] PLUGIN LIBIBVERBS FIRST COUNT
 *
 *	-v  prints all that happens
 *	-r  runs each seed twice, and fails unless the two runs are the same
 *	-t  prints how often each state was reached
 *	-k  goes on until that many seeds have failed; the default is 1
 *	-g  runs outages on that kind of GPU host (gpu_hosts.c)
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "determinism/chaos.h"
#include "determinism/observer.h"
#include "determinism/outages.h"

#define CPU_SECONDS_PER_SEED 30

struct progress {
	uint64_t seed;
	uint64_t digest;
	struct tally tally;
};

static const struct gpu_host *gpu_host;

static uint64_t run_seed(uint64_t seed)
{
	return gpu_host ? outages_run(gpu_host, seed) : chaos_run(seed);
}

static _Noreturn void run_seeds(struct progress *progress, uint64_t end, bool twice)
{
	for (; progress->seed < end; progress->seed++) {
		struct itimerval limit = { .it_value.tv_sec = CPU_SECONDS_PER_SEED };
		uint64_t digest;

		setitimer(ITIMER_VIRTUAL, &limit, NULL);
		digest = run_seed(progress->seed);
		if (twice && run_seed(progress->seed) != digest)
			world_fail("the second run differs from the first");
		progress->digest = mix(progress->digest ^ digest);
		tally_add(&progress->tally);
	}
	exit(0);
}

static bool child_passes(struct progress *progress, uint64_t end, bool twice)
{
	pid_t child = fork();
	int status;

	if (!child)
		run_seeds(progress, end, twice);
	if (child < 0 || waitpid(child, &status, 0) != child)
		world_fail("cannot run a child: %m");
	if (WIFSIGNALED(status))
		printf("FAIL seed %" PRIu64 ": %s\n", progress->seed, strsignal(WTERMSIG(status)));
	else if (status && WEXITSTATUS(status) != WORLD_FAILED)
		printf("FAIL seed %" PRIu64 ": see the report above\n", progress->seed);
	fflush(stdout);
	return !status;
}

int main(int argc, char **argv)
{
	struct progress *progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	unsigned long failures = 0, most_failures = 1;
	bool twice = false, report = false, misused = false;
	uint64_t first, end;

	for (int option; (option = getopt(argc, argv, "vrtk:g:")) != -1;) {
		world.verbose |= option == 'v';
		twice |= option == 'r';
		report |= option == 't';
		misused |= option == '?';
		if (option == 'g')
			gpu_host = gpu_host_named(optarg);
		if (option == 'k')
			most_failures = strtoul(optarg, NULL, 0);
	}
	if (misused || argc - optind != 4 || progress == MAP_FAILED) {
		fputs("usage: seeds [-v] [-r] [-t] [-k FAILURES] [-g HOST] PLUGIN LIBIBVERBS FIRST "
		      "COUNT\n",
		      stderr);
		return 2;
	}
	processes_load(argv[optind], argv[optind + 1]);
	progress->seed = first = strtoull(argv[optind + 2], NULL, 0);
	end = first + strtoull(argv[optind + 3], NULL, 0);

	while (failures < most_failures && !child_passes(progress, end, twice)) {
		failures++;
		progress->seed++;
	}
	if (report)
		tally_print(&progress->tally);
	printf("%" PRIu64 " seeds from %" PRIu64 ": %lu failed; digest %016" PRIx64 "\n",
	       progress->seed - first, first, failures, progress->digest);
	return failures != 0;
}
