/* init, finalize, the context, and NCCL's ways of unloading a plugin. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "contract/contract.h"

#define SERVICE_LEVEL 5

static void init_and_finalize_can_be_repeated(struct end *end)
{
	for (int round = 0; round < 4; round++) {
		check_ok(rw_net_init(&end->net));
		prove_device(end, bed_device(end));
		check_ok(rw_net_finalize(&end->net));
	}
}

/* The peer keeps its own context, and so its memory of this process. */
static void one_end_can_start_afresh_while_the_other_stays(struct end *end)
{
	for (int round = 0; round < 4; round++) {
		prove_device(end, bed_device(end));
		if (end->rank == round / 2) {
			check_ok(rw_net_finalize(&end->net));
			check_ok(rw_net_init(&end->net));
		}
	}
}

static void contexts_with_one_id_are_independent(struct end *end)
{
	struct end twin = *end;
	struct side kept, dropped;

	check_ok(rw_net_init(&twin.net));
	dropped = bed_open(&twin);
	kept = bed_open(end);
	prove(&dropped);
	side_close(&dropped);
	check_ok(rw_net_finalize(&twin.net));
	prove(&kept);
	side_close(&kept);
	prove_device(end, bed_device(end));
}

/* NCCL 2.28.3 to 2.29.3 do this. */
static void finalize_may_follow_a_failed_init(struct end *end)
{
	int count = 0;

	if (!rw_net_init(&end->net))
		check_ok(rw_net_devices(&end->net, &count));
	assert_int_equal(count, 0);
	check_ok(rw_net_finalize(&end->net));
}

static void finalize_gives_everything_back(struct end *end)
{
	struct census before;

	/* Libraries that the plugin loads may keep what they open the first time. */
	check_ok(rw_net_init(&end->net));
	check_ok(rw_net_finalize(&end->net));
	before = census_take(end);
	assert_int_equal(before.contexts, 0);
	check_ok(rw_net_init(&end->net));
	prove_device(end, bed_device(end));
	check_ok(rw_net_finalize(&end->net));
	census_expect(end, &before);
}

static void check_service_level(struct end *end)
{
	struct side side = bed_open(end);
	struct rw_sim_qp_info qp;
	int checked = 0;

	prove(&side);
	for (uint32_t cursor = 0; end->sim && !end->sim->next_qp(&cursor, &qp);) {
		if (qp.process == getpid() && qp.bytes_sent + qp.bytes_received) {
			assert_int_equal(qp.attr.ah_attr.sl, SERVICE_LEVEL);
			checked++;
		}
	}
	assert_true(checked || !end->sim);
	side_close(&side);
}

static void the_traffic_class_is_copied_and_used(struct end *end)
{
	end->net.config.traffic_class = SERVICE_LEVEL;
	check_ok(rw_net_init(&end->net));
	check_service_level(end);
	check_ok(rw_net_finalize(&end->net));
}

/* NCCL hands the context to its RMA backend, which writes an int at its start. */
static void the_first_int_of_the_context_is_spare(struct end *end)
{
	end->net.config.traffic_class = SERVICE_LEVEL;
	check_ok(rw_net_init(&end->net));
	if (end->net.context)
		*(int *)end->net.context = SERVICE_LEVEL + 1;
	check_service_level(end);
	if (end->net.context)
		*(int *)end->net.context = -1;
	check_ok(rw_net_finalize(&end->net));
}

static void *open_library(struct end *end)
{
	const struct trial *trial = trial_of(end);
	void *library = dlopen(trial->plugin, RTLD_NOW | RTLD_LOCAL);
	const void *table;
	char symbol[32];

	check(library, "%s", dlerror());
	snprintf(symbol, sizeof(symbol), "ncclNetPlugin_v%d", trial->abi);
	table = dlsym(library, symbol);
	check(table, "%s", dlerror());
	rw_net_from_table(table, trial->abi, &end->net);
	end->net.logger = logs_capture;
	return library;
}

static void use_and_unload(struct end *end, bool init)
{
	void *library = open_library(end);

	if (init)
		check_ok(rw_net_init(&end->net));
	prove_device(end, bed_device(end));
	check_ok(rw_net_finalize(&end->net));
	assert_int_equal(dlclose(library), 0);

	/* A thread of the plugin that woke now would find its code gone. */
	barrier(end);
	real_sleep(5 * RW_MSEC);
}

/* NCCL 2.22 and 2.23. */
static void the_library_can_be_reopened_without_init(struct end *end)
{
	for (int round = 0; round < 3; round++)
		use_and_unload(end, round == 0);
}

static void the_library_can_be_reopened_with_init(struct end *end)
{
	for (int round = 0; round < 3; round++)
		use_and_unload(end, true);
}

const struct contract_case lifecycle_cases[] = {
	CONTRACT_CASE(init_and_finalize_can_be_repeated, OWN_INIT),
	CONTRACT_CASE(one_end_can_start_afresh_while_the_other_stays, .oldest_abi = 11),
	CONTRACT_CASE(contexts_with_one_id_are_independent, .oldest_abi = 11),
	CONTRACT_CASE(finalize_may_follow_a_failed_init, OWN_INIT | MAY_WARN, .ends = 1,
		      .env = "NCCL_IB_HCA==absent"),
	CONTRACT_CASE(finalize_gives_everything_back, OWN_INIT, .oldest_abi = 11,
		      .beyond_nccl = "keeps its devices and event threads"),
	CONTRACT_CASE(the_traffic_class_is_copied_and_used, OWN_INIT, .oldest_abi = 10),
	CONTRACT_CASE(the_first_int_of_the_context_is_spare, OWN_INIT, .oldest_abi = 11,
		      .beyond_nccl = "takes that int for the traffic class"),
	CONTRACT_CASE(the_library_can_be_reopened_without_init, OWN_LOAD, .newest_abi = 10,
		      .beyond_nccl = "is no library of its own"),
	CONTRACT_CASE(the_library_can_be_reopened_with_init, OWN_LOAD,
		      .beyond_nccl = "is no library of its own"),
	{ NULL },
};
