/* Which ports are blamed, in made-up jobs whose bad ports are known. RW_SEED=N runs one seed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"
#include "cli/events/ranking.h"

#include <cmocka.h>

#define EPOCH 1.8e9
#define SEEDS 400
#define MOST_HOSTS 40
#define RAILS 3

static struct rw_faults faults;
static char verdict[4096];

/* An end is a host and a port with a dot between, or a host for its port 0. */
static void add(const char *from, const char *to, const char *word, const char *blame, double time)
{
	const char *dot = strchr(from, '.'), *far_dot = strchr(to, '.');
	struct rw_event event;
	char line[256];

	snprintf(line, sizeof(line),
		 "{\"version\":1,\"time\":%f,\"event\":\"%s\",\"blame\":%s,\"host\":\"%.*s\","
		 "\"port\":\"%s\",\"peer_host\":\"%.*s\",\"peer_port\":\"%s\"}",
		 EPOCH + time, word, blame ? blame : "null", (int)strcspn(from, "."), from,
		 dot ? dot + 1 : "0", (int)strcspn(to, "."), to, far_dot ? far_dot + 1 : "0");
	assert_int_equal(rw_event_parse(line, &event), 0);
	assert_int_equal(rw_faults_add(&faults, &event), 0);
	rw_event_free(&event);
}

/* Such as "a-b b-c". */
static void add_links(const char *links, const char *word, double time)
{
	char from[16], to[16];

	for (int used; sscanf(links, " %15[^-]-%15s%n", from, to, &used) == 2; links += used)
		add(from, to, word, NULL, time);
}

/* The guilty in order, and then each group in brackets. It forgets the faults. */
static const char *judge(void)
{
	FILE *out = fmemopen(verdict, sizeof(verdict), "w");
	struct rw_ranking ranking;
	size_t left = 0;

	*verdict = '\0';
	assert_int_equal(rw_rank(&faults, &ranking), 0);
	for (size_t i = 0; i < ranking.count; i++) {
		const struct rw_fault_port *port = ranking.ports[i].port;
		const bool opens = i >= ranking.guilty && !left;

		left = opens ? ranking.ports[i].group_size : left;
		fprintf(out, "%s%s%s", i ? " " : "", opens ? "[" : "", port->host);
		if (strcmp(port->name, "0") != 0)
			fprintf(out, ".%s", port->name);
		if (left && !--left)
			fputc(']', out);
	}
	fclose(out);
	rw_ranking_free(&ranking);
	rw_faults_free(&faults);
	faults = (struct rw_faults){ 0 };
	return verdict;
}

static void links_that_blame_no_end_are_judged_by_their_shape(void **state)
{
	static const char *const cases[][3] = {
		{ "nothing", "", "" },
		{ "a lone pair", "a-b b-a", "[a b]" },
		{ "a ring", "a-b b-c", "b" },
		{ "a sound port between two", "a-b b-c c-d d-e", "b d" },
		{ "two neighbours", "a-b b-c c-d", "b c" },
		{ "every second port", "a-b b-c c-d d-e e-f f-g", "b d f" },
		{ "a bad link between the neighbours of two", "a-b b-c c-d d-e e-f", "b e [c d]" },
		{ "a sound port among three", "h-a h-b h-c a-x b-y c-z", "a b c" },
		{ "more peers come first", "a-b b-c x-d x-e x-f", "x b" },
		{ "a peer's other stall", "x-a x-b x-c x-d a-z", "x [a z]" },
		{ "a ring that is all bad", "a-b b-c c-d d-a", "[a b c d]" },
		{ "a whole host", "a-x b-x a.1-x.1 b.1-x.1 a-x.1", "x x.1" },
		{ "a switch", "x-a x-b x-c x-d y-a y-b y-c y-d", "x y" },
		{ "a fabric cut in halves", "x-a x-b y-a y-b", "[a b x y]" },
		{ "spares that were tried", "a-x a.1-x b-x b.2-x", "x" },
		{ "two hosts alone", "a-x a.1-x", "[x a a.1]" },
		{ "a port and itself", "a-a", "a" },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(cases); i++) {
		add_links(cases[i][1], "lossy", 0);
		if (strcmp(judge(), cases[i][2]) != 0)
			fail_msg("%s: '%s', not '%s'", cases[i][0], verdict, cases[i][2]);
	}
}

