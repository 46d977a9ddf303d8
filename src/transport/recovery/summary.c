#include "transport/recovery/summary.h"

#define WARNED_OUTAGES 10 /* in a spell, besides the first of each port */

static struct {
	uint64_t last_at;
	unsigned outages;
	uint64_t ports; /* a bit for each that has had its warning */
	uint64_t interval;

	/* For the next summary. */
	uint64_t since;
	unsigned counts[RW_MAX_PORTS];
	struct rw_why last;
	struct rw_timer timer;
} spell RW_LOOP_GUARDED;

static RW_LOOP_LOCKED void sum_up(struct rw_timer *timer)
{
	struct rw_why ports = { "" };
	unsigned total = 0;

	(void)timer;
	for (unsigned i = 0; i < rw_port_count(); i++) {
		if (spell.counts[i])
			rw_explain_more(&ports, "%s%u on %s", total ? ", " : "", spell.counts[i],
					rw_port_at(i)->name);
		total += spell.counts[i];
		spell.counts[i] = 0;
	}
	rw_warn("%u more outages in %.0f s: %s. The last was %s. NCCL_DEBUG=INFO shows each.",
		total, rw_seconds(rw_now() - spell.since), ports.text, spell.last.text);
	spell.interval = RW_MIN(2 * spell.interval, RW_LONGEST_SUMMARY_GAP);
}

bool rw_summary_admits(const struct rw_port_pair *pair)
{
	uint64_t now = rw_now(), port = UINT64_C(1) << pair->port->index;

	if (!spell.last_at || now > spell.last_at + RW_SPELL_GAP) {
		spell.outages = 0;
		spell.ports = 0;
		spell.interval = RW_FIRST_SUMMARY_GAP;
	}
	spell.last_at = now;
	if (spell.outages++ < WARNED_OUTAGES || !(spell.ports & port)) {
		spell.ports |= port;
		return true;
	}

	spell.counts[pair->port->index]++;
	rw_why_write(&spell.last, "%s -> %s on %s", pair->port->name,
		     rw_port_pair_remote(pair)->name, rw_link_name(pair->peer->link));
	if (!spell.timer.when) {
		spell.since = now;
		spell.timer.expired = sum_up;
		rw_timer_set(&spell.timer, now + spell.interval);
	}
	return false;
}

void rw_summary_stop(void)
{
	if (spell.timer.when)
		sum_up(&spell.timer);
	rw_timer_cancel(&spell.timer);
	spell.last_at = 0;
}
