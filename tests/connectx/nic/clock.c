#include "connectx/nic/clock.h"

#include <stdatomic.h>
#include <time.h>

#include "connectx/nic/preload.h"

#define NS_PER_SECOND 1000000000U

static _Atomic uint64_t simulated; /* 0: not yet */
static atomic_bool for_every_thread;
static __thread bool for_this_thread;

EXPORT int clock_gettime(clockid_t clock, struct timespec *out)
{
	uint64_t now;

	if (clock != CLOCK_MONOTONIC || !(for_this_thread || for_every_thread))
		return NEXT(clock_gettime)(clock, out);
	now = simulated;
	*out = (struct timespec){ (time_t)(now / NS_PER_SECOND), (long)(now % NS_PER_SECOND) };
	return 0;
}

uint64_t clock_now(void)
{
	struct timespec now;

	if (simulated)
		return simulated;
	NEXT(clock_gettime)(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

void clock_simulate(bool every_thread)
{
	simulated = clock_now();
	for_this_thread = true;
	for_every_thread = every_thread;
}

bool clock_is_simulated(void)
{
	return simulated;
}

void clock_move_to(uint64_t time)
{
	simulated = time;
}
