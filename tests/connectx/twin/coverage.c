#include "connectx/twin/coverage.h"

#include <infiniband/mlx5dv.h>
#include <stdarg.h>
#include <stdio.h>

const struct syndrome syndromes[] = {
	{ MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, IBV_WC_LOC_LEN_ERR },
	{ MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, IBV_WC_LOC_QP_OP_ERR },
	{ MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, IBV_WC_LOC_PROT_ERR },
	{ MLX5_CQE_SYNDROME_WR_FLUSH_ERR, IBV_WC_WR_FLUSH_ERR },
	{ MLX5_CQE_SYNDROME_MW_BIND_ERR, IBV_WC_MW_BIND_ERR },
	{ MLX5_CQE_SYNDROME_BAD_RESP_ERR, IBV_WC_BAD_RESP_ERR },
	{ MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR, IBV_WC_LOC_ACCESS_ERR },
	{ MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR, IBV_WC_REM_INV_REQ_ERR },
	{ MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR, IBV_WC_REM_ACCESS_ERR },
	{ MLX5_CQE_SYNDROME_REMOTE_OP_ERR, IBV_WC_REM_OP_ERR },
	{ MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR, IBV_WC_RETRY_EXC_ERR },
	{ MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR, IBV_WC_RNR_RETRY_EXC_ERR },
	{ MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR, IBV_WC_REM_ABORT_ERR },
	{ 0xee, IBV_WC_GENERAL_ERR },
};

#define NAME(situation) [situation] = #situation

static const char *const names[SITUATIONS] = {
	NAME(USUAL_WRITE),
	NAME(USUAL_WRITE_WITH_IMM),
	NAME(EIGHT_BYTE_DOORBELL),
	NAME(LONE_WQE_WITHOUT_BLUEFLAME),
	NAME(BLUEFLAME_OF_ONE_BLOCK),
	NAME(BLUEFLAME_OF_TWO_BLOCKS),
	NAME(BLUEFLAME_ACROSS_THE_END),
	NAME(FIRST_HALF),
	NAME(SECOND_HALF),
	NAME(REGISTER_LAST_RUNG_BY_ANOTHER_QP),
	NAME(SEND_COUNTER_WRAPS),
	NAME(RECEIVE_RING_WRAPS),
	NAME(RECEIVE_COUNTER_WRAPS),
	NAME(EMPTY_POLL),
	NAME(FULL_BATCH),
	NAME(OWNER_BIT_FLIPS),
	NAME(POLL_OF_AN_ERROR),
	NAME(POST_REFUSED),
	NAME(CHAIN_REFUSED_PARTWAY),
	NAME(RECEIVES_REFUSED_PARTWAY),
	NAME(POST_IN_THE_ERROR_STATE),
	NAME(SEND_FLUSHED),
	NAME(RECEIVE_FLUSHED),
	NAME(RESET_WITH_CQES_WAITING),
	NAME(DESTROYED_WITH_CQES_WAITING),
	NAME(NUMBER_REUSED_WITH_CQES_WAITING),
	NAME(NUMBERS_IN_ONE_BUCKET),
};

void coverage_add(struct coverage *sum, const struct coverage *part)
{
	for (size_t i = 0; i < sizeof(*sum) / sizeof(unsigned long); i++)
		((unsigned long *)sum)[i] += ((const unsigned long *)part)[i];
}

static RW_PRINTF(2, 3) unsigned gap(unsigned long count, const char *format, ...)
{
	va_list args;

	if (count)
		return 0;
	printf("never reached: ");
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	printf("\n");
	return 1;
}

static unsigned request_gaps(const struct coverage *coverage)
{
	static const char *const requests[] = { "write", "write with immediate", "read" };
	static const char *const payloads[] = { "no payload", "a pointer", "inline data" };
	unsigned gaps = 0;

	for (int request = 0; request < REQUESTS; request++) {
		for (int payload = 0; payload < (request == READ ? INLINE : PAYLOADS); payload++) {
			const unsigned long *counts = coverage->requests[request][payload];

			gaps += gap(counts[0] && counts[1], "a %s with %s, signalled and not",
				    requests[request], payloads[payload]);
		}
	}
	for (int length = 1; length <= RW_MAX_CHAIN; length++)
		gaps += gap(coverage->chains[length], "a traced chain of %d", length);
	for (int length = 1; length <= MAX_INLINE; length++)
		gaps += gap(coverage->inlined[0][length] && coverage->inlined[1][length],
			    "%d bytes inline, in the ring's last block and elsewhere", length);
	return gaps;
}

unsigned coverage_gaps(const struct coverage *coverage)
{
	unsigned gaps = request_gaps(coverage);

	for (int i = 0; i < SITUATIONS; i++)
		gaps += gap(coverage->situations[i], "%s", names[i]);
	for (int receive = 0; receive < 2; receive++) {
		const char *what = receive ? "receive" : "send";

		gaps += gap(coverage->statuses[receive][IBV_WC_SUCCESS], "a good %s", what);
		for (size_t i = 0; i < RW_ARRAY_SIZE(syndromes); i++)
			gaps += gap(coverage->statuses[receive][syndromes[i].status],
				    "a %s with syndrome %#x", what, syndromes[i].code);
	}
	return gaps;
}
