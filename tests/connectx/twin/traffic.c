#include "connectx/twin/traffic.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include "connectx/twin/transcript.h"

#define HALF_BYTES 256U
#define FIRST_BLOCK_INLINE 28U
#define COUNTER_END 0x10000U
#define LONGEST_PAYLOAD 4096U
#define TRACES_OF_A_RARITY 2

struct traffic traffic;

struct post {
	bool usual; /* by rw_queue_write or rw_queue_write_imm, and not as a chain */
	unsigned count;
	struct wr {
		enum request request;
		uint64_t id;
		struct rw_span span;
		uint32_t imm;
		bool signalled, on_gpu, inlined;
	} wrs[RW_MAX_CHAIN];
};

unsigned pick(unsigned count)
{
	return (unsigned)nrand48(traffic.random) % count;
}

static void reach(enum situation situation, bool reached)
{
	traffic.coverage->situations[situation] += reached;
}

static bool is_rare(enum situation situation)
{
	return traffic.coverage->situations[situation] < TRACES_OF_A_RARITY;
}

/* A traced call takes a thousand times as long, so most are not. */
static bool choose_to_trace(bool may_reach_a_rarity)
{
	bool traced = one_in(traffic.trace_one_in) || may_reach_a_rarity;

	traffic.coverage->calls++;
	traffic.coverage->traced_calls += traced;
	return traced;
}

static uint32_t choose_length(void)
{
	if (one_in(10))
		return 0;
	return one_in(5) ? 1 + pick(LONGEST_PAYLOAD) : 1 + pick(MAX_INLINE + 4);
}

static uint64_t somewhere_in(const uint8_t *buffer)
{
	return (uintptr_t)buffer + pick(RIG_BUFFER_BYTES - LONGEST_PAYLOAD);
}

static uint64_t any_bits(void)
{
	uint64_t high = (uint32_t)jrand48(traffic.random);

	return high << 32 | (uint32_t)jrand48(traffic.random);
}

/* A QP that has failed only flushes a WR, so every bit of every field can be tried on it. */
static void scramble(struct rw_span *span)
{
	span->remote = any_bits();
	span->lkey = (uint32_t)any_bits();
	span->rkey = (uint32_t)any_bits();
	if (span->length > MAX_INLINE) {
		span->local = any_bits();
		span->length += pick(INT32_MAX - LONGEST_PAYLOAD);
	}
}

static struct wr choose_wr(const struct end *end)
{
	struct wr wr = { .request = one_in(2) ? WRITE_WITH_IMM : pick(REQUESTS) };

	if (wr.request == WRITE_WITH_IMM && !end->peer->recv_depth)
		wr.request = WRITE;
	wr.id = rw_wr_id(&end->queue, pick(256), RW_WR_CHUNK);
	wr.span.local =
		somewhere_in(wr.request == READ ? rig_buffers.read_back : rig_buffers.source);
	wr.span.remote = somewhere_in(rig_buffers.target);
	wr.span.lkey = rig.keys[end->port].local;
	wr.span.rkey = rig.keys[end->peer->port].remote;
	wr.span.length = choose_length();
	if (end->failed)
		scramble(&wr.span);
	wr.imm = (uint32_t)any_bits();
	wr.signalled = one_in(2);
	wr.on_gpu = wr.request == READ || one_in(8);
	return wr;
}

static bool can_be_usual(const struct wr *wr)
{
	if (wr->request == WRITE)
		return !wr->signalled && !wr->on_gpu && wr->span.length;
	return wr->request == WRITE_WITH_IMM && wr->signalled;
}

static void choose_post(const struct end *end, unsigned count, struct post *post)
{
	unsigned unsignalled = end->posted - end->last_signalled;

	post->count = count;
	for (struct wr *wr = post->wrs; wr < post->wrs + count; wr++) {
		*wr = choose_wr(end);
		wr->inlined = rw_inline_flag(&end->queue, wr->span.length, wr->on_gpu);
		/* A queue that is full of unsignalled WRs would stay so. */
		wr->signalled |= ++unsignalled == end->send_depth;
		if (wr->signalled)
			unsignalled = 0;
	}
	post->usual = count == 1 && can_be_usual(post->wrs) && !one_in(4);
}

