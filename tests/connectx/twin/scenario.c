#include "connectx/twin/scenario.h"

#include <err.h>
#include <stdio.h>

#include "base/clock.h"
#include "connectx/twin/traffic.h"
#include "connectx/twin/transcript.h"

#define CONNECTIONS 3
#define ROUNDS 120 /* each ends with the failure of a connection */
#define LONGEST_ROUND 150
#define TRACE_ONE_IN 100
#define TRACE_ONE_IN_A_LONG_RUN 5000
#define ACTIONS_TO_MOVE 1000
#define PAST_16_BITS (0x10000U + 1000)
#define LONGER_THAN_ALL_RETRIES (100 * RW_SEC)

static struct end *ends[CONNECTIONS][2];
static struct end *lingering; /* its QP is gone, and its queue is not */

/* Short rings wrap often, and the deepest queue may need a second CQ. */
static const unsigned send_depths[] = { RW_MAX_CHAIN, 16, 16, 24, 64, RW_MAX_SEND_DEPTH };
static const unsigned recv_depths[] = { 0, 4, 16, 64, 64 };

static void drain(struct rw_cq *cq)
{
	rw_pool_lock(rig.pool);
	rw_cq_drain(rig.pool, cq);
	rw_pool_unlock(rig.pool);
}

static struct end *create_end(unsigned port, unsigned send_depth, unsigned recv_depth)
{
	struct end *end = calloc(1, sizeof(*end));

	if (!end)
		err(1, "calloc");
	end->port = port;
	end->send_depth = send_depth;
	end->recv_depth = recv_depth;
	end->queue.completed = traffic_completed;
	rig_create(port, send_depth, recv_depth, &end->queue, &end->view);
	if (end->queue.qp.max_inline != MAX_INLINE)
		errx(1, "the inline limit is %u, not %d", end->queue.qp.max_inline, MAX_INLINE);
	drain(end->queue.cq); /* as the direct backend has just done, and libmlx5 need not */
	return end;
}

static struct end *create_any_end(unsigned port)
{
	unsigned send_depth = send_depths[pick(RW_ARRAY_SIZE(send_depths))];

	return create_end(port, send_depth, recv_depths[pick(RW_ARRAY_SIZE(recv_depths))]);
}

static void destroy_end(struct end *end)
{
	rig_destroy(&end->queue, &end->view);
	free(end);
}

static void connect_ends(struct end *pair[2])
{
	rig_connect(&pair[0]->queue, &pair[1]->queue);
	for (int side = 0; side < 2; side++) {
		struct end *end = pair[side];

		end->peer = pair[!side];
		printf("QP %u/%u is new, with %u blocks and a CQ of %u\n", end->port,
		       end->queue.qp.address.qpn, end->view.blocks, end->view.cq->entries);
		transcript_queue(&end->view);
	}
	transcript_cqs();
}

static void mute(struct end *end)
{
	rw_pool_lock(rig.pool);
	rw_queue_mute(rig.pool, &end->queue);
	rw_pool_unlock(rig.pool);
}

static void act(struct end *end)
{
	unsigned choice = pick(10);

	if (choice < 5)
		traffic_post(end);
	else if (choice < 6)
		traffic_post_receives(end);
	else if (choice < 8)
		traffic_poll(end->view.cq);
	else
		rig.nics->advance(pick(3 * CONNECTX_LATENCY_NS));
}

static void act_anywhere(unsigned actions)
{
	while (actions--) {
		unsigned connection = pick(CONNECTIONS);

		act(ends[connection][pick(2)]);
	}
}

static void break_end(struct end *end)
{
	static unsigned turn;
	const unsigned choice = pick(8), number = end->queue.qp.address.qpn;
	const uint8_t vendor = (uint8_t)pick(256);

	printf("QP %u/%u gets fault %u\n", end->port, number, choice);
	if (choice < 6) {
		uint8_t syndrome = syndromes[turn++ % RW_ARRAY_SIZE(syndromes)].code;

		(choice < 2 ? rig.nics->fail_send : rig.nics->fail_receive)((int)end->port, number,
									    syndrome, vendor);
		traffic_post_receives(end);
		traffic_post(choice < 2 ? end : end->peer);
		return;
	}
	if (rw_qp_stop(&end->queue.qp))
		errx(1, "a QP cannot be stopped");
	if (choice == 6)
		return;
	traffic_post(end->peer);
	rig.nics->advance(LONGER_THAN_ALL_RETRIES);
}

/*
 * libmlx5 purges a QP's CQEs when it is reset or destroyed. The direct backend leaves them for the
 * next poll, where they are dropped, as the plugin has muted the queue. So the CQ's record is
 * compared only after that poll.
 */
static struct end *replace(struct end *old)
{
	const unsigned port = old->port, number = old->queue.qp.address.qpn, choice = pick(3);
	const bool waiting = rig_waiting_cqes(old->view.cq, number);
	unsigned long *reached = traffic.coverage->situations;
	struct end *new;

