/*
 * The direct backend does what libmlx5 does. Each seed is played in two processes, one on either,
 * and their transcripts must be equal. Two fresh processes get the same QP numbers, keys and
 * addresses, so nothing needs a mask.
 *
 *   twin               seeds 1 to RW_TWIN_SEEDS, by default 8, which must reach every situation
 *   twin --seed SEED   that one alone
 *   twin --show SEED   prints its transcript on libmlx5
 *   twin --long SEED   goes on past the wrap of a CQ's 24-bit counter
 */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "connectx/connectx.h"
#include "connectx/twin/scenario.h"

#define DEFAULT_SEEDS 8
#define CONTEXT_LINES 16
#define PAST_24_BITS ((1U << 24) + 1000)

struct player {
	pid_t pid;
	FILE *transcript;
	struct coverage *coverage;
};

struct line {
	char *text;
	size_t room;
};

/* The emulated NIC aborts at what it cannot execute, and the last lines say what that was. */
static void flush_transcript(int number)
{
	fflush(stdout); // NOLINT(bugprone-signal-handler): abort() is never called inside stdio
}

static struct player start(unsigned seed, enum rw_way way, uint32_t completions)
{
	struct player player = { .coverage =
					 mmap(NULL, sizeof(struct coverage), PROT_READ | PROT_WRITE,
					      MAP_SHARED | MAP_ANONYMOUS, -1, 0) };
	int channel[2];

	fflush(stdout);
	if (player.coverage == MAP_FAILED || pipe(channel) || (player.pid = fork()) < 0)
		err(1, "cannot start a process");
	if (!player.pid) {
		close(channel[0]);
		if (!freopen("/dev/null", "w", stdout) || dup2(channel[1], fileno(stdout)) < 0)
			err(1, "cannot redirect stdout");
		signal(SIGABRT, flush_transcript);
		scenario_play(seed, way, completions, player.coverage);
		_exit(fflush(stdout) != 0);
	}
	close(channel[1]);
	player.transcript = fdopen(channel[0], "r");
	if (!player.transcript)
		err(1, "fdopen");
	return player;
}

/* Returns whether it ended well. */
static bool finish(struct player *player, bool early, struct coverage *sum)
{
	int status;

	if (early)
		kill(player->pid, SIGKILL);
	if (waitpid(player->pid, &status, 0) < 0)
		err(1, "waitpid");
	if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL)
		printf("A process died: %s\n", strsignal(WTERMSIG(status)));
	if (sum)
		coverage_add(sum, player->coverage);
	munmap(player->coverage, sizeof(*player->coverage));
	fclose(player->transcript);
	return status == 0;
}

static const char *next_line(struct player *player, struct line *line)
{
	return getline(&line->text, &line->room, player->transcript) < 0 ? NULL : line->text;
}

/* Prints the first difference, after the lines that led to it. */
static bool transcripts_agree(struct player *reference, struct player *direct)
{
	static struct line recent[CONTEXT_LINES], other;

	for (unsigned long number = 0;; number++) {
		const char *wanted = next_line(reference, &recent[number % CONTEXT_LINES]);
		const char *got = next_line(direct, &other);

		if (!wanted && !got)
			return true;
		if (wanted && got && !strcmp(wanted, got))
			continue;
		printf("The transcripts differ at line %lu:\n", number + 1);
		for (unsigned long i = number - RW_MIN(number, CONTEXT_LINES - 1); i < number; i++)
			printf("         %s", recent[i % CONTEXT_LINES].text);
		printf("libmlx5: %s", wanted ? wanted : "(has ended)\n");
		printf("direct:  %s", got ? got : "(has ended)\n");
		return false;
	}
}

static bool seed_passes(unsigned seed, uint32_t completions, struct coverage *sum)
{
	struct player reference = start(seed, scenario_reference(seed), completions);
	struct player direct = start(seed, RW_WAY_DIRECT, completions);
	bool agree = transcripts_agree(&reference, &direct);
	bool reference_ended_well = finish(&reference, !agree, NULL);

	if (finish(&direct, !agree, sum) && reference_ended_well && agree)
		return true;
	printf("FAIL: seed %u, against %s. Repeat it with: twin --%s %u\n", seed,
	       scenario_reference(seed) == RW_WAY_PLAIN ? "ibv_post_send" : "ibv_wr_start",
	       completions ? "long" : "seed", seed);
	return false;
}

static int run_seeds(unsigned first, unsigned count, uint32_t completions)
{
	struct coverage sum = { 0 };

	for (unsigned seed = first; seed < first + count; seed++)
		if (!seed_passes(seed, completions, &sum))
			return 1;
	if (count >= DEFAULT_SEEDS && coverage_gaps(&sum))
		return 1;
	printf("PASS: equal in %u seeds, with %lu calls (%lu traced) and %lu completions\n", count,
	       sum.calls, sum.traced_calls, sum.completions);
	return 0;
}

static unsigned number_in(const char *text)
{
	char *rest;
	unsigned long number = strtoul(text, &rest, 10);

	if (*rest || !number || number > INT32_MAX)
		errx(2, "'%s' is not a number from 1 to %d", text, INT32_MAX);
	return (unsigned)number;
}

int main(int argc, char **argv)
{
	const char *seeds = getenv("RW_TWIN_SEEDS"), *mode = argc == 3 ? argv[1] : "";

	if (!connectx_find())
		errx(2, "run this under tests/connectx/run");
	if (argc == 1)
		return run_seeds(1, seeds ? number_in(seeds) : DEFAULT_SEEDS, 0);
	if (!strcmp(mode, "--seed"))
		return run_seeds(number_in(argv[2]), 1, 0);
	if (!strcmp(mode, "--long"))
		return run_seeds(number_in(argv[2]), 1, PAST_24_BITS);
	if (strcmp(mode, "--show") != 0)
		errx(2, "usage: twin [--seed SEED | --show SEED | --long SEED]");
	scenario_play(number_in(argv[2]), scenario_reference(number_in(argv[2])), 0,
		      &(struct coverage){ 0 });
	return 0;
}
