/* Which send fills which buffer, how many may be open, and what test reports. */
#include "contract/contract.h"

#define SLOT ((size_t)512)
#define SLOTS ((size_t)NCCL_MAX_REQUESTS * MAX_GROUP)

/* A connection with a row of slots. The message for slot i has key i and size_of(i) bytes. */
struct row {
	struct side side;
	struct buffer buffer;
};

static size_t size_of(size_t slot)
{
	return slot % 5 == 4 ? 0 : 100 + slot;
}

static void open_row(struct end *end, struct row *row)
{
	row->side = bed_open(end);
	row->buffer = buffer_new(&row->side, bed_memory(end), SLOTS * SLOT);
	blank_fill(row->buffer.view, row->buffer.size);
	for (size_t slot = 0; row->side.sends && slot < SLOTS; slot++)
		pattern_fill(row->buffer.view + slot * SLOT, SLOT, slot);
}

static void close_row(struct row *row)
{
	buffer_free(&row->side, &row->buffer);
	side_close(&row->side);
}

static void *send_slot(struct row *row, size_t slot, int tag)
{
	return side_send(&row->side, &row->buffer, slot * SLOT, size_of(slot), tag);
}

static void *receive_slots(struct row *row, size_t first, int count, int *tags)
{
	void *data[MAX_GROUP], *mrs[MAX_GROUP], *request = NULL;
	size_t sizes[MAX_GROUP];

	for (int i = 0; i < count; i++) {
		data[i] = row->buffer.data + (first + (size_t)i) * SLOT;
		mrs[i] = row->buffer.mr;
		sizes[i] = SLOT;
	}
	guarded_while(!request)
		check_ok(rw_net_irecv(row->side.net, row->side.comm, count, data, sizes, tags, mrs,
				      &request));
	return request;
}

static void check_slot(struct row *row, size_t slot, size_t size)
{
	side_flush(&row->side, &row->buffer, slot * SLOT, (int)size);
	pattern_check(row->buffer.view + slot * SLOT, size, slot);
	blank_check(row->buffer.view + slot * SLOT + size, SLOT - size);
}

static void finish_slots(struct row *row, void *request, size_t first, int count)
{
	int sizes[MAX_GROUP];

	side_finish(&row->side, request, sizes);
	for (int i = 0; i < count; i++) {
		assert_int_equal(sizes[i], size_of(first + (size_t)i));
		check_slot(row, first + (size_t)i, (size_t)sizes[i]);
	}
}

static void a_send_fills_the_first_free_buffer_with_its_tag(struct end *end)
{
	int tags[] = { 7, INT32_MAX, 7, 0, 7, 65543 };
	static const size_t order[] = { 5, 3, 0, 2, 1, 4 };
	void *requests[RW_ARRAY_SIZE(order)];
	struct row row;

	open_row(end, &row);
	if (row.side.sends) {
		for (size_t i = 0; i < RW_ARRAY_SIZE(order); i++)
			requests[i] = send_slot(&row, order[i], tags[order[i]]);
		for (size_t i = 0; i < RW_ARRAY_SIZE(order); i++)
			side_finish(&row.side, requests[i], NULL);
	} else {
		finish_slots(&row, receive_slots(&row, 0, 6, tags), 0, 6);
	}
	close_row(&row);
}

/* Ranks that share a comm send when they are ready. isend may say "later", but must not mismatch.
 */
static void a_send_may_belong_to_a_later_receive(struct end *end)
{
	int tags[] = { 1, 2, 3 };
	void *requests[3] = { NULL };
	struct row row;

	open_row(end, &row);
	for (size_t slot = 0; !row.side.sends && slot < 3; slot++)
		requests[slot] = receive_slots(&row, slot, 1, &tags[slot]);
	barrier(end);
	guarded_while(!requests[0] || !requests[1] || !requests[2]) {
		for (size_t slot = 3; slot--;) {
			if (!requests[slot])
				check_ok(rw_net_isend(row.side.net, row.side.comm,
						      row.buffer.data + slot * SLOT, size_of(slot),
						      tags[slot], row.buffer.mr, &requests[slot]));
		}
	}
	for (size_t slot = 0; slot < 3; slot++) {
		if (row.side.sends)
			side_finish(&row.side, requests[slot], NULL);
		else
			finish_slots(&row, requests[slot], slot, 1);
	}
	close_row(&row);
}

