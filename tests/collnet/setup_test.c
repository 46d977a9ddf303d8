/* When there is SHARP, on which of the vendor's devices, and for how long. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host.h"
#include "support/fabric.h"

#define THREADS 4

static int count_of(nccl_devices_t devices)
{
	int count = STALE_INT;

	check_ok(devices(&count));
	return count;
}

/* The device that holds mlx5_0 and mlx5_1. */
static int fuse_as_nccl_does(void)
{
	int dev;

	if (trial->abi < 9)
		return 0;
	dev = fuse_first_two(true);
	assert_int_equal(dev, 3);
	assert_int_equal(count_of(coll->v6.devices), 4);
	assert_int_equal(count_of(net->v6.devices), 3); /* which 2.24 to 2.27 ask only now */
	assert_int_equal(fuse_first_two(false), dev);
	return dev;
}

#define SAME(field) check(ours.field == nets.field, "device %d differs in " #field, dev)
#define COMPARE(v, more)                                           \
	({                                                         \
		struct nccl_props_##v ours, nets;                  \
                                                                   \
		check_ok(coll->v.get_properties(dev, &ours));      \
		check_ok(net->v.get_properties(dev, &nets));       \
		assert_string_equal(ours.name, nets.name);         \
		assert_string_equal(ours.pci_path, nets.pci_path); \
		SAME(guid), SAME(ptr_support), SAME(speed);        \
		SAME(port), SAME(max_comms), more;                 \
	})

static void compare_lists(void)
{
	assert_int_equal(count_of(coll->v6.devices), count_of(net->v6.devices));
	for (int dev = 0; dev < count_of(net->v6.devices); dev++) {
		if (trial->abi == 12)
			COMPARE(v12, (SAME(rail_id), SAME(plane_id), SAME(vprops.ndevs)));
		else if (trial->abi == 11)
			COMPARE(v11, SAME(vprops.ndevs));
		else if (trial->abi >= 9)
			COMPARE(v9, SAME(vprops.ndevs));
		else if (trial->abi == 8)
			COMPARE(v8, SAME(max_recvs));
		else if (trial->abi == 7)
			COMPARE(v7, SAME(max_recvs));
		else
			COMPARE(v6, SAME(max_recvs));
	}
}

static void listen_on_a_fused_device(void)
{
	struct comm comm = open_comm(0);
	int dev;

	check_ok(comm.result);
	dev = fuse_as_nccl_does();
	compare_lists();
	assert_string_equal(vendor_device_for(&comm, dev), trial->expected);
	assert_string_equal(vendor_device_for(&comm, dev), trial->expected);
	assert_in_range(vendor_counts().fusions, 0, 1);
	expect_warnings(0, "");
}

static void a_fused_device_is_fused_by_the_vendor_or_else_its_first_port_serves(void **state)
{
	for_each_abi(abi)
		run_trial(&(struct trial){ .abi = abi,
					   .vendor = "open",
					   .expected = abi < 11 ? "mlx5_0:1" : "mlx5_0+mlx5_1:0" },
			  listen_on_a_fused_device);
	run_trial(&(struct trial){ .abi = 8, .vendor = "v12", .expected = "mlx5_0+mlx5_1:0" },
		  listen_on_a_fused_device);
	run_trial(&(struct trial){ .abi = 12,
				   .vendor = "open",
				   .quirks = "fusion-fails",
				   .expected = "mlx5_0:1" },
		  listen_on_a_fused_device);
}

static void a_vendor_that_fuses_cards_unasked_is_understood(void **state)
{
	for (int abi = 8; abi <= 12; abi += 4)
		run_trial(&(struct trial){ .abi = abi,
					   .vendor = "v8",
					   .devices = "mlx5_10,mlx5_2,mlx5_1+mlx5_0",
					   .expected = "mlx5_1+mlx5_0:1" },
			  listen_on_a_fused_device);
}

