/* Messages of every size and protocol. */
#include "contract/contract.h"

static void run_traffic(struct end *end, struct traffic traffic, int steps)
{
	struct side side = bed_open(end);

	traffic.memory = bed_memory(end);
	exchange(&side, &traffic, (uint64_t)amount(end, steps));
	side_close(&side);
}

static void messages_of_every_magnitude_arrive(struct end *end)
{
	run_traffic(end, (struct traffic){ .slot = 512 * RW_KIB, .depth = 4 }, 48);
}

/* Enough to go round every ring and queue, and below every limit for inline data. */
static void many_small_messages_arrive(struct end *end)
{
	run_traffic(end, (struct traffic){ .slot = 1100, .depth = NCCL_MAX_REQUESTS }, 1200);
}

static void user_buffers_may_have_any_alignment(struct end *end)
{
	const struct traffic traffic = {
		.slot = 1200001, .least = 100000, .depth = 2, .unaligned = true
	};

	run_traffic(end, traffic, 6);
}

static void sizes_around_every_power_of_two_arrive(struct end *end)
{
	const size_t largest = trial_of(end)->quick ? 128 * RW_KIB : 4 * RW_MIB;
	struct side side = bed_open(end);
	struct buffer buffer = buffer_new(&side, HOST_MEMORY, largest + 1);

	for (size_t power = 1; power <= largest; power *= 2) {
		for (size_t size = power - 1; size <= power + 1; size++)
			side_move(&side, &buffer, 0, size, size);
	}
	buffer_free(&side, &buffer);
	side_close(&side);
}

static void a_message_of_one_gib_arrives(struct end *end)
{
	struct side side = bed_open(end);
	struct buffer buffer = buffer_new(&side, HOST_MEMORY, RW_GIB);

	side_move(&side, &buffer, 0, RW_GIB, 1);
	buffer_free(&side, &buffer);
	side_close(&side);
}

static void an_ll_reader_sees_only_whole_words(struct end *end)
{
	run_traffic(end, (struct traffic){ .slot = 64 * RW_KIB, .protocol = PROTO_LL }, 40);
}

/* Sizes vary so that an even split between paths would fall inside a line. */
static void an_ll128_reader_never_sees_a_flag_before_its_data(struct end *end)
{
	const struct traffic traffic = {
		.slot = 614400, .least = 200000, .depth = 2, .protocol = PROTO_LL128
	};

	run_traffic(end, traffic, 8);
}

static void grouped_receives_arrive(struct end *end)
{
	run_traffic(end, (struct traffic){ .slot = 32 * RW_KIB, .group = MAX_GROUP, .depth = 4 },
		    40);
}

static void connections_in_both_directions_share_a_thread(struct end *end)
{
	const int dev = bed_device(end);
	struct side sides[6];

	for (int i = 0; i < (int)RW_ARRAY_SIZE(sides); i++)
		sides[i] = side_between(end, i % 2, !(i % 2), dev);
	prove_all(sides, RW_ARRAY_SIZE(sides));
	for (size_t i = 0; i < RW_ARRAY_SIZE(sides); i++)
		side_close(&sides[i]);
}

/* Each end listens first, and then alternates connect and accept. */
static void *join_ring(struct end *end, struct side *to_next, struct side *from_last)
{
	const int dev = bed_device(end);
	char handle[NCCL_HANDLE_BYTES];
	void *listener;

	*to_next = (struct side){ .end = end, .net = &end->net, .sends = true };
	*from_last = (struct side){ .end = end, .net = &end->net };
	check_ok(rw_net_listen(&end->net, dev, handle, &listener));
	tell(end, (end->rank + end->count - 1) % end->count, handle, sizeof(handle));
	hear(end, (end->rank + 1) % end->count, handle, sizeof(handle));
	guarded_while(!to_next->comm || !from_last->comm) {
		if (!to_next->comm)
			check_ok(rw_net_connect(&end->net, dev, handle, &to_next->comm));
		if (!from_last->comm)
			check_ok(rw_net_accept(&end->net, listener, &from_last->comm));
	}
	return listener;
}

static void all_gather(struct end *end, struct side *to_next, struct side *from_last)
{
	enum {
		SHARE = 101
	};
	char stack[1 + MAX_ENDS * SHARE] = { 0 };
	struct buffer out = { .data = stack + 1, .size = sizeof(stack) - 1 }, in = out;

	pattern_fill(out.data + (size_t)end->rank * SHARE, SHARE, (uint64_t)end->rank);
	check_ok(buffer_register(to_next, &out));
	check_ok(buffer_register(from_last, &in));
	for (int step = 0; step < end->count - 1; step++) {
		const size_t sent = (size_t)((end->rank - step + end->count) % end->count);
		const size_t wanted = (sent + (size_t)end->count - 1) % (size_t)end->count;
		void *receive = side_recv(from_last, &in, wanted * SHARE, SHARE, step);

		side_finish(to_next, side_send(to_next, &out, sent * SHARE, SHARE, step), NULL);
		side_finish(from_last, receive, NULL);
	}
	check_ok(rw_net_dereg_mr(&end->net, to_next->comm, out.mr));
	check_ok(rw_net_dereg_mr(&end->net, from_last->comm, in.mr));
	for (size_t rank = 0; rank < (size_t)end->count; rank++)
		pattern_check(in.data + rank * SHARE, SHARE, rank);
}

static void nccl_can_bootstrap_over_the_plugin(struct end *end)
{
	struct side to_next, from_last;
	void *listener = join_ring(end, &to_next, &from_last);

	for (int round = 0; round < 3; round++)
		all_gather(end, &to_next, &from_last);
	side_close(&to_next);
	side_close(&from_last);
	check_ok(rw_net_close_listen(&end->net, listener));
}

const struct contract_case transfer_cases[] = {
	CONTRACT_CASE(messages_of_every_magnitude_arrive, EVERY_BED),
	CONTRACT_CASE(many_small_messages_arrive, EVERY_BED),
	CONTRACT_CASE(user_buffers_may_have_any_alignment, MOVES_DATA),
	CONTRACT_CASE(sizes_around_every_power_of_two_arrive),
	CONTRACT_CASE(a_message_of_one_gib_arrives, HEAVY),
	CONTRACT_CASE(an_ll_reader_sees_only_whole_words, EVERY_BED),
	CONTRACT_CASE(an_ll128_reader_never_sees_a_flag_before_its_data, EVERY_BED),
	CONTRACT_CASE(grouped_receives_arrive, EVERY_BED | GROUPS),
	CONTRACT_CASE(connections_in_both_directions_share_a_thread, MOVES_DATA),
	CONTRACT_CASE(nccl_can_bootstrap_over_the_plugin, .ends = 3),
	{ NULL },
};
