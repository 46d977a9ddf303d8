/* (F45) A link that loses packets, in the log and in the record. */
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "field/field.h"

/* Longer than a connection's handle has room for. */
#define HOST "gpu-worker-in-the-third-rack-of-hall-b-"
#define FABRIC "fabric 1\nhost " HOST " count=2\nnic mlx5_0 real_rate=400M"

struct loss_case {
	const char *fault;
	bool lacks_counters;
};

/* Each end leaves its record here. */
static char *record_of(int rank)
{
	return (char *)scene_shared() + rank * SHARED_BYTES / 2;
}

static void keep_record(struct end *end)
{
	char path[4096];
	FILE *file;

	snprintf(path, sizeof(path), "%s/railweave-%u/events." HOST "%d.1.jsonl",
		 getenv("NCCL_RAILWEAVE_DIR"), geteuid(), end->rank);
	file = fopen(path, "r");
	if (!file)
		return;
	record_of(end->rank)[fread(record_of(end->rank), 1, SHARED_BYTES / 2 - 1, file)] = '\0';
	fclose(file);
}

static void remove_counters(struct end *end)
{
	glob_t found;

	check(!glob(field_text("%s/hosts/%d/sys/class/infiniband/*/ports/1/*counters/*",
			       getenv("RAILWEAVE_SIM_DIR"), end->rank),
		    0, NULL, &found),
	      "the simulated NIC has no counters");
	for (size_t i = 0; i < found.gl_pathc; i++)
		unlink(found.gl_pathv[i]);
	globfree(&found);
}

static bool has_warned(void *unused)
{
	return logs_find(0, NCCL_LOG_WARN, "keeps stalling");
}

static void lose_packets(struct end *end)
{
	const struct loss_case *test = end->arg;
	struct stream *stream;
	struct side side;

	if (test->lacks_counters)
		remove_counters(end);
	side = side_open(end, 0);
	stream = stream_new(&side, &(struct traffic){ .slot = 128 * RW_KIB });
	check_ok(stream_run_for(stream, 200 * RW_MSEC));
	if (!end->rank)
		give_fault(end, "%s", test->fault);
	check_ok(stream_run_until(stream, has_warned, NULL));
	guarded_while(!strstr(record_of(end->rank), "\"lossy\"")) {
		usleep(10000);
		keep_record(end);
	}
	barrier(end);
	check(sim_count(end, "*").packets_dropped, "no packet was lost");
	stream_free(stream);
	side_close(&side);
}

static void play(const char *options, const struct loss_case *test)
{
	scene_run(&(struct scene){
		.fabric = field_text(FABRIC " %s\n", options), .body = lose_packets, .arg = test });
	expect_warnings(ANY_END, "keeps stalling", 1);
}

static bool has_lossy_line(int rank, const char *const *parts)
{
	const char *line = strstr(record_of(rank), "\"event\":\"lossy\"");

	for (; *parts; parts++)
		if (!memmem(line, strcspn(line, "\n"), *parts, strlen(*parts)))
			return false;
	return true;
}

#define expect_lossy_line(rank, ...)                                              \
	do {                                                                      \
		if (!has_lossy_line(rank, (const char *[]){ __VA_ARGS__, NULL })) \
			fail_msg("a part is missing from: %s", record_of(rank));  \
	} while (0)

static void f45_the_warning_gives_the_counters_and_what_to_check(void **state)
{
	play("", &(struct loss_case){ .fault = "drop " HOST "1:mlx5_0 percent=3" });
	expect_warnings(0, "keeps stalling|packet_seq_err +|PFC|NCCL_IB_TC is not set", 1);
	expect_lossy_line(0, "\"blame\":null", "\"peer_host\":\"" HOST "1\"",
			  "\"packet_seq_err\":");
	expect_lossy_line(1, "\"blame\":null", "\"peer_host\":\"" HOST "0\"",
			  "\"out_of_sequence\":");
}

static void f45_a_nic_without_counters_gets_no_complaint(void **state)
{
	play("profile=connectx-ib", &(struct loss_case){ "drop " HOST "1:mlx5_0 percent=3", true });
	expect_lines(ANY_END, ANY_LEVEL, "count", 0, 0);
	expect_warnings(0, "PFC", 0);
	expect_lossy_line(0, "\"counters\":{}");
}

int field_loss_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(f45_the_warning_gives_the_counters_and_what_to_check),
		cmocka_unit_test(f45_a_nic_without_counters_gets_no_complaint),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