static void a_group_is_not_done_until_its_last_send(struct end *end)
{
	int tags[] = { 0, 1 };
	struct row row;
	void *request;

	open_row(end, &row);
	request = row.side.sends ? send_slot(&row, 1, 1) : receive_slots(&row, 0, 2, tags);
	barrier(end);
	for (int i = 0; !row.side.sends && i < 20; i++) {
		assert_false(side_is_done(&row.side, request, NULL));
		real_sleep(100 * RW_USEC);
	}
	barrier(end);
	if (row.side.sends) {
		side_finish(&row.side, send_slot(&row, 0, 0), NULL);
		side_finish(&row.side, request, NULL);
	} else {
		finish_slots(&row, request, 0, 2);
	}
	close_row(&row);
}

/* Nothing is tested until all is posted, and then the newest comes first. */
static void every_request_can_be_open_and_tested_in_any_order(struct end *end)
{
	int tags[MAX_GROUP] = { 0, 1, 2, 3, 4, 5, 6, 7 };
	void *requests[SLOTS];
	struct row row;

	open_row(end, &row);
	if (row.side.sends) {
		for (size_t slot = 0; slot < SLOTS; slot++)
			requests[slot] = send_slot(&row, slot, tags[slot % MAX_GROUP]);
		barrier(end);
		for (size_t slot = SLOTS; slot--;)
			side_finish(&row.side, requests[slot], NULL);
	} else {
		for (size_t i = 0; i < NCCL_MAX_REQUESTS; i++)
			requests[i] = receive_slots(&row, i * MAX_GROUP, MAX_GROUP, tags);
		barrier(end);
		for (size_t i = NCCL_MAX_REQUESTS; i--;)
			finish_slots(&row, requests[i], i * MAX_GROUP, MAX_GROUP);
	}
	close_row(&row);
}

/* The receiver makes no call between posting and the sender's last completion. */
static void sends_finish_while_the_receiver_is_not_called(struct end *end)
{
	void *requests[NCCL_MAX_REQUESTS];
	struct row row;
	int tag = 0;

	open_row(end, &row);
	prove(&row.side);
	for (size_t slot = 0; slot < NCCL_MAX_REQUESTS; slot++) {
		if (row.side.sends)
			side_finish(&row.side, send_slot(&row, slot, tag), NULL);
		else
			requests[slot] = receive_slots(&row, slot, 1, &tag);
	}
	barrier(end);
	for (size_t slot = 0; !row.side.sends && slot < NCCL_MAX_REQUESTS; slot++)
		finish_slots(&row, requests[slot], slot, 1);
	close_row(&row);
}

static void an_empty_send_uses_up_a_receive(struct end *end)
{
	static const size_t posted[] = { SLOT, 0, SLOT, 0, SLOT }, sent[] = { 0, 0, 0, 0, 9 };
	struct row row;

	open_row(end, &row);
	for (size_t slot = 0; slot < RW_ARRAY_SIZE(posted); slot++) {
		const size_t offset = slot * SLOT;
		int size = -1;

		side_finish(&row.side,
			    row.side.sends
				    ? side_send(&row.side, &row.buffer, offset, sent[slot], 0)
				    : side_recv(&row.side, &row.buffer, offset, posted[slot], 0),
			    &size);
		assert_int_equal(size, sent[slot]);
		if (!row.side.sends)
			check_slot(&row, slot, sent[slot]);
	}
	close_row(&row);
}