static void a_blamed_port_explains_only_its_kind_of_fault_at_its_time(void **state)
{
	add("a", "", "outage", "\"local\"", 10);
	add_links("a-b b-c", "outage", 0);
	assert_string_equal(judge(), "a [b c]");

	add("a", "", "outage", "\"local\"", 0);
	add_links("a-b b-c", "outage", 10);
	assert_string_equal(judge(), "a [b c]");

	add("a", "", "outage", "\"local\"", 0);
	add_links("a-b b-c", "lossy", 0);
	assert_string_equal(judge(), "b a");

	add("a", "", "outage", "\"local\"", 0);
	add("a", "", "outage", "\"local\"", 7200);
	add_links("a-b b-c", "outage", 3600);
	assert_string_equal(judge(), "b a");
}

static void the_sound_port_between_two_blamed_ones_is_not_blamed(void **state)
{
	add("b", "a", "outage", "\"peer\"", 0);
	add("b", "c", "outage", "\"peer\"", 0);
	add_links("a-b b-c", "lossy", 0);
	assert_string_equal(judge(), "a c");
}

static void repeat_links(const char *links, const char *word, unsigned times, double from)
{
	for (unsigned i = 0; i < times; i++)
		add_links(links, word, from + 300 * i);
}

static void stray_faults_do_not_move_the_blame_to_the_neighbours(void **state)
{
	static const struct {
		const char *why, *word, *stray_word;
		unsigned times;
		double stray_time;
	} cases[] = {
		{ "of another kind", "lossy", "outage", 1, 0 },
		{ "of another kind than slow", "slow", "outage", 1, 0 },
		{ "far fewer", "outage", "outage", 20, 0 },
		{ "hours earlier", "outage", "outage", 1, -20000 },
		{ "all of that", "lossy", "outage", 20, -20000 },
	};

	for (size_t i = 0; i < 2 * RW_ARRAY_SIZE(cases); i++) {
		repeat_links("b-c c-d", cases[i / 2].word, cases[i / 2].times, 0);
		add_links("b-c", "outage", 0);
		add_links(i % 2 ? "a-b d-e" : "a-b", cases[i / 2].stray_word,
			  cases[i / 2].stray_time);
		if (strcmp(judge(), i % 2 ? "c [a b] [d e]" : "c [a b]") != 0)
			fail_msg("%s: '%s'", cases[i / 2].why, verdict);
	}
}

static void a_port_that_is_less_bad_than_the_next_is_still_named(void **state)
{
	repeat_links("a-b b-c", "lossy", 20, 0);
	add_links("c-d d-e", "lossy", 0);
	assert_string_equal(judge(), "b d");

	add_links("a-b", "lossy", 0);
	add_links("b-c", "outage", 0);
	assert_string_equal(judge(), "b");
}

static void uneven_links_of_bad_ports_do_not_accuse_the_port_between(void **state)
{
	static const struct {
		unsigned faults[6]; /* on each link of a chain. b, d and, if it is there, f are bad
				     */
		const char *verdict;
	} cases[] = {
		{ { 10, 10, 10, 10 }, "b d" },       { { 16, 2, 2, 16 }, "[b d c a e]" },
		{ { 8, 1, 3, 3 }, "d [b a c]" },     { { 20, 2, 1 }, "[b c a d]" },
		{ { 20, 20, 2, 2, 2, 2 }, "b d f" },
	};

	for (size_t i = 0; i < 2 * RW_ARRAY_SIZE(cases); i++) {
		for (unsigned link = 0; link < RW_ARRAY_SIZE(cases->faults); link++) {
			const char ends[] = { (char)('a' + link), '-', (char)('b' + link), '\0' };

			repeat_links(ends, i % 2 ? "lossy" : "outage", cases[i / 2].faults[link],
				     0);
		}
		if (strcmp(judge(), cases[i / 2].verdict) != 0)
			fail_msg("case %zu: '%s', not '%s'", i / 2, verdict, cases[i / 2].verdict);
	}
}