	transcript_queue(&old->view);
	printf("QP %u/%u goes, in way %u\n", port, number, choice);
	if (choice == 0) {
		mute(old);
		if (rw_queue_reset_qp(&old->queue))
			errx(1, "a QP cannot be reset");
		drain(old->queue.cq);
		transcript_queue(&old->view);
		transcript_cqs();
		reached[RESET_WITH_CQES_WAITING] += waiting;
	}
	if (choice < 2) {
		reached[DESTROYED_WITH_CQES_WAITING] += choice && waiting;
		destroy_end(old);
		transcript_cqs();
		return create_any_end(port);
	}

	/* The queue outlives its QP, as a stopped connection's does, and the number is reused. */
	mute(old);
	rw_queue_destroy_qp(&old->queue);
	new = create_any_end(port);
	reached[NUMBER_REUSED_WITH_CQES_WAITING] +=
		waiting && new->queue.cq == old->queue.cq &&new->queue.qp.address.qpn == number;
	drain(old->queue.cq);
	if (lingering)
		destroy_end(lingering);
	lingering = old;
	transcript_cqs();
	return new;
}

static void play_round(void)
{
	struct end **pair = ends[pick(CONNECTIONS)];

	act_anywhere(pick(LONGEST_ROUND));
	break_end(pair[pick(2)]);
	for (unsigned actions = pick(LONGEST_ROUND / 3); actions; actions--)
		act(pair[pick(2)]);
	pair[0] = replace(pair[0]);
	pair[1] = replace(pair[1]);
	connect_ends(pair);
}

/* The direct backend finds a CQE's queue in a hash table, by the low bits of its number. */
static void connect_in_one_bucket(struct end *pair[2])
{
	static struct rw_qp between[RW_DIRECT_BUCKETS - 1];
	unsigned apart;

	pair[0] = create_end(0, 16, 16);
	for (size_t i = 0; i < RW_ARRAY_SIZE(between); i++)
		rig_take_number(&pair[0]->queue, &between[i]);
	pair[1] = create_end(0, 16, 16);
	for (size_t i = 0; i < RW_ARRAY_SIZE(between); i++)
		rw_qp_destroy(&between[i]);
	connect_ends(pair);

	apart = pair[1]->queue.qp.address.qpn - pair[0]->queue.qp.address.qpn;
	traffic.coverage->situations[NUMBERS_IN_ONE_BUCKET] +=
		apart % RW_DIRECT_BUCKETS == 0 && pair[0]->queue.cq == pair[1]->queue.cq;
	for (int i = 0; i < LONGEST_ROUND; i++)
		act(pair[pick(2)]);
}

/* One QP sends to itself, until each of its counters has wrapped. */
static void play_long_run(uint32_t completions)
{
	struct end *end = create_end(0, 64, 64);
	const unsigned long *receives = &traffic.coverage->statuses[1][IBV_WC_SUCCESS];
	const unsigned long goal = *receives + PAST_16_BITS;

	connect_ends((struct end *[]){ end, end });
	traffic.trace_one_in = TRACE_ONE_IN_A_LONG_RUN;
	while (*receives < goal || traffic.coverage->completions < completions) {
		const unsigned long before = *receives;

		for (int i = 0; i < ACTIONS_TO_MOVE; i++)
			act(end);
		if (end->failed || *receives == before)
			errx(1, "a healthy QP has failed or stopped");
	}
}

enum rw_way scenario_reference(unsigned seed)
{
	return seed % 2 ? RW_WAY_PLAIN : RW_WAY_EXTENDED;
}

void scenario_play(unsigned seed, enum rw_way way, uint32_t completions, struct coverage *coverage)
{
	const unsigned variant = (seed - 1) / 2 % 4;

	traffic = (struct traffic){ .random = { 0x330e, (uint16_t)seed, (uint16_t)(seed >> 16) },
				    .coverage = coverage,
				    .trace_one_in = TRACE_ONE_IN,
				    .reference = scenario_reference(seed) };
	if (variant == 2)
		setenv("MLX5_SHUT_UP_BF", "1", 1);
	if (variant == 3)
		setenv("MLX5_POST_SEND_PREFER_BF", "0", 1);
	rig_open(way);
	for (size_t i = 0; i < sizeof(rig_buffers.source); i++)
		rig_buffers.source[i] = (uint8_t)pick(256);

	if (variant == 0 || completions)
		play_long_run(completions);
	traffic.trace_one_in = TRACE_ONE_IN;
	connect_in_one_bucket(ends[0]);
	for (int i = 1; i < CONNECTIONS; i++) {
		ends[i][0] = create_any_end(0);
		ends[i][1] = create_any_end(i % RIG_PORTS);
		connect_ends(ends[i]);
	}
	for (int round = 0; round < ROUNDS; round++)
		play_round();
}