static RW_POOL_LOCKED int post_usual(struct rw_queue *queue, const struct wr *wr)
{
	if (wr->request == WRITE) {
		rw_queue_prepare_write(queue, RW_WR_OFFER, wr->span.lkey, wr->span.rkey);
		return rw_queue_write(queue, wr->span.local, wr->span.remote, wr->span.length);
	}
	rw_queue_prepare_write_imm(queue, RW_WR_CHUNK);
	return rw_queue_write_imm(queue, wr->span, wr->imm, wr->on_gpu);
}

static RW_POOL_LOCKED int post_chain(struct rw_queue *queue, const struct post *post)
{
	struct rw_chain chain;

	rw_chain_begin(&chain, queue);
	for (const struct wr *wr = post->wrs; wr < post->wrs + post->count; wr++) {
		unsigned flags =
			(wr->signalled ? RW_SIGNALLED : 0) | (wr->inlined ? RW_INLINED : 0);

		if (wr->request == WRITE)
			rw_chain_write(&chain, wr->id, wr->span, flags);
		else if (wr->request == WRITE_WITH_IMM)
			rw_chain_write_imm(&chain, wr->id, wr->span, flags, wr->imm);
		else
			rw_chain_read(&chain, wr->id, wr->span, flags);
	}
	return rw_chain_commit(&chain);
}

static void tell_post(const struct end *end, const struct post *post)
{
	static const char *const names[] = { "write", "write-imm", "read" };

	printf("QP %u/%u posts%s:", end->port, end->queue.qp.address.qpn,
	       post->usual ? "" : " a chain");
	for (const struct wr *wr = post->wrs; wr < post->wrs + post->count; wr++)
		printf(" %s of %u%s%s;", names[wr->request], wr->span.length,
		       wr->inlined ? " inline" : "", wr->signalled ? " signalled" : "");
	printf("\n");
}

static unsigned blocks_of(const struct wr *wr)
{
	return wr->inlined && wr->span.length > FIRST_BLOCK_INLINE ? 2 : 1;
}

/*
 * libmlx5's two ways differ in the immediate of a WQE that has none, which the NIC ignores.
 * ibv_post_send writes 0 there, as the direct backend does, and ibv_wr_* leaves what it finds.
 */
static void clear_immediates(const struct end *end, const struct wr *wr, unsigned count,
			     uint32_t block)
{
	for (; count; count--, block += blocks_of(wr++)) {
		size_t at = (size_t)(block % end->view.blocks) * MLX5_SEND_WQE_BB;

		((struct mlx5_wqe_ctrl_seg *)(end->view.sends.memory + at))->imm = 0;
	}
}

static void count_wrs(struct end *end, const struct post *post, uint32_t block)
{
	struct coverage *coverage = traffic.coverage;

	for (const struct wr *wr = post->wrs; wr < post->wrs + post->count; wr++) {
		enum payload payload = wr->inlined ? INLINE : wr->span.length ? POINTER : EMPTY;

		coverage->requests[wr->request][payload][wr->signalled]++;
		if (wr->inlined)
			coverage->inlined[(block + 1) % end->view.blocks == 0][wr->span.length]++;
		block += blocks_of(wr);
		end->posted++;
		if (wr->signalled)
			end->signalled[end->signals++ % RW_MAX_SEND_DEPTH] = end->last_signalled =
				end->posted;
	}
	if (block % COUNTER_END != rig_counter(&end->view.record, MLX5_SND_DBR))
		errx(1, "the send queue should have reached block %u", block);
}