static void one_heavy_link_does_not_hide_many_light_ones(void **state)
{
	repeat_links("x-y", "lossy", 12, 0);
	add_links("x-a x-b x-c x-d y-a y-b y-c y-d", "lossy", 0);
	assert_string_equal(judge(), "x y");
}

static void faults_of_different_jobs_add_up_unless_they_are_single_stalls(void **state)
{
	add_links("a-b", "lossy", 0);
	add_links("b-c", "lossy", 20000);
	assert_string_equal(judge(), "b");

	repeat_links("a-b", "outage", 2, 0);
	repeat_links("b-c", "outage", 2, 20000);
	assert_string_equal(judge(), "b");

	add_links("a-b", "outage", 0);
	add_links("b-c", "outage", 20000);
	assert_string_equal(judge(), "[b a c]");

	add_links("a-b b-c c-d d-e", "lossy", 0);
	add_links("b-c", "lossy", 20000);
	add_links("c-d", "lossy", 40000);
	assert_string_equal(judge(), "b d");
}

static void an_old_fault_of_its_peers_does_not_hide_a_port(void **state)
{
	add("a", "", "outage", "\"local\"", -36000);
	add("c", "", "outage", "\"local\"", -36000);
	repeat_links("a-b b-c", "lossy", 10, 0);
	assert_string_equal(judge(), "b a c");

	add_links("v-a w-a x-c y-c", "lossy", -36000);
	repeat_links("a-b b-c", "lossy", 10, 0);
	assert_string_equal(judge(), "b a c");

	add("a", "", "outage", "\"local\"", -36000);
	add_links("a-b", "lossy", 0);
	assert_string_equal(judge(), "a [a b]");
}

static void what_is_not_the_fabrics_fault_blames_nobody(void **state)
{
	add("a", "b", "error", "\"neither\"", 0);
	add("c", "b", "error", "\"neither\"", 0);
	add("a", "", "drain", "\"local\"", 0);
	add("a", "b", "new_word", NULL, 0);
	add("a", "b", "outage", "\"new_word\"", 0);
	add("a", "", "lossy", NULL, 0);
	assert_string_equal(judge(), "");
}

enum defect {
	SOUND,
	LOSSY,
	FLAPS,
	WAS_DOWN, /* long before the job */
};

struct job {
	unsigned short random[3];
	unsigned hosts;
	bool all_to_all;
	enum defect defects[MOST_HOSTS][RAILS];
};

static unsigned below(struct job *job, unsigned limit)
{
	return (unsigned)nrand48(job->random) % limit;
}

/* Either end may fail to write it, and a peer's spare may meet the bad port too. */
static void add_trouble(struct job *job, unsigned host, unsigned rail, unsigned peer)
{
	const bool flaps = job->defects[host][rail] == FLAPS;
	const unsigned writers = 1 + below(job, 3);
	const char *word = flaps || below(job, 2) ? "outage" : "slow";
	const double time = below(job, 200);
	char bad[16], far[16];

	snprintf(bad, sizeof(bad), "%u.%u", host, rail + 1);
	snprintf(far, sizeof(far), "%u.%u", peer, rail + 1);
	if (writers & 1)
		add(bad, far, flaps ? word : "lossy", flaps ? "\"local\"" : NULL, time);
	if (writers & 2)
		add(far, bad, flaps ? word : "lossy", flaps ? "\"peer\"" : NULL, time);
	if (!below(job, 2))
		add(far, bad, word, NULL, time);
	snprintf(far, sizeof(far), "%u.%u", peer, RAILS + 1);
	if (!below(job, 4))
		add(far, bad, word, NULL, time);
}