/* Under v8 alone, NCCL sends a registered buffer whole, whatever the receive has room for. */
static void a_send_larger_than_its_receive_is_cut_to_fit(struct end *end)
{
	struct row row;

	open_row(end, &row);
	for (size_t slot = 0; slot < 3; slot++) {
		int size = -1;

		if (row.side.sends) {
			side_finish(&row.side,
				    side_send(&row.side, &row.buffer, slot * SLOT, SLOT, 0), NULL);
			continue;
		}
		side_finish(&row.side,
			    side_recv(&row.side, &row.buffer, slot * SLOT, 100 * slot, 0), &size);
		assert_int_equal(size, 100 * slot);
		check_slot(&row, slot, 100 * slot);
	}
	barrier(end);
	close_row(&row);
}

/* With NCCL_IB_TIMEOUT=0, an error that waited as that of a lost peer does would never come. */
static void a_send_larger_than_its_receive_is_an_error(struct end *end)
{
	nccl_result_t result;
	void *request = NULL;
	struct row row;

	open_row(end, &row);
	if (row.side.sends) {
		wait_until((result = rw_net_isend(row.side.net, row.side.comm, row.buffer.data,
						  SLOT, 0, row.buffer.mr, &request)) ||
			   request);
		check_gives(result, NCCL_INVALID_USAGE);
		assert_null(request);
	} else {
		request = side_recv(&row.side, &row.buffer, 0, SLOT - 1, 0);
		check_gives(side_try_finish(&row.side, request, NULL), NCCL_REMOTE_ERROR);
		blank_check(row.buffer.view, row.buffer.size);
	}
	barrier(end);
	expect_warnings(ANY_END, "sending on|send of 512 bytes|receive of 511", 1);
	expect_warnings(ANY_END, "receiving on|send of 512 bytes|receive of 511", 1);
	close_row(&row);
}

/* NCCL cannot retry a flush, so each of its open receives must be able to have one. */
static void every_receive_can_have_a_flush_open(struct end *end)
{
	void *requests[NCCL_MAX_REQUESTS];
	struct row row;

	open_row(end, &row);
	for (size_t slot = 0; slot < NCCL_MAX_REQUESTS; slot++) {
		void *data = row.buffer.data + slot * SLOT;
		int size = SLOT;

		if (row.side.sends) {
			side_finish(&row.side,
				    side_send(&row.side, &row.buffer, slot * SLOT, SLOT, 0), NULL);
			continue;
		}
		side_finish(&row.side, side_recv(&row.side, &row.buffer, slot * SLOT, SLOT, 0),
			    NULL);
		requests[slot] = NULL;
		check_ok(rw_net_iflush(row.side.net, row.side.comm, 1, &data, &size, &row.buffer.mr,
				       &requests[slot]));
	}
	for (size_t slot = NCCL_MAX_REQUESTS; !row.side.sends && slot--;) {
		if (requests[slot])
			side_finish(&row.side, requests[slot], NULL);
		pattern_check(row.buffer.view + slot * SLOT, SLOT, slot);
	}
	close_row(&row);
}

const struct contract_case matching_cases[] = {
	CONTRACT_CASE(a_send_fills_the_first_free_buffer_with_its_tag),
	CONTRACT_CASE(a_send_may_belong_to_a_later_receive),
	CONTRACT_CASE(a_group_is_not_done_until_its_last_send),
	CONTRACT_CASE(every_request_can_be_open_and_tested_in_any_order, MOVES_DATA | GROUPS),
	CONTRACT_CASE(sends_finish_while_the_receiver_is_not_called),
	CONTRACT_CASE(an_empty_send_uses_up_a_receive, EVERY_BED),
	CONTRACT_CASE(a_send_larger_than_its_receive_is_cut_to_fit, .oldest_abi = 8,
		      .newest_abi = 8),
	CONTRACT_CASE(a_send_larger_than_its_receive_is_an_error, MAY_WARN, .newest_abi = 7,
		      .env = "NCCL_IB_TIMEOUT=0", .beyond_nccl = "cuts it"),
	CONTRACT_CASE(a_send_larger_than_its_receive_is_an_error, MAY_WARN, .oldest_abi = 9,
		      .env = "NCCL_IB_TIMEOUT=0", .beyond_nccl = "cuts it"),
	CONTRACT_CASE(every_receive_can_have_a_flush_open, NEEDS_GPU),
	{ NULL },
};
