/* Peers that no pair of ports has ever reached. */
#include "field/field.h"

#define FAST "fabric 1\nclock real scale=20\n"

#define TWO_ADDRESSES "host a\nnic mlx5_0\ngid 2 203.0.113.9 v2\ngid 4 192.0.2.1 v2\n"
#define ONE_ADDRESS "host b\nnic mlx5_0 ip=192.0.2.2/24\n"

/* F47: NCCL_IB_GID_INDEX pins a port to the address that does not route. */
static void f47_the_entry_in_the_peers_subnet_is_named(void **state)
{
	static const char *const settings[][2] = {
		{ "NCCL_IB_GID_INDEX=2", "NCCL_IB_GID_INDEX rules it out" },
		{ "NCCL_IB_ADDR_RANGE=203.0.113.0/24", "NCCL_IB_ADDR_RANGE rules it out" },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(settings); i++) {
		for (int pinned = 0; pinned < 2; pinned++) {
			struct field_case field = { .fabric =
							    pinned ? FAST ONE_ADDRESS TWO_ADDRESSES
								   : FAST TWO_ADDRESSES ONE_ADDRESS,
						    .env = "NCCL_RAILWEAVE_GRACE_SECONDS=20" };
			const char *way_out =
				field_text("On a, GID index 4|192.0.2.1/|%s", settings[i][1]);

			field.end_env[pinned] = settings[i][0];
			field_fails(&field);
			expect_warnings(0, field_text("no pair|203.0.113.9|192.0.2.2|%s", way_out),
					1);
			expect_lines(pinned, NCCL_LOG_WARN, way_out, 1, 2);
		}
	}
}

/* The first two hosts lie opposite each other. */
#define RING                                                         \
	"host a\nnic p0 ip=198.18.1.1/24\nnic p1 ip=198.18.4.2/24\n" \
	"host c\nnic p0 ip=198.18.3.1/24\nnic p1 ip=198.18.2.2/24\n" \
	"host b\nnic p0 ip=198.18.2.1/24\nnic p1 ip=198.18.1.2/24\n" \
	"host d\nnic p0 ip=198.18.4.1/24\nnic p1 ip=198.18.3.2/24\n" \
	"cable a:p0 b:p1\ncable b:p0 c:p1\ncable c:p0 d:p1\ncable d:p0 a:p1\n"

static void connect_across_the_ring(struct end *end)
{
	struct side side;

	if (end->rank == 2) {
		for (int sender = 0; sender < 2; sender++) {
			check_ok(side_try_accept(end, sender, 0, &side));
			exchange(&side, &(struct traffic){ .slot = 4096 }, 4);
			side_close(&side);
		}
		return;
	}
	check_ok(side_try_connect(end, 2, 0, &side));
	exchange(&side, &(struct traffic){ .slot = 4096 }, 4);
	side_close(&side);
	check_gives(end->rank ? side_try_accept(end, 0, 0, &side)
			      : side_try_connect(end, 1, 0, &side),
		    NCCL_REMOTE_ERROR);
}

/* F48: each cable has its own subnet, and nothing forwards. */
static void f48_opposite_hosts_of_a_ring_fail_early_with_their_addresses(void **state)
{
	scene_run(&(struct scene){ .fabric = "fabric 1\nclock real scale=10\n" RING,
				   .ends = 3,

				   .body = connect_across_the_ring });
	expect_warnings(0, "on c (|does not connect|No other pair of ports works", 1);
	for (int rank = 0; rank < 2; rank++)
		expect_warnings(rank,
				"no pair of ports connects|no "
				"route|198.18.1.1|198.18.4.2|198.18.3.1|198.18.2.2",
				1);
}

static void wait_out_the_grace_period(struct end *end)
{
	const char *const *file = end->arg;
	struct side side;

	if (file[0])
		field_host_file(end, file[0], file[1]);
	check_gives(end->rank ? side_try_accept(end, 0, 0, &side)
			      : side_try_connect(end, 1, 0, &side),
		    NCCL_REMOTE_ERROR);
}

/* NCCL's own transport would get through if the way opened within a minute. */
static void f48_a_peer_that_may_have_a_route_gets_the_whole_grace_period(void **state)
{
	static const char *const files[][2] = {
		{ "proc/net/route",
		  "Iface\nvlan7\t00000000\t010112C6\t0003\t0\t0\t0\t00000000\t0\t0\t0\n" },
		{ "proc/net/fib_trie", "Id 101:\nMain:\n" },
		{ "proc/net/route", NULL },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(files); i++) {
		scene_run(&(struct scene){ .fabric = FAST RING,
					   .env = "NCCL_RAILWEAVE_GRACE_SECONDS=30",
					   .body = wait_out_the_grace_period,
					   .arg = files[i] });
		expect_warnings(ANY_END, "has worked for|No pair connects|198.18.1.1|198.18.3.1",
				2);
		expect_warnings(ANY_END, "no route", 0);
	}
}

static void f48_so_does_a_peer_that_the_user_asked_to_wait_for(void **state)
{
	static const char *const settings[] = {
		"NCCL_RAILWEAVE_GRACE_SECONDS=30 NCCL_IB_MQP_RETRY_CNT=100",
		"NCCL_RAILWEAVE_GRACE_SECONDS=121",
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(settings); i++) {
		scene_run(&(struct scene){ .fabric = "fabric 1\nclock real scale=50\n" RING,
					   .env = settings[i],
					   .body = wait_out_the_grace_period,
					   .arg = (const char *[]){ NULL } });
		expect_warnings(0, "has worked for", 1);
		expect_warnings(ANY_END, "no route", 0);
	}
}

int field_unreached_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(f47_the_entry_in_the_peers_subnet_is_named),
		cmocka_unit_test(f48_opposite_hosts_of_a_ring_fail_early_with_their_addresses),
		cmocka_unit_test(f48_a_peer_that_may_have_a_route_gets_the_whole_grace_period),
		cmocka_unit_test(f48_so_does_a_peer_that_the_user_asked_to_wait_for),
	};

	return cmocka_run_group_tests_name("unreached", tests, NULL, NULL);
}
