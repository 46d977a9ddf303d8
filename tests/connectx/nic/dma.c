#include "connectx/nic/dma.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define LINE_BYTES 128
#define PIECES_PER_CALL 512

typedef uint64_t word __attribute__((aligned(1), may_alias));

/* Not memcpy, which stores in any order. Nothing here calls libc, which sanitizers watch. */
static void copy_upwards(volatile uint8_t *to, const volatile uint8_t *from, size_t length)
{
	size_t at = 0;

	for (; at + sizeof(word) <= length; at += sizeof(word))
		*(volatile word *)(to + at) = *(const volatile word *)(from + at);
	for (; at < length; at++)
		to[at] = from[at];
}

static bool was_moved(const struct object *owner, ssize_t moved, size_t length)
{
	if (moved < 0 && errno == ESRCH)
		return false;
	if (moved != (ssize_t)length)
		die("cannot reach registered memory of process %d: %s", owner->process,
		    strerror(moved < 0 ? errno : EFAULT));
	return true;
}

bool dma_read(const struct object *owner, void *to, const void *from, size_t length)
{
	const struct iovec here = { to, length }, there = { (void *)from, length };

	if (owner->process != this_process())
		return was_moved(
			owner,
			syscall(SYS_process_vm_readv, owner->process, &here, 1, &there, 1, 0),
			length);
	copy_upwards(to, from, length);
	return true;
}

/* The kernel copies each piece in any order, so each flag of LL128 begins a new one. */
static bool write_elsewhere(const struct object *owner, uint8_t *to, const uint8_t *from,
			    size_t length)
{
	struct iovec pieces[PIECES_PER_CALL];

	while (length) {
		struct iovec there = { to, 0 };
		size_t count = 0;

		for (; length && count < PIECES_PER_CALL; count++) {
			const size_t piece = MIN(
				length, LINE_BYTES - ((uintptr_t)to + sizeof(word)) % LINE_BYTES);

			pieces[count] = (struct iovec){ (void *)from, piece };
			there.iov_len += piece;
			to += piece;
			from += piece;
			length -= piece;
		}
		if (!was_moved(owner,
			       syscall(SYS_process_vm_writev, owner->process, pieces, count, &there,
				       1, 0),
			       there.iov_len))
			return false;
	}
	return true;
}

bool dma_write(const struct object *owner, void *to, const void *from, size_t length)
{
	if (owner->process != this_process())
		return write_elsewhere(owner, to, from, length);
	copy_upwards(to, from, length);
	return true;
}

bool dma_read_record(const struct object *owner, const __be32 *record, uint32_t *value)
{
	__be32 raw = 0, again = 0;

	if (owner->process == this_process()) {
		*value = be32toh(__atomic_load_n(record, __ATOMIC_ACQUIRE));
		return true;
	}

	/* The kernel may copy it a byte at a time. */
	do {
		if (!dma_read(owner, &raw, record, sizeof(raw)) ||
		    !dma_read(owner, &again, record, sizeof(again)))
			return false;
	} while (raw != again);
	*value = be32toh(raw);
	return true;
}

void dma_allow(void)
{
	prctl(PR_SET_PTRACER, getppid());
}
