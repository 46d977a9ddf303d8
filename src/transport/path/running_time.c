#include "transport/path/running_time.h"

#include "base/clock.h"
#include "base/compiler.h"
#include "base/settings.h"

/* The watchdog reads this clock ten times a second, so a longer gap means a stop. */
#define LONGEST_GAP (2 * RW_SEC)

static struct {
	uint64_t began, ended;
} last_stop;

uint64_t rw_grace(void)
{
	return (uint64_t)rw_settings.grace_seconds * RW_SEC;
}

uint64_t rw_peer_exit_time(void)
{
	return (uint64_t)rw_settings.peer_exit_seconds * RW_SEC;
}

void rw_explain_delay(struct rw_why *why)
{
	if (rw_settings.peer_exit_seconds == RW_FOR_EVER)
		rw_explain_more(why, " Requests wait for ever, as NCCL_IB_TIMEOUT is 0 "
				     "(NCCL_RAILWEAVE_PEER_EXIT_SECONDS).");
	else
		rw_explain_more(why,
				" Requests fail after %d s (NCCL_RAILWEAVE_PEER_EXIT_SECONDS).",
				rw_settings.peer_exit_seconds);
}

uint64_t rw_running_time(void)
{
	static uint64_t last, total = 1;
	uint64_t now = rw_now(), ran = RW_MIN(now - last, RW_MIN(LONGEST_GAP, rw_grace() / 4));

	if (last + ran < now) {
		last_stop.began = last + ran;
		last_stop.ended = now;
	}
	total += ran;
	last = now;
	return total;
}

uint64_t rw_time_run_since(uint64_t since)
{
	return rw_now() - since - (RW_MAX(last_stop.ended, since) - RW_MAX(last_stop.began, since));
}
