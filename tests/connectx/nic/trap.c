/* A store to a UAR page faults. Its thread then goes on in single steps, as far as its fence. */
#include "connectx/nic/trap.h"

#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "connectx/nic/engine.h"
#include "connectx/nic/preload.h"
#include "connectx/nic/uar.h"

#define SINGLE_STEP 0x100 /* the trap flag */
#define SFENCE "\x0f\xae\xf8"
#define MAX_STEPS 4096

static struct sigaction earlier;
static uint8_t *open_page; /* the fabric is locked while there is one */
static unsigned steps;

/* A thread that blocked either signal would die of its first doorbell. */
EXPORT int pthread_sigmask(int how, const sigset_t *wanted, sigset_t *before)
{
	sigset_t given;

	if (!wanted || how == SIG_UNBLOCK)
		return NEXT(pthread_sigmask)(how, wanted, before);
	given = *wanted;
	sigdelset(&given, SIGSEGV);
	sigdelset(&given, SIGTRAP);
	return NEXT(pthread_sigmask)(how, &given, before);
}

static bool is_uar_page(const uint8_t *page)
{
	const struct uar *uar;

	for (uint32_t cursor = 0; (uar = own_next(KIND_UAR, &cursor));) {
		if (uar->user_page == page)
			return true;
	}
	return false;
}

static void before_store(int signal, siginfo_t *info, void *context)
{
	uint8_t *page = (uint8_t *)info->si_addr - (uintptr_t)info->si_addr % PAGE_BYTES;

	fabric_lock();
	if (!is_uar_page(page)) {
		fabric_unlock();
		sigaction(SIGSEGV, &earlier, NULL);
		return;
	}
	steps = 0;
	open_page = page;
	mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE);
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] |= SINGLE_STEP;
}

static void after_step(int signal, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	if (strncmp((const char *)registers[REG_RIP], SFENCE, strlen(SFENCE)) != 0) {
		if (++steps == MAX_STEPS)
			die("no sfence follows a doorbell, so it may never leave the CPU");
		return;
	}
	registers[REG_EFL] &= ~SINGLE_STEP;
	mprotect(open_page, PAGE_BYTES, PROT_READ);
	uar_listen(true);
	fabric_unlock();
}

void trap_doorbells(void)
{
	struct sigaction action = { .sa_sigaction = before_store, .sa_flags = SA_SIGINFO };

	engine_pause(true);
	sigaction(SIGSEGV, &action, &earlier);
	action.sa_sigaction = after_step;
	sigaction(SIGTRAP, &action, NULL);
	fabric_lock();
	uar_protect(PROT_READ);
	fabric_unlock();
}
