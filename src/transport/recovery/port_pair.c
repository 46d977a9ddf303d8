#include "transport/recovery/port_pair.h"

#include <stdlib.h>
#include <string.h>

#include "transport/recovery/addresses.h"
#include "transport/recovery/rail.h"
#include "transport/recovery/record.h"
#include "transport/recovery/report.h"

#define MAX_DOUBLINGS 20U

enum event {
	PROBE,
	PROVED,
	PROBE_FAILED,
	PROBE_DROPPED,
	TROUBLE,
	EXPIRED,
	REVIVED,
	EVENTS,
};

/* The next state. A gap asserts. */
#define TO(state) (RW_PAIR_##state + 1)
static const uint8_t transitions[RW_PAIR_STATES][EVENTS] = {
	[RW_PAIR_UNKNOWN] = { [PROBE] = TO(PROBING),
			      [PROVED] = TO(UP),
			      [TROUBLE] = TO(DOWN),
			      [REVIVED] = TO(UNKNOWN) },
	[RW_PAIR_PROBING] = { [PROVED] = TO(UP),
			      [PROBE_FAILED] = TO(DOWN),
			      [PROBE_DROPPED] = TO(UNKNOWN),
			      [TROUBLE] = TO(PROBING),
			      [REVIVED] = TO(PROBING) },
	[RW_PAIR_UP] = { [TROUBLE] = TO(DOWN), [EXPIRED] = TO(UNKNOWN) },
	[RW_PAIR_DOWN] = { [PROBE] = TO(PROBING),
			   [PROVED] = TO(UP),
			   [TROUBLE] = TO(DOWN),
			   [REVIVED] = TO(UNKNOWN) },
};

void rw_wake_senders(struct rw_peer *peer)
{
	rw_list_for_each(node, &peer->conns) {
		struct rw_conn *conn = rw_conn_of_peer_node(node);

		if (!rw_conn_sends(conn))
			continue;
		rw_pool_lock(conn->pool);
		if (conn->use.busy && conn->use.unsettled)
			rw_conn_wake(conn);
		rw_pool_unlock(conn->pool);
	}
}

/* Other connections wait for the end of a probe, or for the pair to come up. */
static RW_LOOP_LOCKED void step(struct rw_port_pair *pair, enum event event)
{
	enum rw_port_pair_state from = pair->state;
	unsigned next = transitions[from][event];

	rw_assert(next);
	if (!next || next - 1 == from)
		return;
	pair->state = next - 1;
	pair->prober = NULL;
	if (from == RW_PAIR_PROBING || pair->state == RW_PAIR_UP)
		rw_wake_senders(pair->peer);
}

struct rw_port_pair *rw_port_pair_get(struct rw_peer *peer, struct rw_port *port, unsigned remote)
{
	struct rw_port_pair **pair = &peer->pairs[port->index * peer->port_count + remote];

	if (!*pair) {
		*pair = calloc(1, sizeof(**pair));
		if (!*pair)
			return NULL;
		(*pair)->peer = peer;
		(*pair)->port = port;
		(*pair)->remote = remote;
	}
	return *pair;
}

static uint64_t doubled(uint64_t first, unsigned times, uint64_t limit)
{
	return RW_MIN(first << RW_MIN(times, MAX_DOUBLINGS), limit);
}

uint64_t rw_port_pair_next_try(const struct rw_port_pair *pair, bool urgent)
{
	uint64_t when = urgent ? 0 : pair->hold_until;
	uint64_t limit = urgent || pair->ever_up ? RW_LONGEST_BACKOFF : RW_LONGEST_HOPELESS_BACKOFF;

	if (pair->state == RW_PAIR_PROBING || !rw_port_pair_ports_up(pair) ||
	    !rw_ports_compatible(rw_local_status(pair->port->index),
				 &rw_port_pair_remote(pair)->status))
		return UINT64_MAX;
	if (pair->state != RW_PAIR_DOWN || pair->failures <= 1)
		return when;
	return RW_MAX(when, pair->failed_at + doubled(RW_FIRST_BACKOFF, pair->failures - 1, limit));
}

