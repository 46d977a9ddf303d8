/* A page is plain memory, so a doorbell may hide another: it rings for all the page's queues. */
#include "connectx/nic/uar.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "connectx/nic/clock.h"
#include "connectx/nic/dma.h"
#include "connectx/nic/wqe.h"

#define HALVES 4 /* of a page's two registers */
#define HALF_WORDS (BLUEFLAME_HALF_BYTES / sizeof(uint64_t))
#define COPY_WAITS 500
#define COPY_WAIT_US 1000

static int user_protection = PROT_READ | PROT_WRITE;

static int map_twice(struct uar *uar)
{
	const int fd = memfd_create("connectx-uar", MFD_CLOEXEC);

	if (fd < 0)
		return errno;
	if (ftruncate(fd, PAGE_BYTES))
		die("no memory for a UAR page");
	uar->page = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	uar->user_page = mmap(NULL, PAGE_BYTES, user_protection, MAP_SHARED, fd, 0);
	if (uar->page == MAP_FAILED || uar->user_page == MAP_FAILED)
		die("cannot map a UAR page");
	close(fd);
	return 0;
}

void *uar_map(struct object *context, off_t offset)
{
	struct uar *uar;
	int err;

	fabric_lock();
	uar = object_find(context->nic, KIND_UAR, (uint32_t)(offset / PAGE_BYTES));
	err = uar && uar->object.context == context && !uar->page ? map_twice(uar) : EINVAL;
	fabric_unlock();
	if (!err)
		return uar->user_page;
	errno = err;
	return MAP_FAILED;
}

void uar_unmap(struct uar *uar)
{
	if (uar->page && uar->object.process == this_process())
		munmap(uar->page, PAGE_BYTES);
}

void uar_protect(int protection)
{
	struct uar *uar;

	user_protection = protection;
	for (uint32_t cursor = 0; (uar = own_next(KIND_UAR, &cursor));) {
		if (uar->page)
			mprotect(uar->user_page, PAGE_BYTES, protection);
	}
}

static uint64_t *half_of(const struct uar *uar, size_t half)
{
	return (uint64_t *)(uar->page + BLUEFLAME_OFFSET + half * BLUEFLAME_HALF_BYTES);
}

/* Returns the number of new WQEs. */
static unsigned announce(struct qp *qp)
{
	uint16_t index = qp->at.announced;
	unsigned wqes = 0;
	uint32_t record;

	dma_read_record(&qp->object, &qp->record[MLX5_SND_DBR], &record);
	if ((uint16_t)(record - qp->at.retired) > qp->sq_blocks ||
	    (uint16_t)(record - index) > qp->sq_blocks)
		QP_DIE(qp, "send queue overrun, with %u blocks posted, %u done and room for %u",
		       record, qp->at.retired, qp->sq_blocks);
	if (qp->at.placed == qp->at.announced)
		qp->at.busy_since = clock_now();
	qp->at.announced = (uint16_t)record;
	for (struct wqe wqe; index != qp->at.announced; index += wqe.blocks, wqes++)
		wqe_fetch(qp, index, &wqe);
	return wqes;
}

/* Adds what the half holds now to what was taken from it before. */
static void take(uint64_t *half, uint64_t taken[HALF_WORDS])
{
	for (size_t word = 0; word < HALF_WORDS; word++)
		taken[word] |= __atomic_exchange_n(&half[word], 0, __ATOMIC_ACQ_REL);
}

/* A doorbell is the first eight bytes of a WQE, and BlueFlame goes on to its last block. */
static void compare_with_wqe(const struct uar *uar, uint64_t *half, uint64_t taken[HALF_WORDS])
{
	const struct mlx5_wqe_ctrl_seg *control = (const void *)taken;
	const struct qp *qp = qp_find(uar->object.nic, be32toh(control->qpn_ds) >> 8);
	const uint16_t index = (uint16_t)(be32toh(control->opmod_idx_opcode) >> 8);
	size_t length = sizeof(*half);
	struct wqe wqe;

	if (!qp || qp->uar != uar)
		die("NIC %u: a doorbell names queue pair %#x, which is not of its page",
		    uar->object.nic->number, be32toh(control->qpn_ds) >> 8);
	if ((uint16_t)(qp->at.announced - index - 1) >= qp->sq_blocks)
		QP_DIE(qp, "a doorbell for index %u came before its record", index);
	wqe_fetch(qp, index, &wqe);
	for (size_t word = 1; word < HALF_WORDS; word++) {
		if (taken[word])
			length = (size_t)wqe.segments * SEGMENT_BYTES;
	}
	if (length > BLUEFLAME_HALF_BYTES)
		QP_DIE(qp, "the WQE at index %u is too long for BlueFlame", index);

	/* Another thread may be in the middle of the copy. */
	for (unsigned waits = 0; memcmp(taken, wqe.bytes, length) != 0; waits++) {
		if (waits == COPY_WAITS)
			QP_DIE(qp, "the BlueFlame copy of the WQE at index %u differs from it",
			       index);
		usleep(COPY_WAIT_US);
		take(half, taken);
	}
	uar->object.nic->counters.blueflames += length > sizeof(*half);
}

static void listen_to(struct uar *uar, bool compare)
{
	const bool untidy = uar->untidy;
	uint64_t taken[HALVES][HALF_WORDS], *halves[HALVES];
	unsigned rung = 0, wqes = 0;
	struct qp *qp;

	for (size_t i = 0; i < HALVES; i++) {
		uint64_t *half = half_of(uar, i);

		if (!__atomic_load_n(half, __ATOMIC_RELAXED) && !(compare && untidy))
			continue;
		memset(taken[rung], 0, sizeof(taken[rung]));
		take(half, taken[rung]);
		halves[rung] = half;
		rung += taken[rung][0] != 0;
	}
	uar->untidy = !compare && (untidy || rung);
	if (!rung)
		return;
	uar->object.nic->counters.doorbells += rung;
	for (uint32_t handle = 0; (qp = object_next(uar->object.nic, KIND_QP, &handle));) {
		if (qp->uar == uar && qp->state != IBV_QPS_RESET)
			wqes += announce(qp);
	}

	/* With more, one half may hold the remains of two. */
	while (compare && !untidy && wqes <= 2 && rung--)
		compare_with_wqe(uar, halves[rung], taken[rung]);
}

void uar_listen(bool compare)
{
	struct uar *uar;

	for (uint32_t cursor = 0; (uar = own_next(KIND_UAR, &cursor));) {
		if (uar->page)
			listen_to(uar, compare);
	}
}