static void listen_on_the_first_device(void)
{
	struct comm comm = open_comm(0);

	check_ok(comm.result);
	compare_lists();
	assert_string_equal(vendor_device_for(&comm, 0), trial->expected);
}

static void listen_on_a_renamed_device(void)
{
	struct nccl_props_v12 props;

	listen_on_the_first_device();
	check_ok(coll->v12.get_properties(0, &props));
	assert_string_equal(props.name, "mlx5_1_rw");
}

/* NCCL's own list has the slow RoCE port first, and ours leaves it out. */
static void a_port_with_our_suffix_is_found_by_its_verbs_name(void **state)
{
	run_trial(&(struct trial){ .abi = 12, .vendor = "open", .expected = "mlx5_1:1" },
		  listen_on_a_renamed_device);
}

static void expect_refusal(void)
{
	for (int i = 0; i < 2; i++) {
		struct comm comm = open_comm(0);

		check(comm.result && !comm.context, "NCCL would go on with SHARP");
		assert_int_equal(count_of(coll->v6.devices), 0);
		assert_string_equal(net->v6.name, "Railweave");
		listen_on_the_net(&comm);
		if (trial->abi >= 11)
			check_ok(coll->v11.finalize(comm.context));
		close_comm(&comm);
	}
	expect_warnings(1, trial->expected);
	if (vendor_is_loaded(trial->vendor))
		assert_int_equal(vendor_counts().contexts, 0);
}

/* The vendor adds to a port's number the entries before it on the card. */
static void the_ports_of_one_nic_are_told_apart(void **state)
{
	setenv("NCCL_IB_HCA", "mlx4_0:2", 1);
	run_trial(&(struct trial){ .abi = 12,
				   .vendor = "open",
				   .devices = "mlx4_0:1,mlx4_0:3",
				   .expected = "mlx4_0:3" },
		  listen_on_the_first_device);
	run_trial(&(struct trial){ .abi = 12,
				   .vendor = "open",
				   .devices = "mlx4_0:2",
				   .expected = "mlx4_0:2" },
		  listen_on_the_first_device);
	run_trial(&(struct trial){ .abi = 12,
				   .vendor = "open",
				   .devices = "mlx4_0:1",
				   .expected = "not offer mlx4_0:2" },
		  expect_refusal);
	unsetenv("NCCL_IB_HCA");
}

static void a_data_direct_port_needs_the_vendors_data_direct_form(void **state)
{
	run_trial(&(struct trial){ .abi = 12,
				   .vendor = "open",
				   .devices = "mlx5_0,mlx5_0_dma",
				   .expected = "mlx5_0_dma:1" },
		  listen_on_the_first_device);
	run_trial(&(struct trial){ .abi = 12,
				   .vendor = "open",
				   .devices = "mlx5_0",
				   .expected = "NCCL_IB_DATA_DIRECT=0" },
		  expect_refusal);
}

static void each_refusal_warns_once_and_leaves_nothing_open(void **state)
{
	static const struct trial refusals[] = {
		{ .vendor = "absent", .expected = "Cannot load" },
		{ .vendor = "open", .quirks = "init-fails", .expected = "did not start" },
		{ .vendor = "open", .quirks = "no-test", .expected = "lacks calls" },
		{ .vendor = "open", .devices = "", .expected = "offers no device" },
		{ .vendor = "open", .devices = "mlx5_0,mlx5_2", .expected = "not offer mlx5_1:1" },
		{ .vendor = "open", .quirks = "no-gpudirect", .expected = "has no GPUDirect" },
		{ .vendor = "open", .dlopen_flags = RTLD_GLOBAL, .expected = "is preloaded" },
	};

	for (size_t i = 0; i < RW_ARRAY_SIZE(refusals); i++) {
		struct trial refusal = refusals[i];

		for (refusal.abi = 8; refusal.abi <= 12; refusal.abi += 4)
			run_trial(&refusal, expect_refusal);
	}
}

