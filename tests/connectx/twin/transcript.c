#include "connectx/twin/transcript.h"

#include <stdio.h>

#include "connectx/twin/tracer.h"

#define WORD_BYTES 8U
#define NO_CQE (-1)

/* The doorbell page holds this during a call, so that a stored zero shows too. */
#define UNWRITTEN UINT64_C(0xd00dfeedd00dfeed)

static struct call {
	struct queue_view *queue;
	struct cq_view *cq;
	bool traced;

	uint64_t page_told[RIG_PAGE_BYTES / WORD_BYTES];
	struct doorbell doorbell;
	const uint8_t *last_doorbell_store; /* NULL: the last event was not such a store */

	long owner_seen; /* the CQE, if that is yet to be told */
	long being_read;
} call;

static void tell_bytes(const char *name, size_t offset, const uint8_t *bytes, size_t length)
{
	static const char digits[] = "0123456789abcdef";

	printf("  %s +%#zx:", name, offset);
	for (size_t i = 0; i < length; i++) {
		if (i % 4 == 0)
			putchar_unlocked(' ');
		putchar_unlocked(digits[bytes[i] >> 4]);
		putchar_unlocked(digits[bytes[i] & 0xf]);
	}
	putchar_unlocked('\n');
}

/* Halves the range until it is one block, which is far quicker than a look at each. */
static void tell_changes_in(struct area *area, size_t offset, size_t length)
{
	if (!length || !memcmp(area->told + offset, area->memory + offset, length))
		return;
	if (length > MLX5_SEND_WQE_BB) {
		tell_changes_in(area, offset, length / 2);
		tell_changes_in(area, offset + length / 2, length - length / 2);
		return;
	}
	memcpy(area->told + offset, area->memory + offset, length);
	tell_bytes(area->name, offset, area->told + offset, length);
}

static void tell_changes(struct area *area)
{
	tell_changes_in(area, 0, area->length);
}

void transcript_queue(struct queue_view *queue)
{
	tell_changes(&queue->sends);
	tell_changes(&queue->receives);
	tell_changes(&queue->record);
}

void transcript_cqs(void)
{
	for (struct cq_view *cq = rig.cqs; cq; cq = cq->next)
		tell_changes(&cq->record);
}

static void tell_doorbell_page(void)
{
	const uint64_t *page = (const uint64_t *)call.queue->doorbell_page;

	for (unsigned first = 0, end; first < RW_ARRAY_SIZE(call.page_told); first = end + 1) {
		for (end = first;
		     end < RW_ARRAY_SIZE(call.page_told) && page[end] != call.page_told[end]; end++)
			call.page_told[end] = page[end];
		if (end == first)
			continue;
		call.doorbell = (struct doorbell){ first * WORD_BYTES, (end - first) * WORD_BYTES };
		tell_bytes("doorbell page", call.doorbell.offset, (const uint8_t *)&page[first],
			   call.doorbell.bytes);
	}
}

/* Before any other event: the stores that came since the last one. */
static void catch_up(void)
{
	if (call.queue && (call.last_doorbell_store || !call.traced))
		tell_doorbell_page();
	call.last_doorbell_store = NULL;
	if (call.queue)
		transcript_queue(call.queue);
	tell_changes(&call.cq->record);
}

static void on_fence(const char *mnemonic)
{
	catch_up();
	if (call.owner_seen != NO_CQE)
		printf("  looks at the owner bit of CQE %ld\n", call.owner_seen);
	call.owner_seen = call.being_read = NO_CQE;
	printf("  %s\n", mnemonic);
}

/* A doorbell must not be torn, and a BlueFlame copy must go in order of address. */
static void on_doorbell_store(const uint8_t *address)
{
	if (!call.last_doorbell_store)
		catch_up();
	if ((uintptr_t)address % WORD_BYTES || address <= call.last_doorbell_store)
		printf("  a store to the doorbell page is torn or out of order\n");
	call.last_doorbell_store = address;
}

static void on_cq_access(size_t offset, bool is_store)
{
	long entry = (long)(offset / sizeof(struct mlx5_cqe64));

	if (is_store) {
		printf("  writes to CQE %ld\n", entry);
	} else if (offset % sizeof(struct mlx5_cqe64) == offsetof(struct mlx5_cqe64, op_own)) {
		call.owner_seen = entry;
	} else if (entry != call.being_read) {
		printf("  reads CQE %ld\n", entry);
		call.being_read = entry;
	}
}

static void on_access(const void *address, bool is_store)
{
	size_t in_cq = (uintptr_t)address - (uintptr_t)call.cq->ring;

	if (in_cq < call.cq->entries * sizeof(struct mlx5_cqe64)) {
		on_cq_access(in_cq, is_store);
	} else if (call.queue &&
		   (uintptr_t)address - (uintptr_t)call.queue->doorbell_page < RIG_PAGE_BYTES) {
		on_doorbell_store(address);
	} else {
		/* A record. Once the CQ's has moved, the NIC may write over what was being read. */
		catch_up();
		call.being_read = NO_CQE;
	}
}

void transcript_begin(struct queue_view *queue, struct cq_view *cq, bool traced)
{
	static const struct tracer_listener listener = { on_fence, on_access };

	call.queue = queue;
	call.cq = cq;
	call.traced = traced;
	call.doorbell = (struct doorbell){ 0 };
	call.owner_seen = call.being_read = NO_CQE;
	if (queue) {
		for (size_t i = 0; i < RW_ARRAY_SIZE(call.page_told); i++)
			call.page_told[i] = UNWRITTEN;
		memcpy(queue->doorbell_page, call.page_told, RIG_PAGE_BYTES);
	}
	if (!traced)
		return;
	if (queue) {
		tracer_watch(queue->doorbell_page, RIG_PAGE_BYTES, TRACER_STORES);
		tracer_watch(queue->record.memory, queue->record.length, TRACER_STORES);
	}
	tracer_watch(cq->record.memory, cq->record.length, TRACER_STORES);
	tracer_watch(cq->ring, cq->entries * sizeof(*cq->ring), TRACER_LOADS_AND_STORES);
	tracer_start(&listener);
}

struct doorbell transcript_end(void)
{
	if (call.traced)
		tracer_stop();
	catch_up();
	if (call.queue) {
		/* The emulated NIC takes a word that is not zero for a doorbell, and clears it. */
		memset(call.queue->doorbell_page, 0, RIG_PAGE_BYTES);
		memcpy(call.queue->doorbell_page + call.doorbell.offset,
		       (const uint8_t *)call.page_told + call.doorbell.offset, call.doorbell.bytes);
	}
	return call.doorbell;
}
