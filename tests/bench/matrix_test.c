/* What the all-pairs mode makes of a matrix. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "cli/bench/matrix.h"
#include "cli/bench/pattern.h"

#define MAX_PORTS 64
#define NOISE 0.15F

static struct rw_matrix_port ports[MAX_PORTS];
static float rates[MAX_PORTS * MAX_PORTS];
static struct rw_matrix matrix = { .ports = ports, .rates = rates };
static char findings[4096];
static uint64_t random_state;

static int pick(int below)
{
	return (int)(rw_pattern_mix(random_state++) % (uint64_t)below);
}

/* Hosts h0... with ports p0..., but for port number `absent` among all. */
static void build(int hosts, int each, int absent)
{
	matrix.count = 0;
	for (int number = 0, index = 0; number < hosts * each; number++) {
		struct rw_matrix_port *port = &ports[matrix.count];

		index = number % each ? index : 0;
		if (number == absent)
			continue;
		*port = (struct rw_matrix_port){ .host_index = number / each, .index = index++ };
		snprintf(port->host, sizeof(port->host), "h%d", number / each);
		snprintf(port->name, sizeof(port->name), "p%d", number % each);
		matrix.count++;
	}
	for (int pair = 0; pair < matrix.count * matrix.count; pair++) {
		const bool one_host = ports[pair / matrix.count].host_index ==
				      ports[pair % matrix.count].host_index;

		rates[pair] = one_host ? RW_NOT_TESTED : 400 * (1 - NOISE * (float)pick(100) / 100);
	}
}

static void limit_pair(int from, int to, float most)
{
	if (*rw_matrix_rate(&matrix, from, to) > most)
		*rw_matrix_rate(&matrix, from, to) = most;
}

static void limit_port(int port, float most)
{
	for (int other = 0; other < matrix.count; other++) {
		limit_pair(port, other, most);
		limit_pair(other, port, most);
	}
}

static void isolate_rails(void)
{
	for (int pair = 0; pair < matrix.count * matrix.count; pair++) {
		if (strcmp(ports[pair / matrix.count].name, ports[pair % matrix.count].name) != 0)
			limit_pair(pair / matrix.count, pair % matrix.count, RW_UNREACHABLE);
	}
}

static void note(const struct rw_outlier *outlier, void *argument)
{
	FILE *out = argument;

	fprintf(out, "%s%s", outlier->problem ? "" : "note ", outlier->kind);
	if (outlier->port)
		fprintf(out, " %s:%s", outlier->host, outlier->port);
	if (outlier->peer != RW_NO_PORT)
		fprintf(out, ">%s:%s", ports[outlier->peer].host, ports[outlier->peer].name);
	fputc(';', out);
}

static const char *judge(void)
{
	FILE *out = fmemopen(findings, sizeof(findings), "w");

	*findings = '\0';
	assert_int_equal(rw_matrix_set_typical(&matrix), 0);
	assert_int_equal(rw_matrix_find_outliers(&matrix, note, out), 0);
	fclose(out);
	return findings;
}

static void slow_and_dead_ports_are_named_and_nothing_else(void **state)
{
	for (uint64_t seed = 0; seed < 500; seed++) {
		int slow, dead;
		char expected[400];

		random_state = seed << 32;
		build(4 + pick(5), 2 + pick(7), RW_NO_PORT);
		if (*judge())
			fail_msg("seed %lu, healthy: %s", seed, findings);

		slow = pick(matrix.count - 1);
		dead = slow + 1 + pick(matrix.count - 1 - slow);
		limit_port(slow, (float)(1 + pick(200)));
		limit_port(dead, RW_UNREACHABLE);
		snprintf(expected, sizeof(expected), "slow-port %s:%s;dead-port %s:%s;",
			 ports[slow].host, ports[slow].name, ports[dead].host, ports[dead].name);
		if (strcmp(judge(), expected) != 0)
			fail_msg("seed %lu: %s, not %s", seed, findings, expected);
	}
}

static void slow_port_shows_between_two_hosts(void **state)
{
	build(2, 2, RW_NO_PORT);
	limit_port(3, 100);
	assert_string_equal(judge(), "slow-port h1:p1;");
}

static void port_that_only_receives_slowly_is_named(void **state)
{
	build(3, 2, RW_NO_PORT);
	for (int from = 0; from < matrix.count; from++)
		limit_pair(from, 2, 50);
	assert_string_equal(judge(), "slow-port h1:p0;");
}

static void trouble_between_two_good_ports_is_a_pair(void **state)
{
	build(3, 2, RW_NO_PORT);
	limit_pair(0, 3, RW_UNREACHABLE);
	limit_pair(3, 0, RW_UNREACHABLE);
	limit_pair(4, 1, 100);
	assert_string_equal(judge(), "unreachable-pair h0:p0>h1:p1;slow-pair h2:p0>h0:p1;");
}

static void isolated_rails_are_a_note_and_hide_no_fault(void **state)
{
	build(4, 3, 3);
	isolate_rails();
	limit_port(7, RW_UNREACHABLE);
	assert_string_equal(judge(), "missing-port h1:p0;dead-port h2:p2;note isolated-rails;");
}

/* F9: each host's first port is cabled to the next host's second. */
static void switchless_triangle_is_a_note(void **state)
{
	build(3, 2, RW_NO_PORT);
	for (int port = 0; port < matrix.count; port++)
		limit_port(port, RW_UNREACHABLE);
	for (int port = 0; port < matrix.count; port++)
		*rw_matrix_rate(&matrix, port, (port + 3) % matrix.count) = 400;
	assert_string_equal(judge(), "note switchless;");
}

static void host_with_a_port_to_spare_is_no_outlier(void **state)
{
	build(4, 2, RW_NO_PORT);
	ports[6].host_index = 2;
	ports[6].index = 2;
	matrix.count = 7;
	for (int pair = 0; pair < matrix.count * matrix.count; pair++)
		rates[pair] = 400;
	assert_string_equal(judge(), "");
}

static void fabric_where_nothing_connects_gets_one_line(void **state)
{
	build(4, 2, RW_NO_PORT);
	for (int port = 0; port < matrix.count; port++)
		limit_port(port, RW_UNREACHABLE);
	assert_string_equal(judge(), "no-connection;");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(slow_and_dead_ports_are_named_and_nothing_else),
		cmocka_unit_test(slow_port_shows_between_two_hosts),
		cmocka_unit_test(port_that_only_receives_slowly_is_named),
		cmocka_unit_test(trouble_between_two_good_ports_is_a_pair),
		cmocka_unit_test(isolated_rails_are_a_note_and_hide_no_fault),
		cmocka_unit_test(switchless_triangle_is_a_note),
		cmocka_unit_test(host_with_a_port_to_spare_is_no_outlier),
		cmocka_unit_test(fabric_where_nothing_connects_gets_one_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
