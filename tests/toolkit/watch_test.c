/* From the bytes of a segment to what top and stats print. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/compiler.h"
#include "base/counters.h"
#include "cli/watch/render.h"

#define PEERS 6
#define RATE UINT64_C(390000000000)

/* As a later release might write it: the peers' records have grown. */
struct image {
	struct rw_counters_header header;
	struct rw_counters_port ports[2];
	struct {
		struct rw_counters_peer known;
		uint64_t added_later;
	} peers[PEERS];
	struct rw_counters_conn conns[PEERS];
};

#define TABLE_OF(image, member)                                                                 \
	((struct rw_counters_table){ offsetof(struct image, member), sizeof((image).member[0]), \
				     RW_ARRAY_SIZE((image).member) })

/* A connection to each peer, with a path on each port. */
static struct image healthy_image(void)
{
	struct image image = {
		.header = { RW_COUNTERS_MAGIC, RW_COUNTERS_VERSION, .pid = 42, .host = "near" },
		.ports = { { "mlx5_0:1", 400000, true, { 0 } },
			   { "mlx5_1:1", 400000, true, { 0 } } },
	};

	image.header.ports = TABLE_OF(image, ports);
	image.header.peers = TABLE_OF(image, peers);
	image.header.conns = TABLE_OF(image, conns);
	for (uint32_t i = 0; i < PEERS; i++) {
		snprintf(image.peers[i].known.name, sizeof(image.peers[i].known.name),
			 "node%u (192.0.2.%u, pid 7)", i, i);
		image.conns[i] = (struct rw_counters_conn){
			.peer = i,
			.condition = RW_CONDITION_WORKING,
			.sending = true,
			.path_count = 2,
			.paths = { { RATE, 0, 0, "mlx5_0:1" }, { RATE, 1, 0, "mlx5_1:1" } },
		};
	}
	return image;
}

struct view {
	struct rw_watched_process process;
	struct rw_snapshot snapshot;
	struct rw_summary summary;
	char *text;
};

static int look(struct view *view, const struct image *image, size_t lines)
{
	size_t size;
	FILE *out;
	int err;

	*view = (struct view){ .snapshot = { .count = 1, .processes = &view->process } };
	err = rw_watched_process_copy(image, sizeof(*image), &view->process);
	if (err)
		return err;
	assert_int_equal(rw_summarise(&view->snapshot, NULL, &view->summary), 0);
	out = open_memstream(&view->text, &size);
	assert_int_equal(rw_render_text(&view->summary, lines, out), 0);
	fclose(out);
	return 0;
}

static void forget(struct view *view)
{
	free(view->text);
	rw_summary_free(&view->summary);
	rw_watched_process_free(&view->process);
}

static void expect_text(const struct image *image, const char *text, bool problem)
{
	struct view view;

	assert_int_equal(look(&view, image, 0), 0);
	if (!strstr(view.text, text))
		fail_msg("no '%s' in:\n%s", text, view.text);
	assert_int_equal(rw_summary_has_problem(&view.summary), problem);
	forget(&view);
}

static void records_that_have_grown_are_still_read(void **state)
{
	struct image image = healthy_image();

	expect_text(&image, "node5 (192.0.2.5, pid 7)", false);
}

static void records_of_the_first_release_are_still_read(void **state)
{
	const size_t header_bytes = 248, port_bytes = 144;
	struct image image = healthy_image(), old;

	image.header.ports = (struct rw_counters_table){ header_bytes, port_bytes, 2 };
	old = image;
	for (size_t i = 0; i < 2; i++)
		memcpy((char *)&old + header_bytes + i * port_bytes, &image.ports[i], port_bytes);
	expect_text(&old, "near  mlx5_1:1   400 Gb/s", false);
	expect_text(&old, "RECEIVED  CONNS", false);
}

static void a_drained_port_says_whether_it_is_still_in_use(void **state)
{
	struct image image = healthy_image();

	image.ports[1].drained = true;
	expect_text(&image, "  DRAINED\n", true);
	image.ports[1].carrying = 1;
	expect_text(&image, "  DRAINED, IN USE\n", true);
	image.ports[1].up = false;
	expect_text(&image, "  DRAINED, DOWN\n", true);
}

static void staging_is_shown_once_there_is_some(void **state)
{
	struct image image = healthy_image();
	struct view view;
	char *metrics;
	size_t size;
	FILE *out = open_memstream(&metrics, &size);

	image.header.staged_bytes = 7000000000;
	image.header.shadow_bytes = 4915200;
	expect_text(&image, "STAGED   SHADOW", false);
	expect_text(&image, "7 GB  4.92 MB", false);
	assert_int_equal(look(&view, &image, 0), 0);
	rw_render_prometheus(&view.summary, false, out);
	fclose(out);
	assert_non_null(strstr(metrics, "TYPE railweave_process_staged_bytes_total counter"));
	assert_non_null(
		strstr(metrics, "_shadow_bytes{host=\"near\",pid=\"42\",segment=\"0\"} 4915200"));
	free(metrics);
	forget(&view);
}

static void another_version_is_refused(void **state)
{
	struct image image = healthy_image();
	struct view view;

	image.header.version++;
	assert_int_equal(look(&view, &image, 0), -EPROTO);
}

