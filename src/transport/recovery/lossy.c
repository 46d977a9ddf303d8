#include "transport/recovery/lossy.h"

#include <string.h>

#include "control/nic_watch.h"
#include "transport/recovery/entries.h"

#define MANY_STALLS 3 /* each within RW_FLAP_MEMORY of the last */

static uint64_t damage_told_at[RW_MAX_PORTS] RW_LOOP_GUARDED;

/* Only the first time is a warning. False: it is too soon. */
static bool is_time_to_tell(uint64_t *told_at, enum nccl_log_level *level)
{
	if (*told_at && rw_now() < *told_at + RW_REMINDER_GAP)
		return false;
	*level = *told_at ? NCCL_LOG_INFO : NCCL_LOG_WARN;
	*told_at = rw_now();
	return true;
}

static void describe_rise(struct rw_why *why, const struct rw_port *port,
			  const struct rw_nic_reading *rise)
{
	if (!rise->present)
		return;
	rw_explain_more(why, " Meanwhile %s counted ", port->name);
	rw_nic_counters_describe(rise, why->text, sizeof(why->text));
	rw_explain_more(why, ".");
}

void rw_lossy_stall(struct rw_port_pair *pair, uint64_t from, uint64_t to)
{
	struct rw_pair_stalls *stalls = &pair->stalls;
	struct rw_port_finding finding = { .kind = RW_ENTRY_LOSSY, .trouble = RW_TROUBLE_LOSS };
	struct rw_why more = { "" };
	struct rw_nic_reading rise;
	enum nccl_log_level level;

	if (stalls->count && from < stalls->last_began + RW_TICK) /* another connection's */
		return;
	if (!stalls->count || from > stalls->last_began + RW_FLAP_MEMORY)
		*stalls =
			(struct rw_pair_stalls){ .first_began = from, .told_at = stalls->told_at };
	stalls->last_began = from;
	if (++stalls->count < MANY_STALLS || !is_time_to_tell(&stalls->told_at, &level))
		return;

	finding.duration = to - stalls->first_began;
	rw_append(finding.text, sizeof(finding.text), "%u stalls in %.0f s, each for a lost packet",
		  stalls->count, rw_seconds(finding.duration));
	rw_enter_pair(pair, &finding);
	rw_nic_watch_rise(pair->port, &rise);
	describe_rise(&more, pair->port, &rise);
	rw_log(level, __FILE__, __LINE__, "%s -> %s on %s keeps stalling: %s.%s %s",
	       pair->port->name, rw_port_pair_remote(pair)->name, rw_link_name(pair->peer->link),
	       finding.text, more.text,
	       rw_cable_is_damaged(&rise) ? "Check this port's cable and transceivers."
					  : rw_loss_advice(pair->port));
}

/* Training a link raises them too, and a port that went down has entries of its own. */
static RW_LOOP_LOCKED void period_ended(const struct rw_port *port,
					const struct rw_nic_reading *rise)
{
	struct rw_port_finding finding = { RW_ENTRY_LOSSY,
					   RW_TROUBLE_LOSS,
					   RW_BLAME_UNKNOWN,
					   RW_NIC_WATCH_PERIOD,
					   0,
					   "damaged packets keep arriving" };
	struct rw_why more = { "" };
	enum nccl_log_level level;

	if (rw_nic_counters_sum(rise, RW_NIC_LINK_ERROR) < RW_MANY_LINK_ERRORS ||
	    rw_nic_counters_sum(rise, RW_NIC_LINK_DOWN) || rw_local_drained(port->index) ||
	    !is_time_to_tell(&damage_told_at[port->index], &level))
		return;
	rw_enter_port(port, &finding);
	describe_rise(&more, port, rise);
	rw_log(level, __FILE__, __LINE__, "%s: %s.%s %s", port->name, finding.text, more.text,
	       rw_cable_is_damaged(rise)
		       ? "Check its cable and transceivers."
		       : "Check its cable, and the switches' counters: they may pass on the damage "
			 "of another.");
}

void rw_lossy_start(void)
{
	memset(damage_told_at, 0, sizeof(damage_told_at));
	rw_nic_watch_start(period_ended);
}