/* Its index may have changed. */
static bool same_address(const struct rw_gid *a, const struct rw_gid *b)
{
	return a->roce_version == b->roce_version && !memcmp(a->raw, b->raw, sizeof(a->raw));
}

struct rw_path_spec rw_port_pair_spec(const struct rw_port_pair *pair)
{
	const struct rw_port_status *here = rw_local_status(pair->port->index);
	const struct rw_port_status *there = &rw_port_pair_remote(pair)->status;
	struct rw_gid_combination found[RW_MAX_COMBINATIONS] = { 0 };
	unsigned count = rw_gid_combinations(here, there, found), proven = 0, chosen;
	bool doubtful = pair->failures > 1 || rw_rail_fails(pair->port->index, pair->remote);
	enum rw_work_kind risk = doubtful ? RW_WORK_LIKELY_TO_BLOCK : RW_WORK_MAY_BLOCK;
	bool up = pair->state == RW_PAIR_UP;

	for (unsigned i = 0; i < count; i++)
		if (same_address(&here->gids[found[i].local], &pair->proven_local_gid) &&
		    same_address(&there->gids[found[i].remote], &pair->proven_remote_gid))
			proven = i;
	chosen = count ? (proven + pair->addresses) % count : 0;

	return (struct rw_path_spec){
		.port = pair->port,
		.gid = found[chosen].local,
		.remote_port = (uint8_t)pair->remote,
		.remote_gid = found[chosen].remote,
		.connecting = up ? RW_WORK_PROMPT : risk,
		.probe_bytes = up ? 0 : pair->probe_bytes,
		.probe_time = RW_MIN(RW_FIRST_PROBE_TIME + pair->failures * RW_FIRST_PROBE_TIME / 4,
				     RW_LONGEST_PROBE_TIME),
	};
}

bool rw_port_pair_is_congested(const struct rw_port_pair *pair)
{
	if (pair->sign != RW_SIGN_STALL)
		return false;
	return (pair->flaps > 1 && pair->probe_queued) ||
	       (pair->state != RW_PAIR_UP && pair->failures <= 1 &&
		pair->worked_at + RW_TICK / 2 > pair->failed_at);
}

struct rw_lifeline_spec rw_port_pair_lifeline(const struct rw_port_pair *pair)
{
	return (struct rw_lifeline_spec){
		pair->port,
		pair->ever_up ? pair->proven_local_gid
			      : rw_local_status(pair->port->index)->gids[0],
		(uint8_t)pair->remote,
		pair->ever_up ? pair->proven_remote_gid : rw_port_pair_remote(pair)->status.gids[0],
	};
}

static void take_addresses(struct rw_port_pair *pair, const struct rw_path *path)
{
	pair->local_gid = path->ends.status.gids[path->spec.gid];
	pair->remote_gid = path->ends.remote.gid;
}

static RW_LOOP_LOCKED void end_outage(struct rw_port_pair *pair, uint64_t when)
{
	rw_record_outage_over(pair, when);
	pair->failures = 0;
	pair->outage_since = 0;
	pair->last_outage_ended = pair->state == RW_PAIR_UP ? rw_now() : when;
}

/* The pair has been idle since, or fails for another reason, which the old event must not hide. */
static RW_LOOP_LOCKED void forget_old_event(struct rw_port_pair *pair)
{
	if (!pair->outage_since || pair->sign != RW_SIGN_EVENT || !pair->revived_at ||
	    rw_now() < pair->revived_at + RW_LONG_OUTAGE)
		return;
	rw_report_ports_back(pair);
	end_outage(pair, pair->revived_at);
}

void rw_port_pair_path_opened(struct rw_port_pair *pair, struct rw_path *path)
{
	take_addresses(pair, path);
	if (pair->state == RW_PAIR_UP)
		return;
	forget_old_event(pair);
	step(pair, PROBE);
	pair->prober = path;
	pair->tried_at = rw_now();
}

/* A probe that a stalled chunk has overtaken is in a queue too. */
static void time_probe(struct rw_port_pair *pair, bool answered)
{
	if (rw_now() > pair->prober->ends.probed_at + RW_CONGESTED_PROBE_TIME)
		pair->probe_queued = true;
	else if (answered)
		pair->probe_queued = false;
}