static void a_port_that_is_slow_to_everyone_is_the_slow_one(void **state)
{
	struct image image = healthy_image();

	for (int i = 0; i < PEERS; i++)
		image.conns[i].paths[1].flags = RW_PATH_FLAG_SLOW;
	expect_text(&image, "  SLOW\n", true);
}

static void a_port_that_is_slow_to_one_peer_points_at_the_far_end(void **state)
{
	struct image image = healthy_image();

	image.conns[3].paths[1].flags = RW_PATH_FLAG_SLOW;
	expect_text(&image, "slow path to node3 mlx5_1:1", true);
}

static void a_connection_that_keeps_still_says_what_it_waits_for(void **state)
{
	struct image image = healthy_image();

	image.conns[2].still_since = rw_wall_time() - 90 * RW_SEC;
	image.conns[2].waiting[RW_WAIT_OFFER] = 1;
	image.conns[2].waiting[RW_WAIT_ACK] = 2;
	expect_text(&image,
		    "near pid 42 to node2 (192.0.2.2, pid 7): 1 send waits for an offer, 2 sends "
		    "wait for an ACK, still for 9",
		    false);
}

static void a_record_left_half_written_is_shown_all_the_same(void **state)
{
	struct image image = healthy_image();

	image.conns[0].sequence = 1;
	image.conns[0].condition = RW_CONDITION_NO_PATH;
	expect_text(&image, "NO PATH", true);
}

static void a_small_screen_is_not_overrun_and_keeps_the_problem(void **state)
{
	struct image image = healthy_image();

	image.ports[1].up = false;
	image.conns[4].condition = RW_CONDITION_FAILED;
	for (size_t lines = 1; lines < 25; lines++) {
		struct view view;
		size_t printed = 0;

		assert_int_equal(look(&view, &image, lines), 0);
		for (const char *at = view.text; *at; at++)
			printed += *at == '\n';
		assert_in_range(printed, 0, lines);
		assert_true(lines < 3 || strstr(view.text, "DOWN"));
		assert_true(lines < 6 || strstr(view.text, "FAILED"));
		forget(&view);
	}
}

static void rates_come_from_the_difference_between_two_snapshots(void **state)
{
	struct image image = healthy_image();
	struct rw_summary summary;
	struct view before, after;

	image.peers[1].known.totals[RW_TOTAL_SENT_BYTES] = 1000;
	look(&before, &image, 0);
	image.peers[1].known.totals[RW_TOTAL_SENT_BYTES] = 7000;
	look(&after, &image, 0);
	after.process.copied = before.process.copied + 2 * RW_SEC;

	assert_int_equal(rw_summarise(&after.snapshot, &before.snapshot, &summary), 0);
	assert_int_equal(summary.scopes[RW_SCOPE_PROCESS].rows->values[RW_FIELD_SEND_RATE], 3000);
	rw_summary_free(&summary);
	forget(&before);
	forget(&after);
}

static void print_in_every_form(const struct view *view)
{
	json_t *report = rw_render_json(&view->summary, "stats");
	char *metrics;
	size_t size;
	FILE *out = open_memstream(&metrics, &size);

	assert_int_equal(json_array_size(json_object_get(report, "processes")), 1);
	json_decref(report);
	rw_render_prometheus(&view->summary, true, out);
	fclose(out);
	for (char *rest = metrics, *line; (line = strsep(&rest, "\n")) && *line;)
		assert_true(line[0] == '#' || !strncmp(line, "railweave_", strlen("railweave_")));
	free(metrics);
	for (const char *at = view->text; *at; at++)
		assert_true(*at == '\n' || (unsigned char)*at >= ' ');
}

static void damaged_counters_are_refused_or_printed_as_text(void **state)
{
	const char *given = getenv("RW_SEED");
	unsigned seed = given ? (unsigned)strtoul(given, NULL, 0) : 1, refused = 0, printed = 0;

	print_message("RW_SEED=%u\n", seed);
	for (int round = 0; round < 400; round++) {
		struct image image = healthy_image();
		struct view view;

		for (int damage = rand_r(&seed) % 80; damage; damage--)
			((unsigned char *)&image)[(size_t)rand_r(&seed) % sizeof(image)] =
				(unsigned char)rand_r(&seed);
		if (look(&view, &image, 0)) {
			refused++;
			continue;
		}
		print_in_every_form(&view);
		forget(&view);
		printed++;
	}
	assert_true(refused && printed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(records_that_have_grown_are_still_read),
		cmocka_unit_test(records_of_the_first_release_are_still_read),
		cmocka_unit_test(a_drained_port_says_whether_it_is_still_in_use),
		cmocka_unit_test(staging_is_shown_once_there_is_some),
		cmocka_unit_test(another_version_is_refused),
		cmocka_unit_test(a_port_that_is_slow_to_everyone_is_the_slow_one),
		cmocka_unit_test(a_port_that_is_slow_to_one_peer_points_at_the_far_end),
		cmocka_unit_test(a_connection_that_keeps_still_says_what_it_waits_for),
		cmocka_unit_test(a_record_left_half_written_is_shown_all_the_same),
		cmocka_unit_test(a_small_screen_is_not_overrun_and_keeps_the_problem),
		cmocka_unit_test(rates_come_from_the_difference_between_two_snapshots),
		cmocka_unit_test(damaged_counters_are_refused_or_printed_as_text),
	};

	setenv("NO_COLOR", "1", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
