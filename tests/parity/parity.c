#include "parity/parity.h"

#include <stdatomic.h>
#include <stdio.h>

#define FIRST_SCALE 8.0
#define LEAST_SCALE 0.25
#define MAX_ROUNDS 20

const char *victim_port(const struct end *end, int nic)
{
	static const char *const ports[2][3] = { { "a:mlx5_0", "a:mlx5_1", "a:mlx5_2" },
						 { "b:mlx5_0", "b:mlx5_1", "b:mlx5_2" } };

	return ports[case_of(end)->number][nic];
}

bool port_is_down(struct end *end, const char *port)
{
	return end->sim->port_state(port) == IBV_PORT_DOWN;
}

void print_outcome(const char *format, ...)
{
	char text[256];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	printf("outcome: %s\n", text);
}

struct performance {
	struct feed *feed;
	void (*script)(struct end *end);
	atomic_bool over;
	uint64_t steps, moved_at, longest_pause;
	uint64_t last_step; /* 0 while the script runs */
};

static void *perform(void *arg)
{
	struct performance *performance = arg;

	performance->script(performance->feed->end);
	performance->over = true;
	return NULL;
}

/* A window later, so that a pause which outlasts the script is measured whole. */
static bool is_over(void *arg)
{
	struct performance *performance = arg;
	const struct driver *driver = &performance->feed->stream->driver;

	if (driver->done.steps != performance->steps) {
		const uint64_t now = test_now();

		performance->longest_pause =
			RW_MAX(performance->longest_pause, now - performance->moved_at);
		performance->steps = driver->done.steps;
		performance->moved_at = now;
	}
	if (performance->over && !performance->last_step)
		performance->last_step = driver->posted.steps + 2 * (uint64_t)driver->traffic.depth;
	return performance->last_step && driver->done.steps >= performance->last_step;
}

uint64_t feed_during(struct feed *feed, void (*script)(struct end *end))
{
	struct performance performance = { feed, script, .moved_at = test_now() };
	pthread_t thread;

	if (!feed->side.sends) {
		check_ok(stream_run_until(feed->stream, NULL, NULL));
		hear(feed->end, 0, &performance.longest_pause, sizeof(uint64_t));
		return performance.longest_pause;
	}
	thread = test_thread(perform, &performance);
	check_ok(stream_run_until(feed->stream, is_over, &performance));
	pthread_join(thread, NULL);
	tell(feed->end, 1, &performance.longest_pause, sizeof(uint64_t));
	return performance.longest_pause;
}

void feed_poll_for(struct feed *feed, uint64_t nanoseconds)
{
	const uint64_t later = test_now() + nanoseconds;
	bool progress;

	guarded_while(test_now() < later)
		check_ok(stream_poll(feed->stream, &progress));
}

void begin_round(struct end *end, int round, const char *goal)
{
	char fault[32];

	check(round < MAX_ROUNDS, "%d rounds went by without %s", round, goal);
	snprintf(fault, sizeof(fault), "clock %g", RW_MAX(FIRST_SCALE / (1 << round), LEAST_SCALE));
	fault_together(end, fault);
}