void rw_port_pair_proved(const struct rw_path *path)
{
	struct rw_port_pair *pair = path->notes->pair;

	if (pair->state == RW_PAIR_UP)
		return;
	if (pair->prober && pair->prober->ends.probed_at && !pair->prober->spec.probe_bytes)
		time_probe(pair, path == pair->prober);
	pair->ever_up = true;
	pair->up_at = pair->worked_at = rw_now();
	pair->addresses = pair->stalled_chunks = 0;
	take_addresses(pair, path);
	pair->proven_local_gid = pair->local_gid;
	pair->proven_remote_gid = pair->remote_gid;
	step(pair, PROVED);
}

void rw_port_pair_delivered(struct rw_port_pair *pair)
{
	pair->carried = true;
	pair->worked_at = rw_now();
	if (pair->state != RW_PAIR_UP || !pair->outage_since)
		return;

	rw_report_outage_over(pair);
	end_outage(pair, pair->up_at);
}

static void hold_off(struct rw_port_pair *pair)
{
	pair->hold_until = rw_now() + doubled(RW_FIRST_HOLD, pair->flaps, RW_LONGEST_HOLD);
}

static void note_sign(struct rw_port_pair *pair, uint64_t since, enum rw_sign sign,
		      const struct rw_why *why)
{
	if (pair->outage_since && sign <= pair->sign)
		return;
	if (!pair->outage_since) {
		if (rw_now() - pair->last_outage_ended > RW_FLAP_MEMORY)
			pair->flaps = pair->probe_bytes = 0;
		pair->outage_since = since;
	}
	pair->sign = sign;
	pair->why = *why;
}

static RW_LOOP_LOCKED void count_failure(struct rw_port_pair *pair, enum event event)
{
	pair->failures++;
	pair->failed_at = rw_now();
	if (pair->state == RW_PAIR_UP) {
		pair->flaps++;
		hold_off(pair);
	}
	step(pair, event);

	/* The port may have changed with no event, and the control link may share the fault. */
	rw_local_port_refresh(pair->port->index);
	rw_peers_want_distances();
	rw_link_doubt(pair->peer->link);
}

void rw_port_pair_failed(struct rw_port_pair *pair, uint64_t since, enum rw_sign sign,
			 const struct rw_why *why)
{
	bool up = pair->state == RW_PAIR_UP;

	if (up && since < pair->up_at)
		return;
	if (sign == RW_SIGN_EVENT) {
		forget_old_event(pair);
		pair->revived_at = 0;
	}
	note_sign(pair, since, sign, why);
	if (up || !pair->failures)
		count_failure(pair, TROUBLE);
}

void rw_port_pair_path_dropped(const struct rw_path *path, const struct rw_why *why)
{
	struct rw_port_pair *pair = path->notes->pair;

	if (pair->prober != path) {
		if (why)
			rw_port_pair_failed(pair, path->ends.opened_at, RW_SIGN_OPENING, why);
	} else if (why) {
		note_sign(pair, path->ends.opened_at, RW_SIGN_OPENING, why);
		count_failure(pair, PROBE_FAILED);
		pair->probe_queued = false;
		pair->addresses++;
	} else {
		step(pair, PROBE_DROPPED);
	}
}

/* A long probe pins memory, so it waits until a short one has misled. */
void rw_port_pair_lost_chunk(struct rw_port_pair *pair, uint32_t length)
{
	pair->stalled_chunks += length && pair->state != RW_PAIR_UP;
	if (pair->flaps > 1 && !pair->probe_queued)
		pair->probe_bytes = RW_MAX(pair->probe_bytes, length);
}

void rw_port_pair_expire(struct rw_port_pair *pair)
{
	if (pair->state == RW_PAIR_UP)
		step(pair, EXPIRED);
}

void rw_port_pair_revive(struct rw_port_pair *pair)
{
	pair->loss.shunned_until = pair->loss.counted_until = 0; /* its cable may be a new one */
	if (pair->state == RW_PAIR_UP)
		return;
	pair->revived_at = rw_now();
	pair->failures = RW_MIN(pair->failures, 1U);
	pair->addresses = 0;
	hold_off(pair);
	step(pair, REVIVED);
}
