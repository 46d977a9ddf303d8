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

/*
 * NCCL 2.28.3 gives a split that shares resources a context, which it never uses: the proxy goes on
 * with that of the first communicator. Each here is destroyed once it has been split.
 */
static void a_shared_split_goes_on_with_its_parents_finalized_context(struct end *end)
{
	struct rw_net split = end->net, split_again = end->net, parent;
	struct side side = { end, &end->net, NULL, !end->rank, end->rank == 0 };
	char handle[NCCL_HANDLE_BYTES];
	void *listener = NULL;

	end->net.config.traffic_class = SERVICE_LEVEL;
	check_ok(rw_net_init(&end->net));
	check_ok(rw_net_init(&split));
	if (side.sends) {
		hear(end, side.peer, handle, sizeof(handle));
		check_ok(rw_net_connect(&end->net, 0, handle, &side.comm));
	} else {
		check_ok(rw_net_listen(&end->net, 0, handle, &listener));
		tell(end, side.peer, handle, sizeof(handle));
	}
	parent = end->net;
	check_ok(rw_net_finalize(&parent));
	check_ok(rw_net_init(&split_again));
	check_ok(rw_net_finalize(&split));
	barrier(end);

	guarded_while(!side.comm)
		check_ok(side.sends ? rw_net_connect(&end->net, 0, handle, &side.comm)
				    : rw_net_accept(&end->net, listener, &side.comm));
	if (listener)
		check_ok(rw_net_close_listen(&end->net, listener));
	prove(&side);
	side_close(&side);
	if (trial_of(end)->is_nccl)
		prove_device(end,
			     0); /* later releases keep the class in the context, and free it */
	else
		check_service_level(end);
	check_ok(rw_net_finalize(&split_again));
}

static void *act_as_proxy(void *end)
{
	prove_device(end, 0);
	return NULL;
}

/* A job that replaces its communicator again and again must not collect what each one dropped. */
static void a_younger_communicator_with_a_proxy_keeps_no_context_alive(struct end *end)
{
	struct end younger = *end;
	char handle[NCCL_HANDLE_BYTES];
	void *listener, *comm = NULL;
	nccl_result_t result;

	check_ok(rw_net_init(&end->net));
	check_ok(rw_net_listen(&end->net, 0, handle, &listener));
	check_ok(rw_net_init(&younger.net));
	pthread_join(test_thread(act_as_proxy, &younger), NULL);
	check_ok(rw_net_finalize(&end->net));

	wait_until((result = rw_net_connect(&younger.net, 0, handle, &comm)) || comm);
	check_gives(result, NCCL_REMOTE_ERROR);
	check_ok(rw_net_finalize(&younger.net));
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
	CONTRACT_CASE(a_shared_split_goes_on_with_its_parents_finalized_context, OWN_INIT,
		      .oldest_abi = 11, .newest_abi = 11),
	CONTRACT_CASE(a_younger_communicator_with_a_proxy_keeps_no_context_alive,
		      OWN_INIT | MAY_WARN, .oldest_abi = 11, .env = NO_EXIT_DELAY,
		      .beyond_nccl = "never closes a listener that was dropped"),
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