static void preload_the_vendor(void)
{
	check(dlopen(vendor_path("open"), RTLD_NOW | RTLD_GLOBAL), "%s", dlerror());
	listen_on_the_first_device();
}

static void a_vendor_in_the_global_scope_does_no_harm(void **state)
{
	run_trial(&(struct trial){ .abi = 11, .vendor = "open", .expected = "mlx5_0:1" },
		  preload_the_vendor);
}

static void ask_late(void)
{
	struct comm comm = open_comm(0);

	check(comm.result && !comm.context, "NCCL would go on with SHARP");
	assert_int_equal(count_of(coll->v6.devices), 0);
	listen_on_the_net(&comm);
	expect_warnings(0, "");
	setenv("NCCL_COLLNET_ENABLE", "1", 1);
	listen_on_the_net(&comm);
	listen_on_the_net(&comm);
	expect_warnings(1, "only after the first communicator");
}

static void a_wish_that_comes_too_late_warns_once(void **state)
{
	for_each_abi(abi)
		run_trial(&(struct trial){ .abi = abi }, ask_late);
}

static void ask_when_reopened(void)
{
	struct comm comm;

	unsetenv("NCCL_RAILWEAVE_COLLNET_PLUGIN");
	comm = open_comm(0);
	check(comm.result && !vendor_is_loaded(trial->vendor), "SHARP was not asked for");
	close_comm(&comm);
	setenv("NCCL_RAILWEAVE_COLLNET_PLUGIN", vendor_path(trial->vendor), 1);
	listen_on_the_first_device();
	expect_warnings(0, "");
}

static void a_wish_is_granted_if_nccl_asks_again(void **state)
{
	run_trial(&(struct trial){ .abi = 12, .vendor = "open", .expected = "mlx5_0:1" },
		  ask_when_reopened);
}

static void start_again(void)
{
	struct comm comm = open_comm(0);
	int dev = fuse_as_nccl_does();
	struct nccl_props_v12 props;

	/* An NCCL that reopened us fuses again. */
	close_comm(&comm);
	comm = open_comm(1);
	assert_int_equal(count_of(coll->v6.devices), 3);
	assert_int_equal(fuse_as_nccl_does(), dev);
	assert_string_equal(vendor_device_for(&comm, dev), "mlx5_0+mlx5_1:0");
	expect_call("listen mlx5_0+mlx5_1:0 0xc001");

	/* One that kept us remembers its devices. */
	close_comm(&comm);
	comm = open_comm(2);
	check_ok(coll->v12.get_properties(dev, &props));
	assert_string_equal(props.name, "mlx5_0+mlx5_1");
	assert_int_equal(count_of(coll->v6.devices), 4); /* which 2.30 compares between ranks */
	assert_string_equal(vendor_device_for(&comm, dev), "mlx5_0+mlx5_1:0");
	check_gives(coll->v12.get_properties(dev + 1, &props), NCCL_INVALID_ARGUMENT);
	check_gives(coll->v12.listen(comm.context, -1, NULL, NULL), NCCL_INVALID_ARGUMENT);
	close_comm(&comm);
	assert_int_equal(vendor_counts().inits, 3);
	assert_int_equal(vendor_counts().contexts, 0);
	assert_int_equal(vendor_counts().fusions, 1);
}

static void devices_outlive_the_last_communicator(void **state)
{
	run_trial(&(struct trial){ .abi = 12, .vendor = "open" }, start_again);
}

static void fail_a_second_init(void)
{
	struct comm first = open_comm(0), second = open_comm(1);

	check_ok(first.result);
	check(second.result && !second.context, "NCCL would go on with SHARP");
	expect_warnings(1, "refused a new communicator");
	assert_string_equal(vendor_device_for(&first, 0), "mlx5_0:1");
}

static void a_communicator_keeps_sharp_when_a_later_one_is_refused(void **state)
{
	run_trial(&(struct trial){ .abi = 12, .vendor = "open", .quirks = "second-init-fails" },
		  fail_a_second_init);
}

