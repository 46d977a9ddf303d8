/* The job destroys its last communicator and makes another, and the ports are not as they were. */
#include <errno.h>
#include <stdlib.h>

#include "field/field.h"

#define TWO_NICS TWO_HOSTS "nic mlx5_{n} count=2\n"

static const struct traffic traffic = { .slot = RW_MIB, .least = RW_MIB, .depth = 4 };

struct outage {
	int rank;
	const char *fault, *repair; /* for that rank's mlx5_0 */
	const char *options;        /* of the repair */
};

static void finalize(struct end *end)
{
	check_ok(rw_net_finalize(&end->net));
	assert_int_equal(sim_count(end, NULL).live_contexts, 0);
}

static bool first_nic_carries_data(void *arg)
{
	struct rw_sim_counters counters = sim_count(arg, "h0:mlx5_0");
	struct rw_sim_counters far = sim_count(arg, "h1:mlx5_0");

	return counters.bytes_sent >= RW_MIB && far.bytes_received >= RW_MIB;
}

static void restart_in_an_outage(struct end *end)
{
	const struct outage *outage = end->arg;
	struct stream *stream;
	struct side side;

	finalize(end);
	if (end->rank == outage->rank)
		give_fault(end, "%s h%d:mlx5_0", outage->fault, end->rank);
	check_ok(rw_net_init(&end->net));
	if (end->rank == 0)
		field_note_devices(end);
	side = side_open(end, 0);
	stream = stream_new(&side, &traffic);
	check_ok(stream_run(stream, 8));
	assert_false(first_nic_carries_data(end));
	barrier(end);

	if (end->rank == outage->rank)
		give_fault(end, "%s h%d:mlx5_0 %s", outage->repair, end->rank, outage->options);
	check_ok(stream_run_until(stream, first_nic_carries_data, end));
	stream_free(stream);
	side_close(&side);
}

static void restart_a_port_that_is_out_is_gone_round_and_used_when_it_returns(void **state)
{
	static const struct outage outages[] = {
		{ 0, "down", "up", "" },
		{ 1, "down", "up", "" },
		{ 0, "down", "up", "events=no" },
		{ 1, "down", "up", "events=no" },
		{ 0, "unaddress", "address", "gid_shift=2" },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(outages); i++) {
		scene_run(&(struct scene){
			.fabric = TWO_NICS, .body = restart_in_an_outage, .arg = &outages[i] });
		assert_string_equal(field_names(), "mlx5_0 mlx5_1");
		expect_logged(outages[i].rank, "mlx5_0:1 is down or has no address|still offered");
	}
}

static void restart_without_the_only_port(struct end *end)
{
	struct side side;

	finalize(end);
	give_fault(end, "down h%d:mlx5_0", end->rank);
	check_ok(rw_net_init(&end->net));
	barrier(end);
	give_fault(end, "up h%d:mlx5_0 at=300ms", end->rank);
	side = side_open(end, 0);
	exchange(&side, &traffic, 8);
	side_close(&side);
}

static void restart_the_only_port_is_waited_for(void **state)
{
	scene_run(&(struct scene){ .fabric = TWO_HOSTS "nic mlx5_0\n",
				   .body = restart_without_the_only_port });
	expect_lines(ANY_END, ANY_LEVEL, "mlx5_0:1|still offered", 2, 2);
}

static void restart_with_a_nic_refused(struct end *end)
{
	const int *victim = end->arg;
	const int fused = device_fuse(end, 0, 2);
	struct side side;

	finalize(end);
	if (end->rank == *victim)
		assert_int_equal(end->sim->fail_verb("open_device", 1, EIO, 1), 0);
	check_ok(rw_net_init(&end->net));
	assert_int_equal(sim_count(end, NULL).verbs_failed, end->rank == *victim);
	for (int device = 0; device <= fused; device++) {
		side = side_open(end, device);
		exchange(&side, &traffic, 4);
		exchange(&side, &(struct traffic){ .memory = GPU_PEERMEM }, 4);
		side_close(&side);
	}
	if (end->rank == 0)
		field_note_devices(end);
	assert_false(first_nic_carries_data(end));
	barrier(end);

	finalize(end);
	check_ok(rw_net_init(&end->net));
	side = side_open(end, 0);
	exchange(&side, &traffic, 4);
	assert_true(first_nic_carries_data(end));
	side_close(&side);
}

static void restart_a_nic_that_does_not_open_keeps_its_place(void **state)
{
	for (int victim = 0; victim < 2; victim++) {
		scene_run(&(struct scene){
			.fabric = "fabric 1\nhost h count=2 peermem=yes\n"
				  "nic mlx5_{n} count=2 pcie_switch=0\ngpu pcie_switch=0\n",
			.body = restart_with_a_nic_refused,
			.arg = &victim });
		assert_string_equal(field_names(), "mlx5_0 mlx5_1 mlx5_0+mlx5_1");
		expect_warnings(victim, "mlx5_0 cannot be opened again|Input/output error", 1);
	}
}

static void restart_with_every_nic_refused(struct end *end)
{
	finalize(end);
	assert_int_equal(end->sim->fail_verb("open_device", 1, EMFILE, 2), 0);
	assert_int_not_equal(rw_net_init(&end->net), NCCL_SUCCESS);
	check_ok(rw_net_init(&end->net));
	field_note_devices(end);
}

static void restart_with_no_nic_fails_with_the_reason(void **state)
{
	scene_run(&(struct scene){
		.fabric = TWO_NICS, .ends = 1, .body = restart_with_every_nic_refused });
	expect_warnings(0, "not in use|mlx5_0, mlx5_1|cannot be opened again|ulimit -n", 1);
	assert_string_equal(field_names(), "mlx5_0 mlx5_1");
}

static void restart_with_other_ports_on_offer(struct end *end)
{
	finalize(end);
	give_fault(end, "up h0:late");
	setenv("NCCL_IB_HCA", "late,mlx5_1", 1);
	check_ok(rw_net_init(&end->net));
	field_note_devices(end);
}

static void restart_keeps_the_list_whatever_nccl_ib_hca_then_says(void **state)
{
	scene_run(
		&(struct scene){ .fabric = TWO_HOSTS "nic late state=down\nnic mlx5_{n} count=2\n",
				 .ends = 1,
				 .body = restart_with_other_ports_on_offer });
	assert_string_equal(field_names(), "mlx5_0 mlx5_1");
	expect_warnings(0, "NCCL_IB_HCA has changed|new process", 1);
}

int field_restart_tests(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(restart_a_port_that_is_out_is_gone_round_and_used_when_it_returns),
		cmocka_unit_test(restart_the_only_port_is_waited_for),
		cmocka_unit_test(restart_a_nic_that_does_not_open_keeps_its_place),
		cmocka_unit_test(restart_with_no_nic_fails_with_the_reason),
		cmocka_unit_test(restart_keeps_the_list_whatever_nccl_ib_hca_then_says),
	};

	return cmocka_run_group_tests_name("restart", tests, NULL, NULL);
}