static void count_traced_post(const struct end *end, const struct post *post, uint32_t block,
			      struct doorbell doorbell, bool after_another_qp)
{
	traffic.coverage->chains[post->count] += !post->usual;
	reach(post->wrs[0].request == WRITE ? USUAL_WRITE : USUAL_WRITE_WITH_IMM, post->usual);
	reach(post->count > 1 ? EIGHT_BYTE_DOORBELL : LONE_WQE_WITHOUT_BLUEFLAME,
	      doorbell.bytes == sizeof(uint64_t));
	reach(BLUEFLAME_OF_ONE_BLOCK, doorbell.bytes == MLX5_SEND_WQE_BB);
	reach((block + 1) % end->view.blocks ? BLUEFLAME_OF_TWO_BLOCKS : BLUEFLAME_ACROSS_THE_END,
	      doorbell.bytes == 2 * MLX5_SEND_WQE_BB);
	reach(doorbell.offset / HALF_BYTES % 2 ? SECOND_HALF : FIRST_HALF, doorbell.bytes);
	reach(REGISTER_LAST_RUNG_BY_ANOTHER_QP, after_another_qp);
	reach(SEND_COUNTER_WRAPS, rig_counter(&end->view.record, MLX5_SND_DBR) < block);
}

/* 0: there is no room. More than room: the post is to be refused. */
static unsigned choose_count(const struct end *end, unsigned room)
{
	unsigned count = one_in(2) ? 1 : 1 + pick(RW_MAX_CHAIN);

	/* ibv_post_send would post the part that fits, and has room to the ring's end. */
	if (traffic.reference == RW_WAY_EXTENDED && !end->failed && one_in(8))
		return count;
	return RW_MIN(count, room);
}

static bool may_reach_a_rarity(const struct end *end, const struct post *post, uint32_t block)
{
	const struct wr *first = post->wrs;

	return block + 2 * post->count >= COUNTER_END ||
	       ((block + 1) % end->view.blocks == 0 && post->count == 1 && first->inlined &&
		is_rare(BLUEFLAME_ACROSS_THE_END) && is_rare(LONE_WQE_WITHOUT_BLUEFLAME));
}

void traffic_post(struct end *end)
{
	static uint32_t last_to_ring[RIG_PORTS];
	unsigned room = end->send_depth - (end->posted - end->vouched_for);
	uint32_t block = rig_counter(&end->view.record, MLX5_SND_DBR);
	uint32_t number = end->queue.qp.address.qpn;
	struct doorbell doorbell;
	struct post post;
	bool traced;
	int result;

	choose_post(end, choose_count(end, room), &post);
	if (!post.count)
		return;
	tell_post(end, &post);
	if (traffic.reference == RW_WAY_EXTENDED)
		clear_immediates(end, post.wrs, RW_MIN(post.count, room), block);
	traced = choose_to_trace(may_reach_a_rarity(end, &post, block));

	rw_pool_lock(rig.pool);
	transcript_begin(&end->view, end->view.cq, traced);
	result = post.usual ? post_usual(&end->queue, post.wrs) : post_chain(&end->queue, &post);
	doorbell = transcript_end();
	rw_pool_unlock(rig.pool);

	printf("  gives %d\n", result);
	if (result != (post.count > room ? -ENOMEM : 0))
		errx(1, "%u WRs gave %d, with room for %u", post.count, result, room);
	if (result) {
		reach(room ? CHAIN_REFUSED_PARTWAY : POST_REFUSED, true);
		return;
	}
	count_wrs(end, &post, block);
	reach(POST_IN_THE_ERROR_STATE, end->failed);
	if (traced)
		count_traced_post(end, &post, block, doorbell,
				  last_to_ring[end->port] && last_to_ring[end->port] != number);
	last_to_ring[end->port] = number;
	rig.nics->advance(0); /* it takes the doorbell */
}

