/* Messages of every size and protocol. */
#include "contract/contract.h"

static void run_traffic(struct rw_end *end, struct rw_traffic traffic, int steps)
{
	struct rw_side side = rw_bed_open(end);

	traffic.memory = rw_bed_memory(end);
	rw_exchange(&side, &traffic, (uint64_t)rw_amount(end, steps));
	rw_side_close(&side);
}

static void messages_of_every_magnitude_arrive(struct rw_end *end)
{
	run_traffic(end, (struct rw_traffic){ .slot = 512 * RW_KIB, .depth = 4 }, 48);
}

/* Enough to go round every ring and queue, and below every limit for inline data. */
static void many_small_messages_arrive(struct rw_end *end)
{
	run_traffic(end, (struct rw_traffic){ .slot = 1100, .depth = NCCL_MAX_REQUESTS }, 1200);
}

static void user_buffers_may_have_any_alignment(struct rw_end *end)
{
	const struct rw_traffic traffic = {
		.slot = 1200001, .least = 100000, .depth = 2, .unaligned = true
	};

	run_traffic(end, traffic, 6);
}

static void sizes_around_every_power_of_two_arrive(struct rw_end *end)
{
	const size_t largest = rw_trial_of(end)->quick ? 128 * RW_KIB : 4 * RW_MIB;
	struct rw_side side = rw_bed_open(end);
	struct buffer buffer = rw_buffer_new(&side, RW_HOST_MEMORY, largest + 1);

	for (size_t power = 1; power <= largest; power *= 2) {
		for (size_t size = power - 1; size <= power + 1; size++)
			rw_move(&side, &buffer, 0, size, size);
	}
	rw_buffer_free(&side, &buffer);
	rw_side_close(&side);
}

static void a_message_of_one_gib_arrives(struct rw_end *end)
{
	struct rw_side side = rw_bed_open(end);
	struct buffer buffer = rw_buffer_new(&side, RW_HOST_MEMORY, RW_GIB);

	rw_move(&side, &buffer, 0, RW_GIB, 1);
	rw_buffer_free(&side, &buffer);
	rw_side_close(&side);
}

static void an_ll_reader_sees_only_whole_words(struct rw_end *end)
{
	run_traffic(end, (struct rw_traffic){ .slot = 64 * RW_KIB, .protocol = RW_LL }, 40);
}

/* Sizes vary so that an even split between paths would fall inside a line. */
static void an_ll128_reader_never_sees_a_flag_before_its_data(struct rw_end *end)
{
	const struct rw_traffic traffic = {
		.slot = 614400, .least = 200000, .depth = 2, .protocol = RW_LL128
	};

	run_traffic(end, traffic, 8);
}

static void grouped_receives_arrive(struct rw_end *end)
{
	run_traffic(end,
		    (struct rw_traffic){ .slot = 32 * RW_KIB, .group = RW_MAX_GROUP, .depth = 4 },
		    40);
}

static void connections_in_both_directions_share_a_thread(struct rw_end *end)
{
	const int dev = rw_bed_device(end);
	struct rw_side sides[6];

	for (int i = 0; i < (int)RW_ARRAY_SIZE(sides); i++)
		sides[i] = rw_side_between(end, i % 2, !(i % 2), dev);
	rw_prove_all(sides, RW_ARRAY_SIZE(sides));
	for (size_t i = 0; i < RW_ARRAY_SIZE(sides); i++)
		rw_side_close(&sides[i]);
}

/* Each end listens first, and then alternates connect and accept. */
static void *join_ring(struct rw_end *end, struct rw_side *to_next, struct rw_side *from_last)
{
	const int dev = rw_bed_device(end);
	char handle[NCCL_HANDLE_BYTES];
	void *listener;

	*to_next = (struct rw_side){ .end = end, .net = &end->net, .sends = true };
	*from_last = (struct rw_side){ .end = end, .net = &end->net };
	rw_ok(rw_net_listen(&end->net, dev, handle, &listener));
	rw_tell(end, (end->rank + end->count - 1) % end->count, handle, sizeof(handle));
	rw_hear(end, (end->rank + 1) % end->count, handle, sizeof(handle));
	rw_while(!to_next->comm || !from_last->comm) {
		if (!to_next->comm)
			rw_ok(rw_net_connect(&end->net, dev, handle, &to_next->comm));
		if (!from_last->comm)
			rw_ok(rw_net_accept(&end->net, listener, &from_last->comm));
	}
	return listener;
}

static void all_gather(struct rw_end *end, struct rw_side *to_next, struct rw_side *from_last)
{
	enum {
		SHARE = 101
	};
	char stack[1 + RW_MAX_ENDS * SHARE] = { 0 };
	struct buffer out = { .data = stack + 1, .size = sizeof(stack) - 1 }, in = out;

	rw_pattern_fill(out.data + (size_t)end->rank * SHARE, SHARE, (uint64_t)end->rank);
	rw_ok(rw_buffer_register(to_next, &out));
	rw_ok(rw_buffer_register(from_last, &in));
	for (int step = 0; step < end->count - 1; step++) {
		const size_t sent = (size_t)((end->rank - step + end->count) % end->count);
		const size_t wanted = (sent + (size_t)end->count - 1) % (size_t)end->count;
		void *receive = rw_post_recv(from_last, &in, wanted * SHARE, SHARE, step);

		rw_finish(to_next, rw_post_send(to_next, &out, sent * SHARE, SHARE, step), NULL);
		rw_finish(from_last, receive, NULL);
	}
	rw_ok(rw_net_dereg_mr(&end->net, to_next->comm, out.mr));
	rw_ok(rw_net_dereg_mr(&end->net, from_last->comm, in.mr));
	for (size_t rank = 0; rank < (size_t)end->count; rank++)
		rw_pattern_check(in.data + rank * SHARE, SHARE, rank);
}

static void nccl_can_bootstrap_over_the_plugin(struct rw_end *end)
{
	struct rw_side to_next, from_last;
	void *listener = join_ring(end, &to_next, &from_last);

	for (int round = 0; round < 3; round++)
		all_gather(end, &to_next, &from_last);
	rw_side_close(&to_next);
	rw_side_close(&from_last);
	rw_ok(rw_net_close_listen(&end->net, listener));
}

const struct rw_case rw_transfer_cases[] = {
	RW_CASE(messages_of_every_magnitude_arrive, RW_EVERY_BED),
	RW_CASE(many_small_messages_arrive, RW_EVERY_BED),
	RW_CASE(user_buffers_may_have_any_alignment, RW_MOVES_DATA),
	RW_CASE(sizes_around_every_power_of_two_arrive),
	RW_CASE(a_message_of_one_gib_arrives, RW_HEAVY),
	RW_CASE(an_ll_reader_sees_only_whole_words, RW_EVERY_BED),
	RW_CASE(an_ll128_reader_never_sees_a_flag_before_its_data, RW_EVERY_BED),
	RW_CASE(grouped_receives_arrive, RW_EVERY_BED | RW_GROUPS),
	RW_CASE(connections_in_both_directions_share_a_thread, RW_MOVES_DATA),
	RW_CASE(nccl_can_bootstrap_over_the_plugin, .ends = 3),
	{ NULL },
};