static void *make_a_communicator(void *comm)
{
	void *request;

	*(struct comm *)comm = open_comm(0);
	check_ok(((struct comm *)comm)->result);
	vendor_device_for(comm, 0);
	check_ok(COLL_SLOT(iflush)(NULL, NULL, 0, NULL, &request));
	return NULL;
}

static void start_on_threads(void)
{
	struct comm comms[THREADS];
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		threads[i] = test_thread(make_a_communicator, &comms[i]);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(vendor_counts().inits, trial->abi < 11 ? 1 : THREADS);
	assert_int_equal(vendor_counts().fusions, trial->abi < 9);
	for (int i = 0; i < THREADS; i++)
		close_comm(&comms[i]);
}

/* Before 2.19 NCCL holds no lock around CollNet's init. */
static void threads_may_start_at_once(void **state)
{
	run_trial(&(struct trial){ .abi = 6, .vendor = "v11" }, start_on_threads);
	run_trial(&(struct trial){ .abi = 12, .vendor = "open" }, start_on_threads);
}

static void go_on_in_a_child(void)
{
	struct comm comm = open_comm(0);
	int dev = fuse_as_nccl_does(), status;
	void *request;
	pid_t child = fork();

	if (!child) {
		comm = open_comm(1);
		check_ok(comm.result);
		assert_string_equal(vendor_device_for(&comm, dev), trial->expected);
		check_ok(COLL_SLOT(iflush)(NULL, NULL, 0, NULL, &request));
		_exit(0);
	}
	check(waitpid(child, &status, 0) == child && !status, "the child failed");
	assert_string_equal(vendor_device_for(&comm, dev), trial->expected);
}

static void a_forked_child_keeps_what_its_nccl_remembers(void **state)
{
	if (test_thread_sanitized()) /* it lets no child of a threaded process start threads */
		skip();
	run_trial(&(struct trial){ .abi = 12, .vendor = "open", .expected = "mlx5_0+mlx5_1:0" },
		  go_on_in_a_child);
	run_trial(&(struct trial){ .abi = 8, .vendor = "open", .expected = "mlx5_0:1" },
		  go_on_in_a_child);
}

#define ON(host, test) \
	cmocka_unit_test_prestate_setup_teardown(test, start_fabric, stop_fabric, host)

int main(int argc, char **argv)
{
	static const struct CMUnitTest tests[] = {
		ON(NULL, a_fused_device_is_fused_by_the_vendor_or_else_its_first_port_serves),
		ON(NULL, a_vendor_that_fuses_cards_unasked_is_understood),
		ON("host h\nnic mlx4_0 profile=connectx-ib ports=2\n",
		   the_ports_of_one_nic_are_told_apart),
		ON("host h\nnic mlx5_0 rate=25G pci=0000:10:00.0\nnic mlx5_1 profile=connectx-ib "
		   "pci=0000:40:00.0\n",
		   a_port_with_our_suffix_is_found_by_its_verbs_name),
		ON(NULL, each_refusal_warns_once_and_leaves_nothing_open),
		ON(NULL, a_vendor_in_the_global_scope_does_no_harm),
		ON(NULL, a_wish_that_comes_too_late_warns_once),
		ON(NULL, a_wish_is_granted_if_nccl_asks_again),
		ON(NULL, devices_outlive_the_last_communicator),
		ON(NULL, a_communicator_keeps_sharp_when_a_later_one_is_refused),
		ON(NULL, threads_may_start_at_once),
		ON(NULL, a_forked_child_keeps_what_its_nccl_remembers),
		ON("host h\nnic mlx5_0 profile=connectx-ib pci=0000:20:00.0 "
		   "data_direct=0009:03:00.0\ngpu\n",
		   a_data_direct_port_needs_the_vendors_data_direct_form),
	};

	fabric_init(argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
