#include "connectx/twin/tracer.h"

#include <err.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>

#define PAGE_BYTES 4096U
#define MAX_RANGES 16
#define TRAP_FLAG 0x100
#define FAULT_WAS_A_STORE 2

static struct range {
	char *start;
	size_t length;
	int protection;

	/* The instruction under way has faulted here, and the range is open until it is done. */
	bool stored;
	const void *touched;
} ranges[MAX_RANGES];

static unsigned range_count;
static const struct tracer_listener *listening;

static void protect(const struct range *range, int protection)
{
	if (mprotect(range->start, range->length, protection))
		err(1, "mprotect");
}

static struct range *range_of(const void *address)
{
	for (struct range *range = ranges; range < ranges + range_count; range++)
		if ((uintptr_t)address - (uintptr_t)range->start < range->length)
			return range;
	return NULL;
}

/* 0F AE with a register operand: the reg field of the third byte tells them apart. */
static const char *fence_at(const uint8_t *code)
{
	static const char *const mnemonics[] = { "lfence", "mfence", "sfence" };

	if (code[0] != 0x0f || code[1] != 0xae || code[2] < 0xe8)
		return NULL;
	return mnemonics[(code[2] - 0xe8) / 8];
}

static void on_fault(int number, siginfo_t *info, void *context)
{
	struct range *range = range_of(info->si_addr);

	if (!range || range->touched) {
		signal(number, SIG_DFL); /* a real crash, which now happens again */
		return;
	}
	range->touched = info->si_addr;
	range->stored = ((ucontext_t *)context)->uc_mcontext.gregs[REG_ERR] & FAULT_WAS_A_STORE;
	protect(range, PROT_READ | PROT_WRITE);
}

static void on_step(int number, siginfo_t *info, void *context)
{
	const char *fence = fence_at((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]);

	for (struct range *range = ranges; range < ranges + range_count; range++) {
		if (!range->touched)
			continue;
		listening->access(range->touched, range->stored);
		range->touched = NULL;
		protect(range, range->protection);
	}
	if (fence)
		listening->fence(fence);
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *))
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = SA_SIGINFO };

	if (sigaction(number, &action, NULL))
		err(1, "sigaction");
}

void tracer_watch(const void *start, size_t length, enum tracer_watch what)
{
	size_t before = (uintptr_t)start % PAGE_BYTES;

	if (range_of(start))
		return;
	if (range_count == MAX_RANGES)
		errx(1, "the tracer watches at most %d ranges", MAX_RANGES);
	ranges[range_count++] = (struct range){
		.start = (char *)start - before,
		.length = (before + length + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES,
		.protection = what == TRACER_STORES ? PROT_READ : PROT_NONE,
	};
}

void tracer_start(const struct tracer_listener *listener)
{
	listening = listener;
	handle(SIGSEGV, on_fault);
	handle(SIGTRAP, on_step);
	for (unsigned i = 0; i < range_count; i++)
		protect(&ranges[i], ranges[i].protection);
	__builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
}

void tracer_stop(void)
{
	__builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~(uint64_t)TRAP_FLAG);
	for (unsigned i = 0; i < range_count; i++)
		protect(&ranges[i], PROT_READ | PROT_WRITE);
	range_count = 0;
}