void traffic_post_receives(struct end *end)
{
	uint32_t before = rig_counter(&end->view.record, MLX5_RCV_DBR);
	unsigned room = end->recv_depth - end->receives_out;
	unsigned asked = 1 + pick(RW_MAX_RECV_CHAIN), count;
	bool traced;
	int result;

	if (!one_in(8))
		asked = RW_MIN(asked, room);
	if (!end->recv_depth || !asked)
		return;
	count = asked;
	printf("QP %u/%u posts %u receives\n", end->port, end->queue.qp.address.qpn, count);
	traced = choose_to_trace(before + count >= COUNTER_END);

	rw_pool_lock(rig.pool);
	transcript_begin(&end->view, end->view.cq, traced);
	result = rw_queue_post_recvs(&end->queue, &count);
	transcript_end();
	rw_pool_unlock(rig.pool);

	printf("  gives %d, with %u posted\n", result, count);
	if (count != RW_MIN(asked, room))
		errx(1, "%u of %u receives were posted, with room for %u", count, asked, room);
	end->receives_out += count;
	reach(RECEIVES_REFUSED_PARTWAY, result && count);
	reach(RECEIVE_RING_WRAPS, traced && before % end->recv_depth + count > end->recv_depth);
	reach(RECEIVE_COUNTER_WRAPS,
	      traced && rig_counter(&end->view.record, MLX5_RCV_DBR) < before);
}

void traffic_poll(struct cq_view *cq)
{
	uint32_t at = rig_counter(&cq->record, 0) % cq->entries;
	bool traced = choose_to_trace(at + RW_POLL_BATCH > cq->entries && is_rare(OWNER_BIT_FLIPS));
	struct rw_completion batch[RW_POLL_BATCH];
	int count;

	memset(batch, 0x5a, sizeof(batch));
	printf("polls\n");
	rw_pool_lock(rig.pool);
	/* Extended verbs may leave the rest for the next poll, which is not libmlx5's doing. */
	cq->cq->short_polls = 0;
	cq->cq->editors = one_in(8); /* they then poll by ibv_poll_cq */
	transcript_begin(NULL, cq, traced);
	count = rw_cq_next_completions(cq->cq, batch);
	transcript_end();
	cq->cq->editors = 0;
	printf("  gives %d\n", count);
	if (count < 0)
		errx(1, "a poll gave %d", count);
	rw_cq_dispatch(rig.pool, cq->cq, batch, count);
	rw_pool_unlock(rig.pool);

	if (!traced)
		return;
	reach(EMPTY_POLL, count == 0);
	reach(FULL_BATCH, count == RW_POLL_BATCH);
	reach(OWNER_BIT_FLIPS, at + (unsigned)count > cq->entries);
	reach(POLL_OF_AN_ERROR, count && rw_completion_status(batch) != IBV_WC_SUCCESS);
}

/* It tells of the fields that verbs define for that completion. */
void traffic_completed(struct rw_queue *queue, const struct rw_completion *completion)
{
	struct end *end = rw_container_of(queue, struct end, queue);
	enum ibv_wc_status status = rw_completion_status(completion);
	bool receive = rw_completion_kind(completion) == RW_WR_RECV;

	printf("  completes %#" PRIx64 ", status %d", rw_completion_wr_id(completion), status);
	if (status != IBV_WC_SUCCESS)
		printf(", vendor error %#x", rw_completion_vendor_error(completion));
	else if (receive)
		printf(", immediate %#x, length %u", rw_completion_imm(completion),
		       rw_completion_length(completion));
	printf("\n");

	traffic.coverage->completions++;
	traffic.coverage->statuses[receive][RW_MIN(status, IBV_WC_GENERAL_ERR)]++;
	reach(receive ? RECEIVE_FLUSHED : SEND_FLUSHED,
	      end->failed && status == IBV_WC_WR_FLUSH_ERR);
	end->failed |= status != IBV_WC_SUCCESS;
	if (receive)
		end->receives_out--;
	else if (status == IBV_WC_SUCCESS)
		end->vouched_for = end->signalled[end->signals_seen++ % RW_MAX_SEND_DEPTH];
}