/* In a ring, a lossy port needs a neighbour's word, so the bad ports of a rail are kept apart. */
static unsigned make_job(struct job *job)
{
	unsigned count = 0;

	job->hosts = 12 + below(job, MOST_HOSTS - 11);
	job->all_to_all = below(job, 2);
	for (unsigned rail = 0; rail < RAILS; rail++) {
		unsigned host = below(job, job->hosts);

		for (unsigned left = below(job, 3); left; left--, count++) {
			job->defects[host][rail] = below(job, 2) ? LOSSY : FLAPS;
			host = (host + 1 + below(job, 4)) % job->hosts;
		}
	}
	for (unsigned host = 0; host < job->hosts; host++) {
		for (unsigned i = 0; i < RAILS * job->hosts; i++) {
			const unsigned rail = i % RAILS, step = i / RAILS;

			if (job->defects[host][rail] && step &&
			    (job->all_to_all || step == 1 || step == job->hosts - 1))
				add_trouble(job, host, rail, (host + step) % job->hosts);
		}
	}
	return count;
}

/*
 * Hours before, ports went down and pairs stalled, each alone. Pairs also stall during the job, but
 * no port with two peers, which would be evidence. Returns how many more ports are to blame.
 */
static unsigned add_noise(struct job *job)
{
	unsigned count = 0;
	double past = 0;

	for (unsigned i = 0; i < RAILS * job->hosts; i++) {
		const unsigned host = i / RAILS, rail = i % RAILS, next = (host + 1) % job->hosts;
		enum defect *defect = &job->defects[host][rail];
		char port[16], far[16];

		snprintf(port, sizeof(port), "%u.%u", host, rail + 1);
		snprintf(far, sizeof(far), "%u.%u", next, rail + 1);
		if (!below(job, 3))
			add(port, far, "outage", NULL, past -= 7200);
		if (host % 2 && next && !below(job, 3))
			add(port, far, "outage", NULL, below(job, 200));
		if (!below(job, 4)) {
			add(port, "", "outage", "\"local\"", past -= 7200);
			count += !*defect;
			*defect = *defect ? *defect : WAS_DOWN;
		}
	}
	return count;
}

static void check_seed(unsigned seed, bool is_noisy)
{
	struct job job = { .random = { (unsigned short)seed, (unsigned short)(seed >> 16), 13 } };
	unsigned bad_ports = make_job(&job), named = 0;
	char *rest;

	if (is_noisy)
		bad_ports += add_noise(&job);
	for (size_t i = faults.count; i > 1; i--) {
		struct rw_fault *other = &faults.list[below(&job, i)], last = faults.list[i - 1];

		faults.list[i - 1] = *other;
		*other = last;
	}
	for (const char *at = judge(); *at && !(is_noisy && at[*at == ' '] == '[');
	     at = rest, named++) {
		const unsigned long host = strtoul(at, &rest, 10);
		const unsigned long rail = rest == at ? RAILS : strtoul(rest + 1, &rest, 10) - 1;

		if (rail >= RAILS || !job.defects[host][rail])
			fail_msg("RW_SEED=%u: a sound port is in '%s'", seed, verdict);
	}
	if (named != bad_ports)
		fail_msg("RW_SEED=%u: %u ports are bad, not '%s'", seed, bad_ports, verdict);
}

static void exactly_the_bad_ports_of_a_job_are_named(void **state)
{
	const char *only = getenv("RW_SEED");

	for (unsigned seed = 0; seed < (only ? 1 : SEEDS); seed++) {
		check_seed(only ? strtoul(only, NULL, 10) : seed, false);
		check_seed(only ? strtoul(only, NULL, 10) : seed, true);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(links_that_blame_no_end_are_judged_by_their_shape),
		cmocka_unit_test(a_blamed_port_explains_only_its_kind_of_fault_at_its_time),
		cmocka_unit_test(the_sound_port_between_two_blamed_ones_is_not_blamed),
		cmocka_unit_test(stray_faults_do_not_move_the_blame_to_the_neighbours),
		cmocka_unit_test(a_port_that_is_less_bad_than_the_next_is_still_named),
		cmocka_unit_test(uneven_links_of_bad_ports_do_not_accuse_the_port_between),
		cmocka_unit_test(one_heavy_link_does_not_hide_many_light_ones),
		cmocka_unit_test(faults_of_different_jobs_add_up_unless_they_are_single_stalls),
		cmocka_unit_test(an_old_fault_of_its_peers_does_not_hide_a_port),
		cmocka_unit_test(what_is_not_the_fabrics_fault_blames_nobody),
		cmocka_unit_test(exactly_the_bad_ports_of_a_job_are_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
